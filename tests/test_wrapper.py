"""The wrappers, over a user's own PyBullet or MuJoCo environment."""

import copy
import subprocess
import sys
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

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
from sim2real_env.rig.states import transform
from sim2real_env.sim.adapters.binding import AdaptedSimulator
from sim2real_env.sim.adapters.scene import rigid
from sim2real_env.sim.bullet import connect
from tests.their_envs import ARM, BASE, ById, Cell, Mujoco, arm_file, played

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
    return arm_file(tmp_path_factory.mktemp("theirs"))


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


def test_the_options_apply_to_our_own_environments_too(translator):
    plain = gymnasium.make("XArmReachUVL-v0", image_size=(64, 48))
    env = TranslateObservation(plain, translator, image_size=32, modalities=["depth", "labels"])
    made = gymnasium.make("TritonXArmReach-v0", image_size=32, modalities=["depth", "labels"])
    assert env.observation_space == made.observation_space
    assert data_equivalence(env.reset(seed=0), made.reset(seed=0), exact=True)
