"""What held-out photos say of a rig, a translator and a policy."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes

from sim2real_env.perception.arm_outline import ArmOffset, arm_offset
from sim2real_env.perception.foreground import MIN_CLEAR, foreground, share_clear
from sim2real_env.perception.locating import Locator, lacks_openings, unknowns_of
from sim2real_env.perception.verification import CONFIDENT
from sim2real_env.policies import Policy
from sim2real_env.policies.scoring import errors_against
from sim2real_env.progress import ITEM, Plan, counted, together
from sim2real_env.real.feed import is_blank
from sim2real_env.render import Renderer
from sim2real_env.rig import Rig, States, StateTable
from sim2real_env.rig.states import Unknown
from sim2real_env.translate import TextureTranslator
from sim2real_env.translate.backdrop import spread

_SAME_PLACE_M, _SAME_POSE_RAD = 0.005, 0.1


@dataclass(frozen=True, eq=False)
class PolicyScore:
    unknown: Unknown
    errors: np.ndarray  # (N, K) mm an object, or (N, J) degrees a joint; NaN without a reference
    confident: np.ndarray  # (N, K) or (N,)
    against_truth: bool  # else against render-and-compare, which shares the rig's mistakes
    checks_itself: bool  # whether it draws its estimates and compares them with the photo

    @property
    def acted_on(self) -> np.ndarray:
        """The errors of the estimates that would have moved the arm. For an arm these leave out the
        last joint, which a round flange hides."""
        of_objects = self.unknown == "objects"
        errors = self.errors if of_objects else np.linalg.norm(self.errors[:, :-1], axis=1)
        return errors[self.confident & np.isfinite(errors)]

    @property
    def declined(self) -> float:
        known_absent = self.against_truth and self.unknown == "objects"
        present = np.isfinite(self.errors) if known_absent else np.ones_like(self.confident)
        return float(1 - self.confident[present].mean()) if present.any() else 1.0


@dataclass(frozen=True, eq=False)
class Evidence:
    """Of N photos."""

    states: States
    residuals: np.ndarray  # (N,)
    blank: np.ndarray  # (N,) bool
    moved: np.ndarray | None  # (N,) bool: the backdrop is elsewhere. None if it has no landmarks
    fitted_on: np.ndarray  # (N,) bool: it shows the state of a photo that was fitted on
    repeated: np.ndarray  # (N,) bool: it shows the state of an earlier one of these
    arm_matches: np.ndarray  # (N,) bool: most links that show are as they are drawn
    found: np.ndarray  # (N, K) bool
    outline_errors: np.ndarray  # (K,) the median share of an object that is drawn wrongly, or NaN
    arm_offset: ArmOffset | None
    score: PolicyScore | None = None

    @property
    def new(self) -> np.ndarray:
        return ~(self.fitted_on | self.repeated)


def _same(rig: Rig, a: States, b: States) -> np.ndarray:
    """(A, B) which states are alike in what a photo has to give. A copy of a photo, however it was
    saved, and a second photo of the same layout, are no new evidence."""
    if not rig.objects:
        return (np.abs(a.joints[:, None] - b.joints)[..., :-1] < _SAME_POSE_RAD).all(-1)
    distances = np.linalg.norm(a.positions[:, None, :, None] - b.positions[:, None], axis=-1)
    alike = np.eye(len(rig.objects), dtype=bool)
    for group in rig.assets:
        alike[np.ix_(group, group)] = True
    near = ((distances < _SAME_PLACE_M) & alike).any(-1).sum(-1)
    same = near > a.present.sum(1, keepdims=True) / 2  # the fit may have misplaced one
    return same if rig.parked else same & _same(replace(rig, parts=rig.links), a, b)


def _outline_errors(
    rig: Rig, labels: np.ndarray, opacity: np.ndarray, clear: np.ndarray
) -> np.ndarray:
    """(K,) the backdrop within each drawn object plus the thing beside it, over its area.

    A pixel either side of the outline is let off. NaN where it is too small or pale to tell.
    """
    errors, small, large = (
        np.full(len(rig.objects), np.nan),
        np.ones((3, 3), np.uint8),
        np.ones((9, 9), np.uint8),
    )
    # Closing would join a noisy photo's specks into lumps, so they go first.
    despeckled = cv2.medianBlur((opacity > 0.5).astype(np.uint8), 3)
    solid = cv2.morphologyEx(despeckled, cv2.MORPH_CLOSE, small) > 0
    solid = cv2.morphologyEx(solid.astype(np.uint8), cv2.MORPH_OPEN, small) > 0
    solid = binary_fill_holes(solid)  # a patch of the table's colour is no error of outline
    for k in range(len(rig.objects)):
        own = (labels == len(rig.links) + 1 + k).astype(np.uint8)
        if own.sum() > 60 and share_clear(own, clear) >= MIN_CLEAR:
            others = cv2.dilate(((labels > 0) & (own == 0)).astype(np.uint8), large)
            beside = cv2.dilate(own, large) > np.maximum(cv2.dilate(own, small), others)
            below = (own.cumsum(0) > 0) & (own == 0)  # where its shadow and reflection lie
            beside &= ~below
            errors[k] = ((cv2.erode(own, small) > solid).sum() + (beside & solid).sum()) / own.sum()
    return errors


def _unknowns(rig: Rig, table: StateTable | None) -> list[Unknown]:
    return unknowns_of(rig, table and replace(table, has_objects=False))


def gathering_plan(
    rig: Rig, translator: TextureTranslator, photos: int, table: StateTable | None, scores: bool
) -> Plan:
    return together(
        Locator.plan(translator, _unknowns(rig, table), photos), {ITEM: photos * scores}
    )


def gather(
    rig: Rig,
    translator: TextureTranslator,
    names: list[str],
    photos: np.ndarray,
    table: StateTable | None,
    policy: Policy | None,
) -> Evidence:
    """What the table gives of the objects is kept aside, as the truth to score against."""
    given = rig.states()[[0] * len(names)] if table is None else table.states[table.rows_for(names)]
    known = rig.states(given.joints, openings=given.openings)
    locator = Locator(rig, translator, _unknowns(rig, table), lacks_openings(rig, table))
    verifier, renderer, rows = locator.verifier, Renderer(rig, translator.size), []
    for row, photo in enumerate(counted(photos, "judging", work=Locator.work)):
        comparison, confidences = locator(photo, known[row])
        labels = renderer.labels(comparison.state)[0]
        margins = np.min(list(verifier.judge_links(comparison).values()), axis=0)
        judged = margins[np.isfinite(margins)]
        arm_matches = (judged < 0).sum() <= len(judged) / 2 and confidences.get(
            "joints", 1
        ) >= CONFIDENT
        errors = _outline_errors(
            rig, labels, *foreground(verifier.objective, comparison, photo, labels)
        )
        rows.append((comparison.state, comparison.residual, arm_matches, errors))
    each_state, residuals, matches, each_error = zip(*rows, strict=True)
    states, errors = States.concatenate(each_state), np.ma.masked_invalid(np.array(each_error))
    fitted_on = np.max(_same(rig, states, States(**translator.record["states"])), axis=1)
    some = spread(len(photos), 20)
    evidence = Evidence(
        states,
        np.array(residuals),
        np.array([is_blank(photo) for photo in photos]),
        np.array([verifier.landmarks.moved(p) for p in photos])
        if verifier.landmarks.can_tell
        else None,
        fitted_on,
        np.tril(_same(rig, states, states), -1).any(1) & ~fitted_on,
        np.array(matches),
        states.present,
        np.where(errors.count(0) > len(photos) / 3, np.ma.median(errors, 0).filled(np.nan), np.nan)
        if rig.objects
        else np.zeros(0),
        arm_offset(rig, photos[some], states[some]),
    )
    if policy is None:
        return evidence
    used = np.flatnonzero(evidence.new if evidence.new.any() else ~evidence.repeated).tolist()
    estimates = {
        names[row]: policy.estimate(photos[row], states.joints[row], states.openings[row])
        for row in counted(used, "scoring the policy")
    }
    true = table is not None and (
        table.has_objects if policy.unknown == "objects" else table.has_joints
    )
    reference = table if table and true else StateTable(names, states, True, True)
    confident = np.stack([each.confidence >= CONFIDENT for each in estimates.values()])
    errors = errors_against(policy, estimates, reference)
    return replace(
        evidence,
        score=PolicyScore(
            policy.unknown, errors, confident, true, policy.estimator.appearance is not None
        ),
    )
