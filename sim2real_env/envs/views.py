"""Cameras as environments hold them: opened on first use, and drawing only what has changed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sim2real_env.drawing import scene_picture
from sim2real_env.render import Renderer
from sim2real_env.rig import Rig, States
from sim2real_env.rig.camera import Size

Draw = Callable[[States], np.ndarray]


class View:
    """Draws with `open_camera(*arguments)`. A copy opens its own: OpenGL does not pickle."""

    def __init__(self, open_camera: Callable[..., Draw], *arguments: Any) -> None:
        self._recipe = open_camera, *arguments
        self.camera: Draw | None = None
        self._drawn = np.empty(0, np.uint64)  # the values of the state behind each frame
        self._frames = np.empty(0)

    def __reduce__(self) -> tuple[Any, ...]:
        return View, self._recipe

    def __call__(self, states: States) -> np.ndarray:
        """(N, H, W, 3) frames, which are the caller's to change."""
        if self.camera is None:
            open_camera, *arguments = self._recipe
            self.camera = open_camera(*arguments)
        fields = [each.reshape(len(states), -1) for each in vars(states).values()]
        bits = np.concatenate(fields, 1, dtype=float).view(np.uint64)  # so that NaN equals NaN
        if bits.shape != self._drawn.shape:
            self._frames = self.camera(states)
        elif bits.tobytes() != self._drawn.tobytes():
            changed = (bits != self._drawn).any(1)
            if changed.all():
                self._frames = self.camera(states)
            else:
                self._frames[changed] = self.camera(states[changed])
        self._drawn = bits
        return self._frames.copy()

    def close(self) -> None:
        if hasattr(self.camera, "close"):
            self.camera.close()  # type: ignore[union-attr]


def uvl_camera(rig: Rig, size: Size) -> Draw:
    return Renderer(rig, size).scenes


def false_colour_camera(rig: Rig) -> Draw:
    renderer = Renderer(rig)
    return lambda states: scene_picture(renderer.scenes(states), len(rig.parts))


def given_camera(camera: Draw) -> Draw:
    return camera
