from pathlib import Path
from typing import Annotated

from typer import Option

import sim2real_env
from sim2real_env.cli.options import CameraName, MaybeTranslator, OutFolder, Overwrite, RigFile


def render(
    rig: RigFile,
    states: Annotated[Path, Option(help="A state table.")],
    out: OutFolder,
    translator: MaybeTranslator = None,
    labels: Annotated[bool, Option("--labels", help="Write 8-bit label images.")] = False,
    exr: Annotated[bool, Option("--exr", help="Write float UVL scenes.")] = False,
    camera: CameraName = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw one picture for each row of a state table."""
    paths = sim2real_env.render_states(
        rig,
        states,
        out,
        translator=translator,
        labels=labels,
        exr=exr,
        camera=camera,
        overwrite=overwrite,
    )
    print(f"Wrote {len(paths)} pictures in {out}.")
