"""Slide one object to a place on the table, with the closed fingers or any other tool."""

import math
from functools import cached_property

import numpy as np

from sim2real_env.control.modes import Fingers, ToolTarget, yaw_of
from sim2real_env.rig import States
from sim2real_env.rig.grasps import placed
from sim2real_env.rig.hulls import hull_of
from sim2real_env.tasks.placing import CLEARANCE_M, TIP_CLEARANCE_M, Placing
from sim2real_env.tasks.task import Moment

_STRIDE_M = 0.015
_RUN_UP_M = 0.012
_NEAR_M, _NEAR_RAD = 0.008, 0.25  # near enough to go down
_ASIDE_M = 0.02  # farther from the line of the push than this, the hand goes round again
_STEERING = 0.4  # the share of its distance from that line that the hand takes out in a step
_FARTHEST_M = 0.2
_MOST_TURN_RAD = 0.7 * np.pi  # from the yaw at home


class Push(Placing):
    """The expert comes down behind the object, and pushes through its centroid."""

    def room_m(self, scene: States, k: int, places: np.ndarray) -> np.ndarray:
        """Along the way there, from where the hand comes down."""
        start, (others, radii) = scene.positions[0, k, :2], self.others(scene, k)
        far_m = np.linalg.norm(places - start, axis=1)
        ways, offsets = (places - start) / far_m[:, None].clip(1e-9), others - start
        behind_m = self.footprints_m[k] + self._half_sides_m[0] + _RUN_UP_M
        along = (ways @ offsets.T).clip(-behind_m, far_m[:, None])
        apart_m = np.linalg.norm(offsets - along[..., None] * ways[:, None], axis=2) - radii
        needed_m = max(self._half_sides_m.max(), self.footprints_m[k]) + 1.5 * CLEARANCE_M
        return np.minimum(apart_m.min(1, initial=1) - needed_m, (_FARTHEST_M - far_m) / 10)

    def expert(self, now: Moment) -> ToolTarget:
        k, tool, yaw = self.target(now.goal), now.tool_position, float(yaw_of(now.tool_pose))
        pose, part = now.object_poses[k], self.rig.objects[k]
        far_m = math.dist(now.goal["place"], pose[:2, 3])
        if np.isnan(far_m):
            return self.lost(now)
        if far_m < self.tolerance / 2:  # out of the way, so that a camera can bear that out
            return ToolTarget(np.append(tool[:2], self.over_m + CLEARANCE_M))
        ahead = (now.goal["place"] - pose[:2, 3]) / far_m
        centre, z = placed(pose, part.centroid)[:2], self.tips_m + TIP_CLEARANCE_M
        hull = placed(pose, hull_of(part))
        nose_m = self.half_sides_m(0, hull[:, 2].max() - TIP_CLEARANCE_M)[0]
        back_m = nose_m - ((hull[:, :2] - centre) @ ahead).min()
        # The hand is thinnest along its x axis, and either side of it will do.
        turns = (math.atan2(ahead[1], ahead[0]) - yaw) % np.pi + np.pi * np.arange(-2, 2)
        turns = turns[
            np.abs(turns + math.remainder(yaw - self.home_yaw, math.tau)) < _MOST_TURN_RAD
        ]
        wanted = yaw + min(turns, key=abs)
        left = np.array([-ahead[1], ahead[0]])
        along_m, aside_m = (tool[:2] - centre) @ ahead, (tool[:2] - centre) @ left
        is_open = self.has_fingers and now.opening > 0.1
        is_behind = -back_m - 3 * _RUN_UP_M < along_m < -nose_m and abs(aside_m) < _ASIDE_M
        if is_behind and tool[2] < z + _NEAR_M and not is_open:
            stride_m = min(_STRIDE_M, far_m) + max(-back_m - along_m, 0)
            xy = tool[:2] + stride_m * ahead - _STEERING * aside_m * left
            return self.heading(now, xy, z, wanted, 0, "close")
        xy = centre - ahead * (back_m + _RUN_UP_M)
        off = max(math.dist(xy, tool[:2]) / _NEAR_M, abs(wanted - yaw) / _NEAR_RAD)
        share = 1 if is_open else min(max(off - 1, 0) / 1.5, 1)
        # Fingers that close among the objects would grasp one.
        fingers: Fingers = "close" if tool[2] > self.over_m - CLEARANCE_M else None
        return self.heading(now, xy, z + (self.over_m - z) * share, wanted, self.over_m, fingers)

    @cached_property
    def _half_sides_m(self) -> np.ndarray:
        return self.half_sides_m(0, self.rig.tallest_m + CLEARANCE_M / 2)
