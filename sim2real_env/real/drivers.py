"""What an arm must offer to be driven. docs/drivers.md shows how to write a driver."""

from dataclasses import replace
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


@runtime_checkable
class GripperDriver(Driver, Protocol):
    """An arm with fingers. Only `move_fingers` may move them, or loosen their grip."""

    def opening(self) -> float:
        """As measured now, from 0 closed to 1 open. Raises `ArmFault` at a fault of the gripper."""

    def move_fingers(self, opening: float) -> None:
        """Set off for that opening and return at once. If they meet something, keep gripping."""


ArmSource = str | Driver
"""An xArm's IPv4 address, a driver, or a rig's factory of one: `module:name` or `file.py:name`."""


class SimulatedArm:
    """Moves for one control period at each command."""

    def __init__(self, rig: Rig) -> None:
        self._world, self._fingers = World(rig, objects=False), 0

    def joints(self) -> np.ndarray:
        return self._world.joints()

    def start(self, fence_m: np.ndarray, joint_speed: float, tool_speed: float) -> None:
        """A simulated arm has nothing to switch on."""

    def head_for(self, goal: np.ndarray, speed: float) -> None:
        velocities = (goal - self.joints()) * CONTROL_HZ
        self._world.drive(velocities / max(1, np.abs(velocities).max() / speed), self._fingers)

    def opening(self) -> float:
        return self._world.opening

    def move_fingers(self, opening: float) -> None:
        """Simulated fingers only open or close, and take their whole stroke at once."""
        rig, self._fingers = self._world.rig, 1 if opening > 0.5 else -1
        assert rig.gripper is not None
        for _ in range(2 + int(rig.gripper.stroke_s * CONTROL_HZ)):
            self._world.drive(np.zeros(len(rig.arm)), self._fingers)

    def lay_out(self, object_poses: np.ndarray) -> None:
        """Put objects at (K, 4, 4) poses for the hand to act on. Until then there are none."""
        state = replace(self._world.current_state(), object_poses=object_poses[None])
        self._world.close()
        self._world = World(self._world.rig)
        self._world.reset(state)

    def object_poses(self) -> np.ndarray:
        return self._world.current_state().object_poses[0]

    def stop(self) -> None:
        self._world.close()
