"""End-to-end agents against the path-traced stand-in camera, which none of them has seen.

    python -m benchmarks.learning FOLDER [LOOK ...] [--task pick-place] [--samples 4]

Each look's agent is cloned into FOLDER, unless it is there already, and tested on 100 episodes.
"""

import argparse
import os
import sys
from collections import Counter
from pathlib import Path

import gymnasium

import sim2real_env
from sim2real_env.envs import CellEnv
from sim2real_env.tasks import task_class


def core_minutes() -> float:
    """With those of the helper processes that paint."""
    return sum(os.times()[:4]) / 60


def outcomes(agent: sim2real_env.Agent, episodes: int, samples: int) -> Counter[str]:
    task = agent.cell.task
    rig = sim2real_env.load_rig(task_class(task).cell / "rig.yaml")  # the true one, not as fitted
    plain = CellEnv(task, rig, **agent.env_options(task, rig))
    env = gymnasium.wrappers.TimeLimit(
        sim2real_env.CameraObservation(
            plain, sim2real_env.StandInCamera(rig, plain.size, samples=samples)
        ),
        plain.task.episode_steps,
    )
    counts: Counter[str] = Counter()
    for seed in range(1000, 1000 + episodes):
        observation, over = env.reset(seed=seed)[0], False
        while not over:
            observation, _, terminated, truncated, info = env.step(agent.predict(observation)[0])
            over = terminated or truncated
        counts["success" if info["is_success"] else "knock" if info["knocked"] else "timeout"] += 1
        print(dict(counts), end="\r", file=sys.stderr)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("looks", nargs="*", default=["translated", "randomised", "plain"])
    parser.add_argument("--task", default="pick-place")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--samples", type=int, default=4, help="a pixel, of the path tracer")
    given = parser.parse_intermixed_args()
    for look in given.looks:
        path = given.folder / f"{given.task}-{look}-{given.seed}.safetensors"
        if not path.exists():
            started = core_minutes()
            sim2real_env.clone(given.task, path, look=look, steps=given.steps, seed=given.seed)
            print(f"{look}: cloned in {core_minutes() - started:.1f} core-minutes")
        agent = sim2real_env.load_agent(path)
        print(f"{look}: {agent.record['success_rate']:.0%} on its own frames", flush=True)
        print(
            f"{look}: path-traced, {dict(outcomes(agent, given.episodes, given.samples))}",
            flush=True,
        )


if __name__ == "__main__":
    main()
