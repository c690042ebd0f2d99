"""Moving objects until their rendering matches a photo."""

import numpy as np

from sim2real_env.inverse.compare import NUDGE_PX, Comparer, Drawing, pixel_costs, solve
from sim2real_env.rig import Rig

_YAWS = 12
_SCALE_PRIOR = 2.0  # weak beside a whole outline, but firm beside a sliver of one


def poses_of(rig: Rig, joints: np.ndarray, objects: np.ndarray) -> np.ndarray:
    """(..., parts, 4, 4) from (J,) joints and (..., K, 3 or 4) objects; a fourth value is scale."""
    flat = objects.reshape(-1, *objects.shape[-2:])
    poses = rig.poses(rig.states(np.tile(joints, (len(flat), 1)), flat[..., :3]))
    if flat.shape[-1] == 4:
        poses[:, len(rig.links) :, :3, :3] *= flat[..., 3, None, None]
    return poses.reshape(*objects.shape[:-2], *poses.shape[1:])


def masks_of(rig: Rig, labels: np.ndarray) -> list[np.ndarray]:
    return [labels == len(rig.links) + 1 + k for k in range(len(rig.objects))]


def refine_objects(
    comparer: Comparer,
    target: np.ndarray,
    joints: np.ndarray,
    objects: np.ndarray,
    blurs: tuple[float, ...] = (1.2, 0.6),
    steps: int = 2,
) -> np.ndarray:
    """Gauss-Newton on (K, 3) poses, or (K, 4) with scale: for each blur, `steps` steps.

    All objects are nudged in the same renders, and each answers for the pixels nearest to it.
    """
    rig, objects, count = comparer.rig, objects.copy(), objects.shape[1]
    depths = comparer.camera.project(np.pad(np.nan_to_num(objects[:, :2]), ((0, 0), (0, 1))))[:, 2]
    metres = NUDGE_PX * np.maximum(depths, 0.05) / comparer.camera.focal_px
    radii = np.array([part.radius_m for part in rig.objects])
    nudges = (metres[:, None] / np.column_stack([radii**0, radii**0, 0.55 * radii, 1.2 * radii]))[
        :, :count
    ]
    offsets = np.eye(count)[:, None, None] * np.array([1, -1])[:, None, None] * nudges
    for blur in blurs:
        slopes = comparer.slopes(poses_of(rig, joints, objects + offsets), blur)
        for _ in range(steps):
            drawing = comparer.draw(poses_of(rig, joints, objects))
            groups = masks_of(rig, drawing.owners)
            matrices, sides = comparer.normal_equations(target, drawing, slopes, blur, groups)
            if count == 4:
                matrices[:, 3, 3] += _SCALE_PRIOR * nudges[:, 3]
                sides[:, 3] += _SCALE_PRIOR * np.nan_to_num(1 - objects[:, 3])
            objects += solve(matrices, sides) * nudges
    return objects


def scan_yaws(
    comparer: Comparer, target: np.ndarray, joints: np.ndarray, objects: np.ndarray
) -> np.ndarray:
    """Each object at the best of a dozen yaws, which gets it out of a wrong lobe of its texture."""
    rig = comparer.rig
    trials = np.tile(objects, (_YAWS, 1, 1))
    trials[..., 2] += np.linspace(0, 2 * np.pi, _YAWS, endpoint=False)[:, None]
    costs = pixel_costs(target, comparer.sketch(poses_of(rig, joints, trials)))
    masks = masks_of(rig, comparer.draw(poses_of(rig, joints, objects)).owners)
    totals = np.stack([costs[:, mask].sum(1) for mask in masks], axis=1)
    totals[0] *= 0.93  # sketches are noisy, so only a clear gain is taken
    return trials[totals.argmin(0), np.arange(len(objects))]


def evidence(comparer: Comparer, target: np.ndarray, drawing: Drawing) -> np.ndarray:
    """For each object, from -1 to 1: how much better than bare backdrop it explains its pixels.

    NaN for an object that shows too few pixels to tell.
    """
    drawn, bare = pixel_costs(target, drawing.image), pixel_costs(target, comparer.backdrop)
    return np.array(
        [
            (bare[mask].sum() - drawn[mask].sum()) / (bare[mask].sum() + drawn[mask].sum() + 1e-9)
            if mask.sum() > 6
            else np.nan
            for mask in masks_of(comparer.rig, drawing.labels)
        ]
    )


def merge_guesses(
    comparer: Comparer, target: np.ndarray, joints: np.ndarray, old: np.ndarray, new: np.ndarray
) -> np.ndarray:
    """The better of two layouts, then improved one object at a time from the other."""

    def cost(objects: np.ndarray) -> float:
        return comparer.cost(target, poses_of(comparer.rig, joints, objects))

    (lowest, best), (_, other) = sorted(
        [(cost(old), old), (cost(new), new)], key=lambda pair: pair[0]
    )
    alike = (np.abs(old - new) < [0.002, 0.002, 0.15]).all(1)
    for k in np.flatnonzero(~alike):
        trial = best.copy()
        trial[k] = other[k]
        if (found := cost(trial)) < lowest:
            lowest, best = found, trial
    return best
