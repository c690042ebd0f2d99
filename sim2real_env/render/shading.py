"""Shadows cast by a lamp, and the other features from which light is learned."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import moderngl
import numpy as np

from sim2real_env.render import gl
from sim2real_env.render.detail import coarsened, half_sides_m, merge, radius_m
from sim2real_env.render.scenes import Poses, Renderer
from sim2real_env.render.solids import Solids, Strip
from sim2real_env.rig import Camera, Rig, States
from sim2real_env.rig.arm import cross
from sim2real_env.rig.camera import Size, resize
from sim2real_env.rig.light import (
    COLOUR,
    FALLOFF,
    LAMP,
    SHADING,
    SHADOW,
    falloff_basis,
    usual_lights,
)

SURFACE_FEATURES = 12
FLOOR_FEATURES = 4
LARGE_PIXELS = 640 * 360  # a frame of more may show the texels of a shadow map
_LOWEST_LAMP_RAD = 0.25
_SHARP_ROWS, _SOFT_ROWS, _WIDE_ROWS = 160, 40, 20
_FLOOR_POINTS = 160 * 120  # the fewest in a large frame
_FALLOFF_SAMPLES = falloff_basis(32, 32).reshape(-1, 5).T


@dataclass(frozen=True, eq=False)
class Lamp:
    """One round lamp, and the ball of space within which things cast shadows."""

    position: np.ndarray  # (3,) in the base frame
    radius_m: float
    cell: np.ndarray  # (4,) centre and radius

    @classmethod
    def over(
        cls,
        rig: Rig,
        azimuth: float = 0.5,
        elevation: float = 1.0,
        distance: float = 2.5,
        size: float = 0.15,
    ) -> "Lamp":
        """Angles are radians from the cell's centre, `distance` is in cell radii, and `size` is the
        lamp's radius over its distance."""
        offsets = np.linalg.norm(rig.arm.origins[:, :3, 3], axis=1)
        reach = offsets[1:].sum() + np.linalg.norm(rig.arm.tool_to_last[:3, 3])
        ahead = rig.arm.tool_pose(rig.home)[:3, 3] * [0.5, 0.5, 0] + [0, 0, 0.25]
        farthest_object = np.linalg.norm(np.abs(rig.object_area - ahead[:2]).max(0))
        cell = np.append(ahead, max(0.85 * reach, farthest_object + 0.2))
        metres = max(distance, 1.2) * cell[3]
        flat = np.cos(elevation)
        towards = np.array([flat * np.cos(azimuth), flat * np.sin(azimuth), np.sin(elevation)])
        return cls(cell[:3] + metres * towards, size * metres, cell)


def _light_rows(lamp: Lamp, lights: np.ndarray) -> np.ndarray:
    """(N, 9, 4) float32 texels for `lights.glsl` and `fill.vert`, from (N, L) lights."""
    (x, y, z), radius = lamp.position - lamp.cell[:3], lamp.cell[3]
    distance, (swing, lift, size) = np.sqrt(x * x + y * y + z * z), lights[:, LAMP].T
    azimuth, usual = np.arctan2(y, x) + swing, np.arcsin(z / distance)
    elevation = np.maximum(usual + lift, min(usual, _LOWEST_LAMP_RAD))
    flat = np.cos(elevation)
    forward = -np.column_stack([flat * np.cos(azimuth), flat * np.sin(azimuth), np.sin(elevation)])
    right = cross(forward, np.eye(3)[np.abs(forward).argmin(1)])
    right /= np.linalg.norm(right, axis=1, keepdims=True)
    half_tangent = radius / np.sqrt(distance**2 - radius**2)
    across = np.stack([right, cross(forward, right)]) / (2 * half_tangent) + forward / 2
    turn, position = np.stack([*across, forward, forward], -1), lamp.cell[:3] - distance * forward
    texel_m = 2 * half_tangent * distance / _SHARP_ROWS
    rows = np.zeros((len(lights), 9, 4), np.float32)
    rows[:, :3], rows[:, 3] = turn, -(position[:, None] @ turn)[:, 0] - [0, 0, 0, distance]
    rows[:, 4, :3], rows[:, 4, 3] = position, lamp.radius_m * np.exp(size) / distance / 2 / texel_m
    rows[:, 8, 1], rows[:, 5] = lights[:, SHADING][:, 0], lights[:, SHADING][:, 1:]
    # The headroom is a little over the greatest gain, which may lie between the samples.
    most = (lights[:, None, FALLOFF] @ _FALLOFF_SAMPLES).max((1, 2)) + lights[:, COLOUR].max(1)
    rows[:, 8, 2] = np.exp(1.1 * np.maximum(most, 0)) * (1 - np.minimum(lights[:, SHADOW], 0))
    rows[:, 6, :3], rows[:, 6, 3] = np.exp(lights[:, COLOUR]) / rows[:, 8, 2:3], lights[:, SHADOW]
    rows[:, 7], rows[:, 8, 0] = lights[:, FALLOFF][:, :4], lights[:, FALLOFF][:, 4]
    return rows


def _table_points(rig: Rig, camera: Camera, samples: int) -> np.ndarray:
    """(H, W, 3): x and y where each pixel's ray meets the table, and the share of it that does."""
    camera = camera.resized((samples * camera.size[0], samples * camera.size[1]))
    rays, size = camera.pixel_rays, (camera.size[0] // samples, camera.size[1] // samples)
    depth = -camera.position[2] / np.where(rays[..., 2] == 0, 1e-9, rays[..., 2])
    points = camera.position[:2] + rays[..., :2] * depth[..., None]
    on_table = (depth > 0) & ((points > rig.table[0]) & (points < rig.table[1])).all(-1)
    means = resize(np.dstack([points * on_table[..., None], on_table]), size)
    means[..., :2] /= np.maximum(means[..., 2:], 1e-9)
    return means


def _floor_step(camera: Camera, lamp: Lamp) -> int:
    """The pixels between the points at which the table's shadows are worked out.

    They are soft, so every other pixel will do. In a large frame, so will any grid that is finer
    than the shadow map.
    """
    pixels = camera.size[0] * camera.size[1]
    if camera.mount is not None or pixels <= LARGE_PIXELS:
        return 2
    pixel_m = np.linalg.norm(camera.position - lamp.cell[:3]) / camera.focal_px
    texel_px = 2 * lamp.cell[3] / _SHARP_ROWS / pixel_m
    return max(2, int(min(texel_px, np.sqrt(pixels / _FLOOR_POINTS))))


class Shading:
    """Runs the passes that `features.glsl` reads, on top of a renderer."""

    def __init__(self, rig: Rig, size: Size | None, lamp: Lamp, coarse: bool = False) -> None:
        """`coarse` halves the sharpest shadow map, for frames too small to show its detail."""
        self.renderer = Renderer(rig, size)
        (width, height), step = self.renderer.camera.size, _floor_step(self.renderer.camera, lamp)
        # In a large frame or from the arm, a shadow's texels would show as steps, so they are first
        # drawn twice as fine.
        self._is_large = step > 2
        is_close = self._is_large or rig.camera.mount is not None
        self._levels = ({"shadow_fine": 2 * _SHARP_ROWS >> coarse} if is_close else {}) | {
            "shadow_sharp": _SHARP_ROWS >> coarse,
            "shadow_soft": _SOFT_ROWS,
            "shadow_wide": _WIDE_ROWS,
        }
        self._casters: tuple[Rig, Solids] | None = None
        self.lamp, self.floor_size = lamp, (-(-width // step), -(-height // step))
        self.headrooms: list[float] = []  # of the tiles last drawn; see `exposure.glsl`
        self._laid_out: tuple[Lamp, bytes, np.ndarray] | None = None

    def strips_of(self, poses: Poses, size: Size | None = None) -> Callable[[int], gl.Target]:
        """A function that draws the next so many tiles of `poses`, each under its own light.

        `size` is that of the scenes, if not the camera's.
        """
        lights = poses.lights if isinstance(poses, States) else usual_lights(len(poses))
        key = self.lamp, lights.tobytes()
        if self._laid_out is None or self._laid_out[:2] != key:  # a light lasts a whole episode
            self._laid_out = *key, _light_rows(self.lamp, lights)
        rows = self._laid_out[2]
        return lambda tiles: self._draw(rows[self.renderer.strip.start :][:tiles], size)

    def features(self, poses: Poses) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each pixel: the scene with depth, the surface features and the floor features.

        The surface features are zeros where no part shows.
        """
        draw = self.strips_of(poses)

        def fill(tiles: int, out: np.ndarray) -> None:
            scene = draw(tiles)
            self.floor(tiles)
            renderer, (on_parts, on_floor) = self.renderer, self._features
            surface = renderer.target("features", tiles, scene.size, [(4, "f4")] * 3, depth=scene)
            surface.buffer.clear()
            on_parts.draw(surface, renderer.inputs, moderngl.DEPTH_TEST, ">")
            floor = renderer.target("floor features", tiles, scene.size, [(4, "f4")])
            on_floor.draw(floor, renderer.inputs)
            sources = (scene, 0), (surface, 0), (surface, 1), (surface, 2), (floor, 0)
            # NumPy copies four floats several times as fast when it takes them for one number.
            fours = out.view(np.complex128)
            for k, (target, attachment) in enumerate(sources):
                fours[..., k, None] = target.staged(attachment).view(np.complex128)

        drawn = self.renderer.collect(poses, 20, np.float32, fill)
        return drawn[..., :4], drawn[..., 4:16], drawn[..., 16:]

    def floor(self, tiles: int, shader: gl.Pass | None = None) -> gl.Target:
        """Run `floor.frag` on the strip last drawn: by default for its `floor_shade`."""
        inputs = self.renderer.inputs
        target = self.renderer.target("floor", tiles, self.floor_size, [(4, "f1")], smooth=True)
        (shader or self._floor).draw(target, inputs)
        inputs["floor_shade"] = target.textures[0]
        return target

    def _draw(self, lights: np.ndarray, size: Size | None) -> gl.Target:
        """Draw the uploaded poses and their shadows, and leave the results among the inputs."""
        renderer, inputs, tiles = self.renderer, self.renderer.inputs, len(lights)
        inputs["lights"] = renderer.target("lights", tiles, (9, 1), [(4, "f4")]).textures[0]
        inputs["lights"].write(lights)
        self.headrooms = lights[:, 8, 2].tolist()
        contact = self._contact  # first, because every pass reads inputs that come with it
        if self._casters is None or self._casters[0] is not renderer.rig:
            self._casters = renderer.rig, self._shadow_casters()
        for level, (name, rows) in enumerate(self._levels.items()):
            target = renderer.target(
                name, tiles, (rows, rows), [(4, "f4")], smooth=True, depth=level == 0
            )
            if level == 0:
                strip = Strip(renderer.strip.start, renderer.strip.still + lights[:, :4].tobytes())
                self._casters[1].draw(target, inputs, strip)
            else:
                self._softeners[level - 1].draw(target, inputs)
            inputs[name] = inputs["source"] = target.textures[0]
        contacts = renderer.target("contacts", tiles, self.floor_size, [(1, "f1")])
        contacts.buffer.clear()
        contact.draw(contacts, inputs, moderngl.BLEND)
        scene = renderer.draw(tiles, "NORMALS", size)
        inputs["scene"], inputs["normals"] = scene.textures
        inputs["contacts"] = contacts.textures[0]
        return scene

    @cached_property
    def _floor(self) -> gl.Pass:
        return gl.Pass("fill.vert", "floor.frag", self.renderer.prelude)

    @cached_property
    def _softeners(self) -> list[gl.Pass]:
        passes = []
        for rows, fewer in itertools.pairwise(self._levels.values()):
            halves = rows == 2 * fewer and fewer >= _SOFT_ROWS
            kind = ("BOX" if self._is_large else "HALVED") if halves else "TENT"
            prelude = f"#define SOURCE_ROWS {rows}.0\n#define {kind}"
            passes.append(gl.Pass("fill.vert", "soften.frag", prelude))
        return passes

    @cached_property
    def _features(self) -> list[gl.Pass]:
        shaders = "features.frag", "floor_features.frag"
        return [gl.Pass("fill.vert", each, self.renderer.prelude) for each in shaders]

    def _shadow_casters(self) -> Solids:
        coarse = [
            coarsened(p.surface.shadow_vertices, p.surface.shadow_faces, radius_m(p) / 8)
            for p in self.renderer.rig.parts
        ]
        vertices, faces = merge([(positions, faces) for positions, _, faces in coarse])
        attributes = {"in_position": vertices[:, :3], "in_label": vertices[:, 3:]}
        return self.renderer.solids(("caster.vert", "caster.frag", ""), attributes, faces)

    @cached_property
    def _contact(self) -> gl.Pass:
        """With it come the inputs that never change."""
        rig, camera, prelude = self.renderer.rig, self.renderer.camera, self.renderer.prelude
        # The lens bends only vertices, and a camera on the arm comes close to these squares.
        cuts = 1 if camera.mount is None else 6
        steps, squares = np.linspace(-1, 1, cuts + 1), []
        firsts = np.arange(cuts * (cuts + 1)).reshape(cuts, -1)[:, :-1].reshape(-1, 1, 1)
        faces = (firsts + np.array([[0, 1, cuts + 1], [cuts + 1, 1, cuts + 2]])).reshape(-1, 3)
        for part in rig.parts:
            radius = np.cbrt(np.maximum(half_sides_m(part), 1e-3).prod())
            corners = [[*part.centroid, radius, x, y] for y in steps for x in steps]
            squares.append((np.array(corners), faces))
        vertices, faces = merge(squares)
        attributes = {"in_sphere": vertices[:, :4], "in_corner": vertices[:, 4:]}
        contact = gl.Pass("contact.vert", "contact.frag", prelude, attributes, faces)

        grid = camera.resized(self.floor_size)
        # A coarse grid would show as steps where a shadow meets the table's edge.
        points = (
            grid.own_rays if grid.mount else _table_points(rig, grid, 3 if self._is_large else 1)
        )
        self.renderer.inputs.update(
            self.renderer.ray_inputs(contact),
            floor_points=contact.texture(points),
            floor_margin=0.5 / self.floor_size[1],
            lamp_cell=gl.floats(self.lamp.cell),
            shadow_rows=gl.floats(list(self._levels.values())[-3:]),
        )
        return contact
