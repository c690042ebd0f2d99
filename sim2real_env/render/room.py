"""The table and the room as textured surfaces, which a moving camera needs for a backdrop."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from sim2real_env.render import gl
from sim2real_env.render.scenes import Poses, Renderer
from sim2real_env.rig import Rig


@dataclass(frozen=True, eq=False)
class Room:
    """A ray ends on the table or one of the rig's walls, or else on a floor or a dome.

    The table's texture is finest about `focus`. All else shares a panorama, seen from `centre`.
    `room.glsl` has both mappings.
    """

    textures: np.ndarray  # (2, T, T, 3) uint8: the table, and the panorama
    focus: np.ndarray  # (3,) x and y on the table, and the metres over which its texels double
    centre: np.ndarray  # (3,) in the base frame
    floor_m: float  # the floor's height, which is below the table's
    radius_m: float  # of the dome about `centre`
    vignette: np.ndarray  # (2,) the camera's log gains by xx and yy, as in a light's falloff


def room_source(rig: Rig) -> str:
    """The prelude of `room.glsl`: a call for each wall, with the base-to-wall transform."""
    calls = []
    for first, corner, last in rig.walls:
        sides = np.stack([first - corner, last - corner])
        to_own = np.linalg.inv(np.vstack([sides, np.cross(*sides)]))
        columns = np.vstack([to_own, -corner @ to_own])
        calls.append(f"wall({gl.constant('mat4x3', columns)}, origin, ray, reach);")
    return f"#define WALLS {' '.join(calls)}\n"


def room_inputs(room: Room, owner: gl.Owner, scale: float = 1.0) -> dict[str, Any]:
    """The uniforms of `room.glsl`, for frames `scale` times the size of the photos."""
    side = max(2, round(room.textures.shape[1] * min(1, 1.3 * scale)))  # or the grain would alias
    layers = [
        cv2.resize(each, (side, side), interpolation=cv2.INTER_AREA) for each in room.textures
    ]
    return {
        "room": owner.texture(np.pad(layers, [(0, 0)] * 3 + [(0, 1)]), smooth=True),
        "room_focus": gl.floats(room.focus),
        "room_dome": gl.floats([*room.centre, room.radius_m]),
        "room_floor": float(room.floor_m),
        "vignette": gl.floats(room.vignette),
    }


class RoomView:
    """Draws a room alone, through the renderer's camera."""

    def __init__(self, renderer: Renderer, room: Room, scale: float = 1.0) -> None:
        self._renderer = renderer
        prelude = f"#define UNLIT\n{renderer.prelude}{room_source(renderer.rig)}"
        self._pass = gl.Pass("fill.vert", "room.frag", prelude)
        self._inputs = room_inputs(room, self._pass, scale) | renderer.ray_inputs(self._pass)

    def colours(self, poses: Poses) -> np.ndarray:
        """(N, H, W, 3) float32 RGB in [0, 1]."""
        return self._drawn(poses, 0)[..., :3]

    def places(self, poses: Poses) -> np.ndarray:
        """(N, H, W, 4) float32: u and v, which texture, and the metres of depth."""
        return self._drawn(poses, 1)

    def _drawn(self, poses: Poses, attachment: int) -> np.ndarray:
        renderer = self._renderer

        def fill(tiles: int, out: np.ndarray) -> None:
            target = renderer.target("room", tiles, renderer.camera.size, [(4, "f4")] * 2)
            self._pass.draw(target, renderer.inputs | self._inputs)
            target.read(attachment, out)

        return renderer.collect(poses, 4, np.float32, fill)
