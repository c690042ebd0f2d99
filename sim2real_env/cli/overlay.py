from pathlib import Path
from typing import Annotated

from typer import Option

import sim2real_env
from sim2real_env.cli.options import Overwrite, RigFile
from sim2real_env.cli.sources import CameraSources, sources


def overlay(
    rig: RigFile,
    camera: CameraSources,
    out: Annotated[Path | None, Option(help="A picture to write, in place of a window.")] = None,
    states: Annotated[Path | None, Option(help="A table with a row for this photo.")] = None,
    arm: Annotated[
        str | None, Option(help="An xArm's address, or a driver's module:factory. It is only read.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw the simulator's outline on a live feed or a photo."""
    sim2real_env.overlay(rig, sources(camera), out, states=states, arm=arm, overwrite=overwrite)
    if out is not None:
        print(f"Wrote {out}.")
