"""The native vector environment, in stable-baselines3's dialect."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from stable_baselines3.common.vec_env import VecEnv, VecMonitor

from sim2real_env.errors import Sim2RealError


def make_sb3_vec(env_id: str, n_envs: int, seed: int | None = None, **options: Any) -> VecEnv:
    """A monitored `VecEnv`. `options` are those of `gymnasium.make`."""
    native = gymnasium.make_vec(
        env_id, n_envs, "vector_entry_point", autoreset_mode=AutoresetMode.SAME_STEP, **options
    )
    env = _Adapter(native)
    env.seed(seed)
    return VecMonitor(env)


def _row(infos: dict[str, Any], i: int) -> dict[str, Any]:
    return {key: infos[key][i] for key in infos if not key.startswith(("_", "final_"))}


class _Adapter(VecEnv):
    def __init__(self, native: VectorEnv) -> None:
        self._native = native
        super().__init__(
            native.num_envs, native.single_observation_space, native.single_action_space
        )
        self.metadata["render_fps"] = native.metadata["render_fps"]

    def reset(self) -> Any:
        if any(options != self._options[0] for options in self._options):
            raise Sim2RealError("These environments take one set of reset options for all.")
        observations, infos = self._native.reset(seed=self._seeds, options=self._options[0])  # type: ignore[arg-type]
        self.reset_infos = [_row(infos, i) for i in range(self.num_envs)]
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        observations, rewards, terminated, truncated, infos = self._native.step(self._actions)
        rows = [_row(infos, i) for i in range(self.num_envs)]
        for i in np.flatnonzero(terminated | truncated).tolist():
            self.reset_infos[i] = rows[i]
            rows[i] = _row(infos["final_info"], i) | {"terminal_observation": infos["final_obs"][i]}
        for row, out_of_time in zip(rows, truncated & ~terminated, strict=True):
            row["TimeLimit.truncated"] = bool(out_of_time)
        return observations, rewards.astype(np.float32), terminated | truncated, rows

    def close(self) -> None:
        self._native.close()

    def get_images(self) -> list[Any]:
        return list(self._native.render() or [None] * self.num_envs)

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        owner = self if attr_name.endswith("_space") else self._native
        return [getattr(owner, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise NotImplementedError(
            "These environments share their settings; pass them to make_sb3_vec."
        )

    def env_method(
        self, method_name: str, *arguments: Any, indices: Any = None, **options: Any
    ) -> list[Any]:
        if method_name not in ("expert_action", "render"):
            raise NotImplementedError(f"These environments cannot {method_name} one by one.")
        results = self.get_images() if method_name == "render" else self._native.expert_action()  # type: ignore[attr-defined]
        return [results[i] for i in self._get_indices(indices)]

    def env_is_wrapped(
        self, wrapper_class: type[gymnasium.Wrapper], indices: Any = None
    ) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
