"""What every policy network offers: a loss on painted frames, and a state from a photo."""

from abc import ABC, abstractmethod
from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sim2real_env.perception.frame_pool import FramePool
from sim2real_env.perception.photometric import Comparison
from sim2real_env.perception.verification import CONFIDENT, Verified, Verifier
from sim2real_env.render import Appearance
from sim2real_env.rig import Rig, States
from sim2real_env.rig.grasps import held_objects
from sim2real_env.rig.states import Unknown

_WORTH_DRAWING = 0.02  # a confidence of the network's below which an object is taken to be absent
_ELSEWHERE_M = 0.006


@dataclass(frozen=True, eq=False)
class Estimate:
    """One photo's state."""

    state: States  # a batch of one; what was not sought is at home, or absent
    confidence: np.ndarray  # 0 to 1: one for the arm, or one an object
    heatmaps: np.ndarray | None = None  # (parts looked for, h, w), each summing to at most 1
    sighted: list[np.ndarray] | None = None  # each object's (P, 2) likely places, in image sizes
    check: Verified | None = None  # by render-and-compare, if one was made

    @property
    def comparison(self) -> Comparison | None:
        return None if self.check is None else self.check.comparison


class Estimator(nn.Module, ABC):
    def __init__(self, rig: Rig, unknown: Unknown, backdrop: np.ndarray) -> None:
        """Images come in at the size of `backdrop`."""
        super().__init__()
        self.rig, self.unknown, self.backdrop = rig, unknown, backdrop
        self.appearance: Appearance | None = None  # with one, every estimate is checked against it
        self._verifier: Verifier | None = None
        self.camera = rig.camera.resized((backdrop.shape[1], backdrop.shape[0]))

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_verifier": None}  # OpenGL's objects cannot be copied

    @property
    def verifier(self) -> Verifier | None:
        if self._verifier is None and self.appearance is not None:
            self._verifier = Verifier(self.rig, self.appearance)
        return self._verifier

    def estimate(
        self,
        image: np.ndarray,
        joints: np.ndarray | None = None,
        earlier: Estimate | None = None,
        wanted: Container[int] | None = None,
        opening: float = 1.0,
        expected: np.ndarray | None = None,
    ) -> Estimate:
        """The network's guess at one prepared image, improved and checked by render-and-compare.

        With the arm's own (J,) `joints`, what it hides of the objects does not count against them.
        In a stream, an `earlier` estimate and a list of the `wanted` objects spare the slow search
        for those that fail the check. Every object is still checked in every frame.

        `opening` is the gripper's. An object is first tried at its (K, 4, 4) `expected` pose, if
        the hand holds it there or the network does not clearly see it elsewhere.
        """
        guess, verifier = self.guess(image), self.verifier
        if verifier is None:
            return guess
        if verifier.landmarks.moved(image):
            return replace(guess, confidence=np.zeros_like(guess.confidence))
        if self.unknown == "joints":
            found = verifier.joints(image, replace(guess.state, openings=np.array([opening])))
            return replace(guess, state=found.state, confidence=found.confidence, check=found)
        start = guess.state.copy()
        start.joints[0] = np.nan if joints is None else joints
        start.object_poses[0, guess.confidence < _WORTH_DRAWING] = np.nan
        start.openings[0], held = opening, []
        if expected is not None:
            apart_m = np.linalg.norm(start.positions[0] - expected[:, :3, 3], axis=1)
            elsewhere = (guess.confidence >= CONFIDENT) & (apart_m > _ELSEWHERE_M)
            held = held_objects(self.rig, replace(start, object_poses=expected[None]))
            elsewhere[held] = False
            taken = np.isfinite(expected[:, 0, 3]) & ~elsewhere
            start.object_poses[0, taken] = expected[taken]
        sighted = [
            guess.sighted[k]
            if guess.sighted and (wanted is None or k in wanted) and k not in held
            else np.empty((0, 2))
            for k in range(len(guess.confidence))
        ]
        found = verifier.objects(image, start, sighted, earlier.check if earlier else None)
        state = replace(found.state.copy(), joints=guess.state.joints)
        lost = found.confidence[None] < CONFIDENT
        state.object_poses[lost] = guess.state.object_poses[lost]
        return replace(guess, state=state, confidence=found.confidence, check=found)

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
    def guess(self, image: np.ndarray) -> Estimate:
        """By the network alone, from one prepared (H, W, 3) uint8 RGB image."""
