from typing import Annotated

from typer import Option, confirm

import sim2real_env
from sim2real_env.cli.options import ArmAddress, OutFolder, RigFile
from sim2real_env.cli.sources import CameraSources, sources


def capture(
    rig: RigFile,
    camera: CameraSources,
    out: OutFolder,
    count: Annotated[
        int, Option(min=1, max=20_000, help="Photos that the folder should hold.")
    ] = 200,
    every: Annotated[
        float | None, Option(min=0, help="Seconds between photos, in place of a key.")
    ] = None,
    arm: ArmAddress = None,
    yes: Annotated[bool, Option("--yes", help="Do not ask before the arm moves.")] = False,
) -> None:
    """Take photos on a key or a timer, or while driving the arm. It never overwrites."""
    if arm is not None and not yes:
        confirm(
            "The arm will move through the rig's joint range, or over its object area, and "
            "any gripper will open and close. It knows of no obstacle but the table and itself. "
            "Is that space clear?",
            abort=True,
        )
    album = sim2real_env.capture(rig, sources(camera), out, count, every_s=every, arm=arm)
    print(f"{out} holds {len(album.photos)} photos{f', logged in {album.log}' if arm else ''}.")
