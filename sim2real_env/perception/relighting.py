"""Bringing a drawing to the light of a photo, so that only their geometry is left to differ."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from sim2real_env.rig.light import COLOUR, FALLOFF, SHADING, falloff_basis, usual_lights
from sim2real_env.translate.backdrop import LOG_OUTLIER, regress

_FLOOR = 0.03  # added before taking logarithms, so that noise in the dark counts for little
_SAMPLES = 900
_SHADOW_PX, _SHADING_PX = 1.5, 3.0  # the finest change of light on the backdrop, and on parts
_SHADOW_RANGE, _SHADING_RANGE = (0.3, 1.15), (0.55, 1.5)
_THIRDS = np.full((1, 3), 1 / 3, np.float32)


@dataclass(frozen=True, eq=False)
class Gains:
    light: np.ndarray  # (L,) the light that explains most of them; see `rig.light`
    overall: np.ndarray  # (h, w, 3) by that light's colour and falloff
    on_parts: np.ndarray  # (h, w) further, by its shading and by what it leaves unexplained
    on_backdrop: np.ndarray  # (h, w) further, mostly shadows


def grey(image: np.ndarray) -> np.ndarray:
    return cv2.transform(image, _THIRDS)


def _smoothed(
    values: np.ndarray, weights: np.ndarray, sigma: float, limits: tuple[float, float]
) -> np.ndarray:
    """Normalised convolution, which falls back to 0 where nothing near has weight."""
    sums = cv2.GaussianBlur(
        cv2.merge([weights * values.clip(math.log(limits[0]), math.log(limits[1])), weights]),
        (0, 0),
        sigma,
    )
    return sums[..., 0] / (sums[..., 1] + np.float32(0.02))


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

        rows = np.flatnonzero(bare & (grey(drawn) > 0.06))
        rows = rows[:: 1 + len(rows) // _SAMPLES]
        falloff = regress(self._basis.reshape(-1, 6)[rows].T, brightness.ravel()[rows], 0.5)
        tints = ratio.reshape(-1, 3)[rows] - brightness.ravel()[rows, None]
        tint = np.median(tints, axis=0) if len(rows) else np.zeros(3, np.float32)
        smooth = self._basis @ falloff
        hue = ratio - cv2.merge([brightness + each for each in tint])
        brightness -= smooth

        rows = np.flatnonzero(solid)
        rows = rows[:: 1 + len(rows) // _SAMPLES]
        facing = np.vstack([np.ones(len(rows), np.float32), normals.reshape(-1, 3)[rows].T])
        shading = regress(facing, brightness.ravel()[rows], 3.0)
        shaded = normals @ shading[1:] + shading[0]

        # Light and shadow leave a colour's hue alone, and another thing seldom does.
        same_hue = 1 / (1 + 3 * grey(hue * hue) / np.float32(LOG_OUTLIER**2)) ** 2
        on_parts = _smoothed(brightness - shaded, same_hue * solid, _SHADING_PX, _SHADING_RANGE)
        on_backdrop = _smoothed(brightness, same_hue * bare, _SHADOW_PX, _SHADOW_RANGE)

        light = usual_lights(1)[0]
        light[COLOUR], light[FALLOFF] = falloff[0] + tint, falloff[1:]
        light[SHADING][:4] = shading
        overall = cv2.exp(cv2.merge([smooth + each for each in tint]))
        return Gains(light, overall, cv2.exp(shaded + on_parts), cv2.exp(on_backdrop))


def relit(image: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """An image under (h, w, 3) or (h, w, 1) gains, as `Relighting` measures them."""
    return (image + np.float32(_FLOOR)) * gain - np.float32(_FLOOR)
