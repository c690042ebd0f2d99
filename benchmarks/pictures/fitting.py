"""What `fit` shows when it succeeds, refuses and asks. These fits are far shorter than usual."""

from functools import partial
from pathlib import Path

import numpy as np

import sim2real_env
from benchmarks.pictures.sheets import Panel, Sheet, right, wrong
from benchmarks.pictures.stage import RIG, RIG_FILE, refusal
from harness.cells import GRASP
from sim2real_env.photos import read_photo

_TWINS = """\
objects:
  cube: {box: [0.05, 0.05, 0.05]}
  die: {box: [0.05, 0.05, 0.05]}
object_area:"""
_fit_known = partial(sim2real_env.fit, photos=GRASP / "val", states=GRASP / "val.csv")


def preview(work: Path) -> Sheet:
    if not (out := work / "fitted").exists():
        _fit_known(RIG, out=out, steps=400)
    return [[right(read_photo(f"{out}.preview.png"), "each fake is like the photo above it")]]


def refused(work: Path) -> Sheet:
    """The table that it is given puts each object 3 cm off."""
    if not (shown := work / "refused.preview.png").exists():
        table = sim2real_env.read_table(GRASP / "val.csv", RIG)
        true, off = table.states, work / "off.csv"
        places = true.planar + np.array([0, 0.03, 0])
        sim2real_env.write_table(
            off, RIG, table.photos, true.joints, places, openings=true.openings
        )
        refusal(
            lambda: _fit_known(RIG, states=off, out=work / "refused", steps=100), "do not bear out"
        )
    sheet = read_photo(shown)
    first_part = sheet[: sheet.shape[1] // 3]  # two rows of six squares
    return [[wrong(first_part, "the cube's fakes are unlike the photos above them")]]


def asked(work: Path) -> Sheet:
    if not (shown := work / "asked.preview.png").exists():
        before, _, rest = RIG_FILE.read_text().partition("objects:\n")
        (rig := work / "rig.yaml").write_text(before + _TWINS + rest.partition("object_area:")[2])
        if not (work / "photos.csv").exists():
            sim2real_env.photograph(rig, work / "photos", 20)
        refusal(
            lambda: sim2real_env.fit(rig, work / "photos", work / "asked", steps=300),
            "Shape cannot tell",
        )
    return [[Panel(read_photo(shown), "Asked: which of these is the cube, and which the die?")]]
