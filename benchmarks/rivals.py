"""The table of rival translators in docs/comparison.md.

    SIM2REAL_DATA=DIR python -m benchmarks.rivals WORK [ROW ...] [--fit 20] [--clone 8]

Each row fits a method, clones the same policy on it, and is saved in WORK. Saved rows and stages
are not made again, so the run can be spread out, or shared between processes by naming rows.
Budgets are minutes of processor time, summed over cores: other jobs do not change what a row gets.
"""

import argparse
import json
import os
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL.ImageColor import getrgb
from scipy.optimize import linear_sum_assignment

import sim2real_env
from benchmarks import likeness
from sim2real_env import Unpaired
from sim2real_env.files import atomic
from sim2real_env.perception.frame_sources import Painted
from sim2real_env.photos import Photos, contact_sheet, write_picture
from sim2real_env.policies.scoring import errors_against
from sim2real_env.translate.backdrop import median_backdrop

SIZE = (160, 120)
# Rough colours, model-labelled from a training photo. Without them the plain render, which CASNet
# reads too, would have arbitrary ones.
HINTS = {
    "can": "navy",
    "cube": "darkkhaki",
    "apple": "firebrick",
    "pepper": "green",
    "duck": "gold",
}


@dataclass(frozen=True)
class Row:
    title: str
    method: Unpaired | str  # or "self-pairing", or a look that needs no fitting
    data: str = "objects"
    log: bool = False
    longer: int = 1  # a factor on the fitting budget


def _unpaired(name: str, rate: float, ablation: Any = "none") -> Unpaired:
    """Runs this short want higher rates than the published schedules do."""
    return Unpaired(name, 16, SIZE[1], rate, ablation)


ROWS = {
    "plain": Row("Plain", "plain"),
    "randomised": Row("Randomised", "randomised"),
    "cyclegan": Row("CycleGAN", _unpaired("cyclegan", 2)),
    "cut": Row("CUT", _unpaired("cut", 2)),
    "casnet": Row("CASNet", _unpaired("casnet", 1)),
    "triton": Row("TRITON as published", _unpaired("triton-paper", 5)),
    **{
        f"triton-{name}": Row(f"TRITON, `{name}`", _unpaired("triton-paper", 5, name))
        for name in ("no-consistency", "no-texture", "raster-texture")
    },
    "ours": Row("**Ours**", "self-pairing"),
    "longer": Row("CASNet, three times the budget", _unpaired("casnet", 1), longer=3),
    "arm-randomised": Row("Randomised", "randomised", "arm"),
    "arm-triton": Row("TRITON as published", _unpaired("triton-paper", 5), "arm"),
    "arm-ours": Row("**Ours**", "self-pairing", "arm"),
    "arm-ours-log": Row("**Ours**, with the joint log", "self-pairing", "arm", log=True),
}


def _rig(data: Path) -> sim2real_env.Rig:
    rig = sim2real_env.load_rig(data / "rig.yaml")
    objects = [replace(p, colour=[c / 255 for c in getrgb(HINTS[p.name])]) for p in rig.objects]
    return replace(rig.with_camera(rig.camera.resized(SIZE)), parts=(*rig.links, *objects))


def _cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def _steps_within(minutes: float, run: Callable[[int], object], few: int) -> int:
    """How many steps of `run` fit the budget, from a warm-up and two short trials."""
    _, short, long = (_cpu_seconds(lambda n=n: run(n)) for n in (4, few, 4 * few))
    return max(1, few + int((60 * minutes - short) * 3 * few / (long - short)))


def _saved(path: Path, compute: Callable[[], dict[str, float]]) -> dict[str, float]:
    if not path.exists():
        figures = compute()
        with atomic(path) as partial:
            partial.write_text(json.dumps(figures))
    return json.loads(path.read_text())


def _stage(out: Path, run: Callable[..., object], steps: int | None) -> dict[str, float]:
    """A stage that was cut off starts again, so that its time is whole."""
    shutil.rmtree(f"{out}.resume", ignore_errors=True)
    seconds = _cpu_seconds(lambda: run(steps, out))
    return {"minutes": seconds / 60, "steps": steps or 0}


def _unnamed_error(found: np.ndarray, true: np.ndarray) -> float:
    """Millimetres if each photo's estimates may be given to whichever objects suit them best."""
    gaps = np.linalg.norm(found[:, :, None, :2] - true[:, None, :, :2], axis=-1)
    return 1000 * float(np.mean([each[linear_sum_assignment(each)] for each in gaps]))


def run_row(name: str, options: argparse.Namespace) -> None:
    row, folder = ROWS[name], options.work / name
    data = Path(os.environ["SIM2REAL_DATA"]) / row.data
    rig, method = _rig(data), row.method
    task, is_look = "reach" if rig.objects else "pose", method in ("plain", "randomised")
    translator, policy = None if is_look else folder / "translator", folder / "policy"
    if isinstance(method, Unpaired):
        method = replace(method, backbone=options.backbone)

    def fit(steps: int | None, out: Path | None = None) -> None:
        states = data / "train.csv" if row.log else None
        sim2real_env.fit(
            rig, data / "train", out, states=states, method=method, steps=steps, overwrite=True
        )

    def clone(steps: int, out: Path | None = None) -> None:
        look = {"look": method, "photos": data / "train"} if is_look else {}
        sim2real_env.train(rig, translator, task, out, steps=steps, overwrite=True, **look)

    def fit_stage() -> dict[str, float]:
        """Ours runs with its defaults, which end within the budget."""
        budget = options.fit * row.longer
        steps = _steps_within(budget, fit, 10) if isinstance(method, Unpaired) else None
        return _stage(folder / "translator", fit, steps)

    def score() -> dict[str, float]:
        table = sim2real_env.read_table(data / "val.csv", rig)
        names, photos = Photos.open(data / "val").load(rig.camera, SIZE, len(table.photos))
        if translator is None:
            backdrop = median_backdrop(Photos.open(data / "train").load(rig.camera, SIZE, 61)[1])
            source, rng = Painted(rig, backdrop, method == "randomised"), np.random.default_rng(0)

            def camera(states: sim2real_env.States) -> np.ndarray:
                return source.paint(rig.poses(states), SIZE, rng)[0]
        else:
            camera = sim2real_env.load_translator(translator).camera(SIZE)
        states = table.states[table.rows_for(names)]
        fakes = camera(states)
        write_picture(folder / "sheet.png", contact_sheet([photos[:4], fakes[:4]]))
        cloned = sim2real_env.load_policy(policy)
        estimates = sim2real_env.predict(cloned, data / "val")
        errors = errors_against(cloned, estimates, table)
        found = np.concatenate([each.state.planar for each in estimates.values()])
        return {
            **likeness.against(fakes, photos, options.backbone),
            "consistency": likeness.surface_consistency(rig, camera),
            "error": (errors if rig.objects else np.linalg.norm(errors[:, :6], axis=1)).mean(),
            "unnamed": _unnamed_error(found, states.planar) if rig.objects else 0,
            "rate": 50 / _cpu_seconds(lambda: [camera(states[i % len(states)]) for i in range(50)]),
        }

    if translator is not None:
        _saved(folder / "fit.json", fit_stage)
    _saved(
        folder / "clone.json",
        lambda: _stage(policy, clone, _steps_within(options.clone, clone, 24)),
    )
    _saved(folder / "scores.json", score)


def table(work: Path, data: str) -> str:
    """Markdown of the rows that are finished."""
    unit = "mm (names ignored)" if data == "objects" else "degrees"
    heads = f"Method | MSE | MS-SSIM | Perceptual | Consistency | Policy error, {unit} | "
    heads += "Fit, minutes (steps) | Cloning, minutes (steps) | Frames/s"
    lines = [heads, " | ".join(["---"] * 9)]
    for name, row in ROWS.items():
        if row.data == data and (work / name / "scores.json").exists():
            found = {p.stem: json.loads(p.read_text()) for p in (work / name).glob("*.json")}
            times = [
                f"{stage['minutes']:.1f}" + f" ({stage['steps']:,})" * bool(stage["steps"])
                if (stage := found.get(key))
                else ""
                for key in ("fit", "clone")
            ]
            form = "{mse:.2e} | {ms_ssim:.3f} | {perceptual:.3f} | {consistency:.3f} | {error:.1f}"
            form += " ({unnamed:.1f})" * (data == "objects")
            cells = [form.format(**found["scores"]), *times, f"{found['scores']['rate']:.0f}"]
            lines.append(" | ".join([row.title, *cells]))
    return "\n".join(f"| {line} |" for line in lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)}; by default, all")
    parser.add_argument("--fit", type=float, default=20, help="core-minutes")
    parser.add_argument("--clone", type=float, default=8, help="core-minutes")
    parser.add_argument("--backbone", default=Unpaired().backbone, help="a VGG's name or folder")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - ROWS.keys():
        parser.error(f"there is no row {unknown.pop()!r}")
    for each in arguments.rows or ROWS:
        run_row(each, arguments)
    print(table(arguments.work, "objects"), table(arguments.work, "arm"), sep="\n\n")
