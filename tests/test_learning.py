"""End-to-end agents and encoders: what they learn, their files, and what they refuse."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from typer.testing import CliRunner

import sim2real_env
from harness.cells import REACH
from harness.events import read_events
from sim2real_env import Sim2RealError, training
from sim2real_env.cli import app
from sim2real_env.learning.keypoints import LabelledKeypoints
from sim2real_env.learning.labels import Labeller
from sim2real_env.learning.networks import ActionHead
from sim2real_env.rig.camera import Mount
from sim2real_env.rig.sampling import sample_objects
from sim2real_env.rig.states import upright_poses


class Lamps(gymnasium.Env):
    """One camera says which way to go, and the other whether to grip. It has no labels."""

    picture = spaces.Box(0, 255, (32, 32, 3), np.uint8)
    observation_space = spaces.Dict(front=picture, side=picture, cheat=spaces.Box(-1, 1, (2,)))
    action_space = spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        column, grip = self.np_random.integers(24), self.np_random.integers(2)
        self.answer = np.array([column / 12 - 1, 2 * grip - 1], np.float32)
        front, side = np.zeros((2, 32, 32, 3), np.uint8)
        front[12:20, column : column + 8], side[..., grip] = 255, 255
        self.shown = {"front": front, "side": side, "cheat": self.answer}
        return self.shown, {}

    def step(self, action):
        close = abs(action[0] - self.answer[0]) < 0.3 and action[1] == self.answer[1]
        return self.shown, 0.0, True, False, {"is_success": close}


gymnasium.register("Lamps-v0", Lamps)


def answer(env):
    return env.unwrapped.answer


@pytest.fixture(scope="module")
def lamps(tmp_path_factory):
    path = tmp_path_factory.mktemp("lamps") / "agent"
    return sim2real_env.clone_env(Lamps, answer, path, keys=["front", "side"], steps=90), path


def test_an_agent_learns_from_two_cameras_and_the_actions_alone(lamps):
    agent, loaded = lamps[0], sim2real_env.load_agent(lamps[1])
    assert loaded.record["success_rate"] >= 0.9
    rows = [Lamps().reset(seed=seed)[0] for seed in range(4)]
    batch = {key: np.stack([row[key] for row in rows]) for key in ("front", "side")}
    actions = agent.predict(batch)[0]
    assert np.array_equal(loaded.predict(batch)[0], actions)
    assert loaded.predict(rows[1])[0] == pytest.approx(actions[1], abs=0.03)
    first = {key: images.transpose(0, 3, 1, 2) for key, images in batch.items()}
    assert np.array_equal(loaded.predict(first)[0], actions)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda seen: {"front": seen["front"]}, "with front, side"),
        (lambda seen: seen | {"side": seen["side"][:16]}, "32×32 uint8"),
        (lambda seen: seen | {"side": seen["side"] / 255}, "32×32 uint8"),
    ],
)
def test_an_agent_refuses_another_observation(lamps, change, message):
    with pytest.raises(Sim2RealError, match=message):
        lamps[0].predict(change(Lamps().reset()[0]))


def test_cloning_carries_on_after_a_kill(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "SAVE_EVERY_S", 0)
    calls = iter(range(64 + 32))

    def dies(env):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return answer(env)

    settings = {"out": tmp_path / "agent", "steps": 6, "episodes": 0}
    with pytest.raises(KeyboardInterrupt):
        sim2real_env.clone_env(Lamps, dies, **settings)
    sim2real_env.clone_env(Lamps, answer, logdir=tmp_path / "logs", **settings)
    assert [each.step for each in read_events(tmp_path / "logs").Scalars("cloning/action")] == [
        5,
        6,
    ]
    with pytest.raises(Sim2RealError, match="--overwrite"):
        sim2real_env.clone_env(Lamps, answer, **settings)


def test_the_head_keeps_classes_whole_and_learns_a_position_as_a_step():
    rng = np.random.default_rng(0)
    joint, step = rng.normal(size=(2, 200))
    actions = np.column_stack([joint + 0.01 * step, step, rng.choice([-1, 1], 200)])
    head, vectors = ActionHead(1, 1, 3), torch.tensor(joint[:, None]).float()
    head.calibrate(vectors, torch.tensor(actions).float(), np.outer([-9, 9], np.ones(3)))
    assert head.scale[:2].tolist() == pytest.approx([0.01, 1], rel=0.2)
    acted = head.act(vectors).detach().numpy()
    assert acted[:, 0] == pytest.approx(joint, abs=0.01)
    assert set(acted[:, 2]) <= {-1, 1}


def test_a_keypoint_at_its_labelled_pixel_is_at_its_true_place(rig):
    """Even when a fifth of the objects are being carried."""
    labeller = Labeller(rig, "objects", {"image": (rig.camera_name, (128, 128))})
    states = rig.states(objects=sample_objects(rig, 100, np.random.default_rng(0)))
    states.object_poses[80:, :, 2, 3] += 0.15
    labels, network = labeller(states)["image"], LabelledKeypoints(5, (128, 96), 0, 0)
    network.calibrate(labeller.cameras["image"], labels)
    rays = network._rays_through(torch.from_numpy(labels[:80, :, :2]))
    found = network.origin + rays / (rays * network.planes).sum(2, keepdim=True)
    truth = labeller.anchors.points(rig.body_poses(states[:80]))
    assert np.abs(found.numpy() - truth).max() < 0.002


@pytest.mark.parametrize(
    ("name", "look"), [("reach", "translated"), ("RealXArmReach-v0", "randomised")]
)
def test_the_command_clones_a_task_in_simulation(name, look, tmp_path):
    out = tmp_path / "agent"
    words = f"clone {name} --look {look} --steps 2 --episodes 0 --image-size 32"
    CliRunner().invoke(
        app, [*words.split(), "--out", out, "--logdir", tmp_path], catch_exceptions=False
    )
    agent = sim2real_env.load_agent(out)
    layout = agent.network.encoder.layout
    assert (agent.cell.task, agent.cell.look) == ("reach", look)
    assert (layout.selectors, layout.positions) == (("target",), ("tool_position",))
    assert read_events(tmp_path).Tags()["images"] == ["cloning/preview"]
    env = gymnasium.make("TritonXArmReach-v0", image_size=32)
    observation = env.reset(seed=0)[0]
    assert agent.predict(observation)[0] in env.action_space
    with pytest.raises(Sim2RealError, match="7 finite numbers"):
        agent.predict(observation | {"joints": np.full(7, np.nan)})


def test_an_id_keeps_its_own_options():
    spec = gymnasium.spec("TritonXArmPose-v0")
    options = {"action_mode": "joint_position", "control_hz": 20, "image_size": (48, 32)}
    gymnasium.register(
        "Mine-v0",
        spec.entry_point,
        vector_entry_point=spec.vector_entry_point,
        kwargs=spec.kwargs | options,
    )
    agent = sim2real_env.clone("Mine-v0", steps=1, episodes=0)
    del gymnasium.registry["Mine-v0"]
    assert agent.env_options("pose", agent.cell.rig) == options


def test_an_agent_of_two_cameras_suits_a_cell_that_has_both(rig):
    side = replace(rig.camera, camera_to_base=np.eye(4))
    both = replace(rig, cameras=rig.cameras | {"side": rig.camera})
    layout = SimpleNamespace(images={"image": (32, 32), "image_side": (32, 32)})
    network = SimpleNamespace(encoder=SimpleNamespace(layout=layout))
    cell = SimpleNamespace(task="reach", rig=both, action_mode="tool_pose", control_hz=10)
    agent = SimpleNamespace(network=network, cell=cell)
    options = partial(sim2real_env.Agent.env_options, agent, "reach")
    assert options(both, ["camera", "side"])["image_size"] == (32, 32)
    with pytest.raises(Sim2RealError, match="reads image_side"):
        options(both, ["camera"])
    with pytest.raises(Sim2RealError, match="another rig"):
        options(replace(rig, cameras=rig.cameras | {"side": side}), ["camera", "side"])


def test_a_wrist_cameras_keypoints_follow_its_link(rig):
    wrist = len(rig.links) - 1
    at_home = rig.poses(rig.states())[0, wrist]
    mount = Mount(wrist, np.linalg.inv(at_home) @ rig.camera.camera_to_base)
    rig = rig.with_camera(replace(rig.camera, mount=mount))
    states = rig.states(objects=sample_objects(rig, 1, np.random.default_rng(0)))
    labeller = Labeller(rig, "objects", {"image": (rig.camera_name, (128, 128))})
    before = labeller(states)["image"]
    states.joints[0, 0] += 0.3
    states.object_poses[:] = upright_poses(np.array([0, 0, 0.3])) @ states.object_poses
    assert labeller(states)["image"] == pytest.approx(before, abs=1e-3)


def test_deploy_lets_the_agent_act_and_refuses_another_cells(reacher, imitator, lamps):
    agent = sim2real_env.clone("reach", steps=1, episodes=0, image_size=32)
    agent.network.actor.bounds[:] = torch.tensor([0, 0, 1])  # straight up, unlike the expert
    photo, arm = REACH / "val/000.jpg", reacher.rig.arm
    start = arm.tool_pose(reacher.rig.home)[:3, 3]

    def moved(run):
        return arm.tool_pose(run.joints)[:3, 3] - start

    run = sim2real_env.deploy(
        reacher, photo, agent=agent, seconds=20, on_step=lambda run: moved(run)[2] > 0.02
    )
    assert moved(run) == pytest.approx([0, 0, 0.03], abs=0.012)
    with pytest.raises(Sim2RealError, match="cloned for reach"):
        sim2real_env.deploy(imitator, photo, agent=agent)
    with pytest.raises(Sim2RealError, match="another environment"):
        sim2real_env.deploy(reacher, photo, agent=lamps[1])
    two_eyed = sim2real_env.Agent(lamps[0].network, {}, agent.cell)
    with pytest.raises(Sim2RealError, match="reads front, and the policy's cameras give image"):
        sim2real_env.deploy(reacher, photo, agent=two_eyed)
    agent.cell = replace(agent.cell, rig=agent.cell.rig.with_camera(imitator.rig.camera))
    with pytest.raises(Sim2RealError, match=r"The agent .*camera"):
        sim2real_env.deploy(reacher, photo, agent=agent)


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ("fetch", {}, "neither a task"),
        ("reach", {"steps": 0}, "from 1 up"),
        ("reach", {"look": "shiny"}, "randomised or plain"),
        ("CartPole-v1", {}, "flat Box"),
        ("Pendulum-v1", {}, "must be a Dict"),
        ("Lamps-v0", {}, "no expert_action"),
        ("Lamps-v0", {"expert": lambda env: [0]}, "2 finite numbers"),
        ("Lamps-v0", {"keys": ["cheat"]}, "no .* image"),
        ("Lamps-v0", {"keys": ["back"]}, "no 'back'"),
        ("Lamps-v0", {"rig": REACH / "rig.yaml"}, "is for a task"),
    ],
)
def test_cloning_refuses(env, options, message):
    with pytest.raises(Sim2RealError, match=message):
        sim2real_env.clone(env, **options)


def test_an_encoder_stands_between_the_environment_and_stable_baselines(tmp_path):
    options = {"image_size": 32, "max_episode_steps": 1}
    sim2real_env.train_encoder(
        lambda: gymnasium.make("TritonXArmReach-v0", **options), tmp_path / "encoder", steps=1
    )
    encoder = sim2real_env.load_encoder(tmp_path / "encoder")
    envs = sim2real_env.make_sb3_vec("TritonXArmReach-v0", 2, seed=0, **options)
    envs = sim2real_env.VecEncode(envs, encoder)
    first = envs.reset()
    second, _, _, infos = envs.step(np.zeros((2, 3)))
    assert first[0] in envs.observation_space
    assert infos[0]["terminal_observation"] == pytest.approx(first[0], abs=0.05)
    assert second[0] != pytest.approx(first[0], abs=0.05)
    with pytest.raises(Sim2RealError, match="where a cloned agent is needed"):
        sim2real_env.load_agent(tmp_path / "encoder")
