"""The two tasks: how an episode starts, what it shows, and what it pays. No image is drawn here."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from sim2real_env.control import (
    CONTROL_HZ,
    JOINT_STEP_RAD,
    TOOL_STEP_M,
    Controls,
    Observation,
    towards,
)
from sim2real_env.errors import Sim2RealError
from sim2real_env.rig import Rig
from sim2real_env.rig.sampling import sample_joints, sample_objects
from sim2real_env.sim.world import World

_PROGRESS_REWARD = 0.1  # for a full step straight at the goal


class Simulation(ABC):
    """One cell at work on one task."""

    default_tolerance: float
    step_size: float
    goal: np.ndarray
    shown: (
        np.ndarray
    )  # (parts, 4, 4) poses that the camera sees; the same array while they are still
    target: int | None = None

    def __init__(self, controls: Controls, reward: str, tolerance: float | None) -> None:
        if reward not in ("dense", "sparse"):
            raise Sim2RealError(f"reward is 'dense' or 'sparse', not {reward!r}.")
        self.controls, self.rig, self._dense = controls, controls.rig, reward == "dense"
        self._tolerance = self.default_tolerance if tolerance is None else tolerance
        self.world = World(self.rig, objects=controls.task == "reach")
        self._knocked = False

    def reset(self, rng: np.random.Generator, options: dict[str, Any] | None) -> dict[str, Any]:
        self._knocked = False
        self._start(rng, options or {})
        joints = self.world.joints()
        self._sense(joints, self.rig.arm.forward_kinematics(joints))
        return self._info()

    def settle(self, joints: np.ndarray, frames: np.ndarray) -> tuple[float, bool, dict[str, Any]]:
        """The reward, whether the episode is over, and the info, once the world has moved."""
        before = self._distance
        self._sense(joints, frames)
        info = self._info()
        reward = float(info["is_success"])
        if self._dense:
            reward += _PROGRESS_REWARD * (before - self._distance) / self.step_size - self._knocked
        return reward, info["is_success"] or self._knocked, info

    def observe(self) -> Observation:
        return self.controls.observe(self.joints, self.tool_position, self.target)

    def expert_action(self) -> np.ndarray:
        return towards(self.goal, self._achieved(), self.step_size)

    def _sense(self, joints: np.ndarray, frames: np.ndarray) -> None:
        self.joints = joints
        self.tool_position = frames[-1, :3] @ self.rig.arm.tool_to_last[:, 3]
        self._distance = float(np.linalg.norm(self.goal - self._achieved()))

    def _info(self) -> dict[str, Any]:
        success = self._distance < self._tolerance and not self._knocked
        return {"is_success": success, "distance": self._distance, "knocked": self._knocked}

    @abstractmethod
    def _start(self, rng: np.random.Generator, options: dict[str, Any]) -> None: ...

    @abstractmethod
    def _achieved(self) -> np.ndarray: ...


class Reach(Simulation):
    default_tolerance = 0.02
    step_size = TOOL_STEP_M

    def _start(self, rng: np.random.Generator, options: dict[str, Any]) -> None:
        state = self.rig.states(objects=sample_objects(self.rig, 1, rng))
        self.target = self.controls.target_index(
            options.get("target", rng.integers(len(self.rig.objects)))
        )
        self.goal = self.rig.hover_points(state.planar[0, self.target])
        self.world.reset(state)

    def _sense(self, joints: np.ndarray, frames: np.ndarray) -> None:
        super()._sense(joints, frames)
        self._knocked |= bool(self.world.contacts)
        self._objects = self.world.current_state().object_poses[0]
        self.shown = np.concatenate([frames, self._objects])[self.rig.part_bodies]

    def _achieved(self) -> np.ndarray:
        return self.tool_position


class Pose(Simulation):
    """The camera sees a demonstrator that holds the target pose, never the arm under control."""

    default_tolerance = float(np.radians(15))
    step_size = JOINT_STEP_RAD

    def _start(self, rng: np.random.Generator, options: dict[str, Any]) -> None:
        self.goal = sample_joints(self.rig, 1, rng)[0]
        self.shown = self.rig.poses(self.rig.states(self.goal[None]))[0]
        self.world.reset(self.rig.states())

    def _achieved(self) -> np.ndarray:
        return self.joints


TASKS: dict[str, type[Simulation]] = {"reach": Reach, "pose": Pose}


def simulate(
    rig: Rig, task: str, count: int, reward: str, tolerance: float | None
) -> list[Simulation]:
    controls = Controls(rig, task)
    return [TASKS[task](controls, reward, tolerance) for _ in range(count)]


def advance(
    simulations: list[Simulation], actions: np.ndarray
) -> list[tuple[float, bool, dict[str, Any]]]:
    """Step each simulation by its action. The kinematics of all are solved together."""
    controls = simulations[0].controls
    joints = np.array([each.joints for each in simulations])
    goals = controls.joint_goals(
        joints, np.array([each.tool_position for each in simulations]), actions
    )
    for each, velocities in zip(simulations, (goals - joints) * CONTROL_HZ, strict=True):
        each.world.drive(velocities)
    joints = np.array([each.world.joints() for each in simulations])
    return [
        each.settle(*now)
        for each, *now in zip(
            simulations, joints, controls.rig.arm.forward_kinematics(joints), strict=True
        )
    ]
