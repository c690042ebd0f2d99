"""Hindsight experience replay: stable-baselines3's SAC on true states and a sparse reward."""

import argparse

from stable_baselines3 import SAC, HerReplayBuffer
from stable_baselines3.common.vec_env import VecNormalize

import sim2real_env


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="TritonXArmReach-v0")
    parser.add_argument("--steps", type=int, default=40_000)
    parser.add_argument("--logdir", help="a folder for TensorBoard's events")
    options = parser.parse_args()

    envs = sim2real_env.make_sb3_vec(options.env, 4, observation="goal", reward="sparse")
    SAC(
        "MultiInputPolicy",
        VecNormalize(envs, norm_reward=False),
        replay_buffer_class=HerReplayBuffer,
        # A knock fails whatever the goal, and `compute_reward` reads it from the info.
        replay_buffer_kwargs={"copy_info_dict": True},
        buffer_size=100_000,
        learning_starts=500,  # only whole episodes are replayed
        learning_rate=2e-3,
        gamma=0.9,
        ent_coef="auto_0.02",
        policy_kwargs={"net_arch": [64, 64]},
        tensorboard_log=options.logdir,
        verbose=1,
        seed=0,
    ).learn(options.steps, log_interval=min(100, 1 + options.steps // 500))


if __name__ == "__main__":
    main()
