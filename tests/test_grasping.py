"""Pick-and-place and push: their physics, experts, observations and shipped policies."""

import pickle

import gymnasium
import numpy as np
import pytest
import trimesh
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as check_sb3_env

import sim2real_env
from harness.cells import GRASP, panda_cell
from sim2real_env import Sim2RealError
from sim2real_env.envs import CellEnv
from sim2real_env.formats.upgrades import policy_from_2
from sim2real_env.sim.world import World

TASKS = ["pick-place", "push"]
CUBE = {"objects": {"cube": (0.45, 0, 0)}, "target": "cube", "place": (0.55, 0.1)}


@pytest.fixture(scope="module")
def cell():
    return sim2real_env.load_rig(GRASP / "rig.yaml")


@pytest.fixture(scope="module")
def env(cell):
    return CellEnv("pick-place", cell, observation="state")


def played(env, act, steps=100, **reset):
    """Each step's observation, reward and info, until the episode ends."""
    observation, steps_taken = env.reset(**reset)[0], []
    for _ in range(steps):
        observation, reward, terminated, _, info = env.step(act(observation))
        steps_taken.append((observation, reward, info))
        if terminated:
            break
    return steps_taken


def by_expert(env, steps=100, **reset):
    return played(env, lambda _: env.unwrapped.expert_action(), steps, **reset)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("robot", ["xarm7", "panda"])
def test_the_expert_succeeds_and_doing_nothing_does_not(task, robot, cell, tmp_path):
    env = CellEnv(task, cell if robot == "xarm7" else panda_cell(tmp_path), observation="state")
    for seed in range(3):
        steps = by_expert(env, seed=seed, options={"target": seed})
        assert steps[-1][2]["is_success"]
        assert sum(reward for _, reward, _ in steps) > 1.2
    idle = played(env, lambda _: np.zeros(5), 10, seed=0)
    assert not any(info["is_success"] for *_, info in idle)
    assert idle[-1][0]["opening"] == 1


@pytest.mark.parametrize("mode", ["tool_pose", "joint_displacement", "joint_position"])
def test_the_expert_grasps_in_any_action_mode(cell, mode):
    env = CellEnv("pick-place", cell, observation="state", action_mode=mode)
    assert by_expert(env, seed=0, options=CUBE)[-1][2]["is_success"]


def test_an_arm_without_a_gripper_pushes_and_cannot_pick(write_rig):
    path = write_rig(
        "robot: {tool: {cylinder: [0.01, 0.12], xyz: [0, 0, 0.06]}}\n"
        "objects: {box: {box: [0.06, 0.06, 0.06]}}"
    )
    env = CellEnv("push", path, observation="state")
    assert env.action_space.shape == (4,)
    assert by_expert(env, seed=0)[-1][2]["is_success"]
    with pytest.raises(Sim2RealError, match="needs a gripper"):
        CellEnv("pick-place", path)


@pytest.mark.parametrize(
    ("physics", "lifts"),
    [
        ({"mass": 30}, True),
        ({"friction": 0.1, "mass": 30}, False),
        ({"mass": 100, "grip": 0.3}, False),
    ],
)
def test_only_friction_holds_a_grasp(env, physics, lifts):
    steps = by_expert(env, 20, options=CUBE | {"physics": physics})
    assert any(observation["gripping"] for observation, *_ in steps)
    assert (max(observation["objects"][2] for observation, *_ in steps) > 0.04) == lifts


def test_zeros_keep_a_grasp_and_holding_is_not_success(env):
    env.reset(options=CUBE | {"physics": "nominal"})
    while env.step(env.expert_action())[4]["distance"] > 0.055 or env.expert_action()[4] < 0:
        pass
    before = env.current_state()
    for _ in range(15):
        observation, *_, info = env.step(np.array([0, 0, 0, 0, 0.3]))
    assert observation["gripping"] == 1
    assert observation["joints"] == pytest.approx(before.joints[0], abs=1e-3)
    assert not info["is_success"]
    assert env.current_state().positions == pytest.approx(before.positions, abs=0.001, nan_ok=True)
    assert before.positions[0, 0] == pytest.approx([0.55, 0.1, 0], abs=0.01)
    assert env.step(np.array([0, 0, 0, 0, 1]))[4]["is_success"]


def test_a_state_saved_in_mid_grasp_replays_exactly(env, cell):
    assert by_expert(env, 16, seed=3)[-1][0]["gripping"]
    other = CellEnv("pick-place", cell, observation="state")
    other.set_state(pickle.loads(pickle.dumps(env.get_state())))
    for _ in range(5):
        ours, theirs = (each.step(each.expert_action())[0]["objects"] for each in (env, other))
        assert np.array_equal(ours, theirs)


def test_a_seed_replays_exactly_whatever_came_before(tmp_path):
    env = CellEnv("push", panda_cell(tmp_path), observation="state")
    first, _, again = (by_expert(env, 20, seed=seed)[-1][0]["objects"] for seed in (60, 59, 60))
    assert np.array_equal(first, again)


def test_a_carried_cube_does_not_roll_out_of_the_pads(env):
    steps = by_expert(env, seed=48)
    assert max(np.abs(observation["objects"][[5, 8]]).max() for observation, *_ in steps) < 0.1


def test_episodes_vary_the_controller_and_a_late_arm_does_not_overshoot(env):
    def rises_m(seed, **options):
        up = iter([1, 0, 0, 0])
        start = env.reset(seed=seed)[0]["tool_position"][2]
        steps = played(env, lambda _: [0, 0, next(up), 0, 0], 4, seed=seed, options=options)
        return [observation["tool_position"][2] - start for observation, *_ in steps]

    assert rises_m(0, physics="nominal") == pytest.approx([0.03] * 4, abs=0.001)
    assert rises_m(0, physics={"gain": 0.5})[0] == pytest.approx(0.015, abs=0.001)
    assert rises_m(0, physics={"latency_s": 0.1})[:2] == pytest.approx([0, 0.03], abs=0.001)
    varied = np.array([rises_m(seed) for seed in range(6)])
    assert np.ptp(varied[:, 0]) > 0.003
    assert varied.max() < 0.031


def test_a_bowl_has_an_inside(write_rig, tmp_path):
    profile = [[0, 0], [0.05, 0], [0.07, 0.05], [0.064, 0.05], [0.046, 0.006], [0, 0.006]]
    trimesh.creation.revolve(profile, sections=16).export(tmp_path / "bowl.stl")
    rig = sim2real_env.load_rig(
        write_rig("objects: {bowl: {mesh: bowl.stl}, die: {box: [0.03, 0.03, 0.03]}}")
    )
    world, state = World(rig), rig.states(objects=[[[0.5, 0, 0], [0.5, 0, 0]]])
    state.positions[0, 1, 2] = 0.06
    world.reset(state)
    for _ in range(12):
        world.drive(np.zeros(7))
    bowl, die = world.current_state().positions[0]
    assert bowl == pytest.approx([0.5, 0, 0], abs=0.004)
    assert 0.003 < die[2] < 0.014


def test_a_mug_has_a_handle(rig):
    mug = rig.objects[-1]
    world = World(rig)
    world.reset(rig.states(objects=[[*[[np.nan] * 3] * 4, [0.5, 0, 0]]]))
    surface = trimesh.Trimesh(mug.mesh.vertices, mug.mesh.faces)
    xs, z = np.linspace(0, mug.bounds[1, 0], 60), mug.centre[2]
    hits = [world.client.rayTest([0.5 + x, -0.2, z], [0.5 + x, 0.2, z])[0][0] >= 0 for x in xs]
    truth = surface.ray.intersects_any([[x, -0.2, z] for x in xs], [[0, 1, 0]] * len(xs))
    assert (~truth).sum() > 5
    assert (~truth & ~np.array(hits)).sum() >= 0.5 * (~truth).sum()


@pytest.mark.parametrize(
    ("env_id", "options"),
    [
        ("TritonXArmPickPlace-v0", {}),
        ("TritonXArmPush-v0", {"observation": "state"}),
        ("TritonXArmPickPlace-v0", {"observation": "goal"}),
        ("XArmPushUVL-v0", {"observation": "goal", "reward": "sparse"}),
    ],
)
def test_both_checkers_pass(env_id, options):
    env = gymnasium.make(env_id, **options).unwrapped
    check_env(env, skip_render_check=True)
    check_sb3_env(env, warn=False)


@pytest.mark.parametrize("reward", ["dense", "sparse"])
def test_compute_reward_gives_a_batch_the_rewards_of_its_steps(cell, reward):
    env = CellEnv("pick-place", cell, observation="goal", reward=reward)
    observations, rewards, infos = zip(*by_expert(env, seed=0), strict=True)
    achieved, desired = (
        np.array([each[f"{key}_goal"] for each in observations]) for key in ("achieved", "desired")
    )
    assert env.compute_reward(achieved, desired, np.array(infos)).tolist() == list(rewards)
    assert rewards[-1] > 0.9 > max(rewards[:-1])
    assert env.compute_reward(achieved, achieved, [{}] * len(infos)).tolist() == [1] * len(infos)
    assert not np.isin(desired[0, :2], observations[0]["observation"]).any()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"place": (2, 0)}, "in the object area"),
        ({"place": "here"}, "in the object area"),
        ({"physics": {"weight": 2}}, "latency_s"),
        ({"physics": {"gain": -1}}, "gain"),
        ({"opening": 850}, "0 .closed. to 1"),
    ],
)
def test_bad_options_are_refused(env, options, words):
    with pytest.raises(Sim2RealError, match=words):
        env.reset(options=options)


def test_an_object_too_wide_to_grasp_is_never_the_target(tmp_path):
    text = (GRASP / "rig.yaml").read_text().replace("[0.04, 0.04, 0.04]", "[0.1, 0.1, 0.04]")
    (tmp_path / "rig.yaml").write_text(text)
    env = CellEnv("pick-place", tmp_path / "rig.yaml", observation="state")
    assert not any(env.reset(seed=seed)[0]["target"][0] for seed in range(8))
    with pytest.raises(Sim2RealError, match="cube is too wide"):
        env.reset(options={"target": "cube"})


@pytest.mark.parametrize("task", TASKS)
def test_the_shipped_network_does_either_task_from_images(task):
    picker = sim2real_env.load_policy(sim2real_env.shipped("policies/pick-place.safetensors"))
    policy, memory = sim2real_env.Policy(task, picker.estimator, picker.record), None
    env = sim2real_env.envs.TranslatedEnv(task)

    def act(observation):
        nonlocal memory
        action, memory = policy.predict(observation, memory)
        return action

    assert played(env, act, seed=4)[-1][2]["is_success"]


def test_a_users_old_task_of_a_shipped_name_does_not_get_the_shipped_expert():
    old = {"task": "push", "rig": {"parts": []}, "appearance": None}
    assert policy_from_2(old)["task"] == "own-push"
