"""What every policy network offers: a loss on painted frames, and a state from a photo."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from sim2real_env.perception.frame_pool import FramePool
from sim2real_env.rig import Rig, States
from sim2real_env.rig.states import Unknown

CONFIDENT = 0.5
"""The confidence from which an estimate is acted on."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """One photo's state."""

    state: States  # a batch of one; what was not sought is at home, or absent
    confidence: np.ndarray  # 0 to 1: one for the arm, or one an object
    heatmaps: np.ndarray | None = None  # (parts looked for, h, w), each summing to at most 1


class Estimator(nn.Module, ABC):
    def __init__(self, rig: Rig, unknown: Unknown, backdrop: np.ndarray) -> None:
        """Images come in at the size of `backdrop`."""
        super().__init__()
        self.rig, self.unknown, self.backdrop = rig, unknown, backdrop
        self.camera = rig.camera.resized((backdrop.shape[1], backdrop.shape[0]))

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(values, np.float32)).to(self.device)

    def pixels(self, images: np.ndarray) -> Tensor:
        """(N, H, W, C) uint8 to channels-last (N, C, H, W) in [0, 1]."""
        return torch.from_numpy(images).to(self.device).permute(0, 3, 1, 2).float().div_(255)

    def relit(self, images: Tensor, rng: np.random.Generator) -> Tensor:
        """A random exposure, tint and black level, and uneven light across each image."""
        count = len(images)
        strength = rng.random((count, 1, 1, 1)) ** 2
        uneven = rng.normal(0, 0.1, (count, 1, 3, 3)) + rng.normal(0, 0.06, (count, 3, 1, 1))
        gain = self.tensor(1 + strength * (uneven + rng.normal(0, 0.12, (count, 1, 1, 1))))
        gain = gain.contiguous(memory_format=torch.channels_last)
        gain = nn.functional.interpolate(
            gain, images.shape[2:], mode="bilinear", align_corners=True
        )
        return torch.addcmul(
            self.tensor(strength * rng.normal(0, 0.04, (count, 1, 1, 1))), images, gain
        )

    @abstractmethod
    def losses(
        self, pool: FramePool, progress: float, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        """Named terms, which the cloning loop adds up."""

    @abstractmethod
    def estimate(self, image: np.ndarray) -> Estimate:
        """From one prepared (H, W, 3) uint8 RGB image."""
