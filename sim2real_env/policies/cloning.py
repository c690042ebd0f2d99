"""Cloning a policy on painted frames alone."""

import time
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from sim2real_env.control import Controls, Task
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike, check_output
from sim2real_env.photos import Photos, contact_sheet
from sim2real_env.policies.estimator import Estimator
from sim2real_env.policies.frames import FramePool
from sim2real_env.policies.looks import FrameSource, Painted, Translated
from sim2real_env.policies.muon import Muon
from sim2real_env.policies.policy import POLICIES, Policy, build_estimator
from sim2real_env.rig import Rig, load_rig
from sim2real_env.rig.camera import resize
from sim2real_env.training import Job, Run, seeded
from sim2real_env.translate import Translator, load_translator
from sim2real_env.translate.backdrop import median_backdrop

MAX_PIXELS = 400 * 300
STEPS = {"reach": 4000, "pose": 4000}
_NEW_FRAMES_A_STEP = 2

LookName = Literal["translated", "randomised", "plain"]
Architecture = Literal["two-looks", "paper"]


class Cloning(Job):
    model: Estimator

    def __init__(self, model: Estimator, source: FrameSource, steps: int, seed: int) -> None:
        self.model = model
        frames = _NEW_FRAMES_A_STEP * steps
        self._pool = FramePool(model.rig, model.task, source, model.camera.size, frames, seed)
        hidden = [
            layer.weight
            for name, layer in model.named_modules()
            if isinstance(layer, nn.Conv2d | nn.Linear) and not name.endswith(("head", "place"))
        ]
        rest = [weight for weight in model.parameters() if all(weight is not w for w in hidden)]
        self.optimisers = [Muon(hidden, 0.012, 0.05), torch.optim.Adam(rest, 2e-3, fused=True)]

    def step(self, progress: float, rng: np.random.Generator) -> dict[str, Tensor]:
        losses = self.model.losses(self._pool, progress, rng)
        self.model.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        for optimiser in self.optimisers:
            optimiser.step()
        return losses

    def preview(self) -> np.ndarray:
        """Some of the frames being trained on."""
        return contact_sheet([self._pool.images[:4], self._pool.images[4:8]])


def new_estimator(
    rig: Rig, task: str, backdrop: np.ndarray, seed: int, architecture: str = "two-looks"
) -> Estimator:
    size = rig.camera.size_of_at_most(min(MAX_PIXELS, backdrop.shape[0] * backdrop.shape[1]))
    return seeded(seed, lambda: build_estimator(architecture, rig, task, resize(backdrop, size)))


def train(
    rig: Rig | PathLike,
    translator: Translator | PathLike | None,
    task: Task,
    out: PathLike | None = None,
    *,
    look: LookName = "translated",
    photos: PathLike | None = None,
    architecture: Architecture = "two-looks",
    steps: int | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> Policy:
    """Clone a policy, and write it to `out`. After a kill, the same call carries on.

    The baseline looks use no translated frame. They take only their backdrop from `translator`, or
    else from the median of `photos`.
    """
    started, rig = time.monotonic(), load_rig(rig)
    Controls(rig, task)  # refuses a task that the rig cannot do
    path = None if out is None else check_output(out, overwrite)
    fitted = None if translator is None else load_translator(translator)
    rig = rig if fitted is None else fitted.adopt(rig)
    source = _source(rig, fitted, look, photos)
    steps = STEPS[task] if steps is None else steps
    settings = {"look": look, "architecture": architecture, "steps": steps, "seed": seed}
    run = Run(
        path, [rig.to_tree(), task, settings, source.backdrop, fitted and fitted.record], seed
    )
    model = new_estimator(rig, task, source.backdrop, seed, architecture)
    curves = run.train(f"cloning {task}", Cloning(model, source, steps, seed), steps)
    policy = POLICIES[task](
        model, settings | {"curves": curves, "seconds": time.monotonic() - started}
    )
    if path is not None:
        policy.save(path)
    run.finish()
    return policy


def _source(
    rig: Rig, translator: Translator | None, look: str, photos: PathLike | None
) -> FrameSource:
    if look == "translated":
        if translator is None:
            raise Sim2RealError("Give a translator, or choose the look `randomised` or `plain`.")
        return Translated(translator)
    if look not in ("randomised", "plain"):
        raise Sim2RealError(f"The look is translated, randomised or plain, not {look!r}.")
    backdrop = None
    if translator is not None:
        backdrop = translator.backdrop
    elif photos is not None:
        size = rig.camera.size_of_at_most(MAX_PIXELS)
        backdrop = median_backdrop(Photos.open(photos).load(rig.camera, size, most=61)[1])
    elif look == "randomised":
        raise Sim2RealError("The randomised look needs a backdrop: give a translator, or photos.")
    return Painted(rig, backdrop, random=look == "randomised")
