"""The arm's drawn outline against the photos' own edges, which no fitted texture can hide."""

from dataclasses import dataclass

import cv2
import numpy as np

from sim2real_env.perception.photometric import blurred, squares
from sim2real_env.render import Renderer
from sim2real_env.rig import Rig, States
from sim2real_env.rig.camera import Camera

_MOST_POINTS, _MIN_POINTS = 1200, 40
_REACH_PX = 14  # of a picture 320 wide
_DEPTHS = np.linspace(-0.06, 0.06, 13)  # as shares of the arm's distance
_INSETS = (
    np.array([0, 0.8, 1.6]) / 320
)  # of the width: a mesh is often a little fatter than its arm
_MIN_SHARPNESS = 1.15
_MAX_OFFSET_PX, _MAX_OFFSET_M = 1.5, 0.006
_BETTER = 1.08  # another place must fit by this factor better than where the arm is drawn


@dataclass(frozen=True)
class ArmOffset:
    """How far the arm in the photos is from where the rig puts it."""

    across_m: float  # square to the camera's axis
    along_m: float
    pixel_m: float  # a pixel's size at the arm
    sharpness: float  # how much stronger the edges are on its outline than round about

    @property
    def is_clear(self) -> bool:
        return self.sharpness >= _MIN_SHARPNESS

    @property
    def fault(self) -> str | None:
        """What to tell the user, if the arm is plainly not where it is drawn."""
        limit_m = max(_MAX_OFFSET_M, _MAX_OFFSET_PX * self.pixel_m)
        if not self.is_clear or (self.across_m <= limit_m and self.along_m <= 2 * limit_m):
            return None
        return (
            f"The arm in the photos is about {1000 * np.hypot(self.across_m, self.along_m):.0f} mm "
            "from where the rig's camera puts it, so every position is off. Run `sim2real "
            "calibrate`, check with `sim2real overlay`, and fit again."
        )


def _outline(camera: Camera, scene: np.ndarray, links: int) -> np.ndarray:
    """(P, 5) x, y, depth and outward direction, where the arm borders on the backdrop."""
    arm = ((scene[..., 2] > 0) & (scene[..., 2] <= links)).astype(np.float32)
    beside_backdrop = cv2.dilate(
        (scene[..., 2] == 0).astype(np.uint8), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    )
    y, x = np.nonzero(arm * beside_backdrop)
    outwards = -np.column_stack(
        [cv2.Sobel(blurred(arm, 1.2), -1, *axis)[y, x] for axis in ((1, 0), (0, 1))]
    )
    outwards = outwards / (np.linalg.norm(outwards, axis=1, keepdims=True) + 1e-9)
    return np.column_stack(
        [x + outwards[:, 0] / 2, y + outwards[:, 1] / 2, scene[y, x, 3], outwards]
    )


def arm_offset(
    rig: Rig, photos: np.ndarray, states: States, along: bool = True
) -> ArmOffset | None:
    """The shift of the whole arm that puts its outline on the strongest edges; None if unseen.

    Looking `along` the camera's axis too takes ten times as long.
    """
    depths = _DEPTHS if along else np.zeros(1)
    renderer = Renderer(rig, photos.shape[2:0:-1])
    camera, reach = renderer.camera, round(_REACH_PX * renderer.size[0] / 320)
    outlines = [
        _outline(camera, renderer.depths(states[row])[0], len(rig.links))
        for row in range(len(photos))
    ]
    count = sum(map(len, outlines))
    if count < _MIN_POINTS * len(photos) / 2:
        return None
    distance = float(np.median(np.concatenate(outlines)[:, 2]))
    shifts = np.stack(np.meshgrid(*[np.arange(-reach, reach + 1.0)] * 2), -1).reshape(-1, 2)
    scores = np.zeros((len(_INSETS), len(depths), len(shifts)))
    for photo, points in zip(photos, outlines, strict=True):
        points = points[:: 1 + count // _MOST_POINTS]
        if not len(points):
            continue
        smooth = blurred(photo / np.float32(255), 0.8)
        gradients = [cv2.Sobel(smooth, -1, *axis, ksize=1) for axis in ((1, 0), (0, 1))]
        nearness = distance / points[:, 2:3]
        moves = (shifts.T[:, None] * nearness).astype(np.float32)  # (2, points, shifts)
        outwards = points[:, 3:].T.astype(np.float32)[..., None, None]
        for i, j in np.ndindex(scores.shape[:2]):
            spread = (points[:, :2] - points[:, :2].mean(0)) * depths[j] * nearness
            inset = points[:, 3:] * _INSETS[i] * camera.size[0]
            x, y = (points[:, :2] - spread - inset).T.astype(np.float32)[..., None] + moves
            dx, dy = (cv2.remap(each, x, y, cv2.INTER_LINEAR) for each in gradients)
            across = np.sqrt(squares(dx * outwards[0] + dy * outwards[1]))
            # The root and the cap keep a few bold edges from deciding.
            scores[i, j] += np.sqrt(np.minimum(across, 0.4)).sum(0)
    scores = scores.max(0)
    drawn = scores[len(depths) // 2, len(shifts) // 2]
    depth, shift = np.unravel_index(scores.argmax(), scores.shape)
    pixel_m, sharpness = (
        distance / camera.focal_px,
        float(scores.max() / (np.median(scores) + 1e-9)),
    )
    if scores.max() < _BETTER * drawn:
        return ArmOffset(0, 0, pixel_m, sharpness)
    if scores.max() < _BETTER * scores[len(depths) // 2].max():
        depth, shift = len(depths) // 2, scores[len(depths) // 2].argmax()
    return ArmOffset(
        float(np.linalg.norm(shifts[shift])) * pixel_m,
        float(abs(depths[depth])) * distance,
        pixel_m,
        sharpness,
    )
