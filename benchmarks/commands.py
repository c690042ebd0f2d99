"""Start-up, and each command from the shell: seconds and peak memory. For Linux.

python -m benchmarks.commands [start] [each] [scaling]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import sim2real_env
from harness.cells import POSE, REACH
from sim2real_env.photos import read_photo, write_picture
from sim2real_env.rig.camera import resize
from sim2real_env.rig.editing import write_camera

CLI = ["-m", "sim2real_env.cli"]


def measure(name: str, *arguments: object, repeats: int = 1) -> None:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        times.append(time.perf_counter() - started)
        if status:
            sys.exit(f"{name} failed")
    spread = f" ±{np.ptp(times) / 2:.2f}" if repeats > 1 else ""
    print(f"| {name} | {np.median(times):.2f}{spread} | {usage.ru_maxrss >> 10} |", flush=True)


def start(work: Path) -> None:
    measure("`import sim2real_env`", "-c", "import sim2real_env", repeats=5)
    measure("`--help`", *CLI, "--help", repeats=5)
    first_frame = "import gymnasium; gymnasium.make('sim2real_env:TritonXArmReach-v0').reset()"
    measure("`make` to first frame", "-c", first_frame, repeats=5)


def each(work: Path) -> None:
    rig, translator, policy = (
        REACH / "rig.yaml",
        REACH / "translator.safetensors",
        sim2real_env.shipped("policies/reach.safetensors"),
    )
    fitted, log, val = (
        ["--translator", translator],
        ["--states", REACH / "joints.csv"],
        ["--states", REACH / "val.csv"],
    )
    commands = {
        "`demo`": ["demo"],
        "`init`": ["init"],
        "`render --translator`, 30 rows": ["render", rig, *val, *fitted],
        "`render --exr`, 30 rows": ["render", rig, *val, *fitted, "--exr"],
        "`translate`, 30 scenes": ["translate", translator, work / "3"],
        "`predict`, 120 photos": ["predict", policy, REACH / "train"],
        "`locate`, 120 photos": ["locate", rig, REACH / "train", *fitted, *log],
        "`report`, 30 photos": ["report", rig, REACH / "val", *fitted, *val, "--policy", policy],
        "`train`, 200 steps": ["train", rig, *fitted, "--task", "reach", "--steps", 200],
    }
    for index, (name, arguments) in enumerate(commands.items()):
        measure(name, *CLI, *arguments, *["--out"] * (name != "`init`"), work / str(index))


def scaling(work: Path) -> None:
    """`fit` with a joint log, on copies of the same photos."""
    rig = sim2real_env.load_rig(POSE / "rig.yaml")
    table = sim2real_env.read_table(POSE / "joints.csv", rig)
    for count, size in ((120, (320, 240)), (1200, (320, 240)), (120, (4000, 3000))):
        folder, camera = work / f"{count}-{size[0]}", rig.camera.resized(size)
        rows = np.arange(count) % len(table.photos)
        for index, row in enumerate(rows):
            write_picture(
                folder / f"{index}.jpg",
                resize(read_photo(POSE / "train" / table.photos[row]), size),
            )
        sim2real_env.write_table(
            work / "log.csv", rig, [f"{i}.jpg" for i in range(count)], table.states.joints[rows]
        )
        write_camera(
            POSE / "rig.yaml", work / "rig.yaml", {"size": np.array(size), "matrix": camera.matrix}
        )
        options = ["--states", work / "log.csv", "--out", folder / "translator"]
        measure(
            f"`fit`, {count} photos of {size[0]}×{size[1]}",
            *CLI,
            "fit",
            work / "rig.yaml",
            folder,
            *options,
        )


if __name__ == "__main__":
    print("| What | Seconds | Peak MB |\n|---|---|---|")
    for part in sys.argv[1:] or ("start", "each", "scaling"):
        with tempfile.TemporaryDirectory() as scratch:
            {"start": start, "each": each, "scaling": scaling}[part](Path(scratch))
