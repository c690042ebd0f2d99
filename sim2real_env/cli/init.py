from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import sim2real_env
from sim2real_env.cli.options import Overwrite


def init(
    rig: Annotated[Path, Argument(help="The rig file to write.")] = Path("rig.yaml"),
    robot: Annotated[str, Option(help="xarm7, xarm6, panda, or a URDF file.")] = "xarm7",
    overwrite: Overwrite = False,
) -> None:
    """Write a commented rig to edit, laid out for the robot's size."""
    sim2real_env.init_rig(rig, robot, overwrite=overwrite)
    print(f"Wrote {rig}. Edit it, then run `sim2real calibrate`.")
