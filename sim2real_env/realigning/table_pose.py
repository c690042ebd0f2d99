"""A moved camera's pose, by direct alignment with the table's pattern in the old backdrop.

The table is a known plane, so each of its pixels in the old view is a known point in space.
"""

from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np
from scipy.signal import fftconvolve
from scipy.spatial.transform import Rotation

from sim2real_env.perception.photometric import blurred
from sim2real_env.rig import Camera, Rig
from sim2real_env.rig.camera import resize
from sim2real_env.solver import NormalEquations, gauss_newton
from sim2real_env.translate.scenery import View, on_table

_WIDTHS_PX = (80, 160, 320, 640)  # the pyramid, as far as the backdrop's own width
_ROLLS_RAD = np.radians(np.arange(-12, 13, 3))
_STARTS, _STEPS = 4, 12
_DAMPING, _SETTLED_PX = 100.0, 0.02
_FAINT = 0.012  # a log contrast below which detail is mostly noise
_MATCHING = 0.5  # the local correlation from which a pixel counts as found again
_TILES = 10  # across the picture; errors within one are taken to go together


@dataclass(frozen=True, eq=False)
class TablePose:
    camera: Camera
    matched: float  # the share of the table's pattern that was found again
    spread_m: float  # the standard deviation of where that puts points over the table


def contrast(image: np.ndarray) -> np.ndarray:
    """(H, W) fine detail over its local strength, which no lamp or soft shadow changes."""
    grey = np.log(image.astype(np.float32).mean(-1) + 10)
    detail = blurred(grey, 0.8) - blurred(grey, 2.4)
    return detail / np.sqrt(blurred(detail**2, 3) + _FAINT**2)


def local_correlation(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return blurred(a * b, 3) / np.sqrt(blurred(a * a, 3) * blurred(b * b, 3) + 1e-4)


def _stepped(camera: Camera, twist: np.ndarray) -> Camera:
    """After a (6,) twist in base axes: a rotation vector about its own centre, then metres."""
    pose = camera.camera_to_base.copy()
    pose[:3, :3] = Rotation.from_rotvec(twist[:3]).as_matrix() @ pose[:3, :3]
    pose[:3, 3] += twist[3:]
    return replace(camera, camera_to_base=pose)


def _pixel_motions(camera: Camera, points: np.ndarray) -> np.ndarray:
    """(P, 2, 6) how the pixels of (P, 3) fixed points move with the twist of `_stepped`."""
    jacobian = camera.pixel_jacobian(points)
    return -np.dstack([np.cross((points - camera.position)[:, None], jacobian), jacobian])


def _gradients(image: np.ndarray) -> np.ndarray:
    return np.dstack(np.gradient(image)[::-1])


class _Level:
    """The two views at one size. Comparisons are on the old view's pixels."""

    def __init__(self, rig: Rig, old: View, picture: np.ndarray, width: int) -> None:
        self.size = width, round(width * picture.shape[0] / picture.shape[1])
        self._camera = old.camera.resized(self.size)
        self._old, self._new = (contrast(resize(i, self.size)) for i in (old.backdrop, picture))
        usable = on_table(rig, self._camera) & (resize(old.hidden * 1.0, self.size) == 0)
        # The filters reach across the table's edge, to things at other depths.
        self._usable = cv2.erode(usable.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
        rays = self._camera.pixel_rays
        self._points = self._camera.position - rays * (
            self._camera.position[2] / np.minimum(rays[..., 2:], -1e-6)
        )

    def _warped(self, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
        """The new view laid on the old through the table, and where both show the table."""
        pixels = camera.resized(self.size).project(self._points)[..., :2].astype(np.float32)
        inside = ((pixels > 2) & (pixels < np.subtract(self.size, 3))).all(-1)
        return cv2.remap(self._new, pixels, None, cv2.INTER_CUBIC), inside & self._usable

    def matched(self, camera: Camera) -> float:
        warped, shared = self._warped(camera)
        found = shared & (local_correlation(self._old, warped) > _MATCHING)
        return float((self._old[found] ** 2).sum() / ((self._old[self._usable] ** 2).sum() + 1e-6))

    def starts(self) -> list[Camera]:
        """The turns of the camera at which the views correlate best, of a range of rolls."""
        old, scored = self._old * self._usable, []
        centre = self._camera.matrix[:2, 2]
        for roll in _ROLLS_RAD:
            rolling = cv2.getRotationMatrix2D(centre.tolist(), np.degrees(roll), 1)
            scores = fftconvolve(self._new, cv2.warpAffine(old, rolling, self.size)[::-1, ::-1])
            peak = np.unravel_index(scores.argmax(), scores.shape)[::-1]
            x, y = (np.subtract(peak, self.size) + 1) / self._camera.focal_px
            turn = self._camera.camera_to_base[:3, :3] @ [np.arctan(y), -np.arctan(x), roll]
            scored.append((scores.max(), _stepped(self._camera, np.append(turn, [0, 0, 0]))))
        return [camera for _, camera in sorted(scored, key=lambda each: -each[0])[:_STARTS]]

    def _terms(self, camera: Camera) -> tuple[np.ndarray, ...]:
        """Over P shared pixels: (P, 6) Jacobians by each view's gradients, residuals, weights."""
        warped, shared = self._warped(camera)
        motions = _pixel_motions(camera.resized(self.size), self._points[shared])
        old, new = (
            np.einsum("pa,pab->pb", _gradients(image)[shared], motions)
            for image in (self._old, warped)
        )
        weights = local_correlation(self._old, warped).clip(0.1, 1)[shared] ** 2
        return old, new, (self._old - warped)[shared], weights, shared

    def refined(self, camera: Camera) -> Camera:
        """Reweighted Gauss-Newton, so that what stands in the way counts for little."""

        def linearise(now: Camera, _: int) -> NormalEquations | None:
            old, new, residuals, weights, _shared = self._terms(now)
            equations = NormalEquations.of((old + new).T / 2, residuals, weights)
            step_px = np.abs(equations.step(_DAMPING)).max() * self._camera.focal_px
            return equations if step_px > _SETTLED_PX else None

        return gauss_newton(camera, linearise, _stepped, _STEPS, _DAMPING, max_step=0.02)

    def covariance(self, camera: Camera) -> np.ndarray | None:
        """Of the twist, by a sandwich estimate over tiles; None if some motion does not show.

        Noise is not shared by the two views, so it adds nothing to the product of their Jacobians.
        """
        old, new, residuals, weights, shared = self._terms(camera)
        hessian = (old.T * weights) @ new
        hessian = (hessian + hessian.T) / 2
        if np.linalg.eigvalsh(hessian)[0] <= 1e-6:
            return None
        y, x = np.multiply(np.nonzero(shared), _TILES) // [[self.size[1]], [self.size[0]]]
        gradients = np.zeros((_TILES**2, 6))
        np.add.at(gradients, y * _TILES + x, (old + new) / 2 * (weights * residuals)[:, None])
        steps = np.linalg.solve(hessian, gradients.T)
        return steps @ steps.T + np.linalg.inv(hessian) * np.mean(weights * residuals**2)


def table_pose(rig: Rig, old: View, picture: np.ndarray, points: np.ndarray) -> TablePose:
    """From where `picture` was taken. The spread is the worst of (P, 3) `points`, sideways."""
    widths = sorted({min(width, picture.shape[1]) for width in _WIDTHS_PX})
    levels = list(map(partial(_Level, rig, old, picture), widths))
    cameras = [old.camera, *levels[0].starts()]
    for index, level in enumerate(levels):
        cameras = sorted(map(level.refined, cameras), key=level.matched, reverse=True)
        cameras = cameras[: 1 if index else 3]
    camera = replace(rig.camera, camera_to_base=cameras[0].camera_to_base)
    covariance, spread_m = levels[-1].covariance(camera), np.inf
    if covariance is not None:
        metres_a_pixel = camera.to_camera(points)[:, 2, None, None] / camera.focal_px
        motions = _pixel_motions(camera, points) * metres_a_pixel
        spread_m = np.sqrt(np.einsum("pab,bc,pac->p", motions, covariance, motions).max())
    return TablePose(camera, levels[-1].matched(camera), float(spread_m))
