"""`init --env`: the rig that is read from a user's own PyBullet or MuJoCo environment."""

import json
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

from sim2real_env import (
    Sim2RealError,
    init_rig_from_env,
    load_rig,
)
from sim2real_env.cli import app
from sim2real_env.rig.states import transform
from sim2real_env.sim.adapters.binding import AdaptedSimulator
from sim2real_env.sim.adapters.bullet_scene import BulletScene
from sim2real_env.sim.adapters.scene import rigid
from sim2real_env.sim.bullet import connect
from tests.their_envs import BARE, BASE, FLYING_HAND, Cell, Mujoco, arm_file, played


@pytest.fixture(scope="module")
def urdf(tmp_path_factory):
    return arm_file(tmp_path_factory.mktemp("theirs"))


def names(parts):
    return [part.name for part in parts]


def test_init_tells_the_robot_furniture_objects_and_markers_apart(urdf, tmp_path):
    rig = load_rig(init_rig_from_env(tmp_path / "rig.yaml", Cell(urdf)))
    assert names(rig.links) == ["foot", "post", "boom", "palm", "left", "right", "fixed_box_3"]
    assert rig.arm.names == ("pan", "lift", "twist")
    assert names(rig.fingers) == ["left", "right"]
    assert rig.gripper.gap_m(1.0) == pytest.approx(0.08, abs=1e-3)
    assert [part.colour for part in rig.objects] == [[0, 0, 1], [1, 0, 1]]
    assert rig.left_out == ("fixed_box_4",)
    np.testing.assert_allclose(transform(rig.world_to_base, np.array(BASE)), 0, atol=1e-4)
    np.testing.assert_allclose(rig.table, [[-0.4, -0.5], [1, 0.5]])
    assert (rig.object_area[0] < [0.35, -0.2]).all() and (rig.object_area[1] > [0.44, 0]).all()
    assert rig.camera.sees(np.pad(rig.object_area, ((0, 0), (0, 1)))).all()


def test_labels_match_mujocos_segmentation(tmp_path):
    rig = load_rig(init_rig_from_env(tmp_path / "rig.yaml", Mujoco()))
    assert names(rig.links) == ["pedestal", "upper", "hand", "cabinet", "door"]
    assert names(rig.objects) == ["puck", "wedge"] and rig.objects[1].bounds[1, 2] == pytest.approx(
        0.07, abs=1e-3
    )
    program = f"""
import json, sim2real_env
from harness.peers import MujocoView, label_overlaps
from sim2real_env.sim.adapters.binding import AdaptedSimulator
from sim2real_env.sim.bullet import connect
from tests.their_envs import Mujoco
env, rig = Mujoco(), sim2real_env.load_rig({str(tmp_path / "rig.yaml")!r})
env.reset()
env.data.joint("hinge").qpos, env.data.joint("wrist").qvel = -1, 9
env.step([1, -1])
labels = sim2real_env.Renderer(rig).labels(AdaptedSimulator(env, rig).current_state())[0]
env.data.model.geom("proxy").group = 3
names = MujocoView(env.data, rig, rig.camera.size).segmentation()
names[names == "knob"] = "wedge"
print(json.dumps(label_overlaps(rig, labels, names, ["goal"]).tolist()))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    both, either = np.transpose(json.loads(done.stdout or f'"{done.stderr}"'))
    assert either.min() > 100 and (both / either).min() > 0.93


@pytest.mark.parametrize("xml", [{}, {"xml": FLYING_HAND}])
def test_the_rigs_own_kinematics_agree_with_the_simulator(tmp_path, xml):
    import mujoco

    env = Mujoco(**xml)
    rig = load_rig(init_rig_from_env(tmp_path / "rig.yaml", env))
    played(env, steps=40)
    mujoco.mj_forward(env.data.model, env.data)
    state = AdaptedSimulator(env, rig).current_state()
    own = rig.poses(rig.states(state.joints, state.object_poses))
    assert len(rig.arm) == (7 if xml else 5) and np.abs(state.joints - rig.home).max() > 0.1
    np.testing.assert_allclose(own, state.part_poses, atol=1e-3)


def test_an_arm_without_motors_is_still_the_robot(tmp_path):
    slides = "".join(f'<joint type="slide" axis="{axis}"/>' for axis in ("1 0 0", "0 1 0", "0 0 1"))
    links = '<body pos="0.2 0 0"><joint axis="0 1 0"/><geom size="0.08"/>' * 4 + "</body>" * 4
    arm = f'<body pos="0 0 1" gravcomp="1">{slides}<geom size="0.1"/>{links}</body>'
    rig = load_rig(init_rig_from_env(tmp_path / "rig.yaml", Mujoco(BARE, arm)))
    assert len(rig.links) == 5 and not rig.objects


@pytest.mark.parametrize("file", ["humanoid/humanoid.urdf", "r2d2.urdf", "mjcf/ant.xml"])
def test_pybullets_links_are_placed_as_it_places_them(file):
    import pybullet_data

    client, rng = connect(), np.random.default_rng(0)
    path = f"{pybullet_data.getDataPath()}/{file}"
    body = client.loadMJCF(path)[-1] if "mjcf" in file else client.loadURDF(path)
    client.resetBasePositionAndOrientation(body, [1, 2, 3], [0.5, 0.5, -0.5, 0.5])
    links = range(client.getNumJoints(body))
    for link in links:
        if (kind := client.getJointInfo(body, link)[2]) != client.JOINT_FIXED:
            values = rng.normal(size=4 if kind == client.JOINT_SPHERICAL else 1)
            client.resetJointStateMultiDof(body, link, values / np.linalg.norm(values))
    scene = BulletScene(client._client)
    theirs = [rigid(*client.getLinkState(body, link, 0, 1)[4:6]) for link in links]
    np.testing.assert_allclose(scene.read()[0][1 : 1 + len(links)], theirs, atol=1e-5)
    if "mjcf" in file:  # the first leg runs from the body's middle to (0.2, 0.2, 0)
        np.testing.assert_allclose(scene.links[1].mesh.bounds[:, 0], [-0.08, 0.28], atol=0.005)


def soft_body(client):
    client.resetSimulation(client.RESET_USE_DEFORMABLE_WORLD)
    client.loadSoftBody("cloth_z_up.obj")


@pytest.mark.parametrize(
    ("make", "name", "what"),
    [
        (lambda urdf: Cell(urdf, more=soft_body, arm=False), "cloth_z_up", "a soft body"),
        (
            lambda _: Mujoco(more='<geom name="gravel" type="hfield" hfield="bumps"/>'),
            "gravel",
            "a height field",
        ),
        (
            lambda _: Mujoco(
                more='<flexcomp name="rope" count="3 1 1" dim="1" pos="2 0 1"/>', xml=BARE
            ),
            "rope",
            "a soft body",
        ),
    ],
)
def test_init_names_what_cannot_be_drawn_and_writes_nothing(urdf, tmp_path, make, name, what):
    env = make(urdf)
    if isinstance(env, Cell):
        env.observe = lambda: np.zeros(6)
    with pytest.raises(Sim2RealError, match=f"'{name}' is {what}"):
        init_rig_from_env(tmp_path / "rig.yaml", env)
    assert not list(tmp_path.iterdir())


def test_init_gathers_the_objects_of_many_episodes_if_there_is_an_end_to_them(urdf, tmp_path):
    class Varied(Cell):
        kinds = 2

        def reset(self, *, seed=None, options=None):
            self.cubes = [0.04 + 0.01 * (seed % self.kinds)]
            return super().reset(seed=seed)

    rig = load_rig(init_rig_from_env(tmp_path / "two.yaml", Varied(urdf)))
    assert [part.bounds[1, 2] for part in rig.objects] == pytest.approx([0.04, 0.05])
    Varied.kinds = 99
    with pytest.raises(Sim2RealError, match=r"No one rig .* 'box' has another shape"):
        init_rig_from_env(tmp_path / "rig.yaml", Varied(urdf))


@pytest.mark.parametrize(
    ("name", "objects"),
    [
        ("panda_gym:PandaPickAndPlace-v3", ["object"]),
        ("panda_gym:PandaStack-v3", ["object1", "object2"]),
        ("Pusher-v5", ["object"]),
    ],
)
def test_the_command_reads_public_environments(tmp_path, name, objects):
    command = ["init", str(tmp_path / "rig.yaml"), "--env", name]
    assert CliRunner().invoke(app, command).exit_code == 0
    rig = load_rig(tmp_path / "rig.yaml")
    assert names(rig.objects) == objects and len(rig.arm) == 7
    assert (rig.gripper is not None) == ("panda" in name)
    assert "already exists" in str(CliRunner().invoke(app, command).exception)
