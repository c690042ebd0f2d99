"""A square picture of one part, cut from a photo or a fake."""

import cv2
import numpy as np

from sim2real_env.rig import Rig, States
from sim2real_env.rig.states import transform

SIDE = 128


def closeup(rig: Rig, image: np.ndarray, state: States, part: int) -> np.ndarray:
    """Around `rig.parts[part]` in a batch of one state. It is grey if that part is absent."""
    poses, own = rig.poses(state)[0], rig.parts[part]
    camera = rig.camera.resized(image.shape[1::-1]).placed(poses)
    x, y, depth = camera.project(transform(poses[part], own.centre))
    if not depth > 0:
        return np.full((SIDE, SIDE, 3), 128, np.uint8)
    scale = 2.4 * own.radius_m * camera.focal_px / depth / SIDE
    warp = np.array([[scale, 0, x - scale * SIDE / 2], [0, scale, y - scale * SIDE / 2]])
    return cv2.warpAffine(image, warp, (SIDE, SIDE), flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)
