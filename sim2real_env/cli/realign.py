import math
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import sim2real_env
from sim2real_env.cli.options import (
    KnownStates,
    NoLog,
    OutFile,
    Overwrite,
    PhotoSource,
    TaskModule,
    states_source,
)


def realign(
    file: Annotated[Path, Argument(metavar="FILE", help="A translator or a policy.")],
    photos: PhotoSource,
    out: OutFile,
    rig: Annotated[
        Path | None, Option(help="A rig file to write the camera's new pose into.")
    ] = None,
    states: KnownStates = None,
    no_log: NoLog = False,
    module: TaskModule = None,
    overwrite: Overwrite = False,
) -> None:
    """Carry a translator or a policy over to a bumped camera, from 5 to 20 new photos."""
    done = sim2real_env.realign(
        file,
        photos,
        out,
        rig=rig,
        states=states_source(states, no_log),
        overwrite=overwrite,
    )
    print(
        f"The camera moved by {1000 * done.moved_m:.1f} mm and "
        f"{math.degrees(done.turned_rad):.2f}°. "
        + (
            "The arm bears that out."
            if done.arm_checked
            else "The arm was not seen, so this takes it that the table and the robot stayed put."
        )
    )
    if done.verified is not None:
        print(f"From there, the photos bear out {done.verified:.0%} of the estimates.")
    print(f"Wrote {out}{f' and {rig}' if rig else ''} in {done.seconds:.0f} s.")
    if rig is None:
        print("Your rig file needs the new pose too: add --rig RIG to have it written there.")
