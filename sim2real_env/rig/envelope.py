"""Where an arm may go. Tasks state it, and the guard enforces it."""

from dataclasses import dataclass

import numpy as np

from sim2real_env.rig.rig import Rig
from sim2real_env.rig.sampling import sample_within

_BOX_MARGIN_M = 0.12
_BELOW_HOVER_M = 0.015
_RANGE_MARGIN_RAD = 0.2
_BOTH_WAYS = np.array([[-1], [1]])


@dataclass(frozen=True, eq=False)
class Envelope:
    tool_box: np.ndarray  # (2, 3) the lowest and highest place of the tool point, in metres
    joint_range: np.ndarray  # (2, J) the lowest and highest position of each joint

    @classmethod
    def above_objects(cls, rig: Rig) -> "Envelope":
        """The object area and home with a margin, from just under the hover height upwards."""
        corners = np.vstack([rig.hover_points(rig.object_area), rig.arm.tool_pose(rig.home)[:3, 3]])
        box = np.stack([corners.min(0), corners.max(0)]) + _BOTH_WAYS * _BOX_MARGIN_M
        box[0, 2] = rig.hover_m - _BELOW_HOVER_M
        return cls(box, rig.arm.limits.T)

    @classmethod
    def within_joint_range(cls, rig: Rig) -> "Envelope":
        """The rig's joint range and home, with a margin."""
        joints = np.sort(np.column_stack([rig.joint_range, rig.home]))[:, [0, -1]].T
        joints = joints + _BOTH_WAYS * _RANGE_MARGIN_RAD
        tools = rig.arm.tool_pose(sample_within(joints, (4000,), np.random.default_rng(0)))[
            :, :3, 3
        ]
        return cls(np.stack([tools.min(0), tools.max(0)]) + _BOTH_WAYS * 0.05, joints)
