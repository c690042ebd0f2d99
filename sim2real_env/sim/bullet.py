"""Quiet PyBullet clients, and a rig's table, arm and objects as bodies in one."""

import ctypes
import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from sim2real_env.rig import Part, Rig
from sim2real_env.rig.hulls import hull_of

_SILENCING = threading.Lock()
_EVERY_STEP = (
    "VELOCITY_CONTROL",
    "setJointMotorControlArray",
    "stepSimulation",
    "getJointStates",
    "getBasePositionAndOrientation",
)
_MARGIN_M = 0.001  # Bullet grows every hull by this much


@contextmanager
def silenced() -> Iterator[None]:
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


def bullet() -> Any:
    """The `pybullet` module, without its banner."""
    with silenced():
        import pybullet
    return pybullet


def connect() -> Any:
    """A `BulletClient` of its own, which disconnects when it is collected."""
    direct = bullet().DIRECT
    from pybullet_utils.bullet_client import BulletClient

    with silenced():
        client = BulletClient(direct)
    for name in _EVERY_STEP:  # the client binds a function anew at each look-up, which is slow
        setattr(client, name, getattr(client, name))
    return client


def add_table(client: Any, rig: Rig) -> int:
    half = [*np.maximum(np.ptp(rig.table, axis=0) / 2, 0.01), 0.1]
    slab = client.createCollisionShape(client.GEOM_BOX, halfExtents=half)
    position = [*rig.table.mean(0), -half[2] - _MARGIN_M]
    return client.createMultiBody(0, slab, basePosition=position, useMaximalCoordinates=True)


def add_object(client: Any, part: Part) -> int:
    """Bullet places a body by its centre of mass, which is taken to be the part's centroid."""
    shape = _hull(client, part, part.centroid)
    return client.createMultiBody(
        part.mass_kg, shape, basePosition=[0, 0, -9], useMaximalCoordinates=True
    )


def add_arm(client: Any, rig: Rig, table: int) -> tuple[int, list[int], list[int]]:
    """The body, and Bullet's index of each joint and of each of `rig.links`.

    It is a chain of moving links, each in the shape of its first part. Others are fixed to it.
    """
    arm, parts = rig.arm, rig.links
    count, bodies = len(arm), [part.body for part in parts]
    first = [bodies.index(j) if j in bodies else None for j in range(1, count + 1)]
    fixed = [index for index in range(len(parts)) if index not in first]
    carried = [None if index is None else parts[index] for index in first + fixed]
    shares = np.bincount(bodies, minlength=count + 1).clip(1)
    masses = np.maximum(np.append(1, arm.masses_kg), 0.2) / shares
    origins = np.array([*arm.origins, *[np.eye(4)] * len(fixed)])
    body = client.createMultiBody(
        0,
        linkMasses=[*masses[1:], *(masses[bodies[index]] for index in fixed)],
        linkCollisionShapeIndices=[_hull(client, part) if part else -1 for part in carried],
        linkVisualShapeIndices=[-1] * len(origins),
        linkPositions=origins[:, :3, 3].tolist(),
        linkOrientations=Rotation.from_matrix(origins[:, :3, :3]).as_quat().tolist(),
        linkInertialFramePositions=[p.centre.tolist() if p else [0, 0, 0] for p in carried],
        linkInertialFrameOrientations=[[0, 0, 0, 1]] * len(origins),
        linkParentIndices=[*range(count), *(bodies[index] for index in fixed)],
        linkJointTypes=[
            client.JOINT_PRISMATIC if slides else client.JOINT_REVOLUTE for slides in arm.prismatic
        ]
        + [client.JOINT_FIXED] * len(fixed),
        linkJointAxis=[*arm.axes.tolist(), *[[0, 0, 1]] * len(fixed)],
    )
    # Bullet renumbers links depth first, but names each after its place in the lists above.
    given = [int(client.getJointInfo(body, i)[12][4:]) for i in range(len(origins))]
    ids = np.argsort(given).tolist()
    link_ids = [ids[(first + fixed).index(index)] for index in range(len(parts))]
    for link, index in zip(parts, link_ids, strict=True):
        if link.body < 2:  # these stand on the table
            client.setCollisionFilterPair(body, table, index, -1, 0)
    return body, ids[:count], link_ids


def _hull(client: Any, part: Part, origin: np.ndarray | float = 0.0) -> int:
    corners = _listed((hull_of(part) - origin).astype(float).tobytes())
    return client.createCollisionShape(client.GEOM_MESH, vertices=corners)


@functools.cache
def _listed(corners: bytes) -> list[list[float]]:
    """PyBullet never frees the lists that it is given, so it gets the same ones each time."""
    return np.frombuffer(corners).reshape(-1, 3).tolist()
