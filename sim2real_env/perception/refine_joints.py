"""Moving the arm until its rendering matches a photo."""

from dataclasses import replace

import numpy as np

from sim2real_env.perception.photometric import (
    DAMPING,
    MAX_STEP_PX,
    Comparison,
    PhotometricObjective,
    normal_equations,
    pixel_costs,
)
from sim2real_env.rig import States
from sim2real_env.rig.arm import cross
from sim2real_env.rig.light import usual_lights
from sim2real_env.rig.states import transform
from sim2real_env.solver import NormalEquations, gauss_newton

_MAX_MODE_RAD = 0.25
_SCAN = np.array([-5, -3, -1.5, 1.5, 3, 5])
# Shading stays put as a round link spins, which the Jacobian overlooks, so its steps fall short.
_OVER_RELAXATION = 1.4


def motion_modes(objective: PhotometricObjective, joints: np.ndarray) -> np.ndarray:
    """(J, J) independent joint motions that each move some link by a pixel, the subtlest first.

    Single joints would hide motions such as joint 1 against joint 3 in the noise.
    """
    rig = objective.rig
    points = np.stack(
        [np.stack(np.meshgrid(*link.bounds.T), -1).reshape(8, 3) for link in rig.links]
    )
    points = (2 * points + points.mean(1, keepdims=True)) / 3  # a box's corners overstate a link
    bodies = rig.arm.forward_kinematics(joints + 1e-3 * np.eye(len(joints) + 1, len(joints), -1))
    poses = bodies[:, rig.part_bodies[: len(rig.links)], None]
    pixels = objective.camera.project(transform(poses, points))[..., :2]
    moves = (pixels[1:] - pixels[0]).reshape(len(joints), len(rig.links), -1) / 1e-3
    flat = moves.reshape(len(joints), -1)
    directions = np.linalg.eigh(flat @ flat.T)[1].T
    speeds = np.sqrt(2 * (np.tensordot(directions, moves, 1) ** 2).mean(2).max(1))
    return directions * np.minimum(1 / np.maximum(speeds, 1e-9), _MAX_MODE_RAD)[:, None]


def joint_equations(
    objective: PhotometricObjective, comparison: Comparison, modes: np.ndarray, blur: float
) -> NormalEquations:
    """Along each of the (J, J) `modes`."""
    rig, owners = objective.rig, comparison.drawing.owners.ravel()
    pixels = np.flatnonzero((owners > 0) & (owners <= len(rig.links)))
    points, gradients = objective.surface_gradients(comparison, pixels, blur)
    spin, drift = rig.arm.twists(rig.arm.forward_kinematics(comparison.state.joints[0]))
    carried = np.arange(len(rig.arm)) < rig.part_bodies[owners[pixels] - 1, None, None]
    jacobian = (cross(points[:, None], gradients) @ spin.T + gradients @ drift.T) * carried
    residuals = objective.residuals(comparison, blur)[pixels]
    return normal_equations((jacobian @ modes.T).transpose(2, 0, 1), residuals)


def stepped(objective: PhotometricObjective, state: States, radians: np.ndarray) -> States:
    return replace(state, joints=np.clip(state.joints + radians, *objective.rig.arm.limits.T))


def refine_joints(
    objective: PhotometricObjective, start: Comparison, blurs: tuple[float, ...]
) -> Comparison:
    """Gauss-Newton on the joints, one step for each blur. It never returns a worse fit."""
    modes = motion_modes(objective, start.state.joints[0])
    return gauss_newton(
        start,
        lambda now, i: joint_equations(objective, now, modes, blurs[i]),
        lambda now, step: objective.compare(
            now.target, stepped(objective, now.state, _OVER_RELAXATION * step @ modes)
        ),
        len(blurs),
        DAMPING,
        MAX_STEP_PX,
        lambda now: now.cost,
    )


def scan_joints(objective: PhotometricObjective, best: Comparison) -> Comparison:
    """Try several starts along each of the subtlest motions, where false minima lie."""
    rig = objective.rig
    bounds = np.clip(rig.joint_range.T + np.array([[-0.2], [0.2]]), *rig.arm.limits.T)
    for mode in motion_modes(objective, best.state.joints[0])[:3]:
        joints = np.clip(best.state.joints + _SCAN[:, None] * mode, *bounds)
        trials = replace(
            best.state[[0] * len(joints)], joints=joints, lights=usual_lights(len(joints))
        )
        likeliest = pixel_costs(best.photo, objective.sketch(trials)).sum((1, 2)).argmin()
        best = min(best, objective.compare(best.target, trials[likeliest]), key=lambda c: c.cost)
    return best
