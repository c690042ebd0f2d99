"""Inverse rendering: Gauss-Newton on each object's pose, scale, latents and shading."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes

from experiments.common import grid_mesh
from experiments.prior.model import Model
from experiments.prior.scenes import as_surface, rig_of
from sim2real_env import Renderer
from sim2real_env.perception.photometric import blurred, squares
from sim2real_env.rig.meshes import Mesh
from sim2real_env.rig.states import upright_poses
from sim2real_env.solver import NormalEquations, gauss_newton
from sim2real_env.translate.backdrop import exposure

# An object's unknowns are x, y, yaw and scale; its code; and a gain with its slope by the normal.
POSE, CODE, SHADING = slice(0, 4), slice(4, -4), slice(-4, None)
_GREY = np.float32(0.45)
_DEEPEST_SHADOW, _CLEAR = 0.6, 0.03  # a gain in sRGB; a contrast that is no noise or shadow
_AROUND = np.ones((5, 5), np.uint8)


@dataclass(frozen=True)
class Settings:
    colour: float = 1.0  # the weight of a difference in colour, beside one in opacity
    noise: float = 0.3  # of a residual. It is set high, because neighbours err alike
    outlier: float = 0.3  # the scale of Cauchy's loss
    memory: float = 30.0  # a track's latents pull this many times as hard as the mean does
    blurs_px: tuple[float, ...] = (1.5, 1.2, 0.8, 0.8, 0.8)  # of each step after the texture's


def cut_out(photo: np.ndarray, backdrop: np.ndarray) -> np.ndarray:
    """(H, W, 4): the opacity of all but the backdrop and shadows on it, then colour times that."""
    seen = (photo / exposure(photo, backdrop) / 255).astype("f4")
    smooth, bare = blurred(seen, 0.8), blurred(backdrop / np.float32(255), 0.8)
    shade = ((smooth * bare).sum(-1) / (squares(bare) + 1e-4)).clip(_DEEPEST_SHADOW, 1.05)
    # Shadows are soft, so the thin dark line along a foot belongs to the object.
    shade = cv2.morphologyEx(shade, cv2.MORPH_CLOSE, _AROUND[:, :1])
    contrast = np.sqrt(squares(smooth - shade[..., None] * bare))
    solid = cv2.morphologyEx((contrast > _CLEAR).astype("u1"), cv2.MORPH_OPEN, _AROUND[:3, :3])
    # A stripe in the table's colour must not cut an object in two.
    solid = cv2.morphologyEx(solid, cv2.MORPH_CLOSE, np.ones((9, 1), np.uint8))
    solid = binary_fill_holes(solid).astype("u1")
    # An edge lies where the contrast is half of what it is just inside.
    rim = (2 * contrast / (cv2.dilate(contrast, None) + 1e-6) - 0.5).clip(0, 1) * solid
    opacity = np.maximum(rim, cv2.erode(solid, None, iterations=3))[..., None].astype("f4")
    return np.dstack([opacity, opacity * (seen - _GREY)])


@dataclass(frozen=True, eq=False)
class Drawing:
    layer: np.ndarray  # (H, W, 4) as `cut_out` gives it
    scene: np.ndarray  # (H, W, 4) u, v, label and depth
    points: np.ndarray  # (K, V, 3) in the base frame
    normals: np.ndarray  # (K, V, 3) likewise
    albedos: np.ndarray  # (K, V, 3)
    gains: np.ndarray  # (K, V, 1)

    @property
    def labels(self) -> np.ndarray:
        return self.scene[..., 2].astype(np.uint8)

    def over(self, backdrop: np.ndarray) -> np.ndarray:
        colours = (255 * (self.layer[..., 1:] + _GREY)).clip(0, 255).astype("u1")
        return np.where(self.layer[..., :1] > 0, colours, backdrop)


class InverseRenderer:
    """Works on the (K, D) unknowns of K objects, which hide each other."""

    def __init__(self, model: Model, settings: Settings) -> None:
        self.model, self.settings, self._grid = model, settings, grid_mesh(model.shape.mean)
        self._renderers: dict[int, Renderer] = {}
        shapes, textures = len(model.shape), len(model.texture)
        self.shape, self.texture = slice(4, 4 + shapes), slice(4 + shapes, -4)
        self.mean = np.r_[0, 0, 0, 1, np.zeros(shapes + textures), 1, 0, 0, 0]
        shape_spread = 1e-4 if model.is_given else 1
        # Standard deviations: of a pose about its start, and of the rest about the mean.
        self.spreads = np.r_[
            0.01, 0.01, 0.3, model.scale_spread, [shape_spread] * shapes, [1] * textures, [0.2] * 4
        ]

    def mesh(self, unknowns: np.ndarray) -> Mesh:
        """One object's, in its own frame."""
        grid = self.model.shape(unknowns[self.shape]) * np.float32(unknowns[3])
        return replace(self._grid, vertices=grid.reshape(-1, 3))

    def draw(self, unknowns: np.ndarray) -> Drawing:
        count, (rows, columns, _) = len(unknowns), self.model.shape.mean.shape
        meshes, poses = list(map(self.mesh, unknowns)), upright_poses(unknowns[:, :3])
        rig = rig_of(list(map(as_surface, meshes)))
        if count not in self._renderers:
            self._renderers[count] = Renderer(rig)
        self._renderers[count].reshape(rig)
        scene = self._renderers[count].depths(poses[None])[0]

        points = (
            np.stack([m.vertices for m in meshes]) @ poses[:, :3, :3].mT + poses[:, None, :3, 3]
        )
        grids = points.reshape(count, rows, columns, 3).astype("f4")
        normals = np.cross(*np.gradient(grids, axis=(2, 1))).reshape(count, -1, 3)
        normals /= np.linalg.norm(normals, axis=-1, keepdims=True) + 1e-12
        gains = unknowns[:, None, -4:-3] + normals @ unknowns[:, -3:, None]
        albedos = np.stack([self.model.texture(u[self.texture]).reshape(-1, 3) for u in unknowns])
        atlas = np.dstack([gains**0, albedos * gains - _GREY]).reshape(-1, columns, 4)
        layer = cv2.remap(atlas.astype("f4"), *self._places(scene), cv2.INTER_LINEAR)
        return Drawing(layer, scene, points, normals, albedos, gains)

    def _places(self, scene: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Columns and rows in the objects' grids, laid one under another."""
        rows, columns, _ = self.model.shape.mean.shape
        u, v = (scene[..., 0] - 0.01) / 0.98, (scene[..., 1] - 0.01) / 0.98
        return u * (columns - 1), v * (rows - 1) + (scene[..., 2] - 1) * rows

    @property
    def _channels(self) -> np.ndarray:
        return np.float32([1, *[self.settings.colour] * 3])

    def cost(self, target: np.ndarray, unknowns: np.ndarray) -> float:
        """The negative log posterior, doubled."""
        outlier, noise = self.settings.outlier, self.settings.noise
        residuals = blurred(target - self.draw(unknowns).layer, 0.8)[::2, ::2] * self._channels
        pixels = np.log1p((residuals**2).sum(-1) / outlier**2).sum() * (outlier / noise) ** 2
        latents = ((unknowns - self.mean) / self.spreads)[:, 3:] ** 2
        return float(pixels + latents.sum() * (not self.model.is_given))

    def equations(self, target: np.ndarray, unknowns: np.ndarray, blur: float) -> NormalEquations:
        """(K, D), from every second row and column of the photo, in units of `spreads`."""
        drawing, model = self.draw(unknowns), self.model
        fake = blurred(drawing.layer, blur) * self._channels
        residuals = (blurred(target, blur) * self._channels - fake).reshape(-1, 4)
        slopes = [cv2.Sobel(fake, -1, x, 1 - x, ksize=1, scale=-0.5).reshape(-1, 4) for x in (1, 0)]
        pixels, sources, on_rim = _owners(drawing.scene)
        column, row = np.rint(self._places(drawing.scene.reshape(-1, 4)[sources])).astype(int)
        owners, vertices = np.divmod(row * model.shape.mean.shape[1] + column, len(self._grid.uv))
        camera, each = self._renderers[len(unknowns)].camera, []
        for k, (own, pose) in enumerate(zip(unknowns, upright_poses(unknowns[:, :3]), strict=True)):
            at, v, rim = pixels[owners == k], vertices[owners == k], on_rim[owners == k, None]
            points, normals = drawing.points[k, v], drawing.normals[k, v]
            levers = points - pose[:3, 3]
            turning = np.cross([0, 0, 1], levers)
            # Sliding along the surface moves the paint, but not the outline.
            turning = np.where(rim, normals * (normals * turning).sum(1, keepdims=True), turning)
            by_motion = np.dstack([s[at] for s in slopes]) @ camera.pixel_jacobian(points)
            at_v = np.unravel_index(v, model.shape.mean.shape[:2])
            painting = np.dstack(
                [
                    model.texture.modes[at_v] * drawing.gains[k, v, None],
                    drawing.albedos[k, v, :, None] * np.insert(normals, 0, 1, axis=1)[:, None],
                ]
            )
            painting *= self.settings.colour * fake.reshape(-1, 4, 1)[at, :1]
            jacobian = np.dstack(
                [
                    by_motion[..., :2],
                    by_motion @ np.dstack([turning, levers / own[3]]),
                    by_motion @ (own[3] * pose[:3, :3]) @ model.shape.modes[at_v],
                    np.pad(painting, ((0, 0), (1, 0), (0, 0))),
                ]
            )
            weights = 1 / (1 + (residuals[at] ** 2).sum(1) / self.settings.outlier**2)
            each.append(
                NormalEquations.of(
                    (jacobian.reshape(-1, len(own)) * self.spreads).T,
                    residuals[at].ravel(),
                    weights.repeat(4) / self.settings.noise**2,
                )
            )
        return NormalEquations(*map(np.stack, zip(*each, strict=True)))

    def fitted(self, target: np.ndarray, starts: np.ndarray, tracked: np.ndarray) -> np.ndarray:
        """The paper's schedule: the texture first, and then the pose, scale and shape.

        Latents are pulled to their mean and, where an object is `tracked`, to their start.
        """
        index, blurs = np.arange(len(self.mean)), (1.0, *self.settings.blurs_px)
        is_paint = index >= self.texture.start
        to_mean = (index >= 3) & (is_paint | (not self.model.is_given))
        to_start = np.where(to_mean, self.settings.memory * tracked[:, None], 1)

        def linearise(unknowns: np.ndarray, step: int) -> NormalEquations:
            hessian, gradient = self.equations(target, unknowns, blurs[step])
            pulls = to_mean * (self.mean - unknowns) + to_start * (starts - unknowns)
            free = is_paint == (step == 0)
            return NormalEquations(
                hessian * np.outer(free, free)
                + (to_mean + to_start)[..., None] * np.eye(len(free)),
                (gradient + pulls / self.spreads) * free,
            )

        return gauss_newton(starts, linearise, lambda u, step: u + step * self.spreads, len(blurs))


def _owners(scene: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Flat pixels on and beside objects; for each, the pixel whose surface moves it, which is that
    of the nearest object around; and whether an outline passes by."""
    labels, numbers = scene[..., 2], np.arange(scene[..., 0].size).reshape(scene.shape[:2])
    depths_mm = np.where(labels > 0, np.floor(scene[..., 3] * 1000), 1e5)
    nearest = cv2.erode(depths_mm.astype(float) * numbers.size + numbers, _AROUND)[::2, ::2]
    near = nearest < 1e5 * numbers.size
    pixels, sources = numbers[::2, ::2][near], nearest[near].astype(int) % numbers.size
    on_rim = cv2.morphologyEx(labels.astype("u1"), cv2.MORPH_GRADIENT, _AROUND).flat[pixels] > 0
    return pixels, np.where(labels.flat[pixels] == labels.flat[sources], pixels, sources), on_rim
