"""Moving objects until their rendering matches a photo."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from sim2real_env.perception.photometric import (
    DAMPING,
    MAX_STEP_PX,
    Comparison,
    PhotometricObjective,
    normal_equations,
    pixel_costs,
)
from sim2real_env.rig import Rig, States
from sim2real_env.rig.arm import cross
from sim2real_env.rig.states import transform
from sim2real_env.solver import NormalEquations, gauss_newton

# An object's freedoms: sliding along the table, turning about the vertical through its centroid,
# rolling about its own axis if it lies down, and growing.
SLIDE, POSE, FREEDOMS = slice(0, 2), 4, 5
_YAWS, _YAWS_REDRAWN = 12, 2


def centroids_of(rig: Rig, poses: np.ndarray) -> np.ndarray:
    """(..., K, 3) in the base frame, from (..., K, 4, 4) poses."""
    return transform(poses, np.array([part.centroid for part in rig.objects]))


def masks_of(rig: Rig, labels: np.ndarray) -> list[np.ndarray]:
    return [labels == len(rig.links) + 1 + k for k in range(len(rig.objects))]


def step_units(objective: PhotometricObjective, poses: np.ndarray) -> np.ndarray:
    """(K, FREEDOMS): the metres, radians or growth that move each object by about a pixel."""
    rig, camera = objective.rig, objective.camera
    depths = camera.to_camera(np.nan_to_num(centroids_of(rig, poses)))[:, 2:]
    radii = np.array([[part.radius_m] for part in rig.objects])
    levers = np.hstack([radii**0, radii**0, radii * [0.55, 0.55, 1.2]])
    return np.maximum(depths, 0.05) / camera.focal_px / levers


def _roll_axes(rig: Rig, poses: np.ndarray) -> np.ndarray:
    """(K, 3) each object's own vertical if it is round and lies down, and otherwise zeros."""
    rolls = (np.abs(poses[:, 2, 2]) < 0.5) & [part.is_round for part in rig.objects]
    return np.where(rolls[:, None], poses[:, :3, 2], 0)


@dataclass(frozen=True, eq=False)
class Linearisation:
    """One object, at the P pixels that are nearest to it."""

    pixels: np.ndarray  # (P,) flat
    points: np.ndarray  # (P, 3) on its surface, in its own frame
    gradients: np.ndarray  # (P, 3, 3) of each channel, by that point's motion in that frame
    jacobian: np.ndarray  # (FREEDOMS, P, 3) in `step_units`
    residuals: np.ndarray  # (P, 3)


def linearised(
    objective: PhotometricObjective, comparison: Comparison, blur: float
) -> list[Linearisation]:
    rig, poses = objective.rig, comparison.state.object_poses[0]
    owners = comparison.drawing.owners.ravel() - len(rig.links) - 1
    pixels = np.flatnonzero(owners >= 0)
    pixels = pixels[owners[pixels].argsort(kind="stable")]
    which = owners[pixels]
    points, gradients = objective.surface_gradients(comparison, pixels, blur)
    levers = (points - centroids_of(rig, poses)[which])[:, None]
    turning = cross(levers, gradients)
    rolling = turning @ _roll_axes(rig, poses)[which, :, None]
    jacobian = np.dstack([gradients[..., :2], turning[..., 2:], rolling, gradients @ levers.mT])
    jacobian = (jacobian * step_units(objective, poses)[which, None]).transpose(2, 0, 1)
    rotations = poses[which, :3, :3]
    points, gradients = (
        ((points - poses[which, :3, 3])[:, None] @ rotations)[:, 0],
        gradients @ rotations,
    )
    residuals = objective.residuals(comparison, blur)[pixels]
    ends = np.searchsorted(which, np.arange(len(poses) + 1))
    return [
        Linearisation(pixels[own], points[own], gradients[own], jacobian[:, own], residuals[own])
        for own in itertools.starmap(slice, itertools.pairwise(ends))
    ]


def object_equations(
    objective: PhotometricObjective, comparison: Comparison, blur: float
) -> NormalEquations:
    """(K, FREEDOMS) in `step_units`."""
    each = [
        normal_equations(own.jacobian, own.residuals)
        for own in linearised(objective, comparison, blur)
    ]
    return NormalEquations(*map(np.stack, zip(*each, strict=True)))


def pose_only(equations: NormalEquations) -> NormalEquations:
    return NormalEquations(equations.hessian[..., :POSE, :POSE], equations.gradient[..., :POSE])


def growth_px(equations: NormalEquations) -> np.ndarray:
    """(K,) how much larger each object looks than it is drawn, once its pose has adjusted."""
    hessian, gradient = equations.eliminated(POSE, DAMPING)
    return gradient[:, 0] / (hessian[:, 0, 0] + DAMPING)


def moved(rig: Rig, poses: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """(..., K, 4, 4) poses after (..., K, POSE) steps in metres and radians."""
    spins = steps[..., 2:3] * [0, 0, 1] + steps[..., 3:] * _roll_axes(rig, poses)
    turns = Rotation.from_rotvec(spins.reshape(-1, 3)).as_matrix().reshape(*spins.shape, 3)
    pivots, after = centroids_of(rig, poses), poses + 0 * steps[..., :1, None]
    after[..., :3, 3] -= pivots
    after[..., :3, :] = turns @ after[..., :3, :]
    after[..., :3, 3] += pivots
    after[..., :2, 3] += steps[..., SLIDE]
    return after


def stepped(objective: PhotometricObjective, state: States, steps: np.ndarray) -> States:
    """The state after (K, POSE) steps in `step_units`."""
    poses = state.object_poses[0]
    after = moved(objective.rig, poses, steps * step_units(objective, poses)[:, :POSE])
    return replace(state, object_poses=after[None])


def refine_objects(
    objective: PhotometricObjective,
    start: Comparison,
    blurs: tuple[float, ...],
    settled_px: float = 0.0,
) -> Comparison:
    """Gauss-Newton on all objects' poses, one step for each blur. They keep their heights.

    It stops after a step that slides none by as much as `settled_px`.
    """
    moved_px = np.inf

    def linearise(now: Comparison, i: int) -> NormalEquations | None:
        if moved_px < settled_px:
            return None
        return pose_only(object_equations(objective, now, blurs[i]))

    def update(now: Comparison, steps: np.ndarray) -> Comparison:
        nonlocal moved_px
        moved_px = np.abs(steps[:, SLIDE]).max(initial=0)
        return objective.compare(now.target, stepped(objective, now.state, steps))

    return gauss_newton(start, linearise, update, len(blurs), DAMPING, MAX_STEP_PX)


def scan_yaws(objective: PhotometricObjective, comparison: Comparison) -> States:
    """Each object at the best of a dozen yaws, which gets it out of a wrong lobe of its texture."""
    rig, state = objective.rig, comparison.state
    masks, count = masks_of(rig, comparison.drawing.owners), len(rig.objects)

    def tried(yaws: np.ndarray, fine: bool) -> tuple[np.ndarray, np.ndarray]:
        poses = moved(rig, state.object_poses[0], yaws[..., None] * np.eye(POSE)[2])
        images = objective.sketch(
            rig.states(state.joints.repeat(len(yaws), 0), poses, state.openings.repeat(len(yaws))),
            fine,
        )
        costs = pixel_costs(comparison.photo, images)
        return poses, np.stack([costs[:, mask].sum(1) for mask in masks], axis=1)

    yaws = np.outer(np.linspace(0, 2 * np.pi, _YAWS, endpoint=False), np.ones(count))
    likely = yaws[1:, 0][tried(yaws[1:], fine=False)[1].argsort(0)[:_YAWS_REDRAWN]]
    poses, costs = tried(np.vstack([yaws[:1], likely]), fine=True)
    return replace(state, object_poses=poses[None, costs.argmin(0), np.arange(count)])


def merge_guesses(objective: PhotometricObjective, old: Comparison, new: Comparison) -> Comparison:
    """The better of two layouts, then improved one object at a time from the other."""
    best, other = sorted((old, new), key=lambda each: each.cost)
    gaps = np.abs(old.state.object_poses[0] - new.state.object_poses[0])[:, :3]
    for k in np.flatnonzero(~(gaps < [0.15, 0.15, 0.15, 0.002]).all((1, 2))):
        trial = best.state.copy()
        trial.object_poses[0, k] = other.state.object_poses[0, k]
        best = min(best, objective.compare(old.target, trial), key=lambda c: c.cost)
    return best
