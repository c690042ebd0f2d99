"""Pick-and-place and push: the experts, and the shipped policy on the path-traced camera.

python -m benchmarks.grasping [experts] [pick-place] [push] [held] [--episodes N] [--out JSON]
"""

import argparse
import json
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np

import sim2real_env
from harness.cells import GRASP, panda_cell
from sim2real_env.photos import contact_sheet, write_picture
from sim2real_env.rig import States
from sim2real_env.rig.states import upright_poses
from sim2real_env.translate import Translator

FIRST_SEED = 1000
TITLES = {"pick-place": "PickPlace", "push": "Push"}


def report(name: str, env: gymnasium.Env, act: Callable, episodes: int) -> dict[str, int]:
    """`act` takes an observation and a memory, and returns an action and the next memory."""
    failed, knocked, steps = [], 0, 0
    for seed in range(FIRST_SEED, FIRST_SEED + episodes):
        observation, memory, over = env.reset(seed=seed)[0], None, False
        while not over:
            action, memory = act(observation, memory)
            observation, _, terminated, truncated, info = env.step(action)
            over, steps = terminated or truncated, steps + 1
        failed += [seed] * (not info["is_success"])
        knocked += info["knocked"]
    print(
        f"{name}: {episodes - len(failed)} of {episodes}, {knocked} knocks, "
        f"{steps / episodes:.0f} steps an episode; failed {failed[:12]}",
        flush=True,
    )
    return {"successes": episodes - len(failed), "knocks": int(knocked)}


def experts(episodes: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for robot, rig in (("xArm7", GRASP / "rig.yaml"), ("Panda", panda_cell(Path(folder)))):
            for task, title in TITLES.items():
                env = gymnasium.make(f"XArm{title}UVL-v0", rig=rig, observation="state")
                expert = env.unwrapped.expert_action
                report(f"{task}, {robot}, expert", env, lambda *_, f=expert: (f(), None), episodes)
                report(f"{task}, {robot}, zeros", env, lambda *_: (np.zeros(5), None), episodes)


def policy(task: str, episodes: int) -> dict[str, int]:
    """`train` makes the same network for either task, so the shipped one serves both."""
    shipped = sim2real_env.load_policy(sim2real_env.shipped("policies/pick-place.safetensors"))
    agent = sim2real_env.Policy(task, shipped.estimator, shipped.record)
    plain = gymnasium.make(f"XArm{TITLES[task]}UVL-v0")
    camera = sim2real_env.StandInCamera(GRASP / "rig.yaml", plain.unwrapped.size, samples=4)
    return report(
        f"{task}, path-traced",
        sim2real_env.CameraObservation(plain, camera),
        agent.predict,
        episodes,
    )


def fitted_turns(translator: Translator, states: States, photos: np.ndarray) -> np.ndarray:
    """(K, 4, 4): self-pairing chooses for itself which way a symmetric object faces at yaw 0."""
    rig, paint = translator.rig, translator.camera()
    turns = upright_poses(np.radians(np.arange(0, 360, 3))[:, None] * [0, 0, 1])
    labels = sim2real_env.Renderer(rig).labels(states[:3]).ravel()
    errors = []
    for turn in turns:
        fakes = paint(replace(states, object_poses=states.object_poses @ turn)[:3])
        squares = ((fakes / 255 - photos[:3] / 255) ** 2).sum(-1).ravel()
        errors.append(np.bincount(labels, squares)[len(rig.links) + 1 :])
    return turns[np.argmin(errors, axis=0)]


def held() -> None:
    """The error of fakes on one object's pixels as it stands, is held, and is held tilted."""
    translator = sim2real_env.load_translator(GRASP / "translator.safetensors")
    env, rig = (
        gymnasium.make("TritonXArmPickPlace-v0", observation="state", light="usual"),
        translator.rig,
    )
    standing, carried = [], []
    for seed in range(12):
        env.reset(seed=seed, options={"target": seed % 3})
        standing.append(env.unwrapped.current_state())
        while env.unwrapped.current_state().positions[0, seed % 3, 2] < 0.06:
            env.step(env.unwrapped.expert_action())
        carried.append(env.unwrapped.current_state())
    tilted, rng = States.concatenate(carried), np.random.default_rng(0)
    before = rig.arm.tool_pose(tilted.joints)
    tilted.joints[:, -3:] += rng.uniform(-1, 1, (12, 3))
    moves = rig.arm.tool_pose(tilted.joints) @ np.linalg.inv(before)
    for row, move in enumerate(moves):
        tilted.object_poses[row, row % 3] = move @ tilted.object_poses[row, row % 3]
    camera, rows = sim2real_env.StandInCamera(GRASP / "rig.yaml"), []
    groups = States.concatenate(standing), States.concatenate(carried), tilted
    turns = fitted_turns(translator, groups[0], camera(groups[0]))
    for name, states in zip(("standing", "held", "held and tilted"), groups, strict=True):
        photos, fakes = (
            camera(states),
            translator.still_camera()(replace(states, object_poses=states.object_poses @ turns)),
        )
        labels = len(rig.links) + 1 + np.arange(12)[:, None, None] % 3
        own = sim2real_env.Renderer(rig).labels(states) == labels
        squares = ((photos / 255 - fakes / 255) ** 2).mean(-1)
        print(f"{name}: mse {squares.mean():.2e}, on the object {squares[own].mean():.2e}")
        rows += [photos[:4], fakes[:4]]
    write_picture(Path("out/held.png"), contact_sheet(rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["experts", *TITLES, "held"])
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--out", type=Path, help="for the shipped policy's successes and knocks")
    options = parser.parse_args()
    if "experts" in options.parts:
        experts(options.episodes)
    outcomes = {task: policy(task, options.episodes) for task in TITLES if task in options.parts}
    if options.out:
        options.out.write_text(json.dumps(outcomes))
    if "held" in options.parts:
        held()


if __name__ == "__main__":
    main()
