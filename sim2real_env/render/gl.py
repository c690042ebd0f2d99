"""The few OpenGL helpers that every pass needs."""

import functools
import re
import weakref
from pathlib import Path
from typing import Any

import cv2
import moderngl
import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.render.context import current, device_name, discard

_GLSL = Path(__file__).with_name("glsl")
_CLIP_DISTANCE0 = 0x3000
_SAMPLER_TYPES = 0x8B5E, 0x8DC1  # sampler2D and sampler2DArray
_NUMPY_TYPES = {"f1": np.uint8, "f2": np.float16, "f4": np.float32}


def _source(name: str) -> str:
    text = (_GLSL / name).read_text("utf-8")
    return re.sub(r'#include "(.+)"', lambda match: _source(match[1]), text)


@functools.lru_cache(maxsize=64)
def _program(vertex: str, fragment: str, prelude: str) -> "Program":
    return Program(vertex, fragment, prelude)


class Owner:
    """Creates OpenGL objects, which are freed on the context's next use after their owner dies."""

    def __init__(self) -> None:
        self._owned: list[Any] = []
        weakref.finalize(self, discard, self._owned)

    def own(self, resource: Any) -> Any:
        self._owned.append(resource)
        return resource

    def texture(self, pixels: np.ndarray, smooth: bool = False) -> Any:
        """From (H, W, C), or (layers, H, W, C), uint8 or float32 pixels."""
        dtype = "f1" if pixels.dtype == np.uint8 else "f4"
        with current() as context:
            create: Any = context.texture if pixels.ndim == 3 else context.texture_array
            data = np.ascontiguousarray(pixels, _NUMPY_TYPES[dtype])
            return self._filtered(
                create(pixels.shape[-2::-1], pixels.shape[-1], data, dtype=dtype), smooth
            )

    def _filtered(self, texture: Any, smooth: bool) -> Any:
        texture.filter = (moderngl.LINEAR if smooth else moderngl.NEAREST,) * 2
        texture.repeat_x = texture.repeat_y = False
        return self.own(texture)


class Program(Owner):
    def __init__(self, vertex: str, fragment: str, prelude: str) -> None:
        super().__init__()
        head = f"#version 330 core\n{prelude}\n"
        with current() as context:
            self.handle = self.own(
                context.program(head + _source(vertex), head + _source(fragment))
            )
        uniforms: dict[str, Any] = {
            name: member
            for name in self.handle
            if isinstance(member := self.handle[name], moderngl.Uniform)
        }
        self.samplers = [name for name, each in uniforms.items() if each.gl_type in _SAMPLER_TYPES]
        with current():
            for unit, name in enumerate(self.samplers):
                uniforms.pop(name).value = unit
        self.uniforms = uniforms
        self.written: list[Any] = [None] * len(uniforms)  # kept, because writing is not free


class Target(Owner):
    """A framebuffer that holds `tiles` images, one under another."""

    def __init__(
        self,
        size: tuple[int, int],
        tiles: int,
        formats: list[tuple[int, str]],
        smooth: bool = False,
        depth: "bool | Target" = False,
    ) -> None:
        super().__init__()
        self.size, self.tiles, self._layout = size, tiles, (formats, smooth, depth)
        self._staging: np.ndarray | None = None
        strip = (size[0], size[1] * tiles)
        with current() as context:
            self.textures = [
                self._filtered(context.texture(strip, channels, dtype=dtype), smooth)
                for channels, dtype in formats
            ]
            self.depth: Any = depth.depth if isinstance(depth, Target) else None
            if depth is True:
                self.depth = self.own(context.depth_renderbuffer(strip))
            try:
                self.buffer = self.own(context.framebuffer(self.textures, self.depth))
            except moderngl.Error:  # a texture that found no memory is first noticed here
                raise Sim2RealError(
                    f"A picture of {size[0]}×{size[1]} is past the memory limit of the OpenGL "
                    f"driver, {device_name()}. Draw a smaller one."
                ) from None
            self.buffer.depth_mask = depth is True  # a borrowed depth buffer is only tested

    def another(self) -> "Target":
        return Target(self.size, self.tiles, *self._layout)

    def copy_from(self, other: "Target") -> None:
        self.buffer.ctx.copy_framebuffer(self.buffer, other.buffer)

    def staged(self, attachment: int = 0) -> np.ndarray:
        """(tiles, H, W, 4) pixels, in an array that the next reading may overwrite."""
        if self._staging is None:
            self._staging = self.read(attachment)
            return self._staging
        return self._read_into(self._staging, attachment)

    def _read_into(self, pixels: np.ndarray, attachment: int) -> np.ndarray:
        # Drivers copy four channels quickly, and convert to three slowly.
        self.buffer.read_into(
            pixels, components=4, attachment=attachment, dtype=f"f{pixels.itemsize}"
        )
        return pixels

    def read(self, attachment: int = 0, into: np.ndarray | None = None) -> np.ndarray:
        """(tiles, H, W, 4) pixels, or as many channels as `into` has. It may be a padded view."""
        if into is None:
            dtype = np.uint8 if self.textures[0].dtype == "f1" else np.float32
            into = np.empty((self.tiles, self.size[1], self.size[0], 4), dtype)
        if into.shape[-1] == 4 and into.flags.c_contiguous:
            return self._read_into(into, attachment)
        pixels = self.staged(attachment)
        if into.shape[-1] == 4:
            into[...] = pixels
        else:
            for source, destination in zip(pixels, into, strict=True):
                cv2.cvtColor(source, cv2.COLOR_RGBA2RGB, destination)
        return into


class Pass(Owner):
    """A program with its triangles, drawn once for each tile. Without any, it fills the tile."""

    _clips = False  # whether the process's one context now clips triangles to their tile

    def __init__(
        self,
        vertex: str,
        fragment: str,
        prelude: str = "",
        attributes: dict[str, np.ndarray] | None = None,
        faces: np.ndarray | None = None,
    ) -> None:
        super().__init__()
        self._program = _program(vertex, fragment, prelude)
        self._fills = attributes is None
        with current() as context:
            self._context = context

            def upload(values: np.ndarray, dtype: type) -> moderngl.Buffer:
                return self.own(context.buffer(np.ascontiguousarray(values, dtype)))

            content = [
                (upload(values, np.float32), f"{values.shape[1]}f", name)
                for name, values in (attributes or {}).items()
                if self._program.handle.get(name, None) is not None
            ]
            index = None if faces is None else upload(faces, np.int32)
            self._triangles = self.own(context.vertex_array(self._program.handle, content, index))
        if self._fills:
            self._triangles.vertices = 6

    def settings(self, inputs: dict[str, Any]) -> list[Any]:
        """The inputs that the program uses, but for its textures."""
        return [inputs[name] for name in self._program.uniforms]

    def draw(self, target: Target, inputs: dict[str, Any], flags: int = 0, test: str = "<") -> None:
        """Call under `current()`. Inputs that the program does not use are ignored."""
        context, program = self._context, self._program
        inputs["tiles"], inputs["size"] = target.tiles, target.size
        for unit, name in enumerate(program.samplers):
            inputs[name].use(unit)
        if (values := self.settings(inputs)) != program.written:
            for uniform, old, new in zip(
                program.uniforms.values(), program.written, values, strict=True
            ):
                if new != old and isinstance(new, bytes):
                    uniform.write(new)
                elif new != old:
                    uniform.value = new
            program.written = values
        target.buffer.use()
        context.enable_only(flags)
        if flags & moderngl.DEPTH_TEST:
            context.depth_func = test
        if (clips := not self._fills and target.tiles > 1) != Pass._clips:
            switch = context.enable_direct if clips else context.disable_direct
            switch(_CLIP_DISTANCE0)
            switch(_CLIP_DISTANCE0 + 1)
            Pass._clips = clips
        self._triangles.render(instances=target.tiles)


def constant(kind: str, values: np.ndarray) -> str:
    """GLSL for a vector, or for a matrix from its columns."""
    return f"{kind}({', '.join(f'{value:.6e}' for value in values.ravel().tolist())})"


def floats(values: Any) -> bytes:
    """A vector uniform's bytes. Pass a matrix transposed: GLSL stores columns."""
    return np.asarray(values, np.float32).tobytes()
