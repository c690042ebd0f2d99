"""Joint angles from what the crops report, by robust least squares."""

import numpy as np

from sim2real_env.perception.anchors import Anchors, Crops
from sim2real_env.rig import Rig
from sim2real_env.rig.arm import cross

_SEEDS = 256
_STARTS = 3
_MARGIN = 0.15  # how far a joint may be found outside the range that was trained on
_OUTLIER = 2.5  # in units of the network's own expected error


class KinematicFit:
    def __init__(self, rig: Rig, anchors: Anchors) -> None:
        self._arm, self._anchors = rig.arm, anchors
        low, high = rig.joint_range.T
        self._middle, self._spread = (low + high) / 2, (high - low) / 2 + 1e-4
        margin = np.where(rig.arm.prismatic | (low == high), 0, _MARGIN)
        self._bounds = np.clip([low - margin, high + margin], *rig.arm.limits.T)
        self._seeds = np.random.default_rng(0).uniform(low, high, (_SEEDS, len(low)))
        self._seed_frames = rig.arm.forward_kinematics(self._seeds)

    def __call__(
        self, crops: Crops, found: np.ndarray, weights: np.ndarray, start: np.ndarray | None = None
    ) -> tuple[np.ndarray, float]:
        """The joints, and the median weighted miss, which is near 1 when the arm explains them.

        `found` and `weights` (one over the expected error) are (N, M, FEATURES).
        """
        members = self._anchors.members[crops.anchors]
        moved_by = np.arange(len(self._arm)) < self._anchors.frames[members][..., None]
        views = crops.views()

        def misses(frames: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            points = self._anchors.points(frames)[:, members]
            features = crops.features(points, frames[:, self._anchors.frames[members], :3, :3])
            return ((found - features) * weights).reshape(len(frames), -1), points, features

        def cost(miss: np.ndarray) -> np.ndarray:
            return np.log1p((miss / _OUTLIER) ** 2).sum(1)

        if start is None:
            joints = self._seeds[cost(misses(self._seed_frames)[0] / 10).argsort()[:_STARTS]]
        else:
            joints = start[None]
        for softness in (30, 10, 4, 2, 1, 1) if start is None else (2, 1, 1):
            frames = self._arm.forward_kinematics(joints)
            miss, points, features = misses(frames)
            spin, drift = (each[:, None, None] for each in self._arm.twists(frames))
            velocity = cross(spin, points[..., None, :]) + drift
            shift = velocity @ crops.camera.pixel_jacobian(points).swapaxes(-1, -2)
            columns = features[..., 2:].reshape(*points.shape, 3).swapaxes(-1, -2)
            view_spin = spin @ views[:, None].swapaxes(-1, -2)
            turn = cross(view_spin[..., None, :], columns[..., None, :, :]).swapaxes(-1, -2)
            slopes = np.concatenate(
                [
                    shift / crops.half_widths[:, None, None, None],
                    turn.reshape(*shift.shape[:-1], 9),
                ],
                -1,
            )
            slopes *= moved_by[..., None] * weights[..., None, :]
            slopes = np.moveaxis(slopes, -2, 1).reshape(*joints.shape, -1)
            trusted = slopes / (1 + (miss[:, None] / (_OUTLIER * softness)) ** 2)
            prior = 4 / self._spread**2  # the crops' errors are correlated, so this counts for more
            normal = trusted @ slopes.swapaxes(1, 2) + np.diag(prior)
            pull = trusted @ miss[..., None] + (prior * (self._middle - joints))[..., None]
            step = np.linalg.solve(normal, pull)[..., 0]
            joints = np.clip(joints + step.clip(-0.7, 0.7), *self._bounds)
        miss = misses(self._arm.forward_kinematics(joints))[0]
        best = cost(miss).argmin()
        counted = weights.ravel() > 0.1 * np.median(weights)
        return joints[best], float(
            np.median(np.abs(miss[best, counted]))
        ) if counted.any() else np.inf
