"""Small PyBullet and MuJoCo environments, written in the many ways that people write theirs."""

import gymnasium
import mujoco
import numpy as np
import pybullet
import pybullet_data
from pybullet_utils.bullet_client import BulletClient

# Inertial frames are moved and turned, as Bullet reports joints in those.
ARM = """<robot name="arm">
<link name="foot"><inertial><origin xyz="0.02 0 0.03" rpy="0.3 0 0.5"/>{mass}</inertial>
  <visual><origin xyz="0 0 0.05"/><geometry><box size="0.2 0.16 0.1"/></geometry></visual>
  <collision><origin xyz="0 0 0.05"/><geometry><box size="0.2 0.16 0.1"/></geometry></collision>
    </link>
<link name="post"><inertial><origin xyz="0 0.03 0.1" rpy="0.2 0.7 0"/>{mass}</inertial>
  <visual><origin xyz="0 0 0.15"/><geometry><cylinder radius="0.04" length="0.3"/></geometry>
    </visual></link>
<link name="boom"><inertial><origin xyz="0.2 0 0" rpy="0 0.4 1"/>{mass}</inertial>
  <visual><origin xyz="0.2 0 0" rpy="0 1.5708 0"/><geometry><capsule radius="0.03" length="0.4"/>
    </geometry></visual></link>
<link name="palm"><inertial>{mass}</inertial>
  <visual><origin xyz="0 0 0.02"/><geometry><box size="0.05 0.14 0.04"/></geometry></visual></link>
<link name="left"><inertial>{mass}</inertial>
  <visual><origin xyz="0 0.01 0.04"/><geometry><box size="0.03 0.02 0.08"/></geometry></visual>
    </link>
<link name="right"><inertial>{mass}</inertial>
  <visual><origin xyz="0 -0.01 0.04"/><geometry><box size="0.03 0.02 0.08"/></geometry></visual>
    </link>
<joint name="pan" type="continuous"><parent link="foot"/><child link="post"/>
  <origin xyz="0 0 0.1"/><axis xyz="0 0 1"/></joint>
<joint name="lift" type="revolute"><parent link="post"/><child link="boom"/>
  <origin xyz="0 0 0.3"/><axis xyz="0 1 0"/>
    <limit lower="-0.5" upper="0.3" effort="99" velocity="9"/></joint>
<joint name="twist" type="revolute"><parent link="boom"/><child link="palm"/>
  <origin xyz="0.4 0 -0.03" rpy="3.14159 0 0"/><axis xyz="0 0 1"/>
    <limit lower="-2" upper="2" effort="99" velocity="9"/></joint>
<joint name="left_slide" type="prismatic"><parent link="palm"/><child link="left"/>
  <origin xyz="0 0 0.04"/><axis xyz="0 1 0"/>
    <limit lower="0" upper="0.04" effort="99" velocity="9"/></joint>
<joint name="right_slide" type="prismatic"><parent link="palm"/><child link="right"/>
  <origin xyz="0 0 0.04"/><axis xyz="0 -1 0"/>
    <limit lower="0" upper="0.04" effort="99" velocity="9"/></joint>
</robot>""".format(
    mass='<mass value="0.2"/><inertia ixx=".01" iyy=".01" izz=".01" ixy="0" ixz="0" iyz="0"/>'
)
BASE = (1.0, -2.0, 0.7)  # on a table, far from the origin


class Cell(gymnasium.Env):
    """An arm, a shelf and two cubes on a table, and a goal. Each reset makes every body anew.

    `more(client)` adds bodies, and `cubes` are the cubes' sides.
    """

    action_space = gymnasium.spaces.Box(-1, 1, (4,))
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (6,))

    def __init__(self, urdf, cubes=(0.06, 0.06), more=None, arm=True):
        self.urdf, self.cubes, self.more, self.has_arm = urdf, cubes, more, arm

    def connect(self):
        if not hasattr(self, "physics"):
            self.physics = BulletClient(pybullet.DIRECT)
        return self.physics

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        p, self.names = self.connect(), []
        p.resetSimulation()
        p.setGravity(0, 0, -9.8)
        self.add("floor", (4, 4, 0.01), (0, 0, -0.705))
        self.add("table", (0.7, 0.5, 0.35), (0.3, 0, -0.35))
        self.add("shelf", (0.03, 0.1, 0.08), (0.7, -0.15, 0.08))
        self.add("cupboard", (0.2, 0.2, 0.6), (-1.5, 1, -0.1))
        self.add("goal", (0.04,) * 3, (*self.np_random.uniform(0.2, 0.4, 2), 0.1), solid=False)
        for n, side in enumerate(self.cubes):
            place = 0.35 + 0.1 * self.np_random.random(), 0.2 * n - 0.2, side / 2
            self.add(f"cube{n}", (side / 2,) * 3, place, mass=0.1, rgba=(n % 2, 0, 1, 1))
        if self.has_arm:
            self.arm = p.loadURDF(str(self.urdf), BASE, useFixedBase=True)
        if self.more:
            p.setAdditionalSearchPath(pybullet_data.getDataPath())
            self.more(p)
        return self.observe(), {}

    def add(self, name, half, place, mass=0, solid=True, rgba=(1, 1, 1, 1)):
        p = self.connect()
        shape = p.createCollisionShape(p.GEOM_BOX, halfExtents=half) if solid else -1
        visual = p.createVisualShape(p.GEOM_BOX, halfExtents=half, rgbaColor=rgba)
        p.createMultiBody(mass, shape, visual, np.add(BASE, place))
        self.names.append(name)

    def step(self, action):
        p = self.connect()
        if self.has_arm:
            targets = [*action[:3] / 2, *[0.02 + 0.03 * action[3]] * 2]
            p.setJointMotorControlArray(self.arm, range(5), p.POSITION_CONTROL, targets)
        for _ in range(8):
            p.stepSimulation()
        observation = self.observe()
        return observation, float(observation.sum()), False, False, {}

    def observe(self):
        """The hand's place is a cached one, which asking for a fresh one would change."""
        p = self.connect()
        hand = p.getLinkState(self.arm, 2)[4] if self.has_arm else (0, 0, 0)
        return np.array([*hand, *p.getBasePositionAndOrientation(5)[0]], np.float32)


class ById(Cell):
    """Keeps only its client's id, under a name that says little."""

    def connect(self):
        if not hasattr(self, "id"):
            self.id = pybullet.connect(pybullet.DIRECT)
        return _Calls(self.id)

    def close(self):
        pybullet.disconnect(physicsClientId=self.id)


class _Calls(BulletClient):
    def __init__(self, client):
        self._client = client

    def __del__(self):
        pass


class Global(Cell):
    """Calls the module itself, and so has client 0."""

    def connect(self):
        if not pybullet.isConnected():
            pybullet.connect(pybullet.DIRECT)
        return pybullet


KITCHEN = """<mujoco><compiler angle="radian"/>
<default><joint damping="1" armature="0.1"/></default>
<worldbody>
  <geom name="floor" type="plane" size="0 0 1"/>
  <body name="desk" pos="0.3 0 0.2"><geom type="box" size="0.35 0.4 0.2"/></body>
  <body name="pedestal" pos="-0.2 0 0">
    <geom type="cylinder" size="0.08 0.3" pos="0 0 0.3"/>
    <body name="upper" pos="0 0 0.65" euler="0 0 0.2">
      <joint name="pan" axis="0 0 1" range="-1 1"/>
      <joint name="lift" axis="0 1 0" pos="0.03 0 0" ref="0.2" range="-0.3 0.4"/>
      <geom name="proxy" type="box" size="0.2 0.05 0.05" pos="0.15 0 0"/>
      <geom type="capsule" size="0.04" fromto="0 0 0 0.3 0 0"
        group="1" contype="0" conaffinity="0"/>
      <body name="hand" pos="0.35 0 0">
        <joint name="wrist" type="ball" stiffness="5"/>
        <geom type="ellipsoid" size="0.07 0.03 0.04" pos="0.05 0 0"/>
        <geom type="box" size="0.2 0.2 0.01" group="3" contype="0" conaffinity="0" mass="0"/>
        <site name="tip" size="0.08"/>
      </body>
    </body>
  </body>
  <body name="cabinet" pos="0.4 0.3 0.45"><geom type="box" size="0.08 0.02 0.05"/>
    <body name="door" pos="-0.08 -0.04 0"><joint name="hinge" axis="0 0 1" range="-2 0"/>
      <geom type="box" size="0.08 0.01 0.045" pos="0.08 0 0"/></body></body>
  <body name="puck" pos="0.3 -0.2 0.42">
    <joint type="slide" axis="1 0 0"/><joint type="slide" axis="0 1 0"/>
    <geom type="cylinder" size="0.04 0.02"/></body>
  <body name="wedge" pos="0.45 0 0.4" euler="1.5708 0 0"><freejoint/>
    <geom type="mesh" mesh="wedge"/>
    <body name="knob" pos="0 0.05 0"><geom type="sphere" size="0.02"/></body></body>
  <body name="goal" pos="0.2 0.1 0.45" mocap="true">
    <geom type="sphere" size="0.05" contype="0" conaffinity="0"/></body>
  {more}
</worldbody>
<asset><hfield name="bumps" nrow="3" ncol="3" size="0.1 0.1 0.02 0.01"/>
  <mesh name="wedge" vertex="-.05 0 -.04 .05 0 -.04 -.05 0 .04 .05 0 .04 0 .05 0"/></asset>
<actuator><motor joint="pan" gear="5"/><position joint="lift" kp="300" gear="3"/></actuator>
</mujoco>"""
BARE = "<mujoco><worldbody>{more}</worldbody></mujoco>"
FLYING_HAND = """<mujoco><option gravity="0 0 0"/><worldbody>
  <geom name="floor" type="plane" size="1 1 1"/>
  <body name="palm" pos="0 0 0.4" euler="180 0 30"><freejoint/><site name="motor"/>
    <geom type="box" size="0.04 0.08 0.02"/>
    <body name="thumb" pos="0 0.05 0.06">
    <joint name="pinch" axis="1 0 0" range="0 40" damping="0.1"/>
      <geom type="box" size="0.02 0.01 0.04"/></body></body>
  <body name="ball" pos="0.2 0 0.04"><freejoint/><geom size="0.04"/></body>
</worldbody><actuator><motor joint="pinch" gear="0.1"/>
    <motor site="motor" gear="0.5 0 0 0 0 0.02"/></actuator>
</mujoco>"""


class Mujoco(gymnasium.Env):
    """Each reset compiles the model anew, and keeps it in a holder."""

    action_space = gymnasium.spaces.Box(-1, 1, (2,))
    observation_space = gymnasium.spaces.Dict(
        {"time": gymnasium.spaces.Box(0, np.inf, (1,), np.float64)}
    )

    def __init__(self, xml=KITCHEN, more=""):
        self.xml, self.parts = xml.format(more=more), {}

    @property
    def data(self):
        return self.parts["physics"][0]

    def reset(self, *, seed=None, options=None):
        self.parts["physics"] = [mujoco.MjData(mujoco.MjModel.from_xml_string(self.xml))]
        mujoco.mj_forward(self.data.model, self.data)
        return {"time": np.zeros(1)}, {}

    def step(self, action):
        self.data.ctrl = action[: self.data.model.nu]
        mujoco.mj_step(self.data.model, self.data, 15)
        return {"time": np.array([self.data.time])}, 0.0, False, False, {}


def played(env, seed=0, steps=4):
    rng = np.random.default_rng(seed)
    actions = rng.uniform(-1, 1, (steps, *env.action_space.shape))
    return [env.reset(seed=seed), *map(env.step, actions)]


def arm_file(folder):
    (folder / "arm.urdf").write_text(ARM)
    return folder / "arm.urdf"
