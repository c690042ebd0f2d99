"""Whether an arm goes where it is sent."""

import numpy as np

from sim2real_env.control import CONTROL_HZ
from sim2real_env.real.drivers import ArmFault

_JUDGED_OVER_S = 1.5  # of motion, which is long enough for a controller's delay and acceleration
_MOST_A_STEP_S = 0.25  # so that a caller's pause does not count as motion
_LEAST_SHARE = 0.15  # of the travel asked for; an owner's own speed limit may well slow the arm
_LEAST_TRAVEL_RAD = 0.05
_DEAD_BAND_RAD = 0.005  # a controller may ignore a shorter step
_STEADY_SHARE = 0.8  # of the steps' lengths, that their sum has if they all lead one way


class Following:
    """Compares the travel that the steps asked for with the travel that was measured.

    Each step starts from the measured joints, so no single one shows that the arm falls behind.
    """

    def __init__(self, joints: np.ndarray) -> None:
        self._step, self._speed, self._sent_s = np.zeros_like(joints), 0.0, 0.0
        self._restart(joints)

    def _restart(self, joints: np.ndarray) -> None:
        self._first = self._last = joints
        self._asked = np.zeros_like(joints)
        self._asked_length = self._travelled = self._moving_s = 0.0

    def send(self, joints: np.ndarray, goal: np.ndarray, speed: float, now_s: float) -> None:
        """Note a step from the measured (J,) `joints`. Raises if earlier ones were not followed."""
        self._travelled += float(np.linalg.norm(joints - self._last))
        self._last = joints
        if (length := np.abs(self._step).max()) > _DEAD_BAND_RAD:
            elapsed_s = now_s - self._sent_s
            # A simulated arm moves for one control period, however long the caller takes.
            due = self._step * min(1, self._speed * min(elapsed_s, 1 / CONTROL_HZ) / length)
            self._asked += due
            self._asked_length += float(np.linalg.norm(due))
            self._moving_s += min(elapsed_s, _MOST_A_STEP_S)
        if self._moving_s >= _JUDGED_OVER_S and np.abs(self._asked).max() >= _LEAST_TRAVEL_RAD:
            self._judge(joints)
            self._restart(joints)
        self._step, self._speed, self._sent_s = goal - joints, speed, now_s

    def _judge(self, joints: np.ndarray) -> None:
        asked, made = float(np.linalg.norm(self._asked)), self._travelled
        # Among steps to and fro, a short delay looks like the wrong way, so any travel counts.
        if asked > _STEADY_SHARE * self._asked_length:
            made = float((joints - self._first) @ self._asked) / asked
        if made < _LEAST_SHARE * asked:
            raise ArmFault(
                f"Stopped, because the arm does not follow its commands: it went {made:.2f} of the "
                f"last {asked:.2f} rad that it was sent. Something blocks or slows it, or its "
                "driver's head_for has the wrong units, signs or order."
            )
