"""Letting an expert play, and telling its successes from its failures."""

import copy
import inspect
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import gymnasium
import numpy as np

from sim2real_env.errors import Sim2RealError

MAX_STEPS = 10_000
MAX_EPISODE_BYTES = 1 << 30
_FREE_FAILURES, _FAILURES_PER_SUCCESS = 20, 9

Expert = Callable[..., Any]
"""Gives an action from `(env)`, as a cloned expert does, or from `(env, observation)`."""


@dataclass
class Episode:
    """T steps. There are T + 1 observations, as the last shows where the last action led."""

    seed: int
    instruction: str
    observations: list[Any]
    actions: list[np.ndarray] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    successes: list[bool] = field(default_factory=list)
    terminated: bool = False  # at its last step, like `truncated`
    truncated: bool = False


class Writer(Protocol):
    def observe(self, observation: Any) -> Any:
        """What to keep of the environment's present observation."""

    def add(self, episode: Episode) -> None: ...

    def finish(self) -> None: ...

    def close(self) -> None:
        """Let go of files, finished or not."""


@dataclass
class Player:
    env: gymnasium.Env
    expert: Expert
    instruct: Callable[[], str]  # called after each reset
    keep_failures: bool
    failures: int = 0

    def episodes(self, seed: int, observe: Callable[[Any], Any]) -> Iterator[Episode]:
        """Those that are to be kept, without end. Their seeds are drawn, so two runs share none."""
        rng = np.random.default_rng(seed)
        for played in itertools.count(1):
            episode = self._play(int(rng.integers(1 << 31)), observe)
            self.failures += not episode.successes[-1]
            if episode.successes[-1] or self.keep_failures:
                yield episode
            elif self.failures >= _FREE_FAILURES + _FAILURES_PER_SUCCESS * (played - self.failures):
                raise Sim2RealError(
                    f"Nothing was written, because the expert failed in {self.failures} of "
                    f"{played} episodes. --keep-failures writes failed ones too, marked as such."
                )

    def _play(self, seed: int, observe: Callable[[Any], Any]) -> Episode:
        env, count = self.env, _arguments_taken(self.expert)
        observation, _ = env.reset(seed=seed)
        episode = Episode(seed, self.instruct(), [copy.deepcopy(observe(observation))])
        most = min(MAX_STEPS, MAX_EPISODE_BYTES // _size(observation))
        while not (episode.terminated or episode.truncated):
            if len(episode.actions) >= most:
                raise Sim2RealError(
                    f"An episode is over the limit of {MAX_STEPS:,} steps, or 1 GiB of "
                    "observations. Give the environment a time limit, or smaller images."
                )
            action = _checked(self.expert(*(env, observation)[:count]), env.action_space)
            observation, reward, terminated, truncated, info = env.step(action.copy())
            episode.observations.append(copy.deepcopy(observe(observation)))
            episode.actions.append(action)
            episode.rewards.append(float(reward))
            episode.successes.append(bool(success := info.get("is_success", info.get("success"))))
            episode.terminated, episode.truncated = bool(terminated), bool(truncated)
        if success is None and not self.keep_failures:
            raise Sim2RealError(
                "This environment's info has no `is_success`, so a demonstration cannot be told "
                "from a failure. Add it, or pass --keep-failures to write every episode."
            )
        return episode


def _arguments_taken(expert: Expert) -> int:
    for count in (1, 2):
        try:
            inspect.signature(expert).bind(*range(count))
            return count
        except TypeError:
            continue
    raise Sim2RealError(f"An expert is a function of (env) or (env, observation), not {expert!r}.")


def _checked(given: Any, space: Any) -> np.ndarray:
    """Clipped as environments clip it, so that the action written is the action taken."""
    try:
        action = np.array(given, float)
    except (TypeError, ValueError):
        action = np.array(np.nan)
    if action.shape != space.shape or not np.isfinite(action).all():
        raise Sim2RealError(f"The expert must give {space.shape[0]} finite numbers, not {given!r}.")
    return action.clip(space.low, space.high).astype(space.dtype)


def _size(observation: Any) -> int:
    parts = observation.values() if isinstance(observation, dict) else [observation]
    return sum(np.asarray(part).nbytes for part in parts)
