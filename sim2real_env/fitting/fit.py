"""Fitting a translator, by whichever method."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike, check_output
from sim2real_env.fitting.cameras import (
    MAX_PIXELS,
    Shots,
    check_known,
    check_mount,
    check_pose,
    load_shots,
    open_sources,
    with_states,
)
from sim2real_env.fitting.head_start import TEXTURE_STEPS, HeadStart
from sim2real_env.fitting.inheriting import InheritingFit
from sim2real_env.fitting.judging import JUDGING, judge_camera, judge_fit
from sim2real_env.fitting.pairing import Pairing, recentred
from sim2real_env.fitting.rounds import MOST_PHOTOS, ROUNDS
from sim2real_env.fitting.self_pairing import SelfPairing
from sim2real_env.fitting.shapes import with_object_surfaces
from sim2real_env.fitting.state_search import StateSearch
from sim2real_env.formats.trees import rig_to_tree
from sim2real_env.perception.initialiser import halved
from sim2real_env.perception.locating import lacks_openings, unknowns_of
from sim2real_env.photos import Photos
from sim2real_env.plugins import plugin
from sim2real_env.progress import expect, progress, together
from sim2real_env.render import Appearance
from sim2real_env.rig import Rig, States, StateTable, load_rig
from sim2real_env.rig.camera import resize
from sim2real_env.rig.table import known_states
from sim2real_env.stored import fingerprint
from sim2real_env.training import Run
from sim2real_env.translate import TextureTranslator, Translator, load_translator
from sim2real_env.translate.lamp import FINDING_LAMP, find_lamp
from sim2real_env.translate.paired import PairedFit
from sim2real_env.translate.scenery import backdrop_for
from sim2real_env.translate.settings import Unpaired

STEPS = 2000
_RESUMED_STEPS = 1000  # after self-pairing, whose textures they go on from
_PAIRING_PIXELS = 640 * 360
MIN_UNLABELLED_PHOTOS = 10
_MIN_PHOTOS_OF_KNOWN = 5


def fit(
    rig: Rig | PathLike | None,
    photos: PathLike,
    out: PathLike | None = None,
    *,
    states: PathLike | Literal[False] | None = None,
    start: Translator | PathLike | None = None,
    method: str | Unpaired = "self-pairing",
    scenes: PathLike | None = None,
    steps: int | None = None,
    seed: int = 0,
    logdir: PathLike | None = None,
    overwrite: bool = False,
) -> Translator:
    """Fit a translator to a folder or video of photos, and write it to `out`.

    Whatever the table `states`, or else the joint log beside the photos, does not give is found by
    self-pairing. With a folder of `scenes` in place of a rig, only an unpaired method can work, and
    "triton-paper" is the default. After a kill, the same call carries on.

    Each of the rig's cameras has its photos in a sub-folder of its name, but the first, whose
    photos may lie in `photos` itself. With an older translator to `start` from, only new
    objects and the light are learned.
    """
    started = time.monotonic()
    if (rig is None) == (scenes is None):
        raise Sim2RealError("Give either a rig or a folder of scenes.")
    if steps is not None and steps < 1:
        raise Sim2RealError(f"The number of steps must be at least 1, not {steps}.")
    path = None if out is None else check_output(out, overwrite)
    cell = None if rig is None else load_rig(rig)
    translator: Translator
    if cell is not None and method == "self-pairing":
        sources = open_sources(cell, Path(photos))
        table = known_states(states, cell, photos, *sources.values())
        check_known(cell, list(sources), table, unknowns_of(cell, table))
        seen = cell.through(next(iter(sources)))
        head = None if start is None else HeadStart(load_translator(start).facing(seen), seen)
        shots = load_shots(cell, sources)
        for each in shots:
            if cell.cameras[each.camera].mount and table is not None and table.has_joints:
                check_mount(cell, each, table)
        translator, run = _fit_textures(seen, shots, table, head, steps, path, seed, logdir)
        translator = _in_order_of(cell, translator)
    else:
        if start is not None:
            raise Sim2RealError("An unpaired method cannot start from an older translator.")
        if states:
            raise Sim2RealError("An unpaired method takes no states. Leave the table out.")
        if cell is not None and len(cell.cameras) > 1:
            raise Sim2RealError("An unpaired method learns from one camera. Leave the others out.")
        if isinstance(method, str):
            method = Unpaired("triton-paper" if method == "self-pairing" else method)
        translator, run = plugin("unpaired fit")(
            cell or Path(scenes or ""), Photos.open(photos, cell), method, steps, path, seed, logdir
        )
    translator.record["seconds"] = time.monotonic() - started
    if path is not None:
        translator.save(path)
    run.finish()
    return translator


def _fit_textures(
    rig: Rig,
    shots: list[Shots],
    table: StateTable | None,
    head: HeadStart | None,
    steps: int | None,
    path: Path | None,
    seed: int,
    logdir: PathLike | None,
) -> tuple[TextureTranslator, Run]:
    """States and the lamp are found through the rig's first camera, whose `shots` come first."""
    rig, (lead, *others) = rig if head is None else head.rig, shots
    names, photos, is_fixed = lead.names, lead.photos, rig.camera.mount is None
    states = (
        rig.states(np.tile(rig.home, (len(names), 1)))
        if table is None
        else table.states[table.rows_for(names)]
    )
    unknowns = unknowns_of(rig, table)
    fewest = MIN_UNLABELLED_PHOTOS if head is None or head.new else _MIN_PHOTOS_OF_KNOWN
    if unknowns and len(names) < fewest:
        raise Sim2RealError(
            f"Without a full state table, fitting needs at least {fewest} photos; "
            f"there are {len(names)}."
        )
    size = rig.camera.size_of_at_most(min(_PAIRING_PIXELS, photos[0].size // 3))
    small = photos if size == photos.shape[2:0:-1] else np.stack([resize(p, size) for p in photos])
    if is_fixed and head is None and "joints" not in unknowns:
        check_pose(rig, small, states)
    unhinted = replace(rig, parts=tuple(replace(part, colour=None) for part in rig.parts))
    inputs = [
        rig_to_tree(unhinted),
        photos,
        vars(states),
        steps,
        *(s.photos for s in others),
        repr((MOST_PHOTOS, ROUNDS)),  # another release's checkpoints would not match
    ]
    run = Run(
        path, inputs if head is None else [inputs, head.old.appearance.textures], seed, logdir
    )
    effort = min((steps or _RESUMED_STEPS) / _RESUMED_STEPS, 2)
    search = StateSearch(unknowns, lacks_openings(rig, table))
    pairer = SelfPairing(run, rig, small, states, search, effort)
    pairs = is_fixed and bool(head or unknowns or rig.objects or search.seeks_openings)
    usual = _RESUMED_STEPS if unknowns and small is photos else STEPS
    given = run, small, states, unknowns, effort
    plan = together(
        (head.plan(*given) if head else pairer.plan) if pairs else {},
        PairedFit.plan(sum(each.photos.size for each in shots) / 3, steps or usual),
        {FINDING_LAMP: 1, JUDGING: len(photos) * is_fixed},
    )
    with progress("fitting", plan):
        pairing = (head.pair(*given) if head else pairer.pair()) if pairs else None
        translator = _fit_to_states(run, rig, shots, states, table, pairing, head, steps)
        if head is not None and pairing is not None:
            record = translator.record
            record["initialisers"] = head.last_initialisers(run, translator, pairing, effort)
            record["inherited"] = {
                rig.objects[k].name: float(pairing.states.present[:, k].mean()) for k in head.kept
            }
        elif unknowns and pairing is not None:
            translator.record["initialisers"] = {
                unknown: halved(weights) for unknown, weights in pairing.initialisers.items()
            }
    return translator, run


def _fit_to_states(
    run: Run,
    rig: Rig,
    shots: list[Shots],
    states: States,
    table: StateTable | None,
    pairing: Pairing | None,
    head: HeadStart | None,
    steps: int | None,
) -> TextureTranslator:
    """The last paired fit, at the photos' own size, and its judgement."""
    (lead, *others), unknowns = shots, unknowns_of(rig, table)
    names, photos, is_fixed, seed = lead.names, lead.photos, rig.camera.mount is None, run.seed
    reasons = [""] * len(names)
    if pairing is None:  # as in the file, which keeps only the surfaces that are drawn
        rig = rig.with_surfaces([part.surface for part in rig.parts])
    else:
        rig, states = with_object_surfaces(rig, pairing.surfaces), pairing.states
        if "objects" in unknowns:
            rig, states = recentred(rig, pairing)
        if unknowns:
            reasons = pairing.fits.reasons(rig)
    used = np.array([not reason for reason in reasons])
    used |= used.mean() < 0.4  # with so many at fault, the verdict on each part says more
    lead = lead[used]
    paired = [(lead, states[used])]
    full = None if unknowns or (is_fixed and lacks_openings(rig, table)) else table
    paired += [with_states(each, *paired[0], full) for each in others]
    all_photos = [photo for each, _ in paired for photo in each.photos] if others else lead.photos
    all_states = States.concatenate([own for _, own in paired])
    rigs = [seen for each, own in paired for seen in [rig.through(each.camera)] * len(own)]
    lamp = find_lamp(rig, lead.photos, states[used])
    sought, most_steps = np.full(len(rig.objects), "objects" in unknowns), STEPS
    if head is None:
        job = PairedFit(rig, all_photos, all_states, lamp, seed, rigs=rigs)
        if unknowns and pairing and pairing.textures and job.resume_from(pairing.textures):
            most_steps = _RESUMED_STEPS * len(shots)
    else:
        job = InheritingFit(rig, all_photos, all_states, lamp, seed, rigs=rigs)
        job.inherit(head.old, head.parts)
        sought[head.kept], most_steps = False, TEXTURE_STEPS  # a known object may be left out
    name = f"fitting ({fingerprint(vars(states))[:4]})"
    steps = steps or min(most_steps, job.enough_steps)
    expect({job.work: steps * job.sees_parts})
    curves = run.train(name, job, steps) if job.sees_parts else {}
    translator = TextureTranslator(rig, _with_every_backdrop(rig, job), {})
    lights = judge_fit(run, translator, photos, states, sought) if is_fixed else states.lights
    for each, own in paired[is_fixed:]:
        judge_camera(run, translator.through(each.camera), each.photos, own)
    thumbnail = rig.camera.size_of_at_most(128 * 96)
    translator.record = {
        "photos": names,
        "states": vars(replace(states, lights=lights)),
        "set_aside": [
            {"photo": name, "reason": reason, "thumbnail": resize(photo, thumbnail)}
            for name, reason, photo in zip(names, reasons, photos, strict=True)
            if reason
        ],
        "coverage": job.coverage(),
        "curves": curves,
    }
    return translator


def _with_every_backdrop(rig: Rig, job: PairedFit) -> Appearance:
    """A fixed camera that took no photos gets its backdrop from the others'."""
    appearance = job.appearance()
    views = [each.evened for each in job.backgrounds if each.room is None]
    looks = dict(appearance.others)
    for name, camera in list(rig.cameras.items())[1:]:
        if name not in looks and camera.mount is None:
            small = camera.resized(camera.size_of_at_most(MAX_PIXELS))
            looks[name] = replace(appearance.look, backdrop=backdrop_for(rig, views, small))
    return replace(appearance, others=looks)


def _in_order_of(rig: Rig, translator: TextureTranslator) -> TextureTranslator:
    """With its cameras in the rig's order."""
    own = translator.through(rig.camera_name)
    return TextureTranslator(replace(own.rig, cameras=rig.cameras), own.appearance, own.record)
