"""Action modes. Each owns its space, and turns targets into actions and actions into goals."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from gymnasium import spaces
from scipy.spatial.transform import Rotation

from sim2real_env.errors import Sim2RealError
from sim2real_env.rig import Rig

TOOL_STEP_M = 0.03
TOOL_STEP_RAD = 0.1
JOINT_STEP_RAD = 0.1
_MOST_JOINT_TRAVEL_RAD = 0.2  # in one step of the tool, which near a singularity asks for more


@dataclass(frozen=True, eq=False)
class ToolTarget:
    """Where the tool should head, in the base frame. Without a rotation, it points down."""

    position: np.ndarray  # (3,) metres
    rotation: np.ndarray | None = None  # (3, 3)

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
    """`workspace` gives the (2, 3) box that the tool modes keep the tool point in."""

    name: str

    def __init__(self, rig: Rig, workspace: Callable[[], np.ndarray]) -> None:
        self._rig, self._arm, self._find_workspace = rig, rig.arm, workspace
        self.space = spaces.Box(*self._bounds().astype(np.float32))

    @property
    def full_step(self) -> np.ndarray | float:
        """How much each of an action's numbers changes for one whole step."""
        return 1.0

    def joint_goals(
        self, joints: np.ndarray, tool_poses: np.ndarray, actions: np.ndarray
    ) -> np.ndarray:
        """Where (..., J) joints, with their (..., 4, 4) tool poses, should be after one step."""
        actions, (length,) = np.asarray(actions, float), self.space.shape
        if actions.shape != (*joints.shape[:-1], length) or not np.isfinite(actions).all():
            raise Sim2RealError(
                f"An action in the mode {self.name} is {length} finite numbers, not {actions!r}."
            )
        return self._joint_goals(joints, tool_poses, actions)

    def action_towards(
        self, target: Target, joints: np.ndarray, tool_pose: np.ndarray
    ) -> np.ndarray:
        """The action for one step straight at `target`. If that has a NaN, the arm holds still."""
        if not target.is_known():
            return self.hold(joints)
        return self._action(target, joints, tool_pose).astype(np.float32)

    def hold(self, joints: np.ndarray) -> np.ndarray:
        """The action that keeps the arm where it is."""
        still = self._action(JointTarget(joints), joints, self._arm.tool_pose(joints))
        return still.astype(np.float32)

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
        moves = TOOL_STEP_M * actions.clip(-1, 1)
        travel = self._moved_tool(joints, tool_poses[..., :3, 3], moves, None)
        return joints + travel * actions.any(-1, keepdims=True)

    def _action(self, target: Target, joints: np.ndarray, tool_pose: np.ndarray) -> np.ndarray:
        if isinstance(target, JointTarget):
            target = ToolTarget(self._arm.tool_pose(target.joints)[:3, 3])
        return _capped((target.position - tool_pose[:3, 3]) / TOOL_STEP_M, 1)


class ToolPose(ActionMode):
    """The tool's x, y, z in metres and its quaternion w, x, y, z. One of zeros does not turn it."""

    name = "tool_pose"

    @property
    def full_step(self) -> np.ndarray:
        return np.repeat([TOOL_STEP_M, TOOL_STEP_RAD / 2], [3, 4])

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

    @property
    def full_step(self) -> float:
        return JOINT_STEP_RAD

    def _bounds(self) -> np.ndarray:
        return self._arm.limits.T

    def _joint_goals(
        self, joints: np.ndarray, tool_poses: np.ndarray, actions: np.ndarray
    ) -> np.ndarray:
        return joints + _capped(actions.clip(*self._arm.limits.T) - joints, JOINT_STEP_RAD)

    def _action(self, target: Target, joints: np.ndarray, tool_pose: np.ndarray) -> np.ndarray:
        return self._next_joints(target, joints, tool_pose)


MODES: dict[str, type[ActionMode]] = {
    mode.name: mode for mode in (ToolDisplacement, ToolPose, JointDisplacement, JointPosition)
}
