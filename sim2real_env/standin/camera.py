"""Path tracing a rig with Mitsuba, then adding a cheap camera's lens, noise and compression."""

import colorsys
import copy
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike
from sim2real_env.rig import Camera, Rig, States, load_rig
from sim2real_env.rig.camera import NEAR_M, Size, pad
from sim2real_env.standin import paint
from sim2real_env.standin.meshes import baked, finely_divided

_OLDEST_LLVM = 17  # an older one lacks instructions that Mitsuba emits, and aborts the process
_OUT_OF_SIGHT = np.array([[1.0, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, -50], [0, 0, 0, 1]])
_FROM_MITSUBA = np.diag([-1, -1, 1, 1])  # its cameras have x to the left and y up


class StandInCamera:
    """Call it with states or poses, as a `Painter`, for (N, H, W, 3) uint8 RGB photos.

    `world` seeds the paint, room and lamp; `seed` the noise and exposure of each photo. `camera`
    names one of the rig's other cameras, and the room is the same through all of them.
    """

    rigid = True  # False in a subclass that calls `deform`, which needs every small triangle

    def __init__(
        self,
        rig: Rig | PathLike,
        size: Size | None = None,
        world: int = 0,
        seed: int = 0,
        samples: int = 16,
        camera: str | None = None,
    ) -> None:
        try:
            import drjit
            import mitsuba
        except ImportError:
            raise Sim2RealError(
                "The stand-in camera needs Mitsuba: `pip install '.[standin]'` in the checkout."
            ) from None
        compiled = drjit.detail.llvm_version()[0] >= _OLDEST_LLVM
        mitsuba.set_variant("llvm_ad_rgb" if compiled else "scalar_rgb")
        mitsuba.set_log_level(mitsuba.LogLevel.Error)  # CAD slivers draw harmless warnings
        self._mi: Any = mitsuba
        self.rig = load_rig(rig)
        view = (self.rig if camera is None else self.rig.through(camera)).camera
        self.size = size or view.size
        self._samples, self._rng = samples, np.random.default_rng(seed)
        rng = np.random.default_rng(world)
        self._scene = self._mi.load_dict(
            {
                "type": "scene",
                "integrator": {"type": "path", "max_depth": 3},
                **self._room(rng),
                **self._parts(rng),
            }
        )
        self._parameters = self._mi.traverse(self._scene)
        self._tracers: dict[Any, Callable[[int], np.ndarray]] = {}  # shared by `through`
        self.aim(view)

    def aim(self, camera: Camera) -> None:
        """Look at the same room through another camera."""
        self._camera = camera
        self._film = self._mi.load_dict(self._sensor(camera.resized(camera.size_within(self.size))))
        self._film_parameters = self._mi.traverse(self._film)

    def through(self, name: str, size: Size | None = None) -> "StandInCamera":
        """Another of the rig's cameras, which shares this room and so is made at once."""
        other, camera = copy.copy(self), self.rig.through(name).camera
        other.size = size or camera.size
        other.aim(camera)
        return other

    def __call__(self, poses: States | np.ndarray) -> np.ndarray:
        poses = self.rig.poses(poses) if isinstance(poses, States) else poses
        return pad(np.stack([self._photo(each) for each in poses]), self.size)

    def _photo(self, poses: np.ndarray) -> np.ndarray:
        if self._parameters.update_candidates:  # a recording would miss a subclass's moved lamp
            self._tracers.clear()
        for index, pose in enumerate(poses):
            placed = pose if np.isfinite(pose).all() else _OUT_OF_SIGHT
            self._parameters[f"part{index}.to_world"] = self._transform(placed)
        self._parameters.update()
        if self._camera.mount is not None:
            to_base = self._camera.poses_in(poses)
            if not np.isfinite(to_base).all():
                raise Sim2RealError("The part that carries the camera has no pose.")
            self._film_parameters["to_world"] = self._transform(to_base @ _FROM_MITSUBA)
            self._film_parameters.update()
        seed = int(self._rng.integers(1 << 31))
        light = self._trace(seed)
        light = cv2.remap(light, self._lens[..., 0], self._lens[..., 1], cv2.INTER_LINEAR)
        light *= self._vignette * self.exposure(light) * self._rng.normal(1, 0.03)
        toned = (1.35 * light / (1 + 0.55 * light)).clip(0, 1) ** (1 / 2.2)
        noisy = (255 * toned + self._rng.normal(0, 1.5, toned.shape)).round().clip(0, 255)
        jpeg = cv2.imencode(
            ".jpg", noisy.astype(np.uint8)[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 92]
        )
        return np.ascontiguousarray(cv2.imdecode(jpeg[1], cv2.IMREAD_COLOR_RGB))

    def _trace(self, seed: int) -> np.ndarray:
        """The (H, W, 3) light on the film."""
        if self._film not in self._tracers:
            self._tracers[self._film] = self._tracer()
        return self._tracers[self._film](seed)

    def _tracer(self) -> Callable[[int], np.ndarray]:
        import drjit

        mi, scene, film, samples = self._mi, self._scene, self._film, self._samples

        def render(scene: Any, film: Any, seed: Any) -> Any:
            return mi.render(scene, sensor=film, spp=samples, seed=seed)

        if not (self.rigid and drjit.is_jit_v(mi.Float)):
            return lambda seed: np.array(render(scene, film, seed))
        # A recording saves compiling each frame. It is for one film and for rigid shapes.
        recorded = drjit.freeze(render)
        return lambda seed: np.array(recorded(scene, film, drjit.opaque(mi.UInt32, seed)))

    def exposure(self, light: np.ndarray) -> float | np.ndarray:
        """The gain, or one a channel, that the camera gives the (H, W, 3) light that reaches it."""
        return 1.0

    def _sensor(self, camera: Camera) -> dict[str, Any]:
        """A centred pinhole just wide enough, and the map that bends its picture into the rig's."""
        pixels = np.dstack(np.meshgrid(*map(np.arange, camera.size))).astype(float)
        ideal = cv2.undistortPoints(pixels.reshape(-1, 1, 2), camera.matrix, camera.distortion)
        ideal = ideal.reshape(pixels.shape)
        focal = camera.matrix[0, 0]
        half = np.ceil(np.abs(ideal).max((0, 1)) * focal) + 1
        self._lens = (ideal * focal + half - 0.5).astype(np.float32)
        self._vignette = 1 - 0.3 * (ideal**2).sum(-1, keepdims=True).clip(0, 1)
        return {
            "type": "perspective",
            "fov": float(np.degrees(2 * np.arctan(half[0] / focal))),
            "to_world": self._transform(camera.camera_to_base @ _FROM_MITSUBA),
            **({"near_clip": NEAR_M} if camera.mount else {}),  # it may sit inside its housing
            "sampler": {"type": "multijitter"},
            "film": {
                "type": "hdrfilm",
                "width": int(2 * half[0]),
                "height": int(2 * half[1]),
                "rfilter": {"type": "box"},
            },
        }

    def _transform(self, matrix: np.ndarray) -> Any:
        return self._mi.ScalarAffineTransform4f(matrix.tolist())

    def _room(self, rng: np.random.Generator) -> dict[str, Any]:
        start = self._mi.ScalarAffineTransform4f()
        centre, half = self.rig.table.mean(0), np.ptp(self.rig.table, axis=0) / 2

        def matte(picture: np.ndarray, to_world: Any) -> dict[str, Any]:
            texture = {"type": "bitmap", "bitmap": self._mi.Bitmap(picture), "raw": True}
            surface = {"type": "diffuse", "reflectance": texture}
            return {"type": "rectangle", "to_world": to_world, "bsdf": surface}

        bearing = np.arctan2(*self.rig.camera.position[1::-1]) + rng.choice([-1, 1]) * rng.uniform(
            0.6, 1.2
        )
        lamp = [centre[0] + 1.1 * np.cos(bearing), centre[1] + 1.1 * np.sin(bearing), 1.7]
        room = {
            "table": matte(
                paint.table_picture(rng), start.translate([*centre, 0]).scale([*half, 1])
            ),
            "floor": matte(
                paint.table_picture(rng)[..., ::-1] / 2, start.translate([0, 0, -0.7]).scale(4)
            ),
            "sky": {"type": "constant", "radiance": {"type": "rgb", "value": [0.5, 0.52, 0.56]}},
            "lamp": {
                "type": "disk",
                "to_world": start.look_at(lamp, [*centre, 0], [0, 0, 1]).scale(0.2),
                "emitter": {"type": "area", "radiance": {"type": "rgb", "value": [52, 49, 44]}},
            },
        }
        farthest = max(np.linalg.norm(each.position) for each in self.rig.cameras.values())
        distance = max(2.2, 1.2 * float(farthest))
        for index, (x, y) in enumerate([(1, 0), (0, 1), (-1, 0), (0, -1)]):
            place = start.look_at([distance * x, distance * y, 0.3], [0, 0, 0.3], [0, 0, 1])
            room[f"wall{index}"] = matte(paint.wall_picture(rng), place.scale([distance, 1, 1]))
        return room

    def _parts(self, rng: np.random.Generator) -> dict[str, Any]:
        shapes: dict[str, Any] = {}
        firsts: dict[str | int, int] = {}  # the first object of each asset, whose paint all share
        for index, part in enumerate(self.rig.objects, len(self.rig.links)):
            firsts.setdefault(part.asset or index, index)
        turns = rng.random() + rng.permutation(len(firsts)) / max(len(firsts), 1)
        hues = dict(zip(firsts.values(), turns, strict=True))
        for index in hues:  # or a hint would name the wrong one of two equal shapes
            if (hint := self.rig.parts[index].colour) and np.ptp(hint) > 0.2:
                hues[index] = colorsys.rgb_to_hsv(*hint)[0]
        for index, part in enumerate(self.rig.parts):
            first = firsts.get(part.asset or index, index)
            if first == index:
                fine, coarse, parents = finely_divided(part.mesh)
                colours = self.colours(index, fine, hues.get(index), rng)
                if not self.rigid:
                    coarse, parents = fine, np.arange(len(parents))
                mesh = self._mesh(coarse, *baked(fine, colours, coarse, parents))
                shapes[f"shape{index}"] = {"type": "shapegroup", "mesh": mesh}
            reference = {"type": "ref", "id": f"shape{first}"}
            shapes[f"part{index}"] = {"type": "instance", "shape": reference}
        return shapes

    def colours(
        self, index: int, shape: Any, hue: float | None, rng: np.random.Generator
    ) -> np.ndarray:
        """The linear RGB of each of a part's small triangles. A link has no `hue`."""
        centres = shape.triangles_center
        return (
            paint.link_colours(centres, rng)
            if hue is None
            else paint.object_colours(centres, hue, rng)
        )

    def deform(self, index: int, corners: np.ndarray, normals: np.ndarray) -> None:
        """Move the (F, 3, 3) corners of the triangles that `colours` was given for that part."""
        for name, values in (("positions", corners), ("normals", normals)):
            self._parameters[f"shape{index}.mesh.vertex_{name}"] = values.astype("f4").ravel()
            self._parameters.update()

    def _mesh(self, shape: Any, atlas: np.ndarray, uv: np.ndarray) -> Any:
        """Each triangle gets its own corners, since each has its own patch of the atlas."""
        bitmap = self._mi.Bitmap(atlas)
        texture = {"type": "bitmap", "bitmap": bitmap, "raw": True, "filter_type": "nearest"}
        plastic = {"type": "roughplastic", "alpha": 0.2, "diffuse_reflectance": texture}
        properties = self._mi.Properties()
        properties["bsdf"] = self._mi.load_dict({"type": "twosided", "surface": plastic})
        count = len(shape.faces)
        mesh = self._mi.Mesh("part", 3 * count, count, properties, True, True)
        buffers = self._mi.traverse(mesh)
        buffers["vertex_positions"] = shape.triangles.astype(np.float32).ravel()
        buffers["vertex_texcoords"] = uv.astype(np.float32).ravel()
        buffers["faces"] = np.arange(3 * count, dtype=np.uint32)
        buffers.update()  # new positions reset the normals, so those come after
        buffers["vertex_normals"] = shape.vertex_normals[shape.faces].astype(np.float32).ravel()
        buffers.update()
        return mesh
