"""Random states of a rig."""

from dataclasses import replace

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.rig.rig import Rig
from sim2real_env.rig.states import States, transform

_TRIES = 200
_WRIST_RAD = 1.7


def sample_within(box: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """(*shape, D) points between the (2, D) lowest and highest values."""
    return rng.uniform(box[0], box[1], (*shape, box.shape[1]))


def sample_objects(
    rig: Rig, count: int, rng: np.random.Generator, gap_m: float = 0.0
) -> np.ndarray:
    """(count, K, 3) layouts in the object area, with at least `gap_m` between any two objects.

    Objects that are alike come in order of increasing y, as nothing else tells them apart.
    """
    radii = np.array([part.footprint_m for part in rig.objects])
    placed = np.empty((count, len(radii), 3))
    placed[..., 2] = rng.uniform(-np.pi, np.pi, placed.shape[:2])
    rows = np.arange(count)
    for _ in range(_TRIES):
        jammed = np.zeros(len(rows), bool)
        for k, radius in enumerate(radii):
            options = sample_within(rig.object_area, (len(rows), 16 + 8 * k), rng)
            apart = np.linalg.norm(options[:, :, None] - placed[rows, None, :k, :2], axis=-1)
            free = (apart > radii[:k] + radius + gap_m).all(-1)
            placed[rows, k, :2] = options[np.arange(len(rows)), free.argmax(1)]
            jammed |= ~free.any(1)
        rows = rows[jammed]
        if not len(rows):
            return np.take_along_axis(placed, alike_by_y(rig, placed[..., 1])[..., None], 1)
    raise Sim2RealError("The objects do not fit side by side in object_area. Make it larger.")


def alike_by_y(rig: Rig, ys: np.ndarray) -> np.ndarray:
    """(N, K) indices that put alike objects in order of their (N, K) `ys`, absent ones last."""
    order = np.tile(np.arange(ys.shape[1]), (len(ys), 1))
    for asset in {part.asset for part in rig.objects} - {None}:
        alike = np.flatnonzero([part.asset == asset for part in rig.objects])
        order[:, alike] = alike[ys[:, alike].argsort(1, kind="stable")]
    return order


def sample_joints(rig: Rig, count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, J) poses from the rig's joint range that keep the arm's links above the table."""
    links = [link for link in rig.links if link.body > 1]
    bodies = [link.body for link in links]
    centres = np.array([link.centre for link in links]).reshape(-1, 3)
    halves = np.array([link.bounds[1] - link.centre for link in links]).reshape(-1, 3)
    kept = np.empty((0, len(rig.arm)))
    for _ in range(_TRIES):
        joints = sample_within(rig.joint_range.T, (count + 8,), rng)
        poses = rig.arm.forward_kinematics(joints)[:, bodies]
        lowest = transform(poses, centres)[..., 2] - (np.abs(poses[..., 2, :3]) * halves).sum(-1)
        kept = np.concatenate([kept, joints[(lowest > 0).all(1)]])
        if len(kept) >= count:
            return kept[:count]
    raise Sim2RealError("Nearly every pose in robot.joint_range_deg goes through the table.")


def sample_hovering(rig: Rig, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(N, J) poses that a reach might pass through: between home and (N, 3) hover `points`."""
    home = rig.arm.tool_pose(rig.home)[:3, 3]
    progress = np.minimum(1, rng.uniform(0, 1.4, (len(points), 1)))
    goals = home + progress * (points - home) + rng.normal(0, 0.03, points.shape)
    goals[:, 2] = np.maximum(goals[:, 2], rig.hover_m - 0.01)
    start = rig.home + rng.normal(0, 0.1, (len(points), len(rig.arm))) * ~rig.arm.prismatic
    return rig.arm.inverse_kinematics(goals, start, iterations=12)


def with_random_grip(rig: Rig, states: States, rng: np.random.Generator) -> States:
    """A gripper turned about the last joint, and open, closed or in between."""
    if rig.gripper is None:
        return states
    joints = states.joints.copy()
    joints[:, -1] += rng.uniform(-_WRIST_RAD, _WRIST_RAD, len(joints)) * ~rig.arm.prismatic[-1]
    openings = rng.uniform(-0.25, 1.25, len(joints)).clip(0, 1)
    return replace(states, joints=joints.clip(*rig.arm.working_limits.T), openings=openings)


def sample_beside(
    rig: Rig, places: np.ndarray, radii_m: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """(N, J) poses with the tool down at objects of (N, 2) places: around one, or next to it."""
    bearings = rng.uniform(-np.pi, np.pi, len(places))
    aside_m = (radii_m + rng.uniform(0, 0.04, len(places))) * (rng.random(len(places)) < 0.6)
    xy = places + aside_m[:, None] * np.column_stack([np.cos(bearings), np.sin(bearings)])
    heights = 0.02 + (rig.hover_m - 0.02) * rng.random(len(places)) ** 3
    return rig.arm.inverse_kinematics(np.column_stack([xy, heights]), rig.home, iterations=12)
