"""Pick one object up, set it down at a place, and let go of it."""

import math
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from sim2real_env.control.modes import ToolTarget, yaw_of
from sim2real_env.errors import Sim2RealError
from sim2real_env.rig import Rig, States
from sim2real_env.rig.grasps import Hand, placed
from sim2real_env.rig.hulls import hull_of
from sim2real_env.rig.states import wrap
from sim2real_env.tasks.placing import CLEARANCE_M, TIP_CLEARANCE_M, Placing
from sim2real_env.tasks.task import Goal, Moment

_NEAR_M, _NEAR_RAD = 0.006, 0.12  # near enough to go down, and to close or open
_SPARE_M = 0.008  # the open gap is at least this much wider than what it takes
_TURNS = np.radians(np.arange(-180, 180, 3))
_MOST_TURN_RAD = np.radians(110)  # from the yaw at home
_TURN_M = 0.004  # a radian of turning costs as much as this much more width


class PickPlace(Placing):
    """The expert grasps from above, across the narrowest width that leaves the hand room."""

    def __init__(self, rig: Rig) -> None:
        if rig.gripper is None:
            raise Sim2RealError(
                "Pick-and-place needs a gripper. Under robot in the rig, add `gripper: ufactory`, "
                "`gripper: own` for the fingers in its URDF, or a gripper's URDF."
            )
        super().__init__(rig)
        self._gripper, self._widest_m = rig.gripper, float(rig.gripper.gap_m(1)) - _SPARE_M
        narrowest = [np.ptp(_across(hull_of(part), _TURNS), axis=0).min() for part in rig.objects]
        self._fits = np.array(narrowest) < self._widest_m
        if not self._fits.any():
            raise Sim2RealError(
                f"No object is under {1000 * self._widest_m:.0f} mm wide, to grasp."
            )

    def choose_goal(
        self, rng: np.random.Generator, scene: States, options: Mapping[str, Any]
    ) -> Goal:
        """The target is one that fits between the fingers."""
        fitting = np.flatnonzero(
            self._fits & (scene.present[0] | ~scene.present[0, self._fits].any())
        )
        drawn, named = int(rng.choice(fitting)), options.get("target")
        goal = super().choose_goal(
            rng, scene, {**options, "target": drawn if named is None else named}
        )
        if not self._fits[k := self.target(goal)]:
            raise Sim2RealError(
                f"{self.rig.objects[k].name} is too wide to grasp; the limit is "
                f"{1000 * self._widest_m:.0f} mm."
            )
        return goal

    def instruction(self, goal: Goal) -> str:
        return f"Pick up the {self.rig.objects[self.target(goal)].name} and put it at the goal."

    def room_m(self, scene: States, k: int, places: np.ndarray) -> np.ndarray:
        others, radii = self.others(scene, k)
        needed_m = max(self._half_sides_m.max(), self.footprints_m[k]) + CLEARANCE_M
        apart_m = np.linalg.norm(places[:, None] - others, axis=2) - radii
        return apart_m.min(1, initial=1) - needed_m

    def achieved_and_desired(self, now: Moment) -> tuple[np.ndarray, np.ndarray]:
        """A fourth number keeps the task from being done while the fingers are on the object."""
        k, (position, place) = self.target(now.goal), super().achieved_and_desired(now)
        held = 2 * self.tolerance * _holds(self.hand, now, k)
        return np.array([*position.tolist(), held]), np.array([*place.tolist(), 0])

    def expert(self, now: Moment) -> ToolTarget:
        k, tool, yaw = self.target(now.goal), now.tool_position, float(yaw_of(now.tool_pose))
        pose = now.object_poses[k]
        if np.isnan(pose[0, 3] + now.goal["place"][0]):
            return self.lost(now)
        hull, way = placed(pose, hull_of(self.rig.objects[k])), now.goal["place"] - pose[:2, 3]
        slack_m = self.hand.slack_m(now.tool_pose, now.opening, pose, k)
        if now.gripping and _holds(self.hand, now, k):
            return self._carry(now, hull, way)
        if math.hypot(*way) < 0.75 * self.tolerance and hull[:, 2].min() < 2 * _NEAR_M:
            z = tool[2] if slack_m < _SPARE_M and now.opening < 0.95 else self.over_m + CLEARANCE_M
            return ToolTarget(np.append(tool[:2], z), None, "open")
        xy, z, wanted = self._grasp(now, hull)
        off = max(math.dist(xy, tool[:2]) / _NEAR_M, abs(wanted - yaw) / _NEAR_RAD)
        is_closing = now.opening < 0.95 and slack_m > -_SPARE_M and (off < 3 or slack_m < _SPARE_M)
        if is_closing and (tool[2] < z + 2 * _NEAR_M or hull[:, 2].min() > _NEAR_M):
            return ToolTarget(tool, None, "close")
        if now.opening < 0.9:
            off = np.inf
        elif off < 1.5 and tool[2] < z + _NEAR_M:
            return self.heading(now, xy, z, wanted, 0, "close")
        z += max(self.over_m - z, 0) * min(max(off - 1, 0) / 1.5, 1)
        return self.heading(now, xy, z, wanted, self.over_m, "open")

    def _carry(self, now: Moment, hull: np.ndarray, way: np.ndarray) -> ToolTarget:
        tool, lowest_m, far_m = now.tool_position, hull[:, 2].min(), math.hypot(*way)
        if far_m < 1.5 * _NEAR_M and lowest_m < _NEAR_M / 2:
            return ToolTarget(tool, None, "open")
        xy, down_m = tool[:2] + way, tool[2] - lowest_m + 0.0005
        yaws = self._yaws(now)
        yaw = yaws[self._costs(now, xy, yaws).argmin()]
        off = max(far_m / _NEAR_M, abs(yaw - yaw_of(now.tool_pose)) / _NEAR_RAD)
        lift_m = self.rig.tallest_m + CLEARANCE_M
        z = down_m + lift_m * min(max(off - 1, 0) / 3, 1)
        return self.heading(now, xy, z, yaw, down_m + lift_m, "close")

    def _grasp(self, now: Moment, hull: np.ndarray) -> tuple[np.ndarray, float, float]:
        """The tool's x and y, its height and its yaw."""
        k, yaws = self.target(now.goal), self._yaws(now)
        centre = placed(now.object_poses[k], self.rig.objects[k].centroid)
        sides = _across(hull - centre, yaws)
        widths = np.ptp(sides, axis=0)
        best = (widths + (widths > self._widest_m) + self._costs(now, centre[:2], yaws)).argmin()
        middle_m = self._gripper.middle_m(self._gripper.opening_at(widths[best] + 2 * _SPARE_M))
        aside_m = sides[:, best].min() + widths[best] / 2 - middle_m
        lowest_m = self.tips_m + TIP_CLEARANCE_M + max(hull[:, 2].min(), 0)
        z = max(centre[2], lowest_m, hull[:, 2].max() - self.hand.palm_m + 0.75 * CLEARANCE_M)
        return centre[:2] + aside_m * _across(np.eye(2), yaws[best]), z, yaws[best]

    def _yaws(self, now: Moment) -> np.ndarray:
        """Those that the wrist may turn to, which include its own."""
        yaws = yaw_of(now.tool_pose) + _TURNS
        return yaws[(np.abs(wrap(yaws - self.home_yaw)) < _MOST_TURN_RAD) | (_TURNS == 0)]

    def _costs(self, now: Moment, xy: np.ndarray, yaws: np.ndarray) -> np.ndarray:
        """Of each yaw at `xy`, in metres: for turning, and for open fingers near other objects."""
        others, radii = self.others(now.scene, self.target(now.goal))
        offsets = np.abs([_across(others - xy, yaws + np.pi / 2), _across(others - xy, yaws)])
        outside = np.linalg.norm((offsets - self._half_sides_m[:, None, None]).clip(0), axis=0)
        lacking_m = (CLEARANCE_M + radii[:, None] - outside).max(0, initial=0)
        return 5 * lacking_m + _TURN_M * np.abs(yaws - yaw_of(now.tool_pose))

    @cached_property
    def _half_sides_m(self) -> np.ndarray:
        return self.half_sides_m(1, self.rig.tallest_m + CLEARANCE_M / 2)


@lru_cache(2)  # one step asks this four times, of two moments
def _holds(hand: Hand, now: Moment, k: int) -> bool:
    return hand.holds(now.tool_pose, now.opening, now.object_poses[k], k)


def _across(points: np.ndarray, yaws: np.ndarray) -> np.ndarray:
    """(P, yaws) where each point lies along the y axis of a tool that points down."""
    return points[:, :2] @ np.array([np.sin(yaws), -np.cos(yaws)])
