"""Drawing UVL scenes, with depth and normals where shading needs them."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.render import context, gl
from sim2real_env.render.detail import coarsened, merge, radius_m
from sim2real_env.render.solids import Culled, Solids, Strip
from sim2real_env.rig import Camera, Rig, States
from sim2real_env.rig.camera import Size, view_in
from sim2real_env.rig.surface import subdivided

MAX_SIDE = 16_384
MAX_PIXELS = 130_000_000  # at 16 bytes each, just under the 2 GiB of Mesa's largest texture
_MIN_TILE_ROWS = 192  # a strip of shadow maps must fit too
_SMALL_PIXELS = 128 * 128  # up to here, triangles cost more than pixels
_CLOSE_UP_EDGE_M = 0.012  # the lens bends only vertices, and a mounted one comes close to parts
_KINDS = {  # of drawing, with their attachments
    "UVL": [(4, "f4")],  # and depth
    "NORMALS": [(4, "f4"), (4, "f2")],  # the same, then normals
    "TEXELS": [(4, "f1")],  # RGB from the input `textures`, and the label
}

Poses = States | np.ndarray
"""States, or the (N, parts, 4, 4) part-to-base transforms of `Rig.poses`."""


class Renderer:
    """Draws a rig from its camera. OpenGL is first touched by the first drawing.

    A `size` of another aspect than the camera's shows the whole view, padded with zeros. A
    mounted camera moves with its part, and sees nothing in a state from which that part is absent.
    """

    def __init__(self, rig: Rig, size: Size | None = None) -> None:
        self.rig = rig
        self.size = size or rig.camera.size
        if not (min(self.size) > 0 and max(self.size) <= MAX_SIDE):
            raise Sim2RealError(f"An image's sides must be 1 to {MAX_SIDE}, not {self.size}.")
        self.inputs: dict[str, Any] = {"jitter": (0.0, 0.0)}
        self._targets: dict[tuple[str, int], gl.Target] = {}
        self._passes: dict[tuple[str, Size], Solids | Culled] = {}
        self._still = (rig.part_bodies == 0) | (rig.part_bodies > len(rig.arm))
        self.camera = rig.camera
        self.aim(rig.camera)

    def aim(self, camera: Camera) -> None:
        """Look through another camera of the same size."""
        if camera.mount or self.camera.mount:
            self._passes.clear()  # a mounted camera needs finer triangles
        self.prelude = f"#define MOUNTED {len(self.rig.parts) + 1}.0\n" if camera.mount else ""
        self.camera = view = camera.resized(camera.size_within(self.size))
        width, height = view.size
        to_tile = np.array([[1 / width, 0, 0.5 / width], [0, 1 / height, 0.5 / height], [0, 0, 1]])
        self.inputs.update(
            base_to_camera=gl.floats(np.linalg.inv(view.camera_to_base).T),
            intrinsics=gl.floats((to_tile @ view.matrix).T),
            lens_above=gl.floats(view.distortion[[0, 1, 4]]),
            lens_below=gl.floats(view.distortion[5:]),
            lens_tilt=gl.floats(view.distortion[2:4]),
            lens_limit=view.max_radius_squared,
            camera_position=gl.floats(view.position),
            table=gl.floats(self.rig.table),
        )

    def ray_inputs(self, owner: gl.Owner) -> dict[str, Any]:
        """The texture of `eye.glsl`."""
        camera = self.camera
        return {"rays": owner.texture(camera.own_rays if camera.mount else camera.pixel_rays)}

    def reshape(self, rig: Rig) -> None:
        """Draw other vertices from now on: `rig` is the same but for its parts' surfaces."""
        self.rig = rig
        self._passes.clear()

    def scenes(self, poses: Poses) -> np.ndarray:
        """(N, H, W, 3) float32: u, v and a whole-number label. The background is all zeros."""
        return self.collect(poses, 3, np.float32, lambda n, out: self.draw(n).read(0, out))

    def depths(self, poses: Poses) -> np.ndarray:
        """(N, H, W, 4) float32: a scene, then metres along the camera's axis."""
        return self.collect(poses, 4, np.float32, lambda n, out: self.draw(n).read(0, out))

    def labels(self, poses: Poses) -> np.ndarray:
        """(N, H, W) uint8."""
        return self.depths(poses)[..., 2].astype(np.uint8)

    def normals(self, poses: Poses) -> np.ndarray:
        """(N, H, W, 3) float32 in the base frame."""
        return self.collect(
            poses, 3, np.float32, lambda n, out: self.draw(n, "NORMALS").read(1, out)
        )

    def collect(
        self, poses: Poses, channels: int, dtype: type, fill: Callable[[int, np.ndarray], Any]
    ) -> np.ndarray:
        """Call `fill(tiles, out)` on each strip of poses, and return all images, padded."""
        self._check_size()
        images: np.ndarray = np.zeros((len(poses), *self.size[::-1], channels), dtype)
        view = images[:, *view_in(self.size, self.camera.size)]
        with context.current():
            for rows in self.strips(poses):
                fill(rows.stop - rows.start, view[rows])
        return images

    def strips(self, poses: Poses) -> Iterator[slice]:
        """Under `context.current()`, upload each run of poses that one draw call takes."""
        poses = self._part_poses(poses)
        if self.camera.mount is not None:
            poses = np.concatenate([poses, self.camera.poses_in(poses)[:, None]], 1)
        rows = np.array(poses[:, :, :3], np.float32, order="C")
        rows[~np.isfinite(rows).all((2, 3))] = 0  # an absent part shrinks to nothing
        start = 0
        while start < len(rows):
            tiles = 1 << (min(len(rows) - start, self._most_tiles).bit_length() - 1)
            texture = self.target("poses", tiles, (3 * rows.shape[1], 1), [(4, "f4")]).textures[0]
            texture.write(rows[start : start + tiles])
            self.inputs["poses"] = texture
            self._rows = own = rows[start : start + tiles]
            self.strip = Strip(start, own[:, : len(self._still)][:, self._still].tobytes())
            yield slice(start, start + tiles)
            start += tiles

    def target(self, name: str, tiles: int, *layout: Any, **options: Any) -> gl.Target:
        """A framebuffer that is kept for the next strip of as many tiles."""
        if (name, tiles) not in self._targets:
            self._targets[name, tiles] = gl.Target(layout[0], tiles, *layout[1:], **options)
        return self._targets[name, tiles]

    def draw(self, tiles: int, kind: str = "UVL", size: Size | None = None) -> gl.Target:
        """Draw the uploaded poses as one of `_KINDS`, by default at the camera's size."""
        size = size or self.camera.size
        if (kind, size) not in self._passes:
            prelude = self.prelude + "#define UNDER_TABLE\n" * _reaches_under_table(self.rig)
            shaders = "scene.vert", "scene.frag", f"{prelude}#define {kind}"
            meshes = self.meshes()
            self._passes[kind, size] = (
                self.solids(shaders, *_attributes(meshes))
                if self.camera.mount is None
                else Culled(shaders, *_attributes(meshes), self.camera)
            )
        target = self.target(f"{kind} {size}", tiles, size, _KINDS[kind], depth=True)
        if isinstance(solids := self._passes[kind, size], Culled):
            solids.draw(target, self.inputs, self._rows)
        else:
            solids.draw(target, self.inputs, self.strip)
        return target

    def solids(
        self, shaders: tuple[str, str, str], attributes: dict[str, np.ndarray], faces: np.ndarray
    ) -> Solids:
        """A pass over triangles of the parts, whose label is the last column of `attributes`."""
        labels = list(attributes.values())[-1][faces[:, 0], -1].astype(int)
        return Solids(shaders, attributes, faces, self._still[labels - 1])

    def _part_poses(self, poses: Poses) -> np.ndarray:
        poses = self.rig.poses(poses) if isinstance(poses, States) else poses
        if poses.shape[1:] != (len(self.rig.parts), 4, 4):
            raise Sim2RealError(
                f"Expected (N, {len(self.rig.parts)}, 4, 4) poses, not {poses.shape}."
            )
        return poses

    def _check_size(self) -> None:
        (width, height), longest = self.camera.size, context.longest_side()
        if width * height > MAX_PIXELS or max(width, height) > longest:
            raise Sim2RealError(
                f"A picture of {width}×{height} is too large to draw: the limit is "
                f"{MAX_PIXELS // 10**6} megapixels, and {min(longest, MAX_SIDE)} pixels a side. "
                "Draw a smaller one."
            )

    @cached_property
    def _most_tiles(self) -> int:
        width, height = self.camera.size
        pixels = 1 << 16 if context.is_software() else 1 << 22  # a CPU wants its strip in cache
        rows = min(context.longest_side(), MAX_SIDE)
        least = _MIN_TILE_ROWS * (2 if self.camera.mount else 1)
        return max(1, min(pixels // (width * height), rows // max(height, least)))

    def meshes(self) -> list[tuple[np.ndarray, np.ndarray]]:
        meshes = []
        depth = np.linalg.norm(self.rig.arm.tool_pose(self.rig.home)[:3, 3] - self.camera.position)
        for part in self.rig.parts:
            surface = part.surface
            vertices, faces = (
                np.hstack([surface.vertices, surface.normals, surface.uv]),
                surface.faces,
            )
            if self.camera.mount is not None:
                if self.camera.distortion.any():
                    vertices, faces = subdivided(vertices, faces, _CLOSE_UP_EDGE_M)
            elif np.prod(self.camera.size) <= _SMALL_PIXELS:
                cell_m = min(depth / self.camera.focal_px, radius_m(part) / 5)
                kinds = np.round(vertices[:, 3:] * [0.7, 0.7, 0.7, 16, 16])
                positions, kept, faces = coarsened(surface.vertices, faces, cell_m, kinds)
                vertices = np.hstack([positions, vertices[kept, 3:]])
            meshes.append((vertices, faces))
        return meshes


def _reaches_under_table(rig: Rig) -> bool:
    """Whether the table can hide a link, as of a robot that stands beside it. Testing is slow."""
    pairs = zip(rig.links, rig.poses(rig.states())[0], strict=False)
    return any((link.surface.vertices @ at[2, :3]).min() + at[2, 3] < -0.01 for link, at in pairs)


def _attributes(
    meshes: list[tuple[np.ndarray, np.ndarray]],
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    vertices, faces = merge(meshes)
    names = "in_position", "in_normal", "in_uvl"
    return dict(zip(names, np.split(vertices, 3, 1), strict=True)), faces
