"""Telling from the backdrop whether the camera has moved."""

import cv2
import numpy as np

from sim2real_env.translate.backdrop import exposure

_MAX_SHIFT = 1 / 250  # of the image's width
_MIN_UNMOVED = 0.22  # of the corners; the arm and the objects may hide many


class Landmarks:
    """Corners of the backdrop, which stay where they are unless the camera moves."""

    def __init__(self, backdrop: np.ndarray) -> None:
        self._backdrop, self._grey = backdrop, cv2.cvtColor(backdrop, cv2.COLOR_RGB2GRAY)
        corners = cv2.goodFeaturesToTrack(self._grey, 60, 0.02, backdrop.shape[1] / 14, blockSize=7)
        self._corners = np.empty((0, 1, 2), np.float32) if corners is None else corners

    def moved(self, image: np.ndarray) -> bool:
        """`image` has the backdrop's size."""
        grey = cv2.convertScaleAbs(
            cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), alpha=1 / exposure(image, self._backdrop)[1]
        )
        if len(self._corners) < 6:  # a blank backdrop can only be compared as a whole
            return bool(np.median(cv2.absdiff(grey, self._grey)[::4, ::4]) > 12)
        found, followed, error = cv2.calcOpticalFlowPyrLK(
            self._grey, grey, self._corners, self._corners.copy(), winSize=(13, 13), maxLevel=1
        )
        matched = (followed.ravel() > 0) & (error.ravel() < 10)
        unmoved = (
            np.linalg.norm((found - self._corners)[:, 0], axis=1) < _MAX_SHIFT * image.shape[1]
        )
        return bool((matched & unmoved).mean() < _MIN_UNMOVED)
