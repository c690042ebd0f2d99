"""A user's own PyBullet or MuJoCo environment: its rig, and the wrapper over it."""

import copy
import json
import subprocess
import sys
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from typer.testing import CliRunner

import sim2real_env
from harness.cells import painted_at_random
from harness.peers import BulletView, label_overlaps
from sim2real_env import (
    CameraObservation,
    Sim2RealError,
    StandInCamera,
    TranslateObservation,
    init_rig_from_env,
    load_rig,
)
from sim2real_env.cli import app
from sim2real_env.rig.states import transform
from sim2real_env.sim.adapters.binding import AdaptedSimulator
from sim2real_env.sim.adapters.bullet_scene import BulletScene
from sim2real_env.sim.adapters.scene import rigid
from sim2real_env.sim.bullet import connect
from tests.their_envs import ARM, BARE, BASE, FLYING_HAND, ById, Cell, Mujoco

SIZE = (320, 240)
WRIST = """
other_cameras:
  wrist:
    size: [64, 48]
    matrix: [[40, 0, 31.5], [0, 40, 23.5], [0, 0, 1]]
    mount: palm
    pose: {position: [0.05, 0, 0.02], quaternion_xyzw: [0, 0, 0, 1]}
"""


@pytest.fixture(scope="module")
def urdf(tmp_path_factory):
    path = tmp_path_factory.mktemp("theirs") / "arm.urdf"
    path.write_text(ARM)
    return path


@pytest.fixture(scope="module")
def rig_file(urdf):
    return init_rig_from_env(urdf.with_name("rig.yaml"), Cell(urdf))


@pytest.fixture(scope="module")
def fitted(rig_file):
    """As it comes back from its file."""
    path = rig_file.with_name("translator.safetensors")
    painted_at_random(load_rig(rig_file)).save(path)
    return sim2real_env.load_translator(path)


def edited(rig_file, *changes):
    text = rig_file.read_text()
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    rig_file.with_name("edited.yaml").write_text(text)
    return load_rig(rig_file.with_name("edited.yaml"))


def played(env, seed=0, steps=4):
    rng = np.random.default_rng(seed)
    actions = rng.uniform(-1, 1, (steps, *env.action_space.shape))
    return [env.reset(seed=seed), *map(env.step, actions)]


def names(parts):
    return [part.name for part in parts]


def test_init_tells_the_robot_furniture_objects_and_markers_apart(rig_file):
    rig = load_rig(rig_file)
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


def test_labels_match_pybullets_segmentation(urdf, fitted):
    env, rig = (
        TranslateObservation(Cell(urdf), fitted, image_size=SIZE, modalities="labels"),
        fitted.rig,
    )
    labels = played(env)[-1][0]["labels"][..., 0]
    theirs = BulletView(
        env.unwrapped.physics, rig, SIZE, ["", "", "fixed_box_3", "", "goal", "box", "box_2"]
    )
    both, either = label_overlaps(rig, labels, theirs.segmentation(), ["goal"]).T
    assert either.min() > 30 and (both / either).min() > 0.9 and both.sum() > 0.97 * either.sum()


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


def test_a_rig_written_by_hand_serves_if_it_names_the_same_links(write_rig):
    rig = load_rig(
        write_rig("robot: {model: panda, gripper: own}\nobjects: {cube: {box: [0.04, 0.04, 0.04]}}")
    )
    with gymnasium.make("panda_gym:PandaPickAndPlace-v3") as env:
        cube = played(env)[-1][0]["achieved_goal"]
        state = AdaptedSimulator(env.unwrapped, rig).current_state()
    np.testing.assert_allclose(state.positions[0, 0], np.add(cube, [0.6, 0, -0.02]), atol=1e-3)
    own = rig.poses(rig.states(state.joints, state.object_poses, state.openings))
    np.testing.assert_allclose(own, state.part_poses, atol=2e-3)


def test_an_objects_state_is_as_the_rig_defines_it(urdf, fitted):
    env = TranslateObservation(Cell(urdf), fitted)
    env.reset(seed=0)
    for grip, opening in ((1, 1), (0, 0.5), (-1, 0)):
        for _ in range(6):
            observation = env.step(np.array([0.5, 0, 0, grip]))[0]
        assert env.current_state().openings == pytest.approx([opening], abs=0.03)
    state = env.current_state()
    on_the_table = observation["state"][3:] - BASE - [0, 0, 0.03]
    np.testing.assert_allclose(state.positions[0, 0], on_the_table, atol=1e-4)
    np.testing.assert_allclose(state.joints, [[0.25, 0, 0]], atol=0.01)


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


def test_all_but_the_image_is_left_bit_for_bit(urdf, fitted):
    env = TranslateObservation(Cell(urdf), fitted, image_size=(64, 48))
    images = []
    for seed in (0, 1):
        for (ours, *rest), theirs in zip(played(env, seed), played(Cell(urdf), seed), strict=True):
            assert ours in env.observation_space and ours.keys() == {"state", "image"}
            assert data_equivalence((ours["state"], *rest), theirs, exact=True)
            images.append(ours["image"].tobytes())
    assert len(set(images)) == len(images)
    assert env.reset(seed=0)[0]["image"].tobytes() == images[0]


def test_the_light_varies_by_episode_unless_one_is_given(urdf, fitted):
    def lights(**options):
        env = TranslateObservation(Cell(urdf), fitted, image_size=16, **options)
        return np.array([(env.reset(seed=s), env.current_state())[1].lights[0] for s in (0, 1)])

    assert np.ptp(lights(), axis=0).all()
    assert not lights(light="usual").any()
    assert (lights(light={"light_red": 0.2})[:, 0] == 0.2).all()


def test_each_of_several_environments_is_read_from_its_own_client(urdf, fitted):
    strangers = [connect() for _ in range(2)]
    envs = [TranslateObservation(kind(urdf), fitted, image_size=16) for kind in (Cell, ById) * 2]
    places = [env.reset(seed=seed)[0]["state"][3] - BASE[0] for seed, env in enumerate(envs)]
    found = [env.current_state().positions[0, 0, 0] for env in envs]
    assert len(set(places)) == 4 and found == pytest.approx(places, abs=1e-5)
    for env in envs:
        env.close()
    assert all(client.isConnected() for client in strangers)


def test_an_environment_on_the_global_client_is_found(urdf, rig_file):
    program = f"""
import sim2real_env
from sim2real_env.sim.adapters.binding import AdaptedSimulator
from sim2real_env.sim.bullet import connect
from tests.their_envs import Cell, Global
env, other = Global({str(urdf)!r}), Cell({str(urdf)!r})
place = env.reset(seed=0)[0][3]
other.reset(seed=1)
state = AdaptedSimulator(env, sim2real_env.load_rig({str(rig_file)!r})).current_state()
assert abs(state.positions[0, 0, 0] + {BASE[0]} - place) < 1e-5
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_copy_follows_its_own_simulator(tmp_path):
    rig = load_rig(init_rig_from_env(tmp_path / "rig.yaml", Mujoco()))
    env = TranslateObservation(Mujoco(), painted_at_random(rig), image_size=32)
    first = env.reset(seed=0)[0]
    twin = copy.deepcopy(env)
    assert first.keys() == {"time", "image"}
    assert data_equivalence(twin.step([1, 1]), env.step([1, 1]), exact=True)


def test_objects_may_be_renamed_missing_or_fallen(urdf, rig_file):
    env = Cell(urdf, cubes=[0.06])
    rig = edited(rig_file, "  box:", "  blue:", "  box_2:", "  pink:", "  xyz: [1, -2, 0.7]\n", "")
    simulator, place = AdaptedSimulator(env, rig), env.reset(seed=0)[0][3:]
    assert simulator.current_state().present.tolist() == [[True, False]]
    assert simulator.current_state().positions[0, 0] == pytest.approx(
        place - BASE - [0, 0, 0.03], abs=1e-4
    )
    env.physics.resetBasePositionAndOrientation(5, [1.4, -2, -9], [0, 0, 0, 1])
    assert not simulator.current_state().present.any()


def test_a_scene_with_no_arm_goes_from_photos_to_the_wrapper(urdf, tmp_path):
    def make():
        return Cell(urdf, cubes=[0.1], arm=False)

    rig = load_rig(init_rig_from_env(tmp_path / "rig.yaml", make(), leave_out="fixed_box_3"))
    rig = rig.with_camera(rig.camera.resized((64, 48)))
    assert not len(rig.arm) and not rig.links
    sim2real_env.photograph(rig, tmp_path / "photos", 3)
    photo = CameraObservation(make(), StandInCamera(rig)).reset(seed=0)[0]["image"]
    env = TranslateObservation(
        make(), painted_at_random(rig), image_size=(64, 48), modalities=["labels"]
    )
    cube = env.reset(seed=0)[0]["labels"][..., 0] == 1
    assert np.abs(photo[cube].mean(0) - np.median(photo[~cube], axis=0)).max() > 25


def test_a_mounted_camera_follows_its_link(urdf, rig_file):
    rig = edited(rig_file, "\ntable:", f"{WRIST}\ntable:")
    env = Cell(urdf)
    played(env)
    state = AdaptedSimulator(env, rig).current_state()
    palm = rig.world_to_base @ rigid(*env.physics.getLinkState(env.arm, 2, 0, 1)[4:6])
    wrist = rig.cameras["wrist"].poses_in(rig.poses(state))[0]
    np.testing.assert_allclose(wrist[:3, 3], transform(palm, np.array([0.05, 0, 0.02])), atol=1e-5)
    camera = StandInCamera(rig, (64, 48))
    both = CameraObservation(env, camera, cameras=["wrist", "camera"])
    seen = played(both)[-1][0]
    assert seen.keys() == {"state", "image", "image_camera"} and seen in both.observation_space
    fixed = camera(state)[0].astype(int)
    assert np.abs(seen["image"] - fixed).mean() > 2 * np.abs(seen["image_camera"] - fixed).mean()


def soft_body(client):
    client.resetSimulation(client.RESET_USE_DEFORMABLE_WORLD)
    client.loadSoftBody("cloth_z_up.obj")


def height_field(client):
    shape = client.createCollisionShape(
        client.GEOM_HEIGHTFIELD,
        heightfieldData=[0, 1] * 8,
        numHeightfieldRows=4,
        numHeightfieldColumns=4,
    )
    client.createMultiBody(0, shape)


def duck(client):
    client.loadURDF("duck_vhacd.urdf", np.add(BASE, [0.3, 0.3, 0.1]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"more": duck}, "'cube' .* is not in the rig"),
        ({"more": height_field}, "'fixed_body' is a height field"),
        ({"cubes": (0.06, 0.09)}, r"'box_2' has another shape .*\(90×90×90 mm.*\(60×60×60 mm"),
        ({"cubes": (0.06,) * 3}, "'box_3' .* is not in the rig"),
        ({"arm": False}, "link 'foot' is not in the simulator"),
    ],
)
def test_a_scene_that_does_not_match_is_refused_by_name(urdf, fitted, options, message):
    with pytest.raises(Sim2RealError, match=message):
        TranslateObservation(Cell(urdf, **options), fitted).reset()


def test_a_longer_link_is_refused_and_a_body_can_be_left_out(urdf, fitted, tmp_path):
    (tmp_path / "long.urdf").write_text(ARM.replace('length="0.4"', 'length="0.6"'))
    with pytest.raises(Sim2RealError, match="'boom' has another shape"):
        TranslateObservation(Cell(tmp_path / "long.urdf"), fitted).reset()
    TranslateObservation(Cell(urdf, more=duck), fitted, leave_out="cube").reset()


def test_a_body_that_appears_during_an_episode_is_noticed(urdf, fitted):
    env = TranslateObservation(Cell(urdf, cubes=[0.06]), fitted, image_size=16)
    env.reset()
    env.unwrapped.add("late", (0.03,) * 3, (0.4, 0.2, 0.03), mass=1)
    env.step(np.zeros(4))
    assert env.current_state().present.all()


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


def test_another_simulator_gives_its_state_by_a_function(translator):
    def state(env):
        return translator.rig.states(objects=np.tile([0.45, env.state[0], 0], (1, 5, 1)))

    env = TranslateObservation(gymnasium.make("CartPole-v1"), translator, "photo", state=state)
    observation = env.reset(seed=0)[0]
    wanted = translator.camera((128, 128))(state(env.unwrapped))[0]
    np.testing.assert_array_equal(observation["photo"], wanted)
    with pytest.raises(Sim2RealError, match=r"'photo' already.*key="):
        TranslateObservation(env, translator, "photo", state=state)
    for wrong in (lambda _: [0] * 7, lambda e: replace(state(e), joints=np.zeros(7))):
        with pytest.raises(Sim2RealError, match=r"state= must return .* \(1, 7\)"):
            TranslateObservation(gymnasium.make("CartPole-v1"), translator, state=wrong).reset()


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


def test_the_options_apply_to_our_own_environments_too(translator):
    plain = gymnasium.make("XArmReachUVL-v0", image_size=(64, 48))
    env = TranslateObservation(plain, translator, image_size=32, modalities=["depth", "labels"])
    made = gymnasium.make("TritonXArmReach-v0", image_size=32, modalities=["depth", "labels"])
    assert env.observation_space == made.observation_space
    assert data_equivalence(env.reset(seed=0), made.reset(seed=0), exact=True)
