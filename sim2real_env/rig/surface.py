"""Preparing a mesh for the shader: decimation, a UV layout and smooth normals."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from sim2real_env.rig.decimation import MAX_FACES, decimate
from sim2real_env.rig.meshes import Mesh
from sim2real_env.rig.sides import visible_sides
from sim2real_env.stored import cached

TEXTURE_SIZE = 256
_RECIPE = 3  # part of the cache key: raise it when `prepare_surface` changes its output
LINK_TOLERANCE_M = 1e-3
OBJECT_TOLERANCE_M = 3e-4  # objects are located to a millimetre, and told apart by small lumps
_SHADOW_COARSENESS = 4  # times the tolerance
_MAX_EDGE_M = 0.06  # the lens bends vertices, so edges must be too short to show a curve
_CREASE_COS = np.cos(np.radians(50))


@dataclass(frozen=True, eq=False)
class Surface:
    """Triangles face outwards. One that shows from behind is there twice, so backs are culled."""

    vertices: np.ndarray  # (V, 3) float32
    normals: np.ndarray  # (V, 3) float32
    uv: np.ndarray  # (V, 2) float32 in [0, 1]; u picks a texture's column and v its row
    faces: np.ndarray  # (F, 3) int32
    shadow_vertices: np.ndarray  # a coarser mesh, which casts the shadows
    shadow_faces: np.ndarray

    @property
    def mesh(self) -> Mesh:
        return Mesh(self.vertices, self.faces, self.uv)

    def scaled(self, scale: np.ndarray) -> "Surface":
        return replace(
            self,
            vertices=self.vertices * scale.astype(np.float32),
            shadow_vertices=self.shadow_vertices * scale.astype(np.float32),
        )

    def shifted(self, offset: np.ndarray) -> "Surface":
        offset = offset.astype(np.float32)
        return replace(
            self, vertices=self.vertices + offset, shadow_vertices=self.shadow_vertices + offset
        )

    def texel_points(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The (size, size, 3) surface point of each texel, and which texels lie in a triangle.

        A texel outside every triangle continues the nearest one, so filtering finds no seam.
        """
        from scipy.ndimage import distance_transform_edt

        corners = self.uv[self.faces].astype(float) * size - 0.5
        face = np.full((size, size), -1, np.int32)
        for index, triangle in enumerate(np.round(corners * 16).astype(np.int32)):
            cv2.fillConvexPoly(face, triangle, index, shift=4)
        inside = face >= 0
        face = face[*distance_transform_edt(~inside, return_distances=False, return_indices=True)]
        to_weights = np.linalg.pinv((corners[:, 1:] - corners[:, :1]).swapaxes(1, 2))
        texels = np.stack(np.meshgrid(np.arange(size), np.arange(size)), axis=-1)
        weights = np.einsum("yxab,yxb->yxa", to_weights[face], texels - corners[face, 0])
        points = self.vertices[self.faces][face]
        edges = points[:, :, 1:] - points[:, :, :1]
        along = np.einsum("yxa,yxac->yxc", weights.clip(-0.5, 1.5), edges)
        return (points[:, :, 0] + along).astype(np.float32), inside


def surface_of(mesh: Mesh, tolerance_m: float) -> Surface:
    """The mesh ready to draw, from the user's cache folder when it has been seen before."""
    inputs = [_RECIPE, vars(mesh), tolerance_m]
    return Surface(**cached("surface", inputs, lambda: vars(prepare_surface(mesh, tolerance_m))))


def prepare_surface(mesh: Mesh, tolerance_m: float) -> Surface:
    shape = mesh if _uv_is_usable(mesh) else decimate(mesh, tolerance_m)
    # Objects turn about the centroid of their triangles, which a patchy inside would shift.
    is_object = tolerance_m < LINK_TOLERANCE_M
    drawn, two_sided = _outside(_with_short_edges(shape), whole_sheets=is_object)
    drawn = _unwrapped(drawn) if drawn.uv is None else drawn
    assert drawn.uv is not None
    faces = np.concatenate([drawn.faces, drawn.faces[two_sided, ::-1]])
    normals = _corner_normals(drawn.vertices, faces)
    corners = np.concatenate([drawn.vertices[faces], normals, drawn.uv[faces]], -1)
    unique, index = np.unique(
        corners.reshape(-1, 8).round(6).astype(np.float32), axis=0, return_inverse=True
    )
    shadow, two_sided = _outside(decimate(shape, _SHADOW_COARSENESS * tolerance_m))
    return Surface(
        unique[:, :3],
        unique[:, 3:6],
        unique[:, 6:],
        index.reshape(-1, 3).astype(np.int32),
        shadow.vertices.astype(np.float32),
        np.concatenate([shadow.faces, shadow.faces[two_sided, ::-1]]).astype(np.int32),
    )


def subdivided(
    vertices: np.ndarray, faces: np.ndarray, longest_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """Split edges down to a length. (V, C) vertices are positions, then values to interpolate."""
    import trimesh

    return trimesh.remesh.subdivide_to_size(vertices, faces, longest_m, max_iter=20)[:2]


def _with_short_edges(mesh: Mesh) -> Mesh:
    longest_m = max(_MAX_EDGE_M, np.ptp(mesh.bounds, axis=0).max() / 16)
    columns = mesh.vertices if mesh.uv is None else np.hstack([mesh.vertices, mesh.uv])
    columns, faces = subdivided(columns, mesh.faces, longest_m)
    return Mesh(columns[:, :3], faces, None if mesh.uv is None else columns[:, 3:])


def _outside(mesh: Mesh, whole_sheets: bool = False) -> tuple[Mesh, np.ndarray]:
    """The triangles that show, facing outwards, and which of them show from behind as well."""
    front, back = visible_sides(mesh, whole_sheets).T
    faces = np.where(front[:, None], mesh.faces, mesh.faces[:, ::-1])
    return replace(mesh, faces=faces[front | back]), (front & back)[front | back]


def _unwrapped(mesh: Mesh) -> Mesh:
    import xatlas

    atlas, packing = xatlas.Atlas(), xatlas.PackOptions()
    packing.resolution, packing.padding = TEXTURE_SIZE, 2
    used, faces = np.unique(mesh.faces, return_inverse=True)
    # In millimetres, because xatlas drops triangles under a fixed area.
    atlas.add_mesh(mesh.vertices[used] * 1000, faces.reshape(-1, 3))
    atlas.generate(pack_options=packing)
    source, faces, uv = atlas[0]
    return Mesh(mesh.vertices[used][source], faces, uv)


def _uv_is_usable(mesh: Mesh) -> bool:
    """Inside the unit square, without overlap, and on a mesh light enough to draw as it is."""
    if mesh.uv is None or len(mesh.faces) > MAX_FACES or not (np.abs(mesh.uv - 0.5) <= 0.5).all():
        return False
    flat = Mesh(np.pad(mesh.uv, ((0, 0), (0, 1))), mesh.faces)
    covered = np.zeros((1024, 1024), np.uint8)
    for triangle in np.round(mesh.uv[mesh.faces] * 1023 * 16).astype(np.int32):
        cv2.fillConvexPoly(covered, triangle, 1, shift=4)
    squashed = np.abs(flat.face_normals[:, 2]) < 1e-12
    lost = np.linalg.norm(mesh.face_normals[squashed], axis=1).sum() / mesh.area
    return bool(0.1 < flat.area <= covered.mean() * 1.01 and lost < 0.01)


def _corner_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """(F, 3, 3): at each corner, the mean of the faces that meet there without a crease."""
    from scipy.sparse import csr_array

    weighted = Mesh(vertices, faces).face_normals
    unit = weighted / np.maximum(np.linalg.norm(weighted, axis=1, keepdims=True), 1e-30)
    place = np.unique(vertices.round(7), axis=0, return_inverse=True)[1][faces].ravel()
    touches = csr_array((np.ones(len(place)), (np.arange(len(place)), place)))
    corner, other = (touches @ touches.T).nonzero()
    smooth = (unit[corner // 3] * unit[other // 3]).sum(1) > _CREASE_COS
    normals = np.zeros((len(place), 3))
    np.add.at(normals, corner[smooth], weighted[other[smooth] // 3])
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)
    return normals.reshape(-1, 3, 3)
