"""The backdrop of a moved camera, from the old one and a few photos."""

import cv2
import numpy as np

from sim2real_env.perception.photometric import blurred
from sim2real_env.realigning.table_pose import contrast, local_correlation
from sim2real_env.rig import Camera, Rig
from sim2real_env.translate.backdrop import (
    LOG_OUTLIER,
    exposure,
    fill_unseen,
    grown,
    median_backdrop,
)
from sim2real_env.translate.scenery import View, on_table, reproject

_PARALLAX = 1 / 40  # of the picture's width: how far a thing of unknown depth may have shifted
_NOISE = 8  # grey levels


def usual_picture(photos: np.ndarray, covered: np.ndarray | None = None) -> np.ndarray:
    """The median of the photos, once their exposures are evened out."""
    first = median_backdrop(photos)
    evened = [cv2.transform(photo, np.diag(1 / exposure(photo, first))) for photo in photos]
    return median_backdrop(np.stack(evened), covered)


def _workspace(rig: Rig, camera: Camera) -> np.ndarray:
    """(H, W) where an object may show, which the photos may never have left bare."""
    mask = np.zeros(camera.size[::-1], np.uint8)
    if rig.objects:
        margin = max(part.footprint_m for part in rig.objects)
        xs, ys = (rig.object_area + np.array([[-margin], [margin]])).T
        corners = np.array([[x, y, z] for x in xs for y in ys for z in (0, rig.tallest_m)])
        hull = cv2.convexHull(camera.project(corners)[:, :2].round().astype(np.int32))
        cv2.fillConvexPoly(mask, hull, (1,))
    return mask > 0


def moved_backdrop(rig: Rig, old: View, photos: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """Through the rig's camera and under the old light. Parts are in the way where `covered`.

    The table comes from the old backdrop, which has no shadows or stray things on it. The photos
    give what was out of view, and what lies at an unknown depth and so has shifted.
    """
    camera = rig.camera.resized(old.camera.size)
    known, unseen = reproject(rig, [old], camera)
    seen, hidden = usual_picture(photos, covered).astype(np.float32), covered.all(0)
    table = on_table(rig, camera)
    ratios = np.log((known.clip(0) + 8) / (seen + 8))
    weights = (~unseen & ~hidden)[..., None] * 1.0
    gain = np.log(1 / exposure(seen, known)) * np.ones_like(ratios)
    for sigma, scale in ((camera.size[0] / 8, 4), (camera.size[0] / 30, 1.5)):
        left = ratios - gain
        trust = weights / (1 + (left**2).mean(-1, keepdims=True) / (scale * LOG_OUTLIER) ** 2) ** 2
        gain += blurred(left * trust, sigma) / (blurred(trust, sigma)[..., None] + 0.01)
    seen = (seen + 8) * np.exp(gain) - 8

    filled = np.where(unseen[..., None], seen, known).clip(0)
    shifted = local_correlation(contrast(filled), contrast(seen.clip(0))) < 0.5
    from_photos = (~table | (shifted & ~_workspace(rig, camera))) & ~hidden
    # A shift brings only colours that were nearby. Anything else is new, such as an unlogged arm.
    nearby = np.ones((2 * round(_PARALLAX * camera.size[0]) + 1,) * 2, np.uint8)
    beyond = np.maximum(seen - cv2.dilate(filled, nearby), cv2.erode(filled, nearby) - seen)
    from_photos &= ~grown(blurred(beyond.max(-1), 1.0) > _NOISE)
    share = np.maximum(blurred(from_photos * 1.0, 1.0), unseen)[..., None]
    return fill_unseen(share * seen + (1 - share) * known, unseen & hidden)
