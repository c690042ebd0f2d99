"""Finding the lamp in one photo, from the shadows on the table."""

from dataclasses import replace

import numpy as np

from sim2real_env.perception.photometric import Comparison, PhotometricObjective, pixel_costs
from sim2real_env.rig.light import LAMP, SHADOW, usual_lights

_TRIED_SHADOW = 0.5
_WORTH_IT = 0.9  # another lamp must leave under this share of the table's cost
_SWINGS = np.array(
    [
        [swing, lift, 0]
        for lift, swing in zip([-0.1, -0.4] * 5, np.arange(10) * 0.63 - 2.5, strict=True)
    ]
)
_STEPS = np.vstack([np.zeros(3), np.diag([0.35, 0.2, 0.6]), -np.diag([0.35, 0.2, 0.6])])


def is_shaded(comparison: Comparison) -> bool:
    """Whether the photo has deep shadows that the drawing lacks."""
    return bool((comparison.gains.on_backdrop[::2, ::2, 1] < 0.7).mean() > 0.01)


def with_lamp(objective: PhotometricObjective, comparison: Comparison) -> Comparison:
    """The comparison under the lamp whose shadows explain the photo best, by a pattern search."""
    state, table = comparison.state, np.flatnonzero(comparison.drawing.owners == 0)[::3]

    def sketched(lights: np.ndarray) -> np.ndarray:
        images = objective.sketch(replace(state[[0] * len(lights)], lights=lights))
        return images.reshape(len(lights), -1, 3)[:, table]

    usual = sketched(usual_lights(1))
    darker = comparison.photo.reshape(-1, 3)[table] - usual[0]

    def best_of(lamps: np.ndarray) -> tuple[float, np.ndarray]:
        lights = usual_lights(len(lamps))
        lights[:, LAMP], lights[:, SHADOW] = lamps, _TRIED_SHADOW
        darkening = sketched(lights) - usual
        along = np.einsum("pc,npc->n", darker, darkening)
        amounts = (along / (np.einsum("npc,npc->n", darkening, darkening) + 1e-6)).clip(0, 1.6)
        costs = pixel_costs(darker[None], amounts[:, None, None, None] * darkening[:, None]).sum(
            (1, 2)
        )
        lights[:, SHADOW] *= amounts
        return float(costs.min()), lights[costs.argmin()]

    unmoved = best_of(np.zeros((1, 3)))
    found = best_of(_SWINGS)
    if found[0] > _WORTH_IT * unmoved[0]:
        found = unmoved
    else:
        for scale in (1, 0.5):
            found = best_of(found[1][LAMP] + scale * _STEPS)
    return objective.compare(comparison.target, replace(state, lights=found[1][None]))
