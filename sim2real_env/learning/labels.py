"""Where the simulator says the keypoints are. Only training sees this."""

from collections.abc import Mapping

import numpy as np

from sim2real_env.learning.keypoints import YAW_HARMONICS
from sim2real_env.perception.anchors import Anchors
from sim2real_env.rig import Camera, Rig, States
from sim2real_env.rig.camera import Size
from sim2real_env.rig.states import Unknown, transform


class Labeller:
    """One keypoint for each object or, where the joints are `unknown`, for each link."""

    def __init__(self, rig: Rig, unknown: Unknown, cameras: Mapping[str, tuple[str, Size]]) -> None:
        """`cameras` gives each image's key the name of its camera, and the image's size."""
        self.rig, self.anchors = rig, Anchors.of(rig, unknown)
        self.cameras: dict[str, Camera] = {}
        for key, (name, size) in cameras.items():
            camera = rig.through(name).camera
            self.cameras[key] = camera.resized(camera.size_within(size))

    def __call__(self, states: States) -> dict[str, np.ndarray]:
        """For each image, (N, K, 3 + TURN): the pixel, depth and turn, or NaN if out of view."""
        poses, labels = self.rig.body_poses(states)[:, self.anchors.bodies], {}
        for key, camera in self.cameras.items():
            seen = poses
            if camera.mount is not None:
                moved = self.rig.poses(states)[:, camera.mount.part] @ camera.mount.camera_to_part
                seen = (camera.camera_to_base @ np.linalg.inv(moved))[:, None] @ poses
            points = transform(seen, self.anchors.centres)
            yaws = np.arctan2(seen[..., 1, :1], seen[..., 0, :1]) * list(YAW_HARMONICS)
            turns = seen[..., :3, 0], seen[..., :3, 2], np.cos(yaws), np.sin(yaws)
            labels[key] = np.concatenate([camera.project(points), *turns], -1, dtype=np.float32)
            labels[key][~camera.sees(points)] = np.nan
        return labels
