"""How well the fitted translator explains its own photos, and the refusal of one that does not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.perception.agreement import agreement_of
from sim2real_env.perception.closeups import closeup
from sim2real_env.perception.lighting import with_lamp
from sim2real_env.perception.photometric import Comparison, PhotometricObjective
from sim2real_env.perception.verification import CONFIDENT, LIMITS, Verifier
from sim2real_env.photos import contact_sheet
from sim2real_env.progress import Work, counted
from sim2real_env.rig import Rig, States
from sim2real_env.training import Run
from sim2real_env.translate import TextureTranslator
from sim2real_env.translate.backdrop import spread

JUDGING = Work(0.07)  # a photo
_MIN_EXPLAINED = 0.5  # of the photos in which a thing should show
_SHOWN, _JUDGED, _FEWEST_SIGHTINGS = 6, 30, 4


@dataclass(frozen=True, eq=False)
class Fits:
    """How well each of N photos is explained."""

    unexplained: np.ndarray  # (N,) the share of the parts and the object area that is plainly wrong
    missing: np.ndarray  # (N, K) true where a photo does not bear an object out

    @classmethod
    def joined(cls, parts: Sequence["Fits"], order: np.ndarray) -> "Fits":
        columns = zip(*(vars(each).values() for each in parts), strict=True)
        return cls(*(np.concatenate(column)[order] for column in columns))

    def reasons(self, rig: Rig) -> list[str]:
        """Why each photo is set aside, or "" if it is not."""
        limit, reasons = 3 * np.median(self.unexplained) + 0.01, []
        for share, lacks in zip(self.unexplained, self.missing, strict=True):
            if names := [
                part.name for part, lacking in zip(rig.objects, lacks, strict=True) if lacking
            ]:
                reasons.append(f"{', '.join(names)} not found")
            else:
                reasons.append(f"{share:.1%} of it is unexplained" if share > limit else "")
        return reasons


def fit_of(objective: PhotometricObjective, comparison: Comparison) -> tuple[float, np.ndarray]:
    """One photo's row of `Fits`."""
    agreement, objects = agreement_of(objective, comparison), slice(len(objective.rig.links), None)
    missing = (agreement.support[objects] < 0) & (agreement.pixels[objects] > 6)
    judged = (comparison.drawing.owners > 0) | objective.object_area
    return float(comparison.unexplained[judged].mean()) if judged.any() else 0.0, missing


def judge_fit(
    run: Run, translator: TextureTranslator, photos: np.ndarray, states: States, sought: np.ndarray
) -> np.ndarray:
    """Each photo's (N, L) light. It raises an error, with a picture, if a part stays unexplained.

    An object may be absent unless (K,) `sought` is true for it.
    """
    rig, verifier = translator.rig, Verifier(translator.rig, translator.appearance)
    objective, lights, explained, shown = verifier.objective, [], [], []
    for row, photo in enumerate(counted(photos, "judging", work=JUDGING)):
        comparison = with_lamp(objective, objective.compare(objective.target(photo), states[row]))
        lights.append(comparison.state.lights[0])
        links = np.min(list(verifier.judge_links(comparison).values()), axis=0)
        objects = verifier.judge_objects(comparison).confidence if rig.objects else np.zeros(0)
        pixels = agreement_of(objective, comparison).pixels
        explained.append(np.append(links >= 0, objects >= CONFIDENT))
        shown.append(pixels >= 2 * LIMITS.pixels)
    judged = np.array(shown)
    judged[:, len(rig.links) :] |= sought
    shares, failed = _verdict(rig, np.array(explained), judged)
    if not failed.any():
        return np.array(lights)
    advice = (
        "Check the camera with `sim2real overlay`, that the arm is at home or its joints are "
        "logged, that the rig's sizes are right, and that every "
        "object in the rig is in the photos and is moved and turned between them. If a "
        "fake has the wrong outline, give that object a rough mesh."
    )
    raise _refusal(run, translator, photos, states, shares, failed, advice)


def judge_camera(
    run: Run, translator: TextureTranslator, photos: np.ndarray, states: States
) -> None:
    """Refuses a further camera, or one on the arm, whose photos are not like their fakes."""
    rows, rig = spread(len(photos), _JUDGED), translator.rig
    whole, explained, judged = PhotometricObjective(rig, translator.appearance), [], []
    for row in rows:
        objective = whole.at(states[row])
        comparison = objective.compare(objective.target(photos[row]), states[row])
        agreement = agreement_of(objective, comparison)
        explained.append(
            (agreement.support > LIMITS.support) & (agreement.correlation > LIMITS.correlation)
        )
        judged.append(agreement.pixels >= 2 * LIMITS.pixels)
    enough = np.array(judged) & (np.sum(judged, 0) >= _FEWEST_SIGHTINGS)
    shares, failed = _verdict(rig, np.array(explained), enough)
    if failed.any():
        advice = (
            f"These are the photos of the camera {rig.camera_name!r}. Check its pose with "
            "`sim2real calibrate pose`, and that it took each photo at the same moment as the rest."
        )
        raise _refusal(run, translator, photos, states, shares, failed, advice)


def _verdict(rig: Rig, explained: np.ndarray, judged: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each part's share of (N, parts) `judged` photos that explain it, and whether it fails."""
    shares = (explained & judged).sum(0) / judged.sum(0).clip(1)
    failed = judged.any(0) & (shares < _MIN_EXPLAINED)
    links_shown = judged[:, : len(rig.links)].any(0)
    # One dark or plain link proves little, so the arm is judged as a whole.
    failed[: len(rig.links)] &= failed[: len(rig.links)].sum() > links_shown.sum() / 2
    return shares, failed


def _refusal(
    run: Run,
    translator: TextureTranslator,
    photos: np.ndarray,
    states: States,
    shares: np.ndarray,
    failed: np.ndarray,
    advice: str,
) -> Sim2RealError:
    """(parts,) `shares` of the photos explain each part, which is too few where it `failed`."""
    rig, rows, parts = translator.rig, spread(len(photos), _SHOWN), np.flatnonzero(failed).tolist()
    fakes = translator.still_camera(translator.size)(states[rows])
    sheet = [
        np.stack(
            [
                closeup(rig, image, states[row], part)
                for image, row in zip(images, rows, strict=True)
            ]
        )
        for part in parts
        for images in (photos[rows], fakes)
    ]
    picture = run.show(contact_sheet(sheet))
    found = ", ".join(f"{rig.parts[part].name!r} in {shares[part]:.0%}" for part in parts)
    return Sim2RealError(
        f"No translator was written, because the photos do not bear out what was learned: {found} "
        f"of them.{f' {picture} shows each in the photos, over its fakes.' if picture else ''} "
        + advice
    )
