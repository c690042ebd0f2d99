"""An arm's drive in PyBullet."""

import itertools
from functools import cached_property
from typing import Any

import numpy as np

from sim2real_env.rig import Rig

_PEAK_EFFORT = 8  # a URDF gives a joint's continuous effort; starting and stopping take more


class JointDrive:
    """Motors that follow speeds. `positions` and `speeds` are as last placed or read."""

    def __init__(self, client: Any, body: int, joint_ids: list[int], rig: Rig) -> None:
        self._client, self._body, self._ids, self._rig = client, body, joint_ids, rig
        self._forces = (rig.arm.efforts * _PEAK_EFFORT).tolist()
        self._limits = rig.arm.limits.tolist()

    def run(self, speeds: list[float]) -> None:
        client = self._client
        client.setJointMotorControlArray(
            self._body,
            self._ids,
            client.VELOCITY_CONTROL,
            targetVelocities=speeds,
            forces=self._forces,
        )

    def place(self, positions: list[float], speeds: list[float]) -> None:
        self.positions, self.speeds = positions, speeds
        for index, position, speed in zip(self._ids, positions, speeds, strict=True):
            self._client.resetJointState(self._body, index, position, speed)

    def read(self) -> None:
        """Bullet's joints have no limits, so one that a contact or its own momentum took past
        its end stop is put back there."""
        states = self._client.getJointStates(self._body, self._ids)
        self.positions, self.speeds = [each[0] for each in states], [each[1] for each in states]
        for j, (low, high) in enumerate(self._limits):
            if not low <= self.positions[j] <= high:
                self.positions[j], self.speeds[j] = min(max(self.positions[j], low), high), 0.0
                self._client.resetJointState(self._body, self._ids[j], self.positions[j], 0)

    def travel_m(self, before: list[float]) -> float:
        """The farthest that a corner of a link's bounding box has moved since those positions."""
        poses = self._rig.arm.forward_kinematics(np.array([before, self.positions]))
        bodies = self._rig.part_bodies[: len(self._corners)]
        moves = (poses[1] - poses[0])[bodies, :3] @ self._corners
        return float(np.sqrt((moves**2).sum(1).max()))

    @cached_property
    def _corners(self) -> np.ndarray:
        """(links, 4, 8) homogeneous."""
        boxes = [list(itertools.product(*link.bounds.T, [1])) for link in self._rig.links]
        return np.array(boxes, float).mT
