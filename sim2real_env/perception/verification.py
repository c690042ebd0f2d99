"""Confidence in an estimate, from drawing it and comparing that with the photo."""

import functools
from collections.abc import Container
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit

from sim2real_env.perception import refine_joints, refine_objects
from sim2real_env.perception.agreement import Agreement, agreement_of
from sim2real_env.perception.landmarks import Landmarks
from sim2real_env.perception.lighting import is_shaded, with_lamp
from sim2real_env.perception.photometric import (
    DAMPING,
    MAX_STEP_PX,
    Comparison,
    PhotometricObjective,
)
from sim2real_env.perception.pose_search import PoseSearch, places_on_others
from sim2real_env.render import Appearance
from sim2real_env.rig import Rig, States
from sim2real_env.rig.light import COLOUR, SHADOW
from sim2real_env.rig.states import is_upright

CONFIDENT = 0.5
"""The confidence from which an estimate is acted on."""

_BLUR = 0.6
_CANDIDATES = 4
_CHANGED = 0.06  # a difference between two frames that is more than noise
_UNUSUAL = 1.1  # a factor on the cost of any pose but upright on the table


@dataclass(frozen=True)
class Limits:
    """Confidence is one half where the weakest measure is at its limit.

    Pixels are those of `PhotometricObjective`.
    """

    pixels: float = 14  # at least this many must show an object
    unexplained: float = 0.22  # see `Agreement` for these five
    support: float = 0.2
    missing: float = 0.03
    correlation: float = 0.6
    pattern: float = 0.3
    bare: float = -0.4  # a link's support, however turned; with less, the photo shows backdrop
    shadow: float = 0.6  # as a share of the other objects'
    step_px: float = 0.7  # how far Gauss-Newton may still want to move a part
    growth_px: float = 0.3  # a thing that looks larger or smaller than drawn is at another height
    nearer_m: float = 0.016  # but only if that puts it this much nearer or farther
    place_m: float = 0.0025  # the standard deviation from noise alone; errors run to four times it
    joints_rad: float = 0.1  # that of all joints but the last, as a norm
    tint: float = 0.65  # the log ratio of two channels' gains; tungsten against daylight is 0.5
    rival_cost: float = 1.07  # a pose elsewhere must fit worse by at least this factor


LIMITS = Limits()


@dataclass(frozen=True, eq=False)
class Search:
    """The last time that other poses of an object were tried."""

    target: np.ndarray  # the photo
    lead: float  # the log ratio of the next best pose's cost to the best one's


@dataclass(frozen=True, eq=False)
class Verified:
    state: States
    margins: dict[str, np.ndarray]  # by measure: how far inside its limit, for each object or link
    comparison: Comparison
    growth_px: np.ndarray | float = 0.0  # how much larger each object looks than it is drawn
    searches: dict[int, Search] = field(default_factory=dict)  # by object

    @property
    def confidence(self) -> np.ndarray:
        return expit(3 * np.min(list(self.margins.values()), axis=0))


def _appearance_margins(agreement: Agreement, parts: slice) -> dict[str, np.ndarray]:
    """In units such that a clean sighting has about 1 or more."""
    return {
        "unexplained": (LIMITS.unexplained - agreement.unexplained[parts]) / 0.12,
        "support": (agreement.support[parts] - LIMITS.support) / 0.2,
        "correlation": (agreement.correlation[parts] - LIMITS.correlation) / 0.15,
        "pattern": (agreement.pattern[parts] - LIMITS.pattern) / 0.2,
    }


def _tint_margin(comparison: Comparison) -> float:
    return 4 * (1 - float(np.ptp(comparison.state.lights[0, COLOUR])) / LIMITS.tint)


def _shadow_margins(shadows: np.ndarray) -> np.ndarray:
    """Another light can take every shadow away, so each is held against the others."""
    drawn = shadows[np.isfinite(shadows)]
    usual = min(1.0, float(np.median(drawn))) if len(drawn) > 2 else 0.0
    return (
        np.nan_to_num((shadows - LIMITS.shadow * usual) / 0.2, nan=np.inf)
        if usual > 0.7
        else np.full(len(shadows), np.inf)
    )


def _covariance(hessian: np.ndarray, comparison: Comparison) -> np.ndarray:
    """Of the unknowns. Neighbouring pixels err alike, so several count as one."""
    near = comparison.costs[comparison.drawing.owners > 0]
    variance = 3 * float(np.median(near)) if near.size else 1.0
    return max(variance, 1e-4) * np.linalg.inv(hessian + 1e-4 * np.eye(hessian.shape[-1]))


class Verifier:
    """Improves a first guess by render-and-compare, and says how well the photo bears it out."""

    def __init__(self, rig: Rig, appearance: Appearance) -> None:
        self.rig, self.objective = rig, PhotometricObjective(rig, appearance)
        self.landmarks = Landmarks(appearance.backdrop)
        self._search = functools.cache(functools.partial(PoseSearch, self.objective))

    def judge_objects(self, comparison: Comparison) -> Verified:
        """The state comes back one Gauss-Newton step further on."""
        objective, state = self.objective, comparison.state
        equations = refine_objects.object_equations(objective, comparison, _BLUR)
        of_pose = refine_objects.pose_only(equations)
        steps = of_pose.step(DAMPING, MAX_STEP_PX)
        units = refine_objects.step_units(objective, state.object_poses[0])
        spread_m = units[:, 0] * np.sqrt(
            np.einsum("kii->k", _covariance(of_pose.hessian, comparison)[:, :2, :2])
        )
        growth_px = refine_objects.growth_px(equations)
        # A pixel of growth is as if the object had come this much nearer.
        nearer_m = units[:, -1] * units[:, 0] * objective.camera.focal_px
        most_px = np.maximum(LIMITS.growth_px, LIMITS.nearer_m / nearer_m)
        most_px *= np.where(
            (growth_px < 0) & is_upright(state.object_poses[0]), 1.5, 1
        )  # none sinks
        # Where its size alone shows that it is not in the air, a missing shadow is the light's
        # doing.
        grounded = 2 * (1 - (growth_px + LIMITS.growth_px) * nearer_m / (1.5 * LIMITS.nearer_m))
        most_missing = LIMITS.missing * (1 + 3 * state.lights[0, SHADOW])  # a hard lamp hides sides
        agreement, objects = agreement_of(objective, comparison), slice(len(self.rig.links), None)
        margins = _appearance_margins(agreement, objects) | {
            "missing": 2 * (1 - agreement.missing[objects] / most_missing),
            "pixels": 2 * (agreement.pixels[objects] / LIMITS.pixels - 1),
            "step": 2 * (1 - np.linalg.norm(steps[:, :2], axis=1) / LIMITS.step_px),
            "growth": 2 * (1 - np.abs(growth_px) / most_px),
            "shadow": np.maximum(_shadow_margins(agreement.shadow[objects]), grounded),
            "tint": np.full(len(steps), _tint_margin(comparison)),
            "place": 2 * (1 - spread_m / LIMITS.place_m),
        }
        return Verified(
            refine_objects.stepped(objective, state, steps), margins, comparison, growth_px
        )

    def judge_links(self, comparison: Comparison) -> dict[str, np.ndarray]:
        """Each link's margins, which are infinite where too little of it shows to tell."""
        agreement, links = agreement_of(self.objective, comparison), slice(len(self.rig.links))
        shown = agreement.pixels[links] >= 2 * LIMITS.pixels
        # A round flange hides the last joint, so its pattern may well be drawn turned.
        before_last = self.rig.part_bodies[links] < len(self.rig.arm)
        return {
            name: np.where(shown & (before_last | (name == "unexplained")), margin, np.inf)
            for name, margin in _appearance_margins(agreement, links).items()
        } | {"there": np.where(shown, (agreement.support[links] - LIMITS.bare) / 0.2, np.inf)}

    def judge_joints(self, comparison: Comparison) -> Verified:
        """Each margin is that of the worst link."""
        objective, state = self.objective, comparison.state
        modes = refine_joints.motion_modes(objective, state.joints[0])
        equations = refine_joints.joint_equations(objective, comparison, modes, _BLUR)
        step = equations.step(DAMPING, MAX_STEP_PX) @ modes
        covariance = modes.T @ _covariance(equations.hessian, comparison) @ modes
        # A wrist too small to be judged fits as well in other poses, however sharp this minimum is.
        wrist = np.flatnonzero(self.rig.part_bodies[: len(self.rig.links)] >= len(self.rig.arm) - 1)
        wrist_px = np.isin(comparison.drawing.labels, wrist + 1).sum()
        margins = {name: each.min() for name, each in self.judge_links(comparison).items()} | {
            "wrist": np.array(2 * (wrist_px / (2 * LIMITS.pixels) - 1)),
            "tint": np.array(_tint_margin(comparison)),
            "joints": 2 * (1 - np.sqrt(np.diag(covariance)[:-1].sum()) / LIMITS.joints_rad),
            "step": 2 * (1 - np.linalg.norm(step[:-1]) / LIMITS.joints_rad),
        }
        return Verified(refine_joints.stepped(objective, state, step), margins, comparison)

    def joints(self, photo: np.ndarray, guess: States) -> Verified:
        comparison = self.objective.compare(self.objective.target(photo), guess)
        found = self.judge_joints(
            refine_joints.refine_joints(self.objective, comparison, (0.7,) * 2)
        )
        if found.confidence < CONFIDENT:
            comparison = refine_joints.scan_joints(self.objective, found.comparison)
            comparison = refine_joints.refine_joints(
                self.objective, comparison, (1.5, 1.0, 0.7, 0.7)
            )
            found = self.judge_joints(comparison)
        return found

    def objects(
        self,
        photo: np.ndarray,
        guess: States,
        sighted: list[np.ndarray],
        earlier: Verified | None = None,
    ) -> Verified:
        """`guess` has the objects upright. One that fails is sought every way up, with its centroid
        near the (P, 2) places that `sighted` has for it, as shares of the image's size.

        An object that looks as it did in an `earlier` frame is checked, but not sought again.
        """
        target, guess = self.objective.target(photo), guess.copy()
        settled = {} if earlier is None else self._unchanged(earlier, target)
        if earlier is not None and settled:
            guess.object_poses[0, list(settled)] = earlier.state.object_poses[0, list(settled)]
            guess.lights[:] = earlier.state.lights
        found = self._refined(target, guess, (0.8,))
        open_ = [k for k, places in enumerate(sighted) if len(places) and k not in settled]
        if (found.confidence[open_] < CONFIDENT).any() and is_shaded(found.comparison):
            lit = with_lamp(self.objective, found.comparison)
            found = self.judge_objects(refine_objects.refine_objects(self.objective, lit, (0.8,)))
        rivals = self._rivals(found, {k: sighted[k] for k in open_}, settled)
        found, leads = self._best_of(found, rivals) if rivals else (found, {})
        done = {*open_, *np.flatnonzero(found.confidence >= CONFIDENT).tolist()}
        searches = {k: Search(target, leads.get(k, np.inf)) for k in done} | settled
        lead = np.array(
            [searches[k].lead if k in searches else np.inf for k in range(len(sighted))]
        )
        margins = found.margins | {"rival": lead / np.log(LIMITS.rival_cost) - 1}
        return replace(found, margins=margins, searches=searches)

    def _unchanged(self, earlier: Verified, target: np.ndarray) -> dict[int, Search]:
        """The searches that would come out the same today."""
        masks = refine_objects.masks_of(self.rig, earlier.comparison.drawing.owners)
        return {
            k: search
            for k, search in earlier.searches.items()
            if masks[k].any()
            and (np.abs(target[masks[k]] - search.target[masks[k]]) > _CHANGED).mean() < 0.01
        }

    def _refined(self, target: np.ndarray, state: States, blurs: tuple[float, ...]) -> Verified:
        start = self.objective.compare(target, state)
        return self.judge_objects(refine_objects.refine_objects(self.objective, start, blurs))

    def _rivals(
        self, found: Verified, sighted: dict[int, np.ndarray], settled: Container[int]
    ) -> dict[int, np.ndarray]:
        """Other (C, 4, 4) poses to try, for each object that has any."""
        objective, state, rivals = self.objective, found.state, {}
        sure = found.confidence >= CONFIDENT
        centroids = refine_objects.centroids_of(self.rig, state.object_poses[0])
        for k in (k for k in np.flatnonzero(sure).tolist() if k not in settled):
            # On a low thing, it looks much as it would behind it.
            for place in places_on_others(self.rig, state, k, centroids[k])[:1]:
                rivals[k] = state.object_poses[:, k].copy()
                rivals[k][0, :3, 3] += place - centroids[k]
        if doubtful := [k for k in sighted if not sure[k]]:
            rest = state.copy()
            rest.object_poses[0, doubtful] = np.nan
            # What failed may still be there, and may hold another up.
            without = replace(objective.compare(found.comparison.target, rest), state=state)
            for k in doubtful:
                rivals[k] = self._search(k)(
                    without, sighted[k] * objective.camera.size - 0.5, _CANDIDATES
                )
        return rivals

    def _best_of(
        self, first: Verified, rivals: dict[int, np.ndarray]
    ) -> tuple[Verified, dict[int, float]]:
        """Each object at its best pose, and the lead of each that had rivals."""
        objective, target, trials = self.objective, first.comparison.target, [first.comparison]
        count = max(map(len, rivals.values()))
        for turn in range(count):
            state = first.state.copy()
            for k, poses in rivals.items():
                state.object_poses[0, k] = (
                    poses[turn] if turn < len(poses) else state.object_poses[0, k]
                )
            start = objective.compare(target, state)
            trials.append(refine_objects.refine_objects(objective, start, (1.0, 0.7)[-count:]))
        best, leads = first.state.copy(), {}
        for k in rivals:
            label = len(self.rig.links) + 1 + k
            region = np.any([each.drawing.owners == label for each in trials], axis=0)
            poses = np.stack([each.state.object_poses[0, k] for each in trials])
            costs = np.array([each.costs[region].sum() + 1e-9 for each in trials])
            costs *= np.where(is_upright(poses), 1, _UNUSUAL) + 1e9 * np.isnan(poses[:, 0, 3])
            if costs.argmin():
                best.object_poses[0, k] = poses[costs.argmin()]
            apart_m = np.linalg.norm((poses - poses[costs.argmin()])[:, :3, 3], axis=1)
            leads[k] = np.log(costs[apart_m > 4 * LIMITS.place_m].min(initial=np.inf) / costs.min())
        unchanged = np.array_equal(best.object_poses, first.state.object_poses, equal_nan=True)
        found = first if unchanged else self._refined(target, best, (_BLUR,))
        return found, leads
