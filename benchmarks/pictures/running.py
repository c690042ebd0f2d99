"""The report, and what `deploy` shows."""

from pathlib import Path

import numpy as np

import sim2real_env
from benchmarks.pictures.sheets import RIGHT, WRONG, Panel, Sheet, right, wrong
from benchmarks.pictures.stage import (
    LAYOUT,
    RIG,
    forearm,
    laid_out,
    moved,
    placed,
    stage,
    write_photos,
)
from harness.cells import GRASP
from harness.lockstep import LockstepCell

_POLICY = sim2real_env.shipped("policies/pick-place.safetensors")
_PAGE = """
@page { size: 620px 770px; margin: 0 }
body { margin: 8px 0 !important; orphans: 1; widows: 1 }
.grid, .three { display: block !important }
.grid figure { display: inline-block; width: 32%; vertical-align: top }
"""  # WeasyPrint fails on the page's grids, which a browser lays out like this


def _top_of(page: Path) -> np.ndarray:
    import pypdfium2
    import weasyprint

    document = weasyprint.HTML(page).write_pdf(stylesheets=[weasyprint.CSS(string=_PAGE)])
    return np.asarray(pypdfium2.PdfDocument(document)[0].render(2).to_pil().convert("RGB"))


def report(work: Path) -> Sheet:
    states = sim2real_env.read_table(GRASP / "val.csv", RIG).states[:10]
    bumped = moved(RIG.camera, (0.01, 0, 0), (1, 1.5, 0))
    write_photos(work / "bumped", stage().seen_by(bumped).shoot, states)
    for photos in (GRASP / "val", work / "bumped"):
        if not (out := work / f"{photos.name}.html").exists():
            translator = GRASP / "translator.safetensors"
            verdict = sim2real_env.write_report(RIG, photos, translator, out, policy=_POLICY)
            assert verdict.ready == (photos.name == "val"), verdict
    return [
        [
            right(_top_of(work / "val.html"), "ready"),
            wrong(_top_of(work / "bumped.html"), "the camera was bumped after the fit"),
        ]
    ]


def _run(steps: int, arrival: int = 0, **props: np.ndarray) -> tuple[np.ndarray, dict]:
    """The view and `info` after the cube's pick-and-place, or after so many `steps` of it.

    It runs behind the guard, on the fake controller. The `props` come at the step `arrival`.
    """
    camera = stage()
    camera.set_props(**({} if arrival else props))
    with LockstepCell(RIG, frames_per_second=5) as cell:
        cell.place(RIG.home, laid_out().object_poses[0])
        with sim2real_env.RealCellEnv(_POLICY, lambda state: camera(state)[0], cell.address) as env:
            env.reset(options={"target": "cube", "place": (0.55, -0.1)})
            for step in range(steps):
                if step == arrival:
                    camera.set_props(**props)
                *_, done, _, info = env.step(env.expert_action())
                if done:
                    break
            return env.render(), info


def deploy(_: Path) -> Sheet:
    moving, info = _run(8)
    assert not info["held"], info
    carton = placed([LAYOUT[0, 0] + 0.05, LAYOUT[0, 1] + 0.035, 0.035], scale=(0.01, 0.028, 0.035))
    declined, info = _run(2, carton=carton)
    assert "cube" in info["held"], info
    blocked, info = _run(6, 2, **forearm([0.47, 0.03, 0.12]))
    assert "cube" not in info["held"] and info["held"], info
    done, info = _run(100)
    assert info["is_success"], info
    return [
        [
            Panel(moving, "Confident: it moves", RIGHT),
            Panel(done, "Done: the camera sees it placed", RIGHT),
        ],
        [
            Panel(declined, "Declined: the cube is hidden", WRONG),
            Panel(blocked, "An obstacle, tinted red", WRONG),
        ],
    ]
