"""Where a photo shows a thing in front of the backdrop, rather than a shadow or another light.

`Comparison.unexplained` cannot serve: it takes a grey sleeve for a shadow, and the hard, tinted
shadows of another lamp for things.
"""

import cv2
import numpy as np

from sim2real_env.perception.photometric import blurred, squares
from sim2real_env.perception.relighting import grey

# Changes are natural logarithms of factors on pixel values.
_FLOOR = 0.05  # added first, so that noise in the dark counts for little
_SAME_HUE = 0.06, 0.16  # four times the picture's median change of hue, within these
_BRIGHTNESS_PER_HUE = 1.6  # how much more the brightness of the same surface varies
_DEEPEST_SHADOW = -1.2
_SHADOW_HUE = 0.4  # for each unit of darkening: what is left in a shadow is another light
_OTHER_HUE = 0.55  # beyond what any light does
_PATTERN_PX = 9
_FAINT = 0.012  # a pattern below this proves nothing either way
_KEPT, _ERASED = 0.2, -0.2
_OUTLINE_PX = 6
_SPECK, _GAP = np.ones((3, 3), np.uint8), np.ones((11, 11), np.uint8)


def stray_pixels(photo: np.ndarray, backdrop: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """(h, w) bool, from (h, w, 3) images in [0, 1] at one exposure. `covered` pixels are left out.

    Light and shadow leave the backdrop's pattern, and a thing hides it. Where the backdrop is too
    plain for that, a thing is what has a colour that no shadow would give. It must also have a
    sharp outline, which glare lacks, so of a large one only the rim may be returned.
    """
    seen, bare = (cv2.log(np.maximum(each, 0) + np.float32(_FLOOR)) for each in (photo, backdrop))
    change = seen - bare
    brightness = grey(change)
    hue = np.sqrt(np.maximum(squares(change) - 3 * brightness**2, 0))
    same = np.clip(4 * float(np.median(hue[::3, ::3])), *_SAME_HUE).item()
    changed = ((np.abs(brightness) > _BRIGHTNESS_PER_HUE * same) | (hue > same)) & ~covered
    tinted = hue + _SHADOW_HUE * np.minimum(brightness, 0)
    odd = (tinted > _SAME_HUE[1]) | (brightness < _DEEPEST_SHADOW) | (brightness > 0)
    pattern = _pattern_kept(grey(seen), grey(bare), changed)
    things = changed & ((tinted > _OTHER_HUE) | (pattern < np.where(odd, _KEPT, _ERASED)))
    may_be_glare = (pattern >= _ERASED) | (same >= _SAME_HUE[1])  # under another light, any may
    things &= _near_new_edges(seen, bare, changed, same) | ~may_be_glare
    things = cv2.morphologyEx(things.astype(np.uint8), cv2.MORPH_OPEN, _SPECK)
    # A dark band may pass for a shadow, and must not cut a tall thing into two short ones.
    return changed & (cv2.morphologyEx(things, cv2.MORPH_CLOSE, _GAP) > 0)


def _near_new_edges(
    seen: np.ndarray, bare: np.ndarray, changed: np.ndarray, step: float
) -> np.ndarray:
    """(h, w) near where the photo changes by `step` a pixel, and the backdrop has no such edge."""

    def steepness(image: np.ndarray) -> np.ndarray:
        across, down = (squares(cv2.Sobel(image, -1, x, 1 - x, scale=1 / 8)) for x in (1, 0))
        return across + down

    old = cv2.dilate(steepness(bare), _SPECK)
    new = changed & (steepness(cv2.medianBlur(seen, 3)) > np.maximum(step**2, 1.5 * old))
    return cv2.blur(new.astype(np.float32), (2 * _OUTLINE_PX + 1,) * 2) > 0.025


def _pattern_kept(seen: np.ndarray, bare: np.ndarray, changed: np.ndarray) -> np.ndarray:
    """(h, w) about 0.5 where the backdrop's fine detail shows among the `changed` pixels nearby,
    -0.5 where it is gone, and 0 where there is none to judge by."""
    inside = cv2.erode(changed.astype(np.uint8), _SPECK).astype(np.float32)
    total = blurred(inside, 1.5) + np.float32(1e-3)
    # Clipping keeps the edge of a shadow or of a strip of tape from outvoting the rest.
    seen, bare = (
        inside * (each - blurred(each * inside, 1.5) / total).clip(-0.1, 0.1)
        for each in (seen, bare)
    )
    shared, own = (cv2.blur(each * bare, (_PATTERN_PX,) * 2) for each in (seen, bare))
    return (shared - own / 2) / (own + _FAINT**2)
