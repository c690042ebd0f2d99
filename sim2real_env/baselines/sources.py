"""What a generator is shown: UVL scenes for most methods, plainly lit renders for CASNet."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sim2real_env.baselines.methods.base import at_height
from sim2real_env.render import Painter, Renderer
from sim2real_env.render.plain import plain_appearance, plain_palettes
from sim2real_env.render.scenes import Poses
from sim2real_env.rig import Rig
from sim2real_env.rig.camera import Size, resize

SourceCamera = Callable[[Poses], tuple[np.ndarray, np.ndarray]]
"""Poses to (N, H, W, 3) float32 source images, and their (N, H, W, 4) scenes with depth."""


@dataclass(frozen=True)
class SceneSource:
    """The scenes of a folder, as they are."""

    def from_scenes(self, scenes: np.ndarray) -> np.ndarray:
        """The (N, H, W, 3) source images that stand for UVL scenes."""
        return scenes

    def prepare(self, image: np.ndarray, height: int) -> np.ndarray:
        """One source image as the generator reads it, `height` rows high."""
        return at_height(image, height, exact=True)


@dataclass(frozen=True)
class RigSource(SceneSource):
    """A rig's scenes. The background has its pixel position as UV, so it can have a texture too."""

    rig: Rig

    def camera(self, size: Size) -> SourceCamera:
        renderer = Renderer(self.rig, size)
        return lambda poses: ((scenes := renderer.depths(poses))[..., :3], scenes)

    def prepare(self, image: np.ndarray, height: int) -> np.ndarray:
        scene = super().prepare(image, height)
        u, v = np.meshgrid(*((np.arange(side) + 0.5) / side for side in scene.shape[1::-1]))
        return np.where(scene[..., 2:] == 0, np.dstack([u, v, 0 * u]).astype(np.float32), scene)


@dataclass(frozen=True)
class RenderSource(RigSource):
    """A rig in flat colours under one lamp, before the photos' backdrop. RGB is in [0, 1]."""

    backdrop: np.ndarray  # (h, w, 3) uint8

    def camera(self, size: Size) -> SourceCamera:
        painter = Painter(self.rig, plain_appearance(self.rig, self.backdrop), size)

        def draw(poses: Poses) -> tuple[np.ndarray, np.ndarray]:
            renders, scenes = painter.with_depths(poses, plain_palettes(self.rig, len(poses)))
            return renders / np.float32(255), scenes

        return draw

    def from_scenes(self, scenes: np.ndarray) -> np.ndarray:
        """UVL alone says nothing of light, so these renders are unlit."""
        labels, colours = scenes[..., 2].astype(int), plain_palettes(self.rig, 1)[0, :, 0, :3]
        behind = resize(self.backdrop, (scenes.shape[2], scenes.shape[1])) / 255
        return np.where(labels[..., None], colours[labels - 1], behind).astype(np.float32)

    def prepare(self, image: np.ndarray, height: int) -> np.ndarray:
        return at_height(image, height, exact=False)
