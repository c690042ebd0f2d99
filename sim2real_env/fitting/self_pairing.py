"""Self-pairing: one loop that fits appearance to the photos' states, and each unknown to that."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from sim2real_env.fitting.deformation import refine_shapes
from sim2real_env.fitting.edges import SNAPPING
from sim2real_env.fitting.first_guesses import first_guesses
from sim2real_env.fitting.identity import quarter_turns, true_order, twins_of
from sim2real_env.fitting.judging import Fits
from sim2real_env.fitting.outlines import outlines_of
from sim2real_env.fitting.pairing import Pairing
from sim2real_env.fitting.reshaping import reshaped, take_better
from sim2real_env.fitting.rounds import (
    FIRST_INITIALISER_STEPS,
    LAST_ROUND,
    MOST_PHOTOS,
    ROUNDS,
    Round,
)
from sim2real_env.fitting.shapes import SHAPE_PLAN, with_object_surfaces
from sim2real_env.fitting.state_search import DESCENDING, SCANNING, StateSearch, guess_of
from sim2real_env.fitting.yaw import align_yaws
from sim2real_env.perception.coarse_to_fine import CoarseToFine
from sim2real_env.perception.frame_sources import FrameSource, Translated
from sim2real_env.perception.initialiser import train_initialiser
from sim2real_env.perception.photometric import PhotometricObjective
from sim2real_env.perception.refine_objects import masks_of
from sim2real_env.perception.training import EstimatorTraining
from sim2real_env.progress import Plan, progress, skip, together
from sim2real_env.rig import Rig, States
from sim2real_env.rig.states import Unknown
from sim2real_env.stored import Tree
from sim2real_env.training import Run, weights_of
from sim2real_env.translate import TextureTranslator
from sim2real_env.translate.backdrop import spread
from sim2real_env.translate.lamp import FINDING_LAMP, find_lamp
from sim2real_env.translate.paired import PairedFit

_ROUND_TEXTURE_SIZE = 128
_TRIAL, _TRIAL_PHOTOS = Round(80), 36
_SETTLED = 2e-4  # of an object's distance from the camera


class SelfPairing:
    """`known` holds what `search` does not seek. `effort` scales every step count.

    Given `rounds` see every photo. The usual ones see only as many as the unknowns need.
    """

    def __init__(
        self,
        run: Run,
        rig: Rig,
        photos: np.ndarray,
        known: States,
        search: StateSearch,
        effort: float,
        rounds: Sequence[Round] | None = None,
    ) -> None:
        self._run, self._rig, self._search, self._effort = run, rig, search, effort
        self._unknowns, self._all_photos, self._known = search.unknowns, photos, known
        hardest = next(iter(search.unknowns), None)
        self._rounds = rounds or ROUNDS[hardest]
        self._rows = spread(len(photos), len(photos) if rounds else MOST_PHOTOS[hardest])
        self._photos = photos[self._rows]
        self._hints = f" ({run.seed_for(str([part.colour for part in rig.objects])):x})"

    def pair(self) -> Pairing:
        """Every photo's state, from nothing, and initialisers that have learned the appearance."""
        known, trained = self._known[self._rows], partial(self._trained, self._rig)
        guess = partial(first_guesses, self._rig, self._photos, known, self._search, trained)
        pairing = self.improved(self._stage("first guesses", self._first_plan, guess))
        last = partial(self._with_every_photo, pairing)
        return self._stage(f"last round{self._hints}", self._last_plan, last)

    def improved(self, pairing: Pairing) -> Pairing:
        """After the rounds, or as many as it takes for the objects to settle."""
        settled = False
        for index, each in enumerate(self._rounds):
            if settled and each.only_refines:
                skip(self._plan_of(each))
                continue
            name = f"round {index + 1}{self._hints * bool(index)}"  # hints may have changed since
            before = pairing.states.copy()
            pairing = self._stage(
                name, self._plan_of(each), partial(self._round, name, each, pairing)
            )
            settled = self._unknowns == ["objects"] and self._has_settled(before, pairing.states)
            if pairing.agreement is not None:
                pairing = self._stage(
                    f"identities{self._hints}", {}, partial(self._identified, pairing)
                )
        return pairing

    def _has_settled(self, before: States, after: States) -> bool:
        """A shape that is still changing shifts all its sightings one way, which noise does not."""
        shifts = np.median(after.positions - before.positions, axis=0)
        distances = np.median(after.positions - self._rig.camera.position, axis=0)
        return bool(
            (np.linalg.norm(shifts, axis=1) < _SETTLED * np.linalg.norm(distances, axis=1)).all()
        )

    @property
    def plan(self) -> Plan:
        return together(self._first_plan, self.rounds_plan, self._last_plan)

    @property
    def rounds_plan(self) -> Plan:
        return together(*map(self._plan_of, self._rounds))

    @property
    def _first_plan(self) -> Plan:
        steps = sum(self._steps(FIRST_INITIALISER_STEPS[each]) for each in self._unknowns)
        snapped = len(self._photos) * ("objects" in self._unknowns)
        return {EstimatorTraining.work: steps, SNAPPING: snapped}

    @property
    def _last_plan(self) -> Plan:
        return together(
            self._plan_of(LAST_ROUND), {SCANNING: len(self._all_photos) - len(self._photos)}
        )

    def _plan_of(self, each: Round) -> Plan:
        pixels = self._photos.size / 3
        steps = self._steps(each.initialiser_steps) * len(self._unknowns)
        trials = PairedFit.plan(pixels, 2 * self._steps(_TRIAL.fit_steps))
        return together(
            PairedFit.plan(pixels * each.keep, self._steps(each.fit_steps)),
            {FINDING_LAMP: each.new_lamp, EstimatorTraining.work: steps},
            {SCANNING if each.scan else DESCENDING: len(self._photos)},
            *[SHAPE_PLAN] * (len(self._rig.assets) * each.shapes),
            trials if each.shapes and self._rig.objects else {},
        )

    def _stage(self, name: str, plan: Plan, compute: Callable[[], Pairing]) -> Pairing:
        with progress(name, plan):
            return Pairing.from_tree(self._run.remember(name, lambda: compute().to_tree()))

    def _steps(self, steps: int) -> int:
        return math.ceil(steps * self._effort)

    def _trained(
        self,
        rig: Rig,
        name: str,
        unknown: Unknown,
        source: FrameSource,
        steps: int,
        start: Tree | None,
    ) -> CoarseToFine:
        name = f"{name}, {unknown} initialiser"
        return train_initialiser(self._run, name, rig, unknown, source, self._steps(steps), start)

    def _tuned(
        self, name: str, plan: Round, objective: PhotometricObjective, pairing: Pairing
    ) -> dict[Unknown, CoarseToFine]:
        """The initialisers, once they have learned this appearance, if the round has them do so."""
        translator = TextureTranslator(objective.rig, objective.appearance, {})
        source, tuned = Translated(translator, varied=plan is LAST_ROUND), {}
        for unknown in self._unknowns if plan.initialiser_steps else ():
            start = pairing.initialisers.get(unknown)
            steps = plan.initialiser_steps
            tuned[unknown] = self._trained(objective.rig, name, unknown, source, steps, start)
            pairing.initialisers[unknown] = weights_of(tuned[unknown])
        return tuned

    def _objective(self, name: str, plan: Round, pairing: Pairing) -> PhotometricObjective:
        """With the appearance fitted further, to the photos that the pairing explains best."""
        job = self._paired_fit(pairing, self._fitted_on(pairing, plan), plan.new_lamp)
        if pairing.textures is not None:
            job.resume_from(pairing.textures)
        self._run.train(f"{name}, textures", job, self._steps(plan.fit_steps))
        pairing.textures = weights_of(job.model)
        return PhotometricObjective(job.rig, job.appearance(_ROUND_TEXTURE_SIZE))

    def _paired_fit(self, pairing: Pairing, rows: np.ndarray, new_lamp: bool = False) -> PairedFit:
        rig = with_object_surfaces(self._rig, pairing.surfaces)
        photos, states = self._photos[rows], pairing.states[rows]
        if new_lamp or pairing.lamp is None:
            pairing.lamp = find_lamp(rig, photos, states)
        return PairedFit(rig, photos, states, pairing.lamp, self._run.seed)

    def _fitted_on(self, pairing: Pairing, plan: Round) -> np.ndarray:
        return self._best(pairing, max(1, round(plan.keep * len(self._photos))))

    def _best(self, pairing: Pairing, count: int) -> np.ndarray:
        return np.sort(pairing.fits.unexplained.argsort(kind="stable")[:count])

    def _round(self, name: str, plan: Round, pairing: Pairing) -> Pairing:
        objective, before = self._objective(name, plan, pairing), replace(pairing)
        rig, photos = objective.rig, self._photos
        pairing.states, pairing.fits = self._search.all_improved(
            objective,
            photos,
            pairing.states,
            self._tuned(name, plan, objective, pairing),
            plan.scan,
        )
        if "objects" in self._unknowns and not plan.shapes:  # the wrong size would bias its place
            used = np.isin(np.arange(len(photos)), self._best(pairing, 3 * len(photos) // 4))
            pairing.surfaces, pairing.states = refine_shapes(
                objective, photos, pairing.states, pairing.carved, used
            )
        if "objects" in self._unknowns and plan.align:
            pairing.states = align_yaws(rig, objective.appearance, photos, pairing.states)
        pairing.states.object_poses[:, pairing.kept] = before.states.object_poses[:, pairing.kept]
        for k in pairing.kept:
            pairing.surfaces[k] = before.surfaces[k]
        if rig.objects and plan.shapes:
            assets = [alike for alike in rig.assets if alike[0] not in pairing.kept]
            self._learn_shapes(objective, pairing, assets, pairing.agreement is not None)
        return pairing

    def _with_every_photo(self, pairing: Pairing) -> Pairing:
        """The photos that the rounds left out start from the initialisers' guesses."""
        states, photos = self._known.copy(), self._all_photos
        rest = np.setdiff1d(np.arange(len(photos)), self._rows)
        if not self._unknowns and not (self._search.seeks_openings and len(rest)):
            states.openings[self._rows] = pairing.states.openings
            return replace(pairing, states=states)
        name = f"last round{self._hints}"
        objective = self._objective(name, LAST_ROUND, pairing)
        for unknown, initialiser in self._tuned(name, LAST_ROUND, objective, pairing).items():
            field = "joints" if unknown == "joints" else "object_poses"
            for row in rest:
                getattr(states, field)[row] = getattr(guess_of(initialiser, photos[row]), field)[0]
        parts = [self._search.all_improved(objective, self._photos, pairing.states, {}, False)]
        if len(rest):
            parts.append(self._search.all_improved(objective, photos[rest], states[rest], {}, True))
        order = np.append(self._rows, rest).argsort()
        found, fits = zip(*parts, strict=True)
        return replace(
            pairing, states=States.concatenate(found)[order], fits=Fits.joined(fits, order)
        )

    def _learn_shapes(
        self,
        objective: PhotometricObjective,
        pairing: Pairing,
        assets: list[list[int]],
        symmetric: bool,
    ) -> None:
        rows = spread(len(self._photos), MOST_PHOTOS["objects"])
        outlines = outlines_of(objective, self._photos[rows], pairing.states[rows])
        posed = "objects" not in self._unknowns
        trial, changed = reshaped(self._rig, pairing, rows, outlines, assets, posed, symmetric)
        if changed:
            take_better(pairing, trial, changed, self._gains(pairing, trial))

    def _gains(self, old: Pairing, new: Pairing) -> np.ndarray:
        """(N, K) in some photos: the share of each object's cost that `new` saves, painted anew."""
        objectives, gains = [], []
        best = self._fitted_on(old, _TRIAL)
        for each in (old, new):
            job = self._paired_fit(each, best[spread(len(best), _TRIAL_PHOTOS)])
            Run().train("trying a shape", job, self._steps(_TRIAL.fit_steps))
            objectives.append(PhotometricObjective(job.rig, job.appearance(_ROUND_TEXTURE_SIZE)))
        for row in spread(len(self._photos), 24):
            target = objectives[0].target(self._photos[row])
            both = [
                self._search.improved(objective, target, each.states[row], {}, scan=False)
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
        objective = self._objective("identities", Round(80), pairing)
        order = true_order(self._run, self._rig, objective, self._photos, pairing.states, twins)
        changed = [alike for alike in self._rig.assets if order[alike[0]] != alike[0]]
        if changed:
            pairing.states.object_poses[:] = pairing.states.object_poses[:, order] @ quarter_turns(
                self._rig, order
            )
            for k in np.concatenate(changed):
                pairing.surfaces[k], pairing.carved[k] = self._rig.objects[k].surface, False
            pairing.textures = None  # they have the old order
            self._learn_shapes(
                self._objective(f"identities {order}", Round(60), pairing),
                pairing,
                changed,
                symmetric=True,
            )
        return pairing
