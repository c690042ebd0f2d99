"""Bringing a drawing to the light of a photo, so that only their geometry is left to differ."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from sim2real_env.rig.light import COLOUR, FALLOFF, SHADING, falloff_basis, usual_lights
from sim2real_env.translate.backdrop import LOG_OUTLIER, regress

_FLOOR = 0.03  # added before taking logarithms, so that noise in the dark counts for little
_SAMPLES = 900
_MAX_CAST = 0.5
_SHADOW_PX, _SHADING_PX = 1.1, 2.5  # the finest change of light on the backdrop, and on parts
_SHADOW_RANGE, _SHADING_RANGE = (0.22, 1.2), (0.45, 1.5)
_THIRDS = np.full((1, 3), 1 / 3, np.float32)


@dataclass(frozen=True, eq=False)
class Gains:
    light: np.ndarray  # (L,) the light that explains most of them; see `rig.light`
    overall: np.ndarray  # (h, w, 3) by that light's colour and falloff
    on_parts: np.ndarray  # (h, w, 3) further, by its shading and by what it leaves unexplained
    on_backdrop: np.ndarray  # (h, w, 3) further, mostly shadows


def grey(image: np.ndarray) -> np.ndarray:
    return cv2.transform(image, _THIRDS)


def _some(mask: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(mask)
    return rows[:: 1 + len(rows) // _SAMPLES]


def _local_gains(
    ratio: np.ndarray,
    brightness: np.ndarray,
    mask: np.ndarray,
    expected: np.ndarray,
    sigma: float,
    limits: tuple[float, float],
) -> np.ndarray:
    """(h, w, 3) smooth gains that explain the log `ratio` within `mask`, by normalised convolution.

    Far from the mask, their logarithm is the `expected` one.
    """
    rows = _some(mask)
    # A shadow has the colour of the light that is left in it.
    dimming = np.minimum(brightness.ravel()[rows], 0)
    hues = (ratio.reshape(-1, 3)[rows] - brightness.ravel()[rows, None]).clip(-0.3, 0.3)
    cast = (dimming @ hues / (dimming @ dimming + 2)).clip(-_MAX_CAST, _MAX_CAST)

    def in_colour(log_gain: np.ndarray) -> np.ndarray:
        darker = np.minimum(log_gain, 0)
        return cv2.merge([log_gain + each * darker for each in cast])

    # Another thing seldom has the hue that a change of light would give.
    hue = ratio - in_colour(brightness)
    weights = mask / (1 + grey(hue * hue) * np.float32(3 / LOG_OUTLIER**2)) ** 2
    values = (brightness - expected).clip(math.log(limits[0]), math.log(limits[1]))
    sums = cv2.GaussianBlur(cv2.merge([weights * values, weights]), (0, 0), sigma)
    return cv2.exp(in_colour(expected + sums[..., 0] / (sums[..., 1] + np.float32(0.02))))


class Relighting:
    def __init__(self, width: int, height: int) -> None:
        self._basis = np.dstack(
            [np.ones((height, width), np.float32), falloff_basis(width, height)]
        )

    def __call__(
        self, photo: np.ndarray, drawn: np.ndarray, cover: np.ndarray, normals: np.ndarray
    ) -> Gains:
        """From (h, w, 3) images in [0, 1], the parts' share of each pixel, and their normals."""
        ratio = cv2.log((photo + _FLOOR) / (drawn + _FLOOR))
        brightness, unclipped = grey(ratio), grey(photo) < 0.97
        bare, solid = (cover < 0.02) & unclipped, (cover > 0.98) & unclipped

        rows = _some(bare & (grey(drawn) > 0.06))
        falloff = regress(self._basis.reshape(-1, 6)[rows].T, brightness.ravel()[rows], 0.5)
        tints = ratio.reshape(-1, 3)[rows] - brightness.ravel()[rows, None]
        tint = np.median(tints, axis=0) if len(rows) else np.zeros(3, np.float32)
        smooth = self._basis @ falloff
        overall = cv2.merge([smooth + each for each in tint])
        ratio, brightness = ratio - overall, brightness - smooth
        on_backdrop = _local_gains(ratio, brightness, bare, 0 * smooth, _SHADOW_PX, _SHADOW_RANGE)

        rows = _some(solid)
        facing = np.vstack([np.ones(len(rows), np.float32), normals.reshape(-1, 3)[rows].T])
        shading = regress(facing, brightness.ravel()[rows], 3.0)
        shaded = normals @ shading[1:] + shading[0]
        on_parts = _local_gains(ratio, brightness, solid, shaded, _SHADING_PX, _SHADING_RANGE)

        light = usual_lights(1)[0]
        light[COLOUR], light[FALLOFF] = falloff[0] + tint, falloff[1:]
        light[SHADING][:4] = shading
        return Gains(light, cv2.exp(overall), on_parts, on_backdrop)


def relit(image: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """An image under (h, w, 3) or (h, w, 1) gains, as `Relighting` measures them."""
    return (image + np.float32(_FLOOR)) * gain - np.float32(_FLOOR)
