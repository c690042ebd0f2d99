"""How much room an arm pose leaves: to the table, to the arm itself and to other things."""

import itertools
import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from sim2real_env.rig import Rig
from sim2real_env.rig.hulls import enclosing_hull, hull_around
from sim2real_env.rig.sampling import sample_within
from sim2real_env.sim.bullet import connect

TABLE, ITSELF, OBJECT = "the table", "the arm itself", "an object"
OBSTACLE, OBJECT_AREA = "an obstacle", "the space where objects stand"

_FAR_M = 0.05  # distances beyond this are all alike
_BULLET_MARGINS_M = 0.002  # Bullet grows each of two hulls by a millimetre
_OBSTACLE_SLACK_M = 0.002
_NEIGHBOURS_M = 0.012
_MAX_SHAPES = 500
# PyBullet never frees a list that it is given, so every hull is handed over in these.
_CORNERS: list[list[float]] = []
_ROWS: list[list[float]] = []
_HANDING_OVER = threading.Lock()


@dataclass(frozen=True, eq=False)
class _Hull:
    corners: np.ndarray  # (4, C) homogeneous, in the body's frame
    centre: np.ndarray  # (4,) homogeneous, of a sphere that holds the corners
    radius_m: float

    @classmethod
    def of(cls, corners: np.ndarray) -> "_Hull":
        centre = (corners.min(0) + corners.max(0)) / 2
        radius_m = float(np.linalg.norm(corners - centre, axis=1).max())
        return cls(np.vstack([corners.T, np.ones(len(corners))]), np.append(centre, 1), radius_m)


class Clearance:
    """Every part counts as a convex hull that encloses its real mesh."""

    def __init__(self, rig: Rig) -> None:
        self._rig, self._client = rig, connect()
        self._shapes: dict[_Hull, int] = {}  # Bullet's, made when first needed
        self._links = [_Hull.of(enclosing_hull(link)) for link in rig.links]
        self._objects = [_Hull.of(enclosing_hull(part)) for part in rig.objects]
        self._bodies = rig.part_bodies[: len(rig.links)]
        self._pairs = [
            (i, j)
            for i, j in itertools.combinations(range(len(rig.links)), 2)
            if abs(self._bodies[i] - self._bodies[j]) > 1
        ]
        # Hulls of neighbouring links can overlap where the links do not. Such pairs touch in nearly
        # every pose, so they say nothing.
        joints = sample_within(rig.arm.limits.T, (30,), np.random.default_rng(0))
        touching = self._own_gaps(self._link_poses(joints)) < _NEIGHBOURS_M
        self._pairs = list(itertools.compress(self._pairs, touching.mean(0) < 0.9))
        # An object that was never located may stand anywhere in the object area.
        corners = np.hstack([np.zeros((4, 1)), *(hull.corners for hull in self._objects)])
        self._area = rig.object_area + np.hypot(*corners[:2]).max() * np.array([[-1], [1]])
        self._tallest_m = corners[2].max()

    def along(
        self, path: np.ndarray, object_poses: np.ndarray, obstacles: Sequence[np.ndarray] = ()
    ) -> dict[str, np.ndarray]:
        """By kind of thing, (N, M) metres to each of its M members from (N, J) joint positions.

        `object_poses` are (K, 4, 4), NaN where not located. An obstacle is the convex hull of
        (P, 3) points in the base frame. A negative distance is an overlap.
        """
        poses = self._link_poses(path)
        lifted = np.flatnonzero(self._bodies > 1)  # the others stand on the table
        points = [poses[:, i, :3] @ self._links[i].corners for i in lifted]
        located = [
            (hull, pose)
            for hull, pose in zip(self._objects, object_poses, strict=True)
            if np.isfinite(pose).all()
        ]
        others = [
            (_Hull.of(hull_around(given, 0, _OBSTACLE_SLACK_M)), np.eye(4)) for given in obstacles
        ]
        if len(self._shapes) > _MAX_SHAPES:  # Bullet frees shapes only all at once
            self._client.resetSimulation()
            self._shapes.clear()
        return {
            TABLE: _columns([each[:, 2].min(1) for each in points], len(path)),
            ITSELF: self._own_gaps(poses),
            OBJECT: self._gaps_to(located, poses),
            OBSTACLE: self._gaps_to(others, poses),
            OBJECT_AREA: _columns(
                [self._area_gaps(each) for each in points if self._objects], len(path)
            ),
        }

    def close(self) -> None:
        if self._client.isConnected():
            self._client.disconnect()

    def _link_poses(self, joints: np.ndarray) -> np.ndarray:
        return self._rig.arm.forward_kinematics(joints)[:, self._bodies]

    def _area_gaps(self, points: np.ndarray) -> np.ndarray:
        """(N,) from (N, 3, C) corners to the space over the object area."""
        (low, high), across = self._area[..., None], points[:, :2]
        beside = np.maximum(low - across, across - high).max(1)
        return np.maximum(beside, points[:, 2] - self._tallest_m).min(1)

    def _own_gaps(self, poses: np.ndarray) -> np.ndarray:
        links, inverses = self._links, np.linalg.inv(poses)
        gaps = [
            self._gaps(links[i], links[j], inverses[:, i] @ poses[:, j]) for i, j in self._pairs
        ]
        return _columns(gaps, len(poses))

    def _gaps_to(self, things: list[tuple[_Hull, np.ndarray]], poses: np.ndarray) -> np.ndarray:
        gaps = [
            self._gaps(hull, self._links[i], np.linalg.inv(pose) @ poses[:, i])
            for hull, pose in things
            for i in np.flatnonzero(self._bodies > 0)
        ]
        return _columns(gaps, len(poses))

    def _gaps(self, a: _Hull, b: _Hull, b_to_a: np.ndarray) -> np.ndarray:
        """(N,) distances between two hulls, by Bullet's GJK, at (N, 4, 4) relative poses."""
        gaps = np.full(len(b_to_a), _FAR_M)
        spheres = np.linalg.norm(b_to_a @ b.centre - a.centre, axis=1) - a.radius_m - b.radius_m
        if not len(near := np.flatnonzero(spheres < _FAR_M)):
            return gaps
        quaternions = Rotation.from_matrix(b_to_a[near, :3, :3]).as_quat()
        for n, quaternion in zip(near, quaternions, strict=True):
            for point in self._client.getClosestPoints(
                -1,
                -1,
                _FAR_M,
                collisionShapeA=self._shape(a),
                collisionShapeB=self._shape(b),
                collisionShapePositionB=b_to_a[n, :3, 3].tolist(),
                collisionShapeOrientationB=quaternion.tolist(),
            ):
                gaps[n] = min(gaps[n], point[8] + _BULLET_MARGINS_M)
        return gaps

    def _shape(self, hull: _Hull) -> int:
        if hull not in self._shapes:
            corners = hull.corners[:3].T.tolist()
            with _HANDING_OVER:
                _ROWS.extend([] for _ in range(len(corners) - len(_ROWS)))
                for row, corner in zip(_ROWS, corners, strict=False):
                    row[:] = corner
                _CORNERS[:] = _ROWS[: len(corners)]
                self._shapes[hull] = self._client.createCollisionShape(
                    self._client.GEOM_MESH, vertices=_CORNERS
                )
        return self._shapes[hull]


def _columns(gaps: list[np.ndarray], rows: int) -> np.ndarray:
    return np.reshape(gaps, (len(gaps), rows)).T
