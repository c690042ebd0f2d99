"""Joint angles from what the crops report, by robust least squares."""

import numpy as np

from sim2real_env.perception.anchors import Anchors, Crops
from sim2real_env.rig import Rig
from sim2real_env.rig.arm import cross
from sim2real_env.solver import NormalEquations, gauss_newton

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
        self._seed_poses = rig.arm.forward_kinematics(self._seeds)

    def __call__(
        self, crops: Crops, found: np.ndarray, weights: np.ndarray, start: np.ndarray | None = None
    ) -> tuple[np.ndarray, float]:
        """The joints, and the median weighted residual, which is near 1 when the arm explains them.

        `found` and `weights` (one over the expected error) are (N, M, FEATURES).
        """
        members = self._anchors.members[crops.anchors]
        moved_by = np.arange(len(self._arm)) < self._anchors.bodies[members][..., None]
        views = crops.views()

        def compare(poses: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            points = self._anchors.points(poses)[:, members]
            features = crops.features(points, poses[:, self._anchors.bodies[members], :3, :3])
            return ((found - features) * weights).reshape(len(poses), -1), points, features

        def cost(residuals: np.ndarray) -> np.ndarray:
            return np.log1p((residuals / _OUTLIER) ** 2).sum(1)

        if start is None:
            joints = self._seeds[cost(compare(self._seed_poses)[0] / 10).argsort()[:_STARTS]]
        else:
            joints = start[None]
        softnesses = (30, 10, 4, 2, 1, 1) if start is None else (2, 1, 1)

        def linearise(joints: np.ndarray, iteration: int) -> NormalEquations:
            poses = self._arm.forward_kinematics(joints)
            residuals, points, features = compare(poses)
            spin, drift = (each[:, None, None] for each in self._arm.twists(poses))
            velocity = cross(spin, points[..., None, :]) + drift
            shift = velocity @ crops.camera.pixel_jacobian(points).swapaxes(-1, -2)
            columns = features[..., 2:].reshape(*points.shape, 3).swapaxes(-1, -2)
            view_spin = spin @ views[:, None].swapaxes(-1, -2)
            turn = cross(view_spin[..., None, :], columns[..., None, :, :]).swapaxes(-1, -2)
            jacobian = np.concatenate(
                [
                    shift / crops.half_widths[:, None, None, None],
                    turn.reshape(*shift.shape[:-1], 9),
                ],
                -1,
            )
            jacobian *= moved_by[..., None] * weights[..., None, :]
            jacobian = np.moveaxis(jacobian, -2, 1).reshape(*joints.shape, -1)
            trust = 1 / (1 + (residuals / (_OUTLIER * softnesses[iteration])) ** 2)
            hessian, gradient = NormalEquations.of(jacobian, residuals, trust)
            prior = 4 / self._spread**2  # the crops' errors are correlated, so this counts for more
            return NormalEquations(
                hessian + np.diag(prior), gradient + prior * (self._middle - joints)
            )

        def update(joints: np.ndarray, step: np.ndarray) -> np.ndarray:
            return np.clip(joints + step.clip(-0.7, 0.7), *self._bounds)

        joints = gauss_newton(joints, linearise, update, len(softnesses))
        residuals = compare(self._arm.forward_kinematics(joints))[0]
        best = cost(residuals).argmin()
        counted = weights.ravel() > 0.1 * np.median(weights)
        return joints[best], float(
            np.median(np.abs(residuals[best, counted]))
        ) if counted.any() else np.inf
