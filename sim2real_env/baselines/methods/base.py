"""What the unpaired methods have in common: random crops, and two optimisers that take turns."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from sim2real_env.baselines.losses import least_squares_gan
from sim2real_env.baselines.networks import ResidualBlock
from sim2real_env.photos import contact_sheet
from sim2real_env.rig.camera import resize
from sim2real_env.training import Job, best_device, descend, half_precision
from sim2real_env.translate.settings import Unpaired

_MIN_CROP = 64  # the least that three scales of discriminator can halve

Judged = list[tuple[Tensor, Tensor]]
"""Each critic's real and fake images."""


def at_height(image: np.ndarray, height: int, exact: bool) -> np.ndarray:
    """With `exact`, values are picked and never averaged, as scenes need."""
    size = (max(1, round(image.shape[1] * height / image.shape[0])), height)
    return (
        cv2.resize(image, size, interpolation=cv2.INTER_NEAREST_EXACT)
        if exact
        else resize(image, size)
    )


def run_generator(generator: nn.Module, sources: np.ndarray) -> np.ndarray:
    """(N, H, W, 3) float32 sources of any size to uint8 RGB."""
    height, width = sources.shape[1:3]
    batch = torch.from_numpy(sources).to(next(generator.parameters()).device).permute(0, 3, 1, 2)
    with torch.inference_mode():
        fakes = generator(nn.functional.pad(batch, (0, -width % 4, 0, -height % 4), "replicate"))
    return (
        (255 * fakes[..., :height, :width])
        .round()
        .byte()
        .permute(0, 2, 3, 1)
        .contiguous()
        .cpu()
        .numpy()
    )


def accelerated(model: Any) -> nn.Module:
    """On a GPU, fuse each residual block's padding, norms and activations, where most time goes.

    The blocks are all alike, so they are compiled once between them.
    """
    if next(model.parameters()).is_cuda:
        for module in model.modules():
            if isinstance(module, ResidualBlock):
                module.compile(dynamic=False)
    return model.to(memory_format=torch.channels_last)


class Method(Job):
    """A source is (H, W, 3) float32: u, v and a label counted from 0, or else RGB in [0, 1]."""

    batch: ClassVar[int]
    crop_share: ClassVar[float] = 1.0  # a crop's side over the full height
    reads_renders: ClassVar[bool] = False  # plainly lit ones, in place of scenes
    gpu_width: ClassVar[int] = 64
    gpu_steps: ClassVar[int] = 200_000

    generator: nn.Module
    critics: nn.ModuleList

    def __init__(
        self,
        settings: Unpaired,
        labels: int,
        sources: Sequence[np.ndarray],
        photos: Sequence[np.ndarray],
    ) -> None:
        self.settings, self.labels, self.device = settings, labels, best_device()
        self.photos, self._sets = photos, (sources, photos)
        self._resized = dict[tuple[int, int], np.ndarray]()
        self._height = len(photos[0])
        self.generator = self.build_generator(settings, labels)
        self.model = accelerated(self.build().to(self.device))
        self.optimisers = self._optimisers()

    @staticmethod
    @abstractmethod
    def build_generator(settings: Unpaired, labels: int, frozen: bool = False) -> nn.Module:
        """The part that a translator keeps: sources in, fake photos out."""

    @abstractmethod
    def build(self) -> nn.Module:
        """Set `critics`, and return every network that learns."""

    @abstractmethod
    def losses(self, sources: Tensor, photos: Tensor) -> tuple[dict[str, Tensor], Judged]:
        """The generators' weighted losses, and what the critics learn from."""

    def critic_loss(self, real: list[Tensor], fake: list[Tensor]) -> Tensor:
        return least_squares_gan(real, True) + least_squares_gan(fake, False)

    def rate(self, progress: float) -> float:
        return min(1.0, 2 * (1 - progress))

    def frozen(self) -> nn.Module:
        return self.generator

    def height_at(self, progress: float) -> float:
        """The share of the full height that images have at this point of the schedule."""
        return 1.0

    @abstractmethod
    def learning_rates(self) -> tuple[float, list[tuple[nn.Module, float]]]:
        """The published rate, and the parts of the generator that have their own."""

    def _optimisers(self) -> list[torch.optim.Optimizer]:
        """The generators', then the critics'."""
        (rate, special), factor = self.learning_rates(), self.settings.rate
        groups = [{"params": list(part.parameters()), "lr": own * factor} for part, own in special]
        apart = set(nn.ModuleList([self.critics, *(part for part, _ in special)]).parameters())
        rest = [weight for weight in self.model.parameters() if weight not in apart]
        sides: list[Any] = [[{"params": rest}, *groups], self.critics.parameters()]
        return [torch.optim.Adam(side, rate * factor, (0.5, 0.999), fused=True) for side in sides]

    def step(self, progress: float, rng: np.random.Generator) -> dict[str, Tensor]:
        side = max(_MIN_CROP, round(self.crop_share * self._height)) // 4 * 4
        height = max(side, round(self._height * self.height_at(progress)))
        sources, photos = (self._crops(which, height, side, rng) for which in (0, 1))
        self.noise = torch.Generator(self.device).manual_seed(int(rng.integers(1 << 62)))
        self.critics.requires_grad_(False)
        with half_precision(self.device):
            losses, judged = self.losses(sources, photos / 255)
        descend(self.optimisers[0], torch.stack(list(losses.values())).sum())
        self.critics.requires_grad_(True)
        with half_precision(self.device):
            pairs = zip(self.critics, judged, strict=True)
            verdicts = [
                self.critic_loss(critic(real.detach()), critic(fake.detach()))
                for critic, (real, fake) in pairs
            ]
        descend(self.optimisers[1], critics := torch.stack(verdicts).sum())
        return losses | {"critics": critics}

    def _crops(self, which: int, height: int, side: int, rng: np.random.Generator) -> Tensor:
        crops = []
        for index in rng.integers(len(self._sets[which]), size=self.batch).tolist():
            image = self._resized.get((which, index), self._sets[which][index])
            if min(image.shape[:2]) != height:
                original = self._sets[which][index]
                rows = -(-height * len(original) // min(original.shape[:2]))
                image = self._resized[which, index] = at_height(original, rows, exact=which == 0)
            top, left = rng.integers(np.array(image.shape[:2]) - side + 1)
            crops.append(image[top : top + side, left : left + side])
        return torch.from_numpy(np.stack(crops)).to(self.device).permute(0, 3, 1, 2).float()

    def preview(self) -> np.ndarray:
        """Fakes over some photos, which are not their pairs."""
        fakes = [
            run_generator(self.generator.eval(), source[None])[0] for source in self._sets[0][:4]
        ]
        size, count = fakes[0].shape[1::-1], min(4, *map(len, self._sets))
        return contact_sheet(
            [np.stack([resize(i, size) for i in row[:count]]) for row in (fakes, self._sets[1])]
        )
