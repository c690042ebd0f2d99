"""What observations and actions mean, for simulation, policies and the real cell alike."""

from numbers import Real

import numpy as np
from gymnasium import spaces

from sim2real_env.errors import Sim2RealError
from sim2real_env.rig.camera import Size

CONTROL_HZ = 10
DEFAULT_IMAGE_SIZE = 128

Observation = dict[str, np.ndarray]


def as_rate(control_hz: float) -> float:
    if not (isinstance(control_hz, Real) and 1 <= control_hz <= 100):
        raise Sim2RealError(f"control_hz is 1 to 100, not {control_hz!r}.")
    return control_hz


def as_size(image_size: int | Size) -> Size:
    sides = np.asarray(image_size)
    if (
        sides.dtype.kind not in "iu"
        or sides.shape not in ((), (2,))
        or not (8 <= sides.min() <= sides.max() <= 4096)
    ):
        raise Sim2RealError(
            f"image_size is a side or (width, height), 8 to 4096, not {image_size!r}."
        )
    width, height = np.broadcast_to(sides, 2).tolist()
    return width, height


def image_key(camera: str, first: str, kind: str = "image") -> str:
    """Where an observation has a camera's image, depth or labels. `first` is its first camera."""
    return kind if camera == first else f"{kind}_{camera}"


def photo_space(size: Size) -> spaces.Box:
    return spaces.Box(0, 255, (size[1], size[0], 3), np.uint8)
