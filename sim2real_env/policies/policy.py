"""Policies: an estimated state from an image, an action from that state, and their files."""

from functools import cached_property
from typing import Literal

import numpy as np
from gymnasium import spaces
from tqdm import tqdm

from sim2real_env.control import Observation
from sim2real_env.control.modes import ActionMode
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike, check_output
from sim2real_env.perception.estimator import Estimate, Estimator
from sim2real_env.perception.locating import confidence_columns
from sim2real_env.perception.verification import CONFIDENT
from sim2real_env.photos import Photos
from sim2real_env.policies.policy_file import read_policy, write_policy
from sim2real_env.rig import Rig, load_rig, write_table
from sim2real_env.rig.camera import view_in
from sim2real_env.rig.table import known_states
from sim2real_env.stored import Tree
from sim2real_env.tasks import checks, task_class
from sim2real_env.tasks.task import Task


class Policy:
    """The expert of the registered `task`, acting on the state that `estimator` sees.

    `record` holds the settings that it was cloned with, and its loss curves.
    """

    def __init__(
        self, task: str, estimator: Estimator, record: Tree, action_mode: str | None = None
    ) -> None:
        self.task, self.task_class = task, task_class(task)
        self.estimator, self.record = estimator.eval(), record
        self.rig, self.unknown = estimator.rig, estimator.unknown
        self._action_mode = self.task_class.checked_mode(action_mode)
        if self.unknown != self.task_class.unknown:
            raise Sim2RealError(
                f"This policy estimates the {self.unknown}, and the task {task!r} as it is "
                f"registered needs the {self.task_class.unknown}. Train it again."
            )

    def estimate(self, photo: np.ndarray, joints: np.ndarray | None = None) -> Estimate:
        """The state in an upright (H, W, 3) uint8 RGB image of the camera's aspect, at any size."""
        if photo.dtype != np.uint8 or photo.ndim != 3 or photo.shape[2] != 3:
            raise Sim2RealError(f"A photo is (H, W, 3) uint8 RGB, not {photo.shape} {photo.dtype}.")
        prepared = self.rig.camera.prepare(photo, self.estimator.camera.size)
        return self.estimator.estimate(np.ascontiguousarray(prepared), joints)

    def observe(self, image: np.ndarray, joints: np.ndarray | None = None) -> Estimate:
        """The state in an environment's image, which may be padded or have its channels first."""
        if image.shape[-1] != 3:
            image = image.transpose(1, 2, 0)
        size = (image.shape[1], image.shape[0])
        return self.estimate(image[view_in(size, self.rig.camera.size_within(size))], joints)

    def predict(
        self,
        observation: Observation,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = True,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        """Actions for one observation or a batch, as in stable-baselines3.

        Pass the returned state back in: it holds the last good estimate, which stands while the
        view is blocked. With no good estimate yet, the action is to hold still.
        """
        single = np.ndim(observation["image"]) == 3
        batch = {
            key: np.asarray(value)[None] if single else np.asarray(value)
            for key, value in observation.items()
        }
        self._check(batch)
        estimates = list(map(self.observe, batch["image"], batch["joints"]))
        found = np.stack([self.sought(each) for each in estimates])
        doubtful = np.stack([each.confidence < CONFIDENT for each in estimates])
        memory = np.full_like(found, np.nan) if state is None else state[0].copy()
        if episode_start is not None:
            memory[np.asarray(episode_start, bool).reshape(-1)] = np.nan
        memory[~doubtful] = found[~doubtful]
        rows = ({key: values[i] for key, values in batch.items()} for i in range(len(memory)))
        actions = np.stack([self._act(*pair) for pair in zip(rows, memory, strict=True)])
        return actions[0] if single else actions, (memory,)

    def sought(self, estimate: Estimate) -> np.ndarray:
        """The (J,) joints, or the (K, 4, 4) poses of the objects."""
        return (estimate.state.joints if self.unknown == "joints" else estimate.state.object_poses)[
            0
        ]

    def save(self, path: PathLike) -> None:
        write_policy(path, self.task, self.estimator, self.record)

    @cached_property
    def _controller(self) -> tuple[Task, ActionMode]:
        task = self.task_class(self.rig)
        return task, task.action_mode(self._action_mode)

    @cached_property
    def _space(self) -> spaces.Dict:
        return self._controller[0].full_observation_space()

    def _check(self, batch: Observation) -> None:
        for key, space in self._space.items():
            if key not in batch or batch[key].shape[1:] != space.shape:
                raise Sim2RealError(
                    f"This {self.task} policy needs {key!r} of shape {space.shape}. "
                    "The environment has another task or rig."
                )

    def _act(self, observation: Observation, believed: np.ndarray) -> np.ndarray:
        task, mode = self._controller
        goal = {key: observation[key] for key in task.goal_space()}
        scene = self.rig.states(**{self.unknown: believed[None]})
        now = task.estimated_moment(observation["joints"].astype(float), scene, goal)
        return mode.action_towards(checks.expert(task, now), now.joints, now.tool_pose)


def load_policy(
    policy: Policy | PathLike, rig: Rig | PathLike | None = None, action_mode: str | None = None
) -> Policy:
    """Open a policy file, which runs no code. With `rig`, refuse a policy made for another.

    Give the environment's `action_mode`, if that is not the task's own.
    """
    if not isinstance(policy, Policy):
        policy = Policy(*read_policy(policy))
    if rig is not None:
        policy.rig.adopt(load_rig(rig), "The policy")
    if action_mode is None:
        return policy
    return Policy(policy.task, policy.estimator, policy.record, action_mode)


def predict(
    policy: Policy | PathLike,
    photos: PathLike,
    out: PathLike | None = None,
    *,
    states: PathLike | Literal[False] | None = None,
    overwrite: bool = False,
) -> dict[str, Estimate]:
    """Each photo's estimated state, by name. `out` gets them as a state table with confidences.

    The joint log `states`, or else one beside the photos, says where the arm hides objects.
    """
    path = None if out is None else check_output(out, overwrite)
    policy = load_policy(policy)
    source = Photos.open(photos, policy.rig)
    rig, images = policy.rig, source.prepared(policy.rig.camera, policy.estimator.camera.size)
    log = known_states(states, rig, photos, source) if policy.unknown == "objects" else None
    estimates = {
        name: policy.estimate(
            image, log.states.joints[log.rows_for([name])[0]] if log and log.has_joints else None
        )
        for name, image in tqdm(images, "predicting", source.count, disable=None)
    }
    if path is not None:
        found = {policy.unknown: np.stack([policy.sought(each) for each in estimates.values()])}
        confidence = np.stack([each.confidence for each in estimates.values()])
        extra = confidence_columns(rig, policy.unknown, confidence)
        write_table(path, rig, list(estimates), found.get("joints"), found.get("objects"), extra)
    return estimates
