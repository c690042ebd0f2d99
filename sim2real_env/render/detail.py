"""Triangles for the GPU: all parts in one buffer, without detail too small to show."""

import numpy as np

from sim2real_env.rig.rig import Part

_AS_DECLARED = 0.15  # fitting resizes a declared shape by less than this share


def half_sides_m(part: Part) -> np.ndarray:
    """(3,) the size that a part's level of detail and its contact shadow go by.

    That is the declared size unless the shape proved quite another. So a small correction moves no
    welding grid, and version 1 translators, which were fitted to the declared size, draw alike.
    """
    declared, actual = ((high - low) / 2 for low, high in (part.declared_bounds, part.bounds))
    is_alike = (np.abs(actual - declared) <= _AS_DECLARED * declared + part.tolerance_m).all()
    return declared if is_alike else actual


def radius_m(part: Part) -> float:
    return float(np.linalg.norm(half_sides_m(part)))


def _numbered(rows: np.ndarray) -> np.ndarray:
    """One number for each row of whole numbers, which sorts as the rows do, and far faster."""
    columns = (rows - rows.min(0)).T.astype(int)
    return np.ravel_multi_index(tuple(columns), tuple(columns.max(1) + 1))


def coarsened(
    vertices: np.ndarray, faces: np.ndarray, cell_m: float, kinds: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Weld the vertices that share a cell of a grid, and drop the triangles that collapse.

    Returns new positions, the old vertex that each stands for, and faces. Vertices of different
    (V, C) integer `kinds` move together, so no crack opens, but stay apart to keep their UVs.
    """
    cells = np.unique(_numbered(np.round(vertices / cell_m)), return_inverse=True)[1]
    centres = (
        np.stack([np.bincount(cells, axis) for axis in vertices.T], 1) / np.bincount(cells)[:, None]
    )
    faces = faces[(cells[faces] != np.roll(cells[faces], 1, axis=1)).all(1)]
    keys = cells[:, None] if kinds is None else np.column_stack([cells, kinds])
    _, first, index = np.unique(
        _numbered(keys)[faces.ravel()], return_index=True, return_inverse=True
    )
    kept = faces.ravel()[first]
    return centres[cells[kept]], kept, index.reshape(-1, 3)


def merge(meshes: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """All parts' (V, C) vertices with their label as a last column, and their faces.

    A CPU transforms a vertex again for each far-apart use, so triangles are sorted to keep those
    that share vertices together.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    starts = np.cumsum([0] + [len(vertices) for vertices, _ in meshes])
    vertices = np.concatenate(
        [np.column_stack([v, np.full(len(v), i + 1)]) for i, (v, _) in enumerate(meshes)]
    )
    faces = np.concatenate(
        [faces + start for (_, faces), start in zip(meshes, starts, strict=False)]
    )
    edges = coo_array(
        (np.ones(faces.size), (faces.ravel(), np.roll(faces, 1, 1).ravel())), (len(vertices),) * 2
    )
    order = reverse_cuthill_mckee(edges.tocsr())
    faces = order.argsort()[faces]
    return vertices[order], faces[faces.min(1).argsort(kind="stable")]
