"""The camera matrix and lens distortion, from photos of a board or from another tool's file."""

from pathlib import Path

import cv2
import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike
from sim2real_env.fitting.calibration.boards import MAX_ERROR, Board, mark_corners
from sim2real_env.fitting.calibration.lens_entries import SUFFIXES
from sim2real_env.fitting.calibration.lens_files import read_lens
from sim2real_env.fitting.calibration.result import Calibration, Destination
from sim2real_env.photos import Photos, contact_sheet, is_photo
from sim2real_env.rig.camera import Camera, resize
from sim2real_env.rig.camera_schema import CameraSpec, can_be_drawn
from sim2real_env.rig.sections import validated

_MIN_VIEWS, _MOST_VIEWS = 3, 60
_MAX_FOCAL_DOUBT = 0.03


def calibrate_intrinsics(
    rig: PathLike,
    source: PathLike,
    board: Board | None = None,
    out: PathLike | None = None,
    *,
    camera: str | None = None,
    overwrite: bool = False,
) -> Calibration:
    """`source` is photos of `board`, or a ROS, OpenCV, Kalibr or RealSense calibration file."""
    destination = Destination(rig, out, overwrite, camera)
    if (path := Path(source)).suffix.lower() in SUFFIXES:
        values = _drawable(read_lens(path, destination.camera.size))
        keys = destination.camera.model_dump() | {key: v.tolist() for key, v in values.items()}
        validated(CameraSpec, keys, path)
        return destination.write(values, _summary(values))
    if board is None and path.is_file() and not is_photo(path):
        raise Sim2RealError(
            f"A calibration file ends in {', '.join(SUFFIXES)}, unlike {path}. If it is a video, "
            "say which board it shows, such as --board 9x6."
        )
    if board is None:
        raise Sim2RealError("Say which board the photos show, such as --board 9x6.")
    return _from_photos(destination, Photos.open(source).thinned(_MOST_VIEWS), board)


def _drawable(values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The same lens, at half the resolution for as long as it is over a rig's limit."""
    camera = Camera(tuple(values["size"].tolist()), values["matrix"], np.zeros(8), np.eye(4))
    while not can_be_drawn(camera.size):
        camera = camera.resized((camera.size[0] // 2, camera.size[1] // 2))
    return values | {"size": np.array(camera.size), "matrix": camera.matrix}


def _summary(values: dict[str, np.ndarray]) -> str:
    (width, height), matrix = values["size"], values["matrix"]
    return f"{width}×{height}, fx {matrix[0, 0]:.1f}, fy {matrix[1, 1]:.1f}"


def _from_photos(destination: Destination, photos: Photos, board: Board) -> Calibration:
    shown: list[np.ndarray] = []
    views, size = [], None
    for name, photo in photos.raw():
        if (size := size or photo.shape[1::-1]) != photo.shape[1::-1]:
            raise Sim2RealError(f"{name} has another size than the photos before it.")
        if (corners := board.find(photo)) is not None:
            views.append(corners)
            shown += [photo] * (len(shown) < 4)
    if size is None or len(views) < _MIN_VIEWS:
        raise Sim2RealError(
            f"The board was found in {len(views)} of {photos.count} photos, and {_MIN_VIEWS} are "
            "needed. A chessboard is counted in inner corners, a ChArUco board in squares."
        )
    points, pixels = zip(*views, strict=True)
    plain, rich = (
        cv2.calibrateCameraExtended(points, pixels, size, np.eye(3), np.zeros(5), flags=flags)
        for flags in (cv2.CALIB_FIX_K3, 0)
    )
    # Where the last radial term explains nothing it fits noise, and bends the image's corners.
    error, matrix, distortion, spins, shifts, doubts, *_ = (
        rich if rich[0] < 0.97 * plain[0] else plain
    )
    small = (640, round(640 * size[1] / size[0]))
    marked = [
        resize(
            mark_corners(
                photo, view[1], cv2.projectPoints(view[0], spin, shift, matrix, distortion)[0]
            ),
            small,
        )
        for photo, view, spin, shift in zip(shown, views, spins, shifts, strict=False)
    ]
    normals = np.array([cv2.Rodrigues(spin)[0][:, 2] for spin in spins])
    fault = None
    if not error < MAX_ERROR * size[0]:
        fault = f"corners miss by {error:.1f} px. Use a flat board and sharp photos."
    elif (
        not np.ravel(doubts)[0] < _MAX_FOCAL_DOUBT * matrix[0, 0]
        or np.abs(normals @ normals.T).min() > 0.985
    ):
        fault = "the photos do not pin the focal length down. Tilt the board more, in several ways."
    values = _drawable({"size": np.array(size), "matrix": matrix, "distortion": distortion.ravel()})
    summary = f"{_summary(values)}, from {len(views)} of {photos.count} photos"
    return destination.write(
        values, summary, float(error), contact_sheet([np.stack(marked)]), fault
    )
