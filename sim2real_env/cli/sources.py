"""`--camera`, for the commands that read one camera or several."""

import re
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

CAMERAS = Option(
    metavar="[NAME=]SOURCE",
    help="A device index, stream URL, video, folder or photo. For several cameras, give it once "
    "for each, with the name that the rig has for it.",
)
CameraSources = Annotated[list[str], CAMERAS]


def sources(given: list[str]) -> str | dict[str, str]:
    """No message quotes a source, which may hold a password."""
    matches = [
        None if Path(each).exists() else re.fullmatch(r"([^=/:]+)=(.+)", each) for each in given
    ]
    if matches == [None]:
        return given[0]
    named = {match[1]: match[2] for match in matches if match}
    if len(named) < len(given):
        raise BadParameter(
            "with several, each is NAME=SOURCE, and has a name of its own.", param_hint="--camera"
        )
    return named
