"""Finding the lamp in one photo, from the shadows on the table."""

from dataclasses import replace

import numpy as np

from sim2real_env.perception.photometric import Comparison, PhotometricObjective, pixel_costs
from sim2real_env.rig.light import LAMP, SHADOW, usual_lights

_TRIED_SHADOW = 0.5
_WORTH_IT = 0.9  # another lamp must leave under this share of the table's cost
_SWINGS = np.array([[swing, lift, 0] for lift in (0, -0.4) for swing in np.arange(-3, 4) * 0.9])
_STEPS = np.vstack([np.zeros(3), np.diag([0.35, 0.2, 0.6]), -np.diag([0.35, 0.2, 0.6])])


def with_lamp(objective: PhotometricObjective, comparison: Comparison) -> Comparison:
    """The comparison under the lamp whose shadows explain the photo best, by a pattern search."""
    state, table = comparison.state, comparison.drawing.owners == 0

    def best_of(lamps: np.ndarray) -> tuple[float, np.ndarray]:
        lights = usual_lights(2 * len(lamps))
        lights[:, LAMP], lights[1::2, SHADOW] = lamps.repeat(2, 0), _TRIED_SHADOW
        images = objective.sketch(replace(state[[0] * len(lights)], lights=lights))
        darkening = (images[1::2] - images[::2]) * table[..., None]
        along = np.einsum("nyxc,nyxc->n", comparison.photo - images[::2], darkening)
        amounts = (along / (np.einsum("nyxc,nyxc->n", darkening, darkening) + 1e-6)).clip(0, 1.6)
        images = images[::2] + amounts[:, None, None, None] * darkening
        costs = pixel_costs(comparison.photo, images)[:, table].sum(1)
        lights[::2, SHADOW] = _TRIED_SHADOW * amounts
        return float(costs.min()), lights[2 * costs.argmin()]

    usual = best_of(np.zeros((1, 3)))
    found = best_of(_SWINGS)
    if found[0] > _WORTH_IT * usual[0]:
        found = usual
    else:
        for scale in (1, 0.5):
            found = best_of(found[1][LAMP] + scale * _STEPS)
    return objective.compare(comparison.target, replace(state, lights=found[1][None]))
