"""Frames far larger than the photos, on a CPU, where the light network is most of the work.

Light is smooth, and the photos taught nothing finer than their own pixels. So it is worked out in
a smaller picture and enlarged part by part. Outlines and textures are drawn at full size.
"""

import functools
from collections.abc import Iterator

import cv2
import numpy as np

from sim2real_env.render import gl
from sim2real_env.render.appearance import Appearance
from sim2real_env.render.composing import Box, InOpenCV, box_around, words
from sim2real_env.render.shading import Shading
from sim2real_env.rig.camera import Size

_HIGHEST_GAIN, _ZERO_OFFSET = 2, 64  # of light in four bytes: RGB offsets, then a gain
PRELUDE = f"#define PACKED vec2({_HIGHEST_GAIN}, {_ZERO_OFFSET} / 255.0)\n"  # for `paint.frag`
_OPAQUE = words(np.array([0, 0, 0, 255], np.uint8))
_PREFERENCE = np.array([[3], [2], [1], [0]], np.uint8)  # among four neighbours, the nearest first


def light_step(size: Size, photos: Size) -> int:
    """The most pixels that can share their light, along each side, in whole squares."""
    common = np.gcd(*size)
    return max(k for k in range(1, max(size[0] // photos[0], 1) + 1) if common % k == 0)


class Enlarging(InOpenCV):
    """Takes the packed light and its labels, a `step`th of the size, in place of painted parts."""

    def __init__(self, shading: Shading, appearance: Appearance, step: int) -> None:
        super().__init__(shading, appearance)
        self._step, (width, height) = step, self._renderer.camera.size
        self.size = width // step, height // step

    def _parts(self, painted: gl.Target) -> Iterator[tuple[np.ndarray, Box]]:
        step, drawn = self._step, self._renderer.draw(painted.tiles, "TEXELS").staged()
        for texels, light, lit in zip(drawn, painted.staged(), painted.read(1), strict=True):
            y, x = (slice(s.start // step, -(-s.stop // step)) for s in box_around(texels))
            box = np.s_[y.start * step : y.stop * step, x.start * step : x.stop * step]
            labels = cv2.extractChannel(texels[box], 3)
            large = self._enlarged(light[y, x].copy(), cv2.extractChannel(lit[y, x], 0), labels)
            yield _under(large, texels[box], labels), box

    def _enlarged(self, light: np.ndarray, lit: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The `light` of a small picture, whose labels are `lit`, for each of `labels`."""
        large = cv2.resize(light, (labels.shape[1], len(labels)))
        # Where that mixed in another part's light, or the backdrop's, one pixel's is taken.
        mixed = np.flatnonzero((_agreed(lit, self._step) != labels) & (labels > 0))
        y, x = np.divmod(mixed, labels.shape[1])
        nearest = self._nearest(lit, labels.take(mixed), y, x)
        mean = words(np.array(cv2.mean(light, lit)).round().astype(np.uint8))
        words(large).put(mixed, np.where(lit.take(nearest), words(light).take(nearest), mean))
        return large

    def _nearest(
        self, lit: np.ndarray, labels: np.ndarray, y: np.ndarray, x: np.ndarray
    ) -> np.ndarray:
        """For each pixel, the flat index of its nearest neighbour in `lit` that has its label, or
        failing that, any label. A sliver may have only the backdrop for neighbours."""
        rows, columns = (_neighbours(length, self._step) for length in lit.shape)
        around = ((rows * lit.shape[1]).take(y, 1)[:, None] + columns.take(x, 1)).reshape(4, -1)
        theirs = lit.take(around)
        ranks = (theirs == labels) * np.uint8(8) + (theirs > 0) * np.uint8(4) + _PREFERENCE
        return around[3 - (ranks.max(0) & 3), np.arange(len(labels))]


@functools.lru_cache(maxsize=256)
def _neighbours(length: int, step: int) -> np.ndarray:
    """(2, length * step) along an axis: the small picture's nearest pixel, and the next."""
    own, past = np.divmod(np.arange(length * step), step)
    return np.stack([own, own + np.where(2 * past < step, -1, 1)]).clip(0, length - 1)


def _agreed(lit: np.ndarray, step: int) -> np.ndarray:
    """For each large pixel, the label that its four neighbours in `lit` share, or else zero."""
    rimmed = cv2.copyMakeBorder(lit, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    pairs = rimmed[1:] * (rimmed[1:] == rimmed[:-1])
    fours = pairs[:, 1:] * (pairs[:, 1:] == pairs[:, :-1])
    large = cv2.resize(fours, None, fx=step, fy=step, interpolation=cv2.INTER_NEAREST)
    inner = slice((step + 1) // 2, -(step // 2))
    return large[inner, inner]


def _under(light: np.ndarray, texels: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(H, W, 4) uint8 lit texels, opaque where there is a label and zeros elsewhere."""
    colours = cv2.cvtColor(cv2.extractChannel(light, 3), cv2.COLOR_GRAY2RGBA)
    cv2.multiply(colours, texels, colours, _HIGHEST_GAIN / 255)
    cv2.addWeighted(colours, 1, light, 1, -_ZERO_OFFSET, colours)
    words(colours)[...] |= _OPAQUE
    return cv2.copyTo(colours, labels)
