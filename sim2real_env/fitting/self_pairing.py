"""Self-pairing: one loop that fits appearance to the photos' states, and each unknown to that."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from tqdm import tqdm

from sim2real_env.fitting.deformation import refine_shapes
from sim2real_env.fitting.edges import snap_to_edges
from sim2real_env.fitting.identity import quarter_turns, true_order, twins_of
from sim2real_env.fitting.judging import Fits, fit_of
from sim2real_env.fitting.outlines import outlines_of
from sim2real_env.fitting.pairing import Pairing
from sim2real_env.fitting.rounds import (
    FIRST_INITIALISER_STEPS,
    LAST_INITIALISER_STEPS,
    ROUNDS,
    Round,
)
from sim2real_env.fitting.shapes import learn_shape, shows_shape, with_object_surfaces
from sim2real_env.fitting.sightings import first_layouts
from sim2real_env.fitting.yaw import align_yaws
from sim2real_env.perception.coarse_to_fine import CoarseToFine
from sim2real_env.perception.frame_sources import FrameSource, Painted, Translated
from sim2real_env.perception.initialiser import packed, train_initialiser
from sim2real_env.perception.photometric import Comparison, PhotometricObjective
from sim2real_env.perception.refine_joints import refine_joints, scan_joints
from sim2real_env.perception.refine_objects import (
    masks_of,
    merge_guesses,
    refine_objects,
    scan_yaws,
)
from sim2real_env.perception.refine_opening import first_opening, scan_opening
from sim2real_env.render import Renderer
from sim2real_env.rig import Rig, States
from sim2real_env.rig.camera import resize
from sim2real_env.rig.light import usual_lights
from sim2real_env.rig.states import Unknown
from sim2real_env.stored import Tree
from sim2real_env.training import Run, weights_of
from sim2real_env.translate import TextureTranslator
from sim2real_env.translate.backdrop import grown, median_backdrop, spread
from sim2real_env.translate.lamp import find_lamp
from sim2real_env.translate.paired import PairedFit

_ROUND_TEXTURE_SIZE = 128
_SHAPE_PHOTOS = 120
_WORTH_RESHAPING = 0.15  # of an object's cost


class SelfPairing:
    """`known` holds what `unknowns` does not name. `effort` scales every step count."""

    def __init__(
        self,
        run: Run,
        rig: Rig,
        photos: np.ndarray,
        known: States,
        unknowns: list[Unknown],
        effort: float,
        seeks_openings: bool = False,
    ) -> None:
        self._seeks_openings = seeks_openings
        self._run, self._rig, self._photos, self._known = run, rig, photos, known
        self._unknowns, self._effort = unknowns, effort

    def pair(self, start: Pairing | None = None, rounds: Sequence[Round] | None = None) -> Pairing:
        """By default from nothing, and through all the rounds that the unknowns need."""
        pairing = start or self._stage("first guesses", self._first_guesses)
        hints = f" ({self._run.seed_for(str([part.colour for part in self._rig.objects])):x})"
        for index, plan in enumerate(rounds or ROUNDS[next(iter(self._unknowns), None)]):
            name = f"round {index + 1}{hints * bool(index)}"  # the hints may have changed since
            pairing = self._stage(name, self._round, name, plan, pairing)
            if pairing.agreement is not None:
                pairing = self._stage(f"identities{hints}", self._identified, pairing)
        return pairing

    def last_initialisers(self, translator: TextureTranslator, pairing: Pairing) -> Tree:
        """Tuned to the finished appearance, for `locate` and `track` to start from."""
        tuned = self._initialisers(
            "last", translator.rig, Translated(translator), LAST_INITIALISER_STEPS, pairing
        )
        return {unknown: packed(initialiser) for unknown, initialiser in tuned.items()}

    def _stage(self, name: str, compute: Callable[..., Pairing], *arguments: object) -> Pairing:
        return Pairing.from_tree(self._run.remember(name, lambda: compute(*arguments).to_tree()))

    def _steps(self, steps: int) -> int:
        return max(1, round(steps * self._effort))

    def _initialisers(
        self, name: str, rig: Rig, source: FrameSource, steps: int | None, pairing: Pairing
    ) -> dict[Unknown, CoarseToFine]:
        return {
            unknown: train_initialiser(
                self._run,
                f"{name}, {unknown} initialiser",
                rig,
                unknown,
                source,
                self._steps(steps or FIRST_INITIALISER_STEPS[unknown]),
                pairing.initialisers.get(unknown),
            )
            for unknown in self._unknowns
        }

    def _first_guesses(self) -> Pairing:
        """From initialisers that have seen only random paint over the median photo."""
        rig, photos, count = self._rig, self._photos, len(self._photos)
        fits = Fits(np.zeros(count), np.zeros((count, len(rig.objects)), bool))
        surfaces = [part.surface for part in rig.objects]
        pairing = Pairing(self._known.copy(), surfaces, np.zeros(len(surfaces), bool), fits)
        some = spread(count, 61)
        # A state that is not known is at home or absent; either way the base is where it is drawn.
        renderer = Renderer(rig, photos.shape[2:0:-1])
        labels = renderer.labels(self._known[some])
        if "joints" in self._unknowns:
            labels *= rig.part_bodies[labels.astype(int) - 1] < 2
        backdrop = median_backdrop(photos[some], np.stack([grown(each > 0) for each in labels]))
        source = Painted(rig, backdrop, random=True, varied=False)
        initialisers = self._initialisers("first", rig, source, None, pairing)
        if "joints" in initialisers:
            pairing.states.joints[:] = [_guess(initialisers["joints"], p).joints[0] for p in photos]
        if "objects" in initialisers:
            layouts, pairing.agreement = first_layouts(initialisers["objects"], photos)
            layouts = snap_to_edges(rig, photos, backdrop, layouts)
            pairing.states = rig.states(pairing.states.joints, layouts, pairing.states.openings)
        for row, photo in enumerate(photos if self._seeks_openings else ()):
            pairing.states.openings[row] = first_opening(
                renderer, photo, backdrop, pairing.states[row]
            )
        pairing.initialisers = {unknown: weights_of(each) for unknown, each in initialisers.items()}
        return pairing

    def _objective(self, name: str | None, plan: Round, pairing: Pairing) -> PhotometricObjective:
        """With an appearance fitted to the pairing. Without a `name`, no checkpoint is kept."""
        rig = with_object_surfaces(self._rig, pairing.surfaces)
        best = self._best(pairing, max(1, round(plan.keep * len(self._photos))))
        photos, states = self._photos[best], pairing.states[best]
        if plan.new_lamp or pairing.lamp is None:
            pairing.lamp = find_lamp(rig, photos, states)
        job = PairedFit(rig, photos, states, pairing.lamp, self._run.seed)
        (self._run if name else Run()).train(
            f"{name or 'a trial'}, textures", job, self._steps(plan.fit_steps)
        )
        return PhotometricObjective(rig, job.appearance(_ROUND_TEXTURE_SIZE))

    def _best(self, pairing: Pairing, count: int) -> np.ndarray:
        return np.sort(pairing.fits.unexplained.argsort(kind="stable")[:count])

    def _round(self, name: str, plan: Round, pairing: Pairing) -> Pairing:
        objective, tuned = self._objective(name, plan, pairing), {}
        rig, appearance, photos = objective.rig, objective.appearance, self._photos
        if plan.initialiser_steps:
            source = Translated(TextureTranslator(rig, appearance, {}), varied=False)
            tuned = self._initialisers(name, rig, source, plan.initialiser_steps, pairing)
            pairing.initialisers = {unknown: weights_of(each) for unknown, each in tuned.items()}
        states, fits, before = [], [], replace(pairing)
        for row, photo in enumerate(tqdm(photos, f"{name}, locating", disable=None, leave=False)):
            guesses = {unknown: _guess(each, photo) for unknown, each in tuned.items()}
            comparison = objective.compare(objective.target(photo), pairing.states[row])
            comparison = self._improved(objective, comparison, guesses, plan.scan)
            states.append(replace(comparison.state, lights=usual_lights(1)))
            fits.append(fit_of(objective, comparison))
        pairing.states, pairing.fits = (
            States.concatenate(states),
            Fits(*map(np.array, zip(*fits, strict=True))),
        )
        if "objects" in self._unknowns and not plan.shapes:  # the wrong size would bias its place
            used = np.isin(np.arange(len(photos)), self._best(pairing, 3 * len(photos) // 4))
            pairing.surfaces, pairing.states = refine_shapes(
                objective, photos, pairing.states, pairing.carved, used
            )
        if "objects" in self._unknowns and plan.align:
            pairing.states = align_yaws(rig, appearance, photos, pairing.states)
        pairing.states.object_poses[:, pairing.kept] = before.states.object_poses[:, pairing.kept]
        for k in pairing.kept:
            pairing.surfaces[k] = before.surfaces[k]
        if rig.objects and plan.shapes:
            assets = [alike for alike in rig.assets if alike[0] not in pairing.kept]
            self._learn_shapes(objective, pairing, assets, pairing.agreement is not None)
        return pairing

    def _improved(
        self,
        objective: PhotometricObjective,
        best: Comparison,
        guesses: dict[Unknown, States],
        scan: bool,
    ) -> Comparison:
        """One photo's state, improved. Each guess competes with it."""
        if "joints" in guesses:
            guess = objective.compare(
                best.target, replace(best.state, joints=guesses["joints"].joints)
            )
            best = min(
                best, refine_joints(objective, guess, (0.8,) * 3), key=lambda each: each.cost
            )
        if "joints" in self._unknowns:
            best = refine_joints(
                objective, scan_joints(objective, best) if scan else best, (0.8,) * 3
            )
        if self._seeks_openings and scan:
            best = scan_opening(objective, best)
        if "objects" in guesses:
            guess = objective.compare(
                best.target, replace(best.state, object_poses=guesses["objects"].object_poses)
            )
            best = merge_guesses(objective, best, refine_objects(objective, guess, (0.9,) * 2))
        if "objects" in self._unknowns:
            best = objective.compare(best.target, scan_yaws(objective, best)) if scan else best
            best = refine_objects(objective, best, (0.9, 0.7, 0.7))
        return best

    def _learn_shapes(
        self,
        objective: PhotometricObjective,
        pairing: Pairing,
        assets: list[list[int]],
        symmetric: bool,
    ) -> None:
        """Outlines mislead where a thing is like the backdrop, so a shape must also fit better."""
        rows, posed = spread(len(self._photos), _SHAPE_PHOTOS), "objects" not in self._unknowns
        found = outlines_of(objective, self._photos[rows], pairing.states[rows])
        trial = replace(
            pairing,
            states=pairing.states.copy(),
            surfaces=list(pairing.surfaces),
            carved=pairing.carved.copy(),
        )
        changed, poses = [], trial.states.object_poses
        for alike, outlines in zip(self._rig.assets, found, strict=True):
            if alike not in assets or outlines is None or not shows_shape(outlines):
                continue
            shape = learn_shape(self._rig.objects[alike[0]], outlines, posed, symmetric)
            if shape.carved or shape.is_resized:
                photo, k = outlines.sightings.T
                poses[rows[photo], k] = poses[rows[photo], k] @ shape.motions
                trial.carved[alike] = shape.carved
                for k in alike:
                    trial.surfaces[k] = shape.surface
                changed.append(alike)
        if not changed:
            return
        gains = self._gains(pairing, trial)
        for alike in changed:
            if np.nanmedian(gains[:, alike]) > (
                0 if pairing.carved[alike[0]] else _WORTH_RESHAPING
            ):
                pairing.states.object_poses[:, alike], pairing.carved[alike] = (
                    poses[:, alike],
                    trial.carved[alike],
                )
                for k in alike:
                    pairing.surfaces[k] = trial.surfaces[k]

    def _gains(self, old: Pairing, new: Pairing) -> np.ndarray:
        """(N, K) in some photos: the share of each object's cost that `new` saves, painted anew."""
        objectives = [self._objective(None, Round(120), each) for each in (old, new)]
        gains = []
        for row in spread(len(self._photos), 30):
            target = objectives[0].target(self._photos[row])
            both = [
                self._improved(
                    objective, objective.compare(target, each.states[row]), {}, scan=False
                )
                for objective, each in zip(objectives, (old, new), strict=True)
            ]
            masks = np.any([masks_of(self._rig, each.drawing.owners) for each in both], axis=0)
            before, after = ((masks * each.costs).sum((1, 2)) for each in both)
            gains.append(1 - after / np.where(before > 0, before, np.nan))
        return np.array(gains)

    def _identified(self, pairing: Pairing) -> Pairing:
        """Now that shapes are known, give each group of sightings to the right object."""
        assert pairing.agreement is not None
        agreement, pairing.agreement = pairing.agreement, None
        twins = twins_of(self._rig, agreement, pairing.carved)
        twins = [new for each in twins if len(new := sorted({*each} - {*pairing.kept})) > 1]
        if not twins and not any(part.colour for part in self._rig.objects):
            return pairing
        objective = self._objective("identities", Round(150), pairing)
        order = true_order(self._run, self._rig, objective, self._photos, pairing.states, twins)
        changed = [alike for alike in self._rig.assets if order[alike[0]] != alike[0]]
        if changed:
            pairing.states.object_poses[:] = pairing.states.object_poses[:, order] @ quarter_turns(
                self._rig, order
            )
            for k in np.concatenate(changed):
                pairing.surfaces[k], pairing.carved[k] = self._rig.objects[k].surface, False
            self._learn_shapes(
                self._objective(f"identities {order}", Round(60), pairing),
                pairing,
                changed,
                symmetric=True,
            )
        return pairing


def _guess(initialiser: CoarseToFine, photo: np.ndarray) -> States:
    return initialiser.guess(resize(photo, initialiser.camera.size)).state
