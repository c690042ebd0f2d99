"""From measurements to a plain verdict."""

from dataclasses import dataclass

import numpy as np

MIN_HELD_OUT = 10
_MAX_UNEXPLAINED = 0.25  # of the pixels that show a part
_MAX_SET_ASIDE = 0.2
_MAX_DECLINED = 0.15
LIMITS = {"reach": (10.0, "mm"), "pose": (15.0, "°")}


@dataclass(frozen=True)
class PolicyScore:
    task: str
    errors: np.ndarray  # (N, K) mm an object, or (N, J) degrees a joint; NaN for an absent object
    confident: np.ndarray  # (N, K) or (N,)
    against_truth: bool  # else against render-and-compare, which shares the rig's mistakes

    @property
    def acted_on(self) -> np.ndarray:
        """The errors of the estimates that would have moved the arm. For an arm these leave out the
        last joint, which a round flange hides."""
        errors = (
            self.errors if self.task == "reach" else np.linalg.norm(self.errors[:, :-1], axis=1)
        )
        return errors[self.confident & np.isfinite(errors)]

    @property
    def declined(self) -> float:
        present = np.isfinite(self.errors) if self.task == "reach" else np.ones_like(self.confident)
        return float(1 - self.confident[present].mean()) if present.any() else 1.0


@dataclass(frozen=True)
class Verdict:
    ready: bool
    headline: str
    reasons: list[str]


def judge_fit(
    held_out: int, unexplained: float, set_aside: float, score: PolicyScore | None
) -> Verdict:
    faults = []
    if unexplained > _MAX_UNEXPLAINED:
        faults.append(
            f"The fakes get {unexplained:.0%} of the arm and objects plainly wrong. Check the "
            "camera with `sim2real overlay`, and that nothing has moved since fitting."
        )
    if set_aside > _MAX_SET_ASIDE:
        faults.append(
            f"{set_aside:.0%} of the training photos were set aside. Retake them, or mend the rig."
        )
    summary = []
    if score is not None:
        limit, unit = LIMITS[score.task]
        worst = float(np.percentile(score.acted_on, 95)) if len(score.acted_on) else np.inf
        summary = [
            f"95% of the policy's confident estimates are within {worst:.1f} {unit}; "
            f"the limit is {limit:.0f} {unit}."
        ]
        if score.declined > _MAX_DECLINED:
            faults.append(f"The policy would decline to move {score.declined:.0%} of the time.")
        if worst > limit and len(score.acted_on):
            faults.append(f"{summary[0]} Take more photos, or train for longer.")
        if not score.against_truth:
            summary.append(
                "Errors are against render-and-compare, which cannot show a wrong camera pose. "
                "Measure a few true states to rule that out."
            )
    if faults:
        return Verdict(False, "Not ready: do not deploy.", faults)
    if held_out < MIN_HELD_OUT:
        reason = f"{held_out} of these photos are new since fitting; {MIN_HELD_OUT} are needed."
        return Verdict(False, "Not known: take new photos to judge on.", [reason])
    if score is None:
        return Verdict(
            False, "The translator is good: train a policy.", ["Then report again, with --policy."]
        )
    return Verdict(True, "Ready: deploy it, first without a real arm.", summary)
