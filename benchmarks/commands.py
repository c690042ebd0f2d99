"""Each feature on a small input and a large one, from the shell and from Python. For Linux.

    python -m benchmarks.commands [PART ...]

Times are of the CPU, with start-up, unless a row says otherwise. Memory is a process's peak.
The part `scaling` takes many minutes, and runs only when it is named.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import sim2real_env
from benchmarks import calls
from benchmarks.calls import Row
from harness.cells import POSE, REACH
from harness.peers import PUBLIC_ENVS
from sim2real_env.drawing import VideoFile
from sim2real_env.photos import read_photo, write_picture
from sim2real_env.rig.camera import Size, resize
from sim2real_env.rig.editing import write_camera

RIG, FITTED = REACH / "rig.yaml", ("--translator", REACH / "translator.safetensors")
POLICY = sim2real_env.shipped("policies/reach.safetensors")
PHONE = (4000, 3000)
# A process's peak memory starts from its parent's, so the parent must be a small one.
LAUNCHER = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"{used.ru_utime + used.ru_stime:.1f} s, {used.ru_maxrss >> 10} MB")
sys.exit(status)
"""


def python(*arguments: object) -> str:
    """`report` exits with 1 on too few photos for a verdict, but still writes its page."""
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(
        [sys.executable, "-c", LAUNCHER, *command], capture_output=True, text=True
    )
    if done.returncode and not (command[-1].endswith(".html") and Path(command[-1]).exists()):
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stdout.strip()


def cli(*arguments: object) -> str:
    return python("-m", "sim2real_env.cli", *arguments)


def copies(source: Path, names: list[str], folder: Path, size: Size) -> Path:
    """Those photos at that size, numbered from 0."""
    for index, name in enumerate(names):
        write_picture(folder / f"{index}.jpg", resize(read_photo(source / name), size))
    return folder


def start(work: Path) -> Iterator[Row]:
    def first_frame(task: str) -> str:
        name = f"sim2real_env:TritonXArm{task}-v0"
        return python("-c", f"import gymnasium; gymnasium.make('{name}').reset()")

    first_frame("PickPlace")  # fills the caches on disk
    imported = python("-c", "import sim2real_env")
    yield "Start-up", f"`import`: {imported}", f"`--help`: {cli('--help')}"
    reach, pick = first_frame("Reach"), first_frame("PickPlace")
    yield "`make` to the first frame", f"reach: {reach}", f"pick-and-place: {pick}"
    cells = [
        f"{PUBLIC_ENVS[name]}: {cli('init', work / f'{name}.yaml', '--env', PUBLIC_ENVS[name])}"
        for name in ("pusher", "stack")
    ]
    yield "`init --env`", *cells


def photos(work: Path) -> Iterator[Row]:
    table = sim2real_env.read_table(REACH / "val.csv", rig := sim2real_env.load_rig(RIG))
    inputs = {}
    for count, size in ((5, rig.camera.size), (20, PHONE)):
        folder = copies(REACH / "val", table.photos[:count], work / str(count), size)
        names, log = [f"{index}.jpg" for index in range(count)], work / f"{count}.log.csv"
        sim2real_env.write_table(log, rig, names, table.states.joints[:count])
        inputs[f"{count} photos of {size[0]}×{size[1]}"] = folder, log
    for name, before, after in (
        ("predict", [POLICY], []),
        ("locate", [RIG], FITTED),
        ("realign", [POLICY], []),
        ("report", [RIG], [*FITTED, "--policy", POLICY]),
    ):
        cells = []
        for label, (folder, log) in inputs.items():
            out = work / f"{name}{folder.name}.{'html' if name == 'report' else 'out'}"
            cells.append(
                f"{label}: {cli(name, *before, folder, *after, '--states', log, '--out', out)}"
            )
        yield f"`{name}`", *cells


def videos(work: Path) -> Iterator[Row]:
    """One object slides along, under a parked arm."""
    translator, cells = sim2real_env.load_translator(FITTED[1]), []
    scene = sim2real_env.read_table(REACH / "val.csv", translator.rig).states[0]
    for count, size in ((5, (320, 240)), (100, (1920, 1440))):
        states = translator.rig.states(objects=np.repeat(scene.planar, count, 0))
        states.positions[:, 0, 1] += 0.0005 * np.arange(count)
        with VideoFile(path := work / f"{count}.mp4", 10) as film:
            for frame in translator.camera()(states):
                film.write(resize(frame, size))
        took = cli("track", RIG, path, *FITTED, "--out", work / f"{count}.csv")
        cells.append(f"{count} frames of {size[0]}×{size[1]}: {took}")
    yield "`track`", *cells


def record(work: Path) -> Iterator[Row]:
    def cell(kind: str, task: str, episodes: int, size: str) -> str:
        options = ["--episodes", episodes, "--image-size", size, "--format", kind]
        took = cli("record", task, *options, "--out", work / f"{kind}{task}{size}")
        return f"{episodes} of {size.replace('x', '×')}: {took}"

    for kind in ("lerobot", "minari"):
        for task, episodes, size in (("pick-place", 8, "640x480"), ("reach", 200, "64x64")):
            small, large = cell(kind, task, 1, "128x128"), cell(kind, task, episodes, size)
            yield f"`record {task} --format {kind}`, episodes", small, large


def clone(work: Path) -> Iterator[Row]:
    cells = []
    for steps, side in ((1, 64), (30, 256)):
        options = ["--steps", steps, "--image-size", side, "--episodes", 0]
        took = cli("clone", "pick-place", *options, "--out", work / str(side))
        cells.append(f"{steps} at {side}²: {took}")
    yield "`clone`, steps", *cells


def scaling(work: Path) -> Iterator[Row]:
    """`fit` with a joint log, on copies of the same photos."""
    rig, cells = sim2real_env.load_rig(POSE / "rig.yaml"), []
    table = sim2real_env.read_table(POSE / "joints.csv", rig)
    for count, size in ((120, (320, 240)), (1200, (320, 240)), (120, PHONE)):
        rows, camera = np.arange(count) % len(table.photos), rig.camera.resized(size)
        names = [table.photos[row] for row in rows]
        folder = copies(POSE / "train", names, work / f"{count}-{size[0]}", size)
        sim2real_env.write_table(
            work / "log.csv", rig, [f"{i}.jpg" for i in range(count)], table.states.joints[rows]
        )
        write_camera(
            POSE / "rig.yaml", work / "rig.yaml", {"size": np.array(size), "matrix": camera.matrix}
        )
        options = ["--states", work / "log.csv", "--out", folder / "translator"]
        took = cli("fit", work / "rig.yaml", folder, *options)
        cells.append(f"{count} photos of {size[0]}×{size[1]}: {took}")
    for large in cells[1:]:
        yield "`fit` with a joint log", cells[0], large


def main() -> None:
    usual = {part.__name__: part for part in (start, photos, videos, record, clone, *calls.PARTS)}
    parts = usual | {"scaling": scaling}
    if unknown := set(sys.argv[1:]) - set(parts):
        sys.exit(f"The parts are {', '.join(parts)}, not {min(unknown)}.")
    table = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # PyBullet and the xArm's SDK print as they start
    print("| What | Small | Large |\n|---|---|---|", file=table)
    for name in sys.argv[1:] or usual:
        with tempfile.TemporaryDirectory() as scratch:
            for row in parts[name](Path(scratch)):
                print(f"| {' | '.join(row)} |", file=table)


if __name__ == "__main__":
    main()
