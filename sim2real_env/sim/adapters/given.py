"""Any other simulator, through a function that the user gives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.rig import Rig, States

StateOf = Callable[[Any], States]
"""From an unwrapped environment to `rig.states(...)` of its present moment."""


@dataclass(eq=False)
class GivenSimulator:
    env: Any
    rig: Rig
    state_of: StateOf

    def current_state(self) -> States:
        state, like = self.state_of(self.env), self.rig.states()
        for name in ("joints", "object_poses"):
            shape, wanted = np.shape(getattr(state, name, ())), getattr(like, name).shape
            if not isinstance(state, States) or shape != wanted:
                given = f"{name} of shape {shape}" if shape else f"a {type(state).__name__}"
                raise Sim2RealError(
                    f"state= must return rig.states(...) for one moment, whose {name} has the "
                    f"shape {wanted}. It returned {given}."
                )
        return state
