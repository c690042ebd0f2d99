"""The last step of a frame: the painted parts, blurred as the camera blurs, over the backdrop.

It exists twice. A software driver takes ten times as long as OpenCV over each pixel, and most
pixels show only the backdrop, so there OpenCV does it. A test holds the two together.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator

import cv2
import numpy as np

from sim2real_env.render import gl
from sim2real_env.render.appearance import Appearance
from sim2real_env.render.room import room_inputs, room_source
from sim2real_env.render.shading import Shading
from sim2real_env.rig.camera import Size, resize

MIN_BLUR = 0.15  # softens the stair steps of one sample a pixel

Box = tuple[slice, slice]
"""The rows and the columns of a rectangle of pixels."""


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
        self._backdrop = backdrop_at(appearance, self._renderer.camera.size)

    def __call__(self, painted: gl.Target, blur: float, tint: np.ndarray, out: np.ndarray) -> None:
        renderer, tiles = self._renderer, painted.tiles
        # A whole number of levels, so that the backdrop is exact where no shadow falls.
        unshadowed = 255 // (1 + sum(max(0, -min(each)) for each in tint.tolist()))
        renderer.inputs["unshadowed"] = unshadowed / 255
        floor = self._shading.floor(tiles, self._pass)
        sigma = math.sqrt(0.5 / math.log(2 * (1 - blur) / blur))  # for the kernel of `compose.frag`
        for (parts, box), light, headroom, frame in zip(
            self._parts(painted), floor.staged(), self._shading.headrooms, out, strict=True
        ):
            cv2.resize(cv2.cvtColor(light, cv2.COLOR_RGBA2RGB), renderer.camera.size, frame)
            cv2.multiply(frame, self._backdrop, frame, headroom / unshadowed)
            behind = cv2.cvtColor(frame[box], cv2.COLOR_RGB2RGBA)
            self._lay_over(behind, parts, sigma, headroom)
            cv2.cvtColor(behind, cv2.COLOR_RGBA2RGB, frame[box])

    def _parts(self, painted: gl.Target) -> Iterator[tuple[np.ndarray, Box]]:
        """Of each tile, the rectangle of pixels that holds the parts, and where it is."""
        for pixels in painted.staged():
            box = box_around(pixels)
            yield pixels[box], box

    def _lay_over(self, frame: np.ndarray, parts: np.ndarray, sigma: float, gain: float) -> None:
        """Both are (H, W, 4) uint8."""
        parts = cv2.GaussianBlur(parts, (3, 3), sigma, borderType=cv2.BORDER_REPLICATE)
        cover = cv2.extractChannel(parts, 3)
        if gain != 1:
            cv2.convertScaleAbs(parts, parts, gain)
        outline = (cover - 1 < 254).ravel().nonzero()[0]  # 0 wraps round to 255
        if len(outline):
            pixels, share = words(parts), cover.take(outline) * np.float32(1 / 255)
            own, behind = _planes(pixels.take(outline)), _planes(words(frame).take(outline))
            shown = (1 - share) * behind
            as_light = np.sqrt(own * own / share + shown * behind)
            mixed = cv2.addWeighted(
                own + shown, 1 - self._optical, as_light, self._optical, 0, dtype=cv2.CV_8U
            )
            pixels.put(outline, words(cv2.transpose(mixed)))
        cv2.copyTo(parts, cover, frame)


def box_around(pixels: np.ndarray) -> Box:
    """What holds all but the zeros of (H, W, 4) uint8 pixels once they are blurred. Never empty."""
    x, y, width, height = cv2.boundingRect(pixels.reshape(len(pixels), -1))
    left, right = max(x // 4 - 1, 0), min((x + width + 3) // 4 + 1, pixels.shape[1])
    return slice(max(y - 1, 0), min(y + height + 1, len(pixels))), slice(left, right)


def words(pixels: np.ndarray) -> np.ndarray:
    """A view with one number for each RGBA pixel, which is far quicker to index."""
    return pixels.view(np.uint32)


def _planes(pixels: np.ndarray) -> np.ndarray:
    """(4, P) float32 channels of P `words`."""
    return pixels.view(np.uint8).reshape(-1, 4).T.astype(np.float32, order="C")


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
