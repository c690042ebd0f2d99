"""Poses of the arm from which a camera on it sees the table in many ways."""

import numpy as np

from sim2real_env.rig.rig import Rig

_TURN_RAD, _TILT_RAD = 1.0, 0.2


def with_wrist_turned(rig: Rig, joints: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(N, J) `joints` with the last joint turned and the one before it bent, within their limits.

    Only turns tell where a camera sits on its link, and they show it more of the room. A rig
    with no camera on its arm gets its joints back.
    """
    if all(camera.mount is None for camera in rig.cameras.values()):
        return joints
    most = np.append(np.zeros(len(rig.arm)), [_TILT_RAD, _TURN_RAD])[2:] * ~rig.arm.prismatic
    return np.clip(joints + rng.uniform(-most, most, joints.shape), *rig.arm.limits.T)
