"""Moving the arm until its rendering matches a photo."""

import numpy as np

from sim2real_env.perception.photometric import NUDGE_PX, PhotometricObjective, pixel_costs, solve
from sim2real_env.rig import Rig
from sim2real_env.rig.states import transform

_MAX_NUDGE_RAD = 0.25
_SCAN = np.array([-5, -3, -1.5, 1.5, 3, 5])


def _poses(rig: Rig, joints: np.ndarray, objects: np.ndarray) -> np.ndarray:
    flat = joints.reshape(-1, joints.shape[-1])
    poses = rig.poses(rig.states(flat, np.tile(objects, (len(flat), 1, 1))))
    return poses.reshape(*joints.shape[:-1], *poses.shape[1:])


def _nudges(objective: PhotometricObjective, joints: np.ndarray) -> np.ndarray:
    """(J, J) independent joint motions that each move some link by a pixel, the subtlest first.

    Nudging single joints would hide motions such as joint 1 against joint 3 in the noise.
    """
    rig = objective.rig
    points = np.stack(
        [np.stack(np.meshgrid(*link.bounds.T), -1).reshape(8, 3) for link in rig.links]
    )
    points = (2 * points + points.mean(1, keepdims=True)) / 3  # a box's corners overstate a link
    frames = rig.arm.forward_kinematics(joints + 1e-3 * np.eye(len(joints) + 1, len(joints), -1))
    poses = frames[:, rig.part_bodies[: len(rig.links)], None]
    pixels = objective.camera.project(transform(poses, points))[..., :2]
    moves = (pixels[1:] - pixels[0]).reshape(len(joints), len(rig.links), -1) / 1e-3
    flat = moves.reshape(len(joints), -1)
    directions = np.linalg.eigh(flat @ flat.T)[1].T
    speeds = np.sqrt(2 * (np.tensordot(directions, moves, 1) ** 2).mean(2).max(1))
    return directions * np.minimum(NUDGE_PX / np.maximum(speeds, 1e-9), _MAX_NUDGE_RAD)[:, None]


def refine_joints(
    objective: PhotometricObjective,
    target: np.ndarray,
    joints: np.ndarray,
    objects: np.ndarray,
    blurs: tuple[float, ...] = (0.8,),
    steps: int = 3,
) -> np.ndarray:
    """Gauss-Newton on (J,) joints. It never returns a worse fit than it was given."""
    rig = objective.rig
    drawing = objective.draw(_poses(rig, joints, objects))
    lowest = pixel_costs(target, drawing.image).sum()
    for blur in blurs:
        nudges = _nudges(objective, joints)
        nudged = joints + nudges[:, None] * np.array([1, -1])[:, None]
        slopes = objective.slopes(_poses(rig, nudged, objects), blur)
        for _ in range(steps):
            near = [(drawing.owners > 0) & (drawing.owners <= len(rig.links))]
            step = (
                solve(*objective.normal_equations(target, drawing, slopes, blur, near))[0] @ nudges
            )
            trial = np.clip(joints + step, *rig.arm.limits.T)
            redrawn = objective.draw(_poses(rig, trial, objects))
            if (cost := pixel_costs(target, redrawn.image).sum()) >= lowest:
                break
            joints, drawing, lowest = trial, redrawn, cost
    return joints


def scan_joints(
    objective: PhotometricObjective, target: np.ndarray, joints: np.ndarray, objects: np.ndarray
) -> np.ndarray:
    """Try several starts along each of the subtlest motions, where false minima lie."""
    rig = objective.rig
    lowest = objective.cost(target, _poses(rig, joints, objects))
    slack = np.array([-0.2, 0.2])[:, None]
    for nudge in _nudges(objective, joints)[:3]:
        trials = np.clip(joints + _SCAN[:, None] * nudge, *(rig.joint_range.T + slack))
        costs = pixel_costs(target, objective.sketch(_poses(rig, trials, objects))).sum((1, 2))
        trial = np.clip(trials[costs.argmin()], *rig.arm.limits.T)
        if (cost := objective.cost(target, _poses(rig, trial, objects))) < lowest:
            joints, lowest = trial, cost
    return joints
