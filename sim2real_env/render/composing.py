"""The last step of a frame: the painted parts, blurred as the camera blurs, over the backdrop.

It exists twice. A software driver takes ten times as long as OpenCV over each pixel, and most
pixels show only the backdrop, so there OpenCV does it. A test holds the two together.
"""

import math
from abc import ABC, abstractmethod

import cv2
import numpy as np

from sim2real_env.render import gl
from sim2real_env.render.appearance import Appearance
from sim2real_env.render.room import room_inputs, room_source
from sim2real_env.render.shading import Shading
from sim2real_env.rig.camera import Size, resize

MIN_BLUR = 0.15  # softens the stair steps of one sample a pixel


class Composer(ABC):
    def __init__(self, shading: Shading, appearance: Appearance) -> None:
        self._shading, self._renderer, self._optical = shading, shading.renderer, appearance.optical

    @abstractmethod
    def __call__(self, painted: gl.Target, blur: float, tint: np.ndarray, out: np.ndarray) -> None:
        """Fill the (tiles, H, W, 3) `out`. `blur` is a variance in pixels squared, under 2/3, and
        `tint` is the floor's."""


class InShader(Composer):
    """For frames `scale` times the size of the photos."""

    def __init__(self, shading: Shading, appearance: Appearance, scale: float) -> None:
        super().__init__(shading, appearance)
        renderer, room = self._renderer, appearance.room if shading.renderer.camera.mount else None
        prelude = f"#define PAINTED\n{renderer.prelude}{room_source(renderer.rig) if room else ''}"
        corners = "#define CORNERS" * int(appearance.blur * scale**2 > MIN_BLUR)
        self._pass = gl.Pass("fill.vert", "compose.frag", prelude + corners)
        renderer.inputs.update(
            room_inputs(room, self._pass, scale)
            if room
            else {"backdrop": self._pass.texture(backdrop_at(appearance, renderer.camera.size))}
        )

    def __call__(self, painted: gl.Target, blur: float, tint: np.ndarray, out: np.ndarray) -> None:
        inputs = self._renderer.inputs
        inputs.update(painted=painted.textures[0], blur=blur, optical=self._optical)
        self._shading.floor(painted.tiles)
        photo = self._renderer.target("photo", painted.tiles, painted.size, [(4, "f1")])
        self._pass.draw(photo, inputs)
        photo.read(0, out)


class InOpenCV(Composer):
    """For a fixed camera. The shader gives the table's light on the coarse grid of its shadows."""

    def __init__(self, shading: Shading, appearance: Appearance) -> None:
        super().__init__(shading, appearance)
        self._pass = gl.Pass("fill.vert", "floor.frag", "#define PAINTED")
        backdrop = backdrop_at(appearance, self._renderer.camera.size)
        self._backdrop = cv2.cvtColor(backdrop, cv2.COLOR_RGB2RGBA)

    def __call__(self, painted: gl.Target, blur: float, tint: np.ndarray, out: np.ndarray) -> None:
        renderer, tiles = self._renderer, painted.tiles
        # A whole number of levels, so that the backdrop is exact where no shadow falls.
        unshadowed = 255 // (1 + sum(max(0, -min(each)) for each in tint.tolist()))
        renderer.inputs["unshadowed"] = unshadowed / 255
        floor = self._shading.floor(tiles, self._pass)
        sigma = math.sqrt(0.5 / math.log(2 * (1 - blur) / blur))  # for the kernel of `compose.frag`
        for parts, light, headroom, frame in zip(
            painted.staged(), floor.staged(), self._shading.headrooms, out, strict=True
        ):
            behind = cv2.resize(light, painted.size)
            cv2.multiply(behind, self._backdrop, behind, headroom / unshadowed)
            self._lay_over(behind, parts, sigma, headroom)
            cv2.cvtColor(behind, cv2.COLOR_RGBA2RGB, frame)

    def _lay_over(self, frame: np.ndarray, parts: np.ndarray, sigma: float, gain: float) -> None:
        """Both are (H, W, 4) uint8. Only the rectangle that holds the parts is worked on."""
        x, y, width, height = cv2.boundingRect(cv2.extractChannel(parts, 3))
        if not width:
            return
        box = np.s_[max(y - 1, 0) : y + height + 1, max(x - 1, 0) : x + width + 1]
        parts = cv2.GaussianBlur(parts[box], (3, 3), sigma, borderType=cv2.BORDER_REPLICATE)
        cover, frame = cv2.extractChannel(parts, 3), frame[box]
        if gain != 1:
            cv2.convertScaleAbs(parts, parts, gain)
        outline = (cover - 1 < 254).ravel().nonzero()[0]  # 0 wraps round to 255
        if len(outline):
            pixels, share = _words(parts), cover.take(outline) * np.float32(1 / 255)
            own, behind = _planes(pixels.take(outline)), _planes(_words(frame).flat[outline])
            shown = (1 - share) * behind
            as_light = np.sqrt(own * own / share + shown * behind)
            mixed = cv2.addWeighted(
                own + shown, 1 - self._optical, as_light, self._optical, 0, dtype=cv2.CV_8U
            )
            pixels.put(outline, _words(cv2.transpose(mixed)))
        cv2.copyTo(parts, cover, frame)


def _words(pixels: np.ndarray) -> np.ndarray:
    """A view with one number for each RGBA pixel, which is far quicker to index."""
    return pixels.view(np.uint32)


def _planes(words: np.ndarray) -> np.ndarray:
    """(4, P) float32 channels of P pixels."""
    return words.view(np.uint8).reshape(-1, 4).T.astype(np.float32, order="C")


def backdrop_at(appearance: Appearance, size: Size) -> np.ndarray:
    """Enlarging adds no detail, but the camera's blur, which would grow with it, is taken out."""
    backdrop = appearance.backdrop
    if (scale := size[0] / backdrop.shape[1]) <= 1:
        return resize(backdrop, size)
    # To first order, a blur adds half its variance times the Laplacian. A pixel's own area blurs
    # by 1/12, and what that lost is aliased, not merely faint.
    excess = max(appearance.blur * (1 - scale**-2) - 1 / 12, 0)
    curvature = cv2.Laplacian(backdrop, cv2.CV_32F, borderType=cv2.BORDER_REPLICATE)
    enlarged = cv2.resize(backdrop - excess / 2 * curvature, size, interpolation=cv2.INTER_LANCZOS4)
    return enlarged.round().clip(0, 255).astype(np.uint8)
