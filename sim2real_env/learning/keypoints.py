"""Networks that turn one camera's image into a few numbers for each keypoint."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sim2real_env.perception.networks import Residual, block
from sim2real_env.rig.camera import Camera, Size
from sim2real_env.training import half_precision

TURN = 10
"""Numbers that tell a rotation: the x and z axes, then the second and fourth harmonics of yaw."""
WIDTH = 3 + TURN + 1 + 4
"""A keypoint's numbers: its position, its turn, a confidence, and four that no label constrains."""
YAW_HARMONICS = {2: [9, 11], 4: [10, 12]}
"""Where those numbers have each harmonic's cosine and sine. A box's looks give only these."""

_STRIDE, _CROP = 4, 24  # pixels
_NEAR_PX = 7.0  # a crop that is further than this from its keypoint is not asked where that is
_LEAST_DEPTH_M, _MOST_DEPTH_M = 0.05, 10.0

Losses = dict[str, Tensor]


class Known(NamedTuple):
    """The parts of an observation that hint at what is carried."""

    scalars: Tensor  # (N, S), such as the fingers' opening
    positions: Tensor  # (N, P, 3), such as the tool's


class Heatmaps(nn.Module):
    """A small U-Net: (N, K, h, w) logits and (N, 32, h, w) features, at a quarter of the size."""

    def __init__(self, keypoints: int) -> None:
        super().__init__()
        self.to_quarter = block(3, 32, _STRIDE, 6)
        self.to_eighth = nn.Sequential(block(32, 48, 2), Residual(block(48, 48)))
        self.to_sixteenth = nn.Sequential(
            block(48, 64, 2), Residual(block(64, 64)), block(64, 48, 1, 1)
        )
        self.at_eighth, self.at_quarter = block(48, 32), block(32, 32)
        self.head = nn.Conv2d(32, keypoints, 1)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        with half_precision(images.device):
            quarter = self.to_quarter(images)
            eighth = self.to_eighth(quarter)
            coarse = functional.interpolate(self.to_sixteenth(eighth), eighth.shape[2:])
            coarse = functional.interpolate(self.at_eighth(eighth + coarse), quarter.shape[2:])
            features = self.at_quarter(quarter + coarse)
        features = features.float()
        return 2 * self.head(features), features


def _cell_pixels(logits: Tensor) -> Tensor:
    """(h * w, 2) the pixel, x then y, at the corner of each cell's four middle ones."""
    rows, columns = (torch.arange(side, device=logits.device) for side in logits.shape[2:])
    return torch.cartesian_prod(rows, columns).flip(1) * _STRIDE + 1


def _centred(images: Tensor) -> Tensor:
    """(N, H, W, C) uint8 to (N, C, H, W) floats around zero."""
    return images.permute(0, 3, 1, 2) / 64.0 - 2


class FreeKeypoints(nn.Module):
    """A spatial softmax, for where no simulator gives labels. Only the actions train it."""

    def __init__(self, keypoints: int) -> None:
        super().__init__()
        self.heatmaps, self.head = Heatmaps(keypoints), nn.Linear(32, WIDTH - 2)

    def forward(self, images: Tensor, *unused: object) -> tuple[Tensor, Losses]:
        logits, features = self.heatmaps(_centred(images))
        weights = logits.flatten(2).softmax(2)
        places = weights @ (_cell_pixels(logits) / max(images.shape[1:3]) - 0.5)
        return torch.cat([places, 0.1 * self.head(weights @ features.flatten(2).mT)], 2), {}


class LabelledKeypoints(nn.Module):
    """A heatmap finds each keypoint, and a crop around its peak gives its position and turn.

    Positions are metres in the base frame. A mounted camera is taken to stand where it does at
    home, so its positions move with the tool.

    A small crop hardly shows depth. So the network chooses between the depth at which the keypoint
    usually lies along its ray, and that of a known position, and only corrects its choice.
    """

    rays: Tensor  # (H, W, 3) base-frame directions, scaled to one metre of depth
    origin: Tensor  # (3,) the camera's position
    facing: Tensor  # (3,) its axis
    planes: Tensor  # (K, 3) whose product with a ray is each keypoint's usual inverse depth

    def __init__(self, keypoints: int, size: Size, scalars: int, positions: int) -> None:
        super().__init__()
        width, height = size
        self.register_buffer("facing", torch.zeros(3))
        self.register_buffer("rays", torch.zeros(height, width, 3))
        self.register_buffer("origin", torch.zeros(3))
        self.register_buffer("planes", torch.zeros(keypoints, 3))
        self.heatmaps = Heatmaps(keypoints)
        self.stem, self.which = block(3, 32, 2, 4), nn.Parameter(torch.zeros(keypoints, 32, 1, 1))
        self.trunk = nn.Sequential(
            block(32, 48, 2), Residual(block(48, 48)), block(48, 64, 2), Residual(block(64, 64))
        )
        self.gather = nn.Linear(64 * (_CROP // 8) ** 2, 192, bias=False)
        self.place = nn.Linear(32 + 2 + keypoints + scalars + 4 * positions, 192)
        self.mix = nn.Sequential(nn.LayerNorm(192), nn.SiLU(), nn.Linear(192, 192), nn.SiLU())
        self.head = nn.Linear(192, keypoints * (WIDTH - 1 + positions))
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def calibrate(self, camera: Camera, labels: np.ndarray) -> None:
        """Take the lens, and fit the planes to (N, K, 3 + TURN) labels: depth then starts right."""
        self.rays.copy_(torch.from_numpy(camera.pixel_rays))
        self.origin.copy_(torch.from_numpy(camera.position))
        self.facing.copy_(torch.from_numpy(camera.camera_to_base[:3, 2]))
        for plane, seen in zip(self.planes, labels.swapaxes(0, 1), strict=True):
            seen = seen[np.isfinite(seen[:, 0])]
            plane.copy_(torch.from_numpy(_usual_plane(camera, seen[:, :2], seen[:, 2])))

    def forward(
        self,
        images: Tensor,
        known: Known,
        labels: Tensor | None = None,
        rng: np.random.Generator | None = None,
    ) -> tuple[Tensor, Losses]:
        """(N, K, WIDTH). `labels` hold the pixel, the depth and the turn, or NaN if out of view.

        With `rng` the crops are cut a little astray, so that they cannot be learned by heart.
        """
        images = _centred(images)
        logits, features = self.heatmaps(images)
        cells, log_weights = _cell_pixels(logits), logits.flatten(2).log_softmax(2)
        peaks = log_weights.argmax(2)
        centres = cells[peaks]
        near = (cells - centres[:, :, None]).abs().amax(3) <= _STRIDE
        if rng is not None:
            centres = centres + centres.new_tensor(rng.integers(-1, 3, centres.shape))
        context = features.flatten(2).mT.take_along_dim(peaks[..., None], 1)
        others = (known.positions - self.origin)[:, None]
        depths = (others @ self.facing).clamp(min=_LEAST_DEPTH_M)
        rays = self._rays_through(centres.float())
        aside = (others / depths[..., None] - rays[:, :, None]).flatten(2)
        nearer = depths.log() - self._usual_log_depths(rays)[..., None]
        scalars = known.scalars[:, None].expand(-1, len(self.planes), -1)
        context = torch.cat([context, scalars, (15 * aside).tanh(), (8 * nearer).tanh()], 2)
        outputs, gates = self._look_closer(images, centres, context).tensor_split([WIDTH - 1], 2)
        shifts, turns = _STRIDE * outputs[..., :2], outputs[..., 3 : 3 + TURN]
        pixels = centres + shifts
        rays = self._rays_through(pixels)
        carried = ((3 * gates - 2).sigmoid() * nearer).sum(2)
        log_depths = self._usual_log_depths(rays) + carried + 0.05 * outputs[..., 2]
        confidence = (log_weights.exp() * near).sum(2, keepdim=True).detach()
        positions = self.origin + rays * log_depths.exp()[..., None]
        found = torch.cat([positions, turns, confidence - 1, outputs[..., 3 + TURN :]], 2)
        if labels is None:
            return found, {}
        shown, labels = labels[..., 0].isfinite(), labels.nan_to_num(1.0)
        wanted = (-(cells - labels[:, :, None, :2]).square().sum(3) / 8).softmax(2)
        close = shown & ((centres - labels[..., :2]).abs().amax(2) < _NEAR_PX)
        return found, {
            "heatmap": _mean(-(wanted * log_weights).sum(2), shown),
            "pixel": _mean((pixels - labels[..., :2]).norm(dim=2), close),
            "depth": _mean(30 * (log_depths - labels[..., 2].log()).abs(), close),
            "turn": _mean((turns - labels[..., 3:]).square().sum(2), close),
        }

    def _look_closer(self, images: Tensor, centres: Tensor, context: Tensor) -> Tensor:
        """(N, K, outputs) from crops around (N, K, 2) pixels."""
        count, keypoints = centres.shape[:2]
        which = torch.eye(keypoints, device=images.device).expand(count, -1, -1)
        places = 4 * centres / max(images.shape[2:]) - 2
        with half_precision(images.device):
            windows = (
                functional.pad(images, [_CROP // 2] * 4).unfold(2, _CROP, 1).unfold(3, _CROP, 1)
            )
            rows = torch.arange(count, device=images.device)[:, None]
            crops = windows[rows, :, centres[..., 1], centres[..., 0]].flatten(0, 1)
            features = self.stem(crops.contiguous(memory_format=torch.channels_last))
            features = self.trunk(features + self.which.repeat(count, 1, 1, 1).to(features.dtype))
            gathered = self.gather(features.flatten(1)).view(count, keypoints, -1)
        hidden = self.mix(gathered.float() + self.place(torch.cat([context, places, which], 2)))
        return self.head(hidden).view(count, keypoints, keypoints, -1).diagonal(0, 1, 2).mT

    def _usual_log_depths(self, rays: Tensor) -> Tensor:
        return -(rays * self.planes).sum(2).clamp(min=1 / _MOST_DEPTH_M).log()

    def _rays_through(self, pixels: Tensor) -> Tensor:
        """(N, K, 3) for (N, K, 2) pixels."""
        last = pixels.new_tensor(self.rays.shape[1::-1]) - 1
        table, grid = self.rays.permute(2, 0, 1)[None], 2 * pixels[None] / last - 1
        return functional.grid_sample(table, grid, "bilinear", "border", True)[0].permute(1, 2, 0)


def _mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)


def _usual_plane(camera: Camera, pixels: np.ndarray, depths_m: np.ndarray) -> np.ndarray:
    """Least squares with Cauchy's weights, since a carried object leaves its plane."""
    facing = camera.camera_to_base[:3, 2]
    if not len(pixels):
        return facing
    plane, rays = facing / np.median(depths_m), camera.rays(pixels.astype(float))
    for _ in range(30):
        residuals = 1 / depths_m - rays @ plane
        weighted = rays.T / (residuals**2 + np.median(residuals**2) + 1e-6)
        plane = plane + np.linalg.solve(weighted @ rays + np.eye(3), weighted @ residuals)
    return plane
