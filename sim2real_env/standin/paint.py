"""The colours of the stand-in's world, in linear RGB. The translator is never told any of this."""

import colorsys

import cv2
import numpy as np


def _hue(turns: float, value: float = 0.7) -> np.ndarray:
    return np.array(colorsys.hsv_to_rgb(turns % 1, 0.92, value))


def link_colours(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """White plastic with three slanted strips of tape."""
    colours = np.full(points.shape, 0.72)
    for _ in range(3):
        centre, across = points[rng.integers(len(points))], rng.normal(size=3)
        on_plane = np.abs((points - centre) @ across) < 0.007 * np.linalg.norm(across)
        colours[on_plane & (np.linalg.norm(points - centre, axis=1) < 0.07)] = _hue(
            rng.random(), 0.5
        )
    return colours


def object_colours(points: np.ndarray, hue: float, rng: np.random.Generator) -> np.ndarray:
    """One main colour, with a band and a few stickers that show which way the object faces."""
    colours = np.tile(_hue(hue), (len(points), 1))
    height = points[:, 2] / points[:, 2].max()
    colours[np.abs(height - rng.uniform(0.25, 0.75)) < 0.07] = _hue(hue + 0.08, 0.25)
    upper = points[height > 0.3]
    for sticker in ([0.8, 0.8, 0.8], [0.03, 0.03, 0.03], _hue(hue + 0.5)):
        colours[np.linalg.norm(points - upper[rng.integers(len(upper))], axis=1) < 0.015] = sticker
    return colours


def _clouds(rng: np.random.Generator, cells: tuple[int, int], size: int = 512) -> np.ndarray:
    return cv2.resize(rng.normal(size=cells), (size, size), interpolation=cv2.INTER_CUBIC)[
        ..., None
    ]


def table_picture(rng: np.random.Generator) -> np.ndarray:
    """Planks of pale wood."""
    wood = np.array([0.42, 0.29, 0.17]) * (
        1 + 0.09 * _clouds(rng, (150, 7)) + 0.06 * _clouds(rng, (6, 6))
    )
    for edge in range(0, 512, 64):
        wood[edge : edge + 64] *= rng.uniform(0.85, 1.1)
        wood[edge] *= 0.5
    return wood.clip(0, 1).astype(np.float32)


def wall_picture(rng: np.random.Generator) -> np.ndarray:
    """Plaster with posters."""
    wall = np.array([0.3, 0.36, 0.4]) * (1 + 0.05 * _clouds(rng, (24, 24)))
    for x, y, width, height in rng.integers([0, 0, 12, 20], [490, 490, 50, 70], (30, 4)):
        wall[y : y + height, x : x + width] = 0.6 * _hue(rng.random(), 0.4) + rng.uniform(0, 0.3)
    return wall.clip(0, 1).astype(np.float32)
