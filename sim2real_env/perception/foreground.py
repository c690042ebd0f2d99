"""Where a photo shows anything but the backdrop and its shadows. No texture plays a part."""

import cv2
import numpy as np

from sim2real_env.perception.photometric import Comparison, PhotometricObjective, blurred, squares
from sim2real_env.perception.relighting import grey, relit
from sim2real_env.rig.camera import resize

MIN_CLEAR = 0.8  # of a part's middle must stand out, or its outline cannot be told
_DARKER = 0.35  # how much a mere darkening counts, which may be a shadow
_CLEAR = 3.0  # times the noise: a contrast that cannot be the backdrop


def foreground(
    objective: PhotometricObjective, comparison: Comparison, photo: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """At the size of the translator's `photo` and its drawn `labels`: each pixel's opacity, and
    whether it differs from the backdrop beyond doubt."""
    size, open_table = photo.shape[1::-1], (comparison.drawing.cover < 0.02).astype(np.float32)
    measured = grey(comparison.fake + 0.03) / grey(objective.backdrop + 0.03)
    shade = np.ones_like(measured)
    for sigma, doubt in ((3.0, 0.02), (0.7, 0.05)):  # beneath a part, it is as it is beside it
        shade = (blurred(measured * open_table, sigma) + doubt * shade) / (
            blurred(open_table, sigma) + doubt
        )
    return _opacity(
        relit(photo / np.float32(255), resize(1 / comparison.gains.overall, size)),
        relit(objective.appearance.backdrop / np.float32(255), resize(shade, size)[..., None]),
        labels == 0,
    )


def _opacity(
    photo: np.ndarray, bare: np.ndarray, free: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(H, W) each pixel's contrast with the backdrop over the highest nearby, which puts an edge at
    one half however strong it is; and where that contrast is beyond doubt."""
    difference = photo - bare
    along = 3 * grey(difference * bare) / np.sqrt(squares(bare) + 1e-4)
    contrast = np.sqrt(
        np.maximum(squares(difference) - (1 - _DARKER**2) * np.minimum(along, 0) ** 2, 0)
    )
    noise = max(float(np.median(contrast[::3, ::3][free[::3, ::3]])), 0.012)
    highest = cv2.dilate(blurred(contrast, 0.8), np.ones((5, 5), np.uint8))
    full = np.clip(0.9 * highest, 2 * _CLEAR * noise, max(0.16, 2 * _CLEAR * noise))
    return (2 * (contrast - noise) / (full - noise) - 0.5).clip(0, 1), contrast > _CLEAR * noise


def share_clear(own: np.ndarray, clear: np.ndarray) -> float:
    """How much of the middle of a part's mask stands out from the backdrop."""
    inset = cv2.distanceTransform(own.astype(np.uint8), cv2.DIST_L2, 3)
    return float(clear[inset > 0.4 * inset.max()].mean())
