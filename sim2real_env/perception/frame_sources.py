"""The ways that training frames are painted: by a translator, plainly, or at random."""

import functools
from abc import ABC, abstractmethod

import numpy as np

from sim2real_env.render import Lamp, Painter
from sim2real_env.render.plain import plain_appearance, plain_palettes
from sim2real_env.rig import Rig, States
from sim2real_env.rig.camera import Size
from sim2real_env.translate import Translator


class FrameSource(ABC):
    backdrop: np.ndarray
    is_varied: bool  # whether its states should have other lights, and objects that lie down

    @abstractmethod
    def paint(
        self, states: States, size: Size, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """(N, H, W, 3) uint8 frames, and their (N, H, W, 4) scenes with depth."""


class Translated(FrameSource):
    def __init__(self, translator: Translator, varied: bool = True) -> None:
        self.is_varied = varied
        self.backdrop, self._camera = translator.backdrop, functools.cache(translator.depth_camera)

    def paint(
        self, states: States, size: Size, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        return self._camera(size)(states)


class Painted(FrameSource):
    """Flat colours under one lamp or, with `random`, new paint and light for every frame."""

    def __init__(
        self, rig: Rig, backdrop: np.ndarray | None, random: bool, varied: bool = True
    ) -> None:
        self.is_varied = varied and random
        size = rig.camera.size_of_at_most(640 * 480)
        self.backdrop = (
            np.full((size[1], size[0], 3), 128, np.uint8) if backdrop is None else backdrop
        )
        self._rig, self._random = rig, random
        self._appearance = plain_appearance(rig, self.backdrop)
        self._painters: dict[Size, Painter] = {}

    def paint(
        self, states: States, size: Size, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        if size not in self._painters:
            self._painters[size] = Painter(self._rig, self._appearance, size)
        painter = self._painters[size]
        if not self._random:
            return painter.with_depths(states, plain_palettes(self._rig, len(states)))
        drawn = []
        for pair in (states[start : start + 2] for start in range(0, len(states), 2)):
            lamp = Lamp.over(
                self._rig, *rng.uniform([-np.pi, 0.5, 1.5, 0.05], [np.pi, 1.5, 5, 0.4])
            )
            painter.relight(
                lamp, np.outer(rng.random(3)[[0, 0, 1, 2]] * [0.45, 0.35, 0.1, 0.45], np.ones(3))
            )
            drawn.append(painter.with_depths(pair, self._palettes(len(pair), rng)))
        frames, scenes = zip(*drawn, strict=True)
        return np.concatenate(frames), np.concatenate(scenes)

    def _palettes(self, count: int, rng: np.random.Generator) -> np.ndarray:
        shape, links = (count, len(self._rig.parts)), len(self._rig.links)
        palette = rng.random((*shape, 4, 4))
        palette[..., :2, :3] = rng.beta(0.7, 0.7, (*shape, 2, 3)) * 0.9 + 0.03
        palette[..., 0, 3] **= 3
        palette[..., 1, 3] = rng.uniform(-0.3, 1.4, shape)
        palette[..., 2, :] = rng.normal(size=(*shape, 4)) * rng.uniform(5, 30, (*shape, 1))
        palette[..., 3, :] = rng.uniform([0.4, 0.05, 0, 0], [0.8, 0.5, 0.15, 0.2], (count, 1, 4))
        # Most arms are one pale colour all over, with a few marks.
        pale = rng.random(count) < 0.75
        body = rng.uniform(0.45, 0.95, (count, 1, 1)) + rng.normal(0, 0.02, (count, 1, 3))
        palette[pale, :links, 0, :3] = body[pale]
        palette[pale, :links, 1, 3] = rng.uniform(0.6, 1.3, (pale.sum(), links))
        return palette
