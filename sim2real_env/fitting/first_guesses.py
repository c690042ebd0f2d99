"""The first state of each photo, from initialisers that have seen only random paint."""

import itertools
from collections.abc import Callable

import numpy as np

from sim2real_env.fitting.edges import snap_to_edges
from sim2real_env.fitting.identity import twins_of
from sim2real_env.fitting.judging import Fits
from sim2real_env.fitting.pairing import Pairing
from sim2real_env.fitting.rounds import FIRST_INITIALISER_STEPS, FURTHER_STEPS
from sim2real_env.fitting.sightings import first_layouts
from sim2real_env.fitting.state_search import StateSearch, guess_of
from sim2real_env.perception.coarse_to_fine import CoarseToFine
from sim2real_env.perception.frame_sources import FrameSource, Painted
from sim2real_env.perception.refine_opening import first_opening
from sim2real_env.render import Renderer
from sim2real_env.rig import Rig, States
from sim2real_env.rig.states import Unknown
from sim2real_env.stored import Tree
from sim2real_env.training import weights_of
from sim2real_env.translate.backdrop import grown, median_backdrop, spread

_CLEAR_VOTE = 0.8  # the share of photos

Trainer = Callable[[str, Unknown, FrameSource, int, Tree | None], CoarseToFine]
"""From a stage's name, the unknown, the frames, the steps and any weights to start from."""


def first_guesses(
    rig: Rig, photos: np.ndarray, known: States, search: StateSearch, trained: Trainer
) -> Pairing:
    fits = Fits(np.zeros(len(photos)), np.zeros((len(photos), len(rig.objects)), bool))
    surfaces = [part.surface for part in rig.objects]
    pairing = Pairing(known.copy(), surfaces, np.zeros(len(surfaces), bool), fits)
    some = spread(len(photos), 61)
    # A state that is not known is at home or absent; either way the base is where it is drawn.
    renderer = Renderer(rig, photos.shape[2:0:-1])
    labels = renderer.labels(known[some])
    if "joints" in search.unknowns:
        labels *= rig.part_bodies[labels.astype(int) - 1] < 2
    backdrop = median_backdrop(photos[some], np.stack([grown(each > 0) for each in labels]))
    source = Painted(rig, backdrop, random=True, varied=False)
    for unknown in search.unknowns:
        model = trained("first", unknown, source, FIRST_INITIALISER_STEPS[unknown], None)
        if unknown == "joints":
            pairing.states.joints[:] = [guess_of(model, photo).joints[0] for photo in photos]
        else:
            layouts, pairing.agreement = first_layouts(model, photos)
            if not _is_clear(rig, pairing.agreement):
                model = trained("further", unknown, source, FURTHER_STEPS, weights_of(model))
                layouts, pairing.agreement = first_layouts(model, photos)
            layouts = snap_to_edges(rig, photos, backdrop, layouts)
            pairing.states = rig.states(pairing.states.joints, layouts, pairing.states.openings)
        pairing.initialisers[unknown] = weights_of(model)
    for row, photo in enumerate(photos if search.seeks_openings else ()):
        pairing.states.openings[row] = first_opening(renderer, photo, backdrop, pairing.states[row])
    return pairing


def _is_clear(rig: Rig, agreement: np.ndarray) -> bool:
    """Whether the vote has told apart every two objects whose declared outlines differ."""
    alike = twins_of(rig, np.ones_like(agreement), np.zeros(len(agreement), bool))
    return all(
        agreement[i, j] >= _CLEAR_VOTE or any({i, j} <= set(group) for group in alike)
        for i, j in itertools.combinations([group[0] for group in rig.assets], 2)
    )
