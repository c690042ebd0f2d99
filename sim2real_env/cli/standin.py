from typing import Annotated

from typer import Option

import sim2real_env
from sim2real_env.cli.options import OutFolder, Overwrite, RigFile, Seed


def standin(
    rig: RigFile,
    out: OutFolder,
    count: Annotated[int, Option(min=1, max=20_000)] = 120,
    seed: Seed = 0,
    world: Annotated[int, Option(min=0, help="Seeds the paint, room and lamp.")] = 0,
    camera: Annotated[
        str | None, Option(metavar="NAME", help="One of the rig's cameras. By default, all.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Path-trace stand-in photos of a rig, with their true states in OUT.csv."""
    sim2real_env.photograph(
        rig, out, count, seed=seed, world=world, camera=camera, overwrite=overwrite
    )
    print(f"Wrote {count} photos in {out}, and their states in {out}.csv.")
