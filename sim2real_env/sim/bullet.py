"""Quiet PyBullet clients, and a rig's table, arm and objects as bodies in one."""

import ctypes
import functools
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from sim2real_env.rig import Part, Rig
from sim2real_env.rig.hulls import hull_around, hull_of
from sim2real_env.rig.pieces import convex_pieces
from sim2real_env.rig.rig import USUAL_FRICTION

_SILENCING = threading.Lock()
_EVERY_STEP = (
    "VELOCITY_CONTROL",
    "setJointMotorControlArray",
    "stepSimulation",
    "getJointStates",
    "getMatrixFromQuaternion",
    "getClosestPoints",
    "resetJointState",
    "getContactPoints",
    "setPhysicsEngineParameter",
    "getBasePositionAndOrientation",
)
_MARGIN_M = 0.001  # Bullet grows every hull by this much
_MOUTH_M = 0.01  # behind the tool point
# With a motor's inertia, as felt through its gears. The solver cannot hold lighter fingers still.
_FINGER_KG, _FINGER_KG_M2 = 0.3, 0.005
# Rubber, whose patch of contact resists twisting and rolling. Bullet often finds just one point of
# it.
_PADS = {
    "contactStiffness": 2e4,
    "contactDamping": 30,
    "spinningFriction": 0.02,
    "rollingFriction": 0.02,
    "frictionAnchor": 1,
}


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
    table = client.createMultiBody(0, slab, basePosition=position, useMaximalCoordinates=True)
    client.changeDynamics(table, -1, lateralFriction=1)  # so that an object's own is what counts
    return table


def add_object(client: Any, part: Part) -> int:
    """Bullet places a body by its centre of mass, which is taken to be the part's centroid."""
    shape = _shape(client, [piece - part.centroid for piece in convex_pieces(part)])
    return client.createMultiBody(
        part.mass_kg, shape, basePosition=[0, 0, -9], useMaximalCoordinates=True
    )


def add_arm(client: Any, rig: Rig, table: int) -> tuple[int, list[int], list[int]]:
    """The body, and Bullet's index of each joint, the fingers' last, and of each of `rig.links`.

    It is a tree of moving links, each in the shape of its first part. Others are fixed to it.
    """
    arm, parts = rig.arm, rig.links
    origins, parents, axes = [*arm.origins], [*range(len(arm))], arm.axes.tolist()
    slides, masses = arm.prismatic.tolist(), np.maximum(np.append(1, arm.masses_kg), 0.2).tolist()
    pivots = np.zeros((len(arm) + 1, 3))  # of each link's frame, in that of its parts' meshes
    if rig.gripper is not None:
        fingers = rig.gripper.fingers
        pivots = np.vstack([pivots, fingers.points])
        for point, parent in zip(fingers.points, fingers.parents + len(arm) + 1, strict=True):
            origins.append(np.eye(4))
            origins[-1][:3, 3] = point - pivots[parent]
            parents.append(int(parent))
        axes, slides = axes + fingers.axes.tolist(), slides + fingers.prismatic.tolist()
        masses += [_FINGER_KG] * len(fingers.axes)
    count = len(origins)
    movers = [part.body + (0 if part.finger is None else part.finger + 1) for part in parts]
    first = [movers.index(j) if j in movers else None for j in range(1, count + 1)]
    fixed = [index for index in range(len(parts)) if index not in first]
    moved_by = [*range(1, count + 1), *(movers[index] for index in fixed)]
    carried = [
        (None if index is None else parts[index], pivots[mover])
        for index, mover in zip(first + fixed, moved_by, strict=True)
    ]
    poses = np.array([*origins, *[np.eye(4)] * len(fixed)])
    body = client.createMultiBody(
        0,
        linkMasses=(masses / np.bincount([0, *moved_by]))[moved_by].tolist(),
        linkCollisionShapeIndices=[
            _shape(client, [each - at for each in _link_pieces(rig, p)]) if p else -1
            for p, at in carried
        ],
        linkVisualShapeIndices=[-1] * len(poses),
        linkPositions=poses[:, :3, 3].tolist(),
        linkOrientations=Rotation.from_matrix(poses[:, :3, :3]).as_quat().tolist(),
        linkInertialFramePositions=[
            (p.centre - at).tolist() if p else [0, 0, 0] for p, at in carried
        ],
        linkInertialFrameOrientations=[[0, 0, 0, 1]] * len(poses),
        linkParentIndices=parents + moved_by[count:],
        linkJointTypes=[
            client.JOINT_PRISMATIC if each else client.JOINT_REVOLUTE for each in slides
        ]
        + [client.JOINT_FIXED] * len(fixed),
        linkJointAxis=axes + [[0, 0, 1]] * len(fixed),
    )
    # Bullet renumbers links depth first, but names each after its place in the lists above.
    given = [int(client.getJointInfo(body, i)[12][4:]) for i in range(len(poses))]
    ids = np.argsort(given).tolist()
    link_ids = [ids[(first + fixed).index(index)] for index in range(len(parts))]
    for link, index in zip(parts, link_ids, strict=True):
        if link.body < 2:  # these stand on the table
            client.setCollisionFilterPair(body, table, index, -1, 0)
        if rig.gripper is not None and link.body == len(arm):
            friction = rig.gripper.friction / USUAL_FRICTION  # Bullet multiplies a contact's two
            client.changeDynamics(body, index, lateralFriction=friction, **_PADS)
    for index in ids[len(arm) : count]:
        client.changeDynamics(body, index, localInertiaDiagonal=[_FINGER_KG_M2] * 3)
    return body, ids[:count], link_ids


def _link_pieces(rig: Rig, link: Part) -> list[np.ndarray]:
    """A link's hull, unless that would fill the gripper's mouth."""
    hull = hull_of(link)
    if rig.gripper is None or link.body < len(rig.arm):
        return [hull]
    planes = ConvexHull(hull).equations
    mouth = rig.arm.tool_to_last @ [0, rig.gripper.middle_m(0.5), -_MOUTH_M, 1]
    if (planes @ mouth < 0).all():
        return convex_pieces(link)
    if link.finger is not None and (planes @ [*hull.mean(0), 1]).max() < -3 * _MARGIN_M:
        # Thinned by its own margin and the object's, so that the pads are seen to touch.
        return [hull_around(hull, -2 * _MARGIN_M, _MARGIN_M / 2)]
    return [hull]


def _shape(client: Any, pieces: list[np.ndarray]) -> int:
    """The union of the hulls of (C, 3) corners."""
    if len(pieces) == 1:
        corners = _listed(pieces[0].astype(float).tobytes())
        return client.createCollisionShape(client.GEOM_MESH, vertices=corners)
    lines, start = [], 1
    for number, piece in enumerate(pieces):
        lines += [f"o piece{number}", *(f"v {x} {y} {z}" for x, y, z in piece.tolist())]
        faces = ConvexHull(piece, qhull_options="QJ").simplices + start
        lines += [f"f {a} {b} {c}" for a, b, c in faces.tolist()]
        start += len(piece)
    with tempfile.TemporaryDirectory() as folder:  # PyBullet takes several hulls only from a file
        (path := Path(folder, "pieces.obj")).write_text("\n".join(lines))
        return client.createCollisionShape(client.GEOM_MESH, fileName=str(path))


@functools.cache
def _listed(corners: bytes) -> list[list[float]]:
    """PyBullet never frees the lists that it is given, so it gets the same ones each time."""
    return np.frombuffer(corners).reshape(-1, 3).tolist()
