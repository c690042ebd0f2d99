"""A gripper's drive in PyBullet: one motor of limited force, geared to every finger joint."""

from typing import Any

from sim2real_env.rig.gripper import Gripper

_GEAR_FORCE = 1e4
_SLIDER_KG = 0.2


class FingerDrive:
    """The fingers open, or close until something stops them, and go on pressing.

    The motor slides a body of its own, whose position is the gap. Bullet's direct solver
    leaves terms out for a gear between two joints of one body, and a linkage then flies apart.
    """

    def __init__(self, client: Any, body: int, joint_ids: list[int], gripper: Gripper) -> None:
        self._client, self._body, self._gripper = client, body, gripper
        self._strokes = dict(zip(joint_ids, gripper.strokes.tolist(), strict=True))
        self._travel_m = float(gripper.gap_m(1) - gripper.gap_m(0))
        self._slider = client.createMultiBody(
            0,
            linkMasses=[_SLIDER_KG],
            linkCollisionShapeIndices=[-1],
            linkVisualShapeIndices=[-1],
            linkPositions=[[0, 0, 0]],
            linkOrientations=[[0, 0, 0, 1]],
            linkInertialFramePositions=[[0, 0, 0]],
            linkInertialFrameOrientations=[[0, 0, 0, 1]],
            linkParentIndices=[0],
            linkJointTypes=[client.JOINT_PRISMATIC],
            linkJointAxis=[[1, 0, 0]],
        )
        for joint, stroke in self._strokes.items():
            client.setJointMotorControl2(body, joint, client.VELOCITY_CONTROL, force=0)
            gear = client.createConstraint(
                body, joint, self._slider, 0, client.JOINT_GEAR, [1, 0, 0], [0, 0, 0], [0, 0, 0]
            )
            client.changeConstraint(gear, gearRatio=stroke / self._travel_m, maxForce=_GEAR_FORCE)
        self.opening, self.rate, self.command, self._grip = 1.0, 0.0, 0, 1.0

    def reset(self, opening: float, command: int, grip: float) -> None:
        self._grip, self.command = grip, command
        self.place(opening, 0.0)
        self._aim(opening if command == 0 else float(command > 0))

    def place(self, opening: float, rate: float) -> None:
        self.opening, self.rate = opening, rate
        self._client.resetJointState(
            self._slider, 0, self._travel_m * opening, self._travel_m * rate
        )
        for joint, stroke in self._strokes.items():
            self._client.resetJointState(self._body, joint, stroke * (1 - opening), -stroke * rate)

    def send(self, command: int) -> None:
        """1 opens, -1 closes, and 0 keeps the last command."""
        if command not in (0, self.command):
            self.command = command
            self._aim(float(command > 0))

    def read(self) -> None:
        """Gears tie only speeds together, so this also takes out what the joints have drifted."""
        gap_m, speed, *_ = self._client.getJointState(self._slider, 0)
        self.place(min(max(gap_m / self._travel_m, 0.0), 1.0), speed / self._travel_m)

    def _aim(self, opening: float) -> None:
        self._client.setJointMotorControl2(
            self._slider,
            0,
            self._client.POSITION_CONTROL,
            targetPosition=self._travel_m * opening,
            positionGain=1,
            force=self._grip * self._gripper.force_n,
            maxVelocity=self._grip * self._travel_m / self._gripper.stroke_s,
        )
