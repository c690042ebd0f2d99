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

import numpy as np

from sim2real_env.control import CONTROL_HZ
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike
from sim2real_env.photos import Photos
from sim2real_env.real.video import open_video, read_video
from sim2real_env.rig.camera import Size

Source = int | PathLike | Callable[[], np.ndarray | None]
"""A device index, stream URL, video, folder or photo; or a function that waits for the next RGB
frame of a live camera and returns None once that is lost."""

MAX_AGE_S = 0.5  # an older frame is stale
_OPEN_WITHIN_S = 10.0
_WARM_UP_S = 5.0
_STEADY_S, _STEADY_SHARE = 0.3, 0.03  # a device is warm once its brightness changes no faster


class CameraLost(Sim2RealError):
    pass


class RecordingEnded(CameraLost):
    pass


@dataclass(frozen=True, eq=False)
class Frame:
    image: np.ndarray  # (H, W, 3) uint8 RGB
    arrived: float  # on the monotonic clock
    changed: float  # when a live picture last differed from the one before
    number: int = 0  # counted from the feed's first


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

    def __init__(self, source: Source, size: Size | None = None, label: str | None = None) -> None:
        """A device is asked for `size`. A live camera is given time to warm up.

        `label` tells it from other cameras in messages.
        """
        self.name, self.live = redacted(source) + (f" ({label})" if label else ""), True
        self._news = threading.Condition()
        self._closed = threading.Event()
        self._frame: Frame | None = None
        self._end: CameraLost | None = None
        device = None
        if callable(source):
            images = _called(source, self._closed)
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
            if (first := self.newer_than(0, _OPEN_WITHIN_S)) is None:
                raise CameraLost(f"{self.name} gave no picture in {_OPEN_WITHIN_S:.0f} s.")
            if self.live:
                self._warm_up(first, _STEADY_S if device else 0)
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

    def watch(self, size: Size | None, seconds: float) -> tuple[Frame, float]:
        """The last frame of that time, and the frames a second. Raises at any gap or bad frame."""
        first = self.newer_than(0, 0)
        assert first is not None
        frame = first
        while True:
            height, width = frame.image.shape[:2]
            if fault := picture_fault(frame, size or (width, height)):
                raise Sim2RealError(
                    f"{self.name}: {fault}. Check the lens cap, the light and the camera's mode."
                )
            if (elapsed_s := frame.arrived - first.arrived) >= seconds:
                return frame, (frame.number - first.number) / elapsed_s
            if (newer := self.newer_than(frame.arrived, MAX_AGE_S)) is None:
                raise Sim2RealError(
                    f"{self.name} left a gap of over {MAX_AGE_S} s between frames. Try a smaller "
                    "size, or more light."
                )
            frame = newer

    def close(self) -> None:
        self._closed.set()
        self._thread.join(2)

    def __exit__(self, *_: object) -> None:
        self.close()

    def _warm_up(self, frame: Frame, steady_s: float) -> None:
        """Wait for a picture whose exposure has settled. One that stays dark is a later fault."""
        deadline = frame.arrived + _WARM_UP_S
        while steady_s or is_blank(frame.image):
            later = self.newer_than(frame.arrived + steady_s, deadline - time.monotonic())
            if later is None or later.arrived > deadline:
                return
            before, after = (each.image[::8, ::8].mean() for each in (frame, later))
            if not is_blank(frame.image) and abs(after - before) < _STEADY_SHARE * after:
                return
            frame = later

    def _read(self, images: Any) -> None:
        end = (
            CameraLost(f"Lost {self.name}.") if self.live else RecordingEnded(f"{self.name} ended.")
        )
        try:
            with closing(images):
                for number, image in enumerate(images):
                    now, last = time.monotonic(), self._frame
                    same = (
                        self.live
                        and last is not None
                        and np.array_equal(last.image[::4], image[::4])
                    )
                    changed = last.changed if last and same else now
                    with self._news:
                        self._frame = Frame(image, now, changed, number)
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
        if (video := open_video(source, size)) is None:
            raise CameraLost(
                f"Cannot open the camera {self.name}. Check that it is connected, that no other "
                "program has it, and that you may read it (on Linux, the `video` group)."
            )
        return read_video(video, self._closed)


def _behind_links(name: str) -> str:
    """A stable name such as /dev/v4l/by-id/... is a link to the device."""
    return os.path.realpath(name) if name.startswith("/dev/") else name


def _called(
    camera: Callable[[], np.ndarray | None], closed: threading.Event
) -> Iterator[np.ndarray]:
    while not closed.is_set():
        if (given := camera()) is None:
            raise CameraLost("its function returned None instead of a frame.")
        if isinstance(given, tuple):
            raise CameraLost(
                "its function returned a tuple, as OpenCV's read() does. Return the frame alone, "
                "as RGB: cv2.cvtColor(capture.read()[1], cv2.COLOR_BGR2RGB)."
            )
        image = np.array(given)  # a copy, as the caller may draw its next frame in the same buffer
        if not image.size:
            closed.wait(0.01)
        elif image.dtype != np.uint8 or image.shape[2:] != (3,):
            raise CameraLost(f"a frame is (H, W, 3) uint8 RGB, not {image.shape} {image.dtype}.")
        else:
            yield image
