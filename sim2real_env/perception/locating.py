"""Each photo's state, by a first guess and then render-and-compare."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from sim2real_env.files import PathLike, check_output
from sim2real_env.perception.coarse_to_fine import CoarseToFine
from sim2real_env.perception.initialiser import initialiser_of, need_textures
from sim2real_env.perception.photometric import PhotometricObjective, residual
from sim2real_env.perception.refine_joints import refine_joints, scan_joints
from sim2real_env.perception.refine_objects import (
    evidence,
    merge_guesses,
    poses_of,
    refine_objects,
    scan_yaws,
)
from sim2real_env.photos import Photos
from sim2real_env.rig import Rig, States, StateTable, load_rig, read_table, write_table
from sim2real_env.rig.camera import resize
from sim2real_env.rig.states import Unknown, wrap
from sim2real_env.translate import TextureTranslator, Translator, load_translator

_BEYOND_DOUBT = 0.8


@dataclass(frozen=True, eq=False)
class Located:
    photos: list[str]
    states: States
    residuals: np.ndarray  # each photo's root mean square difference from its fake, 0 to 1


def unknowns_of(rig: Rig, table: StateTable | None) -> list[Unknown]:
    """What the table leaves for the photos to give."""
    joints = not rig.parked and not (table and table.has_joints)
    objects = bool(rig.objects) and not (table and table.has_objects and table.has_yaws)
    wanted: dict[Unknown, bool] = {"joints": joints, "objects": objects}
    return [unknown for unknown, is_open in wanted.items() if is_open]


def guess(initialiser: CoarseToFine, photo: np.ndarray) -> States:
    return initialiser.estimate(resize(photo, initialiser.camera.size)).state


def settle(
    objective: PhotometricObjective,
    photo: np.ndarray,
    state: States,
    initialisers: Mapping[Unknown, CoarseToFine | None],
    scan: bool = True,
) -> States:
    """Improve one photo's state, for each unknown in `initialisers`.

    Where a unknown has an initialiser, its guess competes with the state given.
    """
    target, joints, objects = objective.target(photo), state.joints[0], state.planar[0].copy()
    objects[:, 2] = np.nan_to_num(objects[:, 2])
    if "joints" in initialisers:
        starts = (
            [joints]
            if initialisers["joints"] is None
            else [joints, guess(initialisers["joints"], photo).joints[0]]
        )
        if len(starts) > 1:
            starts[1] = refine_joints(objective, target, starts[1], objects)
            joints = min(
                starts, key=lambda q: objective.cost(target, poses_of(objective.rig, q, objects))
            )
        if scan:
            joints = scan_joints(objective, target, joints, objects)
        joints = refine_joints(objective, target, joints, objects)
    if "objects" in initialisers:
        if initialisers["objects"] is not None:
            fresh = refine_objects(
                objective, target, joints, guess(initialisers["objects"], photo).planar[0], (0.9,)
            )
            known = np.isfinite(objects).any()
            objects = merge_guesses(objective, target, joints, objects, fresh) if known else fresh
        if scan:
            objects = scan_yaws(objective, target, joints, objects)
        objects = refine_objects(objective, target, joints, objects, (0.7,), steps=3)
        objects[:, 2] = wrap(objects[:, 2])
    return objective.rig.states(joints[None], objects[None])


def without_missing(objective: PhotometricObjective, photo: np.ndarray, state: States) -> States:
    """The state without the objects that the photo does not bear out."""
    rig, target, state = objective.rig, objective.target(photo), state.copy()
    support = evidence(objective, target, objective.draw(rig.poses(state)[0]))
    state.object_poses[0, np.isnan(support)] = np.nan
    for k in np.flatnonzero(support < _BEYOND_DOUBT):  # it may only be passing for a shadow
        gone = state.copy()
        gone.object_poses[0, k] = np.nan
        if objective.cost(target, rig.poses(gone)[0]) < objective.cost(target, rig.poses(state)[0]):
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
    initialisers = {
        unknown: initialiser_of(translator, rig, unknown) for unknown in unknowns_of(rig, table)
    }
    objective = PhotometricObjective(rig, translator.appearance)
    names, found, residuals = [], [], []
    for name, photo in tqdm(photos, "locating", count, disable=None):
        state = rig.states() if table is None else table.states[table.rows_for([name])]
        state = settle(objective, photo, state, initialisers)
        state = settle(objective, photo, state, dict.fromkeys(initialisers), scan=False)
        if "objects" in initialisers:
            state = without_missing(objective, photo, state)
        names.append(name)
        found.append(state)
        residuals.append(residual(objective.target(photo), objective.draw(rig.poses(state)[0])))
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
    table = None if states is None else read_table(states, rig, source)
    located = locate_photos(
        rig, fitted, source.prepared(rig.camera, fitted.size), source.count, table
    )
    if path is not None:
        joints = None if rig.parked and not (table and table.has_joints) else located.states.joints
        extra = {"residual": located.residuals}
        write_table(path, rig, located.photos, joints, located.states.planar, extra)
    return located
