"""Make the guide's pictures again, in docs/pictures.

    python -m benchmarks.pictures WORK [NAME ...]

Each is the product's own output on path-traced photos of the shipped grasping cell, under a
caption. Only `measure` is a drawing. The folder WORK keeps the photos and the commands' outputs,
which are not made again. `report` needs `pip install weasyprint pypdfium2`. All of them take about
five minutes of one core.
"""

import argparse
from pathlib import Path

from benchmarks.pictures import fitting, preparing, running
from benchmarks.pictures.sheets import write_sheet

PICTURES = {
    "measure": preparing.measure,
    "board": preparing.board,
    "overlay": preparing.overlay,
    "photos": preparing.photos,
    "fit": fitting.preview,
    "fit-refused": fitting.refused,
    "fit-asked": fitting.asked,
    "report": running.report,
    "deploy": running.deploy,
}

parser = argparse.ArgumentParser(
    description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
)
parser.add_argument("work", type=Path, metavar="WORK")
parser.add_argument("names", nargs="*", default=PICTURES, metavar="NAME", help=", ".join(PICTURES))
given = parser.parse_args()
if unknown := set(given.names) - set(PICTURES):
    parser.error(f"there is no picture {', '.join(sorted(unknown))}")
for name in given.names:
    (folder := given.work / name).mkdir(parents=True, exist_ok=True)
    write_sheet(Path(__file__).parents[2] / f"docs/pictures/{name}.jpg", PICTURES[name](folder))
