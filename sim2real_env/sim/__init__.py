"""Simulators. Anything that yields a state is one; `world` is our own, in PyBullet."""

from typing import Protocol, runtime_checkable

from sim2real_env.rig import Rig, States


@runtime_checkable
class Simulator(Protocol):
    """All that a wrapper needs in order to photograph a simulation."""

    rig: Rig

    def current_state(self) -> States:
        """What a camera would see now, as a batch of one."""
