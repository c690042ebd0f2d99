"""Each photo's state, by a first guess and then render-and-compare."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from sim2real_env.files import PathLike, check_output
from sim2real_env.perception.camera_photos import photos_of
from sim2real_env.perception.initialiser import fixed_view, initialiser_of, initialisers_plan
from sim2real_env.perception.lighting import with_lamp
from sim2real_env.perception.photometric import Comparison
from sim2real_env.perception.refine_joints import refine_joints, scan_joints
from sim2real_env.perception.refine_objects import refine_objects
from sim2real_env.perception.refine_opening import scan_opening
from sim2real_env.perception.verification import CONFIDENT, Verifier
from sim2real_env.progress import Plan, Work, counted, progress, together
from sim2real_env.rig import Rig, States, StateTable, write_table
from sim2real_env.rig.camera import resize
from sim2real_env.rig.light import LIGHT_COLUMNS
from sim2real_env.rig.states import Unknown
from sim2real_env.rig.table import known_states
from sim2real_env.translate import TextureTranslator, Translator


@dataclass(frozen=True, eq=False)
class Located:
    photos: list[str]
    states: States  # an object that the photo does not bear out is absent
    residuals: np.ndarray  # each photo's root mean square difference from its fake, 0 to 1
    confidences: dict[
        Unknown, np.ndarray
    ]  # (N,) of the joints and (N, K) of the objects, if sought


def unknowns_of(rig: Rig, table: StateTable | None) -> list[Unknown]:
    """What the table leaves for the photos to give."""
    wanted: dict[Unknown, bool] = {
        "joints": not rig.parked and not (table and table.has_joints),
        "objects": bool(rig.objects) and not (table and table.has_objects and table.has_yaws),
    }
    return [unknown for unknown, is_open in wanted.items() if is_open]


def lacks_openings(rig: Rig, table: StateTable | None) -> bool:
    return rig.gripper is not None and not (table and table.has_openings)


def confidence_columns(rig: Rig, unknown: Unknown, confidence: np.ndarray) -> dict[str, np.ndarray]:
    if unknown == "joints":
        return {"confidence": confidence}
    return {f"{part.name}_confidence": confidence[:, k] for k, part in enumerate(rig.objects)}


class Locator:
    """An estimator for each unknown, with more time for each photo than a policy has."""

    work = Work(0.15)  # a photo

    @classmethod
    def plan(cls, translator: Translator, unknowns: list[Unknown], photos: int) -> Plan:
        return together(initialisers_plan(translator, unknowns), {cls.work: photos})

    def __init__(
        self,
        rig: Rig,
        translator: TextureTranslator,
        unknowns: list[Unknown],
        seeks_opening: bool = False,
    ) -> None:
        self._seeks_opening = seeks_opening
        self.verifier = Verifier(rig, translator.appearance)
        self._estimators = {each: initialiser_of(translator, rig, each) for each in unknowns}

    def __call__(
        self, photo: np.ndarray, known: States
    ) -> tuple[Comparison, dict[Unknown, np.ndarray]]:
        """The comparison at the state that was found, and the confidence in each unknown."""
        objective, state, confidences = self.verifier.objective, known.copy(), {}
        target = objective.target(photo)
        for unknown, estimator in self._estimators.items():
            if self._seeks_opening and unknown == "objects":
                state = scan_opening(objective, objective.compare(target, state)).state
            image = resize(photo, estimator.camera.size)
            estimate = estimator.estimate(image, state.joints[0], opening=state.openings[0])
            confidences[unknown] = estimate.confidence
            if unknown == "joints":
                start = objective.compare(target, replace(state, joints=estimate.state.joints))
                state = refine_joints(objective, scan_joints(objective, start), (0.7,) * 3).state
            else:
                state.object_poses[:] = estimate.state.object_poses
                state.object_poses[0, estimate.confidence < CONFIDENT] = np.nan
        comparison = with_lamp(objective, objective.compare(target, state))
        if self._seeks_opening:
            comparison = scan_opening(objective, comparison)
        if "objects" in confidences:
            comparison = refine_objects(objective, comparison, (0.6,))
        return comparison, confidences


def locate_photos(
    rig: Rig,
    translator: TextureTranslator,
    photos: Iterable[tuple[str, np.ndarray]],
    count: int,
    table: StateTable | None,
) -> Located:
    """`photos` are named, and prepared at the translator's size."""
    unknowns, rows = unknowns_of(rig, table), []
    with progress("locating", Locator.plan(translator, unknowns, count)):
        locator = Locator(rig, translator, unknowns, lacks_openings(rig, table))
        for name, photo in counted(photos, "locating", work=Locator.work):
            known = rig.states() if table is None else table.states[table.rows_for([name])]
            comparison, confidences = locator(photo, known)
            rows.append((name, comparison.state, comparison.residual, confidences))
    names, states, residuals, sure = zip(*rows, strict=True)
    by_unknown = {unknown: np.stack([each[unknown] for each in sure]) for unknown in sure[0]}
    return Located(list(names), States.concatenate(states), np.array(residuals), by_unknown)


def locate(
    rig: Rig | PathLike,
    photos: PathLike,
    translator: Translator | PathLike,
    out: PathLike | None = None,
    *,
    states: PathLike | Literal[False] | None = None,
    overwrite: bool = False,
) -> Located:
    """Fit whatever the table `states` leaves open to each photo, and the light."""
    path = None if out is None else check_output(out, overwrite)
    fitted, rig = fixed_view(translator, rig, "Locating")
    source = photos_of(rig, photos)
    table = known_states(states, rig, photos, source)
    located = locate_photos(
        rig, fitted, source.prepared(rig.camera, fitted.size), source.count, table
    )
    if path is not None:
        joints = None if rig.parked and not (table and table.has_joints) else located.states.joints
        extra = {"residual": located.residuals}
        for unknown, confidence in located.confidences.items():
            extra |= confidence_columns(rig, unknown, confidence)
        extra |= dict(zip(LIGHT_COLUMNS, located.states.lights.T, strict=True))
        write_table(
            path,
            rig,
            located.photos,
            joints,
            located.states.object_poses,
            extra,
            located.states.openings,
        )
    return located
