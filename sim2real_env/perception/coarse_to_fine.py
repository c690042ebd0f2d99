"""Our estimator: heatmaps find each object or link, then a crop around each measures it."""

from dataclasses import replace

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sim2real_env.perception.anchors import FEATURES, Anchors, Crops
from sim2real_env.perception.estimator import Estimate, Estimator
from sim2real_env.perception.frame_pool import FramePool
from sim2real_env.perception.kinematic_fit import KinematicFit
from sim2real_env.perception.networks import CropNet, HeatmapNet
from sim2real_env.rig import Rig
from sim2real_env.rig.camera import resize
from sim2real_env.rig.states import Unknown, transform, upright_poses
from sim2real_env.translate.backdrop import exposure

_FRAMES_A_STEP = 8
_CROPS_A_STEP = 96
_HEATMAP_CELLS = 32 * 24
_MIN_SHOWN = 0.15  # of an object's outline; with less in view it counts as hidden
_WORTH_SEEKING = 0.1  # of a heatmap, around one peak
_SURE_WITHIN_M = 0.012  # an expected error at which confidence has fallen by half


class CoarseToFine(Estimator):
    def __init__(self, rig: Rig, unknown: Unknown, backdrop: np.ndarray) -> None:
        super().__init__(rig, unknown, backdrop)
        self.anchors = Anchors.of(rig, unknown)
        cells = rig.camera.size_of_at_most(_HEATMAP_CELLS)
        self._coarse_size = (4 * cells[0], 4 * cells[1])
        self._cells = rig.camera.resized(cells)
        self._coarse_backdrop = resize(backdrop, self._coarse_size)[None]
        self._reported = self.anchors.members.shape[1] * FEATURES
        self.heatmap_net = HeatmapNet(len(self.anchors))
        self.crop_net = CropNet(len(self.anchors), 2 * self._reported + 1)
        self._fit = KinematicFit(rig, self.anchors) if unknown == "joints" else None

    def losses(
        self, pool: FramePool, progress: float, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        heatmaps = self._heatmap_loss(pool, pool.draw(progress, _FRAMES_A_STEP, rng), rng)
        return {
            "heatmaps": heatmaps,
            **self._crop_losses(pool, pool.draw(progress, _CROPS_A_STEP, rng), rng),
        }

    def _visible(self, pool: FramePool, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
        in_view = self.camera.sees(points)
        if self.unknown == "joints":  # a hidden link's neighbours still give it away
            return in_view
        return in_view & (
            pool.shown_m2[rows] @ self.anchors.parts > _MIN_SHOWN * self.anchors.outlines_m2
        )

    def _coarse_stage(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """(N, A, cells + 1) log probabilities, the last for "nowhere", and (N, A, cells) depths."""
        logits, log_depths = self.heatmap_net(images, self.pixels(self._coarse_backdrop))
        return functional.pad(logits.flatten(2), (0, 1)).log_softmax(2), log_depths.flatten(2)

    def _heatmap_loss(self, pool: FramePool, rows: np.ndarray, rng: np.random.Generator) -> Tensor:
        images = np.stack([resize(pool.images[row], self._coarse_size) for row in rows])
        log_probabilities, log_depths = self._coarse_stage(self.relit(self.pixels(images), rng))
        points = self.anchors.points(pool.body_poses[rows])
        visible, seen = (
            self._visible(pool, rows, points),
            np.nan_to_num(self._cells.project(points), nan=1),
        )
        x, y = (
            np.maximum(1 - np.abs(np.arange(side) - seen[..., axis, None].clip(0, side - 1)), 0)
            for axis, side in enumerate(self._cells.size)
        )
        splat = (y[..., None] * x[..., None, :]).reshape(*visible.shape, -1) * visible[..., None]
        alike = self.anchors.leaders[:, None] == self.anchors.leaders
        sharing = (visible @ alike)[..., None]
        target = self.tensor(np.dstack([alike @ splat / sharing.clip(1), sharing == 0]))
        depth_error = (log_depths - self.tensor(np.log(seen[..., 2:].clip(0.05)))).abs()
        return (
            3 * (target[..., :-1] * depth_error).sum(2) - (target * log_probabilities).sum(2)
        ).mean()

    def _crop_losses(
        self, pool: FramePool, rows: np.ndarray, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        count, each = len(rows), np.arange(len(rows))
        bodies, which = pool.body_poses[rows], rng.integers(len(self.anchors), size=count)
        points = self.anchors.points(bodies)
        seen = self.camera.project(points)
        # Some crops are cut around the wrong thing or nothing, to teach the network to say so.
        wrong = rng.random(count) < (0.14 if self.unknown == "objects" else 0.04)
        aimed = np.where(wrong, rng.integers(len(self.anchors), size=count), which)
        leaders = self.anchors.leaders
        which, aim = np.where(leaders[aimed] == leaders[which], aimed, which), seen[each, aimed]
        lost = ~np.isfinite(aim).all(1) | (wrong & (rng.random(count) < 0.4))
        aim[lost, :2] = rng.uniform(0, self.camera.size, (lost.sum(), 2))
        aim[lost, 2] = np.nanmedian(seen[..., 2])
        crops = Crops.around(self.camera, self.anchors, leaders[which], aim)
        sloppiness = np.where(rng.random(count) < 0.65, 0.04, 0.15)
        crops = replace(
            crops,
            centres=crops.centres
            + rng.normal(size=(count, 2)) * (sloppiness * crops.half_widths)[:, None],
            half_widths=crops.half_widths * np.exp(rng.normal(size=count) * sloppiness / 2),
        )
        members = self.anchors.members[which]
        rotations = bodies[each[:, None], self.anchors.bodies[members], :3, :3]
        truth = np.nan_to_num(
            crops.features(points[each[:, None], members], rotations), nan=9
        ).clip(-4, 4)
        present = self._visible(pool, rows, points)[each, which] & (
            np.abs(truth[:, 0, :2]).max(1) < 0.5
        )

        images = self.relit(self.pixels(crops.cut([pool.images[row] for row in rows])), rng)
        backdrop_shift = rng.normal(size=(count, 2)) * rng.random((count, 1)) ** 3
        found, log_errors, presence = self._fine_stage(crops, images, backdrop_shift)
        residual, counted = (found - self.tensor(truth)).abs(), self.tensor(present)
        # What cannot be told, such as a plain can's yaw, must not drown what can.
        emphasis = (-0.5 * log_errors.detach()).exp()
        emphasis[:, 0, :2] *= 6 if self.unknown == "objects" else 2
        emphasis[:, 1:] *= 0.5
        calibration = residual.detach() * (-log_errors).exp() + log_errors
        return {
            "crops": ((emphasis * residual).mean((1, 2)) * counted).mean() * 4,
            "spread": (calibration.mean((1, 2)) * counted).mean() * 0.3,
            "presence": functional.binary_cross_entropy_with_logits(presence, counted),
        }

    def _fine_stage(
        self, crops: Crops, images: Tensor, backdrop_shift: np.ndarray | float = 0.0
    ) -> tuple[Tensor, Tensor, Tensor]:
        """(N, M, FEATURES) values, the log of their expected errors, and (N,) presence logits."""
        backdrops = self.pixels(crops.cut([self.backdrop] * len(images), backdrop_shift))
        which = torch.from_numpy(crops.anchors).to(self.device)
        outputs = self.crop_net(images, backdrops, which, self.tensor(crops.places))
        found, log_errors = outputs[:, :-1].reshape(len(images), 2, -1, FEATURES).unbind(1)
        scale = torch.ones_like(found[0])
        scale[0, :2] = 0.25  # a crop's own anchor is never far from its centre
        return found * scale, (log_errors - 1.5 + scale.log()).clamp(-6.5, 1), outputs[:, -1]

    @torch.inference_mode()
    def measure(self, image: np.ndarray, crops: Crops) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Values, expected errors and the probability of presence, from an evened-out image."""
        cut = self.pixels(crops.cut([image] * len(crops.anchors)))
        found, log_errors, presence = self._fine_stage(crops, cut)
        return found.cpu().numpy(), log_errors.exp().cpu().numpy(), presence.sigmoid().cpu().numpy()

    def even_out(self, image: np.ndarray) -> np.ndarray:
        """The image at the exposure and white balance of the backdrop."""
        return cv2.transform(image, np.diag(1 / exposure(image, self.backdrop)))

    @torch.inference_mode()
    def heatmaps(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(A, h, w) probabilities and depths, from an evened-out image."""
        log_probabilities, log_depths = self._coarse_stage(
            self.pixels(resize(image, self._coarse_size)[None])
        )
        shape = (-1, *self._cells.size[::-1])
        probabilities = log_probabilities[0, :, :-1].exp().reshape(shape)
        return probabilities.cpu().numpy(), log_depths[0].exp().reshape(shape).cpu().numpy()

    def peak(self, heatmap: np.ndarray) -> tuple[np.ndarray, float]:
        """The pixel at a heatmap's peak, and the probability around it."""
        y, x = np.unravel_index(
            cv2.blur(heatmap, (2, 2), borderType=cv2.BORDER_CONSTANT).argmax(), heatmap.shape
        )
        ys, xs = np.mgrid[
            max(y - 2, 0) : min(y + 2, heatmap.shape[0]),
            max(x - 2, 0) : min(x + 2, heatmap.shape[1]),
        ]
        near = heatmap[ys, xs] + 1e-12
        cell = np.array([(near * xs).sum(), (near * ys).sum()]) / near.sum()
        return (cell + 0.5) * self.camera.size / self._cells.size - 0.5, float(near.sum())

    def _peaks(self, heatmap: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The (count, 2) pixels of the highest peaks, and the probability around each."""
        left, found = heatmap.copy(), []
        for _ in range(count):
            found.append(self.peak(left))
            x, y = (found[-1][0] + 0.5) * self._cells.size / self.camera.size - 0.5
            rows, columns = np.ogrid[: len(left), : left.shape[1]]
            left[np.hypot(columns - x, rows - y) < 1.5] = 0
        pixels, masses = map(np.array, zip(*found, strict=True))
        return pixels, masses

    def _guess_objects(self, image: np.ndarray, heatmaps: np.ndarray) -> Estimate:
        """Objects that are alike share their first one's heatmap, and are numbered by their y."""
        count = len(heatmaps)
        pixels, shares, sighted = np.empty((count, 2)), np.empty(count), [np.empty(0)] * count
        for alike in self.rig.assets:
            heatmap, n = heatmaps[alike[0]], len(alike)
            peaks, masses = self._peaks(heatmap, n + 1)
            rivals = max(heatmap.sum() - masses[:n].sum(), 0)  # a look-alike somewhere else
            pixels[alike] = peaks[:n]
            shares[alike] = (
                np.minimum(1, 5 * n * masses[:n]) * masses[:n] / (masses[:n] + 4 * rivals / n)
            )
            for i, k in enumerate(alike):
                sighted[k] = peaks[[i, n]][masses[[i, n]] > _WORTH_SEEKING / n]
        objects, confidence = self.place_objects(image, self.anchors.leaders, pixels)
        confidence = confidence * shares
        centres = self.camera.project(transform(upright_poses(objects), self.anchors.centres))
        for k in np.flatnonzero(confidence > _WORTH_SEEKING).tolist():
            sighted[k] = np.vstack([centres[k, :2], sighted[k][1:]])
        order = np.arange(count)
        for alike in self.rig.assets:
            order[alike] = np.take(alike, np.lexsort([objects[alike, 1], confidence[alike] < 0.5]))
        places = [(sighted[k] + 0.5) / self.camera.size for k in order]
        return Estimate(
            self.rig.states(objects=objects[None, order]), confidence[order], heatmaps, places
        )

    def guess(self, image: np.ndarray) -> Estimate:
        image = self.even_out(image)
        heatmaps, depths = self.heatmaps(image)
        if self._fit is None:
            return self._guess_objects(image, heatmaps)
        pixels, masses = map(np.array, zip(*map(self.peak, heatmaps), strict=True))
        depth = (heatmaps * depths).sum((1, 2)) / (heatmaps.sum((1, 2)) + 1e-20)
        seen, trust, joints = np.column_stack([pixels, depth]), np.minimum(1, 5 * masses), None
        for _ in range(2):
            crops = Crops.around(self.camera, self.anchors, np.arange(len(seen)), seen)
            found, errors, presence = self.measure(image, crops)
            weights = (trust * presence + 1e-4)[:, None, None] / errors
            joints, residual = self._fit(crops, found, weights, joints)
            points = self.anchors.points(self.rig.arm.forward_kinematics(joints))
            seen, trust = self.camera.project(points), self.camera.sees(points) * 1.0
        assert joints is not None
        found_share = (trust * presence).sum() / max(trust.sum(), 2)
        return Estimate(
            self.rig.states(joints[None]),
            np.array(found_share / (1 + (residual / 3) ** 4)),
            heatmaps,
        )

    def place_objects(
        self, image: np.ndarray, which: np.ndarray, pixels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """(N, 3) table poses and (N,) confidences of objects `which`, seen near (N, 2) pixels."""
        heights = self.anchors.centres[which, 2]
        for _ in range(2):
            seen = self.camera.project(self.camera.on_plane(pixels, heights))
            crops = Crops.around(
                self.camera, self.anchors, which, np.column_stack([pixels, seen[:, 2]])
            )
            found, errors, presence = self.measure(image, crops)
            pixels = pixels + found[:, 0, :2].clip(-0.5, 0.5) * crops.half_widths[:, None]
        points = self.camera.on_plane(pixels, heights)
        turn = crops.views().swapaxes(1, 2) @ found[:, 0, 2:].reshape(-1, 3, 3)
        yaws = np.arctan2(turn[:, 1, 0] - turn[:, 0, 1], turn[:, 0, 0] + turn[:, 1, 1])
        error_m = np.linalg.norm(errors[:, 0, :2], axis=1) * self.anchors.half_widths_m[which]
        confidence = presence / (1 + (error_m / _SURE_WITHIN_M) ** 4)
        upright = upright_poses(np.column_stack([0 * points[:, :2], yaws]))
        origins = points - transform(upright, self.anchors.centres[which])
        return np.column_stack([origins[:, :2], yaws]), confidence
