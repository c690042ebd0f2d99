"""A concave part as convex pieces, so that a mug has a handle and a bowl an inside."""

import numpy as np

from sim2real_env.rig.hulls import hull_of
from sim2real_env.rig.rig import Part
from sim2real_env.stored import Tree, cached

_HOLLOW_M = 0.004  # a part with no deeper dent is its own hull
_SETTINGS = {
    "maxConvexHulls": 32,
    "resolution": 50_000,
    "maxRecursionDepth": 7,
    "minimumVolumePercentErrorAllowed": 2.0,
    "maxNumVerticesPerCH": 48,
    "asyncACD": False,
}


def convex_pieces(part: Part) -> list[np.ndarray]:
    """The (C, 3) corners of each, in the body's frame, by V-HACD."""
    mesh = part.surface.mesh

    def decompose() -> Tree:
        if _deepest_dent_m(part) < _HOLLOW_M:
            return {"pieces": []}
        import vhacdx

        solid, (low, high) = mesh.welded(), mesh.bounds
        faces = np.insert(solid.faces, 0, 3, axis=1).astype(np.uint32).ravel()
        found = vhacdx.compute_vhacd(solid.vertices.astype(float), faces, **_SETTINGS)
        pieces = [corners.clip(low, high) for corners, _ in found]
        for corners in pieces:  # voxels leave the underside uneven, and it would rock
            corners[corners[:, 2] < low[2] + 0.01 * (high - low).max(), 2] = low[2]
        return {"pieces": pieces}

    inputs = [_SETTINGS, _HOLLOW_M, mesh.vertices, mesh.faces]
    return cached("pieces", inputs, decompose)["pieces"] or [hull_of(part)]


def _deepest_dent_m(part: Part) -> float:
    from scipy.spatial import ConvexHull

    planes, mesh = ConvexHull(hull_of(part)).equations, part.surface.mesh
    centres = mesh.vertices[mesh.faces].mean(1)
    return float(-(centres @ planes[:, :3].T + planes[:, 3]).max(1).min())
