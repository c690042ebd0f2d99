"""The GPU figures in docs/results.md. It needs CUDA, and no PyBullet.

python -m benchmarks.gpu [frames] [paper]
"""

import contextlib
import sys
import time
from unittest import mock

import numpy as np
import torch

import sim2real_env
from harness.cells import random_states
from sim2real_env.baselines.methods import METHODS, base
from sim2real_env.render import context


def frames() -> None:
    """Translated 128² frames a second, from states to a uint8 array in host memory."""
    translator = sim2real_env.load_translator(
        sim2real_env.shipped("assets/reach/translator.safetensors")
    )
    camera = translator.camera((128, 128))
    for count in (1, 16, 256, 1024, 4096):
        states, rates = random_states(translator.rig, count), []
        for _ in range(12):
            started = time.perf_counter()
            camera(states)
            rates.append(count / (time.perf_counter() - started))
        low, middle, high = np.percentile(rates[2:], [25, 50, 75])
        print(
            f"batch {count}: {middle:,.0f} frames/s (quartiles {low:,.0f} to {high:,.0f})",
            flush=True,
        )


def paper() -> None:
    """Steps a second at the paper's width, batch and crop, against plain eager float32."""
    rng = np.random.default_rng(0)
    scenes = [
        np.dstack([rng.random((568, 812, 2)), rng.integers(4, size=(568, 812))]).astype(np.float32)
    ]
    photos = [rng.integers(256, size=(568, 812, 3), dtype=np.uint8)]
    rates = {}
    for plain in (True, False):
        with contextlib.ExitStack() as stack:
            if plain:
                stack.enter_context(
                    mock.patch.object(base, "half_precision", lambda _: contextlib.nullcontext())
                )
                stack.enter_context(mock.patch.object(base, "accelerated", lambda model: model))
            job = METHODS["triton-paper"](sim2real_env.Unpaired(width=64), 4, scenes, photos)
            for steps in (6, 20):
                torch.cuda.synchronize()
                started = time.perf_counter()
                for _ in range(steps):
                    job.step(0.9, rng)
                torch.cuda.synchronize()
                print(f"  {steps} steps in {time.perf_counter() - started:.1f} s", flush=True)
            rates[plain] = steps / (time.perf_counter() - started)
    print(
        f"plain {rates[True]:.2f} steps/s, ours {rates[False]:.2f}",
        f"{rates[False] / rates[True]:.2f}×",
    )


if __name__ == "__main__":
    print(torch.cuda.get_device_name(), "|", context.device_name())
    for name in sys.argv[1:] or ("frames", "paper"):
        {"frames": frames, "paper": paper}[name]()
