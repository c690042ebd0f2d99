"""What a running simulator holds, in terms that are the same for all of them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy.spatial.transform import Rotation

from sim2real_env.rig.meshes import MIN_PART_M, Mesh, box, capsule, cylinder, join, sphere
from sim2real_env.rig.schema import name_key

UNLIMITED = (-np.inf, np.inf)
ENDLESS_M = 100.0  # the side of a plane that has no edge
_INVISIBLE, _OPAQUE = 0.05, 0.9  # alphas


@dataclass(frozen=True, eq=False)
class Shape:
    mesh: Mesh  # in its link's frame
    rgba: tuple[float, ...]
    kind: str  # "box", "cylinder", "sphere" or "capsule", or else the mesh's name
    key: dict[str, Any] | None = None  # what a rig file calls it, if that needs no mesh file

    @classmethod
    def primitive(
        cls, kind: str, sizes_m: Iterable[float], pose: np.ndarray, rgba: Iterable[float]
    ) -> "Shape":
        """`sizes_m` are a box's sides, a sphere's radius, or a radius and a length along z."""
        sizes = [float(size) for size in sizes_m]
        key: dict[str, Any]
        if kind == "box":
            mesh, key = box(sizes), {kind: sizes}
        elif kind == "sphere":
            mesh, key = sphere(sizes[0]), {kind: {"radius": sizes[0]}}
        else:
            mesh = (cylinder if kind == "cylinder" else capsule)(*sizes)
            key = {kind: {"radius": sizes[0], "height": sizes[1]}}
        is_plain = kind != "capsule" and np.allclose(pose[:3, :3], np.eye(3), atol=1e-6)
        return cls(mesh.moved(pose), tuple(rgba), kind, key if is_plain else None)


@dataclass(frozen=True, eq=False)
class Joint:
    """One degree of freedom. A ball joint is three of them."""

    name: str
    address: int  # of its position in what `Scene.read` returns
    axis: np.ndarray  # (3,) unit, in its link's frame
    prismatic: bool = False
    limits: tuple[float, float] = UNLIMITED
    anchor: np.ndarray = field(default_factory=lambda: np.zeros(3))  # a point on the axis
    zero: float = 0.0  # its position when the link lies at its `origin`
    driven: bool = True  # whether a motor can move it


@dataclass(frozen=True, eq=False)
class Link:
    name: str
    parent: int  # an earlier link, or -1 for the world
    origin: np.ndarray  # (4, 4) in its parent's frame
    shapes: tuple[Shape, ...] = ()  # all that the simulator draws
    joints: tuple[Joint, ...] = ()  # between its parent and it, in order
    free: bool = False  # it may take any pose, under physics or as a mocap body
    solid: bool = False  # it collides
    mass_kg: float = 0.0
    undrawable: str = ""  # what it is, if no rigid mesh can be had of it

    @cached_property
    def seen(self) -> list[Shape]:
        """Its shapes without those that are invisible, or are see-through and intangible."""
        least = _INVISIBLE if self.solid else _OPAQUE
        return [
            shape
            for shape in self.shapes
            if shape.rgba[3] >= least and np.ptp(shape.mesh.bounds, axis=0).max() > MIN_PART_M
        ]

    @property
    def shows(self) -> bool:
        return bool(self.seen or self.undrawable)

    @property
    def is_ghostly(self) -> bool:
        return all(shape.rgba[3] < _OPAQUE for shape in self.seen) and not self.undrawable

    @cached_property
    def mesh(self) -> Mesh:
        return join([shape.mesh for shape in self.seen])


class Scene(Protocol):
    """Reading a scene changes nothing in its simulator, not even a cached pose."""

    links: list[Link]  # with distinct names
    gravity: np.ndarray  # (3,)

    def is_current(self) -> bool:
        """Whether the simulator still has these links and shapes."""

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """The (links, 4, 4) link-to-world transforms, and the positions of the joints."""


def rigid(position: Any, rotation: Any) -> np.ndarray:
    """(4, 4) from a position, and a quaternion x, y, z, w or the nine numbers of a matrix."""
    pose = np.eye(4)
    is_quaternion = np.size(rotation) == 4
    pose[:3, :3] = (
        Rotation.from_quat(rotation).as_matrix() if is_quaternion else np.reshape(rotation, (3, 3))
    )
    pose[:3, 3] = position
    return pose


def ball_joint(name: str, address: int, **more: Any) -> tuple[Joint, ...]:
    """Turns about z, y and x, whose positions `ball_angles` gives."""
    turns = zip(("yaw", "pitch", "roll"), np.eye(3)[::-1], strict=True)
    return tuple(
        Joint(f"{name}_{turn}", address + n, axis, **more) for n, (turn, axis) in enumerate(turns)
    )


def floating_joints(base: Link) -> tuple[Joint, ...]:
    """Six joints that stand for a free link's pose in the rig's frame. Their positions go last."""
    slides = (Joint(f"{base.name}_{'xyz'[n]}", n - 6, np.eye(3)[n], True) for n in range(3))
    return *slides, *ball_joint(base.name, -3)


def ball_angles(rotations: np.ndarray) -> np.ndarray:
    """(..., 3, 3) matrices to (..., 3) yaw, pitch and roll."""
    yaw = np.arctan2(rotations[..., 1, 0], rotations[..., 0, 0])
    cos, sin = np.cos(yaw), np.sin(yaw)
    ahead = cos * rotations[..., 0, 0] + sin * rotations[..., 1, 0]
    left = cos[..., None] * rotations[..., 1, :] - sin[..., None] * rotations[..., 0, :]
    pitch, roll = np.arctan2(-rotations[..., 2, 0], ahead), np.arctan2(-left[..., 2], left[..., 1])
    return np.stack([yaw, pitch, roll], -1)


class Names:
    """Makes names distinct, as a rig compares them, by numbering those that come again."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def __call__(self, wanted: str) -> str:
        name, count = wanted, 1
        while name_key(name) in self._taken:
            count += 1
            name = f"{wanted}_{count}"
        self._taken.add(name_key(name))
        return name
