"""Our whole step beside other simulators' pictures, in turns, so that all meet the same load.

python -m benchmarks.peers [mujoco] [others] [--pictures FOLDER]
"""

import argparse
import functools
import itertools
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
from scipy.spatial.transform import Rotation

import sim2real_env
from harness.cells import REACH, painted_at_random
from harness.peers import PUBLIC_ENVS, MujocoCell, own_view
from sim2real_env.photos import write_picture
from sim2real_env.sim.bullet import silenced

Size = tuple[int, int]
Quality = tuple[int, int]  # a shadow map's side, and samples a pixel
Steps = Iterator[np.ndarray]  # the wall and CPU milliseconds of each

LEAN_SHADOW_PX = {(128, 128): 128, (640, 480): 256}  # the least whose shadows keep their shape
TURNS = 12


def clocks() -> np.ndarray:
    return 1000 * np.array([time.perf_counter(), time.process_time()])


def episodes(
    env: gymnasium.Env, draw: Callable[[], object] = bool, act: Callable[[], object] | None = None
) -> Steps:
    """Each step and drawing, by default under random actions."""
    env.action_space.seed(0)
    for seed in itertools.count():
        env.reset(seed=seed)
        over = False
        while not over:
            action, started = (act or env.action_space.sample)(), clocks()
            over = any(env.step(action)[2:4])
            draw()
            yield clocks() - started


def print_head(*names: str) -> None:
    times = "Our step, wall", "CPU", "Theirs, wall", "CPU", "Ratio, wall", "CPU"
    print(f"\n| {' | '.join(names + times)} |\n" + "|---" * len(names + times) + "|")


def print_row(name: str, ours: np.ndarray, theirs: np.ndarray) -> None:
    figures = " | ".join(f"{each:.2f}" for each in (*ours, *theirs, *theirs / ours))
    print(f"| {name} | {figures} |", flush=True)


@functools.cache
def mujoco_cell(size: Size, quality: Quality) -> MujocoCell:
    translator = sim2real_env.load_translator(REACH / "translator.safetensors")
    return MujocoCell(translator.rig, size, translator.appearance.lamp, *quality)


def mujoco_turn(size: Size, quality: Quality, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The milliseconds a picture of (N, parts, 4, 4) poses, and the last picture."""
    draw, turns = mujoco_cell(size, quality), Rotation.from_matrix(poses[..., :3, :3])
    states = list(zip(poses[..., :3, 3], turns.as_quat(scalar_first=True), strict=True))
    draw(*states[0])  # compiles its shaders, and fills the caches
    started = clocks()
    for state in states:
        picture = draw(*state)
    return (clocks() - started) / len(states), picture


def use_threads(count: int) -> None:
    os.environ["LP_NUM_THREADS"] = str(count)


def mujoco(pictures: Path | None) -> None:
    """The reach expert's steps, physics included, against MuJoCo's picture alone of their states.

    Mesa takes its threads once a process. MuJoCo runs without and with them, and its better wall
    time and its better CPU time count.
    """
    print_head("Size", "MuJoCo's shadow map and samples")
    spawn = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        workers = [
            stack.enter_context(ProcessPoolExecutor(1, spawn, use_threads, (count,)))
            for count in (0, len(os.sched_getaffinity(0)))
        ]
        for size, lean_px in LEAN_SHADOW_PX.items():
            # The last are its own settings, which are slow enough to need few frames.
            frames = {(lean_px, 0): 30, (1024, 0): 10, (4096, 4): 2}
            env = gymnasium.make("TritonXArmReach-v0", image_size=size)
            cell, ours = env.unwrapped, []
            theirs: dict[Quality, list[list[np.ndarray]]] = {quality: [] for quality in frames}
            next(steps := episodes(env, act=cell.expert_action))
            for _ in range(TURNS):
                turn = [(ms, cell.current_state()) for ms in itertools.islice(steps, 30)]
                ours += [ms for ms, _ in turn]
                poses = np.concatenate([cell.rig.poses(state) for _, state in turn])
                for quality, count in frames.items():
                    job = mujoco_turn, size, quality, poses[-count:]
                    times, drawn = zip(*(w.submit(*job).result() for w in workers), strict=True)
                    theirs[quality].append(list(times))
                    if pictures:
                        write_picture(pictures / f"{size[0]}-mujoco-{quality[0]}.png", drawn[0])
            if pictures:
                write_picture(pictures / f"{size[0]}-ours.png", cell.image())
            for (shadow_px, samples), times in theirs.items():
                name = f"{size[0]}×{size[1]} | {shadow_px}, {samples or 1}"
                print_row(name, np.mean(ours, 0), np.mean(times, 0).min(0))


def compare(name: str, ours: Steps, theirs: Steps) -> None:
    """Means count the slow steps of contact in full."""
    next(ours), next(theirs)
    turns = [
        (list(itertools.islice(ours, 30)), list(itertools.islice(theirs, 4))) for _ in range(TURNS)
    ]
    print_row(name, *(np.mean(each, (0, 1)) for each in zip(*turns, strict=True)))


def made(env_id: str, **options: int) -> gymnasium.Env:
    with silenced():  # or panda-gym prints its arguments into the table
        return gymnasium.make(env_id, **options)


def others(_: Path | None) -> None:
    """Whole steps, physics included, against other environments' own step and picture."""

    def panda_gym(env_id: str, size: Size = (128, 128)) -> Steps:
        env = made(env_id, render_width=size[0], render_height=size[1])
        return episodes(env, env.render)

    def wrapped(env_id: str, rig: sim2real_env.Rig) -> Steps:
        return episodes(sim2real_env.TranslateObservation(made(env_id), painted_at_random(rig)))

    print_head("Environment, at 128×128 unless it says")
    for ours, theirs, size in (
        ("TritonXArmReach-v0", "PandaReach-v3", (128, 128)),
        ("TritonXArmReach-v0", "PandaReach-v3", (640, 480)),
        ("TritonXArmPickPlace-v0", "PandaPickAndPlace-v3", (128, 128)),
    ):
        env = gymnasium.make(ours, image_size=size)
        compare(
            f"{ours} and panda-gym's {theirs}" + f", {size[0]}×{size[1]}" * (size[0] > 128),
            episodes(env, act=env.unwrapped.expert_action),
            panda_gym(f"panda_gym:{theirs}", size),
        )
    for name, env_id in PUBLIC_ENVS.items():
        env = made(env_id)
        with tempfile.TemporaryDirectory() as folder:
            rig = sim2real_env.load_rig(sim2real_env.init_rig_from_env(f"{folder}/rig.yaml", env))
        lens = np.array([[120, 0, 63.5], [0, 120, 63.5], [0, 0, 1]])
        square = rig.with_camera(replace(rig.camera, size=(128, 128), matrix=lens))
        steps = wrapped(env_id, square)  # none of its picture is padding
        if env_id.startswith("panda_gym"):
            compare(f"Wrapped {name}, init's 4:3 camera", wrapped(env_id, rig), panda_gym(env_id))
            compare(f"Wrapped {name}, a square camera", steps, panda_gym(env_id))
            continue
        for label, shadow_px, samples in (("its own settings", 4096, 4), ("lean", 512, 0)):
            env = gymnasium.make(env_id)
            quality = env.unwrapped.model.vis.quality
            quality.shadowsize, quality.offsamples = shadow_px, samples
            picture = own_view(env, square, (128, 128)).frame
            compare(f"Wrapped {name}, {label}", steps, episodes(env, picture))


if __name__ == "__main__":
    tables = {"mujoco": mujoco, "others": others}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"{' or '.join(tables)}; by default both")
    parser.add_argument("--pictures", type=Path, help="a folder for MuJoCo's pictures and ours")
    given = parser.parse_args()
    print("Mean milliseconds a step.")
    for name in given.tables or tables:
        tables[name](given.pictures)
