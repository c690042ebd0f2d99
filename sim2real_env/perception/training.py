"""Training an estimator on painted frames alone."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from sim2real_env.errors import Sim2RealError
from sim2real_env.perception.coarse_to_fine import CoarseToFine
from sim2real_env.perception.estimator import Estimator
from sim2real_env.perception.frame_pool import FramePool
from sim2real_env.perception.frame_sources import FrameSource
from sim2real_env.perception.muon import optimisers_for
from sim2real_env.photos import contact_sheet
from sim2real_env.plugins import plugin
from sim2real_env.progress import Work
from sim2real_env.rig import Rig
from sim2real_env.rig.camera import resize
from sim2real_env.rig.states import Unknown
from sim2real_env.training import Job, best_device, seeded

MAX_PIXELS = 400 * 300
_NEW_FRAMES_A_STEP = 2


def build_estimator(
    architecture: str, rig: Rig, unknown: Unknown, backdrop: np.ndarray
) -> Estimator:
    if architecture not in ("two-looks", "paper"):
        raise Sim2RealError(f"The architecture is two-looks or paper, not {architecture!r}.")
    build = plugin("paper estimator") if architecture == "paper" else CoarseToFine
    model: Any = build(rig, unknown, backdrop)
    return model.to(best_device(), memory_format=torch.channels_last)


class EstimatorTraining(Job):
    model: Estimator
    work = Work(0.085)

    def __init__(self, model: Estimator, source: FrameSource, steps: int, seed: int) -> None:
        self.model = model
        frames = _NEW_FRAMES_A_STEP * steps
        self._pool = FramePool(model.rig, model.unknown, source, model.camera.size, frames, seed)
        self.optimisers = optimisers_for(model)

    def step(self, progress: float, rng: np.random.Generator) -> dict[str, Tensor]:
        losses = self.model.losses(self._pool, progress, rng)
        return self.minimise(losses)

    def preview(self) -> np.ndarray:
        """Some of the frames being trained on."""
        return contact_sheet([self._pool.images[:4], self._pool.images[4:8]])


def new_estimator(
    rig: Rig,
    unknown: Unknown,
    backdrop: np.ndarray,
    seed: int,
    architecture: str = "two-looks",
) -> Estimator:
    size = rig.camera.size_of_at_most(min(MAX_PIXELS, backdrop.shape[0] * backdrop.shape[1]))
    return seeded(seed, lambda: build_estimator(architecture, rig, unknown, resize(backdrop, size)))
