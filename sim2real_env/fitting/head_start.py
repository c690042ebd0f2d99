"""Fitting on from an older translator: it locates what it knows, and only the rest is learned."""

from dataclasses import replace

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.fitting.judging import Fits, fit_of
from sim2real_env.fitting.pairing import Pairing
from sim2real_env.fitting.rounds import ROUNDS, Round
from sim2real_env.fitting.self_pairing import SelfPairing
from sim2real_env.fitting.sightings import first_layouts
from sim2real_env.fitting.state_search import StateSearch
from sim2real_env.perception.frame_sources import Painted, Translated
from sim2real_env.perception.initialiser import initialiser_of, packed, train_initialiser
from sim2real_env.perception.landmarks import Landmarks
from sim2real_env.perception.locating import Locator
from sim2real_env.perception.training import EstimatorTraining
from sim2real_env.perception.transfer import for_anchors
from sim2real_env.progress import Plan, counted, together
from sim2real_env.render import Renderer
from sim2real_env.rig import Part, Rig, States
from sim2real_env.rig.camera import resize
from sim2real_env.rig.states import Unknown
from sim2real_env.stored import Tree
from sim2real_env.training import Run
from sim2real_env.translate import TextureTranslator, Translator
from sim2real_env.translate.backdrop import exposure, grown, median_backdrop, spread

TEXTURE_STEPS = 600
_FIRST_INITIALISER_STEPS, _LAST_INITIALISER_STEPS = 200, 150
_ROUNDS = (
    Round(120, 1.0, new_lamp=True, scan=False, shapes=True, align=True),
    Round(120, initialiser_steps=200, align=True),
    Round(120, scan=False, shapes=True, align=True),
    Round(120, 0.95, align=True),
)
_MIN_FOUND = 0.3  # of the sightings of known objects, when there is nothing else to learn


def _with_objects(rig: Rig, objects: list[Part]) -> Rig:
    numbered = (replace(part, body=len(rig.arm) + 1 + k) for k, part in enumerate(objects))
    return replace(rig, parts=(*rig.links, *numbered))


class HeadStart:
    """An object is known if `old` has one of its name and declared shape, and of its copies'."""

    def __init__(self, old: Translator, rig: Rig) -> None:
        if not isinstance(old, TextureTranslator):
            raise Sim2RealError("Only a translator of the default method can be started from.")
        self.old, bare = old, _with_objects(old.rig, [])
        links = bare.adopt(_with_objects(rig, []), "The translator to start from").parts
        self.origins: list[int | None] = [None] * len(rig.objects)
        for alike in rig.assets:
            ours = _with_objects(bare, [rig.objects[k] for k in alike])
            for was in old.rig.assets:
                if not ours.differences(_with_objects(bare, [old.rig.objects[k] for k in was])):
                    for k, origin in zip(alike, was, strict=True):
                        self.origins[k] = origin
        self.kept = [k for k, origin in enumerate(self.origins) if origin is not None]
        self.new = [k for k, origin in enumerate(self.origins) if origin is None]
        objects = [
            part if origin is None else old.rig.objects[origin]
            for part, origin in zip(rig.objects, self.origins, strict=True)
        ]
        self.rig = rig.with_surfaces([part.surface for part in (*links, *objects)])
        self._weights = {k: v for k, v in old.record.get("initialisers", {}).items() if v}

    @property
    def parts(self) -> dict[int, int]:
        """The old index of each known part."""
        links = len(self.rig.links)
        objects = {links + k: links + was for k, was in enumerate(self.origins) if was is not None}
        return {index: index for index in range(links)} | objects

    def pair(
        self, run: Run, photos: np.ndarray, known: States, unknowns: list[Unknown], effort: float
    ) -> Pairing:
        landmarks, some = Landmarks(self.old.backdrop), photos[spread(len(photos), 15)]
        if np.mean(list(map(landmarks.moved, some))) > 0.5:
            raise Sim2RealError(
                "These photos show another view than the translator to start from. If the camera "
                "was bumped, first run `sim2real realign` on that translator, with --rig."
            )
        saved = run.remember(
            "head start", lambda: self._first(run, photos, known, unknowns, effort)
        )
        pairing, self._weights = Pairing.from_tree(saved["pairing"]), saved["weights"]
        if not self.new:
            found = pairing.states.present
            if "objects" in unknowns and found.mean() < _MIN_FOUND:
                raise Sim2RealError(
                    f"The translator to start from finds only {found.mean():.0%} of its objects in "
                    "these photos, too few to learn from. Fit without --from."
                )
            return pairing
        return self._pairer(run, photos, known, unknowns, effort).improved(pairing)

    def plan(
        self, run: Run, photos: np.ndarray, known: States, unknowns: list[Unknown], effort: float
    ) -> Plan:
        """Of `pair` and `last_initialisers`."""
        locating = Locator.plan(self.old, unknowns, len(photos))
        if not self.new:
            return locating
        steps = effort * (_FIRST_INITIALISER_STEPS + _LAST_INITIALISER_STEPS)
        rounds = self._pairer(run, photos, known, unknowns, effort).rounds_plan
        return together(locating, rounds, {EstimatorTraining.work: steps * ("objects" in unknowns)})

    def _pairer(
        self, run: Run, photos: np.ndarray, known: States, unknowns: list[Unknown], effort: float
    ) -> SelfPairing:
        sought: list[Unknown] = ["objects"] if "objects" in unknowns else []
        rounds = _ROUNDS if sought else ROUNDS[None]
        return SelfPairing(run, self.rig, photos, known, StateSearch(sought), effort, rounds)

    def last_initialisers(
        self, run: Run, translator: TextureTranslator, pairing: Pairing, effort: float
    ) -> Tree:
        """The old ones, of which that for objects learns the finished look of any new ones."""
        weights = {k: v for k, v in self._weights.items() if k == "joints"}
        if tuned := pairing.initialisers.get("objects"):
            steps = max(1, round(effort * _LAST_INITIALISER_STEPS))
            name, source = "last, objects initialiser", Translated(translator)
            weights["objects"] = packed(
                train_initialiser(run, name, translator.rig, "objects", source, steps, tuned)
            )
        elif self.kept and not self.new and (same := self._objects_weights(self.origins)):
            weights["objects"] = same
        return weights

    def _objects_weights(self, origins: list[int | None]) -> Tree | None:
        weights = self._weights.get("objects")
        return weights and for_anchors(weights, origins)

    def _first(
        self, run: Run, photos: np.ndarray, known: States, unknowns: list[Unknown], effort: float
    ) -> Tree:
        states, fits, explained = self._located(photos, known, unknowns)
        surfaces = [part.surface for part in self.rig.objects]
        # Counting as carved keeps a known object's origin from being moved onto its axis.
        carved = np.isin(np.arange(len(surfaces)), self.kept)
        pairing = Pairing(states, surfaces, carved, fits, kept=self.kept)
        if self.new and "objects" in unknowns:
            self._guess_new(run, photos, explained, pairing, effort)
        return {"pairing": pairing.to_tree(), "weights": self._weights}

    def _located(
        self, photos: np.ndarray, known: States, unknowns: list[Unknown]
    ) -> tuple[States, Fits, np.ndarray]:
        """The states with the known things in them, and (N, H, W) where those objects show."""
        rig = replace(self.old.rig, home=self.rig.home)
        sought = [each for each in unknowns if each == "joints" or self.kept]
        for unknown in sought:
            self._weights[unknown] = packed(initialiser_of(self.old, rig, unknown))
        old = TextureTranslator(rig, self.old.appearance, {"initialisers": self._weights})
        locator, renderer = Locator(rig, old, sought), Renderer(rig, photos.shape[2:0:-1])
        origins = [origin for origin in self.origins if origin is not None]
        states, explained = known.copy(), np.zeros(photos.shape[:3], bool)
        fits = Fits(np.zeros(len(photos)), np.zeros(states.present.shape, bool))
        for row, photo in enumerate(counted(photos, "locating", work=Locator.work)):
            given = rig.states(known.joints[row, None], openings=known.openings[row, None])
            given.object_poses[0, origins] = known.object_poses[row, self.kept]
            comparison = locator(photo, given)[0]
            states.joints[row] = comparison.state.joints[0]
            states.object_poses[row, self.kept] = comparison.state.object_poses[0, origins]
            fits.unexplained[row], missing = fit_of(locator.verifier.objective, comparison)
            fits.missing[row, self.kept] = missing[origins]
            in_front = resize(comparison.unexplained * 1.0, renderer.size) > 0.9
            explained[row] = (
                grown(renderer.labels(comparison.state)[0] > len(rig.links)) & ~in_front
            )
        return states, fits, explained

    def _guess_new(
        self, run: Run, photos: np.ndarray, explained: np.ndarray, pairing: Pairing, effort: float
    ) -> None:
        """With the known objects rubbed out of the photos, as if the new ones were alone."""
        rig = _with_objects(self.rig, [self.rig.objects[k] for k in self.new])
        arm = Renderer(rig, photos.shape[2:0:-1]).labels(
            rig.states(pairing.states.joints, openings=pairing.states.openings)
        )
        backdrop = median_backdrop(photos, explained | np.stack([grown(a > 0) for a in arm]))
        alone = photos.copy()
        for photo, mask in zip(alone, explained, strict=True):
            photo[mask] = (backdrop[mask] * exposure(photo, backdrop)).clip(0, 255)
        steps = max(1, round(effort * _FIRST_INITIALISER_STEPS))
        source = Painted(rig, backdrop, random=True, varied=False)
        initialiser = train_initialiser(run, "new objects", rig, "objects", source, steps)
        layouts, agreement = first_layouts(initialiser, alone)
        pairing.states.object_poses[:, self.new] = rig.states(objects=layouts).object_poses
        pairing.agreement = np.ones((len(self.origins),) * 2)
        pairing.agreement[np.ix_(self.new, self.new)] = agreement
        if weights := self._objects_weights(self.origins):
            pairing.initialisers = {"objects": weights}
