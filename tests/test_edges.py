"""Moving first guesses onto a photo's edges."""

import numpy as np

from sim2real_env.fitting.edges import snap_to_edges

LAYOUT = np.array(
    [[0.6, 0.14, 0], [0.42, -0.2, 1], [0.55, -0.1, 2], [0.38, 0.2, 0], [0.48, 0.03, 1]]
)


def test_a_guess_beside_its_object_moves_onto_it(translator):
    rig = translator.rig
    photos = translator.still_camera(translator.size)(rig.states(objects=LAYOUT[None]))
    snapped = snap_to_edges(rig, photos, translator.backdrop, LAYOUT[None] + [0.012, -0.018, 0])
    assert np.abs(snapped[0, :3] - LAYOUT[:3])[:, :2].max() < 0.005


def test_a_guess_with_nothing_near_stays(translator):
    bare = translator.backdrop
    assert np.array_equal(snap_to_edges(translator.rig, bare[None], bare, LAYOUT[None])[0], LAYOUT)
