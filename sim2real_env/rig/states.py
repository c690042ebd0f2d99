"""All that changes between two photos, for a batch of moments."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from sim2real_env.rig.light import usual_lights

Unknown = Literal["joints", "objects"]
"""The part of a state that a photo has to give."""


@dataclass(frozen=True, eq=False)
class States:
    """An object has a full pose or, where its pose is NaN, is absent and is not drawn."""

    joints: np.ndarray  # (N, J) radians, or metres where prismatic
    object_poses: np.ndarray  # (N, K, 4, 4) object-to-base transforms
    lights: np.ndarray = field(default_factory=lambda: usual_lights(0))  # (N, L); see `rig.light`
    openings: np.ndarray = field(default_factory=lambda: np.ones(0))  # (N,) 0 closed, 1 open

    def __post_init__(self) -> None:
        if not len(self.lights):
            object.__setattr__(self, "lights", usual_lights(len(self.joints)))
        if not len(self.openings):
            object.__setattr__(self, "openings", np.ones(len(self.joints)))

    def __len__(self) -> int:
        return len(self.joints)

    def __getitem__(self, rows: int | slice | np.ndarray | list[int]) -> "States":
        """The chosen rows, still as a batch."""
        index = [rows] if isinstance(rows, int | np.integer) else rows
        return type(self)(*(values[index] for values in vars(self).values()))

    @property
    def positions(self) -> np.ndarray:
        """(N, K, 3) origins of the objects, in metres in the base frame."""
        return self.object_poses[..., :3, 3]

    @property
    def present(self) -> np.ndarray:
        """(N, K) bool."""
        return np.isfinite(self.object_poses[..., 0, 3])

    @property
    def planar(self) -> np.ndarray:
        """(N, K, 3) x, y and yaw, which is all there is to an upright object. Read-only."""
        planar = planar_poses(self.object_poses)
        planar.flags.writeable = False  # it is a copy, so a write would be lost
        return planar

    def copy(self) -> "States":
        return type(self)(*(values.copy() for values in vars(self).values()))

    @staticmethod
    def concatenate(batches: Sequence["States"]) -> "States":
        fields = zip(*(vars(batch).values() for batch in batches), strict=True)
        return type(batches[0])(*map(np.concatenate, fields))


@dataclass(frozen=True, eq=False)
class PosedStates(States):
    """States with each part where a simulator has it, which is where it is then drawn.

    Joints and one opening cannot say that a finger is pushed aside or that a drawer is open.
    """

    part_poses: np.ndarray = field(default_factory=lambda: np.empty(0))  # (N, parts, 4, 4)


def wrap(angles_rad: np.ndarray) -> np.ndarray:
    """The same angles in [-π, π)."""
    return (angles_rad + np.pi) % (2 * np.pi) - np.pi


def upright_poses(planar: np.ndarray) -> np.ndarray:
    """(..., 3) x, y and yaw to the (..., 4, 4) poses of objects that stand on the table.

    A NaN place gives an absent object, and a NaN yaw counts as 0.
    """
    poses = np.zeros((*planar.shape[:-1], 4, 4))
    yaw = np.nan_to_num(planar[..., 2])
    poses[..., 0, 0] = poses[..., 1, 1] = np.cos(yaw)
    poses[..., 1, 0] = np.sin(yaw)
    poses[..., 0, 1] = -poses[..., 1, 0]
    poses[..., 2, 2] = poses[..., 3, 3] = 1
    poses[..., :2, 3] = planar[..., :2]
    poses[np.isnan(planar[..., 0])] = np.nan
    return poses


def planar_poses(poses: np.ndarray) -> np.ndarray:
    """(..., 4, 4) poses to (..., 3): x, y and the nearest turn about the vertical."""
    yaw = np.arctan2(poses[..., 1, 0] - poses[..., 0, 1], poses[..., 0, 0] + poses[..., 1, 1])
    # Upside down, no turn is nearer than another, so the heading of its x axis is taken.
    yaw = np.where(poses[..., 2, 2] < -0.99, np.arctan2(poses[..., 1, 0], poses[..., 0, 0]), yaw)
    return np.stack([poses[..., 0, 3], poses[..., 1, 3], yaw], axis=-1)


def is_upright(poses: np.ndarray) -> np.ndarray:
    """Whether (..., 4, 4) poses are all that their x, y and yaw say. An absent object is."""
    return ~((poses[..., 2, 2] < 1 - 1e-8) | (np.abs(poses[..., 2, 3]) > 1e-6))


def turned(planar: np.ndarray, angles_rad: np.ndarray, pivots: np.ndarray) -> np.ndarray:
    """(..., 3 or more) planar poses, each turned about a (..., 3) point of the object's own."""
    after = planar + 0 * angles_rad[..., None]
    after[..., 2] += angles_rad
    shift = transform(upright_poses(planar), pivots) - transform(upright_poses(after), pivots)
    after[..., :2] += shift[..., :2]
    return after


def transform(poses: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply (..., 4, 4) transforms to (..., 3) points."""
    return (poses[..., :3, :3] @ points[..., None])[..., 0] + poses[..., :3, 3]
