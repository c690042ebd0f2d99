"""What an arm must offer to be driven. docs/drivers.md shows how to write a driver."""

from typing import Protocol, runtime_checkable

import numpy as np

from sim2real_env.control import CONTROL_HZ
from sim2real_env.errors import Sim2RealError
from sim2real_env.rig import Rig
from sim2real_env.sim.world import World

STOP_UNCONFIRMED = "COULD NOT CONFIRM THAT THE ARM STOPPED. Press its emergency stop."


class ArmFault(Sim2RealError):
    """The arm is in trouble, or cannot be trusted. It ends the run."""


@runtime_checkable
class Driver(Protocol):
    """One arm, for one run. Joints are the rig's: radians, or metres where prismatic."""

    def joints(self) -> np.ndarray:
        """(J,) positions as measured now. Raises `ArmFault` if the arm is in trouble."""

    def start(self, fence_m: np.ndarray, joint_speed: float, tool_speed: float) -> None:
        """Enable the arm without moving it.

        A controller that can should also keep the rig's tool point inside `fence_m`, the (2, 3)
        lowest and highest corner of a box in the rig's base frame, and under these speeds.
        """

    def head_for(self, goal: np.ndarray, speed: float) -> None:
        """Set off along a straight line in joint space, drop any earlier goal, and return at once.

        No joint may go faster than `speed`, and the arm must stop at `goal` by itself.
        """

    def stop(self) -> None:
        """Stop in place, confirm it and disconnect. Without a `start` before, only disconnect."""


ArmSource = str | Driver
"""An xArm's IPv4 address, a driver, or a rig's factory of one: `module:name` or `file.py:name`."""


class SimulatedArm:
    """Moves for one control period at each command."""

    def __init__(self, rig: Rig) -> None:
        self._world = World(rig, objects=False)

    def joints(self) -> np.ndarray:
        return self._world.joints()

    def start(self, fence_m: np.ndarray, joint_speed: float, tool_speed: float) -> None:
        """A simulated arm has nothing to switch on."""

    def head_for(self, goal: np.ndarray, speed: float) -> None:
        velocities = (goal - self.joints()) * CONTROL_HZ
        self._world.drive(velocities / max(1, np.abs(velocities).max() / speed))

    def stop(self) -> None:
        self._world.close()
