"""The headline figures of the path-traced cells, from nothing but this repository.

    python -m benchmarks.headline WORK [messy] [tidy] [grasping]

  messy     path-traces the messy cell, then fits, trains and scores on each of its splits
  tidy      fits, trains and scores on the shipped reach cell's photos and their joint log
  grasping  runs the shipped policy's pick-and-place on the path-traced camera

No fit is told where an object stands, and every setting is the default. What is already in the
folder WORK is not made again, so empty it after the code changes. `benchmarks.accuracy` can share
it. The tables go to standard output, as Markdown, and all else to standard error.
"""

import argparse
import csv
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

import sim2real_env
from benchmarks import messy_cell
from benchmarks.work import Work
from harness.cells import REACH
from sim2real_env.perception.verification import CONFIDENT
from sim2real_env.rig import Rig

RIGHT_WITHIN_MM = 10
SPLIT_TITLES = {
    "val": "as fitted",
    "crowded": "among unknown things",
    "evening": "under another lamp",
    "toppled": "with one object lying down or stacked",
    "bumped": "with the camera moved",
}
Row = tuple[object, ...]


def score(rig: Rig, truth: Path, predicted: Path) -> tuple[int, float, float, float]:
    """The number of sightings, the median error in mm, and the shares that are right and wrong.

    The median is of all estimates, declined ones too. A confident estimate of an absent object is
    wrong.
    """
    true, said = sim2real_env.read_table(truth, rig), sim2real_env.read_table(predicted, rig)
    states = true.states[true.rows_for(said.photos)]
    errors_mm = 1000 * np.linalg.norm(said.states.positions - states.positions, axis=-1)
    with predicted.open(newline="", encoding="utf-8") as file:
        confidence = [
            [float(row[f"{part.name}_confidence"]) for part in rig.objects]
            for row in csv.DictReader(file)
        ]
    sure = (np.array(confidence) >= CONFIDENT) & said.states.present
    near = errors_mm <= RIGHT_WITHIN_MM
    count = int(states.present.sum())
    right, wrong = (sure & near).sum() / count, (sure & ~near).sum() / count
    return count, float(np.nanmedian(errors_mm)), right, wrong


def minutes(work: Work, name: str) -> str:
    cost = work.cost(name)
    return "not timed" if cost is None else f"{cost['cpu_seconds'] / 60:.1f}"


def reacher(work: Work, name: str, rig: Path, cell: Path) -> tuple[list[Row], Row]:
    """The scores on each of the folder `cell`'s splits, and the costs of `fit` and `train`."""
    log = ["--states", cell / "joints.csv"] if (cell / "joints.csv").exists() else []
    translator = work.make(f"{name}-seed0", "fit", rig, cell / "train", *log)
    options = ["--task", "reach", "--translator", translator]
    policy, rows = work.make(f"{translator.name}.translated", "train", rig, *options), []
    # Of the table beside a split, `predict` reads only the joints, as `deploy` has them.
    for split, realigned, table in work.predictions(policy, cell):
        count, median, *shares = score(sim2real_env.load_rig(rig), cell / f"{split}.csv", table)
        title = f"`{name}`, {SPLIT_TITLES[split]}" + ", after `realign`" * realigned
        rows.append((title, count, f"{median:.1f} mm", *(f"{share:.3f}" for share in shares)))
    photos = len(list((cell / "train").iterdir()))
    return rows, (f"`{name}`", photos, minutes(work, translator.name), minutes(work, policy.name))


def reachers(work: Work, parts: list[str]) -> Iterator[tuple[list[Row], Row]]:
    if "messy" in parts:
        cell, rig = work.folder / "messy", work.folder / "messy.yaml"
        if not messy_cell.is_whole(cell):
            work.run(cell.name, "benchmarks.messy_cell", cell)
        messy_cell.write_hinted_rig(rig)
        yield reacher(work, "messy", rig, cell)
    if "tidy" in parts:
        yield reacher(work, "tidy", REACH / "rig.yaml", REACH)


def grasping(work: Work, episodes: int) -> Row:
    out = work.folder / f"pick-place-{episodes}.json"
    if not out.exists():
        work.run(
            out.name, "benchmarks.grasping", "pick-place", "--episodes", episodes, "--out", out
        )
    outcome = json.loads(out.read_text())["pick-place"]
    successes = f"{outcome['successes']} of {episodes}"
    return "Pick-and-place", successes, outcome["knocks"], minutes(work, out.name)


def print_table(header: Row, rows: Iterable[Row]) -> None:
    lines = [f"| {' | '.join(map(str, row))} |" for row in (header, *rows)]
    print(lines[0], "|---" * len(header) + "|", *lines[1:], "", sep="\n", flush=True)


def main() -> None:
    everything = ["messy", "tidy", "grasping"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("parts", nargs="*", default=everything, metavar="PART")
    parser.add_argument("--episodes", type=int, default=100, help="of pick-and-place")
    given = parser.parse_intermixed_args()
    if unknown := set(given.parts) - set(everything):
        parser.error(f"a part is one of {', '.join(everything)}, not {', '.join(sorted(unknown))}")
    given.work.mkdir(parents=True, exist_ok=True)
    work = Work(given.work)
    if cells := list(reachers(work, given.parts)):
        scores = [row for rows, _ in cells for row in rows]
        print_table(("Cell", "Sightings", "Median error", "Right", "Wrong"), scores)
        print_table(
            ("Cell", "Photos", "`fit`, core-minutes", "`train`, core-minutes"),
            (costs for _, costs in cells),
        )
    if "grasping" in given.parts:
        header = "The shipped policy", "Successes", "Knocks", "Core-minutes"
        print_table(header, [grasping(work, given.episodes)])


if __name__ == "__main__":
    main()
