"""What a translator has learned: the paint and the light, and each camera's own view."""

from dataclasses import dataclass, field, fields, replace

import numpy as np

from sim2real_env.render.room import Room
from sim2real_env.render.shading import Lamp


@dataclass(frozen=True, eq=False)
class CameraLook:
    """What is particular to one camera. `Appearance` says what each field is."""

    backdrop: np.ndarray
    floor_tint: np.ndarray
    blur: float
    optical: float
    gain: np.ndarray
    room: Room | None


@dataclass(frozen=True, eq=False)
class Appearance:
    """How a rig appears to its first camera. Without textures, a palette gives the paint."""

    backdrop: np.ndarray  # (h, w, 3) uint8: the view with no part or shadow in it; at home, if any
    lamp: Lamp
    floor_tint: np.ndarray  # (4 features, RGB): how much each floor feature darkens the table
    blur: float  # the camera's, as a variance in backdrop pixels squared
    optical: float = 0.5  # the share of that blur that mixes light, as a lens does, not values
    textures: np.ndarray | None = None  # (parts, T, T, 4) uint8: RGB, and a code for the material
    light: list[list[np.ndarray]] | None = None  # the light network's weights and biases
    gain: np.ndarray = field(default_factory=lambda: np.ones(3))  # this camera's, on the parts
    room: Room | None = None  # what a camera on the arm has in place of a backdrop
    others: dict[str, CameraLook] = field(default_factory=dict)  # the other cameras', by name

    @property
    def look(self) -> CameraLook:
        return CameraLook(*(getattr(self, each.name) for each in fields(CameraLook)))

    def through(self, name: str, first: str) -> "Appearance":
        """As the camera `name` sees it. `first` names the one that sees it now."""
        looks = self.others | {first: self.look}
        own = looks.pop(name)
        return replace(self, **vars(own), others=looks)
