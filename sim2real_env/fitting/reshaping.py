"""Trying the shapes that outlines suggest, and keeping those that explain the photos better."""

from dataclasses import replace

import numpy as np

from sim2real_env.fitting.outlines import Outlines
from sim2real_env.fitting.pairing import Pairing
from sim2real_env.fitting.shapes import learn_shape, shows_shape
from sim2real_env.rig import Rig

_WORTH_RESHAPING = 0.15  # of an object's cost


def reshaped(
    rig: Rig,
    pairing: Pairing,
    rows: np.ndarray,
    outlines: list[Outlines | None],
    assets: list[list[int]],
    posed: bool,
    symmetric: bool,
) -> tuple[Pairing, list[list[int]]]:
    """A copy of `pairing` with new shapes, and which of `assets` have one.

    `outlines` are of all the rig's assets, in the photos of `rows`.
    """
    trial = replace(
        pairing,
        states=pairing.states.copy(),
        surfaces=list(pairing.surfaces),
        carved=pairing.carved.copy(),
    )
    changed, poses = [], trial.states.object_poses
    for alike, own in zip(rig.assets, outlines, strict=True):
        if alike not in assets or own is None or not shows_shape(own):
            continue
        shape = learn_shape(rig.objects[alike[0]], own, posed, symmetric)
        if shape.carved or shape.is_resized:
            photo, k = own.sightings.T
            poses[rows[photo], k] = poses[rows[photo], k] @ shape.motions
            trial.carved[alike] = shape.carved
            for k in alike:
                trial.surfaces[k] = shape.surface
            changed.append(alike)
    return trial, changed


def take_better(
    pairing: Pairing, trial: Pairing, changed: list[list[int]], gains: np.ndarray
) -> None:
    """Outlines mislead where a thing is like the backdrop, so a shape must also fit better.

    `gains` is (N, K): the share of each object's cost that `trial` saves, in some photos.
    """
    for alike in changed:
        if np.nanmedian(gains[:, alike]) > (0 if pairing.carved[alike[0]] else _WORTH_RESHAPING):
            pairing.states.object_poses[:, alike] = trial.states.object_poses[:, alike]
            pairing.carved[alike] = trial.carved[alike]
            for k in alike:
                pairing.surfaces[k] = trial.surfaces[k]
