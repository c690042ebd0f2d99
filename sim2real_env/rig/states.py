"""Joint angles and object poses, for a batch of moments."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class States:
    """An object whose position is NaN is absent, and is not drawn."""

    joints: np.ndarray  # (N, J) radians, or metres where prismatic
    objects: np.ndarray  # (N, K, 3) x and y on the table in metres, and yaw in radians

    def __len__(self) -> int:
        return len(self.joints)

    def __getitem__(self, rows: int | slice | np.ndarray | list[int]) -> "States":
        """The chosen rows, still as a batch."""
        index = [rows] if isinstance(rows, int | np.integer) else rows
        return States(self.joints[index], self.objects[index])

    def copy(self) -> "States":
        return States(self.joints.copy(), self.objects.copy())

    @staticmethod
    def concatenate(batches: Sequence["States"]) -> "States":
        return States(
            np.concatenate([batch.joints for batch in batches]),
            np.concatenate([batch.objects for batch in batches]),
        )


def wrap(angles_rad: np.ndarray) -> np.ndarray:
    """The same angles in [-π, π)."""
    return (angles_rad + np.pi) % (2 * np.pi) - np.pi


def object_frames(objects: np.ndarray) -> np.ndarray:
    """(..., 3) table poses to (..., 4, 4) object-to-base transforms."""
    frames = np.zeros((*objects.shape[:-1], 4, 4))
    yaw = np.nan_to_num(objects[..., 2])
    frames[..., 0, 0] = frames[..., 1, 1] = np.cos(yaw)
    frames[..., 1, 0] = np.sin(yaw)
    frames[..., 0, 1] = -frames[..., 1, 0]
    frames[..., 2, 2] = frames[..., 3, 3] = 1
    frames[..., :2, 3] = objects[..., :2]
    return frames


def turned(objects: np.ndarray, angles_rad: np.ndarray, pivots: np.ndarray) -> np.ndarray:
    """(..., 3 or more) table poses, each turned about a (..., 3) point of the object's own."""
    after = objects + 0 * angles_rad[..., None]
    after[..., 2] += angles_rad
    shift = transform(object_frames(objects), pivots) - transform(object_frames(after), pivots)
    after[..., :2] += shift[..., :2]
    return after


def transform(poses: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply (..., 4, 4) transforms to (..., 3) points."""
    return (poses[..., :3, :3] @ points[..., None])[..., 0] + poses[..., :3, 3]
