import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import sim2real_env
from sim2real_env.cli.options import Overwrite
from sim2real_env.errors import Sim2RealError


def init(
    rig: Annotated[Path, Argument(help="The rig file to write.")] = Path("rig.yaml"),
    robot: Annotated[
        str | None, Option(help="xarm7, which is the default, xarm6, panda, or a URDF file.")
    ] = None,
    env: Annotated[
        str | None,
        Option(
            metavar="[PACKAGE:]ID", help="A PyBullet or MuJoCo environment to read it all from."
        ),
    ] = None,
    leave_out: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A body of that environment that is not to be drawn."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a commented rig to edit, for a robot or from your own environment."""
    if env is None:
        if leave_out:
            raise Sim2RealError("--leave-out names bodies of an environment, so it needs --env.")
        sim2real_env.init_rig(rig, robot or "xarm7", overwrite=overwrite)
    elif robot is None:
        sys.path.append("")  # so that PACKAGE may be a file in the working folder
        sim2real_env.init_rig_from_env(rig, env, leave_out=leave_out or (), overwrite=overwrite)
    else:
        raise Sim2RealError("An environment has its own robot. Give either --env or --robot.")
    print(f"Wrote {rig}. Edit it, then run `sim2real calibrate`.")
