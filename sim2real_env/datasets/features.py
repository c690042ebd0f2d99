"""An observation under LeRobot's names, both for recording and for running what was trained."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs

from sim2real_env.errors import Sim2RealError
from sim2real_env.recordings.layout import IMAGES, STATE
from sim2real_env.rig import Rig
from sim2real_env.rig.joint_logs import joint_names
from sim2real_env.rig.state_columns import OPENING_COLUMN
from sim2real_env.tasks.task import Task

GOAL = "observation.environment_state"
"""Beside the images and the state, this is the one input that ACT and diffusion policies read."""


def photo_keys(space: spaces.Space) -> list[str]:
    return [
        key
        for key, each in (space.items() if isinstance(space, spaces.Dict) else ())
        if isinstance(each, spaces.Box) and each.dtype == np.uint8 and each.shape[2:] == (3,)
    ]


def task_of(env: gymnasium.Env) -> Task | None:
    """None for a user's own environment, whose `task` may be anything."""
    task = getattr(env.unwrapped, "task", None)
    return task if isinstance(task, Task) else None


def arm_names(rig: Rig) -> list[str]:
    return [
        *(f"{name}.pos" for name in joint_names(rig.arm)),
        *[OPENING_COLUMN] * bool(rig.gripper),
    ]


def arm_in_view(env: gymnasium.Env, rig: Rig) -> np.ndarray:
    """The numbers that `arm_names` names, of the arm that the cameras see."""
    state = env.get_wrapper_attr("current_state")()
    return np.append(state.joints[0], state.openings[: bool(rig.gripper)])


class LeRobotObservation(gymnasium.ObservationWrapper, RecordConstructorArgs):
    """Gives the observations that `record` writes in a LeRobot data set, under the same keys.

    Photos stay (H, W, 3) uint8. `names` says what each number of the other features is.
    """

    def __init__(self, env: gymnasium.Env) -> None:
        RecordConstructorArgs.__init__(self)
        gymnasium.ObservationWrapper.__init__(self, env)
        space: Any = env.observation_space
        if not ((photos := photo_keys(space)) and env.has_wrapper_attr("views")):
            raise Sim2RealError(f"{env.unwrapped} shows no translated image.")
        self.rig: Rig = env.get_wrapper_attr("rig")
        own = {"image": env.get_wrapper_attr("views").cameras[0]}
        self._photos = {IMAGES + own.get(key, key.removeprefix("image_")): key for key in photos}
        others = {key: each for key, each in space.items() if key not in photos}
        for key, each in others.items():
            if each.shape is None or len(each.shape) > 2:
                raise Sim2RealError(
                    f"LeRobot's policies take photos and vectors, and the observation {key!r} is "
                    "neither. Leave it out, or use the format minari."
                )
        task = task_of(env)
        told = [key for key in (task.full_observation_space() if task else ()) if key in others]
        goal = [
            key for key in (*(task.goal_space() if task else ()), "desired_goal") if key in others
        ]
        self._arm = [key for key in ("joints", "opening") if key in told]
        self._vectors = {STATE: [key for key in told if key not in (*goal, *self._arm)], GOAL: goal}
        # Any other observation may say where the objects are, which no real cell could.
        self._vectors |= {f"observation.sim.{k}": [k] for k in others if k not in (*told, *goal)}
        self.names = {
            name: [f"{key}.{n}" for key in keys for n in range(int(np.prod(others[key].shape)))]
            for name, keys in self._vectors.items()
        }
        arm = arm_names(self.rig)
        self.names[STATE][:0] = arm[: len(self.rig.arm) + len(self._arm) - 1] if self._arm else arm
        self.names = {name: each for name, each in self.names.items() if each}
        self.observation_space = spaces.Dict(
            {name: space[key] for name, key in self._photos.items()}
            | {name: spaces.Box(-np.inf, np.inf, (len(each),)) for name, each in self.names.items()}
        )

    def observation(self, observation: Any) -> dict[str, np.ndarray]:
        parts = {name: [observation[key] for key in keys] for name, keys in self._vectors.items()}
        parts[STATE][:0] = [observation[key] for key in self._arm] or [
            arm_in_view(self.env, self.rig)
        ]
        return {name: observation[key] for name, key in self._photos.items()} | {
            name: np.concatenate(parts[name], axis=None).astype(np.float32) for name in self.names
        }
