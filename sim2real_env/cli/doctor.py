from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import sim2real_env
from sim2real_env.cli.sources import CAMERAS, sources


def doctor(
    rig: Annotated[Path | None, Argument(help="A rig file to check.")] = None,
    camera: Annotated[list[str] | None, CAMERAS] = None,
    arm: Annotated[
        str | None, Option(help="An xArm's address, or a driver's module:factory. It is not moved.")
    ] = None,
) -> None:
    """Check OpenGL, torch, and any rig, cameras or arm that you name."""
    findings = sim2real_env.doctor(rig, sources(camera) if camera else None, arm)
    for finding in findings:
        print(f"{'ok  ' if finding.fine else 'FAIL'} {finding.subject}: {finding.text}")
    raise Exit(int(not all(finding.fine for finding in findings)))
