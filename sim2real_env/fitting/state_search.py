"""Moving a photo's state until its drawing fits, over whichever blocks are unknown."""

from dataclasses import dataclass, replace

import numpy as np

from sim2real_env.fitting.judging import Fits, fit_of
from sim2real_env.perception.coarse_to_fine import CoarseToFine
from sim2real_env.perception.photometric import Comparison, PhotometricObjective
from sim2real_env.perception.refine_joints import refine_joints, scan_joints
from sim2real_env.perception.refine_objects import merge_guesses, refine_objects, scan_yaws
from sim2real_env.perception.refine_opening import scan_opening
from sim2real_env.progress import Work, counted
from sim2real_env.rig import States
from sim2real_env.rig.camera import resize
from sim2real_env.rig.light import usual_lights
from sim2real_env.rig.states import Unknown

DESCENDING, SCANNING = Work(0.05), Work(0.09)  # a photo
_SETTLED_PX = 0.25


def guess_of(initialiser: CoarseToFine, photo: np.ndarray) -> States:
    return initialiser.guess(resize(photo, initialiser.camera.size)).state


@dataclass(frozen=True)
class StateSearch:
    unknowns: list[Unknown]
    seeks_openings: bool = False

    def all_improved(
        self,
        objective: PhotometricObjective,
        photos: np.ndarray,
        states: States,
        initialisers: dict[Unknown, CoarseToFine],
        scan: bool,
    ) -> tuple[States, Fits]:
        """Each initialiser's guess competes with the state so far."""
        found, fits, work = [], [], SCANNING if scan else DESCENDING
        for row, photo in enumerate(counted(photos, "locating", work=work)):
            guesses = {unknown: guess_of(each, photo) for unknown, each in initialisers.items()}
            best = self.improved(objective, objective.target(photo), states[row], guesses, scan)
            found.append(replace(best.state, lights=usual_lights(1)))
            fits.append(fit_of(objective, best))
        return States.concatenate(found), Fits(*map(np.array, zip(*fits, strict=True)))

    def improved(
        self,
        objective: PhotometricObjective,
        target: np.ndarray,
        state: States,
        guesses: dict[Unknown, States],
        scan: bool,
    ) -> Comparison:
        """With `scan`, distant states are tried too, and not only the way downhill."""
        best = objective.compare(target, state)
        if "joints" in guesses:
            guess = objective.compare(target, replace(best.state, joints=guesses["joints"].joints))
            best = min(
                best, refine_joints(objective, guess, (0.8,) * 3), key=lambda each: each.cost
            )
        if "joints" in self.unknowns:
            best = refine_joints(
                objective, scan_joints(objective, best) if scan else best, (0.8,) * 3
            )
        if self.seeks_openings and scan:
            best = scan_opening(objective, best)
        if "objects" in guesses:
            poses = guesses["objects"].object_poses
            guess = objective.compare(target, replace(best.state, object_poses=poses))
            best = merge_guesses(objective, best, refine_objects(objective, guess, (0.9,) * 2))
        if "objects" in self.unknowns:
            turned = scan_yaws(objective, best) if scan else best.state
            if not np.allclose(turned.object_poses, best.state.object_poses, equal_nan=True):
                best = objective.compare(target, turned)
            best = refine_objects(objective, best, (0.9, 0.7, 0.7), _SETTLED_PX)
        return best
