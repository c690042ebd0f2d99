"""Poses as files give them: a position and a unit quaternion, scalar first."""

import numpy as np

UNIT_SLACK = 0.02
"""How far from 1 a quaternion's length may be. It allows for rounding to two decimals."""


def quaternion_poses(positions: np.ndarray, wxyz: np.ndarray) -> np.ndarray:
    """(..., 3) positions and (..., 4) quaternions to (..., 4, 4) poses."""
    from scipy.spatial.transform import Rotation

    poses = np.zeros((*positions.shape[:-1], 4, 4))
    turns = Rotation.from_quat(wxyz.reshape(-1, 4), scalar_first=True).as_matrix()
    poses[..., :3, :3] = turns.reshape(*positions.shape, 3)
    poses[..., :3, 3], poses[..., 3, 3] = positions, 1
    return poses


def quaternions_of(poses: np.ndarray) -> np.ndarray:
    """(N, 4, 4) poses to (N, 4) quaternions with w >= 0. An absent object's is NaN."""
    from scipy.spatial.transform import Rotation

    wxyz, present = np.full((len(poses), 4), np.nan), np.isfinite(poses).all((1, 2))
    if present.any():
        turns = Rotation.from_matrix(poses[present, :3, :3])
        wxyz[present] = turns.as_quat(canonical=True, scalar_first=True)
    return wxyz
