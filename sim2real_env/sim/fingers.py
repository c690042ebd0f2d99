"""A gripper's drive in PyBullet."""

from typing import Any

from sim2real_env.rig.gripper import Gripper

_GAIN_IN_CONTACT = 0.25  # at full speed, the force would swing about its mark
_DEAD_BAND = 0.15
_STALL_FORCES = 20  # what a finger's joint can bear, in units of the gripper's force


class FingerDrive:
    """It opens, or closes until the pads press with the gripper's force, and keeps them at that.

    Each joint is servoed to where the opening puts it. Bullet's gears would give way under load,
    and let a linkage fold.
    """

    def __init__(self, client: Any, body: int, joint_ids: list[int], gripper: Gripper) -> None:
        self._client, self._body, self._ids, self._gripper = client, body, joint_ids, gripper
        self._strokes = gripper.strokes.tolist()
        # By virtual work, a force between the pads takes this much at a joint that bears it all.
        work = gripper.force_n * float(gripper.gap_m(1) - gripper.gap_m(0))
        self._efforts = [_STALL_FORCES * work / max(abs(each), 0.01) for each in self._strokes]
        self.opening, self.rate, self.grip = 1.0, 0.0, 1.0
        self.command = 0  # 1 opens and -1 closes

    def place(self, opening: float) -> None:
        self.opening, self.rate = opening, 0.0
        for joint, stroke in zip(self._ids, self._strokes, strict=True):
            self._client.resetJointState(self._body, joint, stroke * (1 - opening), 0)
        self._servo()

    def advance(self, seconds: float, pressing_n: float = 0.0) -> None:
        """Set off for where the fingers will be after that time, if each pad presses so hard."""
        lacking = max(1 - pressing_n / (self.grip * self._gripper.force_n), -1)
        if pressing_n:
            lacking *= _GAIN_IN_CONTACT * (abs(lacking) > _DEAD_BAND)
        speed = (
            (-lacking if self.command < 0 else self.command) * self.grip / self._gripper.stroke_s
        )
        opening = min(max(self.opening + speed * seconds, 0.0), 1.0)
        self.opening, self.rate = opening, (opening - self.opening) / seconds
        if self.rate:
            self._servo()

    def _servo(self) -> None:
        self._client.setJointMotorControlArray(
            self._body,
            self._ids,
            self._client.POSITION_CONTROL,
            targetPositions=[stroke * (1 - self.opening) for stroke in self._strokes],
            positionGains=[1.0] * len(self._ids),
            forces=self._efforts,
        )
