"""Render and compare: how well poses explain a photo, and how that changes as they move."""

from dataclasses import dataclass

import cv2
import numpy as np

from sim2real_env.render import Appearance, Painter
from sim2real_env.rig import Rig
from sim2real_env.rig.camera import resize
from sim2real_env.translate.backdrop import exposure

NUDGE_PX = 1.0  # how far a finite difference moves things, in compared pixels
_PIXELS = 200 * 150
_ROBUST = 0.08  # a colour difference beyond which a pixel counts linearly, not squared
_UNEXPLAINED = 0.2
_HALO_PX = 3


@dataclass(frozen=True, eq=False)
class Drawing:
    """Poses as painted at the compared size."""

    image: np.ndarray  # (h, w, 3) float32
    labels: np.ndarray  # (h, w)
    owners: np.ndarray  # (h, w): the nearest label to the camera within a few pixels


def pixel_costs(target: np.ndarray, images: np.ndarray) -> np.ndarray:
    """A robust (..., h, w) squared difference."""
    misses = images - target
    squares = np.einsum("...c,...c->...", misses, misses)
    return 2 * _ROBUST**2 * (np.sqrt(1 + squares / _ROBUST**2) - 1)


def plainly_wrong(target: np.ndarray, drawing: Drawing) -> np.ndarray:
    """(h, w) where the drawing differs by more than light or noise could explain."""
    return cv2.blur(np.abs(target - drawing.image).max(-1), (2, 2)) > _UNEXPLAINED


def residual(target: np.ndarray, drawing: Drawing) -> float:
    """The root mean square difference."""
    return float(np.sqrt(((target - drawing.image) ** 2).mean()))


class PhotometricObjective:
    """Compares at half the translator's size or less, which averages out noise and aliasing."""

    def __init__(self, rig: Rig, appearance: Appearance) -> None:
        self.rig, self.appearance = rig, appearance
        height, width = appearance.backdrop.shape[:2]
        self.camera = rig.camera.resized(
            rig.camera.size_of_at_most(min(_PIXELS, width * height / 4))
        )
        self._rough = Painter(rig, appearance, self.camera.size)
        self._fine = Painter(rig, appearance, (2 * self.camera.size[0], 2 * self.camera.size[1]))
        self.backdrop = self._shrunk(appearance.backdrop)

    def _shrunk(self, image: np.ndarray) -> np.ndarray:
        return resize(image.astype(np.float32), self.camera.size) / np.float32(255)

    def target(self, photo: np.ndarray) -> np.ndarray:
        """A photo of the translator's size, ready to compare and at the backdrop's exposure."""
        return self._shrunk(photo) / exposure(photo, self.appearance.backdrop)

    def draw(self, poses: np.ndarray) -> Drawing:
        """From one state's (parts, 4, 4) poses."""
        frames, scenes = self._fine.with_depths(poses[None])
        scene = cv2.resize(scenes[0], self.camera.size, interpolation=cv2.INTER_NEAREST_EXACT)
        labels = scene[..., 2]
        nearest_first = np.where(labels > 0, np.floor(scene[..., 3] * 200) * 256 + labels, 1 << 23)
        halo = np.ones((2 * _HALO_PX + 1,) * 2, np.uint8)
        owners = cv2.erode(nearest_first.astype(np.float32), halo).astype(np.int32) % 256
        return Drawing(self._shrunk(frames[0]), labels.astype(np.int32), owners)

    def sketch(self, poses: np.ndarray, fine: bool = False) -> np.ndarray:
        """(N, h, w, 3) images. Unless `fine`, they have one sample a pixel: rough, but quick."""
        if fine:
            return np.stack([self._shrunk(frame) for frame in self._fine(poses)])
        return self._rough(poses) * np.float32(1 / 255)

    def cost(self, target: np.ndarray, poses: np.ndarray) -> float:
        return float(pixel_costs(target, self.sketch(poses[None], fine=True)).sum())

    def slopes(self, nudged: np.ndarray, blur: float, fine: bool = False) -> np.ndarray:
        """(D, h, w, 3) change of the image for each of D nudges, given (D, 2, parts, 4, 4) poses
        one nudge ahead and one behind."""
        images = self.sketch(nudged.reshape(-1, *nudged.shape[2:]), fine)
        return np.stack([_blurred(change / 2, blur) for change in images[::2] - images[1::2]])

    def normal_equations(
        self,
        target: np.ndarray,
        drawing: Drawing,
        slopes: np.ndarray,
        blur: float,
        groups: list[np.ndarray],
    ) -> tuple[np.ndarray, np.ndarray]:
        """Gauss-Newton's (G, D, D) matrices and (G, D) sides, over each (h, w) group of pixels."""
        misses = _blurred(target - drawing.image, blur).reshape(-1, 3)
        matrices, sides = [], []
        for group in groups:
            pixels = np.flatnonzero(group)
            miss, slope = misses[pixels], slopes.reshape(len(slopes), -1, 3)[:, pixels]
            trust = (1 + (miss**2).sum(1, keepdims=True) / _ROBUST**2) ** -0.5
            trusted = (slope * trust).reshape(len(slopes), -1)
            matrices.append(trusted @ slope.reshape(len(slopes), -1).T)
            sides.append(trusted @ miss.ravel())
        return np.array(matrices, float), np.array(sides, float)


def _blurred(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def solve(matrices: np.ndarray, sides: np.ndarray, most: float = 2.0) -> np.ndarray:
    """Damped steps, in nudges, of at most `most` each."""
    steps = np.linalg.solve(matrices + 0.004 * np.eye(sides.shape[-1]), sides[..., None])[..., 0]
    return steps / np.maximum(1, np.abs(steps).max(-1, keepdims=True) / most)
