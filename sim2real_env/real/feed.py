"""A camera, stream or recording, read by a thread that keeps only the newest frame."""

import itertools
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from sim2real_env.control import CONTROL_HZ
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike
from sim2real_env.photos import Photos
from sim2real_env.rig.camera import Size

Source = int | PathLike | Callable[[], np.ndarray | None]
"""A device index, stream URL, video, folder or photo; or a function that waits for the next RGB
frame of a live camera and returns None once that is lost."""

MAX_AGE_S = 0.5  # an older frame is stale
_OPEN_WITHIN_S = 10.0


class CameraLost(Sim2RealError):
    pass


class RecordingEnded(CameraLost):
    pass


@dataclass(frozen=True, eq=False)
class Frame:
    image: np.ndarray  # (H, W, 3) uint8 RGB
    arrived: float  # on the monotonic clock
    changed: float  # when a live picture last differed from the one before


def picture_fault(frame: Frame, size: Size) -> str | None:
    """Why a frame is no use at all, or None."""
    height, width = frame.image.shape[:2]
    if (width, height) != size:
        return f"the frame is {width}×{height}, and the rig's camera is {size[0]}×{size[1]}"
    if frame.arrived - frame.changed > MAX_AGE_S / 2:
        return "the picture is frozen"
    return "the picture is black or blank" if is_blank(frame.image) else None


def is_blank(image: np.ndarray) -> bool:
    samples = image[:: 1 + image.shape[0] // 32, :: 1 + image.shape[1] // 32, 1]
    return bool(np.ptp(np.percentile(samples, [2, 98])) < 12)


def redacted(source: object) -> str:
    """A source's name without anything that could be a password."""
    scheme, is_url, rest = str(source).partition("://")
    if callable(source) or not is_url:
        could_hide_one = callable(source) or (
            re.search("[@=]", scheme) and not Path(scheme).exists()
        )
        return "camera" if could_hide_one else scheme
    authority, *tail = re.split(r"[/?#;]", rest, maxsplit=1)
    return f"{scheme}://{'' if '@' in ''.join(tail) else authority.rpartition('@')[2] + '/'}..."


class Feed(AbstractContextManager["Feed"]):
    """A recording plays in real time: a folder at ten photos a second, a single photo for ever."""

    def __init__(self, source: Source, size: Size | None = None) -> None:
        """A device is asked for `size`."""
        self.name, self.live = redacted(source), True
        self._news = threading.Condition()
        self._closed = threading.Event()
        self._frame: Frame | None = None
        self._end: CameraLost | None = None
        if callable(source):
            images = _called(source)
        elif device := re.fullmatch(r"(?:/dev/video)?(\d+)", _behind_links(str(source))):
            images = self._captured(int(device[1]), size)
        elif "://" in str(source):
            images = self._captured(str(source), None)
        elif not Path(str(source)).exists():
            raise CameraLost(f"{self.name} is not a file, a folder, a device index or a URL.")
        else:
            self.live, images = False, self._played(Photos.open(str(source)))
        self._thread = threading.Thread(target=self._read, args=(images,), daemon=True)
        self._thread.start()
        try:
            if self.newer_than(0, _OPEN_WITHIN_S) is None:
                raise CameraLost(f"{self.name} gave no picture in {_OPEN_WITHIN_S:.0f} s.")
        except BaseException:
            self.close()
            raise

    def newer_than(self, moment: float, timeout_s: float) -> Frame | None:
        """The newest frame if it arrived after `moment`, waiting for one if need be."""

        def fresh() -> bool:
            return self._frame is not None and self._frame.arrived > moment

        with self._news:
            self._news.wait_for(lambda: fresh() or self._end, timeout_s)
            if self._end is not None and (self.live or not fresh()):
                raise self._end
            return self._frame if fresh() else None

    def close(self) -> None:
        self._closed.set()
        self._thread.join(2)

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read(self, images: Any) -> None:
        end = (
            CameraLost(f"Lost {self.name}.") if self.live else RecordingEnded(f"{self.name} ended.")
        )
        try:
            with closing(images):
                for image in images:
                    now, last = time.monotonic(), self._frame
                    same = (
                        self.live
                        and last is not None
                        and np.array_equal(last.image[::4], image[::4])
                    )
                    with self._news:
                        self._frame = Frame(image, now, last.changed if last and same else now)
                        self._news.notify_all()
                    if self._closed.is_set():
                        break
        except Exception as error:  # handed to the thread that is waiting for a frame
            end = CameraLost(f"Lost {self.name}: {error}")
        with self._news:
            self._end = end
            self._news.notify_all()

    def _played(self, photos: Photos) -> Iterator[np.ndarray]:
        images: Iterator[np.ndarray] = (image for _, image in photos.raw())
        if photos.files is not None and photos.count == 1:
            images = itertools.repeat(next(images))
        start = time.monotonic()
        for index, image in enumerate(images):
            self._closed.wait(
                start + index / (photos.frames_per_second or CONTROL_HZ) - time.monotonic()
            )
            yield image

    def _captured(self, source: int | str, size: Size | None) -> Iterator[np.ndarray]:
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
            raise CameraLost(
                f"Cannot open the camera {self.name}. Check that it is connected, that no other "
                "program has it, and that you may read it (on Linux, the `video` group)."
            )
        if size is not None:
            video.set(cv2.CAP_PROP_FRAME_WIDTH, size[0])
            video.set(cv2.CAP_PROP_FRAME_HEIGHT, size[1])
            video.set(cv2.CAP_PROP_BUFFERSIZE, 1)

        def frames() -> Iterator[np.ndarray]:
            try:
                while (result := video.read())[0]:
                    yield cv2.cvtColor(result[1], cv2.COLOR_BGR2RGB)
            finally:
                video.release()

        return frames()


def _behind_links(name: str) -> str:
    """A stable name such as /dev/v4l/by-id/... is a link to the device."""
    return os.path.realpath(name) if name.startswith("/dev/") else name


def _called(camera: Callable[[], np.ndarray | None]) -> Iterator[np.ndarray]:
    while (image := camera()) is not None:
        yield image.copy()  # the caller may draw its next frame in the same buffer
