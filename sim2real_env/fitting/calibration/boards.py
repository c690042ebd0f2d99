"""Chessboards and ChArUco boards, and the camera's pose from one on the table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from sim2real_env.drawing import outline
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike
from sim2real_env.fitting.calibration.result import Calibration, Destination
from sim2real_env.photos import read_photo
from sim2real_env.render import Renderer
from sim2real_env.rig.camera import pose_distance, resize
from sim2real_env.rig.states import transform, upright_poses

MAX_ERROR = 1 / 640  # of the image's width, as a root mean square over corners


@dataclass(frozen=True)
class Board:
    """A chessboard of `columns` by `rows` inner corners or, with `marker_m`, a ChArUco board of as
    many squares."""

    columns: int
    rows: int
    square_m: float
    marker_m: float | None = None
    dictionary: str = "DICT_6X6_250"

    def __post_init__(self) -> None:
        if not (3 <= min(self.columns, self.rows) <= max(self.columns, self.rows) <= 100):
            raise Sim2RealError("A board has 3 to 100 columns and rows.")
        if not 0 < (self.marker_m or self.square_m / 2) < self.square_m < 0.5:
            raise Sim2RealError("Give a square's side in metres, and a marker's smaller than that.")
        if not (self.dictionary.startswith("DICT_") and hasattr(cv2.aruco, self.dictionary)):
            raise Sim2RealError(
                f"{self.dictionary} is not an ArUco dictionary, such as DICT_6X6_250."
            )

    @classmethod
    def parse(
        cls, pattern: str, square_m: float, marker_m: float | None, dictionary: str
    ) -> "Board":
        match = re.fullmatch(r"\s*(\d+)\s*[xX×]\s*(\d+)\s*", pattern)
        if match is None:
            raise Sim2RealError(f"A board is COLUMNSxROWS, such as 9x6, not {pattern!r}.")
        return cls(int(match[1]), int(match[2]), square_m, marker_m, dictionary.upper())

    def find(self, photo: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """(P, 3) corners about the board's centre, x along a row and y down a column, and their
        (P, 2) pixels."""
        grey = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY)
        scale = min(
            1.0, 1600 / max(grey.shape)
        )  # the detectors are slow and less sure on large photos
        small = resize(grey, (round(grey.shape[1] * scale), round(grey.shape[0] * scale)))
        columns, rows = (
            (self.columns - 1, self.rows - 1) if self.marker_m else (self.columns, self.rows)
        )
        numbers: np.ndarray
        if self.marker_m is None:
            found, pixels = cv2.findChessboardCorners(small, (columns, rows))
            if not found:
                return None
            numbers, pixels = np.arange(columns * rows), pixels.reshape(-1, 2)
        else:
            markers = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, self.dictionary))
            board = cv2.aruco.CharucoBoard(
                (self.columns, self.rows), self.square_m, self.marker_m, markers
            )
            for legacy in (False, True):  # before OpenCV 4.6, an even number of rows began in white
                board.setLegacyPattern(legacy)
                pixels, numbers = cv2.aruco.CharucoDetector(board).detectBoard(small)[:2]
                if numbers is not None and len(numbers):
                    break
            if numbers is None or len(numbers) < 6 or board.checkCharucoCornersCollinear(numbers):
                return None
        pixels = ((pixels.reshape(-1, 2) + 0.5) / scale - 0.5).astype(np.float32)
        spacing = np.sort(np.linalg.norm(pixels[:, None] - pixels, axis=-1), axis=1)[:, 1].min()
        reach = max(2, round(spacing * (0.12 if self.marker_m else 1 / 3)))  # clear of the markers
        stop = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 40, 1e-3)
        pixels = cv2.cornerSubPix(grey, pixels.copy(), (reach, reach), (-1, -1), stop).reshape(
            -1, 2
        )
        y, x = np.divmod(np.ravel(numbers), columns)
        points = np.column_stack([x - (columns - 1) / 2, y - (rows - 1) / 2, 0 * x]) * self.square_m
        return points.astype(np.float32), pixels


def mark_corners(photo: np.ndarray, found: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """Green rings where corners were found, and red dots where the fit puts them."""
    picture, unit = photo.copy(), 1 + photo.shape[1] // 800
    for pixels, radius, colour, line in (
        (found, 5 * unit, (0, 255, 0), unit),
        (fitted, 2 * unit, (255, 0, 0), -1),
    ):
        for x, y in pixels.reshape(-1, 2).clip(-9999, 99999).round().astype(int).tolist():
            cv2.circle(picture, (x, y), radius, colour, line, cv2.LINE_AA)
    return picture


def calibrate_board(
    rig: PathLike,
    photo: PathLike,
    board: Board,
    centre_m: Sequence[float],
    yaw_deg: float = 0.0,
    out: PathLike | None = None,
    *,
    camera: str | None = None,
    overwrite: bool = False,
) -> Calibration:
    """The camera's pose, from a board lying face up with its rows `yaw_deg` from the base's x axis.

    A chessboard looks the same after a half turn, so the rig's rough pose picks the side. For a
    camera on the arm, take the photo with the arm at home.
    """
    destination = Destination(rig, out, overwrite, camera)
    cell = destination.rig()
    rough = cell.camera
    if np.abs(centre_m).max() > 5:
        raise Sim2RealError(f"The board's centre {list(centre_m)} is too far for metres.")
    image = rough.prepare(read_photo(photo), rough.size, str(photo))
    corners = board.find(image)
    if corners is None:
        raise Sim2RealError(f"No {board.columns}x{board.rows} board was found in {photo}.")
    turns = [0] if board.marker_m else range(0, 360, 90 if board.columns == board.rows else 180)
    options = []
    for turn in turns:
        placed = upright_poses(np.array([*centre_m[:2], np.radians(yaw_deg + turn)])) @ np.diag(
            [1, -1, -1, 1]
        )
        placed[2, 3] = centre_m[2]
        _, spin, shift = cv2.solvePnP(*corners, rough.matrix, rough.distortion)
        seen = np.vstack([np.hstack([cv2.Rodrigues(spin)[0], shift]), [0, 0, 0, 1]])
        pose = placed @ np.linalg.inv(seen)
        options.append(
            (pose_distance(pose, rough.camera_to_base)[1], pose, transform(placed, corners[0]))
        )
    angle, pose, points = min(options, key=lambda option: option[0])
    fitted = replace(rough, camera_to_base=pose, mount=None)
    pixels = fitted.project(points)[:, :2]
    error = float(np.sqrt(((pixels - corners[1]) ** 2).sum(1).mean()))
    fault = None
    if error > MAX_ERROR * rough.size[0]:
        fault = f"corners miss by {error:.1f} px. Is the lens calibrated, and the board flat?"
    elif len(options) > 1 and angle > np.pi / len(options) * 0.7:
        fault = "the rig's rough pose is too far off to tell which way round the board lies."
    labels = Renderer(cell.with_camera(fitted)).labels(cell.states())[0]
    picture = outline(mark_corners(image, corners[1], pixels), labels)
    return destination.write(
        {"pose": pose}, f"the camera is at {pose[:3, 3].round(3).tolist()}", error, picture, fault
    )
