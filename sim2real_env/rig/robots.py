"""The robot that a rig file describes, with its tool, its gripper and its home."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.rig.arm import Arm
from sim2real_env.rig.declared import check_size, file_in, scaled_and_turned, shape_of, turn_of
from sim2real_env.rig.jaws import with_gripper
from sim2real_env.rig.meshes import (
    join,
)
from sim2real_env.rig.schema import (
    GripperSpec,
    RobotSpec,
    ToolSpec,
)
from sim2real_env.rig.urdf import BUILT_IN, UFACTORY_GRIPPER, Link, Robot, read_urdf


def read_robot(spec: RobotSpec, folder: Path) -> tuple[Robot, np.ndarray | None]:
    """The robot with any tool, and its home if one is given or built in."""
    home_deg = spec.home_deg
    if spec.model is None:
        path = file_in(folder, spec.urdf or "")
        robot = read_urdf(path, spec.flange, spec.fixed_joints, rigid=home_deg == [])
    elif known := BUILT_IN.get(spec.model.lower()):
        robot = read_urdf(known.path, spec.flange or known.flange, spec.fixed_joints)
        if home_deg is None and len(known.home_deg) == len(robot.arm):
            home_deg = list(known.home_deg)
    else:
        raise Sim2RealError(
            f"robot.model {spec.model!r} is not one of {', '.join(BUILT_IN)}. "
            "For another robot, give robot.urdf."
        )
    if spec.tip is not None:
        robot = replace(robot, arm=_ending_at(np.array(spec.tip), robot.arm))
    if spec.tool is not None:
        arm, tool = _tool(spec.tool, robot.arm, folder)
        robot = replace(robot, arm=arm, links=[*robot.links, tool])
    if spec.gripper is not None:
        robot = with_gripper(_mounted(spec.gripper, robot, folder), spec.gripper)
    for link in robot.links:
        check_size(link.name, link.mesh)
    if home_deg is None:
        return robot, None
    return robot, _from_degrees(np.reshape(home_deg, (-1, 1)), robot.arm, "home_deg")[:, 0]


def _ending_at(tip: np.ndarray, arm: Arm) -> Arm:
    from scipy.spatial.transform import Rotation

    tip_to_flange = np.eye(4)
    tip_to_flange[:3, :3] = Rotation.align_vectors(tip, [0, 0, 1])[0].as_matrix()
    tip_to_flange[:3, 3] = tip
    return replace(arm, tool_to_last=arm.tool_to_last @ tip_to_flange)


def _from_degrees(values: np.ndarray, arm: Arm, key: str) -> np.ndarray:
    if len(values) != len(arm):
        raise Sim2RealError(f"robot.{key} has {len(values)} entries for {len(arm)} joints.")
    turns = np.abs(values[~arm.prismatic])
    if turns.size and turns.max() <= 2 * np.pi and (turns % 0.5).any():
        raise Sim2RealError(f"robot.{key} looks like radians. Give degrees.")
    joints = np.where(arm.prismatic[:, None], values, np.radians(values))
    clipped = np.clip(joints, arm.limits[:, :1], arm.limits[:, 1:])
    for j in np.flatnonzero(np.abs(clipped - joints).max(1) > 0.01):
        low, high = arm.limits[j] if arm.prismatic[j] else np.degrees(arm.limits[j])
        raise Sim2RealError(f"robot.{key}: joint {j + 1} can only go from {low:.4g} to {high:.4g}.")
    return clipped


def joint_range(spec: RobotSpec, arm: Arm, home: np.ndarray) -> np.ndarray:
    if spec.joint_range_deg is not None:
        return _from_degrees(np.array(spec.joint_range_deg, float), arm, "joint_range_deg")
    around_home = home[:, None] + np.radians([-60, 60])
    return np.clip(around_home, arm.limits[:, :1], arm.limits[:, 1:])


def _tool(spec: ToolSpec, arm: Arm, folder: Path) -> tuple[Arm, Link]:
    if spec.urdf is None:
        mesh = shape_of("tool", spec, folder)
    else:
        links = read_urdf(file_in(folder, spec.urdf), None, spec.fixed_joints, rigid=True).links
        if not links:
            raise Sim2RealError(f"{spec.urdf} has no link with a shape to draw.")
        mesh = scaled_and_turned(join([link.mesh for link in links]), spec)
    mesh = replace(mesh, vertices=mesh.vertices + spec.xyz)
    tip_to_flange = np.eye(4)
    tip_to_flange[:3, 3] = spec.tip or (0, 0, max(0, mesh.bounds[1, 2]))
    link = Link("tool", len(arm), mesh.moved(arm.tool_to_last))
    return replace(arm, tool_to_last=arm.tool_to_last @ tip_to_flange), link


def _mounted(spec: GripperSpec, robot: Robot, folder: Path) -> Robot:
    """The robot with the gripper's links on its tool point, and only their joints held."""
    if spec.model == "own":
        return robot
    path = file_in(folder, spec.urdf) if spec.urdf else UFACTORY_GRIPPER.path
    root = None if spec.urdf else UFACTORY_GRIPPER.flange
    hand, body = read_urdf(path, root, spec.fixed_joints, rigid=True), len(robot.arm)
    if taken := {link.name for link in hand.links} & {link.name for link in robot.links}:
        raise Sim2RealError(f"The robot and its gripper both have a link {min(taken)!r}.")
    pose = turn_of(spec.rpy_deg)
    pose[:3, 3] = spec.xyz
    pose = robot.arm.tool_to_last @ pose
    links = (replace(link, body=body, mesh=link.mesh.moved(pose)) for link in hand.links)
    return replace(
        robot,
        links=[*(replace(link, joint=None) for link in robot.links), *links],
        places={name: (body, pose @ at) for name, (_, at) in hand.places.items()} | robot.places,
        held=[replace(joint, body=body, pose=pose @ joint.pose) for joint in hand.held],
    )
