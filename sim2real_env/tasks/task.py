"""The interface that every task is written on. docs/tasks.md is its manual."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from sim2real_env.control import CONTROL_HZ, Observation
from sim2real_env.control.modes import MODES, TOOL_STEP_M, ActionMode, Target
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import shipped
from sim2real_env.rig import Rig, States
from sim2real_env.rig.envelope import Envelope
from sim2real_env.rig.sampling import sample_objects
from sim2real_env.rig.states import Unknown
from sim2real_env.tasks.defaults import EPISODE_STEPS

Goal = dict[str, np.ndarray]
"""What an episode asks for. It is part of every observation, which is how a policy learns of it."""

FINGER_KEYS = ("opening", "gripping")
_PROGRESS_REWARD = 0.1  # for a full step straight at the goal
_LOWEST_TOOL_M = 0.02
_JOINT_SLACK_RAD = 0.1  # a real arm's joints may read a little past the URDF's limits


@dataclass(frozen=True, eq=False)
class Moment:
    """One instant of an episode, true in simulation and estimated elsewhere. NaN is not known."""

    joints: np.ndarray  # (J,) of the arm under control
    tool_pose: np.ndarray  # (4, 4) of that arm, tool to base
    scene: States  # what the camera sees, as a batch of one
    goal: Goal
    contacts: frozenset[frozenset[str]] = frozenset()  # in the last step; only simulation knows
    gripping: bool = False  # whether the fingers have stalled on something

    @property
    def opening(self) -> float:
        """Of the gripper, from 0 closed to 1 open."""
        return float(self.scene.openings[0])

    @property
    def tool_position(self) -> np.ndarray:
        return self.tool_pose[:3, 3]

    @property
    def object_poses(self) -> np.ndarray:
        """(K, 4, 4) object to base."""
        return self.scene.object_poses[0]

    @property
    def object_positions(self) -> np.ndarray:
        """(K, 3) metres."""
        return self.scene.object_poses[0, :, :3, 3]


class Task(ABC):
    """A task remembers nothing: all that it says follows from the rig and a `Moment`.

    That is what lets the same expert act on an estimate, and an environment be saved and restored.
    """

    unknown: ClassVar[Unknown] = "objects"  # with "joints", the camera watches a demonstrator
    options: ClassVar[tuple[str, ...]] = ()  # the reset options that `choose_goal` reads
    action_modes: ClassVar[tuple[str, ...]] = tuple(MODES)  # the first is the default
    control_hz: ClassVar[float] = CONTROL_HZ
    episode_steps: ClassVar[int] = EPISODE_STEPS
    cell: ClassVar[Path] = shipped("assets/reach")  # has the default rig and translator
    grips: ClassVar[bool] = False  # whether actions drive the rig's gripper, if it has one
    physics: ClassVar[str] = "nominal"  # with "varied", each episode draws its own
    desired_keys: ClassVar[tuple[str, ...]] = ()  # of the observation, that `desired` stands for
    tolerance = 0.02  # of `distance`, for success
    step_size = TOOL_STEP_M  # how far `distance` falls in a full step

    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        if self.unknown == "objects" and not rig.objects:
            raise Sim2RealError(f"{type(self).__name__} needs objects, and this rig has none.")

    @abstractmethod
    def distance(self, now: Moment) -> float:
        """How far the task is from done."""

    @abstractmethod
    def expert(self, now: Moment) -> Target:
        """Where to head next."""

    def reset(self, rng: np.random.Generator) -> States:
        """The scene that an episode starts from, as a batch of one."""
        return self.rig.states(objects=sample_objects(self.rig, 1, rng))

    def goal_space(self) -> dict[str, spaces.Box]:
        return {}

    def choose_goal(
        self, rng: np.random.Generator, scene: States, options: Mapping[str, Any]
    ) -> Goal:
        return {}

    def observation_space(self) -> dict[str, spaces.Box]:
        """Of what `observe` gives."""
        arm = self.rig.arm
        offsets = np.linalg.norm([*arm.origins[:, :3, 3], arm.tool_to_last[:3, 3]], axis=1)
        reach = float(offsets.sum() + np.abs(arm.limits[arm.prismatic]).sum())
        boxes: dict[str, spaces.Box] = {
            "tool_position": spaces.Box(-reach, reach, (3,), np.float32)
        }
        if self.has_fingers:
            boxes["tool_yaw"] = spaces.Box(-1, 1, (2,), np.float32)
        return boxes

    def observe(self, now: Moment) -> Observation:
        """What an agent is told besides the image, the joints and the goal."""
        told = {"tool_position": now.tool_position}
        if self.has_fingers:
            told["tool_yaw"] = now.tool_pose[:2, 0].clip(-1, 1)
        return told

    def achieved_and_desired(self, now: Moment) -> tuple[np.ndarray, np.ndarray]:
        """Two vectors that are `distance` apart, for a goal-conditioned observation."""
        raise Sim2RealError(
            f"{type(self).__name__} must define achieved_and_desired to have observation='goal'."
        )

    def success(self, now: Moment) -> bool:
        return self.distance(now) < self.tolerance

    def reward(self, before: Moment, now: Moment) -> float:
        """What the dense reward adds to 1 for success and -1 for a knock."""
        return _PROGRESS_REWARD * (self.distance(before) - self.distance(now)) / self.step_size

    def allowed_contacts(self, goal: Goal) -> Iterable[tuple[str, str]]:
        """Pairs of parts, by name. Anything else that touches an object, but the table, knocks."""
        return ()

    def required_objects(self, goal: Goal) -> Iterable[int]:
        """Those that must be there, and that a camera must see before a real arm moves."""
        return range(len(self.rig.objects)) if self.unknown == "objects" else ()

    def envelope(self) -> Envelope:
        """Where the guard lets a real arm go."""
        return Envelope.above_objects(self.rig)

    def instruction(self, goal: Goal) -> str:
        """The episode in words, for the data sets that `record` writes."""
        return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", type(self).__name__).capitalize() + "."

    # What follows is for environments and policies. A task has no need to change it.

    @property
    def has_fingers(self) -> bool:
        return self.grips and self.rig.gripper is not None

    @classmethod
    def checked_mode(cls, name: str | None) -> str:
        if name is not None and name not in cls.action_modes:
            raise Sim2RealError(
                f"{cls.__name__} takes the action modes {', '.join(cls.action_modes)}, "
                f"not {name!r}."
            )
        return name or cls.action_modes[0]

    @classmethod
    def check_options(cls, options: Mapping[str, Any], others: tuple[str, ...] = ()) -> None:
        if not isinstance(options, Mapping):
            raise Sim2RealError(f"{cls.__name__} takes a dict of options, not {options!r}.")
        for name in options:
            if name not in (known := (*cls.options, *others)):
                raise Sim2RealError(
                    f"{cls.__name__} takes no option {name!r} here. "
                    f"It takes {', '.join(known) or 'none'}."
                )

    def action_mode(self, name: str | None) -> ActionMode:
        return MODES[self.checked_mode(name)](self.rig, self.workspace, self.has_fingers)

    def workspace(self) -> np.ndarray:
        """(2, 3) the envelope's box, let down to the table, where a simulated tool may go."""
        box = self.envelope().tool_box.copy()
        box[0, 2] = min(box[0, 2], _LOWEST_TOOL_M)
        return box

    def full_observation_space(self, **images: spaces.Box) -> Any:
        """A `Dict` of the images, the joints and fingers, the goal and what `observe` gives."""
        limits = self.rig.arm.limits + np.array([-1, 1]) * _JOINT_SLACK_RAD
        joints = spaces.Box(*limits.T.astype(np.float32))
        own = self.goal_space() | self.observation_space()
        if self.has_fingers:
            own |= {key: spaces.Box(0, 1, (1,), np.float32) for key in FINGER_KEYS}
        return spaces.Dict({**images, "joints": joints, **own})

    def full_observation(self, now: Moment) -> Observation:
        parts = {"joints": now.joints} | now.goal | self.observe(now)
        if self.has_fingers:
            parts |= dict(zip(FINGER_KEYS, np.array([[now.opening], [now.gripping]]), strict=True))
        return {key: np.array(value, np.float32) for key, value in parts.items()}

    def estimated_moment(
        self, joints: np.ndarray, believed: States, goal: Goal, gripping: bool = False
    ) -> Moment:
        """From the measured (J,) joints, and a state that holds the opening and what is `unknown`.

        `Gripper.is_gripping` tells `gripping` from two openings in a row.
        """
        scene = believed if self.unknown == "joints" else replace(believed, joints=joints[None])
        return Moment(joints, self.rig.arm.tool_pose(joints), scene, goal, gripping=gripping)


class TargetTask(Task):
    """A task about one object: the one that the option `target` names, or else any that is there.

    The goal holds it as a one-hot `target`.
    """

    options: ClassVar[tuple[str, ...]] = ("target",)

    def target(self, goal: Goal) -> int:
        """Its index in `rig.objects`."""
        return int(goal["target"].argmax())

    def goal_space(self) -> dict[str, spaces.Box]:
        return {"target": spaces.Box(0, 1, (len(self.rig.objects),), np.float32)}

    def choose_goal(
        self, rng: np.random.Generator, scene: States, options: Mapping[str, Any]
    ) -> Goal:
        present = scene.present[0]
        choices = np.flatnonzero(present | ~present.any())
        drawn = choices[rng.integers(len(choices))]
        named = options.get("target")
        return {
            "target": np.eye(len(present))[
                drawn if named is None else object_index(self.rig, named)
            ]
        }

    def required_objects(self, goal: Goal) -> Iterable[int]:
        return [self.target(goal)]

    def instruction(self, goal: Goal) -> str:
        name = self.rig.objects[self.target(goal)].name
        return f"{super().instruction(goal).removesuffix('.')} the {name}."


def object_index(rig: Rig, name: int | str) -> int:
    """From an object's name, in any case, or its index."""
    names = [part.name for part in rig.objects]
    folded = [each.casefold() for each in names]
    if isinstance(name, str) and name.casefold() in folded:
        return folded.index(name.casefold())
    if isinstance(name, int | np.integer) and 0 <= name < len(names):
        return int(name)
    raise Sim2RealError(f"An object is one of {', '.join(names)}, not {name!r}.")
