"""Initialisers: briefly trained estimators that give render-and-compare its first guess."""

from collections.abc import Iterable

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike
from sim2real_env.perception.camera_photos import through_fixed
from sim2real_env.perception.coarse_to_fine import CoarseToFine
from sim2real_env.perception.frame_sources import FrameSource, Translated
from sim2real_env.perception.training import EstimatorTraining, new_estimator
from sim2real_env.perception.transfer import load_pretrained
from sim2real_env.progress import Plan
from sim2real_env.rig import Rig, load_rig
from sim2real_env.rig.states import Unknown
from sim2real_env.stored import Tree
from sim2real_env.training import Run, load_weights, weights_of
from sim2real_env.translate import TextureTranslator, Translator, load_translator

_STEPS = {"objects": 500, "joints": 900}


def new_initialiser(
    rig: Rig, unknown: Unknown, backdrop: np.ndarray, seed: int, weights: Tree | None
) -> CoarseToFine:
    """With no `weights`, the shipped ones."""
    initialiser = new_estimator(rig, unknown, backdrop, seed)
    assert isinstance(initialiser, CoarseToFine)
    if weights:
        load_weights(initialiser, weights)
    else:
        load_pretrained(initialiser)
    return initialiser.eval()


def train_initialiser(
    run: Run,
    name: str,
    rig: Rig,
    unknown: Unknown,
    source: FrameSource,
    steps: int,
    start: Tree | None = None,
) -> CoarseToFine:
    initialiser = new_initialiser(rig, unknown, source.backdrop, run.seed, start)
    run.train(name, EstimatorTraining(initialiser, source, steps, run.seed_for(name)), steps)
    return initialiser


def halved(weights: Tree) -> Tree:
    """At half the size, to travel in a translator's record."""
    return {name: v.astype(np.float16) if v.ndim > 1 else v for name, v in weights.items()}


def packed(initialiser: CoarseToFine) -> Tree:
    return halved(weights_of(initialiser))


def kept_weights(translator: Translator, unknown: Unknown) -> Tree | None:
    """Those of the initialiser that self-pairing left in the translator, if it did."""
    return translator.record.get("initialisers", {}).get(unknown) or None


def initialisers_plan(translator: Translator, unknowns: Iterable[Unknown]) -> Plan:
    """What `initialiser_of` has to do for each."""
    missing = (each for each in unknowns if not kept_weights(translator, each))
    return {EstimatorTraining.work: sum(_STEPS[each] for each in missing)}


def initialiser_of(translator: TextureTranslator, rig: Rig, unknown: Unknown) -> CoarseToFine:
    """The initialiser that self-pairing left in the translator, or else a new one."""
    if weights := kept_weights(translator, unknown):
        initialiser = new_initialiser(rig, unknown, translator.backdrop, 0, weights)
    else:
        source = Translated(translator)
        initialiser = train_initialiser(
            Run(), "learning a first guess", rig, unknown, source, _STEPS[unknown]
        )
    initialiser.appearance = translator.appearance
    return initialiser


def need_textures(translator: Translator) -> TextureTranslator:
    if not isinstance(translator, TextureTranslator):
        raise Sim2RealError("Render-and-compare needs a translator fitted with the default method.")
    return translator


def fixed_view(
    translator: Translator | PathLike, rig: Rig | PathLike, purpose: str
) -> tuple[TextureTranslator, Rig]:
    """Both through the rig's first fixed camera, and the rig in the translator's layout."""
    fitted, seen = need_textures(load_translator(translator)), through_fixed(load_rig(rig), purpose)
    fitted = need_textures(fitted.facing(seen))
    return fitted, fitted.adopt(seen)
