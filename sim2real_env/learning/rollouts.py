"""Environments that are stepped together, and what they have shown so far."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

from sim2real_env.control import Observation
from sim2real_env.errors import Sim2RealError
from sim2real_env.learning.labels import Labeller
from sim2real_env.learning.networks import Layout
from sim2real_env.perception.faults import CameraFaults
from sim2real_env.rig import States

Environments = Callable[[], gymnasium.Env] | SyncVectorEnv
"""A function that makes one environment, or several that are already made."""

ENVIRONMENTS = 16
_FREE_KEYPOINTS = 16
_LONGEST_VECTOR = 256
_LEAST_SIDE_PX = 32
_POOL_BYTES = 700 << 20


class Rollouts:
    """`observation` is the present batch, with a real camera's faults in its images.

    Where the environment has a `rig` and `current_state()`, they label the keypoints.
    """

    def __init__(
        self,
        envs: SyncVectorEnv,
        keys: Collection[str] | None,
        cameras: Mapping[str, str] | None,
        seed: int,
    ) -> None:
        self.envs, self._rng = envs, np.random.default_rng(seed)
        self.have_ended = np.zeros(envs.num_envs, bool)  # an episode, at least once
        actions = envs.single_action_space
        if not (isinstance(actions, spaces.Box) and len(actions.shape) == 1):
            raise Sim2RealError(f"The actions must be a flat Box, not {actions}.")
        self.bounds = np.stack([actions.low, actions.high])
        self.images, self.vectors = _inputs(envs.single_observation_space, keys)
        self.labeller = _labeller(envs.envs[0], self.images, cameras)
        self._faults = {key: CameraFaults(size) for key, size in self.images.items()}
        # Seeds this large are not the ones that people test on.
        seeds = self._rng.integers(1 << 20, 1 << 31, self.envs.num_envs)
        self._see(self.envs.reset(seed=seeds.tolist())[0])

    def step(self, actions: np.ndarray, cut: np.ndarray | None = None) -> np.ndarray:
        """(N,) whether each episode has ended. Those that are `cut` start anew."""
        actions = actions.clip(*self.bounds).astype(self.bounds.dtype)
        observation, _, terminated, truncated, _ = self.envs.step(actions)
        if cut is not None and cut.any():
            observation = self.envs.reset(options={"reset_mask": cut})[0]
            truncated = truncated | cut
        self._see(observation)
        self.have_ended |= terminated | truncated
        return terminated | truncated

    def labels(self) -> dict[str, np.ndarray]:
        if self.labeller is None:
            return {}
        return self.labeller(States.concatenate(self.envs.call("current_state")))

    def layout(self, seen: Observation) -> Layout:
        """What each vector is, from its length and from the values that were `seen`."""
        labeller = self.labeller
        keypoints = _FREE_KEYPOINTS if labeller is None else len(labeller.anchors)
        binary = [key for key in self.vectors if np.isin(seen[key], (0, 1)).all()]
        short = [key for key, n in self.vectors.items() if n in (2, 3) and key not in binary]
        unit = [
            key for key in short if np.allclose(np.linalg.norm(seen[key], axis=1), 1, atol=0.02)
        ]
        return Layout(
            self.images,
            self.images if labeller is None else {k: c.size for k, c in labeller.cameras.items()},
            self.vectors,
            keypoints,
            labeller is not None,
            tuple(
                key
                for key in binary
                if labeller and self.vectors[key] == keypoints and (seen[key].sum(1) == 1).all()
            ),
            tuple(key for key in short if key not in unit),
            tuple(key for key in unit if self.vectors[key] == 2),
        )

    def _see(self, observation: Any) -> None:
        self.observation: Observation = {
            key: np.asarray(observation[key], np.float32).reshape(-1, length)
            for key, length in self.vectors.items()
        }
        for key, faults in self._faults.items():
            self.observation[key] = np.stack(
                [faults(x, self._rng, False) for x in observation[key]]
            )


class Ring:
    """The latest rows of some named arrays, as many as `most` and the memory allow."""

    def __init__(self, most: int) -> None:
        self._most, self._added = most, 0
        self.arrays: dict[Any, np.ndarray] = {}

    def __len__(self) -> int:
        return min(self._added, self._most)

    def add(self, batch: Mapping[Any, np.ndarray]) -> np.ndarray:
        """The rows that it went in."""
        if not self.arrays:
            self._most = min(self._most, _POOL_BYTES // sum(v[0].nbytes for v in batch.values()))
            self.arrays = {
                k: np.empty((self._most, *v.shape[1:]), v.dtype) for k, v in batch.items()
            }
        count = len(next(iter(batch.values())))
        rows = (self._added + np.arange(count)) % self._most
        for key, values in batch.items():
            self.arrays[key][rows] = values
        self._added += count
        return rows

    def __getitem__(self, rows: np.ndarray | slice) -> dict[Any, np.ndarray]:
        return {key: values[rows] for key, values in self.arrays.items()}


def _inputs(
    space: spaces.Space, keys: Collection[str] | None
) -> tuple[dict[str, tuple[int, int]], dict[str, int]]:
    """The sizes of the images, and the lengths of the rest."""
    if not isinstance(space, spaces.Dict):
        raise Sim2RealError(f"The observation must be a Dict that holds an image, not {space}.")
    keys = [keys] if isinstance(keys, str) else keys
    if unknown := set(keys or ()) - set(space):
        raise Sim2RealError(f"The observation has {', '.join(space)}, and no {min(unknown)!r}.")
    images, vectors = {}, {}
    for key in (key for key in space if keys is None or key in keys):
        box, shape = space[key], space[key].shape or ()
        if box.dtype == np.uint8 and shape[2:] == (3,) and min(shape[:2]) >= _LEAST_SIDE_PX:
            images[key] = shape[1], shape[0]
        elif isinstance(box, spaces.Box | spaces.MultiBinary) and np.prod(shape) <= _LONGEST_VECTOR:
            vectors[key] = int(np.prod(shape))
        else:
            raise Sim2RealError(
                f"The observation's {key!r} is neither an (H, W, 3) uint8 image of at least "
                f"{_LEAST_SIDE_PX} pixels a side, nor a Box of up to {_LONGEST_VECTOR} numbers. "
                "Name the ones to use in keys=."
            )
    if not images:
        raise Sim2RealError(f"There is no (H, W, 3) uint8 image among {', '.join(vectors)}.")
    return images, vectors


def _labeller(
    env: gymnasium.Env, images: dict[str, tuple[int, int]], cameras: Mapping[str, str] | None
) -> Labeller | None:
    if cameras == {} or not all(map(env.has_wrapper_attr, ("rig", "current_state"))):
        return None
    rig = env.get_wrapper_attr("rig")
    if cameras is None:
        cameras = {f"image_{name}": name for name in rig.cameras} | {
            "image": next(iter(rig.cameras))
        }
    if not set(images) <= set(cameras):
        raise Sim2RealError(
            f"Say in cameras= which of the rig's cameras ({', '.join(rig.cameras)}) took each of "
            f"{', '.join(images)}."
        )
    task = getattr(env.unwrapped, "task", None)
    unknown: Any = getattr(task, "unknown", "objects" if rig.objects else "joints")
    return Labeller(rig, unknown, {key: (cameras[key], size) for key, size in images.items()})
