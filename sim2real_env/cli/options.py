"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from sim2real_env.tasks import import_tasks

RigFile = Annotated[Path, Argument(metavar="RIG", help="The rig file.")]
PhotoSource = Annotated[
    Path, Argument(metavar="PHOTOS", help="A folder of photos, a video or a LeRobot data set.")
]
PolicyFile = Annotated[Path, Argument(metavar="POLICY", help="A policy file.")]
OutFile = Annotated[Path, Option(help="The file to write.")]
OutFolder = Annotated[Path, Option(help="The folder to write in.")]
TranslatorFile = Annotated[Path, Option(help="A translator file.")]
MaybeTranslator = Annotated[Path | None, Option(help="A translator file.")]
KnownStates = Annotated[Path | None, Option(help="A table of the states that are known.")]
NoLog = Annotated[
    bool, Option("--no-log", help="Leave their joint log, such as PHOTOS.csv, unread.")
]
CameraName = Annotated[
    str | None, Option(metavar="NAME", help="One of the rig's cameras, if not the first.")
]
ArmAddress = Annotated[
    str | None,
    Option(help="An xArm's IPv4 address, or a driver's module:factory. Without it, none moves."),
]
Steps = Annotated[int | None, Option(min=1, help="Training steps, if not the default.")]
TaskModule = Annotated[
    str | None,
    Option(
        "--import",
        help="A Python file or module to run first, which registers a task of your own.",
        callback=lambda module: module and import_tasks(module),
    ),
]
LogDir = Annotated[
    Path | None, Option(help="A folder for TensorBoard's events: losses and previews.")
]
Seed = Annotated[int, Option(min=0)]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an existing result.")]


def states_source(states: Path | None, no_log: bool) -> Path | Literal[False] | None:
    """`--states` and `--no-log` as the library's one argument."""
    return states or (False if no_log else None)
