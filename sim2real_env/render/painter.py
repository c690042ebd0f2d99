"""Painting whole frames in the shader: textures, light, shadows and the camera's blur."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import cv2
import moderngl
import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.render import context, gl
from sim2real_env.render.appearance import Appearance
from sim2real_env.render.composing import MIN_BLUR, Composer, InOpenCV, InShader
from sim2real_env.render.enlarging import PRELUDE, Enlarging, light_step
from sim2real_env.render.scenes import Poses
from sim2real_env.render.shading import LARGE_PIXELS, Lamp, Shading
from sim2real_env.rig import Rig
from sim2real_env.rig.camera import Size, pad

MAX_BLUR = 0.66
_SUBPIXELS = np.array([[-1, -3], [3, -1], [1, 3], [-3, 1]]) / 8


class Painter:
    """Turns poses into (N, H, W, 3) uint8 RGB frames, each pixel painted at the size asked for."""

    def __init__(self, rig: Rig, appearance: Appearance, size: Size | None = None) -> None:
        if rig.camera.mount is not None and appearance.room is None:
            raise Sim2RealError(
                f"The camera {rig.camera_name!r} moves with the arm, so it is painted only by a "
                "translator that was fitted on its photos."
            )
        self.appearance = appearance
        width, height = rig.camera.size_within(size or rig.camera.size)
        self._scale = width / appearance.backdrop.shape[1]
        is_small = self._scale <= 0.5 and 4 * width * height <= LARGE_PIXELS
        coarse = is_small and rig.camera.mount is None  # a wrist sees shadows close up
        self.shading = Shading(rig, size, appearance.lamp, coarse)
        self.renderer = self.shading.renderer
        self.renderer.inputs["camera_gain"] = gl.floats(appearance.gain)
        self.relight(appearance.lamp, appearance.floor_tint)

    def relight(self, lamp: Lamp, floor_tint: np.ndarray) -> None:
        self.shading.lamp, self._floor_tint = lamp, floor_tint
        self.renderer.inputs["floor_tint"] = gl.floats(floor_tint)

    def __call__(self, poses: Poses, palette: np.ndarray | None = None) -> np.ndarray:
        """`palette` is (N, parts, 4, 4), as `paint.frag` reads it, where there are no textures."""
        return self._paint(poses, palette)

    def with_depths(
        self, poses: Poses, palette: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Frames, and the scenes with depth that they were painted from."""
        frames, scenes = self._with_buffers(poses, palette, 1)
        return frames, scenes

    def with_normals(self, poses: Poses) -> list[np.ndarray]:
        """Frames, scenes with depth, and (N, H, W, 4) normals in the base frame."""
        return self._with_buffers(poses, None, 2)

    def _with_buffers(
        self, poses: Poses, palette: np.ndarray | None, count: int
    ) -> list[np.ndarray]:
        buffers: list[list[np.ndarray]] = [[] for _ in range(count)]
        frames = self._paint(poses, palette, buffers)
        whole = (strips[0] if len(strips) == 1 else np.concatenate(strips) for strips in buffers)
        return [frames, *(pad(each, self.renderer.size) for each in whole)]

    def smooth(self, poses: Poses) -> np.ndarray:
        """Frames with four samples a pixel, for four times the work."""
        total = sum(self._paint(poses, jitter=offset).astype(np.uint16) for offset in _SUBPIXELS)
        return ((np.asarray(total) + 2) // 4).astype(np.uint8)

    def _paint(
        self,
        poses: Poses,
        palette: np.ndarray | None = None,
        buffers: Sequence[list[np.ndarray]] = (),
        jitter: np.ndarray | None = None,
    ) -> np.ndarray:
        renderer, (width, height) = self.renderer, self.renderer.camera.size
        # A camera with more pixels has a lens to match, and blurs over as many of its own.
        variance = self.appearance.blur * min(self._scale, 1) ** 2
        variance -= 0 if jitter is None else _SUBPIXELS.var()
        blur = min(max(variance, MIN_BLUR), MAX_BLUR)
        x, y = (0.0, 0.0) if jitter is None else jitter
        renderer.inputs["jitter"] = x / width, y / height
        enlarging = None if buffers or jitter is not None else self._enlarging
        done, draw_scene = 0, self.shading.strips_of(poses, enlarging.size if enlarging else None)

        def fill(tiles: int, out: np.ndarray) -> None:
            nonlocal done
            if palette is not None:
                size = (4 * palette.shape[1], 1)
                texture = renderer.target("palette", tiles, size, [(4, "f4")]).textures[0]
                texture.write(np.ascontiguousarray(palette[done : done + tiles], np.float32))
                renderer.inputs["palette"] = texture
            scene = draw_scene(tiles)
            painted = self._paint_over(scene, packed=bool(enlarging))
            (enlarging or self._composer)(painted, blur, self._floor_tint, out)
            for attachment, kept in enumerate(buffers):
                kept.append(scene.read(attachment))
            done += tiles

        return renderer.collect(poses, 3, np.uint8, fill)

    def _paint_over(self, scene: gl.Target, packed: bool) -> gl.Target:
        """The parts' colours or, if `packed`, their light and their labels."""
        renderer, formats = self.renderer, [(4, "f1")] * (1 + packed)
        shader, own_inputs = self._light_pass if packed else (self._pass, {})
        # Testing against the scene's depth spares the background the light network.
        painted = renderer.target(
            f"painted {packed}", scene.tiles, scene.size, formats, depth=scene
        )
        painted.buffer.clear()
        shader.draw(painted, renderer.inputs | own_inputs, moderngl.DEPTH_TEST, ">")
        return painted

    @cached_property
    def _enlarging(self) -> Enlarging | None:
        appearance, camera = self.appearance, self.renderer.camera
        step = light_step(camera.size, appearance.backdrop.shape[1::-1])
        if step > 1 and appearance.light and camera.mount is None and context.is_software():
            return Enlarging(self.shading, appearance, step)
        return None

    @cached_property
    def _composer(self) -> Composer:
        if context.is_software() and self.renderer.camera.mount is None:
            return InOpenCV(self.shading, self.appearance)
        return InShader(self.shading, self.appearance, self._scale)

    @cached_property
    def _pass(self) -> gl.Pass:
        return self._painting("")

    @cached_property
    def _light_pass(self) -> tuple[gl.Pass, dict[str, Any]]:
        """With the rays of its own, smaller picture."""
        assert self._enlarging
        shader, camera = self._painting(PRELUDE), self.renderer.camera.resized(self._enlarging.size)
        return shader, {"rays": shader.texture(camera.pixel_rays)}

    def _painting(self, prelude: str) -> gl.Pass:
        appearance, inputs = self.appearance, self.renderer.inputs
        network = _light_source(appearance.light) if appearance.light else ""
        paint = gl.Pass(
            "fill.vert", "paint.frag", f"{prelude}#define PAINTED\n{self.renderer.prelude}{network}"
        )
        if appearance.textures is not None and "textures" not in inputs:
            inputs["textures"] = paint.texture(self._band_limited(appearance.textures), smooth=True)
        return paint

    def _band_limited(self, textures: np.ndarray) -> np.ndarray:
        """Textures without the detail that a frame smaller than the photos would alias, or that a
        larger one would show though the photos could not: that is only the fit's noise."""
        if self._scale == 1:
            return textures
        camera = self.renderer.camera
        middle = (
            self.appearance.lamp.cell[:3] if camera.mount is None else camera.position * [1, 1, 0.5]
        )
        pixel_m = np.linalg.norm(camera.position - middle) / camera.focal_px
        sigma_m = 0.25 * pixel_m * np.sqrt(abs(1 - self._scale**2))
        blurred = []
        for texture, part in zip(textures, self.renderer.rig.parts, strict=True):
            texel_m = np.sqrt(2 * part.area_m2) / len(texture)  # charts fill about half an atlas
            blurred.append(cv2.GaussianBlur(texture, (0, 0), sigma_m / texel_m))
        return np.stack(blurred)


def _light_source(layers: list[list[np.ndarray]]) -> str:
    """The network as GLSL constants, four units to a vector: uniforms are far slower on a CPU.

    Each input goes to all of a layer's sums in turn, so that no addition waits for the one before.
    """
    lines = ["#define LEARNED", "mat2x4 light(vec4 x0_0, vec4 x0_1, vec4 x0_2, vec4 x0_3) {"]
    for depth, (weight, bias) in enumerate(layers):
        sums = [f"x{depth + 1}_{k}" for k in range(len(bias) // 4)]
        for name, values in zip(sums, bias.reshape(-1, 4), strict=True):
            lines.append(f"vec4 {name} = {gl.constant('vec4', values)};")
        for i, column in enumerate(weight.T):
            for name, values in zip(sums, column.reshape(-1, 4), strict=True):
                lines.append(
                    f"{name} += {gl.constant('vec4', values)} * x{depth}_{i // 4}[{i % 4}];"
                )
        if depth < len(layers) - 1:
            lines += [f"{name} = max({name}, 0.0);" for name in sums]
    return "\n".join([*lines, f"return mat2x4(x{len(layers)}_0, x{len(layers)}_1);", "}"])
