"""The schedule of self-pairing."""

from dataclasses import dataclass

from sim2real_env.rig.states import Unknown


@dataclass(frozen=True)
class Round:
    """Fit the appearance to the best-fitting photos, then these other blocks of unknowns to it."""

    fit_steps: int
    keep: float = 0.85  # the share of photos to fit on
    initialiser_steps: int = 0  # if any, it learns the new appearance and guesses again
    new_lamp: bool = False
    scan: bool = True  # try distant states too, not only the way downhill
    shapes: bool = False  # learn the objects' shapes from their outlines, or else refine them
    align: bool = False  # agree on objects' yaws afterwards

    @property
    def only_refines(self) -> bool:
        """If so, it is left out once the objects have settled."""
        return not (self.initialiser_steps or self.shapes or self.align)


MOST_PHOTOS: dict[Unknown | None, int] = {"objects": 80, "joints": 120, None: 64}
"""The rounds use no more than this. Then the other photos are located once."""

FIRST_INITIALISER_STEPS = {"objects": 120, "joints": 1000}
FURTHER_STEPS = 250  # if the shapes' vote on which object is which is not yet clear
LAST_ROUND = Round(80, 0.95, initialiser_steps=300, scan=False)
ROUNDS: dict[Unknown | None, tuple[Round, ...]] = {
    "objects": (
        Round(100, 1.0, new_lamp=True, scan=False, shapes=True, align=True),
        Round(120, initialiser_steps=120, new_lamp=True, align=True),
        Round(120, scan=False, shapes=True, align=True),
        Round(120, 0.95, align=True),
        Round(100, 0.95, scan=False),
        Round(100, 0.95),
        Round(100, 0.95, scan=False),
    ),
    "joints": (
        Round(150, 1.0, new_lamp=True, shapes=True, align=True),
        Round(200, 0.7, initialiser_steps=600),
        Round(200, 0.8, new_lamp=True, shapes=True, align=True),
        Round(200, initialiser_steps=500, align=True),
        Round(200, 0.95),
    ),
    None: (Round(100, 1.0, new_lamp=True, shapes=True),),  # only the shapes are unknown
}
