"""What several experiments need: their options, kept photos, and surfaces that deform."""

import argparse
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from trimesh import Trimesh

from sim2real_env import Rig, StandInCamera, Unpaired
from sim2real_env.photos import Photos, write_picture
from sim2real_env.rig.meshes import Mesh

Warp = Callable[[np.ndarray], np.ndarray]
"""Where (N, 3) points of a part at rest go."""


def options(description: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("work", type=Path, help="a folder, whose photos are kept between runs")
    parser.add_argument(
        "--effort", type=float, default=1, help="a factor on photos, samples and steps"
    )
    parser.add_argument("--backbone", default=Unpaired().backbone, help="a VGG's name or folder")
    given = parser.parse_args()
    if given.effort != 1:  # other counts draw other states, which the kept photos would not show
        given.work /= f"effort-{given.effort}"
    given.work.mkdir(parents=True, exist_ok=True)
    given.some = lambda count, least=2: max(least, round(count * given.effort))
    return given


def photographed(folder: Path, shoot: Callable[..., np.ndarray], things: Iterable) -> np.ndarray:
    """A photo of each of `things`, taken unless it is in the folder already."""
    for index, thing in enumerate(things):
        if not (path := folder / f"{index:03d}.png").exists():
            write_picture(path, shoot(thing))
    return np.stack([photo for _, photo in Photos.open(folder).raw()])


def grid_mesh(points: np.ndarray) -> Mesh:
    """The sheet through (rows, columns, 3) points, with its place in the grid as UV."""
    rows, columns, _ = points.shape
    corner = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    faces = (corner + np.array([0, 1, columns + 1, 0, columns + 1, columns])).reshape(-1, 3)
    uv = np.meshgrid(np.linspace(0.01, 0.99, columns), np.linspace(0.01, 0.99, rows))
    return Mesh(points.reshape(-1, 3), faces, np.dstack(uv).reshape(-1, 2))


def with_last_mesh(rig: Rig, mesh: Mesh) -> Rig:
    last = replace(rig.parts[-1], source=mesh, declared_bounds=mesh.bounds, area_m2=mesh.area)
    return replace(rig, parts=(*rig.parts[:-1], last))


def _bent(warp: Warp, points: np.ndarray, normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    moved = warp(points)
    x, y, z = (warp(points + 1e-4 * axis) - moved for axis in np.eye(3))
    turned = np.einsum("na,anb->nb", normals, np.cross([y, z, x], [z, x, y]))
    return moved, turned / np.maximum(np.linalg.norm(turned, axis=1, keepdims=True), 1e-30)


def deformed(rig: Rig, warp: Warp) -> Rig:
    """The rig with its last part's vertices moved, and the same UVs."""
    surface = rig.parts[-1].surface
    vertices, normals = _bent(warp, surface.vertices.astype(float), surface.normals)
    moved = replace(surface, vertices=vertices, normals=normals)
    moved = replace(moved, shadow_vertices=vertices, shadow_faces=surface.faces)
    return replace(rig, parts=(*rig.parts[:-1], replace(rig.parts[-1], source=moved)))


class DeformingCamera(StandInCamera):
    """Photographs the rig's last part deformed, in the colours that `paint` gives its points."""

    rigid = False

    def __init__(self, rig: Rig, paint: Callable[[np.ndarray], np.ndarray], samples: int) -> None:
        self._paint = paint
        super().__init__(rig, samples=samples)

    def colours(
        self, index: int, shape: Trimesh, hue: float | None, rng: np.random.Generator
    ) -> np.ndarray:
        if index < len(self.rig.parts) - 1:
            return super().colours(index, shape, hue, rng)
        self._rest = shape
        return self._paint(shape.triangles_center)

    def shoot(self, poses: np.ndarray, warp: Warp) -> np.ndarray:
        rest = self._rest
        vertices, normals = _bent(warp, np.array(rest.vertices), np.array(rest.vertex_normals))
        self.deform(len(self.rig.parts) - 1, vertices[rest.faces], normals[rest.faces])
        return self(poses[None])[0]
