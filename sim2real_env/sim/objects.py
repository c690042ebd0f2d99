"""A world's objects in PyBullet: which of them rest and which are loose, and where each is."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from sim2real_env.rig import Part
from sim2real_env.rig.states import transform
from sim2real_env.sim.bullet import add_object
from sim2real_env.sim.physics import Physics

_STILL_M_PER_S, _STILL_RAD_PER_S = 0.001, 0.02


class Objects:
    """A resting object stays exactly where it was put. Only a loose one is Bullet's to move."""

    def __init__(self, client: Any, parts: Sequence[Part]) -> None:
        self._client, self._parts = client, parts
        self.bodies = [add_object(client, part) for part in parts]
        self._centroids = np.array([part.centroid for part in parts]).reshape(-1, 3)
        self._physics: Physics | None = None

    def set_physics(self, physics: Physics) -> None:
        if physics != self._physics:
            self._physics = physics
            for body, part in zip(self.bodies, self._parts, strict=True):
                mass, friction = part.mass_kg * physics.mass, part.friction * physics.friction
                self._client.changeDynamics(body, -1, mass=mass, lateralFriction=friction)

    def place(self, poses: np.ndarray) -> None:
        """At rest at (K, 4, 4) poses. Absent objects are put far away."""
        self.poses, self.loose = poses.copy(), set[int]()
        shown = poses[: len(self.bodies)].copy()
        for k in np.flatnonzero(np.isnan(shown[:, 0, 3])).tolist():
            shown[k] = np.eye(4)
            shown[k, 0, 3] = 100 + 10 * k
        turns = Rotation.from_matrix(shown[:, :3, :3]).as_quat().tolist() if self.bodies else []
        self._rests = list(zip(transform(shown, self._centroids).tolist(), turns, strict=True))
        self._as_stored: list[Any] = [None] * len(self.bodies)  # the rests, as Bullet rounds them
        for k in range(len(self.bodies)):
            self._put_to_rest(k)

    def loosen(self, k: int) -> None:
        self.loose.add(k)
        awake = self._client.ACTIVATION_STATE_DISABLE_SLEEPING
        self._client.changeDynamics(self.bodies[k], -1, activationState=awake)

    def restore_resting(self) -> list[int]:
        """Put back the bodies that Bullet moved, and return them. It wakes what the arm merely
        passes, and a small hull then rocks by itself."""
        pose_of = self._client.getBasePositionAndOrientation
        woken = [
            k
            for k, body in enumerate(self.bodies)
            if k not in self.loose and pose_of(body) != self._as_stored[k]
        ]
        for k in woken:
            self._put_to_rest(k)
        return [self.bodies[k] for k in woken]

    def read_loose(self, may_rest: bool) -> None:
        """Bring `poses` up to date. If `may_rest`, and all are still, they come to rest."""
        for k in self.loose:
            centre, turn = self._client.getBasePositionAndOrientation(self.bodies[k])
            rotation = np.reshape(self._client.getMatrixFromQuaternion(turn), (3, 3))
            self.poses[k, :3, :3] = rotation
            self.poses[k, :3, 3] = centre - rotation @ self._centroids[k]
        if self.loose and may_rest and all(map(self._is_still, self.loose)):
            self.place(self.poses)

    def _put_to_rest(self, k: int) -> None:
        client, body = self._client, self.bodies[k]
        client.resetBasePositionAndOrientation(body, *self._rests[k])
        client.resetBaseVelocity(body, [0, 0, 0], [0, 0, 0])
        asleep = client.ACTIVATION_STATE_ENABLE_SLEEPING | client.ACTIVATION_STATE_SLEEP
        client.changeDynamics(body, -1, activationState=asleep)
        self._as_stored[k] = client.getBasePositionAndOrientation(body)

    def _is_still(self, k: int) -> bool:
        speed, spin = np.linalg.norm(self._client.getBaseVelocity(self.bodies[k]), axis=1)
        return speed < _STILL_M_PER_S and spin < _STILL_RAD_PER_S
