"""Self-pairing: find each photo's state by inverse rendering, fit to those pairs, and repeat."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
from tqdm import tqdm

from sim2real_env.errors import Sim2RealError
from sim2real_env.fitting.identity import first_layouts, settle_twins, twins_of
from sim2real_env.fitting.yaw import align_yaws, symmetries
from sim2real_env.perception.coarse_to_fine import CoarseToFine
from sim2real_env.perception.frame_sources import FrameSource, Painted, Translated
from sim2real_env.perception.initialiser import packed, train_initialiser
from sim2real_env.perception.locating import guess, settle
from sim2real_env.perception.photometric import PhotometricObjective, plainly_wrong
from sim2real_env.perception.refine_objects import evidence, fit_sizes
from sim2real_env.render import Appearance, Lamp, Renderer
from sim2real_env.rig import Rig, States
from sim2real_env.rig.states import Unknown, transform, upright_poses
from sim2real_env.stored import Tree
from sim2real_env.training import Run, weights_of
from sim2real_env.translate import TextureTranslator
from sim2real_env.translate.backdrop import grown, median_backdrop, spread
from sim2real_env.translate.lamp import find_lamp
from sim2real_env.translate.paired import PairedFit
from sim2real_env.translate.showcase import part_colours, showcase

_ROUND_TEXTURE_SIZE = 128
_MAX_RESCALE = 0.1


@dataclass(frozen=True)
class Round:
    """Fit textures to the best-fitting photos, then move every photo's state to suit them."""

    fit_steps: int
    keep: float = 0.85  # the share of photos to fit on
    initialiser_steps: int = (
        0  # if any, the initialiser learns the new appearance and guesses again
    )
    new_lamp: bool = False
    align: bool = False  # agree on objects' yaws afterwards
    scan: bool = True  # try distant states too, not only the slope downhill


_FIRST_INITIALISER_STEPS = {"objects": 700, "joints": 1800}
_ROUNDS = {
    "objects": (
        Round(120, 1.0, new_lamp=True, align=True, scan=False),
        Round(250, initialiser_steps=500, new_lamp=True, align=True),
        Round(300, align=True, scan=False),
        Round(300, 0.95, align=True, scan=False),
        Round(400, 0.95),
        Round(300, 0.95, scan=False),
    ),
    "joints": (
        Round(150, 1.0, new_lamp=True, align=True),
        Round(250, 0.7, initialiser_steps=700),
        Round(300, 0.8, new_lamp=True, align=True),
        Round(400, initialiser_steps=700, align=True),
        Round(400, 0.95),
    ),
}
_LAST_INITIALISER_STEPS = 400


@dataclass
class Pairing:
    """What is believed of the photos so far."""

    states: States
    scales: np.ndarray  # (K, 3) each object's true size over its mesh's, along each axis
    unexplained: np.ndarray  # (N,) the share of each photo that its fake gets plainly wrong
    missing: np.ndarray  # (N, K) true where a photo does not bear an object out
    lamp: Lamp | None = None
    initialisers: dict[str, Tree] = field(default_factory=dict)
    agreement: np.ndarray | None = None  # see `first_layouts`; None once identities are settled

    def to_tree(self) -> Tree:
        return vars(self) | {"states": vars(self.states), "lamp": self.lamp and vars(self.lamp)}

    @classmethod
    def from_tree(cls, tree: Tree) -> "Pairing":
        lamp = tree["lamp"] and Lamp(**tree["lamp"])
        pieces: Tree = {"states": States(**tree["states"]), "lamp": lamp}
        return cls(**tree | pieces)


def rescaled(rig: Rig, scales: np.ndarray) -> Rig:
    factors = np.vstack([np.ones((len(rig.links), 3)), scales])
    return rig.with_surfaces([p.surface.scaled(f) for p, f in zip(rig.parts, factors, strict=True)])


def recentred(rig: Rig, states: States) -> tuple[Rig, States]:
    """Put each symmetric object's origin on its axis, without moving the object.

    Photos cannot show which of its equal sides an off-axis origin lies towards, so any other place
    would be a guess, and on average a worse one.
    """
    shifts = np.array(
        [part.centroid * [1, 1, 0] * (symmetries(part) is not None) for part in rig.objects]
    )
    objects = states.planar.copy()
    objects[..., :2] = transform(upright_poses(objects), shifts)[..., :2]
    moved = [part.surface.shifted(-shift) for part, shift in zip(rig.objects, shifts, strict=True)]
    return rig.with_surfaces([link.surface for link in rig.links] + moved), rig.states(
        states.joints, objects
    )


def _each(photos: np.ndarray, doing: str) -> Iterable[tuple[int, np.ndarray]]:
    return enumerate(tqdm(photos, doing, disable=None, leave=False))


class SelfPairing:
    """`unknowns` name what is unknown; `known` holds the rest. `effort` scales every step count."""

    def __init__(
        self,
        run: Run,
        rig: Rig,
        photos: np.ndarray,
        known: States,
        unknowns: list[Unknown],
        effort: float,
    ) -> None:
        self._run, self._rig, self._photos, self._known = run, rig, photos, known
        self._unknowns, self._effort = unknowns, effort

    def pair(self) -> Pairing:
        pairing = self._stage("first guesses", self._first_guesses)
        for index, plan in enumerate(_ROUNDS[self._unknowns[0]]):
            name = f"round {index + 1}"
            if index:  # rounds after the first depend on the hints, which may have changed since
                name += (
                    f" ({self._run.seed_for(str([part.colour for part in self._rig.objects])):x})"
                )
            pairing = self._stage(name, self._round, name, plan, pairing)
            if pairing.agreement is not None:
                pairing = self._identified(pairing)
        return pairing

    def last_initialisers(self, translator: TextureTranslator, pairing: Pairing) -> Tree:
        """Initialisers tuned to the finished appearance, for `locate` and `track` to start from."""
        initialisers = self._initialisers(
            "last", translator.rig, Translated(translator), _LAST_INITIALISER_STEPS, pairing
        )
        return {unknown: packed(initialiser) for unknown, initialiser in initialisers.items()}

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
                self._steps(steps or _FIRST_INITIALISER_STEPS[unknown]),
                pairing.initialisers.get(unknown),
            )
            for unknown in self._unknowns
        }

    def _first_guesses(self) -> Pairing:
        """From initialisers that have seen only random paint over the median photo."""
        rig, photos, count = self._rig, self._photos, len(self._photos)
        pairing = Pairing(
            self._known.copy(),
            np.ones((len(rig.objects), 3)),
            np.zeros(count),
            np.zeros((count, len(rig.objects)), bool),
        )
        some = spread(count, 61)
        # A state that is not known is at home or absent; either way the base is where it is drawn.
        labels = Renderer(rig, photos.shape[2:0:-1]).labels(self._known[some])
        if "joints" in self._unknowns:
            labels *= rig.part_bodies[labels.astype(int) - 1] < 2
        backdrop = median_backdrop(photos[some], np.stack([grown(each > 0) for each in labels]))
        initialisers = self._initialisers(
            "first", rig, Painted(rig, backdrop, random=True), None, pairing
        )
        if "joints" in initialisers:
            pairing.states.joints[:] = [
                guess(initialisers["joints"], photo).joints[0] for photo in photos
            ]
        if "objects" in initialisers:
            layouts, pairing.agreement = first_layouts(initialisers["objects"], photos)
            pairing.states = rig.states(pairing.states.joints, layouts)
        pairing.initialisers = {
            unknown: weights_of(initialiser) for unknown, initialiser in initialisers.items()
        }
        return pairing

    def _appearance(self, name: str, plan: Round, pairing: Pairing) -> tuple[Rig, Appearance]:
        rig = rescaled(self._rig, pairing.scales)
        best = np.sort(
            pairing.unexplained.argsort()[: max(1, round(plan.keep * len(self._photos)))]
        )
        photos, states = self._photos[best], pairing.states[best]
        if plan.new_lamp or pairing.lamp is None:
            pairing.lamp = find_lamp(rig, photos, states)
        job = PairedFit(rig, photos, states, pairing.lamp, self._run.seed)
        self._run.train(f"{name}, textures", job, self._steps(plan.fit_steps))
        return rig, job.appearance(_ROUND_TEXTURE_SIZE)

    def _round(self, name: str, plan: Round, pairing: Pairing) -> Pairing:
        rig, appearance = self._appearance(name, plan, pairing)
        objective, initialisers = (
            PhotometricObjective(rig, appearance),
            dict[Unknown, CoarseToFine | None].fromkeys(self._unknowns),
        )
        if plan.initialiser_steps:
            source = Translated(TextureTranslator(rig, appearance, {}))
            tuned = self._initialisers(name, rig, source, plan.initialiser_steps, pairing)
            pairing.initialisers = {
                unknown: weights_of(initialiser) for unknown, initialiser in tuned.items()
            }
            initialisers.update(tuned)
        settled = [
            settle(objective, photo, pairing.states[i], initialisers, plan.scan)
            for i, photo in _each(self._photos, f"{name}, locating")
        ]
        pairing.states = States.concatenate(settled)
        pairing.unexplained, pairing.missing = _judge(objective, self._photos, pairing.states)
        if "objects" in self._unknowns:
            if pairing.agreement is None:  # a mesh of slightly the wrong size biases its place
                best = pairing.unexplained.argsort()[: min(60, 3 * len(self._photos) // 4)]
                sizes = fit_sizes(
                    objective, self._photos[best], pairing.states[best], pairing.scales
                )
                pairing.scales = sizes.clip(1 - _MAX_RESCALE, 1 + _MAX_RESCALE)
            if plan.align:
                pairing.states = align_yaws(rig, appearance, self._photos, pairing.states)
        return pairing

    def _identified(self, pairing: Pairing) -> Pairing:
        """Name objects of one shape by the rig's colour hints, or stop and ask for one."""
        assert pairing.agreement is not None
        groups, pairing.agreement = twins_of(self._rig, pairing.agreement), None
        if not groups:
            return pairing
        rig, appearance = self._appearance("twins", Round(200), pairing)
        colours = part_colours(rig, appearance, pairing.states)[len(rig.links) :]
        for twins in groups:
            order = settle_twins(rig, twins, colours)
            if order is None:
                shown = self._run.show(
                    showcase(rig, appearance, [len(rig.links) + k for k in twins])
                )
                names = [rig.objects[k].name for k in twins]
                found = ["#" + bytes((255 * colours[k]).astype(np.uint8)).hex() for k in twins]
                raise Sim2RealError(
                    f"Shape cannot tell {' from '.join(map(repr, names))}. In the photos they are "
                    f"{' and '.join(found)} on average{f', as shown in {shown}' if shown else ''}. "
                    f"Say in the rig which is which, such as `colour: '{found[0]}'` or `colour: "
                    f"red` under {names[0]!r}; all but one of them need a hint that tells them "
                    "apart. Then run the same command again, and it carries on from here. If the "
                    "shapes do differ, they are too small in the photos: move the camera closer."
                )
            pairing.states.object_poses[:, twins] = pairing.states.object_poses[:, order]
            pairing.scales[twins] = 1
        return pairing


def _judge(
    objective: PhotometricObjective, photos: np.ndarray, states: States
) -> tuple[np.ndarray, np.ndarray]:
    """Each photo's unexplained share, and the (N, K) objects that it lacks."""
    shares, missing = [], []
    for photo, poses in zip(photos, objective.rig.poses(states), strict=True):
        target, drawing = objective.target(photo), objective.draw(poses)
        shares.append(plainly_wrong(target, drawing).mean())
        missing.append(evidence(objective, target, drawing) < 0)
    return np.array(shares), np.array(missing)
