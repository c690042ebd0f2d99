"""The light at one moment, as its departure from the light that a translator was fitted under.

A light is a row of numbers, all zero for that usual light. Gains are natural logarithms of factors
on pixel values. Across the picture, x and y run from -1 to 1.
"""

import numpy as np

LIGHT_COLUMNS = (
    *("light_red", "light_green", "light_blue"),
    *("light_x", "light_y", "light_xx", "light_xy", "light_yy"),
    *("light_parts", "light_nx", "light_ny", "light_nz", "light_direct"),
    *("light_shadow", "lamp_azimuth_rad", "lamp_elevation_rad", "lamp_size"),
)
COLOUR = slice(0, 3)  # a gain on each channel: exposure and white balance
FALLOFF = slice(3, 8)  # a gain that is quadratic across the picture
SHADING = slice(8, 13)  # a gain on parts: a constant, then by the normal and by the lamp's light
SHADOW = 13  # the further share of the table's light that a cast shadow takes away
LAMP = slice(14, 17)  # how far the lamp has swung round the cell, and a gain on its radius


def usual_lights(count: int) -> np.ndarray:
    return np.zeros((count, len(LIGHT_COLUMNS)))


def falloff_basis(width: int, height: int) -> np.ndarray:
    """(H, W, 5) float32: what each `FALLOFF` number multiplies."""
    x, y = np.meshgrid(*((2 * np.arange(n, dtype=np.float32) + 1) / n - 1 for n in (width, height)))
    return np.dstack([x, y, x * x - 1 / 3, x * y, y * y - 1 / 3])


def sample_lights(count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, L) lights: a third near the usual one, and many under another lamp altogether."""
    strength = rng.random((count, 1)) ** 1.5
    spreads = [
        *[0.05] * 3,
        0.25,
        0.25,
        0.2,
        0.15,
        0.2,
        0.12,
        0.2,
        0.2,
        0.15,
        0.2,
        0.1,
        1.8,
        0.3,
        0.4,
    ]
    means = np.zeros(len(LIGHT_COLUMNS))
    means[SHADING] = -0.3, 0, 0, 0, 0.45  # one lamp and no daylight make for more contrast
    means[SHADOW], means[LAMP] = 0.45, (0, -0.25, -0.4)
    lights = strength * (means + spreads * rng.normal(size=(count, len(means))).clip(-2, 2))
    lights[:, COLOUR] += strength * rng.normal(0, 0.1, (count, 1))
    return lights
