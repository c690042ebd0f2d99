"""Reading meshes, whatever their format, as one set of triangles."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.rig.mesh_bytes import mesh_bytes, stl_triangles
from sim2real_env.rig.states import transform

MAX_TRIANGLES = 5_000_000
MAX_FILE_BYTES = 1 << 30
MIN_PART_M, MAX_PART_M = 5e-4, 3.0


@dataclass(frozen=True, eq=False)
class Mesh:
    vertices: np.ndarray  # (V, 3) metres
    faces: np.ndarray  # (F, 3)
    uv: np.ndarray | None = None  # (V, 2)

    @classmethod
    def of(cls, shape: Any) -> "Mesh":
        """From a `trimesh.Trimesh`, without the stray vertices that would swell its bounds."""
        used = np.zeros(len(shape.vertices), bool)
        used[shape.faces] = True
        uv = getattr(shape.visual, "uv", None)
        usable = uv is not None and len(uv) == len(shape.vertices)
        faces = (used.cumsum() - 1)[np.asarray(shape.faces)]
        return cls(np.asarray(shape.vertices)[used], faces, np.array(uv)[used] if usable else None)

    @property
    def bounds(self) -> np.ndarray:
        return np.stack([self.vertices.min(0), self.vertices.max(0)])

    @property
    def face_normals(self) -> np.ndarray:
        """(F, 3), each as long as its triangle's area."""
        a, b, c = self.vertices[self.faces].swapaxes(0, 1)
        return np.cross(b - a, c - a) / 2

    @property
    def area(self) -> float:
        return float(np.linalg.norm(self.face_normals, axis=1).sum())

    def welded(self) -> "Mesh":
        """The same triangles, sharing their vertices where they meet. UVs are dropped."""
        grid = np.round(
            (self.vertices - self.bounds[0]) / np.ptp(self.bounds, axis=0).max() * 2**20
        )
        keys = grid.astype(np.int64) @ [1, 1 << 21, 1 << 42]
        _, first, index = np.unique(keys, return_index=True, return_inverse=True)
        return Mesh(self.vertices[first], index[self.faces])

    def moved(self, pose: np.ndarray) -> "Mesh":
        return replace(self, vertices=transform(pose, self.vertices))

    def scaled(self, scale: float | np.ndarray) -> "Mesh":
        return replace(self, vertices=self.vertices * scale)


def join(meshes: Sequence[Mesh]) -> Mesh:
    if len(meshes) == 1:
        return meshes[0]
    starts = np.cumsum([0] + [len(mesh.vertices) for mesh in meshes])
    return Mesh(
        np.concatenate([mesh.vertices for mesh in meshes]),
        np.concatenate([mesh.faces + start for mesh, start in zip(meshes, starts, strict=False)]),
    )


def read_mesh(path: Path) -> Mesh:
    """STL, OBJ, PLY, GLB, DAE and the rest of trimesh's formats, with all parts in one mesh."""
    import trimesh

    if not path.is_file():
        raise Sim2RealError(f"The mesh {path} does not exist.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise Sim2RealError(f"{path} is over the limit of 1 GiB for a mesh. Decimate it first.")
    _check_count(path, stl_triangles(path))
    try:
        beside = trimesh.resolvers.FilePathResolver(str(path))
        data = io.BytesIO(mesh_bytes(path))
        scene = trimesh.load_scene(data, path.suffix[1:].lower(), beside, process=False)
        meshes = [
            Mesh.of(shape).moved(pose).scaled(_unit_m(shape, path))
            for pose, name in map(scene.graph.get, scene.graph.nodes_geometry)
            if isinstance(shape := scene.geometry[name], trimesh.Trimesh) and len(shape.faces)
        ]
    except Sim2RealError:
        raise
    except (NotImplementedError, ImportError):
        raise Sim2RealError(f"Export {path} as STL, OBJ, PLY, GLB or DAE.") from None
    except Exception as error:  # each of trimesh's parsers fails in its own way
        raise Sim2RealError(f"Cannot read the mesh {path}: {error}") from error
    if not meshes:
        raise Sim2RealError(f"{path} holds no triangles. Is it a point cloud, or cut short?")
    _check_count(path, sum(len(mesh.faces) for mesh in meshes))
    mesh = join(meshes)
    if not 0 < mesh.area < np.inf:
        raise Sim2RealError(f"{path} is damaged: its triangles have no finite surface.")
    return mesh


def _unit_m(shape: Any, path: Path) -> float:
    """A DAE file's own unit counts, as it does in ROS. Other formats are taken to be in metres."""
    import trimesh

    declared = path.suffix.lower() == ".dae" and shape.units
    return trimesh.units.unit_conversion(declared, "meters") if declared else 1.0


def _check_count(path: Path, triangles: int) -> None:
    if triangles > MAX_TRIANGLES:
        raise Sim2RealError(f"{path} has {triangles:,} triangles; the limit is {MAX_TRIANGLES:,}.")


def box(size: Sequence[float]) -> Mesh:
    import trimesh

    return Mesh.of(trimesh.creation.box(size))


def cylinder(radius: float, height: float) -> Mesh:
    """About the z axis, centred on the origin."""
    import trimesh

    unit = Mesh.of(trimesh.creation.cylinder(1, 1))
    return unit.scaled(np.array([radius, radius, height]))


def capsule(radius: float, length: float) -> Mesh:
    """About the z axis, centred on the origin. `length` is between the centres of its ends."""
    import trimesh

    return Mesh.of(trimesh.creation.capsule(length, radius, count=[16, 16]))


def sphere(radius: float) -> Mesh:
    import trimesh

    return Mesh.of(trimesh.creation.icosphere()).scaled(radius)
