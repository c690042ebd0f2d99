"""Bring the tool to the hover point above one object, and touch nothing."""

import math

from sim2real_env.control.modes import ToolTarget
from sim2real_env.errors import Sim2RealError
from sim2real_env.rig import Rig
from sim2real_env.tasks.task import Moment, TargetTask


class Reach(TargetTask):
    def __init__(self, rig: Rig) -> None:
        super().__init__(rig)
        if (height := rig.arm.tool_pose(rig.home)[2, 3]) < rig.hover_m:
            raise Sim2RealError(
                f"At home the tool is {height:.2f} m above the table, under the hover "
                f"height of {rig.hover_m:.2f} m. Give robot.home_deg a pose above the objects."
            )

    def distance(self, now: Moment) -> float:
        x, y, _ = now.object_positions[self.target(now.goal)].tolist()
        return math.dist((x, y, self.rig.hover_m), now.tool_position.tolist())

    def expert(self, now: Moment) -> ToolTarget:
        return ToolTarget(self.rig.hover_points(now.object_positions[self.target(now.goal)]))
