"""Cloning a policy on painted frames alone."""

import time
from typing import Literal

from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike, check_output
from sim2real_env.formats.trees import rig_to_tree
from sim2real_env.perception.frame_sources import FrameSource, Painted, Translated
from sim2real_env.perception.training import MAX_PIXELS, EstimatorTraining, new_estimator
from sim2real_env.photos import Photos
from sim2real_env.policies.policy import Policy
from sim2real_env.rig import Rig, load_rig
from sim2real_env.tasks import checks, task_class
from sim2real_env.training import Run
from sim2real_env.translate import TextureTranslator, Translator, load_translator
from sim2real_env.translate.backdrop import median_backdrop

STEPS = 4000

LookName = Literal["translated", "randomised", "plain"]
Architecture = Literal["two-looks", "paper"]


def train(
    rig: Rig | PathLike,
    translator: Translator | PathLike | None,
    task: str,
    out: PathLike | None = None,
    *,
    look: LookName = "translated",
    photos: PathLike | None = None,
    architecture: Architecture = "two-looks",
    steps: int | None = None,
    seed: int = 0,
    logdir: PathLike | None = None,
    overwrite: bool = False,
) -> Policy:
    """Clone a policy, and write it to `out`. After a kill, the same call carries on.

    The baseline looks use no translated frame. They take their backdrop, and the check on their
    estimates, from `translator`; or else only a backdrop, from the median of `photos`.
    """
    started, rig = time.monotonic(), load_rig(rig)
    unknown = checks.instance(
        task_class(task), rig
    ).unknown  # refuses a task that the rig cannot do
    path = None if out is None else check_output(out, overwrite)
    fitted = None if translator is None else load_translator(translator)
    rig = rig if fitted is None else fitted.adopt(rig)
    source = frame_source(rig, fitted, look, photos)
    steps = STEPS if steps is None else steps
    settings = {"look": look, "architecture": architecture, "steps": steps, "seed": seed}
    run = Run(
        path,
        [rig_to_tree(rig), task, settings, source.backdrop, fitted and fitted.record],
        seed,
        logdir,
    )
    model = new_estimator(rig, unknown, source.backdrop, seed, architecture)
    curves = run.train(f"cloning {task}", EstimatorTraining(model, source, steps, seed), steps)
    if isinstance(fitted, TextureTranslator) and architecture == "two-looks":
        model.appearance = fitted.appearance
    policy = Policy(
        task, model, settings | {"curves": curves, "seconds": time.monotonic() - started}
    )
    if path is not None:
        policy.save(path)
    run.finish()
    return policy


def frame_source(
    rig: Rig, translator: Translator | None, look: str, photos: PathLike | None
) -> FrameSource:
    if look == "translated":
        if translator is None:
            raise Sim2RealError("Give a translator, or choose the look `randomised` or `plain`.")
        return Translated(translator)
    if look not in ("randomised", "plain"):
        raise Sim2RealError(f"The look is translated, randomised or plain, not {look!r}.")
    backdrop = None
    if translator is not None:
        backdrop = translator.backdrop
    elif photos is not None:
        size = rig.camera.size_of_at_most(MAX_PIXELS)
        backdrop = median_backdrop(Photos.open(photos, rig).load(rig.camera, size, most=61)[1])
    elif look == "randomised":
        raise Sim2RealError("The randomised look needs a backdrop: give a translator, or photos.")
    return Painted(rig, backdrop, random=look == "randomised")
