from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

import sim2real_env
from sim2real_env.cli.options import Overwrite, PhotoSource, RigFile

app = Typer(
    help="Measure the camera, and write it into the rig.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Out = Annotated[Path | None, Option(help="The rig to write. By default RIG is changed in place.")]
CameraName = Annotated[str | None, Option(help="Which of the rig's cameras. By default its first.")]
_PATTERN = "A chessboard's inner corners or a ChArUco board's squares, such as 9x6."
Marker = Annotated[float | None, Option(help="A ChArUco marker's side in metres.")]
Dictionary = Annotated[str, Option(help="A ChArUco board's marker dictionary.")]


@app.command()
def intrinsics(
    rig: RigFile,
    source: Annotated[
        Path, Argument(help="Photos of a board, or another tool's calibration file.")
    ],
    board: Annotated[str | None, Option(help=_PATTERN)] = None,
    square: Annotated[float, Option(help="A square's side in metres.")] = 0.025,
    marker: Marker = None,
    dictionary: Dictionary = "DICT_6X6_250",
    camera: CameraName = None,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """The image size, camera matrix and lens distortion."""
    pattern = None if board is None else sim2real_env.Board.parse(board, square, marker, dictionary)
    _say(
        sim2real_env.calibrate_intrinsics(
            rig, source, pattern, out, camera=camera, overwrite=overwrite
        )
    )


@app.command()
def board(
    rig: RigFile,
    photo: Annotated[Path, Argument(help="A photo of the board lying on the table.")],
    board: Annotated[str, Option(help=_PATTERN)],
    square: Annotated[float, Option(help="A square's side in metres.")],
    at: Annotated[
        tuple[float, float, float], Option(help="The pattern's centre: x, y and z in metres.")
    ],
    yaw_deg: Annotated[float, Option(help="From the base's x axis to the pattern's rows.")] = 0.0,
    marker: Marker = None,
    dictionary: Dictionary = "DICT_6X6_250",
    camera: CameraName = None,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """The camera's pose, from a board at a measured place."""
    pattern = sim2real_env.Board.parse(board, square, marker, dictionary)
    _say(
        sim2real_env.calibrate_board(
            rig, photo, pattern, at, yaw_deg, out, camera=camera, overwrite=overwrite
        )
    )


@app.command()
def pose(
    rig: RigFile,
    photos: PhotoSource,
    states: Annotated[Path | None, Option(help="The photos' joint log, if not their own.")] = None,
    masks: Annotated[
        Path | None, Option(help="A folder of the arm's masks, named as the photos.")
    ] = None,
    camera: Annotated[
        str | None, Option(help="One of the rig's cameras. By default, all that have photos.")
    ] = None,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Each camera's pose or mount, with no marker. The rig's pose is the start."""
    _say(
        sim2real_env.calibrate_pose(
            rig, photos, states, out, masks=masks, camera=camera, overwrite=overwrite
        )
    )


def _say(result: Any) -> None:
    for each in (result, *result.others):
        which = f" ({each.camera})" if result.others else ""
        print(f"Wrote {each.rig}{which}: {each.summary}.")
        if each.overlay is not None:
            print(f"The error is {each.error_px:.2f} px. Look at {each.overlay}.")
