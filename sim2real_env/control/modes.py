"""Action modes. Each owns its space, and turns targets into actions and actions into goals."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from gymnasium import spaces
from scipy.spatial.transform import Rotation

from sim2real_env.errors import Sim2RealError
from sim2real_env.rig import Rig
from sim2real_env.rig.states import wrap

TOOL_STEP_M = 0.03
TOOL_STEP_RAD = 0.1
YAW_STEP_RAD = 0.15
JOINT_STEP_RAD = 0.1
_MOST_JOINT_TRAVEL_RAD = 0.2  # in one step of the tool, which near a singularity asks for more
_FINGER_DEAD_BAND = 1 / 3  # so that noise on an action of zeros neither drops nor grabs a thing

Fingers = Literal["open", "close"] | None
FINGER_COMMANDS: dict[Fingers, int] = {"open": 1, "close": -1, None: 0}


def pointing_down(yaws: np.ndarray) -> np.ndarray:
    """(..., 3, 3) rotations of a tool whose x axis has these bearings."""
    rotations = np.zeros((*yaws.shape, 3, 3))
    rotations[..., 0, 0] = np.cos(yaws)
    rotations[..., 0, 1] = rotations[..., 1, 0] = np.sin(yaws)
    rotations[..., 1, 1], rotations[..., 2, 2] = -rotations[..., 0, 0], -1
    return rotations


def yaw_of(poses: np.ndarray) -> np.ndarray:
    """The bearing of the x axis of (..., 3 or 4, 3 or 4) rotations or poses."""
    return np.arctan2(poses[..., 1, 0], poses[..., 0, 0])


@dataclass(frozen=True, eq=False)
class ToolTarget:
    """Where the tool should head, in the base frame. Without a rotation, it points down."""

    position: np.ndarray  # (3,) metres
    rotation: np.ndarray | None = None  # (3, 3)
    fingers: Fingers = None  # None keeps their last command

    def is_known(self) -> bool:
        turn = 0 if self.rotation is None else np.sum(self.rotation)
        return math.isfinite(sum(self.position) + turn)

    def steps_away(self, joints: np.ndarray, tool_pose: np.ndarray) -> float:
        """NaN if the target is not known."""
        steps = np.abs(self.position - tool_pose[:3, 3]).max() / TOOL_STEP_M
        if self.rotation is None:
            return float(steps)
        cosine = (np.sum(self.rotation * tool_pose[:3, :3]) - 1) / 2
        return float(np.maximum(steps, np.arccos(cosine.clip(-1, 1)) / TOOL_STEP_RAD))


@dataclass(frozen=True, eq=False)
class JointTarget:
    """Where the joints should head."""

    joints: np.ndarray  # (J,)
    fingers: Fingers = None

    def is_known(self) -> bool:
        return math.isfinite(sum(self.joints))

    def steps_away(self, joints: np.ndarray, tool_pose: np.ndarray) -> float:
        return float(np.abs(self.joints - joints).max() / JOINT_STEP_RAD)


Target = ToolTarget | JointTarget


def _capped(moves: np.ndarray, most: float) -> np.ndarray:
    """(..., D) moves in the same directions, with no component beyond `most`."""
    return moves * (most / np.abs(moves).max(-1, keepdims=True, initial=most))


def _turned_towards(wanted: Rotation, rotations: np.ndarray) -> np.ndarray:
    """(..., 3, 3) rotations, each turned by at most one step."""
    now = Rotation.from_matrix(rotations)
    turn = _capped((wanted * now.inv()).as_rotvec(), TOOL_STEP_RAD)
    return (Rotation.from_rotvec(turn) * now).as_matrix()


class ActionMode(ABC):
    """`workspace` gives the (2, 3) box that the tool modes keep the tool point in.

    With `grips`, an action has a last number for the fingers.
    """

    name: str
    _full_step: np.ndarray | float = 1.0

    def __init__(self, rig: Rig, workspace: Callable[[], np.ndarray], grips: bool = False) -> None:
        self.grips = grips
        self._rig, self._arm, self._find_workspace = rig, rig.arm, workspace
        bounds = np.hstack([self._bounds(), np.outer([-1, 1], np.ones(int(grips)))])
        self.space = spaces.Box(*bounds.astype(np.float32))

    @property
    def full_step(self) -> np.ndarray:
        """How much each of an action's numbers changes for one whole step."""
        steps = np.ones(self.space.shape)
        steps[: len(steps) - self.grips] = self._full_step
        return steps

    def finger_commands(self, actions: np.ndarray) -> np.ndarray:
        """For (..., A) actions: 1 to open, -1 to close, and 0 to keep the last command."""
        last = np.asarray(actions)[..., -1] * self.grips
        return (last > _FINGER_DEAD_BAND).astype(int) - (last < -_FINGER_DEAD_BAND)

    def joint_goals(
        self, joints: np.ndarray, tool_poses: np.ndarray, actions: np.ndarray
    ) -> np.ndarray:
        """Where (..., J) joints, with their (..., 4, 4) tool poses, should be after one step."""
        actions, (length,) = np.asarray(actions, float), self.space.shape
        if actions.shape != (*joints.shape[:-1], length) or not np.isfinite(actions).all():
            raise Sim2RealError(
                f"An action in the mode {self.name} is {length} finite numbers, not {actions!r}."
            )
        return self._joint_goals(joints, tool_poses, actions[..., : length - self.grips])

    def action_towards(
        self, target: Target, joints: np.ndarray, tool_pose: np.ndarray
    ) -> np.ndarray:
        """The action for one step straight at `target`. If that has a NaN, the arm holds still."""
        if not target.is_known():
            return self.hold(joints)
        fingers = [FINGER_COMMANDS[target.fingers]] * self.grips
        return np.append(self._action(target, joints, tool_pose), fingers).astype(np.float32)

    def hold(self, joints: np.ndarray) -> np.ndarray:
        """The action that keeps the arm where it is, and the fingers as they are."""
        still = self._action(JointTarget(joints), joints, self._arm.tool_pose(joints))
        return np.append(still, [0] * self.grips).astype(np.float32)

    @abstractmethod
    def _bounds(self) -> np.ndarray:
        """(2, A) the lowest and highest action."""

    @abstractmethod
    def _joint_goals(
        self, joints: np.ndarray, tool_poses: np.ndarray, actions: np.ndarray
    ) -> np.ndarray: ...

    @abstractmethod
    def _action(self, target: Target, joints: np.ndarray, tool_pose: np.ndarray) -> np.ndarray: ...

    @cached_property
    def _workspace(self) -> np.ndarray:
        return self._find_workspace()

    def _next_joints(self, target: Target, joints: np.ndarray, tool_pose: np.ndarray) -> np.ndarray:
        """The joints one step along the way to `target`."""
        if isinstance(target, JointTarget):
            return joints + _capped(target.joints - joints, JOINT_STEP_RAD)
        point = tool_pose[:3, 3] + _capped(target.position - tool_pose[:3, 3], TOOL_STEP_M)
        rotation = target.rotation
        if rotation is not None:
            rotation = _turned_towards(Rotation.from_matrix(rotation), tool_pose[:3, :3])
        solved = self._arm.inverse_kinematics(point, joints, 2, rotation)
        return joints + _capped(solved - joints, JOINT_STEP_RAD)

    def _moved_tool(
        self, joints: np.ndarray, tools: np.ndarray, moves: np.ndarray, rotations: np.ndarray | None
    ) -> np.ndarray:
        """(..., J) joint travel for (..., 3) `moves`. A tool outside the workspace may return."""
        low, high = np.minimum(self._workspace[0], tools), np.maximum(self._workspace[1], tools)
        solved = self._arm.inverse_kinematics((tools + moves).clip(low, high), joints, 2, rotations)
        return _capped(solved - joints, _MOST_JOINT_TRAVEL_RAD)


class ToolDisplacement(ActionMode):
    """The tool's move in x, y and z, in steps, while it points down. Zeros hold it exactly."""

    name = "tool_displacement"

    def _bounds(self) -> np.ndarray:
        return np.outer([-1, 1], np.ones(3))

    def _joint_goals(
        self, joints: np.ndarray, tool_poses: np.ndarray, actions: np.ndarray
    ) -> np.ndarray:
        steps = actions.clip(-1, 1)
        moves, rotations = TOOL_STEP_M * steps[..., :3], self._rotations(tool_poses, steps)
        travel = self._moved_tool(joints, tool_poses[..., :3, 3], moves, rotations)
        return joints + travel * actions.any(-1, keepdims=True)

    def _rotations(self, tool_poses: np.ndarray, steps: np.ndarray) -> np.ndarray | None:
        """The tool's (..., 3, 3) after the step, or None to leave its turn free."""
        return None

    def _action(self, target: Target, joints: np.ndarray, tool_pose: np.ndarray) -> np.ndarray:
        if isinstance(target, JointTarget):
            target = ToolTarget(self._arm.tool_pose(target.joints)[:3, 3])
        return _capped((target.position - tool_pose[:3, 3]) / TOOL_STEP_M, 1)


class ToolDisplacementYaw(ToolDisplacement):
    """The same, and then its turn about the vertical."""

    name = "tool_displacement_yaw"

    def _bounds(self) -> np.ndarray:
        return np.outer([-1, 1], np.ones(4))

    def _rotations(self, tool_poses: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return pointing_down(yaw_of(tool_poses) + YAW_STEP_RAD * steps[..., 3])

    def _action(self, target: Target, joints: np.ndarray, tool_pose: np.ndarray) -> np.ndarray:
        wanted = (
            self._arm.tool_pose(target.joints)
            if isinstance(target, JointTarget)
            else target.rotation
        )
        turn = 0 if wanted is None else wrap(yaw_of(wanted) - yaw_of(tool_pose)) / YAW_STEP_RAD
        return np.append(super()._action(target, joints, tool_pose), np.clip(turn, -1, 1))


class ToolPose(ActionMode):
    """The tool's x, y, z in metres and its quaternion w, x, y, z. One of zeros does not turn it."""

    name = "tool_pose"
    _full_step = np.repeat([TOOL_STEP_M, TOOL_STEP_RAD / 2], [3, 4])

    def _bounds(self) -> np.ndarray:
        return np.hstack([self._workspace, np.outer([-1, 1], np.ones(4))])

    def _joint_goals(
        self, joints: np.ndarray, tool_poses: np.ndarray, actions: np.ndarray
    ) -> np.ndarray:
        tools, quaternions = tool_poses[..., :3, 3], actions[..., 3:]
        given = np.abs(quaternions).max(-1, keepdims=True) > 1e-6
        quaternions = np.where(given, quaternions, self._quaternions(tool_poses))
        wanted = Rotation.from_quat(quaternions, scalar_first=True)
        rotations = _turned_towards(wanted, tool_poses[..., :3, :3])
        moves = _capped(actions[..., :3] - tools, TOOL_STEP_M)
        return joints + self._moved_tool(joints, tools, moves, rotations)

    def _action(self, target: Target, joints: np.ndarray, tool_pose: np.ndarray) -> np.ndarray:
        pose = self._arm.tool_pose(self._next_joints(target, joints, tool_pose))
        quaternion = self._quaternions(pose)
        # Both signs mean one rotation. Keeping to home's side lets a network regress on them.
        return np.append(pose[:3, 3], quaternion * np.copysign(1, quaternion @ self._at_home))

    @cached_property
    def _at_home(self) -> np.ndarray:
        return self._quaternions(self._arm.tool_pose(self._rig.home))

    @staticmethod
    def _quaternions(poses: np.ndarray) -> np.ndarray:
        return Rotation.from_matrix(poses[..., :3, :3]).as_quat(scalar_first=True)


class JointDisplacement(ActionMode):
    """Each joint's move, in steps."""

    name = "joint_displacement"

    def _bounds(self) -> np.ndarray:
        return np.outer([-1, 1], np.ones(len(self._arm)))

    def _joint_goals(
        self, joints: np.ndarray, tool_poses: np.ndarray, actions: np.ndarray
    ) -> np.ndarray:
        return (joints + JOINT_STEP_RAD * actions.clip(-1, 1)).clip(*self._arm.limits.T)

    def _action(self, target: Target, joints: np.ndarray, tool_pose: np.ndarray) -> np.ndarray:
        return (self._next_joints(target, joints, tool_pose) - joints) / JOINT_STEP_RAD


class JointPosition(ActionMode):
    """Each joint's position, which the arm heads straight for."""

    name = "joint_position"
    _full_step = JOINT_STEP_RAD

    def _bounds(self) -> np.ndarray:
        return self._arm.limits.T

    def _joint_goals(
        self, joints: np.ndarray, tool_poses: np.ndarray, actions: np.ndarray
    ) -> np.ndarray:
        return joints + _capped(actions.clip(*self._arm.limits.T) - joints, JOINT_STEP_RAD)

    def _action(self, target: Target, joints: np.ndarray, tool_pose: np.ndarray) -> np.ndarray:
        return self._next_joints(target, joints, tool_pose)


MODES: dict[str, type[ActionMode]] = {
    mode.name: mode
    for mode in (ToolDisplacement, ToolDisplacementYaw, ToolPose, JointDisplacement, JointPosition)
}
