"""The scene in an `MjData`. Only an environment that has imported MuJoCo can hold one."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from sim2real_env.rig.meshes import Mesh, join, sphere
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

_FREE, _BALL, _SLIDE = 0, 1, 2  # of mjtJoint
_PLANE, _HEIGHT_FIELD, _SPHERE, _CAPSULE, _ELLIPSOID, _CYLINDER, _BOX = range(7)  # of mjtGeom
_SHOWN_GROUPS = 3  # MuJoCo's renderer hides the others
_UNSET_RGBA = np.array([0.5, 0.5, 0.5, 1])
_XYZW = [1, 2, 3, 0]


class MujocoScene:
    """Its links are the bodies, then the world's geoms, then anything soft. Sites are left out."""

    def __init__(self, data: Any) -> None:
        self.data, self._model = data, data.model
        model, self._link_names, self._joint_names = self._model, Names(), Names()
        self._loose_geoms = np.flatnonzero(model.geom_bodyid == 0)
        self._carried_geoms = np.flatnonzero(model.geom_bodyid > 0)
        self._balls = np.flatnonzero(model.jnt_type == _BALL)
        self._signature = self._looks()
        self._solid = (model.geom_contype | model.geom_conaffinity) != 0
        self._solid[model.pair_geom1] = self._solid[model.pair_geom2] = True
        self.gravity = model.opt.gravity.copy()
        self.links = [
            *map(self._body, range(1, model.nbody)),
            *map(self._loose_geom, self._loose_geoms.tolist()),
            *self._soft_bodies(),
        ]

    def is_current(self) -> bool:
        return self._looks() == self._signature

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """The poses are those that MuJoCo's renderer draws, from its last forward pass."""
        data, loose, bodies = self.data, self._loose_geoms, self._model.nbody - 1
        poses = np.tile(np.eye(4), (len(self.links), 1, 1))
        placed = poses[: bodies + len(loose), :3]
        placed[..., :3] = np.concatenate([data.xmat[1:], data.geom_xmat[loose]]).reshape(-1, 3, 3)
        placed[..., 3] = np.concatenate([data.xpos[1:], data.geom_xpos[loose]])
        if not len(self._balls):
            return poses, data.qpos.copy()
        quaternions = data.qpos[self._model.jnt_qposadr[self._balls, None] + _XYZW]
        angles = ball_angles(Rotation.from_quat(quaternions).as_matrix())
        return poses, np.append(data.qpos, angles)

    def _looks(self) -> list[bytes]:
        """All that an environment may change in its model to change a link's shapes."""
        model, carried = self._model, self._carried_geoms
        arrays = [model.geom_size, model.geom_type, model.geom_dataid, model.geom_group]
        arrays += [model.geom_pos[carried], model.geom_quat[carried]]
        return [each.tobytes() for each in (*arrays, model.geom_rgba[:, 3], model.mat_rgba[:, 3])]

    def _body(self, body: int) -> Link:
        model = self._model
        geoms = np.flatnonzero(model.geom_bodyid == body)
        joints = np.flatnonzero(model.jnt_bodyid == body)
        return Link(
            self._link_names(model.body(body).name or f"body{body}"),
            int(model.body_parentid[body]) - 1,
            rigid(model.body_pos[body], model.body_quat[body, _XYZW]),
            self._shapes(geoms),
            tuple(each for joint in joints.tolist() for each in self._joints(joint)),
            free=bool(model.body_mocapid[body] >= 0 or (model.jnt_type[joints] == _FREE).any()),
            solid=bool(self._solid[geoms].any()),
            mass_kg=float(model.body_mass[body]),
            undrawable=self._undrawable(geoms),
        )

    def _loose_geom(self, geom: int) -> Link:
        """Environments move the world's geoms one by one, so each is a link."""
        model, shape = self._model, self._shape(geom, np.eye(4))
        return Link(
            self._link_names(model.geom(geom).name or (shape.kind if shape else f"geom{geom}")),
            -1,
            self._place(geom),
            (shape,) if shape else (),
            solid=bool(self._solid[geom]),
            undrawable=self._undrawable(np.array([geom])),
        )

    def _soft_bodies(self) -> Iterator[Link]:
        import mujoco

        model, kinds = self._model, mujoco.mjtObj
        for what, kind, groups in (
            ("flex", kinds.mjOBJ_FLEX, model.flex_group),
            ("skin", kinds.mjOBJ_SKIN, model.skin_group),
        ):
            for index in np.flatnonzero(groups < _SHOWN_GROUPS):
                name = self._link_names(mujoco.mj_id2name(model, kind, index) or f"{what}{index}")
                yield Link(name, -1, np.eye(4), solid=True, undrawable=f"a soft body (a {what})")

    def _undrawable(self, geoms: np.ndarray) -> str:
        shown = geoms[self._model.geom_group[geoms] < _SHOWN_GROUPS]
        return "a height field" * bool((self._model.geom_type[shown] == _HEIGHT_FIELD).any())

    def _joints(self, joint: int) -> tuple[Joint, ...]:
        model, kind = self._model, self._model.jnt_type[joint]
        if kind == _FREE:
            return ()
        name = self._joint_names(model.joint(joint).name or f"joint{joint}")
        anchor, address = model.jnt_pos[joint].copy(), int(model.jnt_qposadr[joint])
        driven = joint in model.actuator_trnid[model.actuator_trntype < 2, 0]
        if kind == _BALL:
            address = model.nq + 3 * self._balls.tolist().index(joint)
            return ball_joint(name, address, anchor=anchor, driven=driven)
        low, high = model.jnt_range[joint] if model.jnt_limited[joint] else UNLIMITED
        axis, zero = model.jnt_axis[joint].copy(), float(model.qpos0[address])
        return (Joint(name, address, axis, kind == _SLIDE, (low, high), anchor, zero, driven),)

    def _shapes(self, geoms: np.ndarray) -> tuple[Shape, ...]:
        """Colliding geoms are left out where visual ones in a later group cover as much."""
        groups = self._model.geom_group
        shapes = {geom: shape for geom in geoms if (shape := self._shape(geom, self._place(geom)))}
        visual = [geom for geom, shape in shapes.items() if not self._solid[geom] and shape.rgba[3]]
        first = min(groups[visual], default=0)
        proxies = [geom for geom in shapes if self._solid[geom] and groups[geom] < first]
        if proxies:
            covered, whole = (
                np.ptp(join([shapes[geom].mesh for geom in each]).bounds, axis=0)
                for each in (visual, proxies)
            )
            if (covered > whole / 2).all():
                return tuple(shape for geom, shape in shapes.items() if geom not in proxies)
        return tuple(shapes.values())

    def _place(self, geom: int) -> np.ndarray:
        return rigid(self._model.geom_pos[geom], self._model.geom_quat[geom, _XYZW])

    def _shape(self, geom: int, pose: np.ndarray) -> Shape | None:
        model = self._model
        kind, size, rgba = model.geom_type[geom], model.geom_size[geom], model.geom_rgba[geom]
        if kind == _HEIGHT_FIELD or model.geom_group[geom] >= _SHOWN_GROUPS:
            return None
        if model.geom_matid[geom] >= 0 and (rgba == _UNSET_RGBA).all():
            rgba = model.mat_rgba[model.geom_matid[geom]]
        rgba = tuple(rgba.tolist())
        if kind == _PLANE:
            sides = [2 * half or ENDLESS_M for half in size[:2]]
            return replace(Shape.primitive("box", [*sides, 0], pose, rgba), kind="plane")
        if kind == _BOX:
            return Shape.primitive("box", 2 * size, pose, rgba)
        if kind == _SPHERE:
            return Shape.primitive("sphere", size[:1], pose, rgba)
        if kind in (_CAPSULE, _CYLINDER):
            name = "capsule" if kind == _CAPSULE else "cylinder"
            return Shape.primitive(name, size[:2] * [1, 2], pose, rgba)
        if kind == _ELLIPSOID:
            return Shape(sphere(1).scaled(size).moved(pose), rgba, "ellipsoid")
        index = model.geom_dataid[geom]
        vertices = model.mesh_vert[model.mesh_vertadr[index] :][: model.mesh_vertnum[index]]
        faces = model.mesh_face[model.mesh_faceadr[index] :][: model.mesh_facenum[index]]
        mesh = Mesh(vertices.astype(float), faces.astype(int)).moved(pose)
        return Shape(mesh, rgba, model.mesh(index).name or "mesh")
