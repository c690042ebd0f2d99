"""The tracker. It is given the camera and a photo of the empty table, and no state."""

import cv2
import numpy as np

from experiments.prior.inverse import CODE, POSE, SHADING, InverseRenderer, cut_out
from experiments.prior.scenes import rig_of
from sim2real_env.perception.tracks import Detection, Tracks

_MOST_OBJECTS = 8
_NEW_PX, _SHOWN_PX = 350, 150  # the least area that starts a track, and that updates one
_SAME_PLACE_M = 0.04


class Tracker:
    def __init__(self, inverse: InverseRenderer, backdrop: np.ndarray) -> None:
        self._inverse, self._backdrop = inverse, backdrop
        shapes = len(inverse.model.shape)
        self._first_shapes = np.eye(shapes) if inverse.model.is_given else np.zeros((1, shapes))
        usual = inverse.mean.copy()
        usual[inverse.shape] = self._first_shapes.mean(0)
        self._rig = rig_of([inverse.mesh(usual)] * _MOST_OBJECTS)
        self._tracks = Tracks(self._rig)
        self._shading = np.tile(inverse.mean[SHADING], (_MOST_OBJECTS, 1))

    def step(self, photo: np.ndarray) -> dict[int, np.ndarray]:
        """The unknowns of each object in this frame, by its track's number."""
        inverse, target, live = self._inverse, cut_out(photo, self._backdrop), self._tracks.live
        self._tracks.predict()
        slots, found = [track.object for track in live], self._tracked()
        unexplained = target[..., 0] > 0.5
        if live:
            found = inverse.fitted(target, found, np.ones(len(live), bool))
            labels = inverse.draw(found).labels
            unexplained &= cv2.dilate(labels, np.ones((7, 7), np.uint8)) == 0
        for blob in _blobs(unexplained)[: _MOST_OBJECTS - len(slots)]:
            found = np.vstack([found, self._born(target, blob)])
            slots.append(min({*range(_MOST_OBJECTS)} - {*slots}))
            labels = inverse.draw(found).labels

        detections, hidden = [], np.zeros(_MOST_OBJECTS, bool)
        for k, (slot, own) in enumerate(zip(slots, found, strict=True)):
            if (np.linalg.norm(found[:k, :2] - own[:2], axis=1) < _SAME_PLACE_M).any():
                continue
            shown = target[labels == k + 1]
            if len(shown) < _SHOWN_PX:
                hidden[slot] = self._rig.camera.sees(np.r_[own[:2], 0])
            elif shown[:, 0].mean() > 0.5:
                # The colour seen is part of the code, or a model without latents could not match.
                detections.append(Detection(slot, own[POSE], np.r_[own[CODE], shown.mean(0)[1:]]))
                self._shading[slot] = own[SHADING]
        self._tracks.update(detections, hidden)
        pairs = zip(self._tracks.live, self._tracked(), strict=True)
        return {track.number: own for track, own in pairs if not track.misses}

    def _tracked(self) -> np.ndarray:
        """(K, D) with the Kalman filters' poses and the smoothed latents."""
        rows = [np.r_[t.pose, t.code[:-3], self._shading[t.object]] for t in self._tracks.live]
        return np.reshape(rows, (-1, len(self._inverse.mean)))

    def _born(self, target: np.ndarray, blob: np.ndarray) -> np.ndarray:
        """The best fit to a blob alone, from a few yaws at the place where its foot stands."""
        inverse, camera = self._inverse, self._rig.camera
        (rows, columns), (width_m, _, height_m) = np.nonzero(blob), self._rig.objects[0].bounds[1]
        foot = np.array([columns[rows > rows.max() - 8].mean(), rows.max()])
        place = camera.on_plane(foot)[:2]
        place += 0.8 * width_m * (away := place - camera.position[:2]) / np.linalg.norm(away)
        top = camera.project(np.r_[place, height_m])[1]
        start = inverse.mean.copy()
        start[:2] = place
        if not inverse.model.is_given:
            start[3] = np.clip((rows.max() - rows.min()) / (rows.max() - top), 0.6, 1.4)
        alone = target * cv2.dilate(blob.astype("u1"), np.ones((7, 7), np.uint8))[..., None]

        def best(starts: list[np.ndarray]) -> np.ndarray:
            fits = [inverse.fitted(alone, each[None], np.zeros(1, bool)) for each in starts]
            return min(fits, key=lambda fit: inverse.cost(alone, fit))[0]

        starts = []
        for shape in self._first_shapes:
            for yaw in np.arange(4) * np.pi / 4:
                start[2], start[inverse.shape] = yaw, shape
                starts.append(start.copy())
        return best([best(starts)])


def _blobs(mask: np.ndarray) -> list[np.ndarray]:
    """Each piece that is large and thick enough to be an object."""
    thick = cv2.morphologyEx(mask.astype("u1"), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    count, pieces, statistics, _ = cv2.connectedComponentsWithStats(thick)
    return [pieces == n for n in range(1, count) if statistics[n, cv2.CC_STAT_AREA] > _NEW_PX]
