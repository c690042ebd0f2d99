"""How a controller's world and tool frames lie against the rig's."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from sim2real_env.real.contacts import GAP_M
from sim2real_env.real.drivers import ArmFault
from sim2real_env.rig import Rig
from sim2real_env.rig.hulls import enclosing_hull, hull_around
from sim2real_env.rig.states import transform

# A calibrated arm differs a little from its drawings.
_SAME_M, _SAME_RAD = 0.008, np.radians(1.5)
_UNDER_START_M, _UNDER_TABLE_M = 0.02, 0.016


@dataclass(frozen=True, eq=False)
class Offsets:
    """The controller's tool pose is `base_to_world @ tool_pose @ tcp_to_tool`.

    These hold its base and TCP offsets, together with any pedestal or tool in the rig's URDF.
    """

    base_to_world: np.ndarray  # (4, 4) from the rig's base frame to the controller's world
    tcp_to_tool: np.ndarray  # (4, 4) from the controller's tool frame to the rig's

    @classmethod
    def between(cls, ours: np.ndarray, theirs: np.ndarray) -> "Offsets":
        """From (N, 4, 4) tool poses at the same joints.

        Robot-world hand-eye calibration: rotations by the Kronecker product, then translations by
        linear least squares.
        """
        turns, their_turns = ours[:, :3, :3], theirs[:, :3, :3]
        kronecker = np.einsum("nab,ncd->acbd", their_turns, turns).reshape(9, 9)
        left, _, right = np.linalg.svd(kronecker)
        world, tcp = np.eye(4), np.eye(4)
        world[:3, :3] = _nearest_rotation(left[:, 0])
        tcp[:3, :3] = _nearest_rotation(right[0]).T
        design = np.concatenate([world[:3, :3] @ turns, np.tile(np.eye(3), (len(ours), 1, 1))], 2)
        remainder = theirs[:, :3, 3] - transform(world, ours[:, :3, 3])
        shifts = np.linalg.lstsq(design.reshape(-1, 6), remainder.ravel())[0]
        tcp[:3, 3], world[:3, 3] = shifts[:3], shifts[3:]
        return cls(world, tcp)

    def explain(self, ours: np.ndarray, theirs: np.ndarray) -> bool:
        """Whether the rig's (..., 4, 4) tool poses and the controller's are the same arm's."""
        residuals = np.linalg.inv(theirs) @ self.base_to_world @ ours @ self.tcp_to_tool
        return bool(
            np.linalg.norm(residuals[..., :3, 3], axis=-1).max() < _SAME_M
            and np.max(Rotation.from_matrix(residuals[..., :3, :3]).magnitude()) < _SAME_RAD
        )

    def check_tool_is_known(self, rig: Rig) -> None:
        """A TCP far out from the rig's hand is a tool that the guard would drive into things."""
        to_last, closed = rig.arm.tool_to_last, rig.states(openings=np.zeros(1))
        # A gripper's TCP is at its fingertips, which reach farthest when they are closed.
        poses = np.linalg.inv(rig.body_poses(closed)[0, len(rig.arm)]) @ rig.poses(closed)[0]
        hand = [
            transform(pose, enclosing_hull(link))
            for link, pose in zip(rig.links, poses, strict=False)
            if link.body == len(rig.arm)
        ]
        planes = ConvexHull(hull_around(np.vstack([*hand, to_last[:3, 3]]), 0, 1e-3)).equations
        if (beyond_m := (planes @ to_last @ self.tcp_to_tool[:, 3]).max()) > GAP_M:
            raise ArmFault(
                f"The controller's TCP offset lies {1000 * beyond_m:.0f} mm beyond all that the "
                "rig has on its flange, so the guard could not keep that tool clear. Add the tool "
                "as robot.tool or, if there is none, clear the offset in UFACTORY Studio."
            )

    def fence(self, box_m: np.ndarray, tool_pose: np.ndarray) -> np.ndarray:
        """The (2, 3) box in the controller's world that its TCP stays in, while the rig's tool
        point stays in `box_m` at any tilt. The arm starts at `tool_pose`.
        """
        grown = box_m + np.linalg.norm(self.tcp_to_tool[:3, 3]) * np.array([[-1], [1]])
        start_m = (tool_pose @ self.tcp_to_tool)[2, 3]
        # The table is at z = 0. A hand that works just above it needs the fence a little lower.
        floor_m = np.clip(box_m[0, 2], -_UNDER_TABLE_M, 0)
        grown[0, 2] = max(grown[0, 2], min(floor_m, start_m - _UNDER_START_M))
        corners = transform(self.base_to_world, np.array(list(itertools.product(*grown.T))))
        return np.stack([corners.min(0), corners.max(0)])


def _nearest_rotation(entries: np.ndarray) -> np.ndarray:
    """To a matrix that is known up to its scale and sign."""
    left, _, right = np.linalg.svd(entries.reshape(3, 3))
    return left @ right * np.linalg.det(left @ right)
