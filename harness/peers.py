"""Other people's renderers on our scenes, with the makers' full meshes.

pyrender makes an OpenGL context of its own, so tests run it in a process apart.
"""

import os
from dataclasses import replace

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from harness.cells import REACH, random_states
from sim2real_env import Renderer, load_rig
from sim2real_env.sim.bullet import connect


class Pyrender:
    def __init__(self, rig, size):
        os.environ["PYOPENGL_PLATFORM"] = "egl"
        import pyrender

        self._scene, self._flags = pyrender.Scene(), pyrender.RenderFlags.FLAT
        shapes = [trimesh.Trimesh(part.mesh.vertices, part.mesh.faces) for part in rig.parts]
        self._nodes = [self._scene.add(pyrender.Mesh.from_trimesh(shape)) for shape in shapes]
        camera = rig.camera.resized(rig.camera.size_within(size))
        (fx, _, cx), (_, fy, cy), _ = camera.matrix
        centre = np.array([cx, cy]) + 0.5 + np.subtract(size, camera.size) / 2
        lens = pyrender.IntrinsicsCamera(fx, fy, *centre, znear=0.05, zfar=10)
        self._scene.add(lens, pose=camera.camera_to_base @ np.diag([1, -1, -1, 1]))
        self._renderer = pyrender.OffscreenRenderer(*size)

    def __call__(self, poses):
        """The colour and depth of one state's poses."""
        for node, pose in zip(self._nodes, poses, strict=True):
            self._scene.set_pose(node, pose)
        return self._renderer.render(self._scene, self._flags)


def depth_agreement():
    """The silhouettes' intersection over union, and the median difference in depth."""
    rig = load_rig(REACH / "rig.yaml")
    rig = rig.with_camera(replace(rig.camera, distortion=np.zeros(8)))  # pyrender has no lens
    poses, size = rig.poses(random_states(rig, 1)), (1280, 960)
    ours, theirs = Renderer(rig, size).depths(poses)[0, ..., 3], Pyrender(rig, size)(poses[0])[1]
    both = (ours > 0) & (theirs > 0)
    return [
        float(both.sum() / (ours + theirs > 0).sum()),
        float(np.median(np.abs(ours - theirs)[both])),
    ]


class BulletCamera:
    """`getCameraImage` in DIRECT mode, with default flags."""

    def __init__(self, rig, size, folder):
        self._client, self._size = connect(), size
        self._bodies = []
        for index, part in enumerate(rig.parts):
            path = str(folder / f"{len(rig.parts)}-{index}.obj")
            trimesh.Trimesh(part.mesh.vertices, part.mesh.faces).export(path)
            shape = self._client.createVisualShape(self._client.GEOM_MESH, fileName=path)
            self._bodies.append(self._client.createMultiBody(0, -1, shape))
        camera = rig.camera.resized(rig.camera.size_within(size))
        self._view = np.linalg.inv(camera.camera_to_base @ np.diag([1, -1, -1, 1])).T.ravel()
        field_deg = np.degrees(2 * np.arctan(size[1] / 2 / camera.focal_px))
        self._lens = self._client.computeProjectionMatrixFOV(field_deg, size[0] / size[1], 0.05, 10)

    def place(self, poses):
        for body, pose in zip(self._bodies, poses, strict=True):
            turn = Rotation.from_matrix(pose[:3, :3]).as_quat()
            self._client.resetBasePositionAndOrientation(body, pose[:3, 3], turn)

    def __call__(self):
        return self._client.getCameraImage(*self._size, self._view, self._lens)
