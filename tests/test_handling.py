"""`deploy` with a hand that acts on simulated objects, judged by the physics."""

import gymnasium
import numpy as np
import pytest

import sim2real_env
from harness.cells import GRASP, with_wrist
from harness.fake_gripper import OPEN_PULSES, TARGET
from harness.lockstep import LockstepCell, Oracle
from sim2real_env import Policy, Sim2RealError, deploy
from sim2real_env.control.modes import pointing_down
from sim2real_env.perception.multiview import MultiView
from sim2real_env.real.handling import Handling
from tests.test_multiview import LAYOUT as SEEN
from tests.test_multiview import Told, three  # noqa: F401

LAYOUT = np.array([[0.55, -0.16, 0], [0.45, 0, 0], [0.38, 0.17, 1]])
PLACE, CAN = [0.45, 0.1], 1


@pytest.fixture(scope="module")
def rig():
    return sim2real_env.load_rig(GRASP / "rig.yaml")


@pytest.fixture
def oracle(rig):
    return Oracle(rig)


@pytest.fixture
def cell(rig):
    with LockstepCell(rig) as running:
        running.place(rig.home, rig.states(objects=LAYOUT[None]).object_poses[0])
        yield running


def run_task(cell, oracle, on_step=None, task="pick-place", camera=None):
    policy, options = Policy(task, oracle, {}), {"target": "can", "place": PLACE, "seconds": 40}
    return deploy(policy, camera or oracle.film, arm=cell.address, on_step=on_step, **options)


def finger_commands(cell):
    return [value / OPEN_PULSES for register, value in cell.gripper.writes if register == TARGET]


def can_at(cell):
    return cell.truth().positions[0, CAN]


def put_can(cell, x):
    poses = cell.truth().object_poses[0].copy()
    poses[CAN] = np.eye(4)
    poses[CAN, 0, 3] = x
    cell.move_objects(poses)


def tool_height(rig, cell):
    return rig.arm.tool_pose(cell.joints)[2, 3]


def assert_done(rig, cell, run):
    assert run.done
    assert np.linalg.norm(can_at(cell) - [*PLACE, 0]) < 0.015
    assert tool_height(rig, cell) >= rig.hover_m
    assert cell.contacts
    assert not {"cube", "brick", "table"} & set().union(*cell.contacts)


def test_a_push_ends_by_itself_with_the_hand_raised(rig, cell, oracle):
    run = run_task(cell, oracle, task="push")
    assert_done(rig, cell, run)
    assert (run.mishaps, finger_commands(cell)) == ([], [0])


def test_a_drop_is_noticed_and_the_object_fetched_again(rig, cell, oracle):
    def snatch(run):
        if can_at(cell)[2] > 0.04 and not run.mishaps and len(finger_commands(cell)) == 2:
            put_can(cell, 0.54)

    run = run_task(cell, oracle, snatch)
    assert run.mishaps == ["can was dropped"]
    assert_done(rig, cell, run)


def test_three_missed_grasps_end_the_run(rig, cell, oracle):
    ghost = cell.truth()
    put_can(cell, 0.9)

    def mistaken(state):
        return oracle.film(rig.states(state.joints, ghost.object_poses, state.openings))

    run = run_task(cell, oracle, camera=mistaken)
    assert (run.mishaps, run.gave_up, run.done) == (["the grasp missed can"] * 3, True, False)
    assert not cell.contacts
    assert tool_height(rig, cell) >= rig.hover_m


def test_a_blackout_holds_the_arm_and_the_object_and_both_go_on(rig, cell, oracle):
    dark, heights = [], []

    def camera(state):
        if state.positions[0, CAN, 2] > 0.02 and len(dark) < 8:
            dark.append(len(finger_commands(cell)))
            heights.append(can_at(cell)[2])
            return oracle.backdrop * 0
        return oracle.film(state)

    run = run_task(cell, oracle, camera=camera)
    assert run.holds == {"the picture is black or blank": 8}
    assert len(set(dark)) == 1
    assert np.ptp(heights[1:]) < 0.002
    assert_done(rig, cell, run)
    assert (run.mishaps, finger_commands(cell)) == ([], [1, 0, 1])


def test_a_reckless_agent_cannot_drop_what_it_holds(cell, oracle):
    policy = Policy("pick-place", oracle, {})
    with gymnasium.make(
        "RealXArmPickPlace-v0", policy=policy, camera=oracle.film, arm=cell.address
    ) as env:
        assert env.reset(options={"target": "can", "place": PLACE})[0] in env.observation_space
        while can_at(cell)[2] < 0.04:
            observation = env.step(env.unwrapped.expert_action())[0]
        assert observation["gripping"] == 1
        assert env.step(np.eye(5)[4])[4]["held"] == "opening the fingers would drop can"
    assert finger_commands(cell) == [1, 0]


def test_without_an_arm_a_simulated_one_rehearses_on_simulated_objects(cell, oracle):
    policy = Policy("pick-place", oracle, {})
    run = deploy(policy, oracle.film, target="can", place=PLACE, seconds=40)
    assert run.done
    assert not finger_commands(cell)
    with pytest.raises(Sim2RealError, match="give place"):
        deploy(policy, oracle.film, arm=cell.address, target="can")


def test_any_camera_that_is_stale_holds_the_arm_and_a_lost_one_stops_it(rig, cell):
    oracle, works = Oracle(with_wrist(rig)), [True]
    cameras = {
        "wrist": lambda _: oracle.backdrop[::2, ::2] if works else None,
        rig.camera_name: oracle.film,
    }
    with sim2real_env.RealCellEnv(Policy("push", oracle, {}), cameras, cell.address) as env:
        observation = env.reset(options={"target": "can", "place": PLACE})[0]
        assert observation["image_wrist"].shape == observation["image"].shape
        assert env.render().shape == (240, 640, 3)
        assert not env.step(np.eye(5)[0])[4]["held"]
        works.clear()
        holds = [env.step(np.eye(5)[0])[4]["held"] for _ in range(4)]
        assert holds[-1] == "the frame is stale, at the camera 'wrist'"
        with pytest.raises(Sim2RealError, match=r"Lost camera \(wrist\)"):
            [env.step(np.eye(5)[0]) for _ in range(9)]


def pushing(rig, xs):
    """A `Handling` whose closed fingers have gone through these x, at the cube's height."""
    handling, poses = Handling(rig), rig.states(objects=LAYOUT[None] + [0, 0.16, 0]).object_poses
    handling.touchable, points = [0], np.array([[x, 0, 0.022] for x in xs])
    for joints in rig.arm.inverse_kinematics(points, rig.home, 30, pointing_down(0 * points[:, 0])):
        now = rig.states(joints[None], poses, np.zeros(1))
        poses = handling.follow(now, False, False)[None]
    return handling, poses[0]


def test_a_pushed_object_is_seen_late_and_must_be_seen_at_all(rig):
    earlier = pushing(rig, [0.49, 0.51, 0.53])[1]
    handling, poses = pushing(rig, [0.49, 0.51, 0.53, 0.545, 0.56])
    assert poses[0, 0, 3] - earlier[0, 0, 3] == pytest.approx(0.03, abs=0.001)
    assert handling.is_astray(0)
    for frame in (earlier, poses):
        np.testing.assert_allclose(handling.brought_up_to_date(frame), poses, atol=0.001)
    assert not handling.is_astray(0)


def test_a_policy_deploys_through_a_side_camera_when_the_first_cannot_see(three):  # noqa: F811
    views = MultiView(Told(three), {"side": Told(three.through("side"))})
    rig, wrist = three.rig, three.through("wrist").camera()
    views.first.told = views.fixed["side"].told = rig.states()

    def side(state):
        views.fixed["side"].told = state
        return views.fixed["side"].paint(state)[0]

    cameras = {"camera": lambda state: views.first.paint(state)[0], "side": side}
    policy, objects = Policy("reach", views, {}), rig.states(objects=SEEN[None]).object_poses[0]
    with LockstepCell(rig) as cell:
        cell.place(rig.home, objects)
        with pytest.raises(Sim2RealError, match="'wrist' has no source"):
            deploy(policy, cameras, arm=cell.address, target="can")
        cameras["wrist"] = lambda state: wrist(state)[0]
        run = deploy(policy, cameras, arm=cell.address, target="can", seconds=0.3)
    assert not run.holds
    assert cell.moves
