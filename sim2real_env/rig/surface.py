"""Preparing a mesh for the shader: decimation, a UV layout and smooth normals."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.rig.meshes import Mesh
from sim2real_env.stored import fingerprint, load_tree, save_tree

TEXTURE_SIZE = 256
_RECIPE = 1  # part of the cache key: raise it when `_prepare` changes its output
LINK_TOLERANCE_M = 1e-3
OBJECT_TOLERANCE_M = 3e-4  # objects are located to a millimetre, and told apart by small lumps
_SHADOW_TOLERANCE_M = 5e-3
_MAX_EDGE_M = 0.06  # the lens bends vertices, so edges must be too short to show a curve
_MAX_FACES = 20_000
_CREASE_COS = np.cos(np.radians(50))


@dataclass(frozen=True, eq=False)
class Surface:
    """Triangles face outwards. An open mesh has both sides, so back faces can always be culled."""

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
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = home / "sim2real-env" / fingerprint([_RECIPE, vars(mesh), tolerance_m])
    with suppress(Sim2RealError):
        return Surface(**load_tree(path, "surface"))
    surface = _prepare(mesh, tolerance_m)
    with suppress(OSError):  # a read-only home only makes the next start slower
        save_tree(path, "surface", vars(surface))
    return surface


def _prepare(mesh: Mesh, tolerance_m: float) -> Surface:
    import trimesh
    import xatlas

    whole = trimesh.Trimesh(mesh.vertices, mesh.faces)
    closed = whole.is_watertight
    if mesh.uv is not None and _uv_is_usable(mesh):
        shape = _face_outwards(trimesh.Trimesh(whole.vertices, whole.faces, process=False))
        flipped = (shape.faces != whole.faces).any(1)
        faces = np.where(flipped[:, None], mesh.faces[:, ::-1], mesh.faces)
        # trimesh splits edges by their first three columns and carries the others along.
        both, faces = _subdivide(np.hstack([mesh.vertices, mesh.uv * 1e-6]), faces)
        vertices, uv = both[:, :3], both[:, 3:] * 1e6
    else:
        shape = _face_outwards(_decimate(whole, tolerance_m))
        vertices, faces = _subdivide(shape.vertices, shape.faces)
        atlas, packing = xatlas.Atlas(), xatlas.PackOptions()
        packing.resolution, packing.padding = TEXTURE_SIZE, 2
        atlas.add_mesh(vertices * 1000, faces)  # xatlas drops triangles under a fixed area
        atlas.generate(pack_options=packing)
        source, faces, uv = atlas[0]
        vertices = vertices[source]
    corners = np.concatenate([vertices[faces], _corner_normals(vertices, faces), uv[faces]], -1)
    if not closed:
        corners = np.concatenate([corners, corners[:, ::-1] * [1, 1, 1, -1, -1, -1, 1, 1]])
    unique, index = np.unique(
        corners.reshape(-1, 8).round(6).astype(np.float32), axis=0, return_inverse=True
    )
    shadow = _decimate(shape, _SHADOW_TOLERANCE_M)
    return Surface(
        unique[:, :3],
        unique[:, 3:6],
        unique[:, 6:],
        index.reshape(-1, 3).astype(np.int32),
        np.array(shadow.vertices, np.float32),
        np.array(shadow.faces, np.int32),
    )


def _subdivide(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    import trimesh

    longest = max(_MAX_EDGE_M, np.ptp(vertices[:, :3], axis=0).max() / 16)
    return trimesh.remesh.subdivide_to_size(vertices, faces, longest, max_iter=20)[:2]


def _face_outwards(shape: Any) -> Any:
    if shape.is_watertight or not shape.is_winding_consistent:
        shape.fix_normals(multibody=True)
    return shape


def _uv_is_usable(mesh: Mesh) -> bool:
    """Inside the unit square, without overlap, and on a mesh light enough to draw as it is."""
    assert mesh.uv is not None
    if len(mesh.faces) > _MAX_FACES or not ((mesh.uv >= 0) & (mesh.uv <= 1)).all():
        return False
    flat = Mesh(np.pad(mesh.uv, ((0, 0), (0, 1))), mesh.faces)
    covered = np.zeros((1024, 1024), np.uint8)
    for triangle in np.round(mesh.uv[mesh.faces] * 1023 * 16).astype(np.int32):
        cv2.fillConvexPoly(covered, triangle, 1, shift=4)
    squashed = np.abs(flat.face_normals[:, 2]) < 1e-12
    lost = np.linalg.norm(mesh.face_normals[squashed], axis=1).sum() / mesh.area
    return bool(0.1 < flat.area <= covered.mean() * 1.01 and lost < 0.01)


def _decimate(shape: Any, tolerance_m: float) -> Any:
    """The fewest triangles tried that keep 95% of the surface within the tolerance."""
    import fast_simplification
    import trimesh

    # The simplifier's thresholds are absolute; they suit a mesh about 30 units across.
    units = 30 / shape.scale
    tolerance = min(tolerance_m * units, 600 * tolerance_m)  # tighter on a tiny part
    probes = trimesh.sample.sample_surface(shape, 400, seed=0)[0] * units

    def simplified(source: Any, count: int, scale: float = 1) -> Any:
        parts = fast_simplification.simplify(
            source.vertices * scale, source.faces, target_count=count
        )
        return trimesh.Trimesh(*parts)

    start = trimesh.Trimesh(shape.vertices * units, shape.faces, process=False)
    if len(start.faces) > _MAX_FACES:
        start = simplified(start, _MAX_FACES)
    count = 60
    while count < len(start.faces):
        trial = simplified(start, count)
        if len(trial.faces):
            misses = trimesh.proximity.closest_point(trial, probes)[1]
            if np.percentile(misses, 95) < tolerance:
                return trial.apply_scale(1 / units)
        count = int(max(count, len(trial.faces)) * 1.3)
    return start.apply_scale(1 / units)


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
