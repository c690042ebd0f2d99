"""The camera model: OpenCV's pinhole and lens distortion, placed in the robot's base frame."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from sim2real_env.errors import Sim2RealError

Size = tuple[int, int]
"""Width and height in pixels."""

NEAR_M = 0.02


@dataclass(frozen=True, eq=False)
class Mount:
    """What carries a camera that moves with the arm."""

    part: int  # an index into `Rig.parts`
    camera_to_part: np.ndarray  # (4, 4)


@dataclass(frozen=True, eq=False)
class Camera:
    """Pixel coordinates follow OpenCV: (0, 0) is the centre of the top-left pixel."""

    size: Size
    matrix: np.ndarray  # (3, 3)
    distortion: np.ndarray  # (8,): k1, k2, p1, p2, k3, k4, k5, k6
    camera_to_base: np.ndarray  # (4, 4); x right, y down, z forward
    mount: Mount | None = None  # with one, `camera_to_base` holds only while the arm is at home

    @property
    def position(self) -> np.ndarray:
        return self.camera_to_base[:3, 3]

    @property
    def focal_px(self) -> float:
        return float(np.sqrt(self.matrix[0, 0] * self.matrix[1, 1]))

    def poses_in(self, part_poses: np.ndarray) -> np.ndarray:
        """Its (..., 4, 4) camera-to-base transforms, from the (..., parts, 4, 4) of `Rig.poses`."""
        if self.mount is None:
            return np.broadcast_to(self.camera_to_base, (*part_poses.shape[:-3], 4, 4))
        return part_poses[..., self.mount.part, :, :] @ self.mount.camera_to_part

    def placed(self, part_poses: np.ndarray) -> "Camera":
        """A fixed camera where this one is, when the parts have these (parts, 4, 4) poses."""
        if self.mount is None:
            return self
        placed = replace(self, camera_to_base=self.poses_in(part_poses), mount=None)
        rays = self.own_rays @ placed.camera_to_base[:3, :3].T.astype(np.float32)
        vars(placed).update(
            pixel_rays=rays, max_radius_squared=self.max_radius_squared
        )  # slow ones
        return placed

    def resized(self, size: Size) -> "Camera":
        """The same view on another pixel grid."""
        x, y = size[0] / self.size[0], size[1] / self.size[1]
        scale = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])
        return replace(self, size=(size[0], size[1]), matrix=scale @ self.matrix)

    def has_aspect_of(self, size: Size) -> bool:
        """To within a pixel of its height."""
        return abs(size[0] * self.size[1] / self.size[0] - size[1]) <= 1

    def size_within(self, size: Size) -> Size:
        """The largest size of this camera's aspect that fits in `size`."""
        scale = min(size[0] / self.size[0], size[1] / self.size[1])
        return max(1, round(self.size[0] * scale)), max(1, round(self.size[1] * scale))

    def size_of_at_most(self, pixels: float) -> Size:
        scale = min(1.0, float(np.sqrt(pixels / (self.size[0] * self.size[1]))))
        return round(self.size[0] * scale), round(self.size[1] * scale)

    def prepare(self, image: np.ndarray, size: Size, name: str = "The image") -> np.ndarray:
        """Turn an upright RGB image from this camera into a network's input of `size`.

        The whole view is kept, padded with black where `size` has another aspect. Distortion stays
        in, because the shader draws it.
        """
        height, width = image.shape[:2]
        if not self.has_aspect_of((width, height)):
            raise Sim2RealError(
                f"{name} is {width}×{height}, another aspect than the rig's camera "
                f"({self.size[0]}×{self.size[1]}). Use the mode that the camera was calibrated in."
            )
        return pad(resize(image, self.size_within(size))[None], size)[0]

    @cached_property
    def max_radius_squared(self) -> float:
        """How far off axis the lens polynomial is trusted: past the corners it may fold back."""
        k1, k2, _, _, k3, k4, k5, k6 = self.distortion
        corners = np.array([[x, y, 1] for x in (0, self.size[0]) for y in (0, self.size[1])])
        corner = np.linalg.norm((corners @ np.linalg.inv(self.matrix).T)[:, :2], axis=1).max()
        radius = np.linspace(0, 4 * corner, 2000)
        r2 = radius**2
        bent = radius * np.polyval([k3, k2, k1, 1], r2) / np.polyval([k6, k5, k4, 1], r2)
        ends = (np.diff(bent, append=-np.inf) <= 0) | (bent > 1.3 * corner)
        return float(r2[ends.argmax()])

    def to_camera(self, points_base: np.ndarray) -> np.ndarray:
        return (points_base - self.position) @ self.camera_to_base[:3, :3]

    def project(self, points_base: np.ndarray) -> np.ndarray:
        """(..., 3) points to (..., 3): pixel x, pixel y and depth in metres."""
        points = self.to_camera(points_base)
        xy = points[..., :2] / np.maximum(points[..., 2:], NEAR_M)
        r2 = (xy**2).sum(-1, keepdims=True)
        shrink = np.sqrt(np.minimum(1, self.max_radius_squared / np.maximum(r2, 1e-12)))
        x, y, r2 = xy[..., :1] * shrink, xy[..., 1:] * shrink, r2 * shrink**2
        k1, k2, p1, p2, k3, k4, k5, k6 = self.distortion
        radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
        bent_x = (x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)) / shrink
        bent_y = (y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y)) / shrink
        (fx, skew, cx), (_, fy, cy) = self.matrix[:2]
        return np.concatenate(
            [fx * bent_x + skew * bent_y + cx, fy * bent_y + cy, points[..., 2:]], axis=-1
        )

    def pixel_jacobian(self, points_base: np.ndarray) -> np.ndarray:
        """(..., 2, 3) pixels moved per metre, without the lens: good enough to steer a solver."""
        points = self.to_camera(points_base)
        depth = np.maximum(points[..., 2:, None], NEAR_M)
        axes = self.camera_to_base[:3, :3].T
        return self.matrix[:2, :2] @ (axes[:2] - points[..., :2, None] / depth * axes[2]) / depth

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """(..., 2) pixels to (..., 3) base-frame directions, scaled to one metre of depth."""
        bent = (pixels - self.matrix[:2, 2]) @ np.linalg.inv(self.matrix[:2, :2]).T
        xy = bent.reshape(-1, 2)
        if self.distortion.any():
            stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-7)
            undistort = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)  # OpenCV 4, 5
            xy = undistort(
                xy[:, None], np.eye(3), self.distortion, R=np.eye(3), P=np.eye(3), criteria=stop
            )[:, 0]
        directions = np.column_stack([xy, np.ones(len(xy))]) @ self.camera_to_base[:3, :3].T
        return directions.reshape(*pixels.shape[:-1], 3)

    @cached_property
    def pixel_rays(self) -> np.ndarray:
        """(H, W, 3) float32 rays of every pixel."""
        grid = np.stack(np.meshgrid(np.arange(self.size[0]), np.arange(self.size[1])), axis=-1)
        return self.rays(grid).astype(np.float32)

    @cached_property
    def own_rays(self) -> np.ndarray:
        """The same in the camera's own frame."""
        return self.pixel_rays @ self.camera_to_base[:3, :3].astype(np.float32)

    def on_plane(self, pixels: np.ndarray, height_m: np.ndarray | float = 0.0) -> np.ndarray:
        """Where the rays of `pixels` meet the horizontal plane at `height_m`."""
        rays = self.rays(pixels)
        return self.position + rays * ((height_m - self.position[2]) / rays[..., 2])[..., None]

    def sees(self, points_base: np.ndarray) -> np.ndarray:
        projected = self.project(points_base)
        inside = (projected[..., :2] > -0.5) & (projected[..., :2] < np.array(self.size) - 0.5)
        return inside.all(-1) & (projected[..., 2] > NEAR_M)

    def differences(self, other: "Camera") -> list[str]:
        """How `other` differs by enough to move a pixel; a change of resolution alone does not."""
        if not self.has_aspect_of(other.size):
            return [f"the camera's size is {list(other.size)}, not {list(self.size)}"]
        found = []
        if not np.allclose(other.resized(self.size).matrix, self.matrix, atol=self.size[0] * 1e-3):
            found.append("the camera's matrix differs")
        if not np.allclose(other.distortion, self.distortion, atol=1e-3):
            found.append("the camera's distortion differs")
        ours, theirs = (each.mount or Mount(-1, each.camera_to_base) for each in (self, other))
        if ours.part != theirs.part:
            return [*found, "the camera's mount differs"]
        metres, radians = pose_distance(ours.camera_to_part, theirs.camera_to_part)
        if metres > 5e-4 or radians > 5e-4:
            found.append(
                f"the camera's pose differs by {metres * 1000:.1f} mm and "
                f"{np.degrees(radians):.2f}°"
            )
        return found


def pose_distance(a: np.ndarray, b: np.ndarray) -> tuple[float, float]:
    """Metres and radians between two rigid transforms."""
    turn = cv2.Rodrigues(a[:3, :3].T @ b[:3, :3])[0]
    return float(np.linalg.norm(a[:3, 3] - b[:3, 3])), float(np.linalg.norm(turn))


def resize(image: np.ndarray, size: Size) -> np.ndarray:
    """Resize a picture. Never use this on a scene: averaging invents labels."""
    if image.shape[1::-1] == tuple(size):
        return image
    shrinks = size[0] < image.shape[1]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def view_in(size: Size, view: Size) -> tuple[slice, slice]:
    """The rows and columns that a centred `view` covers in an image of `size`."""
    left, top = (size[0] - view[0]) // 2, (size[1] - view[1]) // 2
    return slice(top, top + view[1]), slice(left, left + view[0])


def pad(images: np.ndarray, size: Size) -> np.ndarray:
    """Centre (N, h, w, C) images on zeros of `size`."""
    view = (images.shape[2], images.shape[1])
    if view == tuple(size):
        return images
    padded = np.zeros((len(images), size[1], size[0], *images.shape[3:]), images.dtype)
    padded[:, *view_in(size, view)] = images
    return padded
