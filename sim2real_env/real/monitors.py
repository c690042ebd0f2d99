"""What the camera says of the cell, and every reason not to believe it."""

import time
from collections import deque

import cv2
import numpy as np

from sim2real_env.perception.estimator import CONFIDENT
from sim2real_env.policies import Policy
from sim2real_env.real.feed import Frame
from sim2real_env.render import Renderer
from sim2real_env.rig import Rig
from sim2real_env.rig.camera import resize
from sim2real_env.translate.backdrop import exposure

MAX_AGE_S = 0.5
AGREEING_FRAMES = 3  # confident frames in a row before the arm may move
_MAX_SHIFT = 1 / 250  # of the image's width
_MIN_UNMOVED = 0.22  # of the corners; the arm and the objects may hide many
_RECENT = 5  # estimates whose median is believed, so that one wrong frame moves nothing


def picture_fault(frame: Frame, size: tuple[int, int]) -> str | None:
    """Why a frame is no use at all, or None."""
    height, width = frame.image.shape[:2]
    if (width, height) != size:
        return f"the frame is {width}×{height}, and the rig's camera is {size[0]}×{size[1]}"
    if frame.arrived - frame.changed > MAX_AGE_S / 2:
        return "the picture is frozen"
    if np.ptp(np.percentile(frame.image[:: 1 + height // 32, :: 1 + width // 32, 1], [2, 98])) < 12:
        return "the picture is black or blank"
    return None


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


class PerceptionMonitor:
    """Keeps the believed state: the demonstrator's (J,) joints, or the (K, 3) objects."""

    def __init__(self, policy: Policy, rig: Rig) -> None:
        self._policy, self._rig = policy, rig
        self._landmarks = Landmarks(policy.estimator.backdrop)
        self._renderer = Renderer(self._rig, self._rig.camera.size_of_at_most(160 * 120))
        shape = (
            (len(self._rig.objects), 3) if policy.unknown == "objects" else (1, len(self._rig.arm))
        )
        self._believed = np.full(shape, np.nan)
        self._recent = [deque[np.ndarray](maxlen=_RECENT) for _ in self._believed]
        self._frame: Frame | None = None
        self._fault: str | None = None
        self._sure = np.zeros(len(self._believed), bool)
        policy.estimate(
            policy.estimator.backdrop
        )  # the first call of each is slow, so not mid-move
        self._renderer.labels(self._rig.states())

    @property
    def believed(self) -> np.ndarray:
        return self._believed if self._policy.unknown == "objects" else self._believed[0]

    def see(self, frame: Frame) -> None:
        self._frame, self._fault = frame, picture_fault(frame, self._rig.camera.size)
        if self._fault is not None:
            return
        image = resize(frame.image, self._policy.estimator.camera.size)
        if self._landmarks.moved(image):
            self._fault = "the camera has moved since fitting, or its view is blocked"
            return
        estimate = self._policy.estimate(image)
        self._sure = estimate.confidence.reshape(-1) >= CONFIDENT
        for k in np.flatnonzero(self._sure).tolist():
            self._recent[k].append(self._policy.sought(estimate).reshape(self._believed.shape)[k])
            ordered = np.sort(self._recent[k], axis=0)
            self._believed[k] = ordered[len(ordered) // 2]

    def objection(self, joints: np.ndarray, target: int | None) -> str | None:
        """Why the arm must hold still now, or None."""
        if self._frame is None or time.monotonic() - self._frame.arrived > MAX_AGE_S:
            return "the frame is stale"
        if self._fault is not None:
            return self._fault
        k = target or 0
        known = len(self._recent[k]) >= AGREEING_FRAMES
        if known and (self._sure[k] or (target is not None and self._arm_hides(joints, k))):
            return None
        if not self._sure[k]:
            self._recent[k].clear()
        if target is None:
            return "the demonstrator's pose is not clear"
        return f"{self._rig.objects[k].name} is absent, or not seen clearly"

    def _arm_hides(self, joints: np.ndarray, k: int) -> bool:
        poses = np.repeat(
            self._rig.poses(self._rig.states(joints[None], self._believed[None])), 2, 0
        )
        poses[1, : len(self._rig.links)] = np.nan
        with_arm, without = (self._renderer.labels(poses) == len(self._rig.links) + 1 + k).sum(
            (1, 2)
        )
        return bool(with_arm < 0.6 * without)
