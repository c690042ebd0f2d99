"""Cloning an end-to-end agent in any Gymnasium environment that has images and an expert."""

import time
from collections.abc import Callable, Collection, Mapping
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.vector import SyncVectorEnv

from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike, check_output
from sim2real_env.learning.agent import Agent, Cell
from sim2real_env.learning.jobs import AgentTraining, Expert
from sim2real_env.learning.rollouts import ENVIRONMENTS, Rollouts
from sim2real_env.progress import Work, progress, step
from sim2real_env.training import Run

STEPS, EPISODES = 5000, 100
_TESTING = Work(0.025)  # an episode takes about as long as a step of training
_LONGEST_EPISODE = 1000  # in a test of an environment that has no time limit


@dataclass(frozen=True)
class Budget:
    """How long to train and to test."""

    steps: int  # each is one update, and eight new frames
    episodes: int  # of the test at the end
    seed: int

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not (isinstance(value, int) and value >= (least := int(name == "steps"))):
                raise Sim2RealError(f"{name} is a whole number from {least} up, not {value!r}.")


def clone_env(
    make_env: Callable[[], gymnasium.Env],
    expert: Expert,
    out: PathLike | None = None,
    *,
    keys: Collection[str] | None = None,
    cameras: Mapping[str, str] | None = None,
    steps: int = STEPS,
    episodes: int = EPISODES,
    seed: int = 0,
    logdir: PathLike | None = None,
    overwrite: bool = False,
) -> Agent:
    """Clone `expert`, and write the agent to `out`. After a kill, the same call carries on.

    `expert(env)` gives the action for an environment's present state, however it got there. The
    agent reads the observation's `keys`, by default all: leave out what a real cell cannot measure.

    An environment with a `rig` and `current_state()` also tells where the objects are, which makes
    learning far quicker. Its images are then taken to be `image` from the rig's first camera and
    `image_NAME` from the others. If not, `cameras` names each key's; `{}` does without the labels.
    """
    if not (callable(make_env) and callable(expert)):
        raise Sim2RealError("Give a function that makes the environment, and an expert(env).")
    budget = Budget(steps, episodes, seed)
    path = None if out is None else check_output(out, overwrite)
    with closing(SyncVectorEnv([make_env] * ENVIRONMENTS)) as envs:
        return run_cloning(Rollouts(envs, keys, cameras, seed), expert, budget, path, logdir)


def run_cloning(
    rollouts: Rollouts,
    expert: Expert,
    budget: Budget,
    path: Path | None,
    logdir: PathLike | None,
    cell: Cell | None = None,
) -> Agent:
    started = time.monotonic()
    job = AgentTraining(rollouts, expert, budget.steps, budget.seed)
    run = Run(path, [job.first_frames, budget.steps], budget.seed, logdir)
    with progress("cloning", {job.work: budget.steps, _TESTING: budget.episodes}):
        curves = run.train("cloning", job, budget.steps)
        agent = Agent(job.model, asdict(budget) | {"curves": curves}, cell)
        outcomes = successes(agent, rollouts.envs, budget.episodes)
    rate = float(np.mean(outcomes)) if outcomes else None
    run.log("cloning", {} if rate is None else {"success_rate": rate}, budget.steps)
    agent.record |= {"success_rate": rate, "seconds": time.monotonic() - started}
    if path is not None:
        agent.save(path)
    run.finish()
    return agent


def successes(agent: Agent, envs: SyncVectorEnv, episodes: int) -> list[bool]:
    """Each episode's last `is_success`, from the seed 0 up. Empty if there is no such key."""
    outcomes: list[bool] = []
    for first in range(0, episodes, envs.num_envs):
        observations, _ = envs.reset(seed=first)
        going = np.arange(envs.num_envs) < episodes - first
        won, told = np.zeros(going.sum(), bool), False
        for _ in range(_LONGEST_EPISODE):
            observations, _, terminated, truncated, infos = envs.step(
                agent.predict(observations)[0]
            )
            if "is_success" in infos:
                won[going[: len(won)]], told = infos["is_success"][going], True
            going &= ~(terminated | truncated)
            if not going.any():
                break
        if not told:
            return []
        outcomes += won.tolist()
        step("testing", _TESTING, len(won))
    return outcomes
