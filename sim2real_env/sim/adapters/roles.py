"""What each link of a scene is to a camera: a marker, scenery, part of a robot, or an object."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.rig.meshes import MAX_PART_M, Mesh, join
from sim2real_env.sim.adapters.scene import Link, Shape

_SIZE_SHARE, _SIZE_M = 0.1, 0.002
_ROUNDNESS = 0.15  # a cylinder has 0.79 of its box's area, and a sphere 0.52
_FREEDOMS = 6  # so many joints may only set one object free
_FLAT_M = 0.002  # what rises no higher lies in the table


@dataclass(frozen=True, eq=False)
class Piece:
    """Links that are fixed to each other, and so are one object."""

    root: int  # the link whose frame and name it has
    name: str
    shapes: list[Shape]
    mesh: Mesh
    mass_kg: float
    is_one_shape: bool  # and that shape is its root's own


class Roles:
    """A *mechanism* is a link that can move while its parent cannot, with all that it carries."""

    def __init__(self, links: list[Link]) -> None:
        self.links = links
        self.lineages: list[list[int]] = []  # each link's ancestors from the world down, then it
        for index, link in enumerate(links):
            self.lineages.append([*(self.lineages[link.parent] if link.parent >= 0 else ()), index])
        self.mechanisms = [next(filter(self.can_move, line), None) for line in self.lineages]

    def can_move(self, index: int) -> bool:
        return self.links[index].free or bool(self.links[index].joints)

    def below(self, root: int) -> list[int]:
        return [index for index, line in enumerate(self.lineages) if root in line]

    @cached_property
    def robot(self) -> int | None:
        """The root of the mechanism with most joints and motors. A mocap body may drive it."""
        merits = {}
        for root in (root for root in dict.fromkeys(self.mechanisms) if root is not None):
            joints = [joint for index in self.below(root) for joint in self.links[index].joints]
            motors = sum(joint.driven for joint in joints)
            if motors or len(joints) > _FREEDOMS * self.roams(root):
                merits[root] = len(joints) + motors
        return max(merits, key=merits.__getitem__, default=None)

    def roams(self, root: int) -> bool:
        """Whether a mechanism goes anywhere on the table, unlike a door or a drawer."""
        joints = (joint for index in self.below(root) for joint in self.links[index].joints)
        slides = [joint.prismatic for joint in joints]
        return self.links[root].free or slides[:2] == [True, True]

    def is_loose(self, index: int) -> bool:
        """Whether a link belongs to something that roams, other than the robot."""
        mechanism = self.mechanisms[index]
        return mechanism is not None and mechanism != self.robot and self.roams(mechanism)

    def is_marker(self, index: int) -> bool:
        """Whether it belongs to a thing that nothing can touch, or to a see-through fixed one."""
        mechanism, top = self.mechanisms[index], self.lineages[index][0]
        thing = self.below(mechanism if mechanism is not None and self.roams(mechanism) else top)
        if self.robot in thing:
            return False
        links = [self.links[each] for each in thing]
        is_fixed = not any(map(self.can_move, thing))
        return not any(link.solid for link in links) or (
            is_fixed and all(link.is_ghostly for link in links)
        )

    def shown(self, left_out: Collection[str]) -> list[int]:
        """The links that have something to draw, but for those named and all that they carry."""
        return [
            index
            for index, line in enumerate(self.lineages)
            if self.links[index].shows and not any(self.links[i].name in left_out for i in line)
        ]

    def pieces(self, members: Collection[int]) -> list[Piece]:
        """Some links that show, joined where they cannot move apart."""
        groups: dict[int, list[int]] = {}
        for index in members:
            line = self.lineages[index]
            root = next(filter(self.can_move, reversed(line)), line[0])
            groups.setdefault(root, []).append(index)
        return [self._piece(root, group) for root, group in groups.items()]

    def _piece(self, root: int, group: list[int]) -> Piece:
        meshes = []
        for index in group:
            line, pose = self.lineages[index], np.eye(4)
            for step in line[line.index(root) + 1 :]:
                pose = pose @ self.links[step].origin
            meshes.append(drawable(self.links[index]).moved(pose))
        shapes = [shape for index in group for shape in self.links[index].seen]
        mass_kg = sum(self.links[index].mass_kg for index in {root, *group})
        is_one_shape = group == [root] and len(shapes) == 1
        return Piece(root, self.links[root].name, shapes, join(meshes), mass_kg, is_one_shape)


def drawable(link: Link) -> Mesh:
    if link.undrawable:
        raise Sim2RealError(
            f"The simulator's {link.name!r} is {link.undrawable}, and only rigid meshes and "
            "primitives can be drawn. If the camera never sees it move, leave it out by name."
        )
    return link.mesh


def is_near(a: np.ndarray, b: np.ndarray, size_m: np.ndarray) -> bool:
    """Whether two sets of lengths agree as well as a ruler and a simulator can be expected to."""
    return bool((np.abs(a - b) <= _SIZE_SHARE * size_m + _SIZE_M).all())


def has_shape(mesh: Mesh, bounds: np.ndarray, area_m2: float) -> bool:
    """Whether it has the sides of those (2, 3) bounds, and is about as round."""
    sides = np.ptp([bounds, mesh.bounds], axis=1)
    a, b = [area_m2, mesh.area] / (sides * np.roll(sides, 1, axis=1)).sum(1)
    return is_near(sides[0], sides[1], sides[1]) and abs(a - b) <= _ROUNDNESS * max(a, b)


def is_backdrop(mesh: Mesh) -> bool:
    """Whether a fixed mesh, in the rig's frame, is the table, the floor or the room."""
    low, high = mesh.bounds
    return bool(high[2] < _FLAT_M or (high - low).max() >= MAX_PART_M)
