"""Drawing a rig's parts, those that stand still only once, and those out of view not at all."""

import itertools
from dataclasses import dataclass
from typing import Any

import moderngl
import numpy as np

from sim2real_env.render import context, gl
from sim2real_env.rig import Camera
from sim2real_env.rig.camera import NEAR_M

_SOLID = moderngl.DEPTH_TEST | moderngl.CULL_FACE
_MOST_KEPT_PIXELS = 1 << 20


@dataclass(frozen=True)
class Strip:
    """The poses being drawn: where they start in their batch, and those of the still parts."""

    start: int
    still: bytes


class Solids:
    """The base and the objects rarely move between two steps, so a strip in which they come twice
    alike keeps a copy of them, and goes on making copies while those are used. The pixels are the
    same either way."""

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
        self._used: set[tuple[int, int]] = set()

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
        inputs["tiles"] = target.tiles
        slot, content = (strip.start, target.tiles), (strip.still, still.settings(inputs))
        copied, copy = self._copies.get(slot, (None, None))
        if copy is not None and copied == content:
            target.copy_from(copy)
            self._used.add(slot)
            return
        target.buffer.clear()
        still.draw(target, inputs, _SOLID)
        pixels = (len(self._copies) + 1) * target.tiles * target.size[0] * target.size[1]
        if copy is None and (pixels > _MOST_KEPT_PIXELS or not context.is_software()):
            return
        if slot in self._used or self._seen.get(slot) == content:
            self._used.discard(slot)
            copy = copy or target.another()
            copy.copy_from(target)
            self._copies[slot] = content, copy
        self._seen[slot] = content


class Culled:
    """For a camera on the arm. Nothing stands still for it, but it sees few parts at a time."""

    def __init__(
        self,
        shaders: tuple[str, str, str],
        attributes: dict[str, np.ndarray],
        faces: np.ndarray,
        camera: Camera,
    ) -> None:
        labels, self._passes, corners = attributes["in_uvl"][faces[:, 0], 2], [], []
        self._parts = np.unique(labels).astype(int) - 1
        for label in self._parts + 1:
            used, own = np.unique(faces[labels == label], return_inverse=True)
            chosen = {name: values[used] for name, values in attributes.items()}
            self._passes.append(gl.Pass(*shaders, chosen, own))
            bounds = np.percentile(chosen["in_position"], [0, 100], axis=0)
            corners.append([[*corner, 1] for corner in itertools.product(*bounds.T)])
        self._corners = np.array(corners, np.float32).mT  # (parts, 4, 8) of their boxes
        low, high = np.percentile(camera.own_rays[..., :2], [0, 100], axis=(0, 1))
        (left, top), (right, bottom) = np.array([low, high]) + np.outer(
            [-2, 2], [1 / camera.focal_px]
        )
        planes = [[1, 0, -left], [-1, 0, right], [0, 1, -top], [0, -1, bottom], [0, 0, 1]]
        self._planes, self._least = np.array(planes, "f4"), np.array([0, 0, 0, 0, NEAR_M], "f4")

    def draw(self, target: gl.Target, inputs: dict[str, Any], rows: np.ndarray) -> None:
        """Clear `target`, and draw. `rows` are the (tiles, parts + 1, 3, 4) poses, camera last."""
        parts, eyes = rows[:, self._parts], rows[:, -1:]
        inward = self._planes @ eyes[..., :3].mT @ (parts @ self._corners - eyes[..., 3:])
        shown = (inward.max(-1) > self._least).all(-1).any(0)
        target.buffer.clear()
        for index in np.flatnonzero(shown):
            self._passes[index].draw(target, inputs, _SOLID)
