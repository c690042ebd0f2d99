"""One state from several cameras' checked estimates, less sure wherever they disagree."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import expit

from sim2real_env.perception import verification
from sim2real_env.perception.agreement import agreement_of
from sim2real_env.perception.photometric import PhotometricObjective
from sim2real_env.perception.refine_objects import centroids_of
from sim2real_env.perception.verification import CONFIDENT, Verified
from sim2real_env.rig import Part, Rig, States

_WAYS = np.array([way for way in itertools.product((-1, 0, 1), repeat=3) if any(way)], float)
_WAYS /= np.linalg.norm(_WAYS, axis=1, keepdims=True)


@dataclass(frozen=True)
class Limits:
    """Confidence is one half where two cameras differ by one of these."""

    apart_m: float = 0.01  # between where they put any side of an object
    joints_rad: float = 0.2  # as a norm over all joints but the last
    missing: float = 0.1  # the share of an object, drawn where it is believed, that is plainly bare
    calibration_m: float = 0.001  # no camera counts as more exact than this


LIMITS = Limits()


@dataclass(frozen=True, eq=False)
class Witness:
    """What one camera found."""

    objective: PhotometricObjective  # from where it then was
    check: Verified


def _within(value: np.ndarray | float, limit: float) -> np.ndarray:
    return expit(6 * (1 - np.asarray(value) / limit))


def fuse_joints(checks: Sequence[Verified]) -> tuple[States, np.ndarray]:
    """The surest camera's state, and its confidence."""
    best = max(checks, key=lambda each: float(each.confidence))
    apart = max(
        np.linalg.norm((each.state.joints - best.state.joints)[0, :-1])
        for each in checks
        if each is best or each.confidence >= CONFIDENT
    )
    return best.state, np.minimum(best.confidence, _within(float(apart), LIMITS.joints_rad))


def fuse_objects(rig: Rig, witnesses: Sequence[Witness]) -> tuple[np.ndarray, np.ndarray]:
    """(K, 4, 4) poses, NaN where no camera is sure, and (K,) confidences.

    One sure camera is enough, as the arm may hide an object from the rest. Those that are sure are
    averaged by their variances.
    """
    poses, confidence, spreads_m = map(np.stack, zip(*_matched(rig, witnesses), strict=True))
    fused, combined = np.full(poses.shape[1:], np.nan), confidence.max(0)
    for k, part in enumerate(rig.objects):
        if (sure := confidence[:, k] >= CONFIDENT).any():
            weights = 1 / (spreads_m[sure, k] ** 2 + LIMITS.calibration_m**2)
            centroids = centroids_of(rig, poses[sure])[:, k]
            fused[k] = poses[sure, k][weights.argmax()]
            fused[k, :2, 3] += (np.average(centroids, 0, weights) - centroids[weights.argmax()])[:2]
            agreed = _within(_apart_m(part, poses[sure, k]), LIMITS.apart_m)
            combined[k] = min(combined[k], agreed)
    return fused, combined


def _apart_m(part: Part, poses: np.ndarray) -> float:
    """How far (V, 4, 4) poses differ on any side. A symmetry's turn makes no difference."""
    vertices = part.surface.vertices[:: 1 + len(part.surface.vertices) // 2000]
    reaches = (_WAYS @ poses[:, :3, :3] @ vertices.T).max(-1) + poses[:, :3, 3] @ _WAYS.T
    return float(np.ptp(reaches, axis=0).max())


def less_denials(
    witnesses: Sequence[Witness], poses: np.ndarray, confidence: np.ndarray
) -> np.ndarray:
    """(K,) `confidence`, lowered where a camera sees the bare table in place of an object.

    So a thing in the air is not taken for one that stands farther along another camera's ray.
    """
    for witness in witnesses:
        objective, seen = witness.objective, witness.check.comparison
        own = np.where(
            witness.check.confidence[:, None] >= CONFIDENT, seen.state.positions[0], np.nan
        )
        borne_out = np.linalg.norm(own - poses[:, :3, 3], axis=1) < LIMITS.apart_m
        if (doubted := ~borne_out & (confidence >= CONFIDENT)).any():
            state = replace(seen.state, object_poses=poses[None])
            agreement = agreement_of(objective, objective.compare(seen.target, state))
            objects = slice(len(objective.rig.links), None)
            doubted &= agreement.pixels[objects] >= 2 * verification.LIMITS.pixels
            allowed = np.where(doubted, _within(agreement.missing[objects], LIMITS.missing), 1)
            confidence = np.minimum(confidence, allowed)
    return confidence


def _matched(rig: Rig, witnesses: Sequence[Witness]) -> list[tuple[np.ndarray, ...]]:
    """Each camera's poses, confidences and spreads, with alike objects numbered the same in all."""
    places, found = np.full((len(rig.objects), 3), np.nan), list[tuple[np.ndarray, ...]]()
    for check in (each.check for each in witnesses):
        poses, order = check.state.object_poses[0], np.arange(len(places))
        own = np.where(check.confidence[:, None] >= CONFIDENT, centroids_of(rig, poses), np.nan)
        for alike in rig.assets:
            # Two sightings farther apart than its radius are of two objects, if there are enough.
            apart = np.linalg.norm(places[alike, None] - own[alike], axis=-1)
            costs = np.nan_to_num(apart, nan=rig.objects[alike[0]].radius_m)
            rather_in_order = 1e-6 * np.eye(len(alike))
            order[alike] = np.take(alike, linear_sum_assignment(costs - rather_in_order)[1])
        places = np.where(np.isnan(places), own[order], places)
        spreads_m = verification.LIMITS.place_m * (1 - check.margins["place"] / 2)
        found.append((poses[order], check.confidence[order], spreads_m[order]))
    return found
