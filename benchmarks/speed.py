"""Frames and steps, ours beside the peers', on the same scenes and sizes in one run. For Linux.

python -m benchmarks.speed [grid] [vector] [memory]
"""

import itertools
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import gymnasium
import numpy as np

import sim2real_env
from harness.cells import cell_with, painted_at_random, random_states
from harness.peers import BulletCamera, Pyrender

ENV = "sim2real_env:TritonXArmReach-v0"
SIZES = [(128, 128), (640, 480)]


def timed(
    call: Callable[[], object], before: Callable[[], object] = bool, seconds: float = 0.8
) -> np.ndarray:
    """The quartiles of one call, in milliseconds."""
    times: list[float] = []
    while len(times) < 8 or sum(times[3:]) < seconds:
        before()
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return 1000 * np.percentile(times[3:], [25, 50, 75])


def shown(quartiles: np.ndarray) -> str:
    return f"{quartiles[1]:.2f} ±{(quartiles[2] - quartiles[0]) / 2:.2f}"


def pyrender_times(path: Path, size: tuple[int, int]) -> np.ndarray:
    rig = sim2real_env.load_rig(path)
    peer, poses = Pyrender(rig, size), itertools.cycle(rig.poses(random_states(rig, 20)))
    return timed(lambda: peer(next(poses)))


def generator_times(size: tuple[int, int]) -> np.ndarray:
    import torch

    from sim2real_env.baselines.methods.triton_paper import Generator

    generator = Generator(sim2real_env.Unpaired(width=64), 14, baked=True).eval()
    with torch.inference_mode():
        return timed(lambda: generator(torch.rand(1, 3, size[1], size[0])))


def step_times(env: gymnasium.Env) -> np.ndarray:
    """Of the expert's episodes."""
    action, over = None, True

    def prepare() -> None:
        nonlocal action
        if over:
            env.reset()
        action = env.unwrapped.expert_action()

    def step() -> None:
        nonlocal over
        over = any(env.step(action)[2:4])

    return timed(step, prepare)


def row(path: Path, size: tuple[int, int], others: ProcessPoolExecutor) -> list[np.ndarray]:
    rig = sim2real_env.load_rig(path)
    poses = itertools.cycle(rig.poses(random_states(rig, 20)))
    peer, renderer = BulletCamera(rig, size, path.parent), sim2real_env.Renderer(rig, size)
    bullet = timed(peer, lambda: peer.place(next(poses)))
    pyrender = others.submit(pyrender_times, path, size).result()
    uvl = timed(lambda: renderer.scenes(next(poses)[None]))
    with gymnasium.make(ENV, translator=painted_at_random(rig), image_size=size) as env:
        env.reset(seed=0)
        return [bullet, pyrender, uvl, step_times(env)]


def grid() -> None:
    print("| Size | Objects | getCameraImage | pyrender | Our scene | Our whole step |")
    print("|---" * 6 + "|")
    # The peers keep Mesa's and torch's default threads, in a process that ours has not touched.
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, spawn) as others:
        for size, count in itertools.product(SIZES, (5, 20)):
            cells = map(shown, row(cell_with(count, Path(folder)), size, others))
            print(f"| {size[0]}×{size[1]} | {count} | {' | '.join(cells)} |", flush=True)
        generator = others.submit(generator_times, SIZES[0]).result()
    print(f"TRITON's generator alone, at its published width and 128×128: {shown(generator)}")


def vector() -> None:
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import SubprocVecEnv

    rng = np.random.default_rng(0)
    for size in SIZES:
        times = []
        for envs in (
            lambda size=size: sim2real_env.make_sb3_vec(ENV, 16, 0, image_size=size),
            lambda size=size: make_vec_env(
                ENV, 16, 0, vec_env_cls=SubprocVecEnv, env_kwargs={"image_size": size}
            ),
        ):
            envs = envs()
            envs.reset()
            times.append(timed(lambda envs=envs: envs.step(rng.uniform(-1, 1, (16, 3))), seconds=2))
            envs.close()
        native, workers = times
        ratio = workers[1] / native[1]
        print(
            f"16 at {size[0]}×{size[1]}: native {shown(native)}, "
            f"SubprocVecEnv {shown(workers)}, {ratio:.2f}×"
        )


def megabytes(process: int | str = "self") -> int:
    """The proportional set size, which counts a shared page once, with the process's children."""
    folder = Path("/proc", str(process))
    own = int((folder / "smaps_rollup").read_text().partition("Pss:")[2].split()[0]) >> 10
    children = " ".join(each.read_text() for each in folder.glob("task/*/children"))
    return own + sum(map(megabytes, children.split()))


def vector_megabytes(name: str) -> int:
    """Of 64 environments and one helper, as on two cores, after 40 of the expert's steps."""
    envs = gymnasium.make_vec(name, 64, helpers=1)
    envs.reset(seed=0)
    for _ in range(40):
        envs.step(envs.expert_action())
    return megabytes()


def memory() -> None:
    for name in (ENV, "sim2real_env:TritonXArmPickPlace-v0"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            print(f"MB for 64 of {name}: {fresh.submit(vector_megabytes, name).result()}")
    sizes = []
    with gymnasium.make(ENV) as env:
        env.reset(seed=0)
        for step in range(21_001):
            if any(env.step(env.action_space.sample())[2:4]):
                env.reset()
            sizes += [megabytes()] if step % 10_000 == 1000 else []
    print("MB after 1,000, 11,000 and 21,000 steps:", sizes)
    sizes = []
    for cycle in range(50):
        with gymnasium.make(ENV) as env:
            env.reset()
        sizes += [megabytes()] if cycle % 10 == 9 else []
    print("MB over 50 make/close cycles:", sizes)


if __name__ == "__main__":
    print("Milliseconds: the median, and half the distance between the quartiles.")
    for name in sys.argv[1:] or ("grid", "vector", "memory"):
        {"grid": grid, "vector": vector, "memory": memory}[name]()
