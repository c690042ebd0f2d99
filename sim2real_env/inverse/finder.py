"""Finders: briefly trained policy networks that give render-and-compare its first guess."""

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.policies.cloning import Cloning, new_estimator
from sim2real_env.policies.looks import FrameSource, Translated
from sim2real_env.policies.two_looks import TwoLooks
from sim2real_env.rig import Rig
from sim2real_env.stored import Tree
from sim2real_env.training import Run, load_weights, weights_of
from sim2real_env.translate import TextureTranslator, Translator

_STEPS = 900


def new_finder(
    rig: Rig, task: str, backdrop: np.ndarray, seed: int, weights: Tree | None
) -> TwoLooks:
    finder = new_estimator(rig, task, backdrop, seed)
    assert isinstance(finder, TwoLooks)
    if weights is not None:
        load_weights(finder, weights)
    return finder.eval()


def train_finder(
    run: Run,
    name: str,
    rig: Rig,
    task: str,
    source: FrameSource,
    steps: int,
    start: Tree | None = None,
) -> TwoLooks:
    finder = new_finder(rig, task, source.backdrop, run.seed, start)
    run.train(name, Cloning(finder, source, steps, run.seed_for(name)), steps)
    return finder


def packed(finder: TwoLooks) -> Tree:
    """Its weights at half the size, to travel in a translator's record."""
    return {
        name: value.astype(np.float16) if value.ndim > 1 else value
        for name, value in weights_of(finder).items()
    }


def finder_of(translator: TextureTranslator, rig: Rig, task: str) -> TwoLooks:
    """The finder that self-pairing left in the translator, or else a new one, in about a minute."""
    if weights := translator.record.get("finders", {}).get(task):
        return new_finder(rig, task, translator.look.backdrop, 0, weights)
    return train_finder(Run(), "learning a first guess", rig, task, Translated(translator), _STEPS)


def need_textures(translator: Translator) -> TextureTranslator:
    if not isinstance(translator, TextureTranslator):
        raise Sim2RealError("Render-and-compare needs a translator fitted with the default method.")
    return translator
