"""Finding how far a gripper is open in a photo, by trying the whole of its range."""

from dataclasses import replace

import numpy as np

from sim2real_env.perception.photometric import Comparison, PhotometricObjective, pixel_costs
from sim2real_env.render import Renderer
from sim2real_env.rig import States

_COARSE = np.linspace(0, 1, 9)
_FINE = np.linspace(-0.08, 0.08, 5)
_UNLIKE_BACKDROP = 25  # in 8-bit levels


def scan_opening(objective: PhotometricObjective, best: Comparison) -> Comparison:
    """Where the fingers do not show, the opening stays as it is."""

    def likeliest(openings: np.ndarray) -> float:
        fakes = objective.sketch(_at(best.state, openings), fine=True)
        return openings[pixel_costs(best.photo, fakes).sum((1, 2)).argmin()]

    rough = likeliest(np.append(best.state.openings, _COARSE))
    found = likeliest(np.append(rough, rough + _FINE).clip(0, 1))
    return objective.compare(best.target, _at(best.state, np.array([found])))


def first_opening(
    renderer: Renderer, photo: np.ndarray, backdrop: np.ndarray, state: States
) -> float:
    """Before there are textures: the one at which the parts cover most that is not backdrop."""
    unlike = np.abs(photo.astype(int) - backdrop).max(2) > _UNLIKE_BACKDROP
    covered = renderer.labels(_at(state, _COARSE[::-1])) > 0
    return float(_COARSE[::-1][(covered * (2 * unlike - 1)).sum((1, 2)).argmax()])


def _at(state: States, openings: np.ndarray) -> States:
    return replace(state[[0] * len(openings)], openings=openings)
