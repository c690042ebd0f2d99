"""Bring the tool to the hover point above one object, and touch nothing."""

import math

import numpy as np

from sim2real_env.control.modes import ToolTarget
from sim2real_env.errors import Sim2RealError
from sim2real_env.rig import Rig
from sim2real_env.rig.envelope import Envelope
from sim2real_env.rig.hulls import hull_of
from sim2real_env.rig.states import transform
from sim2real_env.tasks.task import Moment, TargetTask

_UPRIGHT_COS, _ON_TABLE_M = 0.98, 0.005  # an estimate of an upright object is within these
_TOOL_RADIUS_M = 0.08  # an object this near the tool's axis counts as under it
_NEAR_ENOUGH_M = 0.015


class Reach(TargetTask):
    """The hover point is over an upright object's origin, and over any other's centre.

    It is as far above a stack, or an object on its end, as the hover height is above the tallest.
    """

    def __init__(self, rig: Rig) -> None:
        super().__init__(rig)
        if (height := rig.arm.tool_pose(rig.home)[2, 3]) < rig.hover_m:
            raise Sim2RealError(
                f"At home the tool is {height:.2f} m above the table, under the hover "
                f"height of {rig.hover_m:.2f} m. Give robot.home_deg a pose above the objects."
            )

    def distance(self, now: Moment) -> float:
        return math.dist(self._hover(now)[0], now.tool_position.tolist())

    def achieved_and_desired(self, now: Moment) -> tuple[np.ndarray, np.ndarray]:
        return now.tool_position, np.array(self._hover(now)[0])

    def expert(self, now: Moment) -> ToolTarget:
        """Straight there or, if something stands taller than usual, up, across and down."""
        (point, clear_m), tool = self._hover(now), now.tool_position.tolist()
        if clear_m > self.rig.hover_m and math.dist(point[:2], tool[:2]) > _NEAR_ENOUGH_M:
            point = [*(tool if tool[2] < clear_m - _NEAR_ENOUGH_M else point)[:2], clear_m]
        return ToolTarget(np.array(point))

    def envelope(self) -> Envelope:
        """With room to pass over one object on another."""
        envelope, highest_m = super().envelope(), self.rig.hover_m + self.rig.tallest_m
        envelope.tool_box[1, 2] = max(envelope.tool_box[1, 2], highest_m + _NEAR_ENOUGH_M)
        return envelope

    def _hover(self, now: Moment) -> tuple[list[float], float]:
        """The hover point, and the height at which the tool clears every object."""
        rig, poses, target = self.rig, now.object_poses, self.target(now.goal)
        place, over_m, clear_m = poses[target, :2, 3], rig.hover_m, rig.hover_m
        if poses[target, 2, 2] < _UPRIGHT_COS:
            place = transform(poses[target], rig.objects[target].centre)[:2]
        for k, (upright, height_m) in enumerate(poses[:, 2, 2:].tolist()):
            if upright < _UPRIGHT_COS or height_m > _ON_TABLE_M:
                corners = transform(poses[k], hull_of(rig.objects[k]))
                above_m = float(corners[:, 2].max()) + rig.hover_m - rig.tallest_m
                clear_m = max(clear_m, above_m)
                nearest = place.clip(corners[:, :2].min(0), corners[:, :2].max(0))
                if math.dist(nearest, place) < _TOOL_RADIUS_M:
                    over_m = max(over_m, above_m)
        return [*place.tolist(), over_m], clear_m
