"""The expert's (translated observation, action) pairs, for cloning policies of your own."""

from typing import Any

import gymnasium
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from sim2real_env.errors import Sim2RealError
from sim2real_env.progress import counted

_ENVIRONMENTS = 16


class ExpertDataset(Dataset[tuple[dict[str, Tensor], Tensor]]):
    """Observations exactly as the environment gives them, each with the expert's action there.

    The arm is driven by that action plus Gaussian `noise`, in full steps, so that the data shows
    how to recover from mistakes. `options` are those of `gymnasium.make`. All is held in memory:
    49 kB a pair at the default image size.
    """

    def __init__(
        self,
        env_id: str = "TritonXArmReach-v0",
        size: int = 10_000,
        noise: float = 0.5,
        seed: int = 0,
        **options: Any,
    ) -> None:
        if size < 1:
            raise Sim2RealError(f"A dataset needs a size of at least 1, not {size}.")
        count, rng = min(size, _ENVIRONMENTS), np.random.default_rng(seed)
        envs: Any = gymnasium.make_vec(env_id, count, "vector_entry_point", **options)
        self.observation_space, self.action_space = (
            envs.single_observation_space,
            envs.single_action_space,
        )
        spread = noise * envs.get_attr("action_mode")[0].full_step
        observations, _ = envs.reset(seed=rng.integers(1 << 31, size=count).tolist())
        self.observations = {
            key: np.empty((size, *v.shape[1:]), v.dtype) for key, v in observations.items()
        }
        self.actions = np.empty((size, *self.action_space.shape), np.float32)
        for start in counted(range(0, size, count), "collecting"):
            actions, rows = envs.expert_action(), slice(start, start + count)
            for key, values in observations.items():
                self.observations[key][rows] = values[: size - start]
            self.actions[rows] = actions[: size - start]
            observations = envs.step(actions + rng.normal(0, spread, actions.shape))[0]
        envs.close()

    def __len__(self) -> int:
        return len(self.actions)

    def __getitem__(self, index: int) -> tuple[dict[str, Tensor], Tensor]:
        observation = {
            key: torch.from_numpy(values[index]) for key, values in self.observations.items()
        }
        return observation, torch.from_numpy(self.actions[index])
