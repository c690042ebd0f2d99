"""Path-traced sequences of bottles that slide and turn on a table."""

import os
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from trimesh import Trimesh

from experiments.common import photographed
from experiments.prior.bottles import Member
from sim2real_env import Rig, StandInCamera, load_rig
from sim2real_env.photos import read_photo
from sim2real_env.rig.meshes import Mesh
from sim2real_env.rig.surface import Surface

_LANES_M, _PLACES = 0.125, 0.15  # apart in depth; and apart in the picture, as slopes of rays


@cache
def empty_rig() -> Rig:
    return load_rig(Path(__file__).with_name("rig.yaml"))


def rig_of(shapes: list[Mesh] | list[Surface]) -> Rig:
    """A cell with only these objects, so that the label of object k is k + 1."""
    rig, parts = empty_rig(), []
    for k, shape in enumerate(shapes):
        bounds = Mesh(shape.vertices, shape.faces).bounds
        part = replace(rig.objects[0], name=f"object{k}", source=shape, declared_bounds=bounds)
        parts.append(replace(part, body=part.body + k))
    return replace(rig, parts=tuple(parts))


def as_surface(mesh: Mesh) -> Surface:
    """Its triangles as they are, for drawing labels and UVs. They must face outwards."""
    uv = mesh.vertices[:, :2] if mesh.uv is None else mesh.uv
    return Surface(mesh.vertices, 0 * mesh.vertices, uv, mesh.faces, mesh.vertices, mesh.faces)


def scan(name: str) -> Member | None:
    """A YCB scan, if SIM2REAL_DATA names a folder that has it."""
    path = Path(os.environ.get("SIM2REAL_DATA", ""), "scans", f"{name}.npz")
    if not path.exists():
        return None
    stored, picture = np.load(path), read_photo(path.with_suffix(".jpg"))
    mesh = Mesh(stored["vertices"].astype(float), stored["faces"].astype(int))
    u, v = (stored["uv"] * picture.shape[1::-1]).astype(int).T
    colours, tree = (picture[v, u] / 255) ** 2.2, KDTree(mesh.vertices)
    return Member(mesh, lambda points: colours[tree.query(points)[1]])


@dataclass(frozen=True, eq=False)
class Sequence:
    members: list[Member]
    planar: np.ndarray  # (N, K, 3) their true x, y and yaw
    photos: np.ndarray  # (N, H, W, 3)
    backdrop: np.ndarray  # (H, W, 3) a photo of the empty table

    @classmethod
    def shot(
        cls, folder: Path, members: list[Member], planar: np.ndarray, world: int, samples: int
    ) -> "Sequence":
        """Each `world` has a table and a lamp of its own."""
        rig = rig_of([each.mesh for each in members])

        class Painted(StandInCamera):
            def colours(
                self, index: int, shape: Trimesh, hue: float | None, rng: np.random.Generator
            ) -> np.ndarray:
                return members[index].paint(shape.triangles_center)

        camera = cache(lambda: Painted(rig, world=world, seed=world, samples=samples))
        backdrop, *photos = photographed(
            folder,
            lambda layout: camera()(rig.states(objects=layout[None]))[0],
            [np.nan * planar[0], *planar],
        )
        return cls(members, planar, np.stack(photos), backdrop)


def side_by_side(count: int, depths_m: np.ndarray) -> np.ndarray:
    """The y at which things at these x stand evenly apart in the picture."""
    distances_m = empty_rig().camera.to_camera(np.outer(depths_m, [1, 0, 0]))[:, 2]
    return (np.arange(count) - (count - 1) / 2) * _PLACES * distances_m


def crossing(count: int, frames: int, rng: np.random.Generator) -> np.ndarray:
    """(frames, count, 3): they start apart, then pass each other in lanes, turning as they go."""
    lanes = (rng.permutation(count) - (count - 1) / 2) * _LANES_M
    starts = side_by_side(count, lanes)
    ends = -np.sign(starts) * rng.uniform(0.05, 0.22, count)
    eased = (1 - np.cos(np.outer(np.arange(frames), rng.uniform(0.1, 0.17, count)))) / 2
    x = lanes + 0.01 * np.sin(eased * rng.uniform(-6, 6, count))
    yaws = rng.uniform(-np.pi, np.pi, count) + eased * rng.uniform(-2.5, 2.5, count)
    return np.stack([x, starts + (ends - starts) * eased, yaws], -1)
