"""What self-pairing believes of the photos."""

from dataclasses import dataclass, field

import numpy as np

from sim2real_env.fitting.judging import Fits
from sim2real_env.fitting.shapes import with_object_surfaces
from sim2real_env.fitting.yaw import symmetries
from sim2real_env.render import Lamp
from sim2real_env.rig import Rig, States
from sim2real_env.rig.states import transform
from sim2real_env.rig.surface import Surface
from sim2real_env.stored import Tree


@dataclass
class Pairing:
    """What is believed of the photos so far."""

    states: States
    surfaces: list[Surface]  # of the objects
    carved: np.ndarray  # (K,) true where a surface is not the declared shape
    fits: Fits
    lamp: Lamp | None = None
    initialisers: dict[str, Tree] = field(default_factory=dict)
    textures: Tree | None = None  # the weights of the last paired fit
    agreement: np.ndarray | None = None  # see `first_layouts`; None once identities are settled
    kept: list[int] = field(default_factory=list)  # objects whose poses and shapes are final

    def to_tree(self) -> Tree:
        nested = {"states": self.states, "fits": self.fits, "lamp": self.lamp}
        surfaces = [vars(surface) for surface in self.surfaces]
        return (
            vars(self)
            | {k: v if v is None else vars(v) for k, v in nested.items()}
            | {"surfaces": surfaces}
        )

    @classmethod
    def from_tree(cls, tree: Tree) -> "Pairing":
        pieces: Tree = {
            "states": States(**tree["states"]),
            "fits": Fits(**tree["fits"]),
            "lamp": tree["lamp"] and Lamp(**tree["lamp"]),
            "surfaces": [Surface(**surface) for surface in tree["surfaces"]],
        }
        return cls(**tree | pieces)


def recentred(rig: Rig, pairing: Pairing) -> tuple[Rig, States]:
    """Put each symmetric object's origin on its axis, without moving the object.

    Photos cannot show which of its equal sides an off-axis origin lies towards, so any other place
    would be a guess, and on average a worse one. A carved shape is on the declared axis already.
    """
    shifts = np.array(
        [
            part.centroid * [1, 1, 0] * (not carved and symmetries(part) is not None)
            for part, carved in zip(rig.objects, pairing.carved, strict=True)
        ]
    )
    states = pairing.states.copy()
    states.positions[:] = transform(states.object_poses, shifts)
    moved = [part.surface.shifted(-shift) for part, shift in zip(rig.objects, shifts, strict=True)]
    return with_object_surfaces(rig, moved), states
