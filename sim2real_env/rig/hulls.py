"""Convex hulls of parts, which never cut into them and have few enough corners to stay fast."""

from weakref import WeakKeyDictionary

import numpy as np

from sim2real_env.rig.rig import Part
from sim2real_env.rig.surface import Surface

OVERHANG = 3.0
"""In tolerances, how far a mesh is taken to stick out of its decimated surface's hull.

The xArm6, xArm7 and Panda links and the shipped objects stick out by 2.6 at most.
"""

_MAX_CORNERS = 400  # a hull with more is wrapped in a simpler one
_MAX_PLANES = _MAX_CORNERS // 2  # a polytope has under twice as many corners as faces
_THICKNESS_M = 1e-5  # given to a flat part, which has no hull otherwise
_BOX_NORMALS = np.vstack([np.eye(3), -np.eye(3)])
_SURFACE_HULLS: WeakKeyDictionary[Surface, np.ndarray] = WeakKeyDictionary()
_ENCLOSING_HULLS: WeakKeyDictionary[Part, np.ndarray] = WeakKeyDictionary()


def hull_of(part: Part) -> np.ndarray:
    """(C, 3) corners, in the body's frame, of a hull around the surface as it is drawn.

    It has the surface's own bounds, so that a simulated object rests on the table.
    """
    if part.surface not in _SURFACE_HULLS:
        _SURFACE_HULLS[part.surface] = hull_around(part.surface.vertices, 0, part.tolerance_m)
    return _SURFACE_HULLS[part.surface]


def enclosing_hull(part: Part) -> np.ndarray:
    """(C, 3) corners of a hull around the real part: its full mesh, or what that may have been."""
    if part not in _ENCLOSING_HULLS:
        margin_m = OVERHANG * part.tolerance_m if isinstance(part.source, Surface) else 0
        _ENCLOSING_HULLS[part] = hull_around(part.mesh.vertices, margin_m, part.tolerance_m)
    return _ENCLOSING_HULLS[part]


def hull_around(points: np.ndarray, margin_m: float, slack_m: float) -> np.ndarray:
    """Corners of a convex polytope that holds everything within `margin_m` of (N, 3) points.

    Cutting planes: from the bounding box, the corners that stand out farthest are cut off by faces
    of the exact hull, until none stands out by `slack_m` or the planes are used up.
    """
    from scipy.spatial import ConvexHull, HalfspaceIntersection

    points = np.asarray(points, float)
    if np.linalg.svd(np.cov(points.T, bias=True), compute_uv=False)[-1] < _THICKNESS_M**2:
        points = (points[:, None] + _THICKNESS_M * _BOX_NORMALS).reshape(-1, 3)
    exact = ConvexHull(points)
    corners = points[exact.vertices]
    if not margin_m and len(corners) <= _MAX_CORNERS:
        return corners
    inside, faces = corners.mean(0), exact.equations - [0, 0, 0, margin_m]
    planes = np.column_stack([_BOX_NORMALS, -(corners @ _BOX_NORMALS.T).max(0) - margin_m])
    while True:
        corners = HalfspaceIntersection(planes, inside).intersections
        heights = corners @ faces[:, :3].T + faces[:, 3]
        excess = heights.max(1)
        worst = np.argsort(-excess)[: min(len(planes) // 6, _MAX_PLANES - len(planes))]
        if not len(worst := worst[excess[worst] > slack_m]):
            return corners[ConvexHull(corners).vertices]
        planes = np.vstack([planes, faces[np.unique(heights[worst].argmax(1))]])
