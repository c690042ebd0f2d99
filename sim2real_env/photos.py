"""Reading photos, from a folder, a video or a LeRobot data set, and writing pictures."""

import io
import itertools
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
from PIL import Image, ImageOps

from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike, atomic, legible
from sim2real_env.recordings.frames import image_files, video_frames
from sim2real_env.recordings.layout import Recording
from sim2real_env.recordings.thinning import empty_handed, varied_frames
from sim2real_env.rig.camera import Camera, Size
from sim2real_env.rig.recorded import camera_feature, recorded_states
from sim2real_env.rig.rig import Rig
from sim2real_env.videos import is_cut_short, open_video

MAX_PHOTOS = 20_000
MAX_PIXELS = 80_000_000
PHOTO_SUFFIXES = frozenset(
    [".jpg", ".jpeg", ".jfif", ".mpo", ".png", ".bmp", ".tif", ".tiff", ".webp", ".heic", ".heif"]
)

_log = logging.getLogger(__name__)
pillow_heif.register_heif_opener()


def is_photo(path: Path, suffixes: frozenset[str] = PHOTO_SUFFIXES) -> bool:
    """By its name alone. Hidden files are not."""
    return path.suffix.lower() in suffixes and path.name[0] != "."


def list_photos(folder: PathLike, suffixes: frozenset[str] = PHOTO_SUFFIXES) -> list[Path]:
    """The pictures in a folder, sorted with numbers in numeric order. Hidden files are skipped."""
    found = [path for path in Path(folder).iterdir() if is_photo(path, suffixes) and path.is_file()]
    if not found:
        raise Sim2RealError(f"{folder} holds no photos ({', '.join(sorted(suffixes))}).")
    if len(found) > MAX_PHOTOS:
        raise Sim2RealError(f"{folder} has {len(found):,} photos; the limit is {MAX_PHOTOS:,}.")
    return sorted(found, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(24), path.name))


def read_photo(path: PathLike, at_least: Size | None = None) -> np.ndarray:
    """An upright (H, W, 3) uint8 RGB image. A large JPEG may be decoded at a smaller scale."""
    return _decode(path, path, at_least)


def _decode(data: PathLike | io.BytesIO, path: PathLike, at_least: Size | None) -> np.ndarray:
    """Messages call it `path`."""
    try:
        with Image.open(data) as file:
            if file.width * file.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if file.mode == "F":
                raise Sim2RealError(f"{path} has floating-point pixels. Save it with 8 or 16 bits.")
            if at_least is not None:
                file.draft(None, (2 * max(at_least),) * 2)
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            return np.array(image.convert("RGB"))
    except Image.DecompressionBombError:
        raise Sim2RealError(f"{path} is over the limit of {MAX_PIXELS:,} pixels.") from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise Sim2RealError(f"Cannot read the photo {path}: {error}") from None


@dataclass(frozen=True)
class Photos:
    """A folder of photos, one photo or a video, whose frames are named 000000, 000001 and so on."""

    path: Path
    files: list[Path] | None  # None for a video
    count: int
    frames_per_second: float | None = None
    kept_frames: frozenset[int] | None = None
    cut_short: bool = False  # then the video's last frame, which may be torn, is left out

    @classmethod
    def open(cls, source: PathLike, rig: Rig | None = None) -> "Photos":
        """From a LeRobot data set, they are the frames of the camera that `rig` is seen by."""
        path = Path(source)
        if recording := Recording.at(path):
            return RecordedPhotos.of(path, recording, rig)
        if not path.exists():
            raise Sim2RealError(f"{path} does not exist.")
        if path.is_dir() or path.suffix.lower() in PHOTO_SUFFIXES:
            files = list_photos(path) if path.is_dir() else [path]
            return cls(path, files, len(files))
        video, cut = open_video(path), is_cut_short(path)
        count, rate = int(video.get(cv2.CAP_PROP_FRAME_COUNT)), video.get(cv2.CAP_PROP_FPS)
        opened, readable = video.isOpened(), video.grab()
        if count < 1 or cut:  # the file does not say, or says what it should have held
            rest = itertools.islice(iter(video.grab, False), None if cut else MAX_PHOTOS)
            count = sum(rest) + (not cut)
        video.release()
        if cut and not (readable and count):
            raise Sim2RealError(f"The video {path} is cut short, and none of it can be read.")
        if opened and not readable:
            raise Sim2RealError(
                f"OpenCV cannot decode {path}. If it is a video, convert it to H.264 with FFmpeg."
            )
        if not readable:
            raise Sim2RealError(f"{path} is not a folder, a photo or a video that can be read.")
        return cls(path, None, count, rate or None, cut_short=cut)

    def follows_a_cut(self, name: str) -> bool:
        """Whether that frame starts an episode, so that it need not be like the one before."""
        return False

    def raw(self, at_least: Size | None = None) -> Iterator[tuple[str, np.ndarray]]:
        """Each name with its upright RGB image, one at a time."""
        if self.files is not None:
            yield from ((legible(file.name), read_photo(file, at_least)) for file in self.files)
            return
        if self.cut_short:
            _log.warning("%s is cut short, so it is read only as far as it goes.", self.path)
        for name, video in self._frames():
            yield name, cv2.cvtColor(video.retrieve()[1], cv2.COLOR_BGR2RGB)

    def frame_times_s(self) -> dict[str, float]:
        """Of a video's frames, from its first. Phones do not space them evenly."""
        times = {name: video.get(cv2.CAP_PROP_POS_MSEC) / 1000 for name, video in self._frames()}
        if (np.diff(list(times.values())) <= 0).any():
            if self.path.suffix.lower() != ".avi" or not self.frames_per_second:
                raise Sim2RealError(f"{self.path} does not say when its frames were taken.")
            # An AVI has one rate throughout, and no times of its own for reordered frames.
            return {name: int(name) / self.frames_per_second for name in times}
        first = min(times.values())
        return {name: time - first for name, time in times.items()}

    def _frames(self) -> Iterator[tuple[str, cv2.VideoCapture]]:
        """Each kept frame's name, and the video with that frame grabbed."""
        video, reached_s = open_video(self.path), 0.0
        last = max(self.kept_frames or [self.count - 1]) if self.cut_short else np.inf
        try:
            for index in itertools.count():
                if index > last or not video.grab():
                    break
                reached_s = video.get(cv2.CAP_PROP_POS_MSEC) / 1000
                if self.kept_frames is None or index in self.kept_frames:
                    yield f"{index:06d}", video
            # Only a warning: the frames so far are sound, and some formats only estimate a length.
            frames = max(index, reached_s * (self.frames_per_second or 0) + 1)
            if not self.cut_short and frames < 0.9 * video.get(cv2.CAP_PROP_FRAME_COUNT):
                _log.warning("%s seems cut short: only %d frames can be read.", self.path, index)
        finally:
            video.release()

    def prepared(self, camera: Camera, size: Size) -> Iterator[tuple[str, np.ndarray]]:
        """Each name with its image as a network's input."""
        for name, image in self.raw(size):
            yield (
                name,
                camera.prepare(image, size, str(self.path / name if self.files else self.path)),
            )

    def thinned(self, most: int) -> "Photos":
        """At most `most` of them, evenly spaced."""
        if self.count > MAX_PHOTOS:
            raise Sim2RealError(
                f"{self.path} has {self.count:,} frames; the limit is {MAX_PHOTOS:,}."
            )
        if self.count <= most:
            return self
        kept = _evenly(self.count, most).tolist()
        files = self.files and [self.files[index] for index in kept]
        return replace(self, files=files, count=most, kept_frames=frozenset(kept))

    def load(self, camera: Camera, size: Size, most: int) -> tuple[list[str], np.ndarray]:
        """The names, and an (N, H, W, 3) uint8 RGB array, of at most `most` photos."""
        names, images = zip(*self.thinned(most).prepared(camera, size), strict=True)
        return list(names), np.stack(images)


@dataclass(frozen=True, kw_only=True)
class RecordedPhotos(Photos):
    """One camera's frames in a LeRobot data set, named as in episode0003_000120."""

    recording: Recording
    feature: str
    rig: Rig | None

    @classmethod
    def of(cls, path: Path, recording: Recording, rig: Rig | None) -> "RecordedPhotos":
        count, feature = len(recording.index.frames), camera_feature(recording, rig)
        rate = recording.info.fps
        return cls(path, None, count, rate, recording=recording, feature=feature, rig=rig)

    def follows_a_cut(self, name: str) -> bool:
        return name in self._first_frames

    def raw(self, at_least: Size | None = None) -> Iterator[tuple[str, np.ndarray]]:
        recording, chosen = self.recording, self._chosen
        names = recording.index.names(chosen)
        if recording.info.features[self.feature].dtype == "video":
            yield from zip(names, video_frames(recording, self.feature, chosen), strict=True)
            return
        for name, data in zip(names, image_files(recording, self.feature, chosen), strict=True):
            yield name, _decode(data, f"{name} of {self.path}", at_least)

    def frame_times_s(self) -> dict[str, float]:
        raise Sim2RealError(f"{self.path} keeps no time of day, by which to match another log.")

    def thinned(self, most: int) -> "Photos":
        """At most `most` varied frames, in which nothing is carried. Each camera gets the same."""
        chosen, recording = self._chosen, self.recording
        kept = chosen[_evenly(self.count, min(most, self.count))]
        with suppress(Sim2RealError):  # whoever needs the joints is told why they cannot be read
            if self.rig is not None:
                states, episodes = recorded_states(recording, self.rig)[0], recording.index.episodes
                usable = chosen[empty_handed(states.openings[chosen])]
                kept = varied_frames(states.joints, episodes, usable, recording.info.fps, most)
        return replace(self, count=len(kept), kept_frames=frozenset(kept.tolist()))

    @property
    def _chosen(self) -> np.ndarray:
        kept = self.kept_frames
        return np.arange(self.count) if kept is None else np.array(sorted(kept))

    @cached_property
    def _first_frames(self) -> set[str]:
        index = self.recording.index
        return set(index.names(np.unique(index.episodes, return_index=True)[1]))


def _evenly(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, most).round().astype(int)


def write_picture(path: PathLike, image: np.ndarray) -> None:
    """Write an (H, W, 3) RGB or (H, W) grey uint8 image in the format that the suffix names."""
    if Path(path).suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise Sim2RealError(f"{path} must end in .png or .jpg.")
    with atomic(path) as partial:
        Image.fromarray(image).save(partial, quality=92, compress_level=3)


def contact_sheet(rows: list[np.ndarray]) -> np.ndarray:
    """One picture from rows of equally sized (N, H, W, 3) images."""
    return np.vstack([np.hstack(list(row)) for row in rows])
