"""A wrist camera's photos laid flat on the table, where the right mount makes them agree."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from sim2real_env.render import Renderer
from sim2real_env.rig import Camera, Rig
from sim2real_env.rig.camera import Size
from sim2real_env.translate.backdrop import grown

MOUNT, FREEDOMS = 6, 8
"""A step turns and then shifts the camera in its own frame. The last two freedoms, a log factor on
the focal length and the table's height, are only for checking what was assumed."""

_MOST_CELLS = 600  # along the grid's longer side
_FAINTEST = 0.004  # as a share of the brightness; weaker detail is not amplified further
_STEEPEST = 0.35  # the sine of a ray's angle to the table, below which it sees too little


def _blurred(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


@dataclass(frozen=True, eq=False)
class Flat:
    """N photos on one grid of G cells of the table."""

    eyes: np.ndarray  # (N, 4, 4) camera-to-base
    points: np.ndarray  # (G, 3) in the base frame
    cell_m: float
    seen: np.ndarray  # (N, G) bool
    detail: np.ndarray  # (N, G, 3): fine detail over its local strength, and its x and y gradients

    def jacobian(self, photo: int, cells: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        """(FREEDOMS, P): how a photo's detail, with (P, 2) `gradients` a metre, changes."""
        rotation, rays = self.eyes[photo, :3, :3], self.points[cells] - self.eyes[photo, :3, 3]
        # A point that leaves the table slides back to it along its ray.
        upward = -np.einsum("pa,pa->p", gradients, rays[:, :2]) / rays[:, 2]
        (gx, gy, gz), (x, y, z) = (rotation.T @ v.T for v in (np.c_[gradients, upward], rays))
        turning = y * gz - z * gy, z * gx - x * gz, x * gy - y * gx
        return -np.array([*turning, gx, gy, gz, gz * z, -upward])


class _Grid(NamedTuple):
    size: Size
    cell_m: float
    to_base: np.ndarray  # (4, 3) from a cell's column, row and 1


class TableViews:
    """(N, H, W, 3) photos through the rig's camera, and the (N, parts, 4, 4) poses behind them."""

    def __init__(self, rig: Rig, images: np.ndarray, poses: np.ndarray) -> None:
        self._rig, self._images, self._poses = rig, images, poses
        self._lens = lens = rig.camera.resized(images.shape[2:0:-1])
        pinhole = replace(lens, distortion=np.zeros(8))
        bent = lens.project(lens.position + pinhole.pixel_rays)[..., :2]
        self._straightening = bent.astype(np.float32)
        self._logs = [np.log(image.mean(-1, dtype=np.float32) + 8) for image in images]
        self._rays = pinhole.own_rays
        self._directions = lens.own_rays / np.linalg.norm(lens.own_rays, axis=-1, keepdims=True)

    def pixel_m(self, camera: Camera) -> np.ndarray:
        """(N,) a pixel's size on the table, or NaN in a photo that shows little of it."""
        depths = self._hits(camera.poses_in(self._poses))[1]
        enough = np.isfinite(depths).mean(1) > 0.25
        sizes = np.full(len(depths), np.nan)
        sizes[enough] = np.nanmedian(depths[enough], 1) / self._lens.focal_px
        return sizes

    def flattened(self, camera: Camera, cell_m: float) -> Flat:
        grid, count = self._grid(camera, cell_m), len(self._poses)
        seen = np.zeros((count, *grid.size[::-1]), bool)
        detail = np.zeros((*seen.shape, 3), np.float32)
        for row, (image, mask) in enumerate(self._laid(camera, grid, self._logs)):
            x, y, across, down = cv2.boundingRect(mask)
            if min(across, down) > 4:
                box = np.s_[y : y + down, x : x + across]
                seen[row][box], detail[row][box] = _detail(
                    image[box][..., 0], mask[box], grid.cell_m
                )
        cells = np.dstack([*np.meshgrid(*map(np.arange, grid.size)), np.ones(seen.shape[1:])])
        points = cells.reshape(-1, 3) @ grid.to_base[:3].T
        eyes = camera.poses_in(self._poses)
        return Flat(
            eyes, points, grid.cell_m, seen.reshape(count, -1), detail.reshape(count, -1, 3)
        )

    def mosaics(self, cameras: Sequence[Camera], cell_m: float) -> np.ndarray:
        """Side by side, the mean photo of the table under each mount. The right one's is sharp."""
        grid, pictures = self._grid(cameras[-1], cell_m), []
        for camera in cameras:
            sums = np.zeros((*grid.size[::-1], 4), np.float32)
            for image, mask in self._laid(camera, grid, self._images):
                sums += image * mask[..., None]
            pictures.append(sums[::-1, :, :3] / sums[::-1, :, 3:].clip(1))
        return np.hstack(pictures).round().astype(np.uint8)

    def _grid(self, camera: Camera, cell_m: float) -> _Grid:
        points = self._hits(camera.poses_in(self._poses))[0].reshape(-1, 2)
        points = points[np.isfinite(points[:, 0])]
        low, high = np.percentile(points, [2, 98], axis=0) if len(points) else self._rig.table
        cell_m = max(cell_m, (high - low).max() / _MOST_CELLS)
        width, height = np.ceil((high - low) / cell_m + 1).astype(int).tolist()
        to_base = np.array([[cell_m, 0, low[0]], [0, cell_m, low[1]], [0, 0, 0], [0, 0, 1]])
        return _Grid((width, height), cell_m, to_base)

    def _laid(
        self, camera: Camera, grid: _Grid, images: Iterable[np.ndarray]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each image on the grid, and the uint8 mask of the table, which it has as a channel."""
        sizes = np.nan_to_num(self.pixel_m(camera), nan=grid.cell_m)
        eyes, flags = camera.poses_in(self._poses), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        for image, eye, bare, size in zip(images, eyes, self._bare(camera), sizes, strict=True):
            usable = bare & (self._directions @ eye[2, :3].astype("f4") < -_STEEPEST)
            smooth = _blurred(image.astype(np.float32), max(0.3, 0.4 * grid.cell_m / size))
            both = cv2.remap(
                np.dstack([smooth, usable]), self._straightening, None, cv2.INTER_LINEAR
            )
            warp = self._lens.matrix @ np.linalg.inv(eye)[:3] @ grid.to_base
            laid = cv2.warpPerspective(both, warp, grid.size, flags=flags)
            yield laid, (laid[..., -1] > 0.99).astype(np.uint8)

    def _bare(self, camera: Camera) -> list[np.ndarray]:
        """Each photo's (H, W) pixels that show no part."""
        small = Renderer(self._rig.with_camera(camera), camera.size_of_at_most(96 * 72))
        return [
            cv2.resize(grown(grown(each > 0)).astype(np.uint8), self._lens.size) == 0
            for each in small.labels(self._poses)
        ]

    def _hits(self, eyes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where some of each photo's rays meet the table, and their depths; NaN if they do not."""
        step = 1 + self._lens.size[0] // 16
        rays = self._rays[step // 2 :: step, step // 2 :: step].reshape(-1, 3) @ eyes[:, :3, :3].mT
        steep = rays[..., 2] < -_STEEPEST * np.linalg.norm(rays, axis=-1)
        depths = eyes[:, 2:3, 3] / np.where(steep, -rays[..., 2], np.nan)
        points = eyes[:, None, :2, 3] + depths[..., None] * rays[..., :2]
        (low, high) = self._rig.table
        hit = (depths > 0) & ((points > low) & (points < high)).all(-1)
        return np.where(hit[..., None], points, np.nan), np.where(hit, depths, np.nan)


def _detail(image: np.ndarray, mask: np.ndarray, cell_m: float) -> tuple[np.ndarray, np.ndarray]:
    """The mask without its rim, and detail that neither exposure nor a soft shadow changes."""
    weights = mask.astype(np.float32)
    near, wide = (_blurred(weights, sigma) + np.float32(1e-4) for sigma in (0.8, 2.5))
    fine = _blurred(image * weights, 0.8) / near - _blurred(image * weights, 2.5) / wide
    fine /= np.sqrt(_blurred(fine * fine * weights, 2.5) / wide + np.float32(_FAINTEST**2))
    slopes = [cv2.Sobel(fine, -1, x, 1 - x, ksize=1, scale=0.5 / cell_m) for x in (1, 0)]
    inner = cv2.erode(mask, np.ones((5, 5), np.uint8), borderValue=0)
    return inner > 0, cv2.merge([fine, *slopes])
