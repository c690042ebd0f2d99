"""A user's own task, everywhere that the shipped ones work; action modes; layouts and states."""

import copy
import pickle
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.wrappers import TransformAction, TransformObservation, TransformReward
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

import sim2real_env
from examples.nudge_task import Nudge
from harness.cells import REACH
from sim2real_env import Sim2RealError, Task, ToolTarget, TranslateObservation, load_policy
from sim2real_env.cli import app
from sim2real_env.control.modes import MODES
from sim2real_env.envs import CellEnv, TranslatedEnv
from sim2real_env.policies import Policy
from tests.conftest import CAMERA
from tests.test_envs import rollout

EXAMPLE = Path(__file__).parent.parent / "examples/nudge_task.py"
TASK_MODES = [("reach", mode) for mode in MODES] + [("pose", "joint_position")]


@pytest.fixture(scope="module")
def cell(translator):
    """Makes small environments from a translator that is already loaded."""
    return lambda task, **options: TranslatedEnv(
        task, translator=None if task == "pose" else translator, **{"image_size": 16} | options
    )


def expert(env):
    return lambda _: env.unwrapped.expert_action()


def test_the_example_task_is_short_and_its_expert_succeeds_by_touching(cell):
    assert len(EXAMPLE.read_text().splitlines()) < 100
    env = cell("nudge")
    for seed in range(5):
        history = rollout(env, seed, expert(env))
        start, k = history[0][0]["start"], history[0][0]["target"].argmax()
        assert history[-1][4]["is_success"]
        assert env.current_state().positions[0, k, 0] > start[0] + 0.035


def test_the_same_push_is_a_knock_once_the_task_does_not_allow_it(cell):
    class Forbidden(Nudge):
        def allowed_contacts(self, goal):
            return []

    env = cell(Forbidden)
    _, reward, terminated, _, info = rollout(env, 0, expert(env))[-1]
    assert (terminated, info["knocked"], info["is_success"]) == (True, True, False)
    assert reward < -0.8


def test_pushing_the_target_into_another_object_is_a_knock(cell):
    env = cell("nudge")
    env.reset(options={"target": "can", "objects": {"can": (0.45, 0, 0), "mug": (0.535, 0, 0)}})
    while not (outcome := env.step(env.expert_action()))[2]:
        pass
    assert outcome[4]["knocked"]
    assert frozenset({"can", "mug"}) in env.episode.now.contacts


def test_a_registered_task_works_wherever_an_id_does(translator):
    options = {"image_size": 16, "translator": translator}
    first = gymnasium.make("TritonXArmNudge-v0", **options).reset(seed=3)[0]
    plain = gymnasium.make("XArmNudgeUVL-v0", image_size=16, rig=translator.rig)
    assert plain.spec.max_episode_steps == 60
    assert data_equivalence(TranslateObservation(plain, translator).reset(seed=3)[0], first)
    for mode, more in ((None, {}), ("sync", {}), ("async", {"context": "spawn"})):
        envs = gymnasium.make_vec("TritonXArmNudge-v0", 1, mode, more, **options)
        np.testing.assert_array_equal(envs.reset(seed=3)[0]["start"][0], first["start"])
        envs.close()
    sb3 = sim2real_env.make_sb3_vec("TritonXArmNudge-v0", 2, seed=2, **options)
    np.testing.assert_array_equal(sb3.reset()["start"][1], first["start"])
    assert (
        sim2real_env.ExpertDataset("TritonXArmNudge-v0", 2, **options)[1][0].keys() == first.keys()
    )


def test_a_users_task_is_trained_and_deployed_from_the_command_line(reacher, tmp_path):
    (tmp_path / "high_task.py").write_text(
        "import sim2real_env\nfrom sim2real_env.tasks.reach import Reach\n"
        "class High(Reach):\n"
        "    def expert(self, now):\n"
        "        return sim2real_env.ToolTarget(super().expert(now).position + [0, 0, 0.1])\n"
        "sim2real_env.register_task('high', High)\n"
    )
    train = f"train {REACH}/rig.yaml --task high --look plain --steps 1 --out {tmp_path}/p".split()
    refused = CliRunner().invoke(app, train)
    assert "'high' is not registered" in str(refused.exception)
    assert CliRunner().invoke(app, [*train, "--import", f"{tmp_path}/high_task.py"]).exit_code == 0
    assert load_policy(tmp_path / "p").task == "high"
    policy = Policy("high", reacher.estimator, reacher.record)
    photo = REACH / "val/000.jpg"
    run = sim2real_env.deploy(policy, photo, seconds=60, on_step=lambda run: run.resting)
    height = policy.rig.arm.tool_pose(run.joints)[2, 3]
    assert height == pytest.approx(policy.rig.hover_m + 0.1, abs=0.003)


def test_a_policy_of_an_unregistered_task_says_so_and_imports_nothing(reacher, tmp_path):
    stray = copy.copy(reacher)
    stray.task = "this:s"  # importable, and in the form of an entry point
    stray.save(tmp_path / "p")
    with pytest.raises(Sim2RealError, match=r"'this:s' is not registered.*--import"):
        load_policy(tmp_path / "p")
    assert "this" not in sys.modules


def test_registration_refuses_what_could_not_work():
    class Idle(Task):
        def distance(self, now):
            return 0

    for name, task, message in [
        ("reach", type("Reach", (Nudge,), {}), "taken by Reach"),
        ("nudge", type("Other", (Nudge,), {}), "taken by Nudge"),
        ("Pick place", Nudge, "lower-case"),
        ("idle", Idle, "must define expert"),
        ("idle", dict, "subclass"),
    ]:
        with pytest.raises(Sim2RealError, match=message):
            sim2real_env.register_task(name, task)


def test_importing_the_package_loads_no_task():
    script = "import sys, sim2real_env; assert not {'scipy', 'cv2', 'trimesh'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(("task", "mode"), TASK_MODES)
def test_the_expert_and_the_cloned_policy_succeed_in_every_mode(
    cell, reacher, imitator, task, mode
):
    env = cell(task, action_mode=mode)
    for seed in range(4):
        assert rollout(env, seed, expert(env))[-1][4]["is_success"]
        assert env.expert_action() in env.action_space
    env = cell(task, action_mode=mode, image_size=(320, 240), light="usual")
    policy, memory = load_policy(reacher if task == "reach" else imitator, action_mode=mode), [None]

    def act(observation):
        action, memory[0] = policy.predict(observation, memory[0])
        return action

    assert rollout(env, 1, act)[-1][4]["is_success"]


@pytest.mark.parametrize("mode", ["tool_pose", "joint_position"])
def test_a_tool_target_with_a_rotation_is_reached(cell, mode):
    rotation = Rotation.from_euler("xyz", [180, -20, 50], degrees=True).as_matrix()

    class Tilt(Task):
        def distance(self, now):
            return 1

        def expert(self, now):
            return ToolTarget(np.array([0.4, 0.1, 0.3]), rotation)

    env = cell(Tilt, action_mode=mode)
    pose = env.rig.arm.tool_pose(rollout(env, 0, expert(env), 25)[-1][0]["joints"].astype(float))
    np.testing.assert_allclose(pose[:3], np.c_[rotation, [0.4, 0.1, 0.3]], atol=5e-3)


@pytest.mark.parametrize("mode", MODES)
def test_no_actions_take_an_observation_out_of_its_space(cell, mode):
    env = cell("reach", action_mode=mode, image_size=8)

    @settings(max_examples=6)
    @given(st.integers(0, 1 << 30))
    def check(seed):
        env.reset(seed=seed)
        env.action_space.seed(seed)
        for _ in range(2):
            action = env.action_space.sample()  # held, so that the arm meets limits and the table
            for _ in range(25):
                assert env.step(action)[0] in env.observation_space
                low, high = env.rig.arm.limits.T
                assert ((low <= env.episode.now.joints) & (env.episode.now.joints <= high)).all()

    check()


@pytest.mark.parametrize("control_hz", [2, 50])
def test_the_control_rate_sets_the_time_that_a_step_takes(cell, control_hz):
    env = cell("reach", control_hz=control_hz)
    assert rollout(env, 0, expert(env))[-1][4]["is_success"]
    env.reset(options={"objects": {"can": (0.6, 0.3, 5, 1, 0, 0, 0)}})
    env.step(np.zeros(3))
    fallen = 5 - env.current_state().positions[0, 0, 2]
    assert fallen == pytest.approx(9.81 / 2 / control_hz**2, rel=0.25)


@pytest.mark.parametrize(("mode", "control_hz"), [("joint_position", 20), ("tool_pose", 1.5)])
def test_the_real_environment_takes_modes_and_rates_behind_the_guard(
    reacher, cell, mode, control_hz
):
    options = {"action_mode": mode, "control_hz": control_hz}
    photo = REACH / "val/000.jpg"
    with gymnasium.make("RealXArmReach-v0", policy=reacher, camera=photo, **options) as env:
        assert env.action_space == cell("reach", **options).action_space
        start = env.reset(options={"target": "can"})[1]["distance"]
        for _ in range(30):
            if (distance := env.step(env.unwrapped.expert_action())[4]["distance"]) < start - 0.02:
                break
        assert distance < start - 0.02
        with pytest.raises(Sim2RealError, match="no option 'objects'"):
            env.reset(options={"objects": {}})


def test_a_state_saved_mid_push_replays_here_and_elsewhere(cell):
    env, other = cell("nudge", tolerance=0), cell("nudge", tolerance=0)
    rollout(other, 9, expert(other), 25)
    observation = env.reset(seed=0)[0]
    while not env.episode.now.contacts:
        observation = env.step(env.expert_action())[0]
    state = pickle.loads(pickle.dumps(env.get_state()))

    def future(env):
        return [*(env.step(np.array([0.5, 0.1, 0])) for _ in range(6)), env.reset()]

    expected = future(env)
    for each in (env, other):
        assert data_equivalence(each.set_state(state), observation, exact=True)
        assert data_equivalence(future(each), expected, exact=True)
    with pytest.raises(Sim2RealError, match=r"Nudge at 10 Hz.*Nudge at 20 Hz"):
        cell("nudge", control_hz=20).set_state(state)


MAKERS = {
    "plain": lambda t: gymnasium.make("XArmNudgeUVL-v0", rig=t.rig, image_size=16),
    "wrapped": lambda t: TranslateObservation(MAKERS["plain"](t), t),
    "translated": lambda t: gymnasium.make("TritonXArmPose-v0", image_size=16),
    "vector": lambda t: gymnasium.make_vec("TritonXArmNudge-v0", 2, translator=t, image_size=16),
}


@pytest.mark.parametrize("kind", MAKERS)
def test_copies_made_mid_episode_go_on_alike(translator, kind):
    env = MAKERS[kind](translator)
    env.reset(seed=0)

    def steps(env, count):
        return [env.step(env.unwrapped.expert_action()) for _ in range(count)]

    steps(env, 15)
    copies, expected = (copy.deepcopy(env), pickle.loads(pickle.dumps(env))), steps(env, 8)
    env.close()
    assert all(data_equivalence(steps(each, 8), expected, exact=True) for each in copies)


def test_a_layout_is_taken_in_every_form(cell):
    lying = np.eye(4)
    lying[:3] = np.c_[Rotation.from_euler("x", 90, degrees=True).as_matrix(), [0.5, 0.2, 0.03]]
    objects = {"can": lying, "Mug": (0.4, -0.1, 1), "ball": (0.6, 0, 0.2, 0, 0, 0, 1), 1: None}
    env = cell("reach")
    observation = env.reset(options={"objects": objects, "joints": env.rig.home + 0.1})[0]
    state = env.current_state()
    assert state.present[0].tolist() == [True, False, True, False, True]
    assert state.present[0, observation["target"].argmax()]
    np.testing.assert_allclose(state.object_poses[0, 0], lying)
    np.testing.assert_allclose(state.planar[0, 4], [0.4, -0.1, 1])
    np.testing.assert_allclose(state.object_poses[0, 2].diagonal(), [-1, -1, 1, 1])
    np.testing.assert_allclose(observation["joints"], env.rig.home + 0.1, atol=1e-6)
    env.reset(options={"objects": state.object_poses[0]})
    np.testing.assert_array_equal(env.current_state().object_poses, state.object_poses)
    pose = cell("pose")
    info = pose.reset(options={"demonstrator": pose.rig.home + np.eye(7)[0]})[1]
    assert info["distance"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"taget": "can"}, "no option 'taget'.*target, joints, objects"),
        ({"objects": {"cup": (0, 0, 0)}}, "one of can"),
        ({"objects": {"can": (0.4, 0)}}, "pose of can"),
        ({"objects": {"can": np.ones((4, 4))}}, "pose of can"),
        ({"objects": [(0.4, 0, 0)]}, "each of the 5"),
        ({"objects": {"can": (0.4, 0, 0)}, "target": "mug"}, "mug, which is absent"),
        ({"objects": {"can": (0.4, 0, 0), "mug": (0.41, 0, 0)}}, "can and mug overlap"),
        ({"joints": [0, -35, 0, 25, 0, 60, 0]}, "radians"),
    ],
)
def test_bad_options_are_named(cell, options, message):
    with pytest.raises(Sim2RealError, match=message):
        cell("reach").reset(options=options)


def test_stepping_too_early_or_with_too_many_actions_is_refused(cell, translator):
    envs = gymnasium.make_vec("TritonXArmReach-v0", 2, translator=translator, image_size=16)
    for env, action in ((cell("reach"), np.zeros(3)), (envs, np.zeros((2, 3)))):
        with pytest.raises(Sim2RealError, match="Call reset first"):
            env.step(action)
    envs.reset()
    with pytest.raises(Sim2RealError, match="2 environments, and 3 actions"):
        envs.step(np.zeros((3, 3)))
    with pytest.raises(Sim2RealError, match="joint_displacement, joint_position, not 'tool_pose'"):
        cell("pose", action_mode="tool_pose")


def test_alike_objects_are_numbered_by_y_and_a_camera_is_chosen_by_name(write_rig):
    front = "".join(f"  {line}\n" for line in CAMERA.splitlines())
    side = front.replace("camera:", "side:").replace("[1.1, 0.3, 0.7]", "[0.4, 1, 0.7]")
    path = write_rig(
        "objects:\n  cube: {box: [0.04, 0.04, 0.04], count: 3}\n", f"cameras:\n{front}{side}"
    )
    rig = sim2real_env.load_rig(path)
    env = CellEnv("reach", rig, camera="side", image_size=32)
    image = env.reset(options={"objects": [None, (0.4, 0.1, 0), (0.5, -0.1, 0)]})[0]["image"]
    state = env.current_state()
    np.testing.assert_array_equal(state.positions[0, :, 1], [-0.1, 0.1, np.nan])
    for name, same in (("side", True), ("camera", False)):
        scene = sim2real_env.Renderer(rig.through(name), (32, 32)).scenes(state)[0]
        assert np.array_equal(image, scene) == same


def test_the_vector_environment_answers_for_each_of_its_environments(translator):
    envs = gymnasium.make_vec("TritonXArmReach-v0", 2, translator=translator, image_size=16)
    envs.reset(seed=0)
    states, actions = envs.get_state(), np.array(envs.call("expert_action"))
    envs.set_attr("tolerance", [0.02, 5])
    assert envs.get_attr("tolerance") == (0.02, 5)
    assert (outcome := envs.step(actions))[2].tolist() == [False, True]
    envs.set_state(states)
    assert data_equivalence(envs.step(actions), outcome, exact=True)


def test_vector_environments_wrap_each_environment(translator):
    options = {"translator": translator, "image_size": 16, "max_episode_steps": 2}
    options |= {"wrapper_class": TransformReward, "wrapper_kwargs": {"func": lambda _: 7}}
    envs = gymnasium.make_vec("TritonXArmReach-v0", 2, **options)
    envs.reset()
    assert envs.step(envs.expert_action())[1].tolist() == [7, 7]
    upwards = [lambda env: TransformAction(env, lambda _: np.array([0, 0, 1]), env.action_space)]
    sb3 = sim2real_env.make_sb3_vec("TritonXArmReach-v0", 2, wrappers=upwards, **options)
    start = sb3.reset()["tool_position"][0]
    info = [sb3.step(np.zeros((2, 3))) for _ in range(2)][-1][3][0]
    assert (info["episode"]["r"], info["TimeLimit.truncated"]) == (14, True)
    assert info["terminal_observation"]["tool_position"][2] > start[2] + 0.05
    assert sb3.env_is_wrapped(TransformReward) == [True, True]


def test_the_wrapper_paints_any_simulator_and_leaves_it_as_it_was(translator):
    state = translator.rig.states(
        objects=np.array([[[0.4 + k / 20, k / 10 - 0.2, 0] for k in range(5)]])
    )

    class Foreign(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(0, 255, (60, 80, 3))
        action_space = gymnasium.spaces.Discrete(1)
        rig = translator.rig

        def reset(self, **_):
            return np.zeros((60, 80, 3), np.float32), {}

        def current_state(self):
            return state

    env = TranslateObservation(Foreign(), translator)
    np.testing.assert_array_equal(env.reset()[0], translator.camera((80, 60))(state)[0])
    assert vars(env.unwrapped) == {}


def test_the_wrapper_translates_a_scene_that_another_wrapper_changed(translator):
    plain = CellEnv("reach", translator.rig, image_size=(80, 60))
    mirrored = TransformObservation(plain, lambda o: o | {"image": o["image"][:, ::-1]}, None)
    photo = TranslateObservation(mirrored, translator).reset(seed=0)[0]["image"]
    np.testing.assert_array_equal(photo, translator.translate(plain.image()[:, ::-1]))
