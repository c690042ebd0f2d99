"""Scenes as files: 8-bit and 16-bit PNG or TIFF, and EXR. Red is u, green is v, blue the label."""

import os
from pathlib import Path

import cv2
import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike, atomic
from sim2real_env.photos import list_photos

MAX_SCENE_LABELS = 256
_SUFFIXES = frozenset([".png", ".tif", ".tiff", ".exr"])
# A tool that saves a scene at another bit depth rescales its labels by one of these.
_LABEL_SCALES = (1, 257, 1 / 257, 255, 1 / 255, 65535, 1 / 65535)


def list_scenes(folder: PathLike) -> list[Path]:
    if not Path(folder).is_dir():
        raise Sim2RealError(f"{folder} is not a folder of scenes.")
    return list_photos(folder, _SUFFIXES)


def read_scene(path: Path) -> np.ndarray:
    """(H, W, 3) float32, with u and v in [0, 1] and the labels as the file has them."""
    if path.suffix.lower() == ".exr":
        image = _read_exr(path)
    else:
        data = np.fromfile(path, np.uint8)
        image = cv2.imdecode(data, cv2.IMREAD_UNCHANGED) if len(data) else None
        image = image[..., 2::-1] if image is not None and image.ndim == 3 else None
    if image is None or not np.isfinite(image).all():
        raise Sim2RealError(f"{path} is damaged, or is not a scene with three channels.")
    scene = image.astype(np.float32)
    if image.dtype.kind == "u":
        scene[..., :2] /= np.iinfo(image.dtype).max
    scene[..., :2] = scene[..., :2].clip(0, 1)
    return scene


def _read_exr(path: Path) -> np.ndarray | None:
    import OpenEXR

    try:
        with OpenEXR.File(os.fsencode(path), separate_channels=True) as file:
            return np.dstack([file.channels()[name].pixels for name in "RGB"])
    except (RuntimeError, ValueError, KeyError):
        return None


def write_scene(path: Path, scene: np.ndarray) -> None:
    import OpenEXR

    header = {"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}
    with (
        atomic(path) as partial,
        OpenEXR.File(header, {"RGB": np.ascontiguousarray(scene)}) as file,
    ):
        try:
            file.write(os.fsencode(partial))
        except (RuntimeError, UnicodeDecodeError) as error:  # the library's message holds the path
            cause = os.fsdecode(error.object) if isinstance(error, UnicodeDecodeError) else error
            raise Sim2RealError(f"Cannot write {path}: {cause}") from None


def label_values(scenes: list[np.ndarray]) -> np.ndarray:
    """The distinct labels, in order. Values within rounding of each other are one label."""
    values = np.unique(np.concatenate([np.unique(scene[..., 2]) for scene in scenes]))
    values = values[np.diff(values, prepend=-np.inf) > 1e-5]
    if len(values) > MAX_SCENE_LABELS:
        raise Sim2RealError(
            f"The scenes have {len(values)} label values; the limit is {MAX_SCENE_LABELS}. Draw "
            "them without antialiasing, which blends labels."
        )
    return values


def relabelled(scene: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The scene with each label replaced by its place among the `known` values."""
    values, places = np.unique(scene[..., 2], return_inverse=True)
    for scale in _LABEL_SCALES if len(values) < 10_000 else ():
        gaps = np.abs(values[:, None] * scale - known)
        rounding = 2e-5 if scale == 1 else 0.5 * min(scale, 1) + 1e-6
        if (gaps.min(1) <= rounding).all() and (
            scale == 1 or len(set(gaps.argmin(1))) == len(values)
        ):
            return np.dstack([scene[..., :2], gaps.argmin(1)[places].astype(np.float32)])
    strangers = np.setdiff1d(values, known)[:5].tolist()
    raise Sim2RealError(f"The translator knows the labels {known.tolist()}, and not {strangers}.")
