"""The schedule of self-pairing."""

from dataclasses import dataclass

from sim2real_env.rig.states import Unknown


@dataclass(frozen=True)
class Round:
    """Fit the appearance to the best-fitting photos, then these other blocks of unknowns to it."""

    fit_steps: int
    keep: float = 0.85  # the share of photos to fit on
    initialiser_steps: int = (
        0  # if any, the initialiser learns the new appearance and guesses again
    )
    new_lamp: bool = False
    scan: bool = True  # try distant states too, not only the way downhill
    shapes: bool = False  # learn the objects' shapes from their outlines, or else refine them
    align: bool = False  # agree on objects' yaws afterwards


FIRST_INITIALISER_STEPS = {"objects": 700, "joints": 1800}
LAST_INITIALISER_STEPS = 500
ROUNDS: dict[Unknown | None, tuple[Round, ...]] = {
    "objects": (
        Round(120, 1.0, new_lamp=True, scan=False, shapes=True, align=True),
        Round(250, initialiser_steps=500, new_lamp=True, align=True),
        Round(250, scan=False, shapes=True, align=True),
        Round(250, 0.95, align=True),
        Round(200, 0.95, scan=False),
        Round(350, 0.95),
        Round(300, 0.95, scan=False),
    ),
    "joints": (
        Round(150, 1.0, new_lamp=True, shapes=True, align=True),
        Round(250, 0.7, initialiser_steps=700),
        Round(300, 0.8, new_lamp=True, shapes=True, align=True),
        Round(400, initialiser_steps=700, align=True),
        Round(400, 0.95),
    ),
    None: (Round(120, 1.0, new_lamp=True, shapes=True),),  # only the shapes are unknown
}
