import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode
from stable_baselines3.common import env_checker
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv

import sim2real_env
from harness.cells import POSE, REACH
from sim2real_env import Sim2RealError, TranslateObservation

TRANSLATED = ["TritonXArmReach-v0", "TritonXArmPose-v0"]


def rollout(env, seed, act, steps=50):
    history = [env.reset(seed=seed)]
    while len(history) <= steps and not any(history[-1][2:4]):
        history.append(env.step(act(history[-1][0])))
    return history


def knock(env):
    """Go over the target, then down onto it."""
    cell = env.unwrapped

    def act(observation):
        target = cell.current_state().positions[0, observation["target"].argmax()]
        across = (target - observation["tool_position"])[:2] / 0.03 + 0.3
        return np.append(across.clip(-1, 1), -0.5)

    return act


def test_importing_loads_neither_torch_nor_opengl_and_making_prints_nothing():
    script = (
        "import sys, sim2real_env, gymnasium;"
        "assert not {'torch', 'moderngl', 'pybullet'} & set(sys.modules);"
        "gymnasium.make('TritonXArmReach-v0').reset(); assert 'torch' not in sys.modules"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
@pytest.mark.parametrize("name", TRANSLATED)
def test_both_checkers_pass(name):
    with gymnasium.make(name, render_mode="rgb_array") as env:
        assert env.observation_space["image"] == gymnasium.spaces.Box(
            0, 255, (128, 128, 3), np.uint8
        )
        check_env(env, skip_render_check=True)
        check_env(env.unwrapped, skip_render_check=True)
        env_checker.check_env(env)
        assert env.render().shape == (240, 320, 3)


@pytest.mark.parametrize("name", TRANSLATED)
@pytest.mark.parametrize("reward", ["dense", "sparse"])
def test_the_expert_succeeds(name, reward):
    with gymnasium.make(name, reward=reward, image_size=32) as env:
        for seed in range(15):
            history = rollout(env, seed, lambda _: env.unwrapped.expert_action())
            rewards = [step[1] for step in history[1:]]
            assert history[-1][4]["is_success"]
            assert min(rewards) > 0 if reward == "dense" else sum(rewards) == rewards[-1] == 1


def test_an_action_moves_the_tool_three_centimetres_and_zeros_hold_it():
    with gymnasium.make("XArmReachUVL-v0", image_size=32) as env:
        start = env.reset(seed=0)[0]["tool_position"]
        moved = env.step(np.array([1, -0.5, 0]))[0]["tool_position"]
        np.testing.assert_allclose(moved - start, [0.03, -0.015, 0], atol=1.5e-3)
        for _ in range(45):
            held = env.step(np.zeros(3))[0]["tool_position"]
        np.testing.assert_allclose(held, moved, atol=5e-4)
        with pytest.raises(Sim2RealError, match="finite"):
            env.step(np.array([np.nan, 0, 0]))


def test_knocking_an_object_fails_and_replays_exactly_whatever_came_before():
    with (
        gymnasium.make(TRANSLATED[0], tolerance=0) as used,
        gymnasium.make(TRANSLATED[0], tolerance=0) as new,
    ):
        knocks = [rollout(used, seed, knock(used))[-1][4]["knocked"] for seed in range(6)]
        assert sum(knocks) >= 4
        seed = knocks.index(True)
        assert data_equivalence(
            rollout(used, seed, knock(used)), rollout(new, seed, knock(new)), exact=True
        )


def test_the_pose_image_shows_the_demonstrator_and_not_the_arm():
    with gymnasium.make(TRANSLATED[1]) as env:
        first, second = env.reset(seed=0)[0], env.step(np.ones(7))[0]
        np.testing.assert_array_equal(first["image"], second["image"])
        np.testing.assert_allclose(second["joints"] - first["joints"], 0.1, atol=2e-3)


def test_wrapping_the_plain_environment_by_hand_gives_the_same():
    by_hand = TranslateObservation(
        gymnasium.make("XArmReachUVL-v0"), REACH / "translator.safetensors"
    )
    made = gymnasium.make(TRANSLATED[0], rig=REACH / "rig.yaml")
    assert data_equivalence(by_hand.reset(seed=1), made.reset(seed=1), exact=True)


def test_the_wrapper_fits_any_environment_that_yields_uvl(translator):
    scene = sim2real_env.Renderer(translator.rig, (160, 120)).scenes(
        state := translator.rig.states()
    )[0]

    class Foreign(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(0, 255, scene.shape)
        action_space = gymnasium.spaces.Discrete(1)

        def reset(self, **_):
            return scene, {}

    photo = TranslateObservation(Foreign(), translator).reset()[0]
    gap = np.abs(photo.astype(int) - translator.camera((160, 120))(state)[0])
    assert gap[scene[..., 2] > 0].mean() < 25
    with pytest.raises(Sim2RealError, match="UVL"):
        TranslateObservation(gymnasium.make("CartPole-v1"), translator)


def test_a_translator_for_another_rig_is_refused():
    with pytest.raises(Sim2RealError, match=r"pose differs.*the objects are"):
        gymnasium.make(
            TRANSLATED[0], rig=REACH / "rig.yaml", translator=POSE / "translator.safetensors"
        )


@pytest.mark.parametrize("name", TRANSLATED)
@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_the_native_vector_environment_follows_gymnasiums_own(name, mode):
    options = {"image_size": 48, "max_episode_steps": 9}
    native = gymnasium.make_vec(name, 3, autoreset_mode=mode, **options)
    theirs = gymnasium.make_vec(name, 3, "sync", {"autoreset_mode": mode}, **options)
    native.reset(seed=5), theirs.reset(seed=5)
    for _ in range(25):
        actions = native.expert_action()
        ours, expected = native.step(actions), theirs.step(actions)
        assert np.abs(ours[0]["image"].astype(int) - expected[0]["image"]).mean() < 0.5
        np.testing.assert_allclose(ours[0]["joints"], expected[0]["joints"], atol=2e-3)
        np.testing.assert_allclose(ours[1:4], expected[1:4], atol=2e-3)
        assert ours[4].keys() == expected[4].keys()
    native.close(), theirs.close()


def test_the_sb3_vector_environment_reports_ends_as_sb3_expects():
    envs = sim2real_env.make_sb3_vec(TRANSLATED[0], 2, seed=0, image_size=48, max_episode_steps=3)
    envs.reset()
    for _ in range(3):
        observations, _, dones, infos = envs.step(np.ones((2, 3)))
    assert dones.all()
    assert infos[0]["TimeLimit.truncated"]
    assert (infos[0]["episode"]["l"], infos[0]["is_success"]) == (3, False)
    assert (
        infos[0]["terminal_observation"]["tool_position"][2]
        > observations["tool_position"][0, 2] + 0.05
    )
    envs.close()


def test_workers_match_the_parent_even_when_forked_after_it_has_rendered():
    expected = gymnasium.make(TRANSLATED[0]).reset(seed=1)[0]["image"]
    if sim2real_env.render.context.is_software():
        forked = gymnasium.make_vec(TRANSLATED[0], 2, "async", {"context": "fork"})
        forked.reset_async(seed=0)
        np.testing.assert_array_equal(forked.reset_wait(60)[0]["image"][1], expected)
        forked.close()
    spawned = make_vec_env(f"sim2real_env:{TRANSLATED[0]}", 2, seed=0, vec_env_cls=SubprocVecEnv)
    np.testing.assert_array_equal(spawned.reset()["image"][1], expected)
    spawned.close()


def test_helpers_paint_the_same_frames_and_losing_one_loses_nothing():
    alone, helped = (gymnasium.make_vec(TRANSLATED[0], 8, helpers=n) for n in (0, 1))
    assert data_equivalence(alone.reset(seed=2), helped.reset(seed=2), exact=True)
    (helper,) = helped._view._images["camera"].camera._helpers
    for step in range(6):
        if step == 4:
            helper.kill()
        actions = alone.expert_action()
        assert data_equivalence(alone.step(actions), helped.step(actions), exact=True)
    again = gymnasium.make_vec(TRANSLATED[0], 8, helpers=1)
    again.reset()
    (helper,) = again._view._images["camera"].camera._helpers
    again.close()
    assert helper.poll() is not None


def test_a_closed_environment_cannot_drive_the_next_ones_physics():
    closed = gymnasium.make("XArmReachUVL-v0", image_size=32)
    closed.close()
    with gymnasium.make("XArmReachUVL-v0"), pytest.raises(Sim2RealError, match="closed"):
        closed.reset()


@pytest.mark.parametrize(("limit", "steps"), [(-1, 0), (None, 1)])
def test_the_vector_environment_reads_a_step_limit_as_make_does(limit, steps):
    options = {"max_episode_steps": limit, "disable_env_checker": True, "image_size": 16}
    envs = gymnasium.make_vec(TRANSLATED[1], 1, **options)
    envs.reset(seed=0)
    assert sum(envs.step(np.zeros((1, 7)))[3][0] for _ in range(55)) == steps


def test_the_sb3_vector_environment_answers_for_single_environments():
    envs = sim2real_env.make_sb3_vec(TRANSLATED[0], 2, seed=0, image_size=48)
    envs.reset()
    assert envs.get_attr("action_space")[0].shape == envs.env_method("expert_action")[1].shape
    assert envs.unwrapped.metadata["render_fps"] == 10
    envs.set_attr("tolerance", 1, indices=[1])
    assert envs.get_attr("tolerance") == [0.02, 1]
    ((observation, _),) = envs.env_method("reset", options={"target": "mug"}, indices=[0])
    assert (observation["target"].argmax(), observation["image"].shape) == (4, (48, 48, 3))
    observations, _, dones, _ = envs.step(np.zeros((2, 3)))
    assert (observations["target"][0].argmax(), dones.tolist()) == (4, [False, True])


@pytest.mark.parametrize("name", TRANSLATED)
def test_each_episode_has_its_own_light_which_shifts_no_layout_and_replays(name):
    varied, usual = (gymnasium.make(name, image_size=32, light=n) for n in ("varied", "usual"))

    def start(env, **given):
        return env.reset(**given)[0]["image"], env.unwrapped.current_state()

    (image, first), (plain, same) = start(varied, seed=3), start(usual, seed=3)
    assert first.lights.any()
    assert not same.lights.any()
    assert (image != plain).mean() > 0.3
    saved = pickle.loads(pickle.dumps(varied.unwrapped.get_state()))
    varied.step(varied.unwrapped.expert_action())
    np.testing.assert_array_equal(varied.unwrapped.current_state().lights, first.lights)
    (later, second), (_, same) = start(varied), start(usual)
    assert (second.lights != first.lights).all()
    np.testing.assert_array_equal(second.object_poses, same.object_poses)
    np.testing.assert_array_equal(second.joints, same.joints)
    np.testing.assert_array_equal(varied.unwrapped.set_state(saved)["image"], image)
    np.testing.assert_array_equal(start(pickle.loads(pickle.dumps(varied)))[0], later)
    np.testing.assert_array_equal(
        start(usual, seed=3, options={"light": first.lights[0]})[0], image
    )
    dimmed = start(varied, seed=3, options={"light": {"light_red": np.log(0.5)}})[0]
    gaps = np.abs(dimmed - plain * [0.5, 1, 1])
    assert gaps.mean() < 0.2
    assert gaps.max() <= 4  # a pixel on an outline is rounded several times
    for bad in ("evening", {"lamp": 1}, [0.1], None, {"light_red": np.nan}):
        with pytest.raises(Sim2RealError, match="option light"):
            varied.reset(options={"light": bad})
