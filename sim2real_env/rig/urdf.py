"""Reading a URDF as a chain of moving joints, with each link's mesh in the frame that moves it."""

import importlib.metadata
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.files import shipped
from sim2real_env.rig.arm import Arm
from sim2real_env.rig.flange import arm_joints, best_flange
from sim2real_env.rig.gripper import Gripper
from sim2real_env.rig.meshes import Mesh, join
from sim2real_env.rig.urdf_file import MOVING_TYPES, meshes_of, origin_of, parse_urdf


@dataclass(frozen=True)
class BuiltIn:
    distribution: str | None  # the package that installs it, unless it is one of our assets
    urdf: str
    flange: str
    home_deg: tuple[float, ...]

    @property
    def path(self) -> Path:
        if self.distribution is None:
            return shipped(self.urdf)
        try:
            files = importlib.metadata.distribution(self.distribution)
        except importlib.metadata.PackageNotFoundError:
            raise Sim2RealError(f"This robot needs `pip install {self.distribution}`.") from None
        return Path(str(files.locate_file(self.urdf)))


BUILT_IN = {
    "xarm7": BuiltIn(None, "assets/robots/xarm7/xarm7.urdf", "link_eef", (0, -35, 0, 35, 0, 70, 0)),
    "xarm6": BuiltIn(
        "pybullet", "pybullet_data/xarm/xarm6_robot.urdf", "link6", (0, -35, -35, 0, 70, 0)
    ),
    "panda": BuiltIn(
        None, "assets/robots/panda/panda.urdf", "panda_hand_tcp", (0, -45, 0, -135, 0, 90, 45)
    ),
}
UFACTORY_GRIPPER = BuiltIn(
    "pybullet", "pybullet_data/xarm/xarm6_with_gripper.urdf", "xarm_gripper_base_link", ()
)


@dataclass(frozen=True, eq=False)
class Link:
    name: str
    body: int  # the joint that moves it, counted from 1; 0 is the base
    mesh: Mesh
    joint: str | None = None  # the last held joint between that body and it
    finger: int | None = None  # that joint's index in a gripper


@dataclass(frozen=True, eq=False)
class HeldJoint:
    """One that could move, but is neither the arm's nor under `fixed_joints`."""

    name: str
    body: int
    parent: str | None  # the held joint that carries it
    pose: np.ndarray  # (4, 4) of its frame in that body's
    axis: np.ndarray  # (3,) unit, in its own frame
    prismatic: bool
    value: float
    limits: tuple[float, float]
    leader: str  # the joint that it mimics in the end, or itself
    ratio: float  # of its travel to its leader's


@dataclass(frozen=True, eq=False)
class Robot:
    arm: Arm
    links: list[Link]
    flange: str
    places: dict[str, tuple[int, np.ndarray]]  # each URDF link's body, and its link-to-body pose
    held: list[HeldJoint]  # each after the one that carries it
    gripper: Gripper | None = None

    @property
    def hand(self) -> list[Mesh]:
        """All that the last joint moves."""
        return [link.mesh for link in self.links if link.body == len(self.arm)]


def read_urdf(
    path: Path, flange: str | None, fixed: Mapping[str, float], rigid: bool = False
) -> Robot:
    """Joints from the root to `flange` move; the rest, such as fingers, are held at `fixed`.

    With `rigid`, no joint moves, which is how a gripper's URDF becomes a tool. Then only `flange`,
    if it is given, and what that carries are read.
    """
    robot = parse_urdf(path)
    joints = {joint.name: joint for joint in robot.joints}
    parent_joint = {joint.child: joint for joint in robot.joints}
    if unknown := set(fixed) - set(joints):
        raise Sim2RealError(f"{path} has no joint {min(unknown)!r}; it has {', '.join(joints)}.")
    for name, value in fixed.items():
        low, high = _limits(joints[name])
        if low < high and not low - 0.01 <= value <= high + 0.01:
            unit = "metres" if joints[name].type == "prismatic" else "radians"
            raise Sim2RealError(f"fixed_joints: {name!r} goes from {low:.4g} to {high:.4g} {unit}.")

    def chain_to(link: str) -> list[Any]:
        chain: list[Any] = []
        while link in parent_joint:
            if len(chain) > len(joints):
                raise Sim2RealError(f"{path} has a loop of joints through {link!r}.")
            chain.insert(0, parent_joint[link])
            link = chain[0].parent
        return chain

    if rigid and flange is not None:
        robot.links = [
            link
            for link in robot.links
            if flange in (link.name, *(joint.parent for joint in chain_to(link.name)))
        ]
        parent_joint.pop(flange, None)
    names = [link.name for link in robot.links]
    is_free = {name: not rigid and _is_free(joint, fixed) for name, joint in joints.items()}
    if flange is None:
        moving = arm_joints([chain_to(name) for name in names], is_free)
    elif flange in names:
        moving = [joint for joint in chain_to(flange) if is_free[joint.name]]
    else:
        raise Sim2RealError(f"{path} has no link {flange!r}; it has {', '.join(names)}.")
    if not rigid and not moving:
        raise Sim2RealError(f"{path} has no moving joint between its root and its flange.")
    for joint in moving:
        if not np.less(*_limits(joint)):
            raise Sim2RealError(
                f"In {path}, the limits of {joint.name!r} leave it no travel. Mend them, or give "
                "it a value under robot.fixed_joints."
            )
    frame_of = {joint.name: index + 1 for index, joint in enumerate(moving)}
    origins = np.zeros((len(moving), 4, 4))

    def held_at(joint: Any, followers: tuple[str, ...] = ()) -> float:
        if joint.name in fixed or joint.type == "fixed":
            return fixed.get(joint.name, 0.0)
        if joint.mimic is not None:
            if joint.mimic.joint in (*frame_of, *followers) or joint.mimic.joint not in joints:
                raise Sim2RealError(
                    f"In {path}, {joint.name!r} mimics {joint.mimic.joint!r}, which is not a held "
                    "joint. Give it a value under robot.fixed_joints."
                )
            leader = held_at(joints[joint.mimic.joint], (*followers, joint.name))
            return leader * joint.mimic.multiplier + joint.mimic.offset
        return float(np.clip(0, *_limits(joint)))

    def place(link: str) -> tuple[int, np.ndarray]:
        frame, pose = 0, np.eye(4)
        for joint in chain_to(link):
            pose = pose @ origin_of(joint)
            if joint.name in frame_of:
                frame = frame_of[joint.name]
                origins[frame - 1], pose = pose, np.eye(4)
            elif value := held_at(joint):
                pose = (
                    pose @ _arm([joint], np.eye(4)[None]).forward_kinematics(np.array([value]))[1]
                )
        return frame, pose

    def held_joint(joint: Any) -> HeldJoint:
        leader, ratio = joint, 1.0
        while leader.mimic is not None and leader.name not in fixed:
            leader, ratio = joints[leader.mimic.joint], ratio * leader.mimic.multiplier
        body, pose = places[joint.child]
        return HeldJoint(
            joint.name,
            body,
            last_held(joint.parent),
            pose,
            np.divide(joint.axis, np.linalg.norm(joint.axis)),
            joint.type == "prismatic",
            held_at(joint),
            _limits(joint),
            leader.name,
            ratio,
        )

    def last_held(link: str) -> str | None:
        loose = [j.name for j in chain_to(link) if j.type in MOVING_TYPES and j.name not in fixed]
        return loose[-1] if loose and loose[-1] not in frame_of else None

    places = {name: place(name) for name in names}
    held = [
        held_joint(parent_joint[name])
        for name in sorted(names, key=lambda name: len(chain_to(name)))
        if name in parent_joint and last_held(name) == parent_joint[name].name
    ]
    # Beside a visual, a link with only collision shapes is a margin or a marker, and is not seen.
    dressed = {places[link.name][0] for link in robot.links if link.visuals}
    links, masses = [], np.zeros(len(moving) + 1)
    for link in robot.links:
        frame, pose = places[link.name]
        masses[frame] += (link.inertial and link.inertial.mass) or 0
        shapes = meshes_of(link.visuals if frame in dressed else link.collisions, path)
        if shapes:
            links.append(Link(link.name, frame, join(shapes).moved(pose), last_held(link.name)))
    if not (links or rigid):
        raise Sim2RealError(f"{path} has no link with a shape to draw.")
    found = Robot(_arm(moving, origins, masses[1:]), links, names[0], places, held)
    if rigid:
        return found
    on_last_joint = {
        name: pose
        for name, (frame, pose) in places.items()
        if frame == len(moving)
        and [j for j in chain_to(name) if j.type != "fixed"][-1].name == moving[-1].name
    }
    flange = flange or best_flange(found.arm, found.hand, on_last_joint)
    return replace(found, arm=replace(found.arm, tool_to_last=places[flange][1]), flange=flange)


def _is_free(joint: Any, fixed: Mapping[str, float]) -> bool:
    return joint.type in MOVING_TYPES and joint.mimic is None and joint.name not in fixed


def _limits(joint: Any) -> tuple[float, float]:
    limit = joint.limit
    if joint.type == "continuous" or limit is None or limit.lower is limit.upper is None:
        return -2 * np.pi, 2 * np.pi
    return limit.lower or 0.0, limit.upper or 0.0


def _arm(joints: list[Any], origins: np.ndarray, masses_kg: np.ndarray | None = None) -> Arm:
    axes = np.array([joint.axis for joint in joints], float).reshape(-1, 3)
    return Arm(
        origins=origins,
        axes=axes / np.linalg.norm(axes, axis=1, keepdims=True),
        prismatic=np.array([joint.type == "prismatic" for joint in joints], bool),
        limits=np.array([_limits(joint) for joint in joints]).reshape(-1, 2),
        efforts=np.array([(joint.limit and joint.limit.effort) or 100.0 for joint in joints]),
        masses_kg=np.zeros(len(joints)) if masses_kg is None else masses_kg,
        tool_to_last=np.eye(4),
        names=tuple(joint.name for joint in joints),
    )
