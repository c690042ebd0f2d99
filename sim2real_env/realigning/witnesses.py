"""What stands apart from the table, and so tells a moved camera from a moved table."""

import cv2
import numpy as np

from sim2real_env.realigning.table_pose import contrast
from sim2real_env.render import Appearance, Painter
from sim2real_env.rig import Camera, Rig, States
from sim2real_env.translate.backdrop import grown
from sim2real_env.translate.scenery import View, on_table, reproject

_MIN_PIXELS = 100  # of a link, a photo
_RECOGNISED = 0.55  # the correlation from which a link counts as seen
_AS_GOOD = 0.85  # of the best correlation; a plain link fits about as well when slid along itself
_SLACK = 1 / 320  # of the picture's width
_ROOM_STAYED, _CLEARLY = 0.6, 0.25  # a correlation, and its lead over another


def arm_shift_px(
    rig: Rig, appearance: Appearance, photos: np.ndarray, states: States, reach: int
) -> float | None:
    """How far the arm in the photos is from its drawing, up to `reach`; None if it is not seen.

    Each link is sought on its own, so one that is not where `states` has it has no say.
    """
    painter, side = Painter(rig, appearance, photos.shape[2:0:-1]), 2 * reach + 1
    products, energies = np.zeros((2, len(rig.links), side, side))
    drawn_energies, pixels = np.zeros((2, len(rig.links)))
    for row, photo in enumerate(photos):
        frame, scene = (each[0] for each in painter.with_depths(states[row]))
        drawn, seen = contrast(frame), np.pad(contrast(photo), reach)
        for link in range(len(rig.links)):
            mask = (scene[..., 2] == link + 1).astype(np.uint8)
            if mask.any():
                x, y, width, height = cv2.boundingRect(mask)
                window = seen[y : y + height + 2 * reach, x : x + width + 2 * reach]
                own, shape = (
                    each[y : y + height, x : x + width].astype(np.float32)
                    for each in (drawn * mask, mask)
                )
                products[link] += cv2.matchTemplate(window, own, cv2.TM_CCORR)
                energies[link] += cv2.matchTemplate(window**2, shape, cv2.TM_CCORR)
                drawn_energies[link] += (own**2).sum()
                pixels[link] += mask.sum()
    correlations = products / np.sqrt(energies.clip(0) * drawn_energies[:, None, None] + 1e-6)
    counted = (pixels >= _MIN_PIXELS * len(photos)) & (correlations.max((1, 2)) >= _RECOGNISED)
    if not counted.any():
        return None
    scores = np.average(correlations[counted], 0, pixels[counted])
    shifts = np.hypot(*(np.indices(scores.shape) - reach))
    if scores[shifts <= _SLACK * photos.shape[2]].max() >= _AS_GOOD * scores.max():
        return 0.0
    return float(shifts.flat[scores.argmax()])


def room_stayed(rig: Rig, old: View, picture: np.ndarray, camera: Camera) -> bool:
    """Whether all beside the table looks as it did, and not as it would from `camera`."""
    size = old.camera.size
    moved, unseen = reproject(rig, [old], camera.resized(size))
    beside = ~grown(on_table(rig, old.camera) | on_table(rig, camera.resized(size)) | unseen)
    if beside.sum() < 0.02 * beside.size:
        return False
    seen = contrast(picture)[beside]
    as_before, as_moved = (
        seen @ each / (np.linalg.norm(seen) * np.linalg.norm(each) + 1e-6)
        for each in (contrast(old.backdrop)[beside], contrast(moved)[beside])
    )
    return bool(as_before > max(_ROOM_STAYED, as_moved + _CLEARLY))
