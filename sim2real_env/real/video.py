"""Devices and streams through OpenCV, which drop reads and start in slow modes."""

import os
import threading
import time
from collections.abc import Iterator

import cv2
import numpy as np

from sim2real_env.rig.camera import Size

_FRAMES_PER_SECOND = 30
_RETRY_S = 0.02
_RETRY_FOR_S = 2.0
_BUFFERS = 2  # with one, a device skips the frame that comes while the last is being decoded


def open_video(source: int | str, size: Size | None) -> cv2.VideoCapture | None:
    """A device by its index, asked for `size`, or a stream by its URL. None if it cannot open."""
    # OpenCV and FFmpeg quote the whole URL, password and all, when they complain.
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    patience = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, 5000, cv2.CAP_PROP_READ_TIMEOUT_MSEC, 3000]
    video = (
        cv2.VideoCapture(source)
        if isinstance(source, int)
        else cv2.VideoCapture(source, cv2.CAP_FFMPEG, patience)
    )
    cv2.utils.logging.setLogLevel(level)
    if not video.isOpened():
        return None
    if isinstance(source, int):
        _choose_mode(video, size)
    return video


def _choose_mode(video: cv2.VideoCapture, size: Size | None) -> None:
    """V4L2 grants a size within the format, and a rate within both, so they go in that order.

    Uncompressed, USB 2 carries only 5 to 10 frames a second at 720p.
    """
    sides = (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT)
    # The camera's own format is for a size that it does not offer in MJPG.
    for fourcc in (cv2.VideoWriter.fourcc(*"MJPG"), video.get(cv2.CAP_PROP_FOURCC)):
        video.set(cv2.CAP_PROP_FOURCC, fourcc)
        for side, pixels in zip(sides, size or (), strict=False):
            video.set(side, pixels)
        if size is None or tuple(map(video.get, sides)) == tuple(size):
            break
    video.set(cv2.CAP_PROP_BUFFERSIZE, _BUFFERS)
    video.set(cv2.CAP_PROP_FPS, _FRAMES_PER_SECOND)


def read_video(video: cv2.VideoCapture, closed: threading.Event) -> Iterator[np.ndarray]:
    """RGB frames, until reads have failed for two seconds. The first may take any time."""
    deadline = np.inf
    try:
        while time.monotonic() < deadline and not closed.is_set():
            try:
                read, image = video.read()
            except cv2.error:  # a torn MJPG frame
                read = False
            if read and image is not None and image.size:
                yield cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
                deadline = time.monotonic() + _RETRY_FOR_S
            else:
                closed.wait(_RETRY_S)
    finally:
        video.release()
