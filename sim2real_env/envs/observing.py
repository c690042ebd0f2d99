"""What an agent is shown: pictures, the true state, or the state and a goal."""

from typing import Any

import numpy as np
from gymnasium import spaces

from sim2real_env.control import Observation
from sim2real_env.errors import Sim2RealError
from sim2real_env.tasks import checks
from sim2real_env.tasks.task import Moment, Task

KINDS = ("image", "state", "goal")
_FARTHEST = 100.0  # metres or radians; a thing that falls off the table is clipped to it


class Observer:
    """All of an observation but its pictures, which only the kind "image" has."""

    def __init__(self, task: Task, kind: str) -> None:
        if kind not in KINDS:
            raise Sim2RealError(f"observation is one of {', '.join(KINDS)}, not {kind!r}.")
        self._task, self.kind = task, kind
        self._boxes = dict(task.full_observation_space().spaces)
        if kind != "image":
            rng = np.random.default_rng(0)
            scene = checks.first_scene(task, rng)
            example = task.estimated_moment(task.rig.home, scene, checks.goal(task, rng, scene, {}))
            boxes = {key: _box_for(values) for key, values in self(example).items()}
            self._boxes = boxes | self._boxes if kind == "state" else boxes

    def space(self, pictures: dict[str, spaces.Box]) -> Any:
        return spaces.Dict(pictures | self._boxes if self.kind == "image" else self._boxes)

    def __call__(self, now: Moment) -> Observation:
        told = self._task.full_observation(now)
        if self.kind == "image":
            return told
        if self._task.unknown == "joints":
            told["demonstrator"] = _bounded(now.scene.joints[0])
        else:  # each object's origin, then its x and y axes
            told["objects"] = _bounded(now.object_poses[:, :3].mT[:, [3, 0, 1]])
        if self.kind == "state":
            return told
        # Hindsight swaps `desired_goal`, and no copy of the old one may stay behind.
        kept = [
            values.ravel() for key, values in told.items() if key not in self._task.desired_keys
        ]
        achieved, desired = checks.achieved_and_desired(self._task, now)
        return {
            "observation": np.concatenate(kept),
            "achieved_goal": _bounded(achieved),
            "desired_goal": _bounded(desired),
        }


def goal_rewards(
    achieved: np.ndarray, desired: np.ndarray, info: Any, tolerance: float, dense: bool
) -> np.ndarray:
    """For (..., D) goals and an info for each: 1 for success and, if `dense`, less the distance
    and 1 for a knock."""
    distances = np.linalg.norm(np.subtract(achieved, desired, dtype=float), axis=-1)
    knocked = np.array([bool(each and each.get("knocked")) for each in np.ravel(info)])
    knocked = knocked.reshape(distances.shape if knocked.size == distances.size else ())
    return ((distances < tolerance) & ~knocked) - dense * (distances + knocked)


def _bounded(values: np.ndarray) -> np.ndarray:
    """Flat, and zeros for what is absent."""
    return np.nan_to_num(values).clip(-_FARTHEST, _FARTHEST).astype(np.float32).ravel()


def _box_for(example: np.ndarray) -> spaces.Box:
    return spaces.Box(-_FARTHEST, _FARTHEST, example.shape, np.float32)
