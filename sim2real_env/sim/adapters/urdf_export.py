"""A surveyed robot and its furniture as a URDF, with the rig's keys that say how to read it."""

import re
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import SubElement

import numpy as np
from scipy.spatial.transform import Rotation

from sim2real_env.rig.flange import arm_joints
from sim2real_env.rig.meshes import Mesh
from sim2real_env.sim.adapters.roles import is_backdrop
from sim2real_env.sim.adapters.scene import Joint, Names, ball_angles, rigid
from sim2real_env.sim.adapters.survey import Survey

_STILL_RAD, _STILL_M = 0.02, 0.004  # a joint that moves no more under random actions is held
_ARM_JOINTS = 6  # a fork with so many joints beyond it is a torso's, and not a hand's
_IN_STEP = 0.9  # the correlation of finger joints that one motor drives
_FAR_M = 0.3  # furniture that is farther from all that moves hides nothing


class MeshFolder:
    """Writes STL files, under distinct names that any system accepts."""

    def __init__(self, path: Path) -> None:
        self.path, self._names = path, Names()

    def write(self, name: str, mesh: Mesh) -> str:
        import trimesh

        file = self._names(re.sub(r"[^A-Za-z0-9]+", "_", name)[:80].strip("_") or "mesh") + ".stl"
        trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).export(self.path / file)
        return file


class Mechanics:
    """Sorts the joints into the arm's, the fingers' and those that are held where they start."""

    def __init__(self, survey: Survey) -> None:
        self._survey, roles = survey, survey.roles
        self.far = self._far_furniture()
        near = [i for i in survey.fixtures if roles.lineages[i][0] not in self.far]
        self.backdrop = list(filter(self._is_backdrop, near))
        self._drawn = [i for i in near if i not in self.backdrop]
        self._links = sorted({each for i in self._drawn for each in roles.lineages[i]})
        self._joints = {joint.name: joint for i in self._links for joint in survey.joints_of(i)}
        chains = [
            [joint.name for each in roles.lineages[i] for joint in survey.joints_of(each)]
            for i in self._links
            if roles.robot in roles.lineages[i]
        ]
        self.arm = self._find_arm(chains)
        beyond = [c[c.index(self.arm[-1]) + 1 :] for c in chains if set(self.arm[-1:]) & set(c)]
        self.fingers = self._find_fingers({name for chain in beyond for name in chain})
        self.flange: str | None = None

    def held(self, grips: bool) -> dict[str, float]:
        moving = [*self.arm, *(self.fingers if grips else ())]
        positions = self._survey.positions
        return {name: positions[name][0] for name in self._joints if name not in moving}

    def write(self, path: Path, meshes: MeshFolder) -> None:
        """The URDF's root is the rig's frame, and each link keeps its name and its own frame."""
        survey, links, names = self._survey, self._survey.roles.links, Names()
        for link in links:
            names(link.name)
        robot, root = ElementTree.Element("robot", name=path.stem), names("rig_base")
        SubElement(robot, "link", name=root)
        joint_names = Names()
        for name in self._joints:
            joint_names(name)
        for index in self._links:
            link, joints = links[index], survey.joints_of(index)
            parent, origin = root, survey.world_to_base @ link.origin
            if link.free:  # its joints, if it has any, give its pose in the rig's frame
                origin = np.eye(4) if joints else survey.path(index)[0]
            elif link.parent >= 0:
                parent, origin = links[link.parent].name, link.origin
            for joint in joints:
                is_last = joint is joints[-1] and not joint.anchor.any()
                child = link.name if is_last else names(f"{joint.name}_frame")
                origin = origin @ rigid(joint.anchor, np.eye(3)) @ _motion(joint, -joint.zero)
                self._describe(_joint(robot, joint.name, parent, child, origin), joint)
                self.flange = child if [joint.name] == self.arm[-1:] else self.flange
                parent, origin = child, rigid(-joint.anchor, np.eye(3))
                if not is_last:
                    SubElement(robot, "link", name=child)
            if parent != link.name:
                _joint(robot, joint_names(f"{link.name}_fixed"), parent, link.name, origin)
            element = SubElement(robot, "link", name=link.name)
            SubElement(SubElement(element, "inertial"), "mass", value=f"{link.mass_kg:.6g}")
            if index in self._drawn:
                geometry = SubElement(SubElement(element, "visual"), "geometry")
                SubElement(geometry, "mesh", filename=meshes.write(link.name, link.mesh))
        ElementTree.indent(robot)
        ElementTree.ElementTree(robot).write(path, "utf-8", xml_declaration=True)

    def _is_backdrop(self, index: int) -> bool:
        mesh, path = self._survey.roles.links[index].mesh, self._survey.path(index)
        return np.ptp(path, axis=0).max() < _STILL_M and is_backdrop(mesh.moved(path[0]))

    def _far_furniture(self) -> list[int]:
        """The top links of fixed things that stand away from the robot and the objects."""
        survey, roles = self._survey, self._survey.roles
        paths = [survey.path(i) for i in survey.fixtures if roles.mechanisms[i] is not None]
        paths += [sighting.poses for sighting in survey.objects]
        if not paths:
            return []
        places = np.concatenate(paths)[:, :2, 3]
        low, high = places.min(0) - _FAR_M, places.max(0) + _FAR_M
        far: dict[int, bool] = {}
        for index in survey.fixtures:
            top, mesh = (
                roles.lineages[index][0],
                roles.links[index].mesh.moved(survey.path(index)[0]),
            )
            if not is_backdrop(mesh):
                apart = (mesh.bounds[0, :2] > high).any() or (mesh.bounds[1, :2] < low).any()
                far[top] = far.get(top, not any(map(roles.can_move, roles.below(top)))) and apart
        return [top for top, is_far in far.items() if is_far]

    def _moves(self, name: str) -> bool:
        still = _STILL_M if self._joints[name].prismatic else _STILL_RAD
        return bool(np.ptp(self._survey.positions[name]) > still)

    def _find_arm(self, chains: list[list[str]]) -> list[str]:
        """The chain with most moving joints, from the first that moves to the wrist."""
        longest = max(chains, key=lambda c: (sum(map(self._moves, c)), len(c)), default=[])
        if not longest:
            return []
        start = next((n for n, name in enumerate(longest) if self._moves(name)), 0)
        trunk = longest[: max(start, len(longest) - _ARM_JOINTS) + 1]
        branches = (c for c in [longest, *chains] if c[: len(trunk)] == trunk)
        # As in a URDF, each joint ends a chain of its own.
        ends = dict.fromkeys(
            tuple(c[start : n + 1]) for c in branches for n in range(start, len(longest))
        )
        as_urdf = [[SimpleNamespace(name=name, type="moving") for name in each] for each in ends]
        return [joint.name for joint in arm_joints(as_urdf, dict.fromkeys(self._joints, True))]

    def _find_fingers(self, names: set[str]) -> dict[str, Mapping[str, Any] | None]:
        """The joints beyond the wrist, if they moved as one: how each mimics the first."""
        positions = self._survey.positions
        moving = sorted(
            filter(self._moves, names), key=lambda name: (-np.ptp(positions[name]), name)
        )
        if not moving:
            return {}
        leader = positions[moving[0]]
        fingers: dict[str, Mapping[str, Any] | None] = {moving[0]: None}
        for name in moving[1:]:
            if abs(np.corrcoef(leader, positions[name])[0, 1]) < _IN_STEP:
                return {}
            ratio = np.polyfit(leader, positions[name], 1)[0].round(1)
            offset = np.median(positions[name] - ratio * leader).round(3)
            fingers[name] = {"joint": moving[0], "multiplier": ratio, "offset": offset}
        return fingers

    def _describe(self, element: ElementTree.Element, joint: Joint) -> None:
        seen, (low, high) = self._survey.positions[joint.name], joint.limits
        is_endless = np.isinf(low) and not joint.prismatic and joint.name not in self.fingers
        kind = "prismatic" if joint.prismatic else "revolute"
        element.set("type", "continuous" if is_endless else kind)
        SubElement(element, "axis", xyz=_numbers(joint.axis))
        if joint.name in self.fingers:  # it closes at a limit, so that must not be widened
            low, high = (seen.min(), seen.max()) if np.isinf(low) else (low, high)
        elif np.isinf(low):
            low, high = seen.min() - 1, seen.max() + 1
        else:  # limits are soft
            low, high = min(low, seen.min()), max(high, seen.max())
        if not is_endless:
            SubElement(element, "limit", lower=f"{low:.6g}", upper=f"{high:.6g}")
        if mimic := self.fingers.get(joint.name):
            SubElement(element, "mimic", {key: str(value) for key, value in mimic.items()})


def _joint(
    robot: ElementTree.Element, name: str, parent: str, child: str, origin: np.ndarray
) -> ElementTree.Element:
    joint = SubElement(robot, "joint", name=name, type="fixed")
    SubElement(joint, "parent", link=parent)
    SubElement(joint, "child", link=child)
    SubElement(
        joint, "origin", xyz=_numbers(origin[:3, 3]), rpy=_numbers(ball_angles(origin)[::-1])
    )
    return joint


def _motion(joint: Joint, position: float) -> np.ndarray:
    along = joint.axis * position
    turn = Rotation.from_rotvec(along * (not joint.prismatic))
    return rigid(along * joint.prismatic, turn.as_matrix())


def _numbers(values: np.ndarray) -> str:
    return " ".join(f"{value:.9g}" for value in np.round(values, 9) + 0)
