"""Another tool's calibration file, read whole or refused.

Tools name the same numbers in many ways. A lens term that is skipped moves pixels by tens, so
anything that looks like one and is not understood stops the reading.
"""

import re
from pathlib import Path

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.fitting.calibration.lens_entries import Entry, read_documents, squashed
from sim2real_env.rig.camera import Size

# Patterns for keys and models' names, once `squashed`.
_MATRIX = r"k|m|mtx|(cam|camera)?(intrinsics?|matrix)|(cam|camera|intrinsics?)(mat|matrix|mtx)"
_DISTORTION = r"d|coeffs|(lens)?dist(ortion)?(co(ef+|efficient)s?|param(eter)?s)?"
_TERMS = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
_SIZE = r"(cam|camera|image|img|frame)?(resolution|size)|dim"
_MODEL = r"(camera|distortion|lens|projection)?model(type)?|(distortion|lens)type"
_LIKE_A_TERM = r".*(dist(?!ance)|coef|radial|tangent|prism).*|kc|xi|alphac|tau[xy]|[kps]\d"
_NOT_A_TERM = r".*(err|rvec|tvec|roi|rotation|translation|quat|std|flag|fix|zero|new|undist).*"
_OF_A_PAIR = r"(left|right)?(k|m|d|mtx|dist|cameramatrix|distcoeffs)([0-2lr]|left|right)?"
_NOT_THE_CAMERA = r".*(board|pattern|target|marker|grid).*|roi"
_FISHEYE = r".*(fisheye|equi|kannala|ftheta|omni|doublesphere).*|kb[48]|mei|ds|eucm|ucm|fov"
_OPENCV = r"plumbbob|rationalpolynomial|radtan|radialtangential|brownconrady|(full)?opencv"
_ONLY_WITHOUT_TERMS = r"none|(inverse|modified)brownconrady"
_REALSENSE_MODELS = (
    "none",
    "modifiedbrownconrady",
    "inversebrownconrady",
    "ftheta",
    "brownconrady",
    "kannalabrandt4",
)
_MAX_OFF_CENTRE = 0.07  # of a side; 640×360 taken for 640×480 is off by 0.125
_VIDEO_MODES = (
    *((320, 240), (424, 240), (640, 360), (640, 400), (640, 480), (800, 600), (848, 480)),
    *((960, 540), (1024, 768), (1280, 720), (1280, 800), (1280, 960), (1280, 1024)),
    *((1600, 1200), (1920, 1080), (1920, 1200), (2560, 1440), (2592, 1944), (3840, 2160)),
)
_MAX_OFF_MODE = 0.03  # of a side; no two modes of one aspect are nearly as close as this
_SEVERAL = "it holds several cameras ({}). Copy the one that you use to a file of its own."


def read_lens(path: Path, size: Size) -> dict[str, np.ndarray]:
    """A rig camera's `size`, `matrix` and `distortion`.

    Where the file has no size, its centre must suit the given `size`, or just one usual video mode.
    """
    try:
        first, *others = (_lens(entries, size) for entries in read_documents(path) or [[]])
        if not all(np.array_equal(first[key], other[key]) for other in others for key in first):
            raise ValueError(_SEVERAL.format("one in each YAML document"))
    except ValueError as error:
        raise Sim2RealError(f"{path}: {error}") from None
    return first


def _lens(entries: list[Entry], size: Size) -> dict[str, np.ndarray]:
    _check_uncropped(entries)
    entries = [
        entry
        for entry in entries
        if not any(re.fullmatch(_NOT_THE_CAMERA, squashed(key)) for key in entry.keys[:-1])
    ]
    models = _models(entries)
    matrix = _matrix(entries)
    distortion = _distortion(entries, models)
    return {"size": _size(entries, matrix[:2, 2], size), "matrix": matrix, "distortion": distortion}


def _named(entries: list[Entry], pattern: str) -> list[Entry]:
    return [entry for entry in entries if re.fullmatch(pattern, entry.key)]


def _one(entries: list[Entry], pattern: str) -> np.ndarray | None:
    """The numbers under the keys that match, which must agree."""
    found, first = _named(entries, pattern), None
    for entry in found:
        if (numbers := entry.numbers) is None or not np.isfinite(numbers).all():
            raise ValueError(f"{entry} is {str(entry.value)[:40]!r}, where numbers are needed.")
        if first is not None and not np.array_equal(first, numbers):
            raise ValueError(_SEVERAL.format(f"{found[0]} and {entry}"))
        first = numbers
    return first


def _scalars(entries: list[Entry], *patterns: str) -> np.ndarray:
    """One number for each pattern, or NaN."""
    found = [_one(entries, pattern) for pattern in patterns]
    return np.array([np.nan if each is None or len(each) != 1 else each[0] for each in found])


def _count(entry: Entry) -> int:
    return 0 if entry.numbers is None else len(entry.numbers)


def _check_uncropped(entries: list[Entry]) -> None:
    """With ROS's binning or region of interest, the matrix is not that of the images."""
    for entry in _named(entries, "binning[xy]|[xy]offset"):
        if entry.numbers is not None and (entry.numbers > entry.key.startswith("binning")).any():
            raise ValueError(f"{entry} says that the images are binned or cropped. Turn that off.")


def _models(entries: list[Entry]) -> dict[str, Entry]:
    """The lens models that it names. Any that a rig cannot hold is refused."""
    models = {}
    for entry in entries:
        said = squashed(str(entry.value).rpartition(".")[2]).removeprefix("rs2distortion")
        if entry.key == "model" and said in tuple("012345") and _named(entries, "ppx"):
            said = _REALSENSE_MODELS[int(said)]
        flagged = "fisheye" in squashed("".join(entry.keys)) and said not in ("0", "false", "no")
        if flagged or (
            re.search("model|type|lens|projection|distortion", entry.key)
            and re.fullmatch(_FISHEYE, said)
        ):
            raise ValueError(
                f"{entry} says that it is for a fisheye lens, and a rig holds only OpenCV's "
                "pinhole model. Calibrate from photos of a board, or undistort the images first."
            )
        if re.fullmatch(_MODEL, entry.key):
            if not re.fullmatch(f"pinhole|{_OPENCV}|{_ONLY_WITHOUT_TERMS}", said):
                raise ValueError(f"{entry} is {entry.value!r}, not OpenCV's pinhole model.")
            models[said] = entry
    return models


def _matrix(entries: list[Entry]) -> np.ndarray:
    holders = [entry for entry in _named(entries, f"{_MATRIX}|{_OF_A_PAIR}") if _count(entry) == 9]
    if len({str(entry.numbers) for entry in holders}) > 1:
        raise ValueError(_SEVERAL.format(" and ".join(map(str, holders[:2]))))
    given, parts = _one(entries, _MATRIX), _scalars(entries, "fx", "fy", "cx|ppx", "cy|ppy")
    if given is not None and len(given) == 4:  # Kalibr's order
        parts = given
    if (given is None or len(given) == 4) and np.isfinite(parts).all():
        skew = np.nan_to_num(_scalars(entries, "skew")[0])
        return np.array([[parts[0], skew, parts[2]], [0, parts[1], parts[3]], [0, 0, 1]])
    if given is None or len(given) != 9:
        raise ValueError("it has no 3×3 `camera_matrix` or `K`, nor `fx`, `fy`, `cx` and `cy`.")
    matrix = given.reshape(3, 3)
    matrix = matrix if matrix[:2, 2].any() else matrix.T  # Open3D lists it column by column
    if (np.abs(matrix[[0, 1, 0, 1], [0, 1, 2, 2]] - parts) > 0.5).any():
        raise ValueError("its camera matrix disagrees with its `fx`, `fy`, `cx` and `cy`.")
    return matrix


def _distortion(entries: list[Entry], models: dict[str, Entry]) -> np.ndarray:
    listed, named = _one(entries, _DISTORTION), _scalars(entries, *_TERMS)
    understood = "|".join([_MATRIX, _DISTORTION, _MODEL, *_TERMS])
    for entry in entries:
        if re.fullmatch(f"{understood}|{_NOT_A_TERM}", entry.key):
            continue
        alone = listed is None and np.isnan(named).all() and _count(entry) in (4, 5, 8, 14)
        suspect = alone or re.fullmatch(_LIKE_A_TERM, entry.key)
        if suspect and (entry.numbers is None or entry.numbers.any()):
            raise ValueError(
                f"{entry} may be lens distortion, in a form that is not known. Give OpenCV's k1, "
                "k2, p1, p2 and k3 as `distortion_coefficients`, and remove it."
            )
    if np.isfinite(named[5]) and np.isnan(named[2:4]).all():
        raise ValueError("k1 to k4 without p1 and p2 are the terms of a fisheye lens.")
    terms = np.nan_to_num(named)
    if listed is not None:
        terms = np.pad(listed, (0, max(0, 8 - len(listed))))
        if (np.abs(terms[:8] - named) > 1e-4).any():
            raise ValueError(
                "its list of distortion terms disagrees with its `k1`, `k2` and so on."
            )
        if (len(listed) not in (4, 5) and len(listed) < 8 and listed.any()) or terms[8:].any():
            raise ValueError(f"it has {len(listed)} distortion terms; a rig holds 4, 5 or 8.")
        if len(listed) == 4 and listed.any() and not any(re.fullmatch(_OPENCV, m) for m in models):
            raise ValueError(
                "it has four distortion terms and names no model, as OpenCV's fisheye calibration "
                "does. If they are a pinhole's k1, k2, p1 and p2, add a fifth of 0."
            )
    for name, entry in models.items():
        if terms.any() and re.fullmatch(_ONLY_WITHOUT_TERMS, name):
            raise ValueError(
                f"{entry} is {entry.value!r}, whose terms do not mean what OpenCV's do. Calibrate "
                "from photos of a board."
            )
    return terms[: 8 if terms[5:].any() else 5]


def _size(entries: list[Entry], centre: np.ndarray, assumed: Size) -> np.ndarray:
    def off_centre(sides: np.ndarray) -> float:
        return float(np.abs(centre / np.maximum(sides, 1) - 0.5).max())

    sides = _scalars(entries, "(image|img|frame)?(width|w)", "(image|img|frame)?(height|h)")
    if np.isfinite(sides).all():
        return sides.round().astype(int)
    pair = _one([entry for entry in entries if _count(entry) == 2], _SIZE)
    if pair is not None:
        if off_centre(pair) > off_centre(pair[::-1]) + _MAX_OFF_CENTRE:
            raise ValueError("its size seems to be height, width. Give the width first.")
        return pair.round().astype(int)
    suited = [assumed]
    if off_centre(np.array(assumed)) > _MAX_OFF_CENTRE:
        suited = [mode for mode in _VIDEO_MODES if off_centre(np.array(mode)) < _MAX_OFF_MODE]
    if len(suited) != 1 or (np.abs(sides - suited[0]) > 0).any():
        raise ValueError(
            f"it does not give the image size, and its centre ({centre[0]:.0f}, {centre[1]:.0f}) "
            f"does not suit the rig's {assumed[0]}×{assumed[1]}. Put the size that it was "
            "calibrated at in the rig, or in the file as `image_width` and `image_height`."
        )
    return np.array(suited[0])
