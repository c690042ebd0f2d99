"""Finding a gripper in a URDF's joints: which way it closes, and where its pads are."""

from dataclasses import replace

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.rig.gripper import OPENINGS, Fingers, Gripper
from sim2real_env.rig.schema import GripperSpec
from sim2real_env.rig.states import transform
from sim2real_env.rig.urdf import HeldJoint, Link, Robot

_JAW_M = 0.02  # a link that reaches to within this of the farthest is a jaw
_PAD_M = 0.01  # the tool point lies this far short of the closed fingertips
_STILL_M = 0.001  # a joint that changes the jaws' spread by less is no finger
_CROSSED_M = 0.003


def with_gripper(robot: Robot, spec: GripperSpec) -> Robot:
    """The held joints on the last body become fingers, and the tool point goes between them."""
    joints = [joint for joint in robot.held if joint.body == len(robot.arm)]
    names = [joint.name for joint in joints]
    if not joints:
        raise Sim2RealError(
            "robot.gripper: no joint moves beyond the flange, so there are no fingers. Give a "
            "gripper's URDF, and leave its joints out of fixed_joints."
        )
    fingers = Fingers(
        np.array([names.index(j.parent) if j.parent in names else -1 for j in joints]),
        np.array([joint.pose[:3, 3] for joint in joints]),
        np.array([joint.pose[:3, :3] @ joint.axis for joint in joints]),
        np.array([joint.prismatic for joint in joints]),
    )
    links = [
        replace(link, finger=names.index(link.joint)) if link.joint in names else link
        for link in robot.links
    ]
    ends = _ends(joints)
    jaws = _Jaws(fingers, links, robot, ends.mean(0))
    closed, opened = jaws.closed_and_open(joints, ends)
    tool, pads = jaws.pads(closed, opened)
    if (uncrossed := np.diff(pads)[:, 0] > -_CROSSED_M).any() and not uncrossed[0]:
        closed = closed + (opened - closed) * OPENINGS[uncrossed.argmax()]
        tool, pads = jaws.pads(closed, opened)
    if not np.ptp(np.diff(pads)) > 3 * _STILL_M:
        raise Sim2RealError(f"robot.gripper: the joints {', '.join(names)} do not close any jaws.")

    moves = fingers.motions(opened)
    fingers = replace(
        fingers,
        points=transform(moves, fingers.points),
        axes=(moves[:, :3, :3] @ fingers.axes[..., None])[..., 0],
    )
    links = [
        link if link.finger is None else replace(link, mesh=link.mesh.moved(moves[link.finger]))
        for link in links
    ]
    gripper = Gripper(
        spec.name, fingers, closed - opened, pads, spec.force_n, spec.friction, spec.stroke_s
    )
    places = robot.places | {
        link.name: (link.body, moves[link.finger] @ robot.places[link.name][1])
        for link in links
        if link.finger is not None
    }
    arm = replace(robot.arm, tool_to_last=tool)
    return replace(robot, arm=arm, links=links, places=places, gripper=gripper)


def _ends(joints: list[HeldJoint]) -> np.ndarray:
    """(2, F) each joint's travel from where it is held, with its leader at either limit."""
    by_name = {joint.name: joint for joint in joints}
    ends = []
    for joint in joints:
        leader = by_name.get(joint.leader)
        if leader is not None and np.ptp(leader.limits) > 2 * np.pi:
            raise Sim2RealError(f"robot.gripper: the joint {leader.name!r} needs limits.")
        travel = np.zeros(2) if leader is None else np.subtract(leader.limits, leader.value)
        ends.append(joint.ratio * travel)
    return np.transpose(ends)


class _Jaws:
    """The tips of the links that reach farthest along the flange's z axis. One may be fixed."""

    def __init__(
        self, fingers: Fingers, links: list[Link], robot: Robot, middle: np.ndarray
    ) -> None:
        self._fingers, self._flange = fingers, robot.arm.tool_to_last
        hand = [link for link in links if link.body == len(robot.arm)]
        self._tips = [(link.finger, link.mesh.vertices) for link in hand]
        heights = [points[:, 2] for points in self._at(middle)]
        farthest = max(each.max() for each in heights)
        self._tips = [
            (finger, points[z > z.max() - _PAD_M])
            for (finger, points), z in zip(self._tips, heights, strict=True)
            if z.max() > farthest - _JAW_M
        ]
        if len(self._tips) < 2:
            raise Sim2RealError(
                "robot.gripper: only one link reaches out along the flange's z axis, and a "
                "gripper has two jaws or more. Check robot.tip, or the gripper's rpy_deg."
            )

    def closed_and_open(
        self, joints: list[HeldJoint], ends: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """(F,) travels. Each leader closes at the limit that brings the tips nearer together."""
        closed, opened = np.zeros((2, len(joints)))
        for leader in {joint.leader for joint in joints}:
            group = np.array([joint.leader == leader for joint in joints])
            spreads = [
                self._centres(np.where(group, end, ends.mean(0))).std(0).sum() for end in ends
            ]
            if np.ptp(spreads) > _STILL_M:
                closed[group], opened[group] = ends[np.argsort(spreads)][:, group]
        return closed, opened

    def pads(self, closed: np.ndarray, opened: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The tool's pose on the last body, and the (OPENINGS, 2) y of the pads in it."""
        centres = self._centres(opened)
        across = np.linalg.svd(centres - self._centres(closed))[2][0]
        x, y = across * np.copysign(1, across[1] if abs(across[1]) > 0.1 else across[0])
        tool = np.eye(4)
        tool[:2, :2] = [[y, x], [-x, y]]
        sides = (centres - centres.mean(0)) @ tool[:2, 1] > 0
        pads = np.full((len(OPENINGS), 2), [-np.inf, np.inf])
        for row, opening in zip(pads, OPENINGS, strict=True):
            tips = self._at(closed + opening * (opened - closed))
            for side, points in zip(sides.astype(int), tips, strict=True):
                ys = points[:, :2] @ tool[:2, 1]
                row[side] = min(row[1], ys.min()) if side else max(row[0], ys.max())
        shut = np.concatenate(self._at(closed)) @ tool[:3, :3]
        place = (shut[:, 0].min() + shut[:, 0].max()) / 2, pads[0].mean(), shut[:, 2].max() - _PAD_M
        tool[:3, 3] = tool[:3, :3] @ place
        return self._flange @ tool, pads - place[1]

    def _at(self, travels: np.ndarray) -> list[np.ndarray]:
        """Each jaw's (P, 3) tip, in the flange's frame."""
        to_flange = np.linalg.inv(self._flange)
        moves = to_flange @ self._fingers.motions(travels)
        poses = (to_flange if finger is None else moves[finger] for finger, _ in self._tips)
        pairs = zip(poses, self._tips, strict=True)
        return [points @ pose[:3, :3].T + pose[:3, 3] for pose, (_, points) in pairs]

    def _centres(self, travels: np.ndarray) -> np.ndarray:
        return np.array([(tip.min(0) + tip.max(0))[:2] / 2 for tip in self._at(travels)])
