"""What no photo shows of a cell, and so varies from one episode to the next."""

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
