"""How much room an arm pose leaves: to the table, to the arm itself and to other things."""

import itertools
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from sim2real_env.real import contacts as rules
from sim2real_env.real.contacts import Contacts, Rule
from sim2real_env.rig import Rig, States
from sim2real_env.rig.hulls import enclosing_hull, hull_around
from sim2real_env.rig.sampling import sample_within
from sim2real_env.sim.bullet import connect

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
        self._hulls = [_Hull.of(enclosing_hull(part)) for part in rig.parts]
        self._bodies = rig.part_bodies[: len(rig.links)]
        self._pairs = [
            (i, j)
            for i, j in itertools.combinations(range(len(rig.links)), 2)
            if abs(self._bodies[i] - self._bodies[j]) > 1
        ]
        # Hulls of neighbouring links can overlap where the links do not. Such pairs touch in nearly
        # every pose, so they say nothing.
        joints = sample_within(rig.arm.limits.T, (30,), np.random.default_rng(0))
        poses = rig.poses(rig.states(joints))
        touching = (self.between(poses, self._pairs) < _NEIGHBOURS_M).mean(1)
        self._pairs = list(itertools.compress(self._pairs, touching < 0.9))
        # An object that was never located may stand anywhere in the object area.
        objects = self._hulls[len(rig.links) :]
        corners = np.hstack([np.zeros((4, 1)), *(hull.corners for hull in objects)])
        self._area = rig.object_area + np.hypot(*corners[:2]).max() * np.array([[-1], [1]])
        self._tallest_m = corners[2].max()

    def along(
        self,
        path: States,
        obstacles: Sequence[np.ndarray],
        contacts: Contacts,
        carried: Sequence[int] = (),
    ) -> dict[Rule, np.ndarray]:
        """For each rule, (N, M) metres between its M pairs of things, along a path of N states.

        `carried` are indices into `rig.parts`. An obstacle is the convex hull of (P, 3) points in
        the base frame. A negative distance is an overlap.
        """
        if len(self._shapes) > _MAX_SHAPES:  # Bullet frees shapes only all at once
            self._client.resetSimulation()
            self._shapes.clear()
        poses, hand = self._rig.poses(path), contacts.hand
        located = (len(self._bodies) + np.flatnonzero(path.present[0])).tolist()
        loads = [k for k in located if k in carried or (poses[:, k] != poses[0, k]).any()]
        links = np.flatnonzero(self._bodies > 0).tolist()
        gaps = defaultdict[Rule, list[np.ndarray]](list)
        for i in np.flatnonzero(self._bodies > 1).tolist():  # the others stand on the table
            corners = self.corners(poses, i)
            gaps[rules.HAND_TABLE if hand[i] else rules.TABLE].append(corners[:, 2].min(1))
            if self._rig.objects and not hand.any():
                gaps[rules.OBJECT_AREA].append(self._area_gaps(corners))
        gaps[rules.LOAD_TABLE] = [self.corners(poses, k)[:, 2].min(1) for k in carried]
        pairs = defaultdict[Rule, list[tuple[int, int]]](list, {rules.ITSELF: self._pairs})
        for k, i in itertools.product(located, links):
            if k not in carried or self._bodies[i] < len(self._rig.arm):
                untouched = rules.HAND_OBJECT if hand[i] else rules.OBJECT
                rule = rules.HAND_PRESS if contacts.allowed[i, k] else untouched
                pairs[rule].append((k, i))
        for k, other in itertools.combinations(located, 2):
            if k in loads or other in loads:
                rule = rules.LOAD_PRESS if contacts.allowed[k, other] else rules.LOAD_OBJECT
                pairs[rule].append((k, other))
        for rule, own in pairs.items():
            gaps[rule].extend(self.between(poses, own))
        for given in obstacles:
            hull = _Hull.of(hull_around(given, 0, _OBSTACLE_SLACK_M))
            for rule, parts in ((rules.OBSTACLE, links), (rules.LOAD_OBSTACLE, loads)):
                hulls = [(hull, self._hulls[i]) for i in parts]
                gaps[rule].extend(self._gaps(hulls, poses.swapaxes(0, 1)[parts]))
        return {rule: np.transpose(columns) for rule, columns in gaps.items() if columns}

    def between(self, poses: np.ndarray, pairs: Sequence[tuple[int, int]]) -> np.ndarray:
        """(M, N) metres between M pairs of the parts, at (N, parts, 4, 4) poses."""
        firsts, seconds = poses.swapaxes(0, 1)[np.array(pairs, int).reshape(-1, 2).T]
        hulls = [(self._hulls[i], self._hulls[j]) for i, j in pairs]
        return self._gaps(hulls, np.linalg.inv(firsts) @ seconds)

    def corners(self, poses: np.ndarray, i: int) -> np.ndarray:
        """(N, 3, C) of one part's hull, in the base frame."""
        return poses[:, i, :3] @ self._hulls[i].corners

    def close(self) -> None:
        if self._client.isConnected():
            self._client.disconnect()

    def _area_gaps(self, points: np.ndarray) -> np.ndarray:
        """(N,) from (N, 3, C) corners to the space over the object area."""
        (low, high), across = self._area[..., None], points[:, :2]
        beside = np.maximum(low - across, across - high).max(1)
        return np.maximum(beside, points[:, 2] - self._tallest_m).min(1)

    def _gaps(self, pairs: list[tuple[_Hull, _Hull]], b_to_a: np.ndarray) -> np.ndarray:
        """(M, N) distances in M pairs of hulls, by Bullet's GJK, at (M, N, 4, 4) relative poses."""
        gaps = np.full(b_to_a.shape[:2], _FAR_M)
        centres = np.reshape([(a.centre, b.centre) for a, b in pairs], (-1, 2, 1, 4, 1))
        radii_m = np.reshape([a.radius_m + b.radius_m for a, b in pairs], (-1, 1))
        spheres = np.linalg.norm(b_to_a @ centres[:, 1] - centres[:, 0], axis=(2, 3)) - radii_m
        if not (near := spheres < _FAR_M).any():
            return gaps
        positions = b_to_a[near][:, :3, 3].tolist()
        quaternions = Rotation.from_matrix(b_to_a[near][:, :3, :3]).as_quat().tolist()
        for (m, n), position, quaternion in zip(
            np.argwhere(near).tolist(), positions, quaternions, strict=True
        ):
            for point in self._client.getClosestPoints(
                -1,
                -1,
                _FAR_M,
                collisionShapeA=self._shape(pairs[m][0]),
                collisionShapeB=self._shape(pairs[m][1]),
                collisionShapePositionB=position,
                collisionShapeOrientationB=quaternion,
            ):
                gaps[m, n] = min(gaps[m, n], point[8] + _BULLET_MARGINS_M)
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
