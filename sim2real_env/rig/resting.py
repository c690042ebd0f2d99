"""The ways in which an object can rest on a level surface."""

import numpy as np

from sim2real_env.rig.meshes import Mesh
from sim2real_env.rig.rig import Part
from sim2real_env.rig.states import upright_poses

_MOST = 16
_APART_COS, _NEAR_COS = np.cos(np.radians([24, 14]))


def resting_poses(part: Part) -> np.ndarray:
    """(R, 4, 4) poses on the table with the centroid over the origin. The first is upright.

    A side is stable if no small tip would lower the centroid.
    """
    from scipy.spatial import ConvexHull
    from scipy.spatial.transform import Rotation

    points = part.surface.vertices - part.centroid
    hull = ConvexHull(points, qhull_options="QJ")
    # Points along a straight edge make slivers that face any way, and nothing rests on those.
    areas = np.linalg.norm(Mesh(points, hull.simplices).face_normals, axis=1)
    planes = hull.equations[areas > 1e-5 * part.radius_m**2]
    downs, heights = planes[:, :3], -planes[:, 3]
    chosen = [np.array([0.0, 0, -1])]
    for side in heights.argsort():
        if len(chosen) < _MOST and (np.array(chosen) @ downs[side]).max() < _APART_COS:
            lowest_near = heights[downs @ downs[side] > _NEAR_COS].min()
            chosen += [downs[side]] * bool(heights[side] < lowest_near + 0.01 * part.radius_m)
    poses = np.tile(np.eye(4), (len(chosen), 1, 1))
    for pose, down in zip(poses, chosen, strict=True):
        pose[:3, :3] = Rotation.align_vectors([0, 0, -1], down)[0].as_matrix()
        pose[:3, 3] = [0, 0, (points @ down).max()] - pose[:3, :3] @ part.centroid
    poses[0, :3, :3], poses[0, 2, 3] = np.eye(3), 0
    return poses


def toppled(rests: np.ndarray, planar: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One of the `resting_poses` other than upright, if there is one, at an x, y and yaw."""
    return upright_poses(planar) @ rests[rng.integers(min(1, len(rests) - 1), len(rests))]
