"""Where the objects, or a demonstrator's joints, are believed to be."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from sim2real_env.perception.estimator import Estimate
from sim2real_env.perception.multiview import MultiView
from sim2real_env.perception.verification import CONFIDENT
from sim2real_env.real.handling import Handling
from sim2real_env.render import Renderer
from sim2real_env.rig import Rig, States

AGREEING_FRAMES = 3  # confident frames in a row before the arm may move
_RECENT = 5  # estimates whose median is believed, so that one wrong frame moves nothing
_CLEAR_OF_HAND_M = 0.15
_MIN_VISIBLE = 0.6  # of an object's pixels; with fewer, the arm counts as hiding it


class BeliefMonitor:
    """Keeps the believed `state`, and objects while the part that is needed is unclear.

    That part is a demonstrator's joints or, if the estimator finds objects, those in `needed`.
    """

    def __init__(self, views: MultiView, rig: Rig) -> None:
        self._views, self._rig, estimator = views, rig, views.first
        self._of_objects = estimator.unknown == "objects"
        self.needed: Sequence[int] = ()  # indices into the rig's objects
        count = len(rig.objects) if self._of_objects else 1
        self._recent = [deque[np.ndarray](maxlen=_RECENT) for _ in range(count)]
        self._places = np.full((count, 3), np.nan)  # outlive a blackout, to tell alike ones apart
        self._alike = [
            [k for k, part in enumerate(rig.objects) if part.asset == asset]
            for asset in {part.asset for part in rig.objects} - {None}
        ]
        self.handling = Handling(rig)
        self._state = rig.states(np.full((1, len(rig.arm)), np.nan))
        self._lost = rig.states().object_poses[0]  # where each was when a blackout began
        self._renderer = Renderer(rig, rig.camera.size_of_at_most(160 * 120))
        self.forget()
        # The first call of each is slow, so not mid-move.
        others = {
            name: np.zeros((*rig.cameras[name].size[::-1], 3), np.uint8)
            for name in views.cameras[1:]
        }
        others |= {name: each.backdrop for name, each in views.fixed.items()}
        views.estimate(estimator.backdrop, rig.home if others else None, others=others)
        self._renderer.labels(rig.states())

    @property
    def state(self) -> States:
        """A batch of one, NaN where nothing is believed. The joints are a demonstrator's."""
        return self._state.copy()

    @property
    def avoided(self) -> States:
        """The same, and what a blackout lost where it last was, as the arm may now hide it."""
        state = self.state
        state.object_poses[0, ~state.present[0]] = self._lost[~state.present[0]]
        return state

    @property
    def handled(self) -> list[int]:
        """The objects that the hand is at work on."""
        return np.flatnonzero(self.handling.at_hand(self._state)).tolist()

    @property
    def unconfirmed(self) -> list[int]:
        """The needed objects whose places rest on dead reckoning alone."""
        held, sightings = self.handling.held, self.handling.sightings
        return [k for k in self.needed if not held[k] and sightings[k] < AGREEING_FRAMES]

    @property
    def awaits_a_look(self) -> bool:
        """Whether one of those has been left alone for long enough to be seen, if it could be."""
        return any(self.handling.frames_still[k] > _RECENT for k in self.unconfirmed)

    def forget(self) -> None:
        """Anything may have moved unseen, so no earlier estimate counts any more.

        Only what the fingers hold is still known.
        """
        self._lost, self._state.joints[:] = self.avoided.object_poses[0], np.nan
        self._sure = np.zeros(len(self._recent), bool)
        self._last: Estimate | None = None
        self._state.object_poses[0, ~self.handling.held] = np.nan
        for k, recent in enumerate(self._recent):
            if not (self._of_objects and self.handling.held[k]):
                recent.clear()

    def follow(self, arm: States, is_closing: bool, grips: bool) -> None:
        """Move the objects as the hand has. Call it before each frame, and in a blackout too."""
        self._state.openings[:] = arm.openings
        if not self._of_objects:
            return
        before = self.state.object_poses
        after = self.handling.follow(replace(arm, object_poses=before), is_closing, grips)
        for k in np.flatnonzero(self._state.present[0] & (after != before[0]).any((1, 2))).tolist():
            recent, motion = self._recent[k], after[k] @ np.linalg.inv(before[0, k])
            moved = [motion @ pose for pose in recent if np.isfinite(motion).all()]
            recent.clear()
            recent.extend(moved)
            self._state.object_poses[0, k], self._lost[k] = after[k], np.nan
            self._places[k] = after[k, :3, 3] if moved else self._places[k]

    def see(
        self,
        image: np.ndarray,
        arm: States | None = None,
        others: Mapping[str, np.ndarray] | None = None,
    ) -> Estimate:
        """`image` has the estimator's size, and shows the joints and opening of `arm`, if given.

        `others` are further cameras' images of the same moment, by name.
        """
        # After the first frame, an object that is not needed is not worth a late command. Nor is
        # one that the hand is at work on.
        wanted: set[int] | None = None
        if self.needed and self._last is not None:
            wanted = set(self.needed) - set(self.handled)
        joints, opening = (None, 1.0) if arm is None else (arm.joints[0], float(arm.openings[0]))
        expected = self._state.object_poses[0] if self.handling.touchable else None
        estimate = self._views.estimate(
            image, joints, self._last, wanted, opening, expected, others
        )
        self._last = estimate
        (self._see_objects if self._of_objects else self._see_demonstrator)(estimate)
        self._drop_uncovered(self._rig.home if joints is None else joints)
        return estimate

    def objection(self, joints: np.ndarray) -> str | None:
        if not self._of_objects:
            known = len(self._recent[0]) >= AGREEING_FRAMES
            return None if known else "the demonstrator's pose is not clear"
        unclear = [k for k in self.needed if not self.is_clear(k, joints)]
        for k in unclear:
            if not self._sure[k]:
                self._recent[k].clear()
        if unclear:
            return f"{self._rig.objects[unclear[0]].name} is absent, or not seen clearly"
        return None

    def _see_demonstrator(self, estimate: Estimate) -> None:
        joints = estimate.state.joints[0]
        self._sure[0] = (estimate.confidence >= CONFIDENT).all() and np.isfinite(joints).all()
        if self._sure[0]:
            self._recent[0].append(joints)
            self._state.joints[0] = _median(np.array(self._recent[0]))
        else:
            self._recent[0].clear()

    def _see_objects(self, estimate: Estimate) -> None:
        found = estimate.state.object_poses[0].copy()
        found[~(estimate.confidence >= CONFIDENT)] = np.nan
        for group in self._alike:
            found[group] = self._matched(group, found[group])
        found = self.handling.brought_up_to_date(found)
        was_sure, self._sure = self._sure, np.isfinite(found).all((1, 2))
        for k in np.flatnonzero(self._sure).tolist():
            shift_m = np.linalg.norm(found[k, :3, 3] - self._places[k])
            if not was_sure[k] and shift_m > self._rig.objects[k].radius_m / 2:
                self._recent[k].clear()  # it was moved while out of sight
            self._recent[k].append(found[k])
            self._state.object_poses[0, k] = _median_pose(np.array(self._recent[k]))
            self._places[k] = self._state.positions[0, k]

    def _drop_uncovered(self, joints: np.ndarray) -> None:
        """In plain view and clear of the hand, a lost object is gone or else an obstacle."""
        avoided, tool = self.avoided, self._rig.arm.tool_pose(joints)[:3, 3]
        is_clear = np.linalg.norm(self._lost[:, :3, 3] - tool, axis=1) > _CLEAR_OF_HAND_M
        for k in np.flatnonzero(is_clear).tolist():
            if self._state.present[0, k] or not self._arm_hides(k, joints, avoided):
                self._lost[k] = np.nan

    def _matched(self, group: list[int], found: np.ndarray) -> np.ndarray:
        """Alike objects' (G, 4, 4) poses, each given to the object that was last seen nearest."""
        seen = found[np.isfinite(found).all((1, 2))]
        distances = np.linalg.norm(self._places[group, None] - seen[:, :3, 3], axis=-1)
        # A pose that is clear of every known object goes to one that has not been seen yet.
        costs = np.nan_to_num(distances, nan=self._rig.objects[group[0]].radius_m)
        objects, poses = linear_sum_assignment(costs)
        matched = np.full_like(found, np.nan)
        matched[objects] = seen[poses]
        return matched

    def is_clear(self, k: int, joints: np.ndarray) -> bool:
        known = len(self._recent[k]) >= AGREEING_FRAMES
        if not known or self.handling.is_astray(k):
            return False
        return bool(self._sure[k] or k in self.handled or self._arm_hides(k, joints, self._state))

    def _arm_hides(self, k: int, joints: np.ndarray, state: States) -> bool:
        links = len(self._rig.links)
        poses = np.repeat(self._rig.poses(replace(state, joints=joints[None])), 2, 0)
        poses[1, :links] = np.nan
        with_arm, without = (self._renderer.labels(poses) == links + 1 + k).sum((1, 2))
        return bool(with_arm < _MIN_VISIBLE * without)


def _median(values: np.ndarray) -> np.ndarray:
    """Along the first axis, and never between two values, of which one may be far off."""
    return np.sort(values, axis=0)[len(values) // 2]


def _median_pose(poses: np.ndarray) -> np.ndarray:
    """Of (N, 4, 4) poses: the median place, and the rotation that is nearest to all the others."""
    turns = poses[:, :3, :3]
    pose = poses[np.linalg.norm(turns[:, None] - turns, axis=(2, 3)).sum(1).argmin()].copy()
    pose[:3, 3] = _median(poses[:, :3, 3])
    return pose
