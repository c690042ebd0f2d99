"""Fewer triangles for the same shape, by quadric edge collapse (Garland and Heckbert, 1997).

Exports from CAD have slivers, touching bodies and mixed windings, on which simplifiers that keep a
mesh manifold stall. This one ignores topology and winding, and collapses many edges a round.

That is why it is not a library's. For the same error on each link, `benchmarks.decimation` counts
these triangles in all:

    Robot    This one   meshoptimizer 0.2.30a0   fast-simplification 0.2
    xArm7       3,395                    5,784                     6,090
    UR5         2,438                    3,766                    26,958
    SO-101      8,068                    9,884                   129,746
"""

import numpy as np

from sim2real_env.rig.arm import cross
from sim2real_env.rig.meshes import Mesh

MAX_FACES = 20_000
_DENSE_FACES = 200_000  # only scans are denser, and a compiled simplifier thins those well
_RMS_SHARE = 0.7  # of the tolerance: the most that a vertex may stray from its planes on average
_MIN_TURN_COS = 0.3
_IDLE_ROUNDS = 4


def decimate(mesh: Mesh, tolerance_m: float) -> Mesh:
    """A mesh within about the tolerance, or as near as `MAX_FACES` allows. Windings are kept."""
    unit_m = tolerance_m * min(1, 20 * np.sqrt(mesh.area))  # tighter on a tiny part
    centre = mesh.bounds.mean(0)
    points, faces = _thinned(mesh.welded())
    points, faces = (points - centre) / unit_m, _distinct(faces)
    quadrics, weights = _quadrics(points, faces)
    rng, limit, idle = np.random.default_rng(0), _RMS_SHARE**2, 0
    while idle < _IDLE_ROUNDS:
        edges = np.column_stack(np.divmod(np.unique(_edge_keys(faces)), 1 << 32))
        targets, errors = _best_points(points, quadrics, edges)
        errors /= weights[edges].sum(1)
        cheap = np.flatnonzero(errors <= min(limit, np.quantile(errors, 0.3)))
        # Shuffled a little, or an edge that cannot collapse would block its neighbours for ever.
        order = (errors[cheap] + 1e-3 * limit) * rng.lognormal(0, 1, len(cheap))
        chosen = _apart(edges, cheap[order.argsort()], len(points))
        chosen = chosen[_fold_nothing(points, faces, edges[chosen], targets[chosen])]
        kept, gone = edges[chosen].T
        renamed = np.arange(len(points))
        renamed[gone] = kept
        if not len(fewer := _distinct(renamed[faces])):
            break
        points[kept] = targets[chosen]
        quadrics[kept] += quadrics[gone]
        weights[kept] += weights[gone]
        idle = idle + 1 if len(fewer) > 0.995 * len(faces) else 0
        faces = fewer
        if idle and len(faces) > MAX_FACES and limit < errors.max():
            limit, idle = 2 * limit, 0
    used, faces = np.unique(faces, return_inverse=True)
    return Mesh(points[used] * unit_m + centre, faces.reshape(-1, 3))


def _thinned(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    if len(mesh.faces) <= _DENSE_FACES:
        return mesh.vertices, mesh.faces
    import fast_simplification

    units = 30 / np.linalg.norm(np.ptp(mesh.bounds, axis=0))  # its thresholds suit this size
    points, faces = fast_simplification.simplify(
        mesh.vertices * units, mesh.faces, target_count=_DENSE_FACES // 2
    )
    return points / units, faces.astype(np.int64)


def _edge_keys(faces: np.ndarray) -> np.ndarray:
    """(F, 3) numbers that are equal for the same edge, whichever way it runs."""
    following = np.roll(faces, -1, axis=1)
    return np.minimum(faces, following) << 32 | np.maximum(faces, following)


def _distinct(faces: np.ndarray) -> np.ndarray:
    """Without triangles that have collapsed, or that repeat another either way round."""
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(1)]
    corners = np.sort(faces, axis=1)
    order = np.lexsort(corners.T)
    return faces[order[np.diff(corners[order], axis=0, prepend=-1).any(1)]]


def _quadrics(points: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(V, 4, 4) weighted squared distances from the planes at each vertex, and (V,) weights."""
    from scipy.sparse import coo_array

    def of_planes(normals: np.ndarray, corners: np.ndarray) -> np.ndarray:
        length = np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-12)
        planes = np.column_stack([normals, -(normals * points[corners[:, 0]]).sum(1)]) / length
        # By the root of the area, so that the narrow rim of a sheet holds its outline.
        terms = (planes[:, :, None] * planes[:, None]).reshape(-1, 16) * np.sqrt(length)
        plane = np.arange(corners.size) // corners.shape[1]
        shape = len(points), len(corners)
        return coo_array((np.ones(corners.size), (corners.ravel(), plane)), shape) @ terms

    normals = Mesh(points, faces).face_normals
    _, first, uses = np.unique(_edge_keys(faces), return_index=True, return_counts=True)
    face, corner = np.divmod(first[uses == 1], 3)
    borders = np.column_stack([faces[face, corner], faces[face, (corner + 1) % 3]])
    # An open edge is held by a plane through it, square to its triangle.
    along = points[borders[:, 1]] - points[borders[:, 0]]
    outwards = cross(along, normals[face]) / (np.linalg.norm(along, axis=1, keepdims=True) + 1e-12)
    quadrics = (of_planes(normals, faces) + of_planes(4 * outwards, borders)).reshape(-1, 4, 4)
    return quadrics, np.einsum("vii->v", quadrics[:, :3, :3]) + 1e-12


def _best_points(
    points: np.ndarray, quadrics: np.ndarray, edges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where each edge should collapse to, and its quadric there."""
    a, b = edges.T
    both, middles = quadrics[a] + quadrics[b], (points[a] + points[b]) / 2
    square, linear = both[:, :3, :3], both[:, :3, 3]
    # Where the surface is flat the quadric has no single minimum, so damping picks the middle.
    damping = 1e-4 * np.einsum("eii->e", square)[:, None] + 1e-12
    targets = np.linalg.solve(
        square + damping[..., None] * np.eye(3), (damping * middles - linear)[..., None]
    )[..., 0]
    errors = (targets * (np.einsum("eij,ej->ei", square, targets) + 2 * linear)).sum(1)
    return targets, np.maximum(errors + both[:, 3, 3], 0)


def _apart(edges: np.ndarray, wanted: np.ndarray, vertices: int) -> np.ndarray:
    """Those of the `wanted` edges, best first, that share no vertex with a better one chosen."""
    chosen, taken = [], np.zeros(vertices, bool)
    for _ in range(3):
        ends, ranks = edges[wanted], np.arange(len(wanted))
        best = np.full(vertices, len(wanted))
        np.minimum.at(best, ends.ravel(), ranks.repeat(2))
        wins = (best[ends] == ranks[:, None]).all(1)
        chosen.append(wanted[wins])
        taken[ends[wins]] = True
        wanted = wanted[~taken[ends].any(1)]
    return np.concatenate(chosen)


def _fold_nothing(
    points: np.ndarray, faces: np.ndarray, edges: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Which of the edges can collapse together without turning a triangle over."""
    collapse, moved = np.full(len(points), -1), points.copy()
    collapse[edges], moved[edges] = np.arange(len(edges))[:, None], targets[:, None]
    suspects = faces[(collapse[faces] >= 0).any(1)]
    while len(suspects):
        before, after = (Mesh(at, suspects).face_normals for at in (points, moved))
        old, new = np.linalg.norm(before, axis=1), np.linalg.norm(after, axis=1)
        folded = ((before * after).sum(1) < _MIN_TURN_COS * old * new) & (old > 1e-3)
        culprits = collapse[suspects[folded]].max(1)
        undone = edges[culprits[culprits >= 0]]
        collapse[undone], moved[undone] = -1, points[undone]
        suspects = faces[np.isin(faces, undone, kind="table").any(1)] if len(undone) else faces[:0]
    return collapse[edges[:, 0]] >= 0
