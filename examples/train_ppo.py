"""Reinforcement learning from translated frames: stable-baselines3's PPO on Reach.

First an encoder learns where the objects are in the image, from the simulator's labels, while the
arm moves at random. It is then frozen, and PPO learns from the rewards alone. No expert is asked,
and the agent that acts sees only the observation.
"""

import argparse
from pathlib import Path

import gymnasium
from stable_baselines3 import PPO

import sim2real_env

ENV = "TritonXArmReach-v0"
SEED = 100_000  # far from the test's seeds


def learn(encoder: sim2real_env.Encoder, steps: int, logdir: str | None) -> PPO:
    envs = sim2real_env.VecEncode(sim2real_env.make_sb3_vec(ENV, 16, seed=SEED), encoder)
    agent = PPO(
        "MlpPolicy",
        envs,
        learning_rate=lambda left: 1e-3 * left,
        n_steps=32,
        batch_size=128,
        n_epochs=8,
        gamma=0.9,  # an episode has about ten steps, and each is paid for its progress
        gae_lambda=0.8,
        policy_kwargs={"log_std_init": -0.7},
        tensorboard_log=logdir,
        verbose=1,
        seed=SEED,
    ).learn(steps)
    envs.close()
    return agent


def successes(agent: PPO, encoder: sim2real_env.Encoder, env: gymnasium.Env, episodes: int) -> int:
    count = 0
    for seed in range(episodes):
        observation, info = env.reset(seed=seed)
        over = False
        while not over:
            action, _ = agent.predict(encoder(observation), deterministic=True)
            observation, _, terminated, truncated, info = env.step(action)
            over = terminated or truncated
        count += info["is_success"]
    return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encoder-steps", type=int, default=1200)
    parser.add_argument("--steps", type=int, default=32_768, help="of the environment, for PPO")
    parser.add_argument("--episodes", type=int, default=100, help="of the test at the end")
    parser.add_argument("--standin", action="store_true", help="test on path-traced photos too")
    parser.add_argument("--logdir", help="a folder for TensorBoard's events")
    parser.add_argument("--out", type=Path, help="a new folder for the encoder and the agent")
    options = parser.parse_args()
    if options.out and options.out.exists():
        parser.error(f"{options.out} already exists")

    encoder = sim2real_env.train_encoder(ENV, steps=options.encoder_steps, logdir=options.logdir)
    agent = learn(encoder, options.steps, options.logdir)
    if options.out:
        encoder.save(options.out / "encoder.safetensors")
        agent.save(options.out / "ppo.zip")
    tests = {"translated frames": gymnasium.make(ENV)}
    if options.standin:
        plain = gymnasium.make("XArmReachUVL-v0")
        camera = sim2real_env.StandInCamera(plain.unwrapped.rig, (128, 128))
        tests["path-traced photos"] = sim2real_env.CameraObservation(plain, camera)
    for name, env in tests.items():
        count = successes(agent, encoder, env, options.episodes)
        print(f"On {name}: {count} of {options.episodes}")


if __name__ == "__main__":
    main()
