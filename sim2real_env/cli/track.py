from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import sim2real_env
from sim2real_env.cli.options import (
    NoLog,
    OutFile,
    Overwrite,
    RigFile,
    TranslatorFile,
    states_source,
)


def track(
    rig: RigFile,
    video: Annotated[Path, Argument(help="A video, a folder of frames or a LeRobot data set.")],
    translator: TranslatorFile,
    out: OutFile,
    states: Annotated[Path | None, Option(help="A joint log, if the arm moves.")] = None,
    overlay: Annotated[Path | None, Option(help="A video to write, with outlines.")] = None,
    no_log: NoLog = False,
    overwrite: Overwrite = False,
) -> None:
    """Follow the rig's objects through a video."""
    tracked = sim2real_env.track(
        rig,
        video,
        translator,
        out,
        states=states_source(states, no_log),
        overlay=overlay,
        overwrite=overwrite,
    )
    print(f"Wrote {len(tracked.frames)} rows to {out}.")
