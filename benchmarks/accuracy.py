"""The accuracy figures in docs/results.md, through the command line with default settings.

    SIM2REAL_DATA=DIR python -m benchmarks.accuracy WORK [JOB ...]

DIR holds the data sets, with score.py beside it. What is already in the folder WORK is not made
again. WORK/NAME.yaml replaces a set's rig: `real_panda` needs the board added as a tool, and `lab`
and `messy` the colour hints that `fit` asks for. `messy` is WORK/messy, which is made by
`python -m benchmarks.messy_cell`.
"""

import json
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import sim2real_env
from benchmarks.work import Work
from harness import edits
from sim2real_env.perception.verification import CONFIDENT
from sim2real_env.photos import read_photo
from sim2real_env.rig.camera import pose_distance
from sim2real_env.rig.editing import write_camera

DATA = Path(os.environ["SIM2REAL_DATA"]).resolve()
WORK = Path(sys.argv[1])
EDITED = 60


def folder(name: str) -> Path:
    return (WORK if name == "messy" else DATA) / name


def rig(name: str) -> Path:
    edited = WORK / f"{name}.yaml"
    return edited if edited.exists() else folder(name) / "rig.yaml"


def say(what: str, figures: dict[str, float]) -> None:
    print(
        what, json.dumps({key: float(f"{value:.4g}") for key, value in figures.items()}), flush=True
    )


work = Work(WORK, say)
make = work.make


def score(kind: str, name: str, result: Path, split: str = "val") -> None:
    command = [sys.executable, DATA.parent / "score.py", kind, folder(name) / split, result]
    say(result.name, json.loads(subprocess.check_output(command)))


def fit(name: str, log: bool = False, seed: int = 0, first: int | None = None) -> Path:
    photos = folder(name) / "train"
    if first:
        (WORK / f"{name}-{first}").mkdir(exist_ok=True)
        for photo in sorted(photos.iterdir())[:first]:
            shutil.copyfile(photo, WORK / f"{name}-{first}" / photo.name)
        photos = WORK / f"{name}-{first}"
    states = [] if log else ["--no-log"]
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
    translator, states = translator or fit(name, log=True), states or folder(name) / "val.csv"
    options = ["--states", states, "--translator", translator]
    score("frames", name, make(f"{translator.name}.frames", "render", rig(name), *options))


def locate(name: str, seed: int = 0) -> None:
    translator = fit(name, seed=seed)
    options = [rig(name), "--translator", translator]
    located = make(
        f"{translator.name}.located.csv", "locate", *options, folder(name) / "val", "--no-log"
    )
    score("states", name, located)
    if (folder(name) / "val_masks").exists():
        frames(name, translator, located)
        drawn = make(
            f"{translator.name}.labels", "render", *options, "--states", located, "--labels"
        )
        score("labels", name, drawn)


def clone(
    name: str, *options: str, log: bool = True, seed: int = 0, first: int | None = None
) -> Path:
    reaches = bool(sim2real_env.load_rig(rig(name)).objects)
    translator = fit(name, log and not reaches, seed, first)
    task = ["--task", "reach" if reaches else "pose", "--translator", translator, "--seed", seed]
    out = f"{translator.name}.{options[-1] if options else 'translated'}"
    return make(out, "train", rig(name), *task, *options)


def policy(
    name: str, *options: str, log: bool = True, seed: int = 0, first: int | None = None
) -> None:
    cloned = clone(name, *options, log=log, seed=seed, first=first)
    # No log is read, since the table beside these photos holds the answers.
    for split, _, table in work.predictions(cloned, folder(name), "--no-log"):
        score("states", name, table, split)


def edited(name: str) -> None:
    """One object in each photo is replaced, lifted or covered, or the channels are swapped."""
    cloned = sim2real_env.load_policy(clone(name))
    cell, table = cloned.rig, sim2real_env.read_table(folder(name) / "val.csv", cloned.rig)
    for edit in edits.OBJECT_EDITS:
        outcomes = []
        for trial in range(EDITED):
            row, k = (
                trial % len(table.photos),
                (trial + trial // len(table.photos)) % len(cell.objects),
            )
            photo = read_photo(folder(name) / "val" / table.photos[row])
            photo, true = edit(cell, cloned.estimator.backdrop, photo, table.states[row], k)
            estimate = cloned.estimate(photo)
            sure, near = (
                estimate.confidence[k] >= CONFIDENT,
                np.linalg.norm(estimate.state.positions[0, k] - true) < 0.01,
            )
            outcomes.append((sure and near, sure and not near))
        say(
            f"{name} {edit.__name__}",
            dict(zip(("right", "wrong"), np.mean(outcomes, 0), strict=True)),
        )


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
    **{f"{name}-locate": partial(locate, name) for name in ("objects", "lab", "messy")},
    **{f"{name}-edits": partial(edited, name) for name in ("objects", "lab")},
    **{f"lab-seed{seed}": partial(policy, "lab", seed=seed) for seed in (1, 2)},
    **{
        f"{name}-{variant}": partial(policy, name, *options)
        for name in (
            "arm",
            "objects",
            "lab",
            "messy",
            "real_box",
            "real_slide",
            "real_med7",
            "real_panda",
        )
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
