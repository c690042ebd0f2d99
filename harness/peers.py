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
from sim2real_env.render.plain import plain_palettes
from sim2real_env.sim.bullet import connect

PUBLIC_ENVS = {
    "pick-and-place": "panda_gym:PandaPickAndPlace-v3",
    "stack": "panda_gym:PandaStack-v3",
    "pusher": "Pusher-v5",
}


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


def _in_world(rig, size):
    """The rig's camera at that size, and its OpenGL pose in the simulator's world."""
    camera = rig.camera.resized(size)
    return camera, np.linalg.inv(rig.world_to_base) @ camera.camera_to_base @ np.diag(
        [1, -1, -1, 1]
    )


class BulletView:
    """PyBullet's own frames of a client, through a rig's camera. `names` are by body id."""

    def __init__(self, client, rig, size, names):
        camera, pose = _in_world(rig, size)
        (fx, _, cx), (_, fy, cy), _ = camera.matrix
        lens = np.reshape(client.computeProjectionMatrixFOV(45, 1, 0.05, 20), (4, 4)).T
        # Its renderer samples each pixel at the lower left corner.
        lens[0, [0, 2]] = 2 * fx / size[0], 1 - 2 * cx / size[0]
        lens[1, [1, 2]] = 2 * fy / size[1], 2 * (cy + 1) / size[1] - 1
        self._client, self._names = client, names
        self._arguments = *size, np.linalg.inv(pose).T.ravel(), lens.T.ravel()

    def frame(self):
        """With the flags that panda-gym's `render` gives."""
        drawn = self._client.getCameraImage(*self._arguments, shadow=True)[2]
        return np.ascontiguousarray(drawn[..., :3], np.uint8)

    def segmentation(self):
        """(H, W) the name of each pixel's link, or of its body if that has only one."""
        flags = self._client.ER_SEGMENTATION_MASK_OBJECT_AND_LINKINDEX
        ids = self._client.getCameraImage(*self._arguments, flags=flags)[4]
        return _named(ids, lambda id: self._name(id & 0xFFFFFF, (id >> 24) - 1))

    def _name(self, body, link):
        if link >= 0:
            return self._client.getJointInfo(body, link)[12].decode()
        is_robot = self._client.getNumJoints(body) > 0
        return self._client.getBodyInfo(body)[0].decode() if is_robot else self._names[body]


class MujocoView:
    """MuJoCo's own frames, with shadows and without sites, through a rig's camera.

    The OpenGL context is made here. MuJoCo's own needs a newer PyOpenGL than pyrender allows.
    """

    def __init__(self, data, rig, size):
        import mujoco

        self._mujoco, self._data, self._make_current = mujoco, data, _legacy_context()
        model, self._view = data.model, _in_world(rig, size)
        model.vis.global_.offwidth, model.vis.global_.offheight = size
        self._make_current()
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self.scene, self._options = mujoco.MjvScene(model, 1000), mujoco.MjvOption()
        self._options.sitegroup[:] = 0

    def __del__(self):
        """MuJoCo frees its buffers in whichever context is current, which may be another view's."""
        self._make_current()
        self._context.free()

    def frame(self):
        mujoco, data, (camera, pose) = self._mujoco, self._data, self._view
        every = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(
            data.model, data, self._options, None, mujoco.MjvCamera(), every, self.scene
        )
        for eye in self.scene.camera:
            eye.pos, eye.forward, eye.up = pose[:3, 3], -pose[:3, 2], pose[:3, 1]
            eye.frustum_top = eye.frustum_near * camera.size[1] / 2 / camera.focal_px
            eye.frustum_bottom = -eye.frustum_top
        area, pixels = mujoco.MjrRect(0, 0, *camera.size), np.empty((*camera.size[::-1], 3), "u1")
        self._make_current()
        mujoco.mjr_render(area, self.scene, self._context)
        mujoco.mjr_readPixels(pixels, None, area, self._context)
        return pixels[::-1]

    def segmentation(self):
        """(H, W) the name of each pixel's body, or of its geom if that is the world's."""
        model, flags = self._data.model, self._mujoco.mjtRndFlag
        chosen = [int(flags.mjRND_SEGMENT), int(flags.mjRND_IDCOLOR)]
        self.scene.flags[chosen] = True
        ids = self.frame().astype(int) @ [1, 1 << 8, 1 << 16] - 1
        self.scene.flags[chosen] = False
        geoms = {each.segid: each.objid for each in self.scene.geoms[: self.scene.ngeom]}

        def name(id):
            body = model.geom_bodyid[geoms[id]]
            return (model.body(body) if body else model.geom(geoms[id])).name

        return _named(ids, name)


class MujocoCell:
    """MuJoCo drawing a rig with the triangles that our shader has at that size, and with shadows.

    All that costs it time and is not asked for is off: physics, textures,
    highlights, reflections, haze and the sky. The lamp's cone just covers the cell, as ours does.
    """

    def __init__(self, rig, size, lamp, shadow_px, samples=0):
        import mujoco

        spec, renderer = mujoco.MjSpec(), Renderer(rig, size)
        spec.visual.quality.offsamples, spec.visual.quality.shadowsize = samples, shadow_px
        spec.visual.quality.numquads, spec.visual.map.shadowscale = 1, 1
        headlight = spec.visual.headlight
        headlight.ambient, headlight.diffuse, headlight.specular = [0.4] * 3, [0] * 3, [0] * 3
        spec.stat.extent, spec.visual.map.znear, spec.visual.map.zfar = 1, 0.4, 4
        towards = lamp.cell[:3] - lamp.position
        spec.worldbody.add_light(
            pos=lamp.position,
            dir=towards,
            cutoff=np.degrees(np.arcsin(lamp.cell[3] / np.linalg.norm(towards))),
            exponent=0,
            diffuse=[0.6] * 3,
            specular=[0] * 3,
        )
        spec.worldbody.add_geom(
            type=mujoco.mjtGeom.mjGEOM_PLANE,
            pos=[*rig.table.mean(0), 0],
            size=[*np.ptp(rig.table, axis=0) / 2, 0.2],
            rgba=[0.7, 0.6, 0.4, 1],
        )
        colours = plain_palettes(rig, 1)[0, :, 0, :3]
        for part, (vertices, faces), colour in zip(
            rig.parts, renderer.meshes(), colours, strict=True
        ):
            spec.add_mesh(
                name=part.name,
                uservert=vertices[:, :3].ravel(),
                usernormal=vertices[:, 3:6].ravel(),
                userface=faces.ravel(),
                inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL,
            )
            spec.worldbody.add_body(mocap=True).add_geom(
                type=mujoco.mjtGeom.mjGEOM_MESH,
                meshname=part.name,
                rgba=[*colour, 1],
                contype=0,
                conaffinity=0,
            )
        self._mujoco, self._data = mujoco, mujoco.MjData(spec.compile())
        mujoco.mj_forward(self._data.model, self._data)
        self._view = MujocoView(
            self._data, replace(rig, world_to_base=np.eye(4)), renderer.camera.size
        )
        flags = mujoco.mjtRndFlag
        unused = flags.mjRND_REFLECTION, flags.mjRND_SKYBOX, flags.mjRND_HAZE
        self._view.scene.flags[list(map(int, unused))] = False

    def __call__(self, positions, quaternions):
        """The frame of parts at (parts, 3) positions and (parts, 4) quaternions, w first."""
        self._data.mocap_pos, self._data.mocap_quat = positions, quaternions
        self._mujoco.mj_kinematics(self._data.model, self._data)
        return self._view.frame()


def own_view(env, rig, size):
    """Of one of the `PUBLIC_ENVS`."""
    if hasattr(env.unwrapped, "data"):
        return MujocoView(env.unwrapped.data, rig, size)
    sim = env.unwrapped.sim
    return BulletView(
        sim.physics_client, rig, size, {id: name for name, id in sim._bodies_idx.items()}
    )


def _legacy_context():
    """A function that makes a new EGL context with OpenGL's fixed pipeline the current one."""
    os.environ["PYOPENGL_PLATFORM"] = "egl"
    os.environ.setdefault("EGL_PLATFORM", "surfaceless")
    from OpenGL import EGL

    display, config, count = (
        EGL.eglGetDisplay(EGL.EGL_DEFAULT_DISPLAY),
        EGL.EGLConfig(),
        EGL.EGLint(),
    )
    EGL.eglInitialize(display, None, None)
    wanted = [
        EGL.EGL_SURFACE_TYPE,
        EGL.EGL_PBUFFER_BIT,
        EGL.EGL_RENDERABLE_TYPE,
        EGL.EGL_OPENGL_BIT,
        EGL.EGL_NONE,
    ]
    EGL.eglChooseConfig(display, (EGL.EGLint * len(wanted))(*wanted), config, 1, count)
    EGL.eglBindAPI(EGL.EGL_OPENGL_API)
    context = EGL.eglCreateContext(display, config, EGL.EGL_NO_CONTEXT, None)
    return lambda: EGL.eglMakeCurrent(display, EGL.EGL_NO_SURFACE, EGL.EGL_NO_SURFACE, context)


def _named(ids, name_of):
    found, index = np.unique(ids, return_inverse=True)
    return np.array([name_of(int(id)) if id >= 0 else "" for id in found])[index]


def label_overlaps(rig, labels, names, markers=()):
    """(parts, 2) pixels in the intersection and the union of our labels and a segmentation.

    Pixels that a marker covers there are not counted.
    """
    counted = ~np.isin(names, list(markers))
    pairs = ((labels == n, names == part.name) for n, part in enumerate(rig.parts, 1))
    return np.array([[(a & b & counted).sum(), ((a | b) & counted).sum()] for a, b in pairs])
