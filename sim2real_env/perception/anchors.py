"""The rigid things that a policy looks for, and the crops cut around them."""

from dataclasses import dataclass

import cv2
import numpy as np

from sim2real_env.perception.networks import CROP
from sim2real_env.rig import Camera, Rig
from sim2real_env.rig.arm import cross
from sim2real_env.rig.states import Unknown, transform

FEATURES = 11
"""What a crop tells of an anchor: its offset in half-widths, then its rotation matrix."""


@dataclass(frozen=True, eq=False)
class Anchors:
    """One for each object, or for each moving body of the arm that has a shape."""

    bodies: np.ndarray  # (A,) indices into `Rig.body_poses`
    centres: np.ndarray  # (A, 3) in those bodies' frames
    half_widths_m: np.ndarray  # (A,) of their crops
    parts: np.ndarray  # (parts, A): 1 where a part belongs to an anchor
    outlines_m2: np.ndarray  # (A,) roughly the area that each shows when nothing hides it
    members: np.ndarray  # (A, M): the anchors that each crop reports on, its own first
    leaders: np.ndarray  # (A,): the first of the anchors that are alike, which stands for them all

    @classmethod
    def of(cls, rig: Rig, unknown: Unknown) -> "Anchors":
        chosen = rig.objects if unknown == "objects" else [link for link in rig.links if link.body]
        bodies = np.unique([part.body for part in chosen])
        corners = [
            np.concatenate([p.declared_bounds for p in chosen if p.body == body]) for body in bodies
        ]
        low, high = (
            np.array([pick(each, axis=0) for each in corners]) for pick in (np.min, np.max)
        )
        radii, own = np.linalg.norm(high - low, axis=1) / 2, np.arange(len(bodies))
        leaders = own.copy()
        for alike in rig.assets if unknown == "objects" else []:
            leaders[alike] = alike[0]
        sides = np.sort(high - low, axis=1)
        if unknown == "objects":
            centres, members = np.array([part.centroid for part in chosen]), own[:, None]
            half_widths = 1.05 * radii + np.linalg.norm(centres - (low + high) / 2, axis=1) / 2
        else:
            centres, half_widths = (low + high) / 2, np.maximum(radii, 0.85 * np.median(radii))
            members = np.column_stack([own, np.abs(own - 1), own[-1] - np.abs(own[-1] - own - 1)])
        parts = (rig.part_bodies[:, None] == bodies).astype(float)
        return cls(
            bodies,
            centres,
            half_widths,
            parts,
            0.75 * sides[:, 0] * sides[:, 1],
            members.clip(0, own[-1]),
            leaders,
        )

    def __len__(self) -> int:
        return len(self.bodies)

    def points(self, body_poses: np.ndarray) -> np.ndarray:
        """(..., A, 3) in the base frame, from (..., B, 4, 4) body poses."""
        return transform(body_poses[..., self.bodies, :, :], self.centres)


@dataclass(frozen=True, eq=False)
class Crops:
    """Square windows on an image."""

    camera: Camera
    anchors: np.ndarray  # (N,) which anchor each is meant to hold
    centres: np.ndarray  # (N, 2) pixels
    half_widths: np.ndarray  # (N,) pixels

    @classmethod
    def around(
        cls, camera: Camera, table: Anchors, anchors: np.ndarray, seen: np.ndarray
    ) -> "Crops":
        """From (N, 3) pixel positions and depths."""
        half_widths = table.half_widths_m[anchors] * camera.focal_px / np.maximum(seen[:, 2], 0.05)
        return cls(camera, anchors, seen[:, :2], half_widths)

    def cut(self, images: list[np.ndarray], shifts: np.ndarray | float = 0.0) -> np.ndarray:
        """(N, CROP, CROP, 3), one from each image."""
        scales = 2 * self.half_widths / CROP
        warps = np.zeros((len(scales), 2, 3))
        warps[:, 0, 0] = warps[:, 1, 1] = scales
        warps[:, :, 2] = self.centres + shifts - scales[:, None] * (CROP - 1) / 2
        crops = np.empty((len(scales), CROP, CROP, 3), np.uint8)
        for image, warp, crop in zip(images, warps, crops, strict=True):
            cv2.warpAffine(image, warp, (CROP, CROP), crop, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        return crops

    @property
    def places(self) -> np.ndarray:
        width = self.camera.size[0]
        return np.column_stack([4 * self.centres / width - 2, np.log(8 * self.half_widths / width)])

    def views(self) -> np.ndarray:
        """(N, 3, 3) base-to-view rotations, looking through each centre.

        A thing turned the same way in these views looks the same anywhere in the image.
        """
        flat = (self.centres - self.camera.matrix[:2, 2]) / self.camera.focal_px
        axes = self.camera.camera_to_base[:3, :3]
        forward = flat @ axes[:, :2].T + axes[:, 2]
        forward /= np.linalg.norm(forward, axis=1, keepdims=True)
        down = cross(forward, axes[:, 0])
        down /= np.linalg.norm(down, axis=1, keepdims=True)
        return np.stack([cross(down, forward), down, forward], axis=1)

    def features(self, points: np.ndarray, rotations: np.ndarray) -> np.ndarray:
        """(..., N, M, FEATURES) of members at (..., N, M, 3) points and (..., 3, 3) rotations."""
        pixels = self.camera.project(points)[..., :2]
        offsets = (pixels - self.centres[:, None]) / self.half_widths[:, None, None]
        turned = self.views()[:, None] @ rotations
        return np.concatenate([offsets, turned.reshape(*turned.shape[:-2], 9)], axis=-1)
