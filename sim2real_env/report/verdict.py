"""From the evidence to a plain verdict, with the remedy for each fault."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sim2real_env.report.evidence import Evidence, PolicyScore
from sim2real_env.rig import Rig
from sim2real_env.stored import Tree

MIN_HELD_OUT = 10
LIMITS = {"objects": (10.0, "mm"), "joints": (15.0, "°")}
_MAX_REFUSED = 0.15  # of the photos, by `deploy`'s checks; and of the estimates, by the policy
_MAX_SET_ASIDE = 0.2
_MIN_FOUND = 0.5
_MAX_OUTLINE_ERROR = 0.09


@dataclass(frozen=True)
class Verdict:
    ready: bool
    headline: str
    reasons: list[str]
    unchecked: list[str]  # what the photos could not show


def _view_faults(evidence: Evidence) -> Iterator[str]:
    """What `deploy` would hold the arm for. Any other fault may only follow from these."""
    if evidence.blank.mean() > _MAX_REFUSED:
        yield (
            f"{evidence.blank.mean():.0%} of the photos are black or blank. Check the lens cap "
            "and the light."
        )
    elif evidence.moved is not None and evidence.moved.mean() > _MAX_REFUSED:
        yield (
            f"In {evidence.moved.mean():.0%} of the photos the camera has moved since fitting, or "
            "its view is blocked. Fix it firmly, and run `sim2real realign` on the translator and "
            "the policy."
        )


def _cell_faults(rig: Rig, record: Tree, evidence: Evidence) -> Iterator[str]:
    if fault := evidence.arm_offset and evidence.arm_offset.fault:
        yield fault
    if evidence.arm_matches.mean() < _MIN_FOUND:
        yield (
            f"The arm does not look as it is drawn in {1 - evidence.arm_matches.mean():.0%} of the "
            "photos. Check that the joint log is theirs or, without one, that the arm was at home "
            "or within its range."
        )
    for part, found, error in zip(
        rig.objects, evidence.found.mean(0), evidence.outline_errors, strict=True
    ):
        if found < _MIN_FOUND:
            yield (
                f"{part.name!r} was found in {found:.0%} of the photos. If it is not in the cell, "
                "take it out of the rig. Otherwise check its size there, and fit again on "
                "photos that show it."
            )
        elif error > _MAX_OUTLINE_ERROR:
            yield (
                f"The outline of {part.name!r} is wrong by {error:.0%} of its area, so its shape "
                "is wrong or it is taken for another object. Look at its picture, give it a "
                "`colour` if need be, and fit again on photos that show all its sides."
            )
    if (set_aside := len(record["set_aside"]) / len(record["photos"])) > _MAX_SET_ASIDE:
        yield (
            f"{set_aside:.0%} of the training photos were set aside. Retake them, or mend the rig."
        )


def _accuracy(score: PolicyScore) -> tuple[bool, str]:
    limit, unit = LIMITS[score.unknown]
    worst = float(np.percentile(score.acted_on, 95)) if len(score.acted_on) else 0.0
    said = (
        f"95% of the policy's confident estimates are within {worst:.1f} {unit}; the limit is "
        f"{limit:.0f} {unit}."
    )
    return worst <= limit, said


def _policy_faults(score: PolicyScore) -> Iterator[str]:
    if score.declined > _MAX_REFUSED:
        yield (
            f"The policy would decline to move {score.declined:.0%} of the time. Train it on this "
            "translator, for longer, or fit on more photos."
        )
    accurate, said = _accuracy(score)
    if not accurate:
        measured = (
            "Check the camera's pose and the measured states"
            if score.against_truth
            else "Train it on this translator"
        )
        yield f"{said} {measured}; or else take more photos, or train for longer."


def _unchecked(rig: Rig, record: Tree, evidence: Evidence) -> Iterator[str]:
    if evidence.moved is None:
        yield (
            "Whether the camera moves, as the backdrop has no landmarks. Stick some tape on "
            "the table."
        )
    score, offset = evidence.score, evidence.arm_offset
    if not (score and score.against_truth):
        if offset is None or not offset.is_clear:
            yield (
                "The camera's pose, as the arm's outline does not show. Measure a few true "
                "states, and give them as --states."
            )
        else:
            yield (
                "Positions against a ruler. Errors are against render-and-compare; measured "
                "states in --states would be independent."
            )
    if pale := [
        part.name
        for part, error, found in zip(
            rig.objects, evidence.outline_errors, evidence.found.mean(0), strict=True
        )
        if np.isnan(error) and found >= _MIN_FOUND
    ]:
        yield f"The outline of {', '.join(pale)}: too small, or too like the backdrop."
    if unseen := [
        link.name
        for link, seen in zip(rig.links, record["coverage"], strict=False)
        if not (seen == 2).any()
    ]:
        yield (
            f"How {', '.join(unseen)} look: no photo that was fitted on shows them. If they come "
            "into view, the policy may decline more. `capture --arm` photographs them."
        )
    if score and not score.checks_itself:
        yield (
            "The policy does not check its estimates by drawing them. Train it again with this "
            "translator."
        )


def judge(rig: Rig, record: Tree, evidence: Evidence) -> Verdict:
    score, unchecked = evidence.score, list(_unchecked(rig, record, evidence))
    faults = list(_view_faults(evidence)) or list(_cell_faults(rig, record, evidence))
    if faults := faults or list(_policy_faults(score) if score else []):
        return Verdict(False, "Not ready: do not deploy.", faults, unchecked)
    if (new := int(evidence.new.sum())) < MIN_HELD_OUT:
        reason = (
            f"{new} of these photos are new, and {MIN_HELD_OUT} are needed: "
            f"{evidence.fitted_on.sum()} "
            f"show what a training photo shows, and {evidence.repeated.sum()} repeat another. "
            "Move everything between photos."
        )
        return Verdict(False, "Not known: take new photos to judge on.", [reason], unchecked)
    if score is None:
        return Verdict(
            False,
            "The translator is good: train a policy.",
            ["Then report again, with --policy."],
            unchecked,
        )
    return Verdict(
        True, "Ready: deploy it, first without a real arm.", [_accuracy(score)[1]], unchecked
    )
