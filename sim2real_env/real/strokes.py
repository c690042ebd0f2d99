"""What a gripper's fingers are doing, from its commands and its measured opening alone."""

from sim2real_env.real.drivers import ArmFault

# Shares of the whole stroke.
ARRIVED = 0.02
_NOISE = 0.004
_SETTLING = 0.03  # fingers that grip still creep or tremble by up to this much
_BLOCKED = 0.1  # fingers that stall so far short of opening have met something
_STALLED_AFTER_S = 0.15  # without headway, while closing
_PATIENCE_S = 1.5  # likewise for starting, and while opening


class Strokes:
    """Openings run from 0 closed to 1 open."""

    def __init__(self, opening: float, stroke_s: float) -> None:
        self.opening, self._stalled_after_s = opening, max(_STALLED_AFTER_S, stroke_s / 5)
        self.goal: float | None = None  # of the last command
        self.is_moving = False
        self._left = 0.0  # of the way to the goal, when the fingers last made headway
        self._patience_until_s = 0.0

    @property
    def may_hold(self) -> bool:
        """Whether something may be all that keeps the fingers from closing further."""
        if self.goal is None:
            return ARRIVED < self.opening < 1 - ARRIVED
        return self.opening > self.goal + ARRIVED

    @property
    def grip(self) -> bool:
        """Whether they have come to rest like that."""
        return self.may_hold and not self.is_moving

    @property
    def is_closing(self) -> bool:
        return self.may_hold and self.is_moving

    def send(self, goal: float, now_s: float) -> None:
        self.goal, self._left = goal, abs(goal - self.opening)
        self.is_moving, self._patience_until_s = self._left > ARRIVED, now_s + _PATIENCE_S

    def measure(self, opening: float, now_s: float) -> None:
        """Raises if the fingers have not done as they were told, and no grip explains it."""
        if abs(opening - self.opening) > _NOISE:
            self.opening = opening
        if self.goal is None:
            return
        short = self.goal - self.opening
        if abs(short) < self._left - (ARRIVED if self.is_moving else _SETTLING):
            patience_s = self._stalled_after_s if short < 0 else _PATIENCE_S
            self._left, self._patience_until_s = abs(short), now_s + patience_s
        self.is_moving = abs(short) > ARRIVED and now_s < self._patience_until_s
        if not self.is_moving and (short > _BLOCKED or (self.grip and self.opening > 1 - _NOISE)):
            raise ArmFault(
                f"Stopped, because the fingers stay {self.opening:.0%} open, and were sent to "
                f"{self.goal:.0%}. Something blocks them, or their driver has the wrong units."
            )
