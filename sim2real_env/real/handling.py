"""What the hand does to the objects, which is mostly hidden from a camera."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sim2real_env.real.strokes import ARRIVED
from sim2real_env.rig import Rig, States
from sim2real_env.rig.grasps import held_objects, moved_by_hand, placed

_LAG_FRAMES = 3  # a frame may show the hand where it was so many frames ago
_AT_HAND_M = 0.05  # from the tool point to an object, which the hand may then shade or cover
_MOVED_M = 0.001
_BLIND_M = 0.04  # a pushed object strays from its reckoned place, so it must then be seen again


class Handling:
    """Dead reckoning for the objects. Arrays have one entry for each of the rig's."""

    def __init__(self, rig: Rig) -> None:
        self._rig, count = rig, len(rig.objects)
        self.touchable: Sequence[int] = ()  # with none, nothing is reckoned
        self.held = np.zeros(count, bool)  # between fingers that close on it, or grip it
        self.sightings = np.full(count, np.inf)  # since the hand last moved it
        self.frames_still = np.full(count, np.inf)  # likewise
        self.mishaps: list[str] = []
        self._gripped, self._pushed_m = np.zeros(count, bool), np.zeros(count)
        self._arms = deque[States](maxlen=1 + _LAG_FRAMES)
        self._is_trying, self._was_empty = False, True  # of the fingers

    def follow(self, now: States, is_closing: bool, grips: bool) -> np.ndarray:
        """The (K, 4, 4) poses that follow from the motion since the last call, NaN where lost.

        `now` has the measured arm and the poses believed so far. The fingers are on their way to
        close, or have stalled on something, or neither.
        """
        self._arms.append(now)
        if not self.touchable or len(self._arms) < 2:
            return now.object_poses[0]
        poses = moved_by_hand(
            self._rig, replace(self._arms[-2], object_poses=now.object_poses), now
        )
        after = replace(now, object_poses=poses[None])
        lost = now.present[0] & ~after.present[0]
        self._note_mishaps(now, lost, is_closing, grips)
        self.held[:] = False
        self.held[held_objects(self._rig, after)] = is_closing or grips
        self._gripped = self.held & (self._gripped | grips)
        shifts_m = np.nan_to_num(np.linalg.norm(after.positions - now.positions, axis=2)[0])
        self._pushed_m = np.where(self.held | lost, 0, self._pushed_m + shifts_m)
        self.frames_still += 1
        self.sightings[shifts_m > _MOVED_M] = self.frames_still[shifts_m > _MOVED_M] = 0
        return poses

    def brought_up_to_date(self, found: np.ndarray) -> np.ndarray:
        """(K, 4, 4) poses in a frame that lags, with what the hand has done since. It notes them.

        The camera is not believed over the fingers, so a held object comes back as NaN.
        """
        if not self.touchable or not self._arms:
            return found
        found = np.where(self.held[:, None, None], np.nan, found)
        before = replace(self._arms[0], object_poses=found[None])
        poses = moved_by_hand(self._rig, before, self._arms[-1])
        seen = np.isfinite(poses[:, 0, 3])
        self.sightings += seen
        self._pushed_m[seen] = 0
        return poses

    def at_hand(self, believed: States) -> np.ndarray:
        """Whether the hand is at work on each object, which then needs no seeing."""
        if not self._arms:
            return self.held
        return self.held | self._touchable_within(
            replace(believed, joints=self._arms[-1].joints), _AT_HAND_M
        )

    def is_astray(self, k: int) -> bool:
        return bool(self._pushed_m[k] > _BLIND_M)

    def _note_mishaps(self, now: States, lost: np.ndarray, is_closing: bool, grips: bool) -> None:
        """At most one for each time that the fingers close."""
        self._is_trying |= is_closing and self._was_empty
        self._was_empty = not (is_closing or grips)
        if not self._is_trying:
            return
        is_low = self._rig.arm.tool_pose(now.joints[0])[2, 3] < self._rig.tallest_m
        if is_low and now.openings[0] <= ARRIVED:  # they may have closed beside it
            lost = lost | self._touchable_within(now, _AT_HAND_M)
        for k in np.flatnonzero(lost)[:1].tolist():
            what = "{} was dropped" if self._gripped[k] else "the grasp missed {}"
            self.mishaps.append(what.format(self._rig.objects[k].name))
        self._is_trying = not (self._was_empty or lost.any())

    def _touchable_within(self, state: States, distance_m: float) -> np.ndarray:
        tool, near = self._rig.arm.tool_pose(state.joints[0])[:3, 3], np.zeros_like(self.held)
        for k in self.touchable:
            centre = placed(state.object_poses[0, k], self._rig.objects[k].centre)
            near[k] = np.linalg.norm(centre - tool) < distance_m + self._rig.objects[k].radius_m
        return near
