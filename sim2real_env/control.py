"""What observations and actions mean, for simulation, policies and the real cell alike."""

from typing import Literal

import numpy as np
from gymnasium import spaces

from sim2real_env.errors import Sim2RealError
from sim2real_env.rig import Rig
from sim2real_env.rig.camera import Size

CONTROL_HZ = 10
TOOL_STEP_M = 0.03
JOINT_STEP_RAD = 0.1
DEFAULT_IMAGE_SIZE = 128
_MOST_JOINT_TRAVEL_RAD = 0.2  # in one step of the tool, which near a singularity asks for more
_WORKSPACE_MARGIN_M = 0.12

Task = Literal["reach", "pose"]
Observation = dict[str, np.ndarray]


def as_size(image_size: int | Size) -> Size:
    sides = np.asarray(image_size)
    if (
        sides.dtype.kind not in "iu"
        or sides.shape not in ((), (2,))
        or not (8 <= sides.min() <= sides.max() <= 4096)
    ):
        raise Sim2RealError(
            f"image_size is a side or (width, height), 8 to 4096, not {image_size!r}."
        )
    width, height = np.broadcast_to(sides, 2).tolist()
    return width, height


def towards(goal: np.ndarray, now: np.ndarray, step: float) -> np.ndarray:
    """The action in [-1, 1] that heads straight for `goal`, where 1 on an axis moves by `step`."""
    action = (goal - now) / step
    return (action / np.maximum(1, np.abs(action).max(-1, keepdims=True))).astype(np.float32)


class Controls:
    """A task's spaces, and its actions as joint goals."""

    def __init__(self, rig: Rig, task: str) -> None:
        if task not in ("reach", "pose"):
            raise Sim2RealError(f"The task is reach or pose, not {task!r}.")
        if task == "reach" and not rig.objects:
            raise Sim2RealError("Reaching needs objects, and this rig has none.")
        self.rig, self.task = rig, task
        corners = np.vstack([rig.hover_points(rig.object_area), rig.arm.tool_pose(rig.home)[:3, 3]])
        if task == "reach" and corners[-1, 2] < rig.hover_m:
            raise Sim2RealError(
                f"At home the tool is {corners[-1, 2]:.2f} m above the table, under the hover "
                f"height of {rig.hover_m:.2f} m. Give robot.home_deg a pose above the objects."
            )
        self.workspace = np.stack(
            [corners.min(0) - _WORKSPACE_MARGIN_M, corners.max(0) + _WORKSPACE_MARGIN_M]
        )
        self.workspace[0, 2] = 0.02
        self._length = 3 if task == "reach" else len(rig.arm)

    def action_space(self) -> spaces.Box:
        return spaces.Box(-1, 1, (self._length,), np.float32)

    def observation_space(self, image: spaces.Box) -> spaces.Space:
        arm = self.rig.arm
        low, high = (arm.limits + np.array([-0.1, 0.1])).T.astype(np.float32)
        members: dict[str, spaces.Space] = {"image": image, "joints": spaces.Box(low, high)}
        if self.task == "reach":
            offsets = np.linalg.norm([*arm.origins[:, :3, 3], arm.tool_to_last[:3, 3]], axis=1)
            reach = float(offsets.sum() + np.abs(arm.limits[arm.prismatic]).sum())
            members["target"] = spaces.Box(0, 1, (len(self.rig.objects),), np.float32)
            members["tool_position"] = spaces.Box(-reach, reach, (3,), np.float32)
        return spaces.Dict(members)

    def observe(
        self, joints: np.ndarray, tool_position: np.ndarray, target: int | None
    ) -> Observation:
        """All of an observation but the image."""
        observation = {"joints": joints.astype(np.float32)}
        if self.task == "reach":
            observation["target"] = np.eye(len(self.rig.objects), dtype=np.float32)[target]
            observation["tool_position"] = tool_position.astype(np.float32)
        return observation

    def target_index(self, target: int | str) -> int:
        names = [part.name for part in self.rig.objects]
        folded = [name.casefold() for name in names]
        if str(target).casefold() in folded and isinstance(target, str):
            return folded.index(target.casefold())
        if isinstance(target, int | np.integer) and 0 <= target < len(names):
            return int(target)
        raise Sim2RealError(f"The target is one of {', '.join(names)}, not {target!r}.")

    def joint_goals(
        self, joints: np.ndarray, tool_positions: np.ndarray, actions: np.ndarray
    ) -> np.ndarray:
        """Where (..., J) joints should be after one step. An action of zeros holds them exactly."""
        actions, arm = np.asarray(actions, float), self.rig.arm
        if actions.shape != (*joints.shape[:-1], self._length) or not np.isfinite(actions).all():
            raise Sim2RealError(f"An action is {self._length} finite numbers, not {actions!r}.")
        actions = actions.clip(-1, 1)
        if self.task == "pose":
            return np.clip(joints + JOINT_STEP_RAD * actions, arm.limits[:, 0], arm.limits[:, 1])
        low, high = (
            np.minimum(self.workspace[0], tool_positions),
            np.maximum(self.workspace[1], tool_positions),
        )
        points = (tool_positions + TOOL_STEP_M * actions).clip(low, high)
        travel = (arm.inverse_kinematics(points, joints, iterations=2) - joints) * actions.any(
            -1, keepdims=True
        )
        return joints + travel / np.maximum(
            1, np.abs(travel).max(-1, keepdims=True) / _MOST_JOINT_TRAVEL_RAD
        )


def photo_space(size: Size) -> spaces.Box:
    return spaces.Box(0, 255, (size[1], size[0], 3), np.uint8)
