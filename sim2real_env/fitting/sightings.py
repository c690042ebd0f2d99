"""First guesses at the objects, grouped across all photos rather than named photo by photo."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from sim2real_env.perception.coarse_to_fine import CoarseToFine
from sim2real_env.rig.camera import resize

_SPARE = 2  # candidates beyond one an object, for stray things and doubled peaks


@dataclass(frozen=True, eq=False)
class Sightings:
    """One photo's C candidate things, each measured as if it were each of the K objects."""

    poses: np.ndarray  # (C, K, 3)
    shape_scores: np.ndarray  # (C, K) log probabilities
    colours: np.ndarray  # (C, bins) square roots of a colour histogram


def _sight(initialiser: CoarseToFine, photo: np.ndarray) -> Sightings:
    image = initialiser.even_out(resize(photo, initialiser.camera.size))
    heatmaps = initialiser.heatmaps(image)[0]
    count, remaining = len(heatmaps), heatmaps.sum(0)
    ys, xs = np.indices(remaining.shape)
    pixels, masses = [], []
    for _ in range(count + _SPARE):
        pixel, _ = initialiser.peak(remaining)
        x, y = (pixel + 0.5) * remaining.shape[1] / image.shape[1] - 0.5
        near = np.hypot(xs - x, ys - y) < 1.3
        masses.append((heatmaps * (near & (remaining > 0))).sum((1, 2)))
        pixels.append(pixel)
        remaining[near] = 0
    which = np.tile(initialiser.anchors.leaders, len(pixels))
    poses, confidence = initialiser.place_objects(image, which, np.repeat(pixels, count, axis=0))
    poses = poses.reshape(len(pixels), count, 3)
    scores = np.log(confidence.reshape(-1, count) + 0.01) + np.log(np.array(masses) + 0.01)
    colours = []
    for pose, k in zip(poses, scores.argmax(1), strict=True):
        x, y, depth = initialiser.camera.project(
            np.array([*pose[k, :2], initialiser.anchors.centres[k, 2]])
        )
        side = max(
            3,
            round(
                0.8
                * initialiser.anchors.half_widths_m[k]
                * initialiser.camera.focal_px
                / max(depth, 0.05)
            ),
        )
        centre = np.clip([x, y], 0, np.subtract(initialiser.camera.size, 1)).tolist()
        patch = cv2.getRectSubPix(image, (side, side), centre).reshape(-1, 3, 1)
        shares = np.maximum(1 - np.abs(patch / 85 - np.arange(4)), 0)  # each channel, in four bins
        colours.append(
            np.sqrt(np.einsum("pa,pb,pc->abc", *shares.swapaxes(0, 1)).ravel() / len(patch))
        )
    return Sightings(poses, scores, np.array(colours))


def first_layouts(initialiser: CoarseToFine, photos: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(N, K, 3) layouts, and the (K, K) share of photos whose shapes oppose swapping two objects.

    The initialiser knows only shapes, and confuses them now and then. So things are grouped across
    photos by colour, and each group as a whole goes to the mesh that its shapes vote for.
    """
    sightings = [_sight(initialiser, photo) for photo in photos]
    shapes = np.stack([each.shape_scores for each in sightings])
    colours = np.stack([each.colours for each in sightings])
    rows = np.arange(len(photos))[:, None]

    def assign(scores: np.ndarray) -> np.ndarray:
        """(N, K): the candidate that each object takes, none twice."""
        return np.stack([linear_sum_assignment(each.T, maximize=True)[1] for each in scores])

    def group(chosen: np.ndarray, centres: np.ndarray) -> tuple[float, np.ndarray]:
        for _ in range(8):
            distances = ((colours[:, :, None] - centres) ** 2).sum(-1)
            scores = shapes.max(2, keepdims=True) + 0.3 * shapes - 20 * np.minimum(distances, 0.7)
            chosen = assign(scores)
            order = linear_sum_assignment(shapes[rows, chosen].mean(0).T, maximize=True)[1]
            total = scores[rows, chosen, np.arange(chosen.shape[1])].sum()
            chosen = chosen[:, order]
            centres = np.median(colours[rows, chosen], axis=0)
        return float(total), chosen

    by_shape = assign(shapes)
    clearest = shapes[rows, by_shape].max(2).min(1).argsort()[::-1][:5]
    starts = [
        np.median(colours[rows, by_shape], axis=0),
        *(colours[i, by_shape[i]] for i in clearest),
    ]
    chosen = max((group(by_shape, start) for start in starts), key=lambda result: result[0])[1]
    votes = shapes[rows, chosen]  # (N, group, mesh)
    kept = np.einsum("nkk->nk", votes)
    agreement = (kept[:, :, None] + kept[:, None] > votes + votes.swapaxes(1, 2)).mean(0)
    poses = np.stack([each.poses for each in sightings])
    return poses[rows, chosen, np.arange(chosen.shape[1])], agreement
