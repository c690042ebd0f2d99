"""Which sides of a mesh's triangles show from outside, found by looking at it from all round.

Windings in people's files cannot be trusted, and assemblies hide much of their surface.
"""

import numpy as np

from sim2real_env.rig.meshes import Mesh

_VIEWS = 64  # each is looked along both ways
_PIXELS = 20_000  # rays through the mesh's area in one view, about four times those that hit it
_OFF_CENTRE = np.array([0.37, 0.21, 0])  # or rays would run exactly along a symmetric mesh's edges


def visible_sides(mesh: Mesh, whole_sheets: bool = False) -> np.ndarray:
    """(F, 2) bool: whether each triangle's front and back show, or adjoin a side that does.

    With `whole_sheets`, a side that shows is followed as far as the surface goes.
    """
    mesh = mesh.welded()
    pixel_m = np.sqrt(mesh.area / _PIXELS)
    points, normals = (mesh.vertices - mesh.bounds.mean(0)) / pixel_m, mesh.face_normals
    seen = np.zeros((len(mesh.faces), 2), bool)
    for axes in _views():
        nearest, farthest = _first_and_last((points @ axes.T + _OFF_CENTRE)[mesh.faces])
        away = (normals @ axes[2] > 0).astype(int)
        seen[nearest, away[nearest]] = seen[farthest, 1 - away[farthest]] = True
    return _with_neighbours(mesh.faces, seen, whole_sheets)


def _views() -> np.ndarray:
    """(N, 3, 3) whose last rows spread over a hemisphere, and lie along the axes as bores do."""
    height = (np.arange(_VIEWS) + 0.5) / _VIEWS
    bearing = np.arange(_VIEWS) * np.pi * (3 - np.sqrt(5))
    flat = np.sqrt(1 - height**2)
    spread = np.column_stack([flat * np.cos(bearing), flat * np.sin(bearing), height])
    forward = np.vstack([spread, np.eye(3)])
    right = np.cross(forward, [0.3, 0.5, -0.7])
    right /= np.linalg.norm(right, axis=1, keepdims=True)
    return np.stack([right, np.cross(forward, right), forward], axis=1)


def _whole_numbers(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every integer in each range [low, high), after the index of its range."""
    first = np.ceil(low).astype(int)
    counts = np.ceil(high).astype(int) - first
    owner = np.arange(len(counts)).repeat(counts)
    return owner, np.arange(len(owner)) + (first + counts - counts.cumsum())[owner]


def _first_and_last(triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of (F, 3, 3) triangles the rays along z at whole x and y meet first, and last."""
    by_row = triangles[np.arange(len(triangles))[:, None], triangles[..., 1].argsort(1)]
    face, y = _whole_numbers(by_row[:, 0, 1], by_row[:, 2, 1])
    top, middle, bottom = by_row[face].swapaxes(0, 1)

    def crossing(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return a + (b - a) * ((y - a[:, 1]) / (b[:, 1] - a[:, 1]))[:, None]

    x0, _, z0 = crossing(top, bottom).T
    x1, _, z1 = crossing(np.where((y < middle[:, 1])[:, None], top, bottom), middle).T
    row, x = _whole_numbers(np.minimum(x0, x1), np.maximum(x0, x1))
    depth = z0[row] + (z1 - z0)[row] * (x - x0[row]) / (x1 - x0)[row]
    ray = np.unique(y[row] * (1 << 32) + x, return_inverse=True)[1]
    near, far = np.full(len(ray), np.inf), np.full(len(ray), -np.inf)
    np.minimum.at(near, ray, depth)
    np.maximum.at(far, ray, depth)
    return face[row[depth == near[ray]]], face[row[depth == far[ray]]]


def _with_neighbours(faces: np.ndarray, seen: np.ndarray, repeatedly: bool) -> np.ndarray:
    """Add the sides that continue a seen one over an edge: the rays miss some small triangles."""
    starts = np.stack([faces, faces[:, ::-1]], axis=1)
    ends = np.roll(starts, -1, axis=2)
    edges, index = np.unique([starts << 32 | ends, ends << 32 | starts], return_inverse=True)
    own, opposite = index.reshape(2, *starts.shape)
    while True:
        shown = np.bincount(own[seen].ravel(), minlength=len(edges))
        more = seen | (shown[opposite] > seen[:, ::-1, None]).any(-1)  # its own back does not count
        if not repeatedly or (more == seen).all():
            return more
        seen = more
