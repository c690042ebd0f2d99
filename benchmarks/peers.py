"""Our whole step beside other simulators' step and picture, in one run.

python -m benchmarks.peers
"""

import itertools
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import gymnasium
import numpy as np

import sim2real_env
from harness.cells import painted_at_random
from harness.peers import PUBLIC_ENVS, own_view


def episodes(
    env: gymnasium.Env, draw: Callable[[], object] = bool, act: Callable[[], object] | None = None
) -> Iterator[float]:
    """The CPU milliseconds of each step and drawing, by default under random actions."""
    env.action_space.seed(0)
    for seed in itertools.count():
        env.reset(seed=seed)
        over = False
        while not over:
            action, started = (act or env.action_space.sample)(), time.process_time()
            over = any(env.step(action)[2:4])
            draw()
            yield 1000 * (time.process_time() - started)


def compare(name: str, ours: Iterator[float], theirs: Iterator[float]) -> None:
    """In turns, so that both meet the same load. Means count the slow steps of contact in full."""
    next(ours), next(theirs)
    turns = [
        (list(itertools.islice(ours, 40)), list(itertools.islice(theirs, 8))) for _ in range(10)
    ]
    mine, other = (np.mean(each) for each in zip(*turns, strict=True))
    print(f"| {name} | {mine:.2f} | {other:.1f} | {other / mine:.1f} |", flush=True)


def peers() -> None:
    """Whole steps at 128², physics included, against other environments' own step and render."""

    def panda_gym(env_id: str) -> Iterator[float]:
        env = gymnasium.make(env_id, render_width=128, render_height=128)
        return episodes(env, env.render)

    def wrapped(env_id: str, rig: sim2real_env.Rig) -> Iterator[float]:
        return episodes(
            sim2real_env.TranslateObservation(gymnasium.make(env_id), painted_at_random(rig))
        )

    print("| Environment | Our step | Their step and render | Ratio |\n" + "|---" * 4 + "|")
    for name, env_id in PUBLIC_ENVS.items():
        with tempfile.TemporaryDirectory() as folder:
            rig = sim2real_env.load_rig(
                sim2real_env.init_rig_from_env(f"{folder}/rig.yaml", env_id)
            )
        lens = np.array([[120, 0, 63.5], [0, 120, 63.5], [0, 0, 1]])
        square = rig.with_camera(replace(rig.camera, size=(128, 128), matrix=lens))
        ours = wrapped(env_id, square)  # none of its picture is padding
        if env_id.startswith("panda_gym"):
            compare(f"{name}, init's 4:3 camera", wrapped(env_id, rig), panda_gym(env_id))
            compare(f"{name}, a square camera", ours, panda_gym(env_id))
            continue
        for label, shadow_px, samples in (("its own settings", 4096, 4), ("lean", 512, 0)):
            env = gymnasium.make(env_id)
            quality = env.unwrapped.model.vis.quality
            quality.shadowsize, quality.offsamples = shadow_px, samples
            compare(
                f"{name}, {label}", ours, episodes(env, own_view(env, square, (128, 128)).frame)
            )
    env = gymnasium.make("TritonXArmPickPlace-v0")
    ours = episodes(env, act=env.unwrapped.expert_action)
    compare("TritonXArmPickPlace-v0", ours, panda_gym(PUBLIC_ENVS["pick-and-place"]))


if __name__ == "__main__":
    peers()
