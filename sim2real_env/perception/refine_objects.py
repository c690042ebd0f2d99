"""Moving objects until their rendering matches a photo."""

import numpy as np

from sim2real_env.perception.photometric import (
    NUDGE_PX,
    Drawing,
    PhotometricObjective,
    pixel_costs,
    solve,
)
from sim2real_env.rig import Rig, States
from sim2real_env.rig.states import turned

_YAWS, _YAWS_REDRAWN = 12, 3
_PROPORTIONS_PRIOR = 8.0  # about a third of what a photo says of a round object's
_SCALE_PRIOR = 2.0  # weak beside a whole outline, but firm beside a sliver of one


def poses_of(rig: Rig, joints: np.ndarray, objects: np.ndarray) -> np.ndarray:
    """(..., parts, 4, 4) from (J,) joints and (..., K, 3) objects.

    A fourth value is the object's scale; three more values scale each of its axes.
    """
    flat = objects.reshape(int(np.prod(objects.shape[:-2])), *objects.shape[-2:])
    poses = rig.poses(rig.states(np.tile(joints, (len(flat), 1)), flat[..., :3]))
    if flat.shape[-1] > 3:
        poses[:, len(rig.links) :, :3, :3] *= flat[..., None, 3:]
    return poses.reshape(*objects.shape[:-2], *poses.shape[1:])


def _nudged(objective: PhotometricObjective, objects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (K, D) change in each value that moves an object by a pixel, and the (D, 2, K, D) objects
    with each value changed both ways."""
    depths = objective.camera.project(np.pad(np.nan_to_num(objects[:, :2]), ((0, 0), (0, 1))))[:, 2]
    metres = NUDGE_PX * np.maximum(depths, 0.05) / objective.camera.focal_px
    radii, count = np.array([part.radius_m for part in objective.rig.objects]), objects.shape[1]
    levers = np.column_stack([radii**0, radii**0, 0.55 * radii, *[1.2 * radii] * (count - 3)])
    nudges = metres[:, None] / levers
    return nudges, objects + np.eye(count)[:, None, None] * np.array([1, -1])[
        :, None, None
    ] * nudges


def masks_of(rig: Rig, labels: np.ndarray) -> list[np.ndarray]:
    return [labels == len(rig.links) + 1 + k for k in range(len(rig.objects))]


def refine_objects(
    objective: PhotometricObjective,
    target: np.ndarray,
    joints: np.ndarray,
    objects: np.ndarray,
    blurs: tuple[float, ...] = (1.2, 0.6),
    steps: int = 2,
) -> np.ndarray:
    """Gauss-Newton on (K, 3) poses, or (K, 4) with scale: for each blur, `steps` steps.

    All objects are nudged in the same renders, and each answers for the pixels nearest to it.
    """
    rig, objects = objective.rig, objects.copy()
    for blur in blurs:
        nudges, nudged = _nudged(objective, objects)
        slopes = objective.slopes(poses_of(rig, joints, nudged), blur)
        for _ in range(steps):
            drawing = objective.draw(poses_of(rig, joints, objects))
            groups = masks_of(rig, drawing.owners)
            matrices, sides = objective.normal_equations(target, drawing, slopes, blur, groups)
            if objects.shape[1] == 4:
                matrices[:, 3, 3] += _SCALE_PRIOR * nudges[:, 3]
                sides[:, 3] += _SCALE_PRIOR * np.nan_to_num(1 - objects[:, 3])
            objects += solve(matrices, sides) * nudges
    return objects


def fit_sizes(
    objective: PhotometricObjective, photos: np.ndarray, states: States, drawn: np.ndarray
) -> np.ndarray:
    """(K, 3): each object's size over its mesh's along each axis, from the sizes `drawn` so far.

    One photo cannot tell a taller object from a farther one, so the sizes are shared by all photos
    while each keeps its own poses. Errors in shading, such as a missed contact shadow, pass for a
    change of proportions and do not average out, so the mesh's proportions count in every photo.
    """
    rig, blur = objective.rig, 0.6
    prior = _PROPORTIONS_PRIOR * len(photos) * (np.eye(3) - 1 / 3) + 5 * np.eye(3)
    shared, pull = np.tile(prior, (len(drawn), 1, 1)), prior @ (1 - drawn[..., None])
    for photo, joints, placed in zip(photos, states.joints, states.planar, strict=True):
        objects = np.pad(placed, ((0, 0), (0, 3)), constant_values=1)
        nudges, nudged = _nudged(objective, objects)
        slopes = objective.slopes(poses_of(rig, joints, nudged), blur, fine=True)
        drawing = objective.draw(poses_of(rig, joints, objects))
        groups = masks_of(rig, drawing.owners)
        matrices, sides = objective.normal_equations(
            objective.target(photo), drawing, slopes, blur, groups
        )
        both = np.dstack([matrices[:, :, 3:] / nudges[:, None, 3:], sides])
        left = both[:, 3:] - matrices[:, 3:, :3] @ np.linalg.solve(
            matrices[:, :3, :3] + 1e-3 * np.eye(3), both[:, :3]
        )
        left /= nudges[:, 3:, None]
        shared, pull = shared + left[..., :3], pull + left[..., 3:]
    return drawn * (1 + np.linalg.solve(shared, pull)[..., 0])


def _yaw_costs(
    objective: PhotometricObjective,
    target: np.ndarray,
    joints: np.ndarray,
    objects: np.ndarray,
    turns: np.ndarray,
    fine: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The (T, K, 3) objects after (T, K) `turns` about their own axes, and what each would cost."""
    rig = objective.rig
    trials = turned(objects, turns, np.array([part.centroid for part in rig.objects]))
    costs = pixel_costs(target, objective.sketch(poses_of(rig, joints, trials), fine))
    masks = masks_of(rig, objective.draw(poses_of(rig, joints, objects)).owners)
    return trials, np.stack([costs[:, mask].sum(1) for mask in masks], axis=1)


def scan_yaws(
    objective: PhotometricObjective, target: np.ndarray, joints: np.ndarray, objects: np.ndarray
) -> np.ndarray:
    """Each object at the best of a dozen yaws, which gets it out of a wrong lobe of its texture."""
    turns = np.outer(np.linspace(0, 2 * np.pi, _YAWS, endpoint=False), np.ones(len(objects)))
    rough = _yaw_costs(objective, target, joints, objects, turns[1:], fine=False)[1]
    turns = np.vstack([turns[:1], turns[1:, 0][rough.argsort(0)[:_YAWS_REDRAWN]]])
    trials, costs = _yaw_costs(objective, target, joints, objects, turns, fine=True)
    return trials[costs.argmin(0), np.arange(len(objects))]


def evidence(objective: PhotometricObjective, target: np.ndarray, drawing: Drawing) -> np.ndarray:
    """For each object, from -1 to 1: how much better than bare backdrop it explains its pixels.

    NaN for an object that shows too few pixels to tell.
    """
    drawn, bare = pixel_costs(target, drawing.image), pixel_costs(target, objective.backdrop)
    return np.array(
        [
            (bare[mask].sum() - drawn[mask].sum()) / (bare[mask].sum() + drawn[mask].sum() + 1e-9)
            if mask.sum() > 6
            else np.nan
            for mask in masks_of(objective.rig, drawing.labels)
        ]
    )


def merge_guesses(
    objective: PhotometricObjective,
    target: np.ndarray,
    joints: np.ndarray,
    old: np.ndarray,
    new: np.ndarray,
) -> np.ndarray:
    """The better of two layouts, then improved one object at a time from the other."""

    def cost(objects: np.ndarray) -> float:
        return objective.cost(target, poses_of(objective.rig, joints, objects))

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
