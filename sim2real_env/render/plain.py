"""Flat colours under one lamp, as a simulator's own renderer would draw them."""

import colorsys

import numpy as np

from sim2real_env.render.appearance import Appearance
from sim2real_env.render.shading import Lamp
from sim2real_env.rig import Rig


def plain_appearance(rig: Rig, backdrop: np.ndarray) -> Appearance:
    return Appearance(backdrop, Lamp.over(rig), np.outer([0.3, 0.3, 0, 0.3], np.ones(3)), 0.4)


def plain_palettes(rig: Rig, count: int) -> np.ndarray:
    """(count, parts, 4, 4) for a `Painter`: a pale arm, and each object's hint or a hue of its own.

    `[..., 0, :3]` is the colour.
    """
    palette = np.zeros((count, len(rig.parts), 4, 4))
    palette[..., 0, :3], palette[..., 1, 3], palette[..., 3, :] = 0.85, 2, [0.6, 0.35, 0.05, 0.05]
    for k, part in enumerate(rig.objects):
        hue = colorsys.hsv_to_rgb(k / len(rig.objects), 0.7, 0.85)
        palette[:, len(rig.links) + k, 0, :3] = part.colour or hue
    return palette
