"""Outlines and captions on RGB pictures, and videos of them."""

import os
import sys
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.files import atomic
from sim2real_env.videos import opencv_path


def outline(image: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A copy of the image with a green line around each label."""
    width = 2 + image.shape[1] // 1000
    edges = cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, np.ones((width, width), np.uint8)) > 0
    return np.where(edges[..., None], np.array([40, 255, 60], np.uint8), image)


def caption(image: np.ndarray, text: str, at: np.ndarray | tuple[float, float] = (4, 14)) -> None:
    """White text with a dark edge, drawn in place."""
    scale, (x, y) = max(0.4, image.shape[1] / 1200), np.clip(at, -9999, 9999).astype(int).tolist()
    for offset, shade in ((1, 0), (0, 255)):
        place = (x + offset, y + offset)
        cv2.putText(
            image, text, place, cv2.FONT_HERSHEY_SIMPLEX, scale, (shade,) * 3, 1, cv2.LINE_AA
        )


def side_by_side(images: list[np.ndarray]) -> np.ndarray:
    """One new image, with each at the height of the first."""
    height = len(images[0])
    sizes = [(max(1, round(each.shape[1] * height / len(each))), height) for each in images]
    return np.hstack(list(map(cv2.resize, images, sizes)))


class VideoFile(AbstractContextManager["VideoFile"]):
    """Frames written so far are kept even if the program ends in an error."""

    def __init__(self, path: Path, frames_per_second: float) -> None:
        if path.suffix.lower() not in (".mp4", ".avi", ".mkv", ".mov"):
            raise Sim2RealError(f"{path} must end in .mp4, .avi, .mkv or .mov.")
        self._path, self._rate, self._frames = path, frames_per_second, 0
        self._stack = ExitStack()
        self._writer: cv2.VideoWriter | None = None

    def __enter__(self) -> Self:
        return self

    def write(self, image: np.ndarray) -> None:
        image = np.pad(image, [(0, len(image) % 2), (0, image.shape[1] % 2), (0, 0)], "edge")
        if self._writer is None:
            partial = opencv_path(self._stack.enter_context(atomic(self._path)))
            codec = cv2.VideoWriter.fourcc(*"mp4v")
            self._writer = cv2.VideoWriter(partial, codec, self._rate, image.shape[1::-1])
            self._stack.callback(self._finish, self._writer, partial)
        self._frames += 1
        if not self._writer.isOpened():
            self._stack.close()
        self._writer.write(cv2.cvtColor(image, cv2.COLOR_RGB2BGR))

    def _finish(self, writer: cv2.VideoWriter, partial: Any) -> None:
        """OpenCV reports no failure to write, so read the file back."""
        writer.release()
        if cv2.VideoCapture(partial).get(cv2.CAP_PROP_FRAME_COUNT) < 0.9 * self._frames:
            raise Sim2RealError(f"Cannot write the video {self._path}. Is the disk full?")

    def __exit__(self, *_: object) -> None:
        self._stack.close()


class Window:
    """A window on the user's screen."""

    def __init__(self, title: str) -> None:
        if not self.possible():
            raise Sim2RealError("There is no screen to show a window on (DISPLAY is not set).")
        self._title, self._open = title, False

    @staticmethod
    def possible() -> bool:
        """OpenCV aborts the whole process when it finds no screen, so ask first."""
        return sys.platform != "linux" or bool(os.environ.get("DISPLAY"))

    def show(self, image: np.ndarray, wait_ms: int = 1) -> str:
        """Returns the key that was pressed, if any; Escape reads as "q"."""
        cv2.imshow(self._title, cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
        self._open = True
        key = cv2.waitKey(wait_ms)
        return "" if key < 0 else "q" if key == 27 else chr(key & 0xFF)

    def close(self) -> None:
        if self._open:
            cv2.destroyWindow(self._title)
            self._open = False


def scene_picture(scenes: np.ndarray, labels: int) -> np.ndarray:
    """UVL in false colour: red is u, green is v and blue is the label."""
    return (scenes * [255, 255, 255 / labels]).astype(np.uint8)
