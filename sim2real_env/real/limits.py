"""Which motions are allowed. Nothing here moves anything."""

from collections.abc import Iterable, Sequence

import numpy as np

from sim2real_env.real import contacts as rules
from sim2real_env.real.clearance import Clearance
from sim2real_env.real.contacts import Contacts, Rule
from sim2real_env.real.motion import Motion, lean_m
from sim2real_env.rig import Rig
from sim2real_env.rig.envelope import Envelope

DROP_M = 0.02  # from no higher, an object counts as set down
_LIMIT_MARGIN_RAD = 0.09  # later xArms have up to this much less travel than their URDF
_ROUNDING = 1e-6
_ONLY_UP = (rules.TABLE, rules.OBJECT, rules.OBSTACLE, rules.OBJECT_AREA, rules.HAND_TABLE)


class Limits:
    """The rig's joint limits and clearances, an envelope, and the contacts that are allowed."""

    def __init__(self, rig: Rig, envelope: Envelope) -> None:
        self._rig, self._envelope, self._clearance = rig, envelope, Clearance(rig)
        self.allow(())
        self.lookout_m = min(rig.hover_m, envelope.tool_box[1, 2] - 0.01)  # where a retreat ends
        margin = _LIMIT_MARGIN_RAD * ~rig.arm.prismatic
        self._joint_limits = rig.arm.limits.T + np.array([[1], [-1]]) * margin

    def allow(self, pairs: Iterable[Iterable[str]]) -> None:
        """From now on these parts, by name, may touch, and no others."""
        self.contacts = Contacts.named(self._rig, pairs)

    def objection(
        self,
        start: np.ndarray,
        goal: np.ndarray,
        object_poses: np.ndarray | None = None,
        obstacles: Sequence[np.ndarray] = (),
        openings: tuple[float, float] = (1.0, 1.0),
        held: Sequence[int] = (),
    ) -> str | None:
        """Why the straight path in joint space, and between two `openings`, is unsafe, or None.

        `object_poses` are (K, 4, 4), NaN where an object is not located, and those in `held` are
        in the fingers. Each obstacle is the convex hull of (P, 3) points in the base frame. An arm
        that starts outside its bounds may only move back, and one that starts too close to
        something may only rise.
        """
        if object_poses is None:
            object_poses = self._rig.states().object_poses[0]
        if objection := self._malformed(goal, object_poses, obstacles):
            return objection
        setting, ends = (self._rig, self._clearance, self.contacts), np.stack([start, goal])
        motion = Motion(*setting, ends, openings, object_poses, obstacles, held)
        return (
            self._past_joint_limits(motion)
            or self._past_joint_range(motion)
            or self._past_workspace(motion)
            or self._too_close(motion)
            or self._not_rising(motion)
            or self._off_the_table(motion)
            or self._dropping(motion)
        )

    def may_retreat(self, joints: np.ndarray) -> bool:
        """Whether a hand that may touch objects is down among them."""
        return bool(
            self.contacts.hand.any() and self._rig.arm.tool_pose(joints)[2, 3] < self.lookout_m
        )

    def is_retreat(self, start: np.ndarray, goal: np.ndarray) -> bool:
        """Whether this takes such a hand straight up."""
        if np.shape(goal) != start.shape or not self.may_retreat(start):
            return False
        return lean_m(self._rig.arm.tool_pose(np.stack([start, goal]))[:, :3, 3]) < 0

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

    def _past_joint_limits(self, motion: Motion) -> str | None:
        leaving = _leaving(motion.ends, self._joint_limits)
        return f"joint {leaving.argmax() + 1} would leave its limits" if leaving.any() else None

    def _past_joint_range(self, motion: Motion) -> str | None:
        if (leaving := _leaving(motion.ends, self._envelope.joint_range)).any():
            return f"joint {leaving.argmax() + 1} would leave the rig's joint range"
        return None

    def _past_workspace(self, motion: Motion) -> str | None:
        leaving = _leaving(motion.tools, self._envelope.tool_box)
        return "the tool would leave the workspace" if leaving.any() else None

    def _too_close(self, motion: Motion) -> str | None:
        for rule, gaps in motion.gaps.items():
            if (gaps < np.minimum(gaps[0] - _ROUNDING, _least_m(rule, motion))).any():
                return f"{rule.subject} {rule.verb} {rule.thing}"
        return None

    def _not_rising(self, motion: Motion) -> str | None:
        if lean_m(motion.tools) <= 1e-4:
            return None
        for rule, gaps in motion.gaps.items():
            if rule in _ONLY_UP and (gaps[0] < rule.least_m).any():
                remedy = "take that away" if rule == rules.OBSTACLE else "jog it clear"
                return f"the arm is too close to {rule.thing} to go anywhere but up, so {remedy}"
        return None

    def _off_the_table(self, motion: Motion) -> str | None:
        places = motion.states.positions[..., :2]
        return (
            "an object would leave the table" if _leaving(places, self._rig.table).any() else None
        )

    def _dropping(self, motion: Motion) -> str | None:
        """It may be let go just over the table, or at an object that it may touch."""
        if motion.openings[1] <= motion.openings[0]:
            return None
        for k in motion.held:
            below = (motion.gaps.get(rule) for rule in (rules.LOAD_TABLE, rules.LOAD_PRESS))
            if min(gaps[0].min() for gaps in below if gaps is not None) > DROP_M:
                return f"opening the fingers would drop {self._rig.objects[k].name}"
        return None


def _least_m(rule: Rule, motion: Motion) -> float:
    """A hand that rises from among objects never goes quite straight, and must still get out."""
    is_rising = lean_m(motion.tools) < 0
    if rule == rules.HAND_PRESS and (is_rising or motion.openings[1] < motion.openings[0]):
        return -np.inf  # closing fingers are meant to press
    if rule in (rules.HAND_OBJECT, rules.LOAD_OBJECT) and is_rising:
        return 0.0
    return rule.least_m


def _leaving(path: np.ndarray, box: np.ndarray) -> np.ndarray:
    """(..., D) whether an (N, ..., D) path leaves a (2, D) box, or strays farther than it began."""
    room = np.stack([path - box[0], box[1] - path])
    return (room < np.minimum(room[:, :1], 0) - _ROUNDING).any((0, 1))
