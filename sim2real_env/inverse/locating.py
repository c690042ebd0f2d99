"""Each photo's state, by a first guess and then render-and-compare."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from sim2real_env.files import PathLike, check_output
from sim2real_env.inverse.arm import refine_joints, scan_joints
from sim2real_env.inverse.compare import Comparer, residual
from sim2real_env.inverse.finder import finder_of, need_textures
from sim2real_env.inverse.objects import (
    evidence,
    merge_guesses,
    poses_of,
    refine_objects,
    scan_yaws,
)
from sim2real_env.photos import Photos
from sim2real_env.policies.two_looks import TwoLooks
from sim2real_env.rig import Rig, States, StateTable, load_rig, read_table, write_table
from sim2real_env.rig.camera import resize
from sim2real_env.rig.states import wrap
from sim2real_env.translate import TextureTranslator, Translator, load_translator

_BEYOND_DOUBT = 0.8


@dataclass(frozen=True, eq=False)
class Located:
    photos: list[str]
    states: States
    residuals: np.ndarray  # each photo's root mean square difference from its fake, 0 to 1


def unknowns(rig: Rig, table: StateTable | None) -> list[str]:
    """The tasks whose state the photos must give: "pose" for joints, "reach" for objects."""
    joints = not rig.parked and not (table and table.has_joints)
    objects = bool(rig.objects) and not (table and table.has_objects and table.has_yaws)
    return ["pose"] * joints + ["reach"] * objects


def guess(finder: TwoLooks, photo: np.ndarray) -> np.ndarray:
    return finder.estimate(resize(photo, finder.camera.size)).state


def settle(
    comparer: Comparer,
    photo: np.ndarray,
    state: States,
    finders: Mapping[str, TwoLooks | None],
    scan: bool = True,
) -> States:
    """Improve one photo's state, for each task in `finders`.

    Where a task has a finder, its guess competes with the state given.
    """
    target, joints, objects = comparer.target(photo), state.joints[0], state.objects[0].copy()
    objects[:, 2] = np.nan_to_num(objects[:, 2])
    if "pose" in finders:
        starts = [joints] if finders["pose"] is None else [joints, guess(finders["pose"], photo)]
        if len(starts) > 1:
            starts[1] = refine_joints(comparer, target, starts[1], objects)
            joints = min(
                starts, key=lambda q: comparer.cost(target, poses_of(comparer.rig, q, objects))
            )
        if scan:
            joints = scan_joints(comparer, target, joints, objects)
        joints = refine_joints(comparer, target, joints, objects)
    if "reach" in finders:
        if finders["reach"] is not None:
            fresh = refine_objects(comparer, target, joints, guess(finders["reach"], photo), (0.9,))
            known = np.isfinite(objects).any()
            objects = merge_guesses(comparer, target, joints, objects, fresh) if known else fresh
        if scan:
            objects = scan_yaws(comparer, target, joints, objects)
        objects = refine_objects(comparer, target, joints, objects, (0.7,), steps=3)
        objects[:, 2] = wrap(objects[:, 2])
    return States(joints[None], objects[None])


def without_missing(comparer: Comparer, photo: np.ndarray, state: States) -> States:
    """The state without the objects that the photo does not bear out."""
    rig, target, state = comparer.rig, comparer.target(photo), state.copy()
    support = evidence(comparer, target, comparer.draw(rig.poses(state)[0]))
    state.objects[0, np.isnan(support)] = np.nan
    for k in np.flatnonzero(support < _BEYOND_DOUBT):  # it may only be passing for a shadow
        gone = state.copy()
        gone.objects[0, k] = np.nan
        if comparer.cost(target, rig.poses(gone)[0]) < comparer.cost(target, rig.poses(state)[0]):
            state = gone
    return state


def locate_photos(
    rig: Rig,
    translator: TextureTranslator,
    photos: Iterable[tuple[str, np.ndarray]],
    count: int,
    table: StateTable | None,
) -> Located:
    """`photos` are named, and prepared at the translator's size."""
    finders = {task: finder_of(translator, rig, task) for task in unknowns(rig, table)}
    comparer = Comparer(rig, translator.look)
    names, found, residuals = [], [], []
    for name, photo in tqdm(photos, "locating", count, disable=None):
        state = rig.states() if table is None else table.states[table.rows_for([name])]
        state = settle(comparer, photo, state, finders)
        state = settle(comparer, photo, state, dict.fromkeys(finders), scan=False)
        if "reach" in finders:
            state = without_missing(comparer, photo, state)
        names.append(name)
        found.append(state)
        residuals.append(residual(comparer.target(photo), comparer.draw(rig.poses(state)[0])))
    return Located(names, States.concatenate(found), np.array(residuals))


def locate(
    rig: Rig | PathLike,
    photos: PathLike,
    translator: Translator | PathLike,
    out: PathLike | None = None,
    *,
    states: PathLike | None = None,
    overwrite: bool = False,
) -> Located:
    """Fit whatever the table `states` leaves open to each photo. An object not found is NaN."""
    path = None if out is None else check_output(out, overwrite)
    fitted, source = need_textures(load_translator(translator)), Photos.open(photos)
    rig = fitted.adopt(load_rig(rig))
    table = None if states is None else read_table(states, rig)
    located = locate_photos(
        rig, fitted, source.prepared(rig.camera, fitted.size), source.count, table
    )
    if path is not None:
        joints = None if rig.parked and not (table and table.has_joints) else located.states.joints
        extra = {"residual": located.residuals}
        write_table(path, rig, located.photos, joints, located.states.objects, extra)
    return located
