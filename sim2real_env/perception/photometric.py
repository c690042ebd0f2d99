"""The photometric objective: how well a state explains a photo, and how that changes with it."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from sim2real_env.perception.relighting import Gains, Relighting, relit
from sim2real_env.render import Appearance, Painter
from sim2real_env.render.room import RoomView
from sim2real_env.render.scenes import Poses
from sim2real_env.rig import Camera, Rig, States
from sim2real_env.rig.camera import resize
from sim2real_env.rig.light import SHADOW, usual_lights
from sim2real_env.solver import NormalEquations

DAMPING = 0.004
MAX_STEP_PX = 2.0
_PIXELS = 200 * 150
_ROBUST = 0.08  # a colour difference beyond which a pixel counts linearly, not squared
_UNEXPLAINED = 0.2
_HALO_PX = 2
_ONES = np.ones((1, 3), np.float32)


@dataclass(frozen=True, eq=False)
class Drawing:
    """One state, as painted at the compared size."""

    image: np.ndarray  # (h, w, 3) float32 in [0, 1]
    cover: np.ndarray  # (h, w) the share of each pixel that shows a part
    labels: np.ndarray  # (h, w)
    owners: np.ndarray  # (h, w) the nearest label to the camera within a few pixels
    depths: np.ndarray  # (h, w) of the owner, in metres along the camera's axis
    normals: np.ndarray  # (h, w, 3) in the base frame


@dataclass(frozen=True, eq=False)
class Comparison:
    """A photo beside the drawing of a state. `photo` and `fake` are at the usual exposure."""

    target: np.ndarray  # the photo as it was given
    state: States  # with the light that the photo shows
    drawing: Drawing
    gains: Gains
    photo: np.ndarray  # (h, w, 3)
    fake: np.ndarray  # (h, w, 3) with the shadows and shading that the drawing lacked

    @cached_property
    def costs(self) -> np.ndarray:
        return pixel_costs(self.photo, self.fake)

    @cached_property
    def cost(self) -> float:
        return float(self.costs.sum())

    @cached_property
    def unexplained(self) -> np.ndarray:
        """(h, w) where the two differ by more than light or noise could explain."""
        return cv2.blur(squares(self.photo - self.fake), (2, 2)) > _UNEXPLAINED**2

    @property
    def residual(self) -> float:
        """The root mean square difference, before any change of light that the state lacks."""
        return float(np.sqrt(((self.photo - self.drawing.image) ** 2).mean()))


def squares(differences: np.ndarray) -> np.ndarray:
    """(h, w, 3) to their (h, w) squared lengths."""
    return cv2.transform(differences * differences, _ONES)


def pixel_costs(photo: np.ndarray, images: np.ndarray) -> np.ndarray:
    """The (..., h, w) pseudo-Huber loss of each pixel."""
    residuals = images - photo
    squared = squares(residuals.reshape(-1, *photo.shape[1:])).reshape(images.shape[:-1])
    return 2 * _ROBUST**2 * (np.sqrt(1 + squared / _ROBUST**2) - 1)


def blurred(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


class PhotometricObjective:
    """Compares at half the translator's size or less, which averages out noise and aliasing."""

    def __init__(self, rig: Rig, appearance: Appearance) -> None:
        self.rig, self.appearance = rig, appearance
        height, width = appearance.backdrop.shape[:2]
        size = rig.camera.size_of_at_most(min(_PIXELS, width * height / 4))
        self.camera = rig.camera.resized(size)
        self._rough = Painter(rig, appearance, size)
        self._fine = Painter(rig, appearance, (2 * size[0], 2 * size[1]))
        self._relighting = Relighting(*size)
        self.backdrop = self.target(appearance.backdrop)

    def at(self, state: States) -> "PhotometricObjective":
        """For states with this one's joints. A camera on the arm is then as good as a fixed one."""
        if self.rig.camera.mount is None:
            return self
        poses, (lens, room) = self.rig.poses(state), self._moving
        placed = copy.copy(self)
        placed.camera, placed.backdrop = lens.placed(poses[0]), room.colours(poses)[0].copy()
        vars(placed).pop("object_area", None)
        return placed

    @cached_property
    def _moving(self) -> tuple[Camera, RoomView]:
        assert self.appearance.room is not None
        scale = self.camera.size[0] / self.appearance.backdrop.shape[1]
        return self.camera, RoomView(self._rough.renderer, self.appearance.room, scale)

    @cached_property
    def object_area(self) -> np.ndarray:
        """(h, w) the pixels that show the part of the table where objects may stand."""
        rays, (low, high) = self.camera.pixel_rays, self.rig.object_area
        depths = -self.camera.position[2] / np.minimum(rays[..., 2:], -1e-9)
        points = self.camera.position[:2] + depths * rays[..., :2]
        return ((points > low) & (points < high)).all(-1) & bool(self.rig.objects)

    def target(self, photo: np.ndarray) -> np.ndarray:
        """A uint8 photo of any size, ready to compare."""
        return resize(photo.astype(np.float32), self.camera.size) / np.float32(255)

    def draw(self, poses: Poses) -> Drawing:
        """From a batch of one."""
        frame, scene, normals = (each[0] for each in self._fine.with_normals(poses))
        size = self.camera.size
        cover = resize((scene[..., 2] > 0).astype(np.float32), size)
        scene, normals = (
            cv2.resize(each, size, interpolation=cv2.INTER_NEAREST_EXACT)
            for each in (scene, normals)
        )
        labels, depths = scene[..., 2].astype(np.int32), scene[..., 3]
        nearest_first = np.where(labels > 0, np.floor(depths * 500) * 256 + scene[..., 2], 1 << 23)
        halo = np.ones((2 * _HALO_PX + 1,) * 2, np.uint8)
        nearest = cv2.erode(nearest_first.astype(np.float32), halo).astype(np.int32)
        owners = nearest & 255
        depths = np.where(
            (owners == labels) & (labels > 0), depths, (nearest >> 8) / np.float32(500)
        )
        normals = cv2.cvtColor(normals, cv2.COLOR_RGBA2RGB)
        return Drawing(self.target(frame), cover, labels, owners, depths, normals)

    def sketch(self, poses: Poses, fine: bool = False) -> np.ndarray:
        """(N, h, w, 3) images. Unless `fine`, they have one sample a pixel: rough, but quick."""
        if fine:
            return np.stack([self.target(frame) for frame in self._fine(poses)])
        return self._rough(poses) * np.float32(1 / 255)

    def compare(self, target: np.ndarray, state: States) -> Comparison:
        """The state's lamp and shadows are drawn, and the rest of its light is measured anew."""
        lights = usual_lights(1)
        lights[:, SHADOW:] = state.lights[:, SHADOW:]
        drawing = self.draw(replace(state, lights=lights))
        gains = self._relighting(target, drawing.image, drawing.cover, drawing.normals)
        local = gains.on_backdrop + cv2.merge([drawing.cover] * 3) * (
            gains.on_parts - gains.on_backdrop
        )
        fake = relit(drawing.image, local)
        fake = np.minimum(
            fake, relit(np.ones(1, np.float32), 1 / gains.overall)
        )  # the sensor saturates
        state = replace(state, lights=lights + gains.light)
        return Comparison(target, state, drawing, gains, relit(target, 1 / gains.overall), fake)

    def finite_differences(self, stepped: np.ndarray, blur: float) -> np.ndarray:
        """The (D, h, w, 3) Jacobian of the image along D steps, from (D, 2, parts, 4, 4) poses one
        step ahead and one behind."""
        images = self.sketch(stepped.reshape(-1, *stepped.shape[2:]), fine=True)
        return np.stack([blurred(change / 2, blur) for change in images[::2] - images[1::2]])

    def surface_gradients(
        self, comparison: Comparison, pixels: np.ndarray, blur: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """At P flat `pixels`: the (P, 3) surface point that owns each, and how its (P, 3, 3)
        channels change for each metre that this point moves along each axis."""
        drawing, camera = comparison.drawing, self.camera
        fake, backdrop = blurred(comparison.fake, blur), blurred(self.backdrop, blur)
        bare = 1 - blurred(drawing.cover, blur).reshape(-1, 1)[pixels]

        def derivative(image: np.ndarray, x: int) -> np.ndarray:
            return cv2.Sobel(image, -1, x, 1 - x, ksize=1, scale=0.5).reshape(-1, 3)[pixels]

        # The backdrop's own pattern stays where it is.
        gradients = np.stack(
            [bare * derivative(backdrop, x) - derivative(fake, x) for x in (1, 0)], -1
        )
        rays = camera.pixel_rays.reshape(-1, 3)[pixels]
        points = camera.position + rays * drawing.depths.reshape(-1, 1)[pixels]
        return points, gradients @ camera.pixel_jacobian(points)

    def residuals(self, comparison: Comparison, blur: float) -> np.ndarray:
        """(h × w, 3) the photo less the fake."""
        return blurred(comparison.photo - comparison.fake, blur).reshape(-1, 3)


def normal_equations(jacobian: np.ndarray, residuals: np.ndarray) -> NormalEquations:
    """From a (D, P, 3) Jacobian and (P, 3) residuals, weighted as Cauchy's loss has it."""
    weights = 1 / (1 + (residuals**2).sum(1) / (2 * _ROBUST**2))
    flat = jacobian.reshape(len(jacobian), residuals.size)
    return NormalEquations.of(flat.astype(float), residuals.ravel(), weights.repeat(3))
