"""Our decimator beside libraries': the triangles that each needs for the error that ours leaves.

    pip install meshoptimizer example-robot-data; python -m benchmarks.decimation

The error is the 99th percentile of the distance between the two surfaces, whichever way is worse.
"""

from collections.abc import Callable

import fast_simplification
import meshoptimizer
import numpy as np
import trimesh
from scipy.spatial import KDTree

from harness.pack_robots import upstream
from sim2real_env.rig.decimation import decimate
from sim2real_env.rig.meshes import Mesh
from sim2real_env.rig.surface import LINK_TOLERANCE_M
from sim2real_env.rig.urdf import read_urdf

ROBOTS = ("xarm7", "ur5_robot", "so101")
_PROBES, _SAMPLES, _CANDIDATES = 2000, 30_000, 8


class Sampled:
    """A surface that can tell how far points are from it."""

    def __init__(self, mesh: Mesh) -> None:
        shape = trimesh.Trimesh(mesh.vertices * 1000, mesh.faces, process=False)
        self.points_mm, faces = trimesh.sample.sample_surface(shape, _SAMPLES, seed=0)
        self._tree, self._triangles = KDTree(self.points_mm), shape.triangles[faces]

    def distance_mm(self, other: "Sampled") -> float:
        points = other.points_mm[:_PROBES]
        near = self._triangles[self._tree.query(points, _CANDIDATES)[1].ravel()]
        points = points.repeat(_CANDIDATES, 0)
        gaps = np.linalg.norm(trimesh.triangles.closest_point(near, points) - points, axis=1)
        return float(np.percentile(np.nanmin(gaps.reshape(-1, _CANDIDATES), 1), 99))


def error_mm(full: Sampled, mesh: Mesh) -> float:
    if not len(mesh.faces):
        return np.inf
    light = Sampled(mesh)
    return max(full.distance_mm(light), light.distance_mm(full))


def with_fast_simplification(mesh: Mesh, count: int) -> Mesh:
    units = 30 / np.linalg.norm(np.ptp(mesh.bounds, axis=0))  # its thresholds suit this size
    points, faces = fast_simplification.simplify(
        mesh.vertices * units, mesh.faces, target_count=count
    )
    return Mesh(points / units, faces)


def with_meshoptimizer(mesh: Mesh, count: int) -> Mesh:
    indices = np.ascontiguousarray(mesh.faces, np.uint32).ravel()
    kept, points = np.empty_like(indices), np.ascontiguousarray(mesh.vertices, np.float32)
    used = meshoptimizer.simplify(kept, indices, points, target_index_count=3 * count)
    return Mesh(mesh.vertices, kept[:used].reshape(-1, 3))


def fewest(simplify: Callable[[Mesh, int], Mesh], mesh: Mesh, full: Sampled, mm: float) -> int:
    """By bisection on the logarithm of the count asked for."""
    low, high, best = 30, len(mesh.faces), len(mesh.faces)
    while high > 1.1 * low:
        light = simplify(mesh, middle := round(np.sqrt(low * high)))
        if error_mm(full, light) <= mm:
            high, best = middle, min(best, len(light.faces))
        else:
            low = middle
    return best


def row(robot: str) -> str:
    path = next(upstream().rglob(f"{robot}.urdf"))
    counts, errors = [], []
    for link in read_urdf(path, None, {}).links:
        mesh, ours = link.mesh.welded(), decimate(link.mesh, LINK_TOLERANCE_M)
        errors.append(error_mm(full := Sampled(mesh), ours))
        libraries = (with_fast_simplification, with_meshoptimizer)
        theirs = [fewest(each, mesh, full, errors[-1]) for each in libraries]
        counts.append([len(mesh.faces), len(ours.faces), *theirs])
    totals = " | ".join(f"{total:,}" for total in np.sum(counts, 0))
    return f"| {robot} | {min(errors):.1f} to {max(errors):.1f} | {totals} |"


if __name__ == "__main__":
    print("| Robot | Error of a link, mm | Full | Ours | fast-simplification | meshoptimizer |")
    print("|---" * 6 + "|")
    for name in ROBOTS:
        print(row(name), flush=True)
