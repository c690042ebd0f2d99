"""The scene in a PyBullet client.

Two of PyBullet's queries are never made. `getLinkState` gives poses that are a step old, and asking
it for fresh ones changes what the environment reads next, so links are placed from their joints.
`getCollisionShapeData` crashes on bodies from MJCF files.
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from sim2real_env.errors import Sim2RealError
from sim2real_env.rig.gripper import Fingers
from sim2real_env.rig.meshes import Mesh, read_mesh
from sim2real_env.sim.adapters.scene import (
    ENDLESS_M,
    UNLIMITED,
    Joint,
    Link,
    Names,
    Shape,
    ball_angles,
    ball_joint,
    rigid,
)
from sim2real_env.sim.bullet import bullet, silenced

_RIGID_BODY, _SOFT_BODY = 1, 3  # types in `getDynamicsInfo`
_POINT_M = 0.004  # the bounding box of a link that has no collision shape is smaller
_MJCF_MARGIN_M = 0.04  # by which Bullet grows the bounding box of a capsule given by its ends


class _Undrawable(Exception):
    """Says what the link is."""


class BulletScene:
    """Its links are each body's base and links, the bodies with most joints first.

    One of `tables` may name all the bodies by their ids. Meshes that PyBullet names by a relative
    path are sought in the working folder, in `pybullet_data` and anywhere under `folders`.
    """

    def __init__(
        self, client: int, tables: Sequence[Mapping[str, int]] = (), folders: Sequence[Path] = ()
    ) -> None:
        self.client, self._bullet, self._folders = client, bullet(), folders
        self._link_names, self._joint_names = Names(), Names()
        self._signature = self._looks()
        table = next((each for each in tables if set(each.values()) == set(self._signature)), {})
        names = {body: name for name, body in table.items()}
        self.links: list[Link] = []
        self._bodies = sorted(self._signature, key=lambda body: -self._ask("getNumJoints", body))
        self._inertial: list[np.ndarray] = []  # each link's inertial frame in its own
        self._base_rows: list[int] = []
        self._moving: list[tuple[int, list[int], list[int]]] = []  # body, joints and ball joints
        self._addresses = 0
        with silenced():
            for body in self._bodies:
                self._add(body, names.get(body))
        settings = self._ask("getPhysicsEngineParameters")
        self.gravity = np.array([settings[f"gravityAcceleration{axis}"] for axis in "XYZ"])
        self._prepare_kinematics()

    def is_current(self) -> bool:
        return bool(self._bullet.isConnected(self.client)) and self._looks() == self._signature

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        bases = np.empty((len(self._bodies), 4, 4))
        bases[:, 3] = 0, 0, 0, 1
        for base, body in zip(bases, self._bodies, strict=True):
            base[:3, 3], turn = self._ask("getBasePositionAndOrientation", body)
            base[:3, :3].flat[:] = self._bullet.getMatrixFromQuaternion(turn)
        values: list[float] = []
        for body, joints, balls in self._moving:
            values += [state[0] for state in self._ask("getJointStates", body, joints) or ()]
            for ball in balls:
                turn = self._ask("getJointStateMultiDof", body, ball)[0]
                values += ball_angles(Rotation.from_quat(turn).as_matrix()).tolist()
        positions, poses = np.array(values), (bases @ self._base_frames)[self._body_rows]
        if values:
            moves = self._tree.motions(positions[self._tree_addresses])
            poses[self._moved] @= moves[self._movers]
        return poses @ self._at_zero, positions

    def _ask(self, query: str, *arguments: Any) -> Any:
        return getattr(self._bullet, query)(*arguments, physicsClientId=self.client)

    def _looks(self) -> dict[int, list[Any]]:
        """Each body's shapes, without the colours that environments like to vary."""
        bodies = (self._ask("getBodyUniqueId", n) for n in range(self._ask("getNumBodies")))
        return {
            body: [(*shape[1:7], shape[7][3]) for shape in self._ask("getVisualShapeData", body)]
            for body in bodies
        }

    def _prepare_kinematics(self) -> None:
        """Each joint as a screw axis in its base's frame, with all joints at zero."""
        at_zero, movers, screws = [], [], []  # type: ignore[var-annotated]
        for link in self.links:
            pose = np.eye(4) if link.parent < 0 else at_zero[link.parent] @ link.origin
            mover = -1 if link.parent < 0 else movers[link.parent]
            for joint in link.joints:
                axis = pose[:3, :3] @ joint.axis
                screws.append((mover, pose[:3, 3], axis, joint.prismatic, joint.address))
                mover = len(screws) - 1
            at_zero.append(pose)
            movers.append(mover)
        if screws:
            *tree, self._tree_addresses = map(np.array, zip(*screws, strict=True))
            self._tree = Fingers(*tree)
        self._at_zero = np.reshape(at_zero, (-1, 4, 4))
        self._moved = np.flatnonzero(np.array(movers) >= 0)
        self._movers = np.array(movers, int)[self._moved]
        self._body_rows = np.searchsorted(self._base_rows, np.arange(len(at_zero)), "right") - 1
        self._base_frames = np.linalg.inv(np.reshape(self._inertial, (-1, 4, 4))[self._base_rows])

    def _add(self, body: int, given_name: str | None) -> None:
        infos = [self._ask("getJointInfo", body, n) for n in range(self._ask("getNumJoints", body))]
        kinds, base = [info[2] for info in infos], len(self.links)
        single = (self._bullet.JOINT_REVOLUTE, self._bullet.JOINT_PRISMATIC)
        joints = [n for n, kind in enumerate(kinds) if kind in single]
        balls = [n for n, kind in enumerate(kinds) if kind == self._bullet.JOINT_SPHERICAL]
        addresses = {n: self._addresses + order for order, n in enumerate(joints)}
        self._addresses += len(joints)
        addresses |= {n: self._addresses + 3 * order for order, n in enumerate(balls)}
        self._addresses += 3 * len(balls)
        self._moving += [(body, joints, balls)] * bool(addresses)
        self._base_rows.append(base)
        from_mjcf = any(info[1].startswith(b"jointfix_") for info in infos)
        link = self._link(body, -1, from_mjcf)
        own, model = (_text(name) for name in self._ask("getBodyInfo", body))
        if not addresses:  # a thing goes by its whole name, and a robot's base by its link's
            known = given_name or Path(model).stem
            own = _description(link) if known in ("", "link0") else known
        place = rigid(*self._ask("getBasePositionAndOrientation", body))
        origin = place @ np.linalg.inv(self._inertial[base])
        name = self._link_names(own or _description(link))
        self.links.append(replace(link, name=name, origin=origin, free=link.mass_kg > 0))
        for n, info in enumerate(infos):
            link, parent = self._link(body, n, from_mjcf), base + 1 + info[16]
            # Bullet gives a joint in the inertial frames of the links that it joins.
            turn = self._inertial[-1][:3, :3]
            to_parent = rigid(info[14], (turn @ Rotation.from_quat(info[15]).as_matrix()).T)
            planar = "on a planar joint" * (kinds[n] == self._bullet.JOINT_PLANAR)
            self.links.append(
                replace(
                    link,
                    name=self._link_names(_text(info[12])),
                    parent=parent,
                    origin=self._inertial[parent] @ to_parent,
                    joints=self._joints(info, addresses[n], turn) if n in addresses else (),
                    undrawable=link.undrawable or planar,
                )
            )

    def _joints(self, info: Any, address: int, to_link: np.ndarray) -> tuple[Joint, ...]:
        name = self._joint_names(_text(info[1]))
        if info[2] == self._bullet.JOINT_SPHERICAL:
            return ball_joint(name, address)
        axis, slides = to_link @ info[13], info[2] == self._bullet.JOINT_PRISMATIC
        limits = info[8:10] if info[8] < info[9] else UNLIMITED
        return (Joint(name, address, axis / np.linalg.norm(axis), slides, limits),)

    def _link(self, body: int, index: int, from_mjcf: bool) -> Link:
        """Its shapes and mass. It also notes the link's inertial frame."""
        dynamics = self._ask("getDynamicsInfo", body, index)
        has_frame = dynamics[10] not in (_RIGID_BODY, _SOFT_BODY)
        self._inertial.append(rigid(*dynamics[3:5]) if has_frame else np.eye(4))
        link = Link("", -1, np.eye(4), solid=True, mass_kg=dynamics[0])
        if dynamics[10] == _SOFT_BODY:
            return replace(link, undrawable="a soft body")
        low, high = self._ask("getAABB", body, index)
        link = replace(link, solid=bool(np.subtract(high, low).max() > _POINT_M))
        visuals = [each for each in self._ask("getVisualShapeData", body) if each[1] == index]
        try:
            shapes = [self._shape(visual, from_mjcf) for visual in visuals if visual[7][3] > 0]
        except _Undrawable as what:
            return replace(link, undrawable=str(what))
        return replace(link, shapes=tuple(shapes))

    def _shape(self, visual: Any, from_mjcf: bool) -> Shape:
        body, index, kind, sizes, file, position, turn, rgba = visual[:8]
        pose, kinds = rigid(position, turn), self._bullet
        if kind == kinds.GEOM_BOX:
            return Shape.primitive("box", sizes, pose, rgba)
        if kind == kinds.GEOM_SPHERE:
            return Shape.primitive("sphere", sizes[:1], pose, rgba)
        if kind == kinds.GEOM_CYLINDER:
            return Shape.primitive("cylinder", sizes[1::-1], pose, rgba)
        if kind == kinds.GEOM_CAPSULE:
            if from_mjcf and np.array_equal(pose, np.eye(4)):
                pose = self._between_ends(body, index, *sizes[:2])
            return Shape.primitive("capsule", sizes[1::-1], pose, rgba)
        if kind == kinds.GEOM_PLANE:
            plane = Shape.primitive("box", [ENDLESS_M, ENDLESS_M, 0], pose, rgba)
            return replace(plane, kind="plane")
        if kind == kinds.GEOM_HEIGHTFIELD:
            raise _Undrawable("a height field")
        if not file:
            return Shape(self._hull(body, index), rgba, "mesh")
        path = self._find(Path(_text(file)))
        try:
            mesh = _read_once(path, path.stat().st_mtime_ns)
        except (Sim2RealError, OSError) as error:
            raise _Undrawable(f"a mesh that cannot be read ({error})") from None
        return Shape(mesh.scaled(np.array(sizes)).moved(pose), rgba, path.stem)

    def _find(self, path: Path) -> Path:
        import pybullet_data

        for folder in (Path.cwd(), Path(pybullet_data.getDataPath())):
            if (folder / path).is_file():
                return folder / path
        below = (each for folder in self._folders for each in sorted(folder.rglob(path.name)))
        return next((each for each in below if each.as_posix().endswith(path.as_posix())), path)

    def _hull(self, body: int, index: int) -> Mesh:
        """Of a mesh made from vertices, PyBullet gives back only the convex collision shape."""
        corners = np.array(self._ask("getMeshData", body, index)[1])
        if len(corners) < 4:
            raise _Undrawable(
                "a concave mesh made from vertices, which PyBullet does not give back"
            )
        hull = ConvexHull(corners, qhull_options="QJ")
        return Mesh(corners, hull.simplices).moved(self._inertial[-1])

    def _between_ends(self, body: int, index: int, length: float, radius: float) -> np.ndarray:
        """PyBullet drops an MJCF capsule's `fromto`. This pose fits its bounding box."""
        centre = self._inertial[-1][:3, 3]
        turn = (
            self._ask("getBasePositionAndOrientation", body)[1]
            if index < 0
            else self._ask("getLinkState", body, index)[1]
        )
        spread = np.abs(Rotation.from_quat(turn).as_matrix())
        half = np.ptp(self._ask("getAABB", body, index), axis=0) / 2
        for along in (*np.eye(3)[::-1], centre / (np.linalg.norm(centre) or 1)):
            for margin in (0, _MJCF_MARGIN_M):
                fitted = spread @ (np.abs(along) * length / 2 + radius + margin)
                if np.allclose(fitted, half, atol=0.01 * (length + radius)):
                    return rigid(centre, Rotation.align_vectors(along, [0, 0, 1])[0].as_matrix())
        raise _Undrawable("made of MJCF capsules whose ends PyBullet does not give back")


def _description(link: Link) -> str:
    """A name for a body without one. Those of each sort are numbered apart from the others."""
    sort = "" if link.mass_kg > 0 else "fixed_" if link.solid else "marker_"
    return sort + (link.shapes[0].kind if link.shapes else "body")


@functools.lru_cache(256)
def _read_once(path: Path, _modified: int) -> Mesh:
    """Environments that make their bodies anew at each reset load the same files each time."""
    return replace(read_mesh(path), uv=None)


def _text(name: bytes) -> str:
    return name.decode(errors="surrogateescape")
