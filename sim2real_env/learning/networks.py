"""An encoder from an observation to features, and the action head on top of it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sim2real_env.learning.keypoints import (
    WIDTH,
    YAW_HARMONICS,
    FreeKeypoints,
    Known,
    LabelledKeypoints,
    Losses,
)
from sim2real_env.perception.networks import Residual
from sim2real_env.rig.camera import Camera, view_in
from sim2real_env.training import half_precision

Batch = dict[str, Tensor]

_LEAST_SPREAD = 0.05  # so that a joint that hardly moved in training is not magnified
_FINE_M = 0.02  # offsets are also told on this scale, which is what a grasp turns on
_HIDDEN = 192


@dataclass(frozen=True)
class Layout:
    """What an encoder reads, by the observation's keys."""

    images: dict[str, tuple[int, int]]  # width and height
    views: dict[str, tuple[int, int]]  # the same, without the black padding
    vectors: dict[str, int]  # lengths
    keypoints: int
    labelled: bool  # whether the keypoints are the simulator's, in metres
    selectors: tuple[str, ...]  # one-hot vectors that each pick a keypoint, such as `target`
    positions: tuple[str, ...]  # vectors of two or three numbers, taken for metres
    headings: tuple[str, ...]  # but for those that are a yaw's cosine and sine


class EncoderNet(nn.Module):
    """Keypoints from each image, the other observations, and the offsets between all positions.

    An offset is what most actions depend on, and a network this small learns slowly to subtract.
    So offsets, and the keypoints' yaws, are also given as seen along each heading.
    """

    mean: Tensor
    spread: Tensor
    centre: Tensor  # (3,) of the keypoints

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout, count = layout, layout.keypoints
        self._scalars = [key for key, length in layout.vectors.items() if length == 1]
        self._whole = [key for key in layout.positions if layout.vectors[key] == 3]
        known = len(self._scalars), len(self._whole)
        self.cameras = nn.ModuleList(
            LabelledKeypoints(count, size, *known) if layout.labelled else FreeKeypoints(count)
            for size in layout.views.values()
        )
        length, views = sum(layout.vectors.values()), len(layout.views)
        self.register_buffer("mean", torch.zeros(length))
        self.register_buffer("spread", torch.ones(length))
        self.register_buffer("centre", torch.zeros(3))
        self._related = views * (len(layout.selectors) or count * layout.labelled)
        self._pairs = [
            i.tolist() for i in np.triu_indices(self._related + len(layout.positions), 1)
        ]
        blank = {key: torch.zeros(1, n) for key, n in layout.vectors.items()} | {"": torch.zeros(1)}
        self.width = self.relate(torch.zeros(1, views, count, WIDTH), blank).shape[1]

    def calibrate(self, batch: Batch, labels: list[tuple[Camera, np.ndarray]]) -> None:
        """Take the scales from some observations, and from each camera's labels if it has any."""
        if self.layout.vectors:
            vectors = _joined(batch, self.layout.vectors)
            self.mean.copy_(vectors.mean(0))
            self.spread.copy_(vectors.std(0).clamp(min=_LEAST_SPREAD))
        for network, (camera, own) in zip(self.cameras, labels, strict=False):
            network.calibrate(camera, own)  # type: ignore[operator]
        for camera, own in labels[:1]:
            if len(shown := own[np.isfinite(own[..., 0])].astype(float)):
                points = camera.position + camera.rays(shown[:, :2]) * shown[:, 2:3]
                self.centre.copy_(torch.from_numpy(points.mean(0)))

    def see(
        self, batch: Batch, labels: Batch | None = None, rng: np.random.Generator | None = None
    ) -> tuple[Tensor, Losses]:
        """(N, cameras, K, WIDTH) keypoints and, given labels, the mean of the cameras' losses."""
        layout, found, losses = self.layout, [], Losses()
        scalars, positions = _joined(batch, self._scalars), _joined(batch, self._whole)
        known = Known(scalars, positions.view(len(positions), len(self._whole), 3))
        for camera, (key, view) in zip(self.cameras, layout.views.items(), strict=True):
            images = batch[key][:, *view_in(layout.images[key], view)]
            points, own = camera(images, known, labels[key] if labels else None, rng)
            found.append(points)
            losses = {name: losses.get(name, 0) + own[name] / len(self.cameras) for name in own}
        return torch.stack(found, 1), losses

    def normalised(self, batch: Batch) -> Tensor:
        """All that is not an image, side by side."""
        return (_joined(batch, self.layout.vectors) - self.mean) / self.spread

    def relate(self, keypoints: Tensor, batch: Batch) -> Tensor:
        """(N, width) features. Of `batch`, only the vectors are read."""
        layout = self.layout
        picked = [torch.einsum("nckw,nk->ncw", keypoints, batch[key]) for key in layout.selectors]
        points = torch.cat([*picked, keypoints.flatten(1, 2)], 1)
        related = points[:, : self._related]
        places = [
            functional.pad(batch[key], (0, 3 - layout.vectors[key]))[:, None]
            for key in layout.positions
        ]
        first, second = (torch.cat([related[..., :3], *places], 1)[:, i] for i in self._pairs)
        offsets = first - second
        across = (offsets[..., :2].square().sum(2, keepdim=True) + 0.004**2).sqrt()
        parts = [self.normalised(batch), 10 * (points[..., :3] - self.centre), points[..., 3:]]
        parts += [
            10 * offsets,
            (offsets / _FINE_M).tanh(),
            offsets[..., :2] / across,
            across.log() + 3,
        ]
        for key in layout.headings:
            yaws = torch.atan2(batch[key][:, 1:], batch[key][:, :1])
            parts += [(_turned(offsets[..., :2], -yaws) / _FINE_M).tanh()]
            parts += [_turned(related[..., at], -n * yaws) for n, at in YAW_HARMONICS.items()]
        return torch.cat([part.flatten(1) for part in parts], 1)

    def forward(self, batch: Batch) -> Tensor:
        return self.relate(self.see(batch)[0], batch)


def _joined(batch: Batch, keys: Iterable[str]) -> Tensor:
    """Those vectors side by side, which may be none."""
    some = next(iter(batch.values()))
    return torch.cat([torch.empty(len(some), 0, device=some.device), *(batch[k] for k in keys)], 1)


def _turned(vectors: Tensor, angles: Tensor) -> Tensor:
    """(N, M, 2) vectors, by (N, 1) angles."""
    (x, y), cos, sin = vectors.unbind(2), angles.cos(), angles.sin()
    return torch.stack([cos * x - sin * y, sin * x + cos * y], 2)


class ActionHead(nn.Module):
    """An action from features. A number that takes few values, as the fingers' does, is a class.

    Averaging "open" and "close" would give neither.
    """

    linear: Tensor  # (1 + vectors, A): the part of the action that the vectors alone tell
    scale: Tensor  # (A,) of the rest
    classes: Tensor  # (A, 3) the values of a number that is a class, else NaN
    bounds: Tensor  # (2, A)

    def __init__(self, features: int, vectors: int, actions: int) -> None:
        super().__init__()
        self.register_buffer("linear", torch.zeros(1 + vectors, actions))
        self.register_buffer("scale", torch.ones(actions))
        self.register_buffer("classes", torch.full((actions, 3), torch.nan))
        self.register_buffer("bounds", torch.zeros(2, actions))
        self.first = nn.Linear(features, _HIDDEN)
        self.trunk = nn.Sequential(
            *(Residual(nn.LayerNorm(_HIDDEN), _Gated(_HIDDEN)) for _ in range(3)),
            nn.LayerNorm(_HIDDEN),
        )
        self.head = nn.Linear(_HIDDEN, 4 * actions)
        nn.init.zeros_(self.head.weight)

    def calibrate(self, vectors: Tensor, actions: Tensor, bounds: np.ndarray) -> None:
        """From normalised vectors and the expert's actions there.

        An action that is a position lies close to the present one, and only the step is learned.
        """
        inputs, wanted = functional.pad(vectors, (1, 0), value=1).double(), actions.double()
        ridge = 1e-3 * torch.eye(inputs.shape[1], device=inputs.device)
        fitted = torch.linalg.solve(inputs.T @ inputs + ridge, inputs.T @ wanted)
        explained = (wanted - inputs @ fitted).var(0) < 0.1 * wanted.var(0)
        self.linear.copy_(fitted * explained)
        self.linear[0] = torch.where(explained, fitted[0], wanted.mean(0))
        self.scale.copy_((wanted - inputs @ self.linear.double()).std(0).clamp(min=1e-3))
        self.bounds.copy_(torch.from_numpy(bounds))
        for classes, column in zip(self.classes, actions.T, strict=True):
            if 1 < len(values := column.unique()) <= len(classes):
                classes[: len(values)] = values

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """(N, A) values and (N, A, 3) logits of classes. The features start with the vectors."""
        hidden = self.first(features)
        with half_precision(features.device):
            hidden = self.trunk(hidden)
        outputs = self.head(hidden.float()).view(len(features), -1, 4)
        base = self.linear[0] + features[:, : len(self.linear) - 1] @ self.linear[1:]
        logits = (3 * outputs[..., 1:]).masked_fill(self.classes.isnan(), -1e4)
        return base + self.scale * outputs[..., 0], logits

    def act(self, features: Tensor) -> Tensor:
        values, logits = self(features)
        chosen = self.classes[None].take_along_dim(logits.argmax(2, keepdim=True), 2)[..., 0]
        return torch.where(chosen.isnan(), values, chosen).clamp(*self.bounds)

    def loss(self, features: Tensor, actions: Tensor) -> Tensor:
        """(N,). It is nearly L1, whose best guess between two ways to go is one of them."""
        values, logits = self(features)
        misses = (values - actions) / self.scale
        regression = functional.smooth_l1_loss(misses, 0 * actions, reduction="none", beta=0.05)
        nearest = (actions[..., None] - self.classes).abs().nan_to_num(torch.inf).argmin(2)
        classification = functional.cross_entropy(logits.mT, nearest, reduction="none")
        return torch.where(self.classes[:, 0].isnan(), regression, classification).mean(1)


class _Gated(nn.Module):
    """SwiGLU, whose products let one feature switch another."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.up, self.down = nn.Linear(width, 2 * width), nn.Linear(width, width)

    def forward(self, features: Tensor) -> Tensor:
        gates, values = self.up(features).chunk(2, 1)
        return self.down(functional.silu(gates) * values)


class AgentNet(nn.Module):
    def __init__(self, layout: Layout, actions: int) -> None:
        super().__init__()
        self.encoder = EncoderNet(layout)
        self.actor = ActionHead(self.encoder.width, len(self.encoder.mean), actions)

    def forward(self, batch: Batch) -> Tensor:
        return self.actor.act(self.encoder(batch))
