"""The camera matrix and lens distortion, from photos of a board or from another tool's file."""

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import cv2
import numpy as np
from ruamel.yaml import YAML, YAMLError

from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike, read_text
from sim2real_env.fitting.calibration.boards import MAX_ERROR, Board, mark_corners
from sim2real_env.fitting.calibration.result import Calibration, Destination
from sim2real_env.photos import Photos, contact_sheet
from sim2real_env.rig.camera import resize
from sim2real_env.rig.camera_schema import CameraSpec
from sim2real_env.rig.sections import validated

_MIN_VIEWS, _MOST_VIEWS = 3, 60
_MAX_FOCAL_DOUBT = 0.03
_NAMES = {
    "matrix": ("camera_matrix", "cameramatrix", "k"),
    "distortion": ("distortion_coefficients", "dist_coeffs", "distcoeffs", "d"),
    "width": ("image_width", "width"),
    "height": ("image_height", "height"),
}


def calibrate_intrinsics(
    rig: PathLike,
    source: PathLike,
    board: Board | None = None,
    out: PathLike | None = None,
    *,
    camera: str | None = None,
    overwrite: bool = False,
) -> Calibration:
    """`source` is photos of `board`, or a ROS `camera_info` or OpenCV calibration file."""
    destination = Destination(rig, out, overwrite, camera)
    spec = destination.camera
    if Path(source).suffix.lower() in (".yaml", ".yml", ".json", ".xml"):
        values = _from_file(Path(source), spec.size)
        validated(
            CameraSpec,
            spec.model_dump() | {key: v.tolist() for key, v in values.items()},
            Path(source),
        )
        return destination.write(values, _summary(values))
    if board is None:
        raise Sim2RealError("Say which board the photos show, such as --board 9x6.")
    return _from_photos(destination, Photos.open(source).thinned(_MOST_VIEWS), board)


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
    values = {"size": np.array(size), "matrix": matrix, "distortion": distortion.ravel()}
    summary = f"{_summary(values)}, from {len(views)} of {photos.count} photos"
    return destination.write(
        values, summary, float(error), contact_sheet([np.stack(marked)]), fault
    )


def _from_file(path: Path, size: tuple[int, int]) -> dict[str, np.ndarray]:
    entries = {str(key).lower(): value for key, value in _entries(path).items()}
    if (model := entries.get("distortion_model")) not in (
        None,
        "",
        "plumb_bob",
        "rational_polynomial",
    ) or int(entries.get("fisheye_model") or 0):
        raise Sim2RealError(
            f"{path} describes a lens ({model or 'fisheye'}) that is not OpenCV's pinhole model."
        )
    found = {
        key: next((entries[name] for name in names if name in entries), None)
        for key, names in _NAMES.items()
    }
    try:
        matrix, distortion = (
            np.array(value["data"] if isinstance(value, dict) else value, float).ravel()
            for value in (
                found["matrix"],
                [] if found["distortion"] is None else found["distortion"],
            )
        )
        sides = np.array([found["width"] or size[0], found["height"] or size[1]], int)
        return {
            "size": sides,
            "matrix": matrix.reshape(3, 3),
            "distortion": distortion if len(distortion) else np.zeros(5),
        }
    except (KeyError, TypeError, ValueError):
        raise Sim2RealError(
            f"{path} has no 3×3 `camera_matrix` or `k` with its distortion."
        ) from None


def _entries(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        if path.suffix.lower() == ".xml":
            return {
                node.tag: node.findtext("data", "").split() or node.text
                for node in ElementTree.fromstring(text)
            }
        plain = re.sub(r"(?m)%YAML:1\.0|!!opencv-[\w-]+|^\s*//.*", "", text)  # OpenCV's dialect
        return dict(next(filter(None, YAML(typ="safe").load_all(plain))))  # ROS adds a `---`
    except (YAMLError, ElementTree.ParseError, StopIteration, TypeError, ValueError):
        raise Sim2RealError(f"{path} is not a ROS or OpenCV calibration file.") from None
