"""What it takes to bring a world back to an earlier moment."""

from dataclasses import dataclass

from sim2real_env.rig import States
from sim2real_env.sim.physics import Physics


@dataclass(frozen=True, eq=False)
class Start:
    state: States
    physics: Physics
    joint_speeds: tuple[float, ...]
    loose: frozenset[int] = frozenset()  # the objects that were not at rest
    fingers: int = 0  # their last command


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A world's state, as a start and the commands since.

    Bullet keeps contact points from step to step and has no way to set them, so poses and
    velocities alone would not replay exactly.
    """

    start: Start
    commands: tuple[tuple[list[float], int], ...]
    end: States  # where the commands led
