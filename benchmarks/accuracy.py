"""The accuracy figures in docs/results.md, through the command line with default settings.

    SIM2REAL_DATA=DIR python benchmarks/accuracy.py WORK [JOB ...]

DIR holds the data sets, with score.py beside it. What is already in the folder WORK is not made
again. `real_panda` needs WORK/real_panda.yaml, a copy of its rig with the board added as a tool.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import sim2real_env
from sim2real_env.rig.camera import pose_distance
from sim2real_env.rig.editing import write_camera

DATA = Path(os.environ["SIM2REAL_DATA"]).resolve()
WORK = Path(sys.argv[1])


def rig(name: str) -> Path:
    return WORK / "real_panda.yaml" if name == "real_panda" else DATA / name / "rig.yaml"


def make(out: str, *arguments: object) -> Path:
    """Run a command unless its output exists, and report its time and peak memory."""
    if not (WORK / out).exists():
        command = [
            sys.executable,
            "-m",
            "sim2real_env.cli",
            *map(str, arguments),
            "--out",
            WORK / out,
        ]
        started, process = time.monotonic(), subprocess.Popen(command, stdout=sys.stderr)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{out} failed")
        say(out, {"seconds": round(time.monotonic() - started), "megabytes": usage.ru_maxrss >> 10})
    return WORK / out


def say(what: str, figures: dict[str, float]) -> None:
    print(
        what, json.dumps({key: float(f"{value:.4g}") for key, value in figures.items()}), flush=True
    )


def score(kind: str, name: str, result: Path) -> None:
    command = [sys.executable, DATA.parent / "score.py", kind, DATA / name / "val", result]
    say(result.name, json.loads(subprocess.check_output(command)))


def fit(name: str, log: bool = False, seed: int = 0, first: int | None = None) -> Path:
    photos = DATA / name / "train"
    if first:
        (WORK / f"{name}-{first}").mkdir(exist_ok=True)
        for photo in sorted(photos.iterdir())[:first]:
            shutil.copyfile(photo, WORK / f"{name}-{first}" / photo.name)
        photos = WORK / f"{name}-{first}"
    states = ["--states", DATA / name / "train.csv"] if log else []
    out = f"{name}{'-log' * log}{f'-first{first}' if first else ''}-seed{seed}"
    return make(out, "fit", rig(name), photos, *states, "--seed", seed)


def labels() -> None:
    for name in ("arm", "objects", "real_xarm7"):
        states = DATA / name / "val.csv"
        score(
            "labels",
            name,
            make(f"{name}.labels", "render", rig(name), "--states", states, "--labels"),
        )


def frames(name: str, translator: Path | None = None, states: Path | None = None) -> None:
    translator, states = translator or fit(name, log=True), states or DATA / name / "val.csv"
    options = ["--states", states, "--translator", translator]
    score("frames", name, make(f"{translator.name}.frames", "render", rig(name), *options))


def locate(seed: int) -> None:
    translator = fit("objects", seed=seed)
    options = [DATA / "objects/val", "--translator", translator]
    located = make(f"{translator.name}.located.csv", "locate", rig("objects"), *options)
    score("states", "objects", located)
    frames("objects", translator, located)


def policy(name: str, *options: str, log: bool = True, first: int | None = None) -> None:
    translator = fit(name, log and name != "objects", first=first)
    task = ["--task", "reach" if name == "objects" else "pose", "--translator", translator]
    out = f"{translator.name}.{options[-1] if options else 'translated'}"
    cloned = make(out, "train", rig(name), *task, *options)
    score("states", name, make(f"{out}.csv", "predict", cloned, DATA / name / "val"))


def calibration(name: str, masks: bool) -> None:
    """Markerless pose, from a start 10 cm and 10° off in random directions."""
    true = sim2real_env.load_rig(rig(name)).camera.camera_to_base
    shift, turn = (v / np.linalg.norm(v) for v in np.random.default_rng(0).normal(size=(2, 3)))
    pose = true.copy()
    pose[:3, 3] += 0.1 * shift
    pose[:3, :3] = cv2.Rodrigues(np.radians(10) * turn)[0] @ pose[:3, :3]
    write_camera(rig(name), start := WORK / f"{name}-off.yaml", {"pose": pose})
    options = [
        "--states",
        DATA / name / "train.csv",
        *["--masks", DATA / name / "train_masks"] * masks,
    ]
    found = make(
        f"{name}{'-masks' * masks}.yaml",
        "calibrate",
        "pose",
        start,
        DATA / name / "train",
        *options,
    )
    metres, radians = pose_distance(true, sim2real_env.load_rig(found).camera.camera_to_base)
    say(found.name, {"mm": 1000 * metres, "degrees": np.degrees(radians)})
    states = ["--states", DATA / name / "val.csv"]
    score("labels", name, make(f"{found.stem}.outlines", "render", found, *states, "--labels"))


JOBS = {
    "arm-calibration": partial(calibration, "arm", masks=False),
    "real_xarm7-calibration": partial(calibration, "real_xarm7", masks=False),
    "real_xarm7-masks": partial(calibration, "real_xarm7", masks=True),
    "labels": labels,
    **{f"{name}-frames": partial(frames, name) for name in ("arm", "real_xarm7", "real_panda")},
    **{f"objects-locate-{seed}": partial(locate, seed) for seed in range(5)},
    **{
        f"{name}-{variant}": partial(policy, name, *options)
        for name in ("arm", "objects", "real_panda")
        for variant, options in {
            "policy": (),
            "randomised": ("--look", "randomised"),
            "plain": ("--look", "plain"),
            "paper": ("--architecture", "paper"),
        }.items()
    },
    "objects-first-40": partial(policy, "objects", first=40),
    "arm-no-log": partial(policy, "arm", log=False),
}

if __name__ == "__main__":
    WORK.mkdir(parents=True, exist_ok=True)
    for job in sys.argv[2:] or JOBS:
        JOBS[job]()
