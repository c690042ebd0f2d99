"""The class: procedural bottles, from round flasks with long necks to flat squeeze bottles."""

import colorsys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from experiments.common import grid_mesh
from sim2real_env.rig.meshes import Mesh

RINGS, SECTORS = 40, 28


@dataclass(frozen=True, eq=False)
class Member:
    """A thing that stands on z = 0, about its origin."""

    mesh: Mesh
    paint: Callable[[np.ndarray], np.ndarray]  # (N, 3) points to their linear RGB


def as_grid(member: Member) -> np.ndarray:
    """A bottle's (RINGS + 2, SECTORS + 1, 3) vertices, from the middle of its base to its top's."""
    return member.mesh.vertices.reshape(RINGS + 2, SECTORS + 1, 3)


def random_bottle(rng: np.random.Generator) -> Member:
    height_m, half_width_m = rng.uniform([0.13, 0.027], [0.23, 0.048])
    flatness, squareness = min(1, rng.uniform(0.5, 1.25)), rng.choice([2, rng.uniform(2, 4)])
    neck_m = rng.uniform(0.009, 0.7 * half_width_m * flatness)
    cap_m = neck_m + rng.uniform(0, 0.004)
    # Heights are shares of the whole.
    shoulder, cap = rng.uniform([0.4, 0.86], [0.78, 0.94])
    neck = min(cap, shoulder + rng.uniform(0.1, 0.4))
    taper, waist, waist_at = rng.uniform([-0.2, -0.1, 0.2], [0.15, 0.2, 0.45])

    z = np.linspace(0, 1, RINGS)[:, None]
    turns = np.linspace(0, 2 * np.pi, SECTORS + 1)
    across = np.abs([np.cos(turns), np.sin(turns) / flatness])
    body = half_width_m * (across**squareness).sum(0) ** (-1 / squareness)
    body = body * (1 + taper * (z - 0.3) - waist * np.exp(-(((z - waist_at) / 0.15) ** 2)))
    body = body * (1 - 0.12 * np.exp(-z / 0.02))
    rise = ((z - shoulder) / (neck - shoulder)).clip(0, 1) ** rng.uniform(0.8, 2)
    radii = np.where(z > cap, cap_m, neck_m + (body - neck_m) * (1 + np.cos(np.pi * rise)) / 2)
    radii, z = np.pad(radii, ((1, 1), (0, 0)), constant_values=1e-4), z[[0, *range(RINGS), -1]]
    grid = np.broadcast_arrays(radii * np.cos(turns), radii * np.sin(turns), z * height_m)

    plastic, lid, label, logo, stripe = (_random_colour(rng) for _ in range(5))
    low, high = shoulder * rng.uniform([0.08, 0.7], [0.4, 1])
    label_rad, logo_rad = rng.uniform([0.8, 0.25], [2.2, 0.7])

    def paint(points: np.ndarray) -> np.ndarray:
        """A label with a stripe and a logo, on the front and on the back."""
        up = points[:, 2] / height_m
        aside = np.arctan2(np.abs(points[:, 0]), np.abs(points[:, 1]))
        on_label = (up - low) / (high - low)
        labelled = (np.abs(on_label - 0.5) < 0.5) & (aside < label_rad)
        colours = np.where(labelled[:, None], label, plastic)
        colours[labelled & (on_label > 0.85)] = stripe
        colours[np.hypot((on_label - 0.45) / 0.28, aside / logo_rad) < 1] = logo
        colours[up > cap] = lid
        return colours

    return Member(grid_mesh(np.stack(grid, -1)), paint)


def _random_colour(rng: np.random.Generator) -> np.ndarray:
    """One in five is a white or a grey."""
    hue, saturation, value = rng.uniform([0, 0.6, 0.15], [1, 1, 0.8])
    return np.array(colorsys.hsv_to_rgb(hue, saturation * (rng.random() > 0.2), value))
