"""Telling from the backdrop whether the camera has moved, under any light."""

import cv2
import numpy as np

from sim2real_env.rig.camera import resize

_MAX_SHIFT = 1 / 250  # of the image's width
_MIN_UNMOVED = 0.22  # of the corners; the arm, the objects and deep shadows may hide many
_MIN_CORNERS = 6
_FAINTEST = 3e-5  # a corner's strength; the noise that is left in a blank backdrop has less
_WIDTH_PX = 320
_MISMATCH = 24  # the mean difference between two unrelated patches of `_local_contrast` is about 40


def _local_contrast(image: np.ndarray) -> np.ndarray:
    """Fine detail over its own local strength, which neither a lamp nor a soft shadow changes."""
    grey = cv2.log(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32) + 10)
    detail = cv2.GaussianBlur(grey, (5, 5), 1.0) - cv2.blur(grey, (9, 9))
    strength = cv2.sqrt(cv2.blur(detail * detail, (11, 11)) + 0.01**2)
    return cv2.convertScaleAbs((detail / strength).clip(-3, 3), alpha=40, beta=128)


class Landmarks:
    """Corners of the backdrop, which stay where they are unless the camera moves."""

    def __init__(self, backdrop: np.ndarray) -> None:
        width = min(_WIDTH_PX, backdrop.shape[1])
        self._size = width, round(width * backdrop.shape[0] / backdrop.shape[1])
        backdrop = resize(backdrop, self._size)
        self._contrast, grey = _local_contrast(backdrop), cv2.cvtColor(backdrop, cv2.COLOR_RGB2GRAY)
        strong = (cv2.cornerMinEigenVal(grey, 7) > _FAINTEST).astype(np.uint8)
        corners = cv2.goodFeaturesToTrack(grey, 60, 0.02, width / 14, mask=strong, blockSize=7)
        self._corners = np.empty((0, 1, 2), np.float32) if corners is None else corners

    @property
    def can_tell(self) -> bool:
        """A blank backdrop looks the same from anywhere."""
        return len(self._corners) >= _MIN_CORNERS

    def unmoved_share(self, image: np.ndarray) -> float:
        contrast = _local_contrast(resize(image, self._size))
        found, followed, error = cv2.calcOpticalFlowPyrLK(
            self._contrast,
            contrast,
            self._corners,
            self._corners.copy(),
            winSize=(13, 13),
            maxLevel=1,
        )
        matched = (followed.ravel() > 0) & (error.ravel() < _MISMATCH)
        shifts = np.linalg.norm((found - self._corners)[:, 0], axis=1)
        return float((matched & (shifts < _MAX_SHIFT * self._size[0])).mean())

    def moved(self, image: np.ndarray) -> bool:
        """Whether an RGB image of any size shows another view, or a blocked one."""
        return self.can_tell and self.unmoved_share(image) < _MIN_UNMOVED
