"""Policies: an estimated state from an image, an action from that state, and their files."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np
from gymnasium import spaces

from sim2real_env.control import Observation, image_key
from sim2real_env.control.modes import ActionMode
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike, check_output
from sim2real_env.perception.camera_photos import in_step, photos_by_camera, photos_of
from sim2real_env.perception.estimator import Estimate, Estimator
from sim2real_env.perception.locating import confidence_columns
from sim2real_env.perception.multiview import MultiView
from sim2real_env.perception.verification import CONFIDENT
from sim2real_env.policies.policy_file import read_policy, write_policy
from sim2real_env.progress import counted
from sim2real_env.rig import Rig, load_rig, write_table
from sim2real_env.rig.camera import view_in
from sim2real_env.rig.grasps import held_objects, moved_by_hand
from sim2real_env.rig.table import known_states
from sim2real_env.stored import Tree
from sim2real_env.tasks import checks, task_class
from sim2real_env.tasks.task import FINGER_KEYS, Task

Images = np.ndarray | Mapping[str, np.ndarray]


class Policy:
    """The expert of the registered `task`, acting on the state that `estimator` sees.

    It looks through `cameras`. `estimator` and `rig` are for the first, and `views` for them all.
    `record` holds the settings that it was cloned with, and its loss curves.
    """

    def __init__(
        self,
        task: str,
        estimator: Estimator | MultiView,
        record: Tree,
        action_mode: str | None = None,
    ) -> None:
        self.task, self.task_class = task, task_class(task)
        self.views = estimator if isinstance(estimator, MultiView) else MultiView(estimator)
        self.estimator, self.cameras, self.record = self.views.first, self.views.cameras, record
        self.rig, self.unknown = self.estimator.rig, self.estimator.unknown
        self._action_mode = self.task_class.checked_mode(action_mode)
        if self.unknown != self.task_class.unknown:
            raise Sim2RealError(
                f"This policy estimates the {self.unknown}, and the task {task!r} as it is "
                f"registered needs the {self.task_class.unknown}. Train it again."
            )

    def estimate(
        self,
        photo: Images,
        joints: np.ndarray | None = None,
        opening: float = 1.0,
        expected: np.ndarray | None = None,
    ) -> Estimate:
        """The state in an upright (H, W, 3) uint8 RGB image of the camera's aspect, at any size.

        That is the first camera's. A dict by name has that one, and any of the others'.
        """
        photos = self._named(photo)
        for each in photos.values():
            if each.dtype != np.uint8 or each.ndim != 3 or each.shape[2] != 3:
                raise Sim2RealError(
                    f"A photo is (H, W, 3) uint8 RGB, not {each.shape} {each.dtype}."
                )
        prepared = self.rig.camera.prepare(photos.pop(self.cameras[0]), self.estimator.camera.size)
        return self.views.estimate(
            np.ascontiguousarray(prepared),
            joints,
            opening=opening,
            expected=expected,
            others=photos,
        )

    def observe(
        self,
        image: Images,
        joints: np.ndarray | None = None,
        opening: float = 1.0,
        expected: np.ndarray | None = None,
    ) -> Estimate:
        """The state in an environment's image, which may be padded or have its channels first."""
        photos = self._named(image)
        for name, each in photos.items():
            each = each if each.shape[-1] == 3 else each.transpose(1, 2, 0)
            size = (each.shape[1], each.shape[0])
            photos[name] = each[view_in(size, self.rig.cameras[name].size_within(size))]
        return self.estimate(photos, joints, opening, expected)

    def adopt(self, rig: Rig | PathLike) -> Rig:
        """`rig` through the policy's first camera and in its shapes, or an error if they differ."""
        rig = load_rig(rig)
        for name in self.cameras[1:]:
            self.rig.through(name).adopt(rig.through(name), f"The policy's camera {name!r}")
        first = self.cameras[0]
        return self.rig.adopt(rig.through(first) if first in rig.cameras else rig, "The policy")

    def predict(
        self,
        observation: Observation,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = True,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        """Actions for one observation or a batch, as in stable-baselines3.

        Pass the returned state back in: it holds the last good estimate, which stands while the
        view is blocked. It moves with the hand, if the task lets that touch objects. With no good
        estimate yet, the action is to hold still.
        """
        single = np.ndim(observation["image"]) == 3
        batch = {
            key: np.asarray(value)[None] if single else np.asarray(value)
            for key, value in observation.items()
        }
        self._check(batch)
        count, arm = len(batch["joints"]), len(self.rig.arm)
        shape = (arm,) if self.unknown == "joints" else (len(self.rig.objects), 4, 4)
        blank = np.full((count, *shape), np.nan), np.full((count, arm + 1), np.nan)
        believed, hands = (each.copy() for each in state or blank)
        if episode_start is not None:
            believed[np.asarray(episode_start, bool).reshape(-1)] = np.nan
        rows = ({key: values[i] for key, values in batch.items()} for i in range(count))
        actions = np.stack(list(map(self._act, rows, believed, hands)))
        return actions[0] if single else actions, (believed, hands)

    def sought(self, estimate: Estimate) -> np.ndarray:
        """The (J,) joints, or the (K, 4, 4) poses of the objects."""
        return (estimate.state.joints if self.unknown == "joints" else estimate.state.object_poses)[
            0
        ]

    def save(self, path: PathLike) -> None:
        write_policy(path, self.task, self.views, self.record)

    @cached_property
    def _controller(self) -> tuple[Task, ActionMode]:
        task = self.task_class(self.rig)
        return task, task.action_mode(self._action_mode)

    @cached_property
    def _space(self) -> spaces.Dict:
        return self._controller[0].full_observation_space()

    def _named(self, images: Images) -> dict[str, np.ndarray]:
        named = dict(images) if isinstance(images, Mapping) else {self.cameras[0]: images}
        if self.cameras[0] not in named or not named.keys() <= set(self.cameras):
            raise Sim2RealError(
                f"This policy takes an image from {self.cameras[0]!r}, and looks through "
                f"{', '.join(self.cameras)}. It was given {', '.join(map(str, named)) or 'none'}."
            )
        return named

    def _images(self, observation: Observation) -> dict[str, np.ndarray]:
        """By camera. `image` is that of the one which has no key of its own."""
        keys = {name: image_key(name, first="") for name in self.cameras}
        unnamed = [name for name, key in keys.items() if key not in observation]
        if len(unnamed) > 1:
            raise Sim2RealError(
                f"This policy looks through {', '.join(self.cameras)}, and the observation lacks "
                "some. Make the environment with cameras=policy.cameras."
            )
        return {name: observation.get(key, observation["image"]) for name, key in keys.items()}

    def _check(self, batch: Observation) -> None:
        for key, space in self._space.items():
            if key not in batch or batch[key].shape[1:] != space.shape:
                raise Sim2RealError(
                    f"This {self.task} policy needs {key!r} of shape {space.shape}. "
                    "The environment has another task or rig."
                )

    def _act(self, observation: Observation, believed: np.ndarray, hand: np.ndarray) -> np.ndarray:
        """What is `believed`, and the last joints and opening in `hand`, are brought up to date."""
        (task, mode), rig = self._controller, self.rig
        goal = {key: observation[key] for key in task.goal_space()}
        joints = observation["joints"].astype(float)
        opening, gripping = (
            (observation[key][0] for key in FINGER_KEYS) if task.has_fingers else (1, 0)
        )
        arm, expected = rig.states(joints[None], openings=np.array([opening])), None
        if self.unknown == "objects" and checks.allowed_contacts(task, goal):
            before = rig.states(hand[None, :-1], believed[None], hand[-1:])
            expected = believed[:] = moved_by_hand(rig, before, arm)
        estimate = self.observe(self._images(observation), joints, opening, expected)
        seen = np.array(estimate.confidence >= CONFIDENT)
        if expected is not None:  # the hand knows better than the camera where it holds a thing
            seen[held_objects(rig, replace(arm, object_poses=expected[None]))] = False
        believed[seen], hand[:] = self.sought(estimate)[seen], [*joints, opening]
        scene = rig.states(**{self.unknown: believed[None]}, openings=arm.openings)
        now = task.estimated_moment(joints, scene, goal, bool(gripping))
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
        policy.adopt(rig)
    if action_mode is None:
        return policy
    return Policy(policy.task, policy.views, policy.record, action_mode)


def predict(
    policy: Policy | PathLike,
    photos: PathLike,
    out: PathLike | None = None,
    *,
    states: PathLike | Literal[False] | None = None,
    overwrite: bool = False,
) -> dict[str, Estimate]:
    """Each photo's estimated state, by name. `out` gets them as a state table with confidences.

    The joint log `states`, or else one beside the photos, says where the arm hides objects. Any
    further camera's photos of the same names are used too.
    """
    path = None if out is None else check_output(out, overwrite)
    policy = load_policy(policy)
    rig, source = policy.rig, photos_of(policy.rig, photos)
    taken = photos_by_camera(rig, photos) if policy.cameras[1:] else {}
    others = {name: taken[name] for name in policy.cameras[1:] if name in taken}
    images = in_step(rig, {rig.camera_name: source} | others, policy.estimator.camera.size)
    log = known_states(states, rig, photos, source) if policy.unknown == "objects" else None
    estimates = {}
    for name, image in counted(images, "predicting", source.count):
        arm = log.states[log.rows_for([name])] if log and log.has_joints else None
        known = () if arm is None else (arm.joints[0], arm.openings[0])
        estimates[name] = policy.estimate(image, *known)
    if path is not None:
        found = {policy.unknown: np.stack([policy.sought(each) for each in estimates.values()])}
        confidence = np.stack([each.confidence for each in estimates.values()])
        extra = confidence_columns(rig, policy.unknown, confidence)
        write_table(path, rig, list(estimates), found.get("joints"), found.get("objects"), extra)
    return estimates
