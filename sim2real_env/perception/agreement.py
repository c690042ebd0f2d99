"""How each drawn part compares with the photo, by measures that a change of light leaves alone."""

from dataclasses import dataclass

import cv2
import numpy as np

from sim2real_env.perception.photometric import (
    Comparison,
    PhotometricObjective,
    blurred,
    pixel_costs,
    squares,
)
from sim2real_env.perception.relighting import grey, relit

_PLAINLY = 0.005  # a pixel's cost at a colour difference of 0.08
_FAINTEST_SHADOW = 0.15  # as a sum of squared shares of the light


@dataclass(frozen=True, eq=False)
class Agreement:
    """How each of a rig's parts, as drawn, compares with the photo. All are (parts,)."""

    pixels: np.ndarray  # how many show it
    unexplained: np.ndarray  # the share of those that are plainly wrong
    support: np.ndarray  # -1 to 1: how much better than bare backdrop it explains them
    missing: np.ndarray  # the share of them, inside the rim, that plainly show bare backdrop
    correlation: np.ndarray  # of fine detail, over those pixels and its outline
    pattern: np.ndarray  # how strongly its inner detail shows in the photo, where 1 is as drawn
    shadow: np.ndarray  # the same for the shadow round it, or NaN if none is drawn


def agreement_of(objective: PhotometricObjective, comparison: Comparison) -> Agreement:
    drawing, photo, fake = comparison.drawing, comparison.photo, comparison.fake
    count = len(objective.rig.parts) + 1

    def sums(labels: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        rows = np.flatnonzero(labels)
        return np.bincount(
            labels.ravel()[rows], None if values is None else values.ravel()[rows], count
        )[1:]

    def detail(image: np.ndarray) -> np.ndarray:
        return blurred(image, 0.6) - blurred(image, 1.5)

    labels, box = drawing.labels.astype(np.uint8), np.ones((3, 3), np.uint8)
    highest, lowest = cv2.dilate(labels, box), cv2.erode(labels, box)
    inner, near = labels * (highest == lowest), np.where(highest > 0, drawing.owners, 0)
    pixels = sums(labels)
    bare = relit(objective.backdrop, comparison.gains.on_backdrop)
    bare_costs = pixel_costs(photo, bare)
    as_bare, as_drawn = sums(labels, bare_costs), sums(labels, comparison.costs)
    missing = (comparison.costs > 3 * bare_costs + _PLAINLY) & (drawing.cover > 0.9)
    missing &= grey(comparison.target) < 0.95  # where the sensor saturates, all looks alike

    seen, drawn = detail(photo), detail(fake)
    seen2, drawn2 = squares(seen), squares(drawn)
    product = (squares(seen + drawn) - seen2 - drawn2) / 2
    correlation = sums(near, product) / np.sqrt(sums(near, seen2) * sums(near, drawn2) + 1e-9)

    inside = (drawing.cover > 0.98).astype(np.float32)[..., None]
    total = blurred(inside, 1.5)[..., None] + np.float32(1e-3)
    seen, drawn = (image - blurred(image * inside, 1.5) / total for image in (photo, fake))
    faint = 0.02**2 * sums(inner) + 1e-6  # detail below the noise proves nothing either way
    pattern = (sums(inner, (seen * drawn).sum(-1)) + faint) / (sums(inner, squares(drawn)) + faint)

    # Beside a thing that is not where it seems, but in the air, the table lacks its shadow.
    beside = cv2.dilate(drawing.owners.astype(np.uint8), np.ones((5, 5), np.uint8)) * (highest == 0)
    lit = grey(objective.backdrop) + np.float32(0.05)
    seen, drawn = ((lit - 0.05 - grey(image)) / lit for image in (photo, drawing.image))
    weight = sums(beside, drawn * drawn)
    shadow = np.where(
        weight > _FAINTEST_SHADOW, sums(beside, seen * drawn) / (weight + 1e-9), np.nan
    )
    return Agreement(
        pixels,
        sums(labels, comparison.unexplained) / np.maximum(pixels, 1),
        (as_bare - as_drawn) / (as_bare + as_drawn + 1e-9),
        sums(labels, missing) / np.maximum(pixels, 1),
        correlation,
        pattern,
        shadow,
    )
