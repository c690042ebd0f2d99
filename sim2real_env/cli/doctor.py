from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import sim2real_env


def doctor(
    rig: Annotated[Path | None, Argument(help="A rig file to check.")] = None,
    camera: Annotated[str | None, Option(help="A camera to check.")] = None,
    arm: Annotated[
        str | None, Option(help="An xArm's address, or a driver's module:factory. It is not moved.")
    ] = None,
) -> None:
    """Check OpenGL, torch, and any rig, camera or arm that you name."""
    findings = sim2real_env.doctor(rig, camera, arm)
    for finding in findings:
        print(f"{'ok  ' if finding.fine else 'FAIL'} {finding.subject}: {finding.text}")
    raise Exit(int(not all(finding.fine for finding in findings)))
