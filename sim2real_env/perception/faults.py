"""What real photos have and painted frames lack, added to the frames that networks train on."""

import cv2
import numpy as np

from sim2real_env.rig.camera import Size


class CameraFaults:
    """Stray things, soft focus, sensor noise and JPEG, for (H, W, 3) uint8 frames up to `size`."""

    def __init__(self, size: Size) -> None:
        self._noise = np.random.default_rng(0).standard_normal(
            (size[1] + 64, size[0] + 64, 3), np.float32
        )

    def __call__(self, image: np.ndarray, rng: np.random.Generator, jpeg: bool) -> np.ndarray:
        """It may draw on `image`. Give no `jpeg` to a small frame: shrinking hides the blocks."""
        height, width = image.shape[:2]
        image = np.ascontiguousarray(image)
        for _ in range(rng.integers(1, 4) if rng.random() < 0.35 else 0):
            _draw_stray(image, rng)
        if rng.random() < 0.25:
            image = cv2.GaussianBlur(image, (5, 5), rng.uniform(0.3, 0.8))
        top, left = rng.integers(64, size=2)
        noise = self._noise[top : top + height, left : left + width]
        image = cv2.addWeighted(image, 1, noise, 7 * rng.random() ** 2, 0, dtype=cv2.CV_8U)
        if rng.random() < 0.6 and jpeg:
            quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(70, 98))]
            encoded = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), quality)[1]
            return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB))
        return image


def _draw_stray(image: np.ndarray, rng: np.random.Generator) -> None:
    """A shaded lump of a random colour."""
    centre = rng.uniform(0, image.shape[1::-1])
    turns = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(4, 24)))
    outline = (
        np.column_stack([np.cos(turns), np.sin(turns)])
        * rng.uniform(0.02, 0.07, 2)
        * image.shape[1]
    )
    colour, lean = rng.beta(0.7, 0.7, 3) * 255, outline[rng.integers(len(outline))]
    for scale in (1, 0.85, 0.7, 0.5):
        corners = (centre + outline * scale + lean * (1 - scale) * 0.6).astype(np.int32)
        cv2.fillConvexPoly(image, corners, (colour * (1.4 - 0.75 * scale)).tolist(), cv2.LINE_AA)


def with_forearm(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A copy with a sleeve and a hand that reach in from outside."""
    image, size, turn = image.copy(), np.array(image.shape[1::-1]), rng.uniform(0, 2 * np.pi)
    hand, outwards = rng.uniform(0.1, 0.9, 2) * size, np.array([np.cos(turn), np.sin(turn)])
    width = rng.uniform(0.05, 0.14) * size[0]
    skin = np.array([225, 170, 140]) * rng.uniform(0.3, 1.05)
    sleeve = (rng.beta(0.6, 1.0) + rng.normal(0, 0.1, 3)).clip(0, 1) * 255
    for colour, start, thickness in ((skin, 0, 0.8), (sleeve, rng.uniform(1, 3), 1.1)):
        ends = (hand + np.outer([start * width, 2 * size[0]], outwards)).astype(int).tolist()
        for scale in (1, 0.7, 0.4):
            shade = (colour * (1.15 - 0.4 * scale)).tolist()
            cv2.line(image, ends[0], ends[1], shade, max(1, round(width * thickness * scale)))
    return image
