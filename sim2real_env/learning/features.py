"""An encoder for reinforcement learning: training one, and showing an agent its features."""

import time
from collections.abc import Callable, Collection, Mapping
from contextlib import closing
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from sim2real_env.envs.by_name import task_named, translated_id
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike, check_output
from sim2real_env.learning.agent import Encoder
from sim2real_env.learning.cloning import Budget
from sim2real_env.learning.jobs import EncoderTraining
from sim2real_env.learning.rollouts import ENVIRONMENTS, Rollouts
from sim2real_env.training import Run


def train_encoder(
    env: str | Callable[[], gymnasium.Env],
    out: PathLike | None = None,
    *,
    keys: Collection[str] | None = None,
    cameras: Mapping[str, str] | None = None,
    steps: int = 1200,
    seed: int = 0,
    logdir: PathLike | None = None,
    overwrite: bool = False,
) -> Encoder:
    """Learn where the objects are in an environment's images, from its simulator's labels.

    `env` is a task, a Gymnasium id or a function that makes the environment. Actions are random,
    and rewards are not read. The other arguments are as for `clone_env`.
    """
    started = time.monotonic()
    Budget(steps, 0, seed)  # refuses bad numbers
    path = None if out is None else check_output(out, overwrite)
    if isinstance(env, str) and (task := task_named(env)):
        env = translated_id(env, task)  # never the real cell, as the actions are random
    envs: Any = (
        gymnasium.make_vec(env, ENVIRONMENTS)
        if isinstance(env, str)
        else SyncVectorEnv([env] * ENVIRONMENTS)
    )
    with closing(envs):
        rollouts = Rollouts(envs, keys, cameras, seed)
        if rollouts.labeller is None:
            raise Sim2RealError("Labels need an environment with a `rig` and `current_state()`.")
        job = EncoderTraining(rollouts, steps, seed)
        run = Run(path, [job.first_frames, steps], seed, logdir)
        record = {"steps": steps, "seed": seed, "curves": run.train("keypoints", job, steps)}
    encoder = Encoder(job.encoder, record | {"seconds": time.monotonic() - started})
    if path is not None:
        encoder.save(path)
    run.finish()
    return encoder


class VecEncode(VecEnvWrapper):
    """Shows a stable-baselines3 agent the encoder's features in place of the observation.

    Each frame is encoded once. As a features extractor, the encoder would run again in each epoch.
    """

    def __init__(self, venv: VecEnv, encoder: Encoder) -> None:
        super().__init__(venv, spaces.Box(-np.inf, np.inf, (encoder.network.width,), np.float32))
        self.encoder = encoder

    def reset(self) -> np.ndarray:
        observations: Any = self.venv.reset()
        return self.encoder(observations)

    def step_wait(self) -> Any:
        observations: Any
        observations, rewards, dones, infos = self.venv.step_wait()
        for info in infos:
            if "terminal_observation" in info:
                info["terminal_observation"] = self.encoder(info["terminal_observation"])
        return self.encoder(observations), rewards, dones, infos
