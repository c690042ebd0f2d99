"""Drawing a rig's parts, those that stand still only once."""

from dataclasses import dataclass
from typing import Any

import moderngl
import numpy as np

from sim2real_env.render import context, gl

_SOLID = moderngl.DEPTH_TEST | moderngl.CULL_FACE
_MOST_KEPT_PIXELS = 1 << 20


@dataclass(frozen=True)
class Strip:
    """The poses being drawn: where they start in their batch, and those of the still parts."""

    start: int
    still: bytes


class Solids:
    """The base and the objects rarely move between two steps, so a strip in which they come twice
    alike keeps a copy of them. The pixels are the same either way."""

    def __init__(
        self,
        shaders: tuple[str, str, str],
        attributes: dict[str, np.ndarray],
        faces: np.ndarray,
        still_faces: np.ndarray,
    ) -> None:
        self._still, self._moving = (
            gl.Pass(*shaders, attributes, faces[chosen]) if chosen.any() else None
            for chosen in (still_faces, ~still_faces)
        )
        self._seen: dict[tuple[int, int], Any] = {}
        self._copies: dict[tuple[int, int], tuple[Any, gl.Target]] = {}

    def draw(self, target: gl.Target, inputs: dict[str, Any], strip: Strip) -> None:
        """Clear `target`, and draw every part in it."""
        if self._still is None:
            target.buffer.clear()
        else:
            self._draw_still(self._still, target, inputs, strip)
        if self._moving is not None:
            self._moving.draw(target, inputs, _SOLID)

    def _draw_still(
        self, still: gl.Pass, target: gl.Target, inputs: dict[str, Any], strip: Strip
    ) -> None:
        slot, content = (strip.start, target.tiles), (strip.still, still.settings(inputs))
        copied, copy = self._copies.get(slot, (None, None))
        if copy is not None and copied == content:
            target.copy_from(copy)
            return
        target.buffer.clear()
        still.draw(target, inputs, _SOLID)
        pixels = (len(self._copies) + 1) * target.tiles * target.size[0] * target.size[1]
        if copy is None and (pixels > _MOST_KEPT_PIXELS or not context.is_software()):
            return
        if self._seen.get(slot) == content:
            copy = copy or target.another()
            copy.copy_from(target)
            self._copies[slot] = content, copy
        self._seen[slot] = content
