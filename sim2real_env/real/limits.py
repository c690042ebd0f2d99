"""Which motions are allowed. Nothing here moves anything."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sim2real_env.real.clearance import ITSELF, OBSTACLE, Clearance
from sim2real_env.rig import Rig
from sim2real_env.rig.envelope import Envelope

GAP_M = 0.015
OWN_GAP_M = 0.005  # between links, whose places are known better than anything else's
_CHECK_EVERY_RAD = 0.012
_LIMIT_MARGIN_RAD = 0.09  # later xArms have up to this much less travel than their URDF
_MAX_LEAN = 0.2  # metres sideways for a metre upwards, in a move that counts as rising
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class _Motion:
    """A straight line in joint space, and what it passes."""

    rig: Rig
    clearance: Clearance
    ends: np.ndarray  # (2, J)
    object_poses: np.ndarray
    obstacles: Sequence[np.ndarray]

    @cached_property
    def path(self) -> np.ndarray:
        travel = np.abs(self.ends[1] - self.ends[0]).sum()
        return np.linspace(self.ends[0], self.ends[1], 2 + int(travel / 2 / _CHECK_EVERY_RAD))

    @cached_property
    def tools(self) -> np.ndarray:
        return self.rig.arm.tool_pose(self.path)[:, :3, 3]

    @cached_property
    def gaps(self) -> dict[str, np.ndarray]:
        return self.clearance.along(self.path, self.object_poses, self.obstacles)


class Limits:
    """The rig's joint limits and clearances, and an envelope."""

    def __init__(self, rig: Rig, envelope: Envelope) -> None:
        self._rig, self._envelope, self._clearance = rig, envelope, Clearance(rig)
        margin = _LIMIT_MARGIN_RAD * ~rig.arm.prismatic
        self._joint_limits = rig.arm.limits.T + np.array([[1], [-1]]) * margin

    def objection(
        self,
        start: np.ndarray,
        goal: np.ndarray,
        object_poses: np.ndarray | None = None,
        obstacles: Sequence[np.ndarray] = (),
    ) -> str | None:
        """Why the straight path in joint space is unsafe, or None.

        `object_poses` are (K, 4, 4), NaN where an object is not located. Each obstacle is the
        convex hull of (P, 3) points in the base frame. An arm that starts outside its bounds may
        only move back, and one that starts too close to something may only rise.
        """
        if object_poses is None:
            object_poses = self._rig.states().object_poses[0]
        if objection := self._malformed(goal, object_poses, obstacles):
            return objection
        ends = np.stack([start, goal])
        motion = _Motion(self._rig, self._clearance, ends, object_poses, obstacles)
        return (
            self._past_joint_limits(motion)
            or self._past_joint_range(motion)
            or self._past_workspace(motion)
            or self._too_close(motion)
            or self._not_rising(motion)
        )

    def close(self) -> None:
        self._clearance.close()

    def _malformed(
        self, goal: np.ndarray, object_poses: np.ndarray, obstacles: Sequence[np.ndarray]
    ) -> str | None:
        joints, objects = len(self._rig.arm), len(self._rig.objects)
        if np.shape(goal) != (joints,) or not np.isfinite(goal).all():
            return f"the goal is not {joints} finite joint positions"
        if np.shape(object_poses) != (objects, 4, 4):
            return f"the objects' poses are not {objects} matrices of 4×4"
        for points in obstacles:
            if np.shape(points)[1:] != (3,) or not len(points) or not np.isfinite(points).all():
                return "an obstacle is not a set of finite 3D points"
        return None

    def _past_joint_limits(self, motion: _Motion) -> str | None:
        leaving = _leaving(motion.ends, self._joint_limits)
        return f"joint {leaving.argmax() + 1} would leave its limits" if leaving.any() else None

    def _past_joint_range(self, motion: _Motion) -> str | None:
        if (leaving := _leaving(motion.ends, self._envelope.joint_range)).any():
            return f"joint {leaving.argmax() + 1} would leave the rig's joint range"
        return None

    def _past_workspace(self, motion: _Motion) -> str | None:
        leaving = _leaving(motion.tools, self._envelope.tool_box)
        return "the tool would leave the workspace" if leaving.any() else None

    def _too_close(self, motion: _Motion) -> str | None:
        for name, gaps in motion.gaps.items():
            needed = OWN_GAP_M if name == ITSELF else GAP_M
            if (gaps < np.minimum(gaps[0] - _ROUNDING, needed)).any():
                return f"the arm would come too close to {name}"
        return None

    def _not_rising(self, motion: _Motion) -> str | None:
        shifts = motion.tools - motion.tools[0]
        if np.linalg.norm(shifts[:, :2], axis=1).max() <= _MAX_LEAN * shifts[-1, 2] + 1e-4:
            return None
        for name, gaps in motion.gaps.items():
            if name != ITSELF and (gaps[0] < GAP_M).any():
                remedy = "take that away" if name == OBSTACLE else "jog it clear"
                return f"the arm is too close to {name} to go anywhere but up, so {remedy}"
        return None


def _leaving(path: np.ndarray, box: np.ndarray) -> np.ndarray:
    """(D,) whether an (N, D) path leaves a (2, D) box, or strays farther than it began."""
    room = np.stack([path - box[0], box[1] - path])
    return (room < np.minimum(room[:, :1], 0) - _ROUNDING).any((0, 1))
