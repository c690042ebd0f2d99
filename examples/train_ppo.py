"""Train stable-baselines3's PPO in the translated reach environment.

From pixels, PPO needs millions of steps; the default is only enough to see it run.
"""

import argparse

from stable_baselines3 import PPO

import sim2real_env


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20_000)
    parser.add_argument("--out", help="where to save the agent")
    options = parser.parse_args()

    envs = sim2real_env.make_sb3_vec("TritonXArmReach-v0", n_envs=8, seed=0, image_size=84)
    rollout = min(128, options.steps // 8)
    agent = PPO("MultiInputPolicy", envs, n_steps=rollout, n_epochs=4, verbose=1, seed=0)
    agent.learn(options.steps)
    if options.out:
        agent.save(options.out)
    envs.close()


if __name__ == "__main__":
    main()
