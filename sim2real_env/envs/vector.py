"""Many translated environments in one process, painted a batch at a time."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TimeLimit

from sim2real_env.control import Observation
from sim2real_env.envs.cell import TranslatedEnv, rig_and_translator
from sim2real_env.envs.episode import EnvState, Info, advance
from sim2real_env.envs.helpers import usual_helpers
from sim2real_env.envs.views import View, Views
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike
from sim2real_env.rig import Rig, States
from sim2real_env.tasks import task_class
from sim2real_env.tasks.task import Task
from sim2real_env.translate import Translator

Wrap = Callable[..., gymnasium.Env]


def make_vector(
    num_envs: int,
    task: str | type[Task],
    max_episode_steps: int | None = None,
    rig: Rig | PathLike | None = None,
    translator: Translator | PathLike | None = None,
    camera: str | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    helpers: int | None = None,
    wrapper_class: Wrap | None = None,
    wrapper_kwargs: dict[str, Any] | None = None,
    disable_env_checker: bool | None = None,
    **options: Any,
) -> "VectorCells":
    """What `gymnasium.make_vec` calls, with the options of `make`, whose checker has no part here.

    A wrapper may change any action or observation, so wrapped environments step one by one.
    """
    if options.get("render_mode") == "human":
        raise Sim2RealError("A vector environment renders only 'rgb_array', not 'human'.")
    if num_envs < 1:
        raise Sim2RealError(f"A vector environment needs at least 1 environment, not {num_envs}.")
    rig, fitted = rig_and_translator(task, rig, translator, camera, options.get("cameras"))
    limit = max_episode_steps or task_class(task).episode_steps
    make, mode = partial(TranslatedEnv, task, rig, fitted, **options), AutoresetMode(autoreset_mode)
    if wrapper_class is not None:
        wrap = partial(wrapper_class, **wrapper_kwargs or {})
        return VectorCells([partial(_wrapped, make, limit, wrap)] * num_envs, autoreset_mode=mode)
    helpers = usual_helpers(fitted, num_envs) if helpers is None else helpers
    return TranslatedVectorEnv([make] * num_envs, mode, np.inf if limit == -1 else limit, helpers)


def _wrapped(make: Callable[[], gymnasium.Env], limit: int, wrap: Wrap) -> gymnasium.Env:
    return wrap(make() if limit == -1 else TimeLimit(make(), limit))


class VectorCells(SyncVectorEnv):
    """Gymnasium's own, with `call`, `get_attr` and `set_attr`, and the expert."""

    def expert_action(self) -> np.ndarray:
        return np.array(self.call("expert_action"))

    def step(self, actions: Any) -> Any:
        self._check_count(actions, "actions")
        return super().step(actions)

    def _check_count(self, values: Any, what: str) -> None:
        if isinstance(values, np.ndarray | Sequence) and len(values) != self.num_envs:
            raise Sim2RealError(
                f"There are {self.num_envs} environments, and {len(values)} {what}."
            )


class TranslatedVectorEnv(VectorCells):
    """Gives what its parent would from the same seed, but solves and paints all at once."""

    _view: Views | None = None  # Gymnasium closes even one whose making failed

    def __init__(
        self, env_fns: Sequence[Callable[[], Any]], mode: AutoresetMode, limit: float, helpers: int
    ) -> None:
        super().__init__(env_fns, autoreset_mode=mode)
        self._cells: list[TranslatedEnv] = self.envs  # type: ignore[assignment]
        self._episodes, self._limit = [cell.episode for cell in self._cells], limit
        cell, views = self._cells[0], self._cells[0].views
        self._view = Views(
            cell.rig, cell.size, cell.translator, views.cameras, views.modalities, helpers
        )
        self._full_view = View(self._cells[0].translator.camera)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Observation, Info]:
        if not isinstance(options or {}, Mapping):
            raise Sim2RealError(f"reset takes a dict of options, not {options!r}.")
        options = dict(options or {})
        chosen = options.pop("reset_mask", np.ones(self.num_envs, bool))
        self._check_count(chosen, "entries in reset_mask")
        self._check_count(seed, "seeds")
        infos: Info = {}
        for i in np.flatnonzero(chosen).tolist():
            own = seed[i] if isinstance(seed, Sequence) else None if seed is None else int(seed) + i
            infos = self._add_info(infos, self._cells[i].begin(own, options), i)
        return self._observe(), infos

    def step(self, actions: Any) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, Info]:
        actions = np.atleast_1d(actions)
        self._check_count(actions, "actions")
        ended = self._terminated() | self._truncated()
        if self.autoreset_mode == AutoresetMode.DISABLED and ended.any():
            raise Sim2RealError("An episode has ended; reset it with options={'reset_mask': ...}.")
        rewards, each_info = np.zeros(self.num_envs), {}
        if going := np.flatnonzero(~ended).tolist():
            outcomes = advance([self._episodes[i] for i in going], actions[going])
            for i, outcome in zip(going, outcomes, strict=True):
                rewards[i], _, each_info[i] = outcome
        for i in np.flatnonzero(ended).tolist():
            each_info[i] = self._cells[i].begin()
        terminated, truncated = self._terminated(), self._truncated()
        observations = self._observe()
        if self.autoreset_mode == AutoresetMode.SAME_STEP and (terminated | truncated).any():
            for i in np.flatnonzero(terminated | truncated).tolist():
                final = {key: values[i] for key, values in observations.items()}
                each_info[i] = {"final_obs": final, "final_info": each_info[i]}
                each_info[i] |= self._cells[i].begin()
            observations = self._observe()
        infos: Info = {}
        for i, info in each_info.items():
            infos = self._add_info(infos, info, i)
        return observations, rewards, terminated, truncated, infos

    def get_state(self) -> tuple[EnvState, ...]:
        return self.call("get_state")

    def set_state(self, states: Sequence[EnvState]) -> Observation:
        """One state for each environment."""
        self._check_count(states, "states")
        for cell, state in zip(self._cells, states, strict=True):
            cell.restore(state)
        return self._observe()

    def render(self) -> Any:
        return None if self.render_mode is None else tuple(self._full_view(self._scenes()))

    def close_extras(self, **options: Any) -> None:
        super().close_extras(**options)
        if self._view is not None:
            self._view.close()

    def _terminated(self) -> np.ndarray:
        return np.array([each.progress.terminated for each in self._episodes])

    def _truncated(self) -> np.ndarray:
        return np.array([each.progress.steps >= self._limit for each in self._episodes])

    def _scenes(self) -> States:
        return States.concatenate([each.now.scene for each in self._episodes])

    def _observe(self) -> Observation:
        assert self._view is not None
        rows = [each.observe() for each in self._episodes]
        stacked = {key: np.array([row[key] for row in rows]) for key in rows[0]}
        has_pictures = self._episodes[0].observer.kind == "image"
        return (self._view(self._scenes()) if has_pictures else {}) | stacked
