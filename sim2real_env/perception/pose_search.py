"""Trying an object every way up, on the table and on the others, where a photo shows it."""

import cv2
import numpy as np

from sim2real_env.perception.photometric import Comparison, PhotometricObjective, pixel_costs
from sim2real_env.rig import Rig, States
from sim2real_env.rig.resting import resting_poses
from sim2real_env.rig.states import transform, upright_poses

_POINTS, _YAWS, _SHORTLIST = 400, 24, 12
_MAX_COST = 0.02  # of a pixel: what is plainly something else costs no more for being far off
_UPRIGHT = 1.15  # a factor on its gain, so that sides which look the same do not crowd it out
_SHIFTS_PX = np.stack(np.meshgrid(*[[-2, -1, 0, 1, 2]] * 2), -1).reshape(-1, 2)


def places_on_others(rig: Rig, state: States, k: int, centroid: np.ndarray) -> list[np.ndarray]:
    """Where on the camera's ray through `centroid` object `k` could stand on another's top."""
    eye, found = rig.camera.position, []
    for other, pose in zip(rig.objects, state.object_poses[0], strict=True):
        if other is rig.objects[k] or not np.isfinite(pose).all():
            continue
        top = (other.surface.vertices @ pose[2, :3]).max() + pose[2, 3]
        place = (
            eye
            + (centroid - eye) * (top + rig.objects[k].centroid[2] - eye[2]) / (centroid - eye)[2]
        )
        under = transform(np.linalg.inv(pose), np.append(place[:2], top / 2))
        if ((under > other.bounds[0]) & (under < other.bounds[1])).all():
            found.append(place)
    return found


class PoseSearch:
    """For one object. It scores points of the surface, as drawing each pose would be too slow."""

    def __init__(self, objective: PhotometricObjective, k: int) -> None:
        self._k, self._rig, self._camera, self._part = (
            k,
            objective.rig,
            objective.camera,
            objective.rig.objects[k],
        )
        surface, rng = self._part.surface, np.random.default_rng(0)
        normals = surface.mesh.face_normals
        areas = np.linalg.norm(normals, axis=1).astype(float)
        faces = np.searchsorted(areas.cumsum(), (np.arange(_POINTS) + 0.5) / _POINTS * areas.sum())
        corners, weights = surface.faces[faces], rng.dirichlet(np.ones(3), _POINTS)[..., None]
        self._points = ((surface.vertices[corners] * weights).sum(1) - self._part.centroid).astype(
            "f4"
        )
        self._patches = (normals[faces] / areas[faces, None] * areas.sum() / _POINTS).astype("f4")
        assert objective.appearance.textures is not None
        texture = objective.appearance.textures[len(self._rig.links) + k, ..., :3]
        texture = cv2.GaussianBlur(texture, (0, 0), len(texture) / 100)
        u, v = ((surface.uv[corners] * weights).sum(1) * (len(texture) - 1)).round().astype(int).T
        self._colours = texture[v, u] / np.float32(255)
        yaws = np.linspace(0, 2 * np.pi, _YAWS, endpoint=False)
        turned = upright_poses(np.outer(yaws, [0, 0, 1])) @ resting_poses(self._part)[:, None]
        self._rests = turned.reshape(-1, 4, 4)

    def __call__(self, without: Comparison, pixels: np.ndarray, count: int) -> np.ndarray:
        """The best (count, 4, 4) distinct poses with the centroid near one of (P, 2) `pixels`.

        One is upright, since any other pose must beat that. `without` compares the photo with a
        drawing that lacks this object.
        """
        rotations, centroids = self._hypotheses(without, pixels)
        costs = np.minimum(pixel_costs(without.photo, without.drawing.image), _MAX_COST)
        order = self._gains(without, costs, rotations, centroids).argsort()[::-1]
        best = np.union1d(order[:_SHORTLIST], order[rotations[order, 2, 2] > 0.999][:3])
        seen = self._camera.project(centroids[best])[:, None, :2] + _SHIFTS_PX
        centroids = self._camera.on_plane(seen, centroids[best, 2:]).reshape(-1, 3)
        rotations = rotations[best].repeat(len(_SHIFTS_PX), 0)
        poses = np.tile(np.eye(4), (len(centroids), 1, 1))
        poses[:, :3, :3], poses[:, :3, 3] = rotations, centroids - rotations @ self._part.centroid
        ranked = poses[self._gains(without, costs, rotations, centroids).argsort()[::-1]]
        chosen = [ranked[(ranked[:, 2, 2] > 0.999).argmax()]]
        while len(chosen) < count:
            ranked = ranked[
                (np.abs(ranked - chosen[-1])[:, :3] > [0.6, 0.6, 0.6, 0.02]).any((1, 2))
            ]
            chosen.append(ranked[0] if len(ranked) else chosen[0])
        return np.stack(chosen)

    def _hypotheses(self, without: Comparison, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(H, 3, 3) rotations and (H, 3) centroids. On another object it can only be upright."""
        heights = transform(self._rests, self._part.centroid)[:, 2]
        rotations, centroids = [], []
        for pixel in pixels:
            rotations.append(self._rests[:, :3, :3])
            centroids.append(self._camera.on_plane(np.tile(pixel, (len(heights), 1)), heights))
            for place in places_on_others(self._rig, without.state, self._k, centroids[-1][0]):
                rotations.append(self._rests[:_YAWS, :3, :3])
                centroids.append(np.tile(place, (_YAWS, 1)))
        return np.concatenate(rotations), np.concatenate(centroids)

    def _gains(
        self, without: Comparison, costs: np.ndarray, rotations: np.ndarray, centroids: np.ndarray
    ) -> np.ndarray:
        """(H,) how much each pose would lower the photo's cost, under weak perspective."""
        camera, seen = self._camera, self._camera.project(centroids).astype("f4")
        towards = (camera.position - centroids) / np.linalg.norm(
            camera.position - centroids, axis=1, keepdims=True
        )
        axes = np.concatenate([camera.pixel_jacobian(centroids), towards[:, None]], 1) @ rotations
        axes = axes.astype("f4")
        x, y, nearer = (axes @ self._points.T).swapaxes(0, 1)
        x, y = x + seen[:, :1], y + seen[:, 1:2]
        areas = np.maximum(axes[:, 2] @ self._patches.T, 0) * (camera.focal_px / seen[:, 2:]) ** 2

        def read(image: np.ndarray, way: int = cv2.INTER_LINEAR) -> np.ndarray:
            return cv2.remap(image, x, y, way)

        drawing = without.drawing
        depths = np.where(drawing.labels > 0, drawing.depths, 99).astype("f4")
        areas *= read(depths, cv2.INTER_NEAREST) > seen[:, 2:] - nearer - 0.01
        photo = read(without.photo)
        along = np.einsum("hpc,pc->hp", photo, self._colours)
        lengths = (self._colours**2).sum(1) + 1e-3
        brightness = (along / lengths).clip(0.7, 1.25)  # the points are not lit
        residuals = photo - brightness[..., None] * self._colours
        own = np.minimum(pixel_costs(np.zeros_like(residuals), residuals), _MAX_COST)
        prior = np.where(rotations[:, 2, 2] > 0.999, _UPRIGHT, 1)
        return prior * (areas * (read(costs) - 0.7 * own)).sum(1)
