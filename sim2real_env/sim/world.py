"""A rig's arm, table and objects in a PyBullet client of their own."""

import ctypes
import functools
import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cv2
import numpy as np

from sim2real_env.control import CONTROL_HZ
from sim2real_env.errors import Sim2RealError
from sim2real_env.rig import Part, Rig, States

_SILENCING = threading.Lock()
_PHYSICS_HZ = 30
_MARGIN_M = 0.001  # Bullet grows every hull by this much
_TOUCH_M = 0.01  # what the arm struck early in a step may be this far off by its end
_PEAK_EFFORT = 8  # a URDF gives a joint's continuous effort; starting and stopping take more


@contextmanager
def _silenced() -> Iterator[None]:
    """Keep what Bullet's C code prints out of the user's terminal."""

    def flush() -> None:
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)

    with _SILENCING:
        flush()
        kept, nowhere = [os.dup(1), os.dup(2)], os.open(os.devnull, os.O_WRONLY)
        try:
            os.dup2(nowhere, 1)
            os.dup2(nowhere, 2)
            yield
        finally:
            flush()
            for stream, original in enumerate(kept, 1):
                os.dup2(original, stream)
                os.close(original)
            os.close(nowhere)


@functools.cache
def bullet() -> Any:
    with _silenced():
        import pybullet
    return pybullet


def _quaternion(pose: np.ndarray) -> list[float]:
    turn = cv2.Rodrigues(np.ascontiguousarray(pose[:3, :3]))[0].ravel()
    angle = np.linalg.norm(turn)
    return [*(turn * np.sinc(angle / (2 * np.pi)) / 2), np.cos(angle / 2)]


def hull_of(part: Part) -> np.ndarray:
    """At most a few hundred corners of a part's convex hull."""
    directions = np.random.default_rng(0).normal(size=(3, 400))
    return part.surface.vertices[np.unique((part.surface.vertices @ directions).argmax(0))]


@functools.cache
def _listed(corners: bytes) -> list[list[float]]:
    """PyBullet never frees the lists that it is given, so it gets the same ones each time."""
    return np.frombuffer(corners).reshape(-1, 3).tolist()


class World:
    """Shapes collide as their convex hulls. An object sleeps until something touches it."""

    def __init__(self, rig: Rig, objects: bool = True, period_s: float = 1 / CONTROL_HZ) -> None:
        self.rig, self.api = rig, bullet()
        client = self.api.connect(self.api.DIRECT)
        self._client = {"physicsClientId": client}
        self.close = weakref.finalize(self, self.api.disconnect, client)
        self.api.setGravity(0, 0, -9.81, **self.client)
        with _silenced():
            self.api.setPhysicsEngineParameter(
                fixedTimeStep=period_s,
                numSubSteps=max(1, round(period_s * _PHYSICS_HZ)),
                deterministicOverlappingPairs=1,
                # The default solver lets joints lag where two axes nearly line up.
                constraintSolverType=self.api.CONSTRAINT_SOLVER_LCP_DANTZIG,
                globalCFM=1e-6,
                **self.client,
            )
        half = [*np.maximum(np.ptp(rig.table, axis=0) / 2, 0.01), 0.1]
        slab = self.api.createCollisionShape(self.api.GEOM_BOX, halfExtents=half, **self.client)
        self.table = self._body(0, slab, [*rig.table.mean(0), -0.1 - _MARGIN_M])
        self.arm = self._build_arm()
        self.objects = [
            self._body(p.mass_kg, self._hull(p, p.centroid), [0, 0, -9])
            for p in rig.objects
            if objects
        ]
        self._forces = (rig.arm.efforts * _PEAK_EFFORT).tolist()
        self._untouched = self.api.saveState(**self.client)

    @property
    def client(self) -> dict[str, int]:
        """Bullet gives a closed client's number to the next one, which is another cell's."""
        if not self.close.alive:
            raise Sim2RealError("This environment is closed. Make a new one.")
        return self._client

    def _hull(self, part: Part, origin: np.ndarray | float = 0.0) -> int:
        corners = _listed((hull_of(part) - origin).astype(float).tobytes())
        return self.api.createCollisionShape(self.api.GEOM_MESH, vertices=corners, **self.client)

    def _body(self, mass_kg: float, shape: int, position: list[float]) -> int:
        return self.api.createMultiBody(
            mass_kg, shape, basePosition=position, useMaximalCoordinates=True, **self.client
        )

    def _build_arm(self) -> int:
        """A chain of moving links, each in the shape of its first part. Others are fixed to it."""
        api, arm, parts = self.api, self.rig.arm, self.rig.links
        count, frames = len(arm), [part.body for part in parts]
        first = [frames.index(j) if j in frames else None for j in range(1, count + 1)]
        fixed = [index for index in range(len(parts)) if index not in first]
        carried = [None if index is None else parts[index] for index in first + fixed]
        shares = np.bincount(frames, minlength=count + 1).clip(1)
        masses = np.maximum(np.append(1, arm.masses_kg), 0.2) / shares
        origins = [*arm.origins, *[np.eye(4)] * len(fixed)]
        body = api.createMultiBody(
            0,
            linkMasses=[*masses[1:], *(masses[frames[index]] for index in fixed)],
            linkCollisionShapeIndices=[self._hull(part) if part else -1 for part in carried],
            linkVisualShapeIndices=[-1] * len(origins),
            linkPositions=[origin[:3, 3].tolist() for origin in origins],
            linkOrientations=[_quaternion(origin) for origin in origins],
            linkInertialFramePositions=[p.centre.tolist() if p else [0, 0, 0] for p in carried],
            linkInertialFrameOrientations=[[0, 0, 0, 1]] * len(origins),
            linkParentIndices=[*range(count), *(frames[index] for index in fixed)],
            linkJointTypes=[
                api.JOINT_PRISMATIC if slides else api.JOINT_REVOLUTE for slides in arm.prismatic
            ]
            + [api.JOINT_FIXED] * len(fixed),
            linkJointAxis=[*arm.axes.tolist(), *[[0, 0, 1]] * len(fixed)],
            **self.client,
        )
        # Bullet renumbers links depth first, but names each after its place in the lists above.
        given = [int(api.getJointInfo(body, i, **self.client)[12][4:]) for i in range(len(origins))]
        ids = np.argsort(given).tolist()
        self.joint_ids = ids[:count]
        self.link_ids = [ids[(first + fixed).index(index)] for index in range(len(parts))]
        for link, index in zip(parts, self.link_ids, strict=True):
            if link.body < 2:  # these stand on the table
                api.setCollisionFilterPair(body, self.table, index, -1, 0, **self.client)
        return body

    def reset(self, state: States) -> None:
        """Forget all that happened, and stand everything still at one state."""
        self.api.restoreState(self._untouched, **self.client)
        self.place_arm(state.joints[0])
        self.place_objects(state.planar[0])

    def place_arm(self, joints: np.ndarray) -> None:
        for index, position in zip(self.joint_ids, joints.tolist(), strict=True):
            self.api.resetJointState(self.arm, index, position, 0, **self.client)

    def place_objects(self, objects: np.ndarray) -> None:
        """Absent objects are put far below the table."""
        api = self.api
        for k, body in enumerate(self.objects):
            x, y, yaw = np.nan_to_num(objects[k]).tolist()
            (cx, cy, cz), cos, sin = self.rig.objects[k].centroid, np.cos(yaw), np.sin(yaw)
            position = [
                x + cos * cx - sin * cy,
                y + sin * cx + cos * cy,
                -9 - k if np.isnan(objects[k, 0]) else cz,
            ]
            turn = [0, 0, np.sin(yaw / 2), np.cos(yaw / 2)]
            api.resetBasePositionAndOrientation(body, position, turn, **self.client)
            api.resetBaseVelocity(body, [0, 0, 0], [0, 0, 0], **self.client)
            asleep = api.ACTIVATION_STATE_ENABLE_SLEEPING | api.ACTIVATION_STATE_SLEEP
            api.changeDynamics(body, -1, activationState=asleep, **self.client)

    def drive(self, velocities: np.ndarray) -> None:
        """Run the motors at (J,) speeds for one period."""
        self.api.setJointMotorControlArray(
            self.arm,
            self.joint_ids,
            self.api.VELOCITY_CONTROL,
            targetVelocities=velocities.tolist(),
            forces=self._forces,
            **self.client,
        )
        self.api.stepSimulation(**self.client)

    def joints(self) -> np.ndarray:
        return np.array(
            [state[0] for state in self.api.getJointStates(self.arm, self.joint_ids, **self.client)]
        )

    def arm_is_at_an_object(self) -> bool:
        return any(
            self.api.getClosestPoints(self.arm, body, _TOUCH_M, **self.client)
            for body in self.objects
        )

    def object_bodies(self) -> list[tuple[tuple[float, ...], tuple[float, ...]]]:
        """Each object's centre of mass and quaternion, as Bullet has them."""
        return [
            self.api.getBasePositionAndOrientation(body, **self.client) for body in self.objects
        ]

    def object_poses(self, bodies: list[tuple[tuple[float, ...], tuple[float, ...]]]) -> np.ndarray:
        """(K, 4, 4) frames of the meshes, whose origins are not at their centres of mass."""
        frames = np.tile(np.eye(4), (len(bodies), 1, 1))
        for frame, part, (centre, turn) in zip(frames, self.rig.objects, bodies, strict=False):
            frame[:3, :3] = np.reshape(self.api.getMatrixFromQuaternion(turn), (3, 3))
            frame[:3, 3] = centre - frame[:3, :3] @ part.centroid
        return frames
