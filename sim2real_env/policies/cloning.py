"""Cloning a policy on painted frames alone."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from sim2real_env.envs.views import camera_names
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike, check_output
from sim2real_env.formats.trees import rig_to_tree
from sim2real_env.perception.camera_photos import through_fixed
from sim2real_env.perception.frame_sources import FrameSource, Painted, Translated
from sim2real_env.perception.initialiser import kept_weights, new_initialiser
from sim2real_env.perception.multiview import MultiView
from sim2real_env.perception.training import MAX_PIXELS, EstimatorTraining, new_estimator
from sim2real_env.photos import Photos
from sim2real_env.policies.policy import Policy
from sim2real_env.progress import progress
from sim2real_env.rig import Rig, load_rig
from sim2real_env.rig.states import Unknown
from sim2real_env.stored import Tree
from sim2real_env.tasks import checks, task_class
from sim2real_env.training import Curves, Run
from sim2real_env.translate import TextureTranslator, Translator, load_translator
from sim2real_env.translate.backdrop import median_backdrop

_FROM_NOTHING = 4000  # steps
_FROM_SHIPPED = {"objects": 2000, "joints": 3000}
_FROM_INITIALISER = {"objects": 1000, "joints": 1500}

LookName = Literal["translated", "randomised", "plain"]
Architecture = Literal["two-looks", "paper"]


def train(
    rig: Rig | PathLike,
    translator: Translator | PathLike | None,
    task: str,
    out: PathLike | None = None,
    *,
    cameras: str | Sequence[str] | None = None,
    look: LookName = "translated",
    photos: PathLike | None = None,
    architecture: Architecture = "two-looks",
    steps: int | None = None,
    seed: int = 0,
    logdir: PathLike | None = None,
    overwrite: bool = False,
) -> Policy:
    """Clone a policy, and write it to `out`. After a kill, the same call carries on.

    It uses the named `cameras`, or else all that the translator paints. Each fixed one gets a
    network of its own, trained for `steps`. That starts from the translator's initialiser if it has
    one, and otherwise from the shipped weights, which by default take more steps.

    The baseline looks use no translated frame. They take their backdrop, and the check on their
    estimates, from `translator`; or else only a backdrop, from the median of `photos`.
    """
    started, rig = time.monotonic(), load_rig(rig)
    unknown = checks.instance(
        task_class(task), rig
    ).unknown  # refuses a task that the rig cannot do
    path = None if out is None else check_output(out, overwrite)
    fitted = None if translator is None else load_translator(translator)
    checked = isinstance(fitted, TextureTranslator) and architecture == "two-looks"
    views = _views(rig, fitted, cameras, checked)
    rig = next(iter(views.values()))[0]
    sources = {
        name: frame_source(seen, own, look, photos)
        for name, (seen, own) in views.items()
        if seen.camera.mount is None
    }
    starts = {name: _start(views[name][1], unknown, look) for name in sources}
    counts = {
        name: _usual_steps(unknown, architecture, start) if steps is None else steps
        for name, start in starts.items()
    }
    steps = counts[rig.camera_name]
    settings = {"look": look, "architecture": architecture, "steps": steps, "seed": seed}
    backdrops = [source.backdrop for source in sources.values()]
    inputs = [rig_to_tree(rig), task, settings, *backdrops, fitted and fitted.record]
    run, models, curves = Run(path, inputs, seed, logdir), {}, Curves()
    with progress(f"cloning {task}", {EstimatorTraining.work: sum(counts.values())}):
        for number, (name, source) in enumerate(sources.items()):
            (seen, own), which = views[name], f" ({name})" * bool(number)
            models[name] = (
                new_initialiser(seen, unknown, source.backdrop, seed, starts[name])
                if architecture == "two-looks"
                else new_estimator(seen, unknown, source.backdrop, seed, architecture)
            )
            job = EstimatorTraining(models[name], source, counts[name], seed)
            trained = run.train(f"cloning {task}{which}", job, counts[name])
            curves |= {key + which: curve for key, curve in trained.items()}
            del job  # its frames take hundreds of megabytes
            if checked and isinstance(own, TextureTranslator):
                looks = {k: v for k, v in own.appearance.others.items() if k in views}
                models[name].appearance = replace(own.appearance, others=looks)
    record = settings | {"curves": curves, "seconds": time.monotonic() - started}
    policy = Policy(task, MultiView(models.pop(rig.camera_name), models), record)
    if path is not None:
        policy.save(path)
    run.finish()
    return policy


def _start(translator: Translator | None, unknown: Unknown, look: str) -> Tree | None:
    """The translator's initialiser has seen translated frames, so no baseline starts from it."""
    return kept_weights(translator, unknown) if translator and look == "translated" else None


def _usual_steps(unknown: Unknown, architecture: str, start: Tree | None) -> int:
    if architecture != "two-looks":
        return _FROM_NOTHING
    return (_FROM_INITIALISER if start else _FROM_SHIPPED)[unknown]


def _views(
    rig: Rig, translator: Translator | None, cameras: str | Sequence[str] | None, several: bool
) -> dict[str, tuple[Rig, Translator | None]]:
    """The rig and the translator through each camera that is to be used, a fixed one first."""
    names = list(rig.cameras if cameras is None else camera_names(rig, cameras))
    chosen = replace(rig, cameras={name: rig.cameras[name] for name in names})
    first = through_fixed(chosen, "This kind of policy").camera_name
    names.remove(first)
    if cameras is None:
        names = [name for name in names if several and translator and name in translator.cameras]
    elif names and not several:
        raise Sim2RealError(
            "Several cameras need a default translator, and the two-looks architecture."
        )
    views: dict[str, tuple[Rig, Translator | None]] = {}
    for name in (first, *names):
        seen = rig.through(name)
        own = translator and translator.facing(seen)
        views[name] = own.adopt(seen) if own else seen, own
    return views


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
