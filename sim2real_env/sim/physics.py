"""What no photo shows of a cell, and so varies from one episode to the next."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Physics:
    """The defaults are the rig's own values, and a controller that does just as it is told."""

    mass: float = 1.0  # a factor on every object's
    friction: float = 1.0  # likewise
    latency_s: float = 0.0  # from an action to the controller
    gain: float = 1.0  # the share of the way to its goal that the arm goes in one step
    grip: float = 1.0  # a factor on the fingers' force and speed

    @classmethod
    def sample(cls, rng: np.random.Generator) -> "Physics":
        mass, friction, grip = np.exp(rng.uniform(-1, 1, 3) * np.log([2, 1.5, 1.25])).tolist()
        return cls(mass, friction, rng.uniform(0, 0.06), rng.uniform(0.8, 1), grip)


NOMINAL = Physics()
LIMITS = {
    "mass": (0.01, 100),
    "friction": (0.01, 10),
    "latency_s": (0, 1),
    "gain": (0.1, 1.5),
    "grip": (0.1, 10),
}


class Controller:
    """Carries commands out with an episode's latency and gain.

    It is the goal that comes late, as on a real arm, and so a late arm does not overshoot.
    """

    def __init__(self, physics: Physics, period_s: float, joints: np.ndarray) -> None:
        self._physics, self._period_s = physics, period_s
        self._is_still = False
        self._share, whole = math.modf(physics.latency_s / period_s)
        self._sent = deque([(joints, 0)] * (2 + int(whole)), 2 + int(whole))

    def __call__(
        self, joints: np.ndarray, velocities: np.ndarray, fingers: int
    ) -> tuple[np.ndarray, int]:
        """The (J,) speeds and the fingers' command that hold for this period."""
        was_still, self._is_still = self._is_still, not velocities.any()
        # An arm that is told to stay keeps one goal, or its small errors would add up.
        goal = (
            self._sent[-1][0]
            if was_still and self._is_still
            else joints + velocities * self._period_s
        )
        self._sent.append((goal, fingers))
        (older, _), (newer, fingers) = self._sent[0], self._sent[1]
        late = newer + self._share * (older - newer)
        return self._physics.gain * (late - joints) / self._period_s, fingers
