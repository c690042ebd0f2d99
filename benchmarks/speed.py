"""Frames and steps, ours beside the peers', on the same scenes and sizes in one run. For Linux.

python -m benchmarks.speed [grid] [vector] [memory]
"""

import itertools
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import gymnasium
import numpy as np

import sim2real_env
from harness.cells import REACH, painted_at_random, random_states
from harness.peers import BulletCamera, Pyrender

ENV = "sim2real_env:TritonXArmReach-v0"
SIZES = [(84, 84), (128, 128), (256, 256), (640, 480)]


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


def cell_with(count: int, folder: Path) -> Path:
    """The default rig with `count` objects, whose meshes repeat."""
    names = itertools.cycle(["can", "block", "ball", "bottle", "mug"])
    scale = 0.5 if count > 5 else 1
    lines = [
        f"  o{k}: {{mesh: '{REACH}/meshes/{next(names)}.stl', scale: {scale}}}\n"
        for k in range(count)
    ]
    head, _, tail = (REACH / "rig.yaml").read_text().partition("objects:\n")
    path = folder / f"{count}.yaml"
    path.write_text(f"{head}objects:\n{''.join(lines)}{tail[tail.index('object_area') :]}")
    return path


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


def row(
    path: Path, size: tuple[int, int], others: ProcessPoolExecutor, generator: np.ndarray
) -> list[str]:
    rig = sim2real_env.load_rig(path)
    poses = itertools.cycle(rig.poses(random_states(rig, 20)))
    peer, renderer = BulletCamera(rig, size, path.parent), sim2real_env.Renderer(rig, size)
    bullet = timed(peer, lambda: peer.place(next(poses)))
    pyrender = others.submit(pyrender_times, path, size).result()
    uvl = timed(lambda: renderer.scenes(next(poses)[None]))
    with gymnasium.make(ENV, translator=painted_at_random(rig), image_size=size) as env:
        env.reset(seed=0)
        reset, step = timed(env.reset), step_times(env)
    ratios = [
        bullet[1] / uvl[1],
        pyrender[1] / uvl[1],
        bullet[1] / step[1],
        (bullet[1] + generator[1]) / step[1],
    ]
    return [
        *map(shown, (bullet, pyrender, generator, uvl, reset, step)),
        *(f"{ratio:.1f}" for ratio in ratios),
    ]


def grid() -> None:
    print(
        "| Size | Objects | getCameraImage | pyrender | Generator | UVL | reset | step "
        "| getCameraImage / UVL | pyrender / UVL | getCameraImage / step | With generator / step |"
    )
    print("|---" * 12 + "|")
    # The peers keep Mesa's and torch's default threads, in a process that ours has not touched.
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, spawn) as others:
        for size in SIZES:
            generator = others.submit(generator_times, size).result()
            for count in (1, 5, 20):
                cells = row(cell_with(count, Path(folder)), size, others, generator)
                print(f"| {size[0]}×{size[1]} | {count} | {' | '.join(cells)} |", flush=True)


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


def resident_megabytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() >> 20


def memory() -> None:
    sizes = []
    with gymnasium.make(ENV) as env:
        env.reset(seed=0)
        for step in range(100_001):
            if any(env.step(env.action_space.sample())[2:4]):
                env.reset()
            sizes += [resident_megabytes()] if step % 25_000 == 1000 or step == 100_000 else []
    print("MB over 100k steps:", sizes)
    sizes = []
    for cycle in range(50):
        with gymnasium.make(ENV) as env:
            env.reset()
        sizes += [resident_megabytes()] if cycle % 10 == 9 else []
    print("MB over 50 make/close cycles:", sizes)


if __name__ == "__main__":
    print("Milliseconds: the median, and half the distance between the quartiles.")
    for name in sys.argv[1:] or ("grid", "vector", "memory"):
        {"grid": grid, "vector": vector, "memory": memory}[name]()
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB")
