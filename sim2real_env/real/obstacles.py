"""The space that things in the picture, which the rig does not explain, may take up.

One camera says only that a thing lies somewhere in a cone. A thing that has been there all along,
clear of the picture's edge, stands on the table, and so is no nearer than its foot. One that came
later, or that the edge cuts off, may be a hand in the air, and takes up its whole cone.
"""

from collections import deque
from collections.abc import Sequence

import cv2
import numpy as np

from sim2real_env.perception.estimator import Estimate
from sim2real_env.perception.photometric import PhotometricObjective
from sim2real_env.perception.verification import CONFIDENT
from sim2real_env.real.strays import stray_pixels
from sim2real_env.render import Renderer
from sim2real_env.rig import States

KEPT_FRAMES = 5  # a thing counts for this long after it was last seen
_LAG_FRAMES = 4  # a frame may show the arm where it was so many frames ago
_AROUND_ARM_M = 0.03  # for cables, and for errors in the camera's pose
_AROUND_OBJECT_PX = 2
_AROUND_HAND_M, _OVERHANG_M = 0.04, 0.01
_SMALLEST_M = 0.03, 0.05  # the sides of squares that look as large as the least thing, and hand
_BARE_FRAMES = 2  # a pixel that showed the backdrop so often had nothing in it
_ARRIVED = 0.3  # of a thing's pixels were bare before, if it came or moved since the start
_FARTHEST_M = 5.0
_PIXEL_CORNERS = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
_SIX_WAYS = np.vstack([np.eye(3), -np.eye(3)])


class ObstacleTracker:
    """Show it the estimate of each frame, and give the guard `obstacles`."""

    def __init__(self, objective: PhotometricObjective) -> None:
        self._rig, self._backdrop = objective.rig, objective.backdrop
        self._camera, self._object_area = objective.camera, objective.object_area
        camera = self._camera
        self._renderer = Renderer(self._rig, camera.size)
        self._renderer.labels(self._rig.states())  # the first call is slow, so not mid-move
        middle = np.append(self._rig.object_area.mean(0), 0)
        px_per_m = camera.focal_px / np.linalg.norm(camera.position - middle)
        self._smallest_px, self._smallest_hand_px = np.square(np.multiply(_SMALLEST_M, px_per_m))
        self._arms = deque[np.ndarray](maxlen=_LAG_FRAMES)
        self._ranges_m = self._on_table(camera.pixel_rays.reshape(-1, 3))[1]
        self._below = self._pixels_below()
        self.restart()

    def restart(self) -> None:
        """What is in view from now on has been there all along."""
        self._frames_left = np.zeros(self._camera.size[::-1], np.int32)
        self._times_bare = np.zeros_like(self._frames_left)
        self.obstacles: list[np.ndarray] = []  # each the convex hull of (P, 3) points

    @property
    def pixels(self) -> np.ndarray:
        """(h, w) bool: what the obstacles are made from."""
        return self._frames_left > 0

    def see(self, estimate: Estimate, believed: States, handled: Sequence[int] = ()) -> None:
        """`estimate` was drawn with the arm's joints. The guard avoids the `believed` objects.

        Those that are `handled` move with the hand, and so count as part of the arm.
        """
        if estimate.comparison is None:
            return
        covered = self._covered(estimate, believed, handled)
        seen = stray_pixels(estimate.comparison.photo, self._backdrop, covered)
        self._times_bare += ~(covered | _grown(seen, 2))
        # What the arm or an object hides is still there.
        left = np.where(seen, KEPT_FRAMES, np.maximum(self._frames_left - ~covered, 0))
        count, groups = cv2.connectedComponents(_grown(left > 0, 1).astype(np.uint8))
        groups[left == 0], self.obstacles = 0, []
        areas = np.bincount(groups.ravel(), minlength=count)
        left[areas.take(groups.astype(int)) < self._smallest_px] = 0
        for group in 1 + np.flatnonzero(areas[1:] >= self._smallest_px):
            own = groups == group
            at_edge = own[[0, -1]].any() or own[:, [0, -1]].any()
            was_bare = self._times_bare[own] >= _BARE_FRAMES
            arrived = was_bare.mean() > _ARRIVED and areas[group] >= self._smallest_hand_px
            if arrived or (at_edge and self._object_area[own].any()):
                # A hand does not stay behind the arm once all that showed of it has gone.
                self._times_bare[own & covered] = _BARE_FRAMES
                left[own & covered] -= not seen[own].any()
                cone = self._cone(own)[:, None] + _AROUND_HAND_M * _SIX_WAYS
            else:
                cone = self._cone(own, 0 if at_edge else self._foot_m(own.ravel(), covered.ravel()))
            self.obstacles.append(cone.reshape(-1, 3))
        self._frames_left = left

    def _covered(self, estimate: Estimate, believed: States, handled: Sequence[int]) -> np.ndarray:
        """(h, w) where the arm or a located object may show. The arm's paint plays no part."""
        assert estimate.comparison is not None
        drawing, links = estimate.comparison.drawing, len(self._rig.links)
        sure = estimate.confidence >= CONFIDENT
        objects = np.concatenate([np.zeros(1 + links, bool), sure])[drawing.labels]
        arm = (drawing.labels > 0) & (drawing.labels <= links)
        depth_m = float(np.median(drawing.depths[arm])) if arm.any() else np.inf
        remembered = ~sure | np.isin(np.arange(len(sure)), handled)
        poses = np.full((1, len(self._rig.parts), 4, 4), np.nan)
        poses[0, links:][remembered] = believed.object_poses[0, remembered]
        labels = self._renderer.labels(poses)[0]
        objects |= labels > 0
        arm |= np.isin(labels, 1 + links + np.array(handled, int))
        self._arms.append(_grown(arm, round(_AROUND_ARM_M * self._camera.focal_px / depth_m)))
        return np.logical_or.reduce([_grown(objects, _AROUND_OBJECT_PX), *self._arms])

    def _cone(self, own: np.ndarray, from_m: float = 0) -> np.ndarray:
        """(P, 3) corners of the space behind `own` pixels, from a range along the table."""
        outline = cv2.convexHull(cv2.findNonZero(own.astype(np.uint8))).reshape(-1, 1, 2)
        outline = cv2.convexHull((outline + _PIXEL_CORNERS).reshape(-1, 2).astype(np.int32))
        rays = self._camera.rays(outline.reshape(-1, 2))
        depths, ranges_m = self._on_table(rays)
        shares = np.clip((from_m - _OVERHANG_M) / np.maximum(ranges_m, 1e-6), 0, 1)
        ends = np.stack([shares * depths, depths])[..., None] * rays
        return self._camera.position + np.unique(ends.reshape(-1, 3), axis=0)

    def _foot_m(self, own: np.ndarray, covered: np.ndarray) -> float:
        """How far along the table from the camera a standing thing begins, from flat masks.

        If most of its foot is hidden, it may stand on what hides it.
        """
        pixels, through = np.flatnonzero(own), own | covered
        nearest_m, pixels = self._ranges_m[pixels].min(), pixels[:: 1 + len(pixels) // 50]
        for _ in range(max(self._camera.size)):
            lower = self._below[pixels]
            if not (going := through[lower] & (lower != pixels)).any():
                break
            pixels = np.where(going, lower, pixels)
        return float(min(nearest_m, np.median(self._ranges_m[pixels])))

    def _on_table(self, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The depths at which (N, 3) rays meet the table's plane, and their ranges along it."""
        height_m = abs(self._camera.position[2]) + 1e-6
        depths = height_m / np.maximum(-rays[:, 2], height_m / _FARTHEST_M)
        return depths, depths * np.linalg.norm(rays[:, :2], axis=1)

    def _pixels_below(self) -> np.ndarray:
        """For each flat pixel, the one two pixels away in the direction in which things fall."""
        camera, (width, height) = self._camera, self._camera.size
        down = -camera.pixel_jacobian(camera.position + camera.pixel_rays)[..., 2]
        steps = np.round(2 * down / (np.linalg.norm(down, axis=-1, keepdims=True) + 1e-9))
        x, y = np.mgrid[:height, :width][::-1] + steps.astype(int).transpose(2, 0, 1)
        return np.ravel_multi_index((y, x), (height, width), mode="clip").ravel()


def _grown(mask: np.ndarray, radius_px: int) -> np.ndarray:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius_px + 1,) * 2)
    return cv2.dilate(mask.astype(np.uint8), disc) > 0
