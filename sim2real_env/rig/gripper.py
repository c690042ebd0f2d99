"""A gripper: finger joints that all follow one number, the opening."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

OPENINGS = np.linspace(0, 1, 65)
"""Where the tables of a gripper are sampled. 0 is closed, and the joints are linear in it."""
_IDENTITY = np.eye(4)


@dataclass(frozen=True, eq=False)
class Fingers:
    """A tree of F joints on the arm's last body, each as a screw axis in that body's frame."""

    parents: np.ndarray  # (F,) the joint that carries each, which comes earlier, or -1
    points: np.ndarray  # (F, 3) on each axis
    axes: np.ndarray  # (F, 3) unit
    prismatic: np.ndarray  # (F,) bool

    def motions(self, travels: np.ndarray) -> np.ndarray:
        """(..., F, 4, 4) moves of what each joint carries, for (..., F) radians or metres.

        This is the product of exponentials.
        """
        first = np.where(self.prismatic, travels, np.sin(travels))[..., None, None]
        twists, squares = self._twists
        motions = _IDENTITY + first * twists + (1 - np.cos(travels))[..., None, None] * squares
        for joint, parent in enumerate(self.parents.tolist()):
            if parent >= 0:
                motions[..., joint, :, :] = motions[..., parent, :, :] @ motions[..., joint, :, :]
        return motions

    @cached_property
    def _twists(self) -> tuple[np.ndarray, np.ndarray]:
        """(F, 4, 4) each joint's twist as a matrix, and its square, for Rodrigues' formula."""
        twists, spins = np.zeros((len(self.axes), 4, 4)), self.axes * ~self.prismatic[:, None]
        twists[:, :3, :3] = np.cross(np.eye(3), spins[:, None])
        twists[:, :3, 3] = self.axes - spins + np.cross(self.points, spins)
        return twists, twists @ twists


@dataclass(frozen=True, eq=False)
class Gripper:
    """The fingers are described as they lie when open. They close along the tool's y axis."""

    model: str  # a built-in gripper's name, a URDF's file name, or "own"
    fingers: Fingers
    strokes: np.ndarray  # (F,) how far each joint goes from open to closed
    pads_m: np.ndarray  # (OPENINGS, 2) the y of the two pads' faces, in the tool's frame
    force_n: float  # with which each pad presses
    friction: float  # the coefficient between the pads and an object of the usual friction
    stroke_s: float  # from open to closed

    def gap_m(self, openings: np.ndarray | float) -> np.ndarray:
        """The distance between the pads."""
        return np.asarray(np.interp(openings, OPENINGS, self._gaps_m))

    def opening_at(self, gap_m: float) -> float:
        return float(np.interp(gap_m, self._gaps_m, OPENINGS))

    def middle_m(self, opening: float) -> float:
        """The y halfway between the pads, which is 0 unless one jaw is fixed."""
        return float(np.interp(opening, OPENINGS, self._middles_m))

    def is_gripping(self, opening: float, rate: float) -> bool:
        """Whether fingers that open by `rate` a second have stalled on something."""
        return 0.02 < opening < 0.98 and abs(rate) * self.stroke_s < 0.3

    def motions(self, openings: np.ndarray) -> np.ndarray:
        """(N, F, 4, 4) moves of each joint's links from where they lie when open."""
        places = np.clip(openings, 0, 1) * (len(OPENINGS) - 1)
        below = places.astype(int)
        sampled, slopes = self._motions
        return sampled[below] + (places - below)[:, None, None, None] * slopes[below]

    @cached_property
    def _middles_m(self) -> np.ndarray:
        return self.pads_m.mean(1)

    @cached_property
    def _gaps_m(self) -> np.ndarray:
        return np.maximum.accumulate(np.diff(self.pads_m)[:, 0].clip(0))

    @cached_property
    def _motions(self) -> tuple[np.ndarray, np.ndarray]:
        """Every frame needs them, and interpolating is far quicker."""
        sampled = self.fingers.motions(np.outer(1 - OPENINGS, self.strokes))
        return sampled, np.diff(sampled, axis=0, append=sampled[-1:])
