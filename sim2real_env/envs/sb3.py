"""The native vector environment, in stable-baselines3's dialect."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.env_util import is_wrapped
from stable_baselines3.common.vec_env import VecEnv, VecMonitor

from sim2real_env.envs.vector import VectorCells, Wrap
from sim2real_env.errors import Sim2RealError


def make_sb3_vec(
    env_id: str,
    n_envs: int,
    seed: int | None = None,
    wrapper_class: Wrap | None = None,
    wrapper_kwargs: dict[str, Any] | None = None,
    wrappers: Sequence[Wrap] = (),
    **options: Any,
) -> VecEnv:
    """A monitored `VecEnv`. `options` are those of `gymnasium.make`.

    Each environment is wrapped in `wrapper_class`, as by `make_vec_env`, and then in `wrappers`.
    """
    if wrapper_class is not None:
        wrappers = [partial(wrapper_class, **wrapper_kwargs or {}), *wrappers]
    if wrappers:
        options["wrapper_class"] = partial(reduce, _apply, wrappers)
    native: Any = gymnasium.make_vec(
        env_id, n_envs, "vector_entry_point", autoreset_mode=AutoresetMode.SAME_STEP, **options
    )
    env = _Adapter(native)
    env.seed(seed)
    return VecMonitor(env)


def _apply(env: gymnasium.Env, wrap: Wrap) -> gymnasium.Env:
    return wrap(env)


def _row(infos: dict[str, Any], i: int) -> dict[str, Any]:
    """One environment's info. Gymnasium marks under "_KEY" which of them gave a key."""
    return {
        key: _row(values, i) if isinstance(values, dict) else values[i]
        for key, values in infos.items()
        if f"_{key}" in infos and infos[f"_{key}"][i] and key not in ("final_obs", "final_info")
    }


class _Adapter(VecEnv):
    def __init__(self, native: VectorCells) -> None:
        self._native = native
        super().__init__(
            native.num_envs, native.single_observation_space, native.single_action_space
        )
        self.metadata["render_fps"] = native.metadata["render_fps"]

    def reset(self) -> Any:
        if any(options != self._options[0] for options in self._options):
            raise Sim2RealError("These environments take one set of reset options for all.")
        observations, infos = self._native.reset(seed=self._seeds, options=self._options[0])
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
        return [env.get_wrapper_attr(attr_name) for env in self._envs(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        for env in self._envs(indices):
            env.set_wrapper_attr(attr_name, value)

    def env_method(
        self, method_name: str, *arguments: Any, indices: Any = None, **options: Any
    ) -> list[Any]:
        return [method(*arguments, **options) for method in self.get_attr(method_name, indices)]

    def env_is_wrapped(
        self, wrapper_class: type[gymnasium.Wrapper], indices: Any = None
    ) -> list[bool]:
        return [is_wrapped(env, wrapper_class) for env in self._envs(indices)]

    def _envs(self, indices: Any) -> list[gymnasium.Env]:
        return [self._native.envs[i] for i in self._get_indices(indices)]
