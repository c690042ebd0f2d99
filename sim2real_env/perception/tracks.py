"""Identities over time: a Kalman filter an object, Hungarian matching, births and deaths."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from sim2real_env.rig import Part, Rig
from sim2real_env.rig.states import transform, upright_poses, wrap

MAX_MISSES = 7
_MIN_AFFINITY = 0.6
_CLOSE_M = 0.15
# The state is x, y, yaw and scale, then the first three's change in a frame.
_MOTION = np.eye(7) + np.eye(7, k=4)
_DRIFT = np.diag([1e-3, 1e-3, 0.02, 1e-3, 3e-3, 3e-3, 0.04]) ** 2
_NOISE = np.diag([8e-4, 8e-4, 0.08, 0.02]) ** 2
_AT_BIRTH = np.diag([1e-3, 1e-3, 0.1, 0.02, 0.02, 0.02, 0.2]) ** 2


@dataclass(frozen=True, eq=False)
class Detection:
    object: int  # whose mesh and texture were fitted
    pose: np.ndarray  # x, y, yaw, scale
    code: np.ndarray  # its appearance: the fitted colour, about mid-grey


class Track:
    def __init__(self, number: int, detection: Detection) -> None:
        self.number, self.object, self.code = number, detection.object, detection.code
        self.state, self._covariance = np.pad(detection.pose, (0, 3)), _AT_BIRTH
        self.misses = 0

    @property
    def pose(self) -> np.ndarray:
        return self.state[:4]

    def predict(self) -> None:
        self.state = _MOTION @ self.state
        self._covariance = _MOTION @ self._covariance @ _MOTION.T + _DRIFT

    def update(self, detection: Detection) -> None:
        innovation = detection.pose - self.pose
        innovation[2] = wrap(innovation[2])
        if abs(innovation[2]) > 1:  # another lobe of a symmetric object, not a sudden spin
            self.state[2], innovation[2] = detection.pose[2], 0
        gain = self._covariance[:, :4] @ np.linalg.inv(self._covariance[:4, :4] + _NOISE)
        self.state = self.state + gain @ innovation
        self._covariance = self._covariance - gain @ self._covariance[:4]
        self.code, self.misses = 0.8 * self.code + 0.2 * detection.code, 0


def _box(part: Part, pose: np.ndarray) -> tuple[np.ndarray, float]:
    """A bounding box's four corners on the table, and its height."""
    (x0, y0, _), (x1, y1, height) = part.bounds * pose[3]
    corners = np.array([[x0, y0, 0], [x1, y0, 0], [x1, y1, 0], [x0, y1, 0]])
    return transform(upright_poses(pose[:3]), corners)[:, :2].astype(np.float32), float(height)


def _affinity(rig: Rig, track: Track, detection: Detection) -> float:
    (a, a_height), (b, b_height) = (
        _box(rig.objects[each.object], each.pose) for each in (track, detection)
    )
    shared = cv2.intersectConvexConvex(a, b)[0] * min(a_height, b_height)
    overlap = shared / (
        cv2.contourArea(a) * a_height + cv2.contourArea(b) * b_height - shared + 1e-12
    )
    likeness = (
        track.code
        @ detection.code
        / (np.linalg.norm(track.code) * np.linalg.norm(detection.code) + 1e-9)
    )
    closeness = max(0, 1 - np.linalg.norm(track.pose[:2] - detection.pose[:2]) / _CLOSE_M)
    return float(1.4 * overlap + 0.4 * likeness + closeness)


class Tracks:
    """At most one live track for each of the rig's objects."""

    def __init__(self, rig: Rig) -> None:
        self._rig, self._born = rig, 0
        self.live: list[Track] = []

    def predict(self) -> np.ndarray:
        """Advance a frame, and return the (K, 4) expected poses, NaN without a track."""
        expected = np.full((len(self._rig.objects), 4), np.nan)
        for track in self.live:
            track.predict()
            expected[track.object] = track.pose
        return expected

    def update(self, detections: list[Detection], hidden: np.ndarray) -> None:
        """An object that is `hidden` behind another part is not counted as missed."""
        scores = np.array([[_affinity(self._rig, t, d) for d in detections] for t in self.live])
        scores = scores.reshape(len(self.live), len(detections))
        rows, columns = linear_sum_assignment(np.maximum(scores, _MIN_AFFINITY), maximize=True)
        matches = {r: c for r, c in zip(rows, columns, strict=True) if scores[r, c] > _MIN_AFFINITY}
        for row, track in enumerate(self.live):
            if row in matches:
                track.update(detections[matches[row]])
            elif hidden[track.object]:
                track.state[4:] *= 0.9
            else:
                track.misses += 1
        taken = {self.live[row].object for row in matches}
        for column, detection in enumerate(detections):
            if column not in matches.values() and detection.object not in taken:
                self._born += 1
                self.live = [track for track in self.live if track.object != detection.object]
                self.live.append(Track(self._born, detection))
        self.live = [track for track in self.live if track.misses < MAX_MISSES]
