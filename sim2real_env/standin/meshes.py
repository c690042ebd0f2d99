"""The stand-in's meshes: painted one small triangle at a time, and traced as few large ones.

Mitsuba rebuilds every mesh's search tree whenever a part moves, so each triangle costs time.
"""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from sim2real_env.rig.meshes import Mesh

_PAINT_EDGE_M = 0.004  # each triangle has one colour, so edges must be about a pixel long
_ATLAS_WIDTH = 1024


def finely_divided(mesh: Mesh) -> tuple[Any, Any, np.ndarray]:
    """A mesh with short edges, the smooth coarse one that it lies on, and each face's parent."""
    import trimesh

    coarse = trimesh.graph.smooth_shade(
        trimesh.Trimesh(mesh.vertices, mesh.faces), np.radians(35), facet_minarea=None
    )
    both = np.hstack([coarse.vertices, coarse.vertex_normals * 1e-6])
    both, faces, parents = trimesh.remesh.subdivide_to_size(
        both, coarse.faces, _PAINT_EDGE_M, max_iter=20, return_index=True
    )
    normals = trimesh.unitize(both[:, 3:])
    fine = trimesh.Trimesh(both[:, :3], faces, vertex_normals=normals, process=False)
    return fine, coarse, parents


def baked(
    fine: Any, colours: np.ndarray, coarse: Any, parents: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The fine faces' colours as an (H, W, 3) atlas, and the coarse faces' (F, 3, 2) UVs in it.

    Each coarse face has a patch of its own, which is one texel if the face has one colour.
    """
    count, rows = len(coarse.faces), np.arange(len(coarse.faces))[:, None]
    plain, mixed = np.zeros((count, 3)), np.zeros(count, bool)
    plain[parents] = colours
    mixed[parents[(colours != plain[parents]).any(1)]] = True

    # A patch spans the two shorter edges, from the corner that faces the longest.
    facing = np.linalg.norm(coarse.triangles[:, [1, 2, 0]] - coarse.triangles[:, [2, 0, 1]], axis=2)
    order = np.argsort(-facing, axis=1)[:, [0, 2, 1]]
    corners = coarse.triangles[rows, order]
    edges = corners[:, 1:] - corners[:, :1]
    texels = np.ceil(np.linalg.norm(edges, axis=2) / (_PAINT_EDGE_M / 4)).clip(1)
    sizes = np.where(mixed[:, None], texels, 1).astype(int)
    starts = _shelved(sizes)

    areas = sizes.prod(1)
    face = np.repeat(np.arange(count), areas)
    within = np.arange(len(face)) - (areas.cumsum() - areas)[face]
    steps = np.column_stack(np.divmod(within, sizes[face, 0])[::-1])
    along = (steps + 0.5) / sizes[face]
    # Texels past the long edge are never seen, but for those that it crosses.
    looked_up = mixed[face] & ((steps / sizes[face]).sum(1) < 1)
    along /= along.sum(1, keepdims=True).clip(1)
    values = plain[face]
    if looked_up.any():
        chosen = face[looked_up]
        points = corners[chosen, 0] + np.einsum("ne,nea->na", along[looked_up], edges[chosen])
        painted = mixed[parents]
        nearest = KDTree(fine.triangles_center[painted]).query(points)[1]
        values[looked_up] = colours[painted][nearest]

    extent = (starts + sizes).max(0).clip(2)  # Mitsuba resamples anything smaller
    atlas = np.zeros((*extent[::-1], 3), np.float32)
    atlas[*(starts[face] + steps).T[::-1]] = values
    uv = np.empty((count, 3, 2))
    uv[rows, order] = starts[:, None] + 0.01 + np.eye(3)[:, 1:] * (sizes[:, None] - 0.02)
    return atlas, uv / extent


def _shelved(sizes: np.ndarray) -> np.ndarray:
    """The (N, 2) corners of rectangles of (N, 2) sizes, packed in rows from the tallest down."""
    order = np.argsort(-sizes[:, 1], kind="stable")
    widths, heights = sizes[order].T
    row, x = np.divmod(widths.cumsum() - widths, _ATLAS_WIDTH)
    _, firsts, row = np.unique(row, return_index=True, return_inverse=True)
    starts = np.empty_like(sizes)
    starts[order] = np.column_stack([x, (heights[firsts].cumsum() - heights[firsts])[row]])
    return starts
