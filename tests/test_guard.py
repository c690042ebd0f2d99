"""The guard and the real SDK, judged from the controller's side."""

import contextlib
import signal
import socket
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import fake_controller as fake
from harness.cells import POSE
from harness.fake_controller import FakeController
from sim2real_env import Sim2RealError, doctor, load_rig
from sim2real_env.real import xarm
from sim2real_env.real.guard import JOINT_SPEED, TOOL_SPEED, Guard, Limits
from sim2real_env.rig.envelope import Envelope


@pytest.fixture
def controller(rig):
    with FakeController(rig) as running:
        yield running


@pytest.fixture(scope="module")
def limits(rig):
    return Limits(rig, Envelope.above_objects(rig))


def assert_safe(rig, controller):
    """No command was too far, too fast, too low, or meant to clear a fault or go home."""
    assert not {fake.CLEAR_ERROR, fake.HOME} & set(controller.registers)
    for _, start, goal, speed in controller.moves:
        travel = np.abs(goal - start).max()
        tools = rig.arm.tool_pose(np.stack([start, goal]))[:, :3, 3]
        assert travel < 0.14
        assert speed <= JOINT_SPEED + 1e-6
        assert (
            travel < 0.02
            or np.linalg.norm(tools[1] - tools[0]) / (travel / speed) < 1.1 * TOOL_SPEED
        )
        assert tools[1, 2] > rig.hover_m - 0.016


@given(
    st.lists(st.floats(-0.5, 0.5) | st.sampled_from([np.nan, np.inf, 99.0]), min_size=7, max_size=7)
)
def test_whatever_passes_is_finite_within_limits_and_above_the_objects(rig, limits, offsets):
    goal = rig.home + offsets
    if limits.objection(rig.home, goal) is None:
        assert ((rig.arm.limits[:, 0] < goal) & (goal < rig.arm.limits[:, 1])).all()
        assert (
            rig.arm.tool_pose(np.linspace(rig.home, goal, 99))[:, 2, 3].min() > rig.hover_m - 0.016
        )


def test_each_obstacle_is_named_even_when_only_the_middle_of_the_path_meets_it(write_rig):
    ranges = [[-170, 170], [-110, 110], [-170, 170], [0, 200], [-170, 170], [-90, 170], [-170, 170]]
    rig = load_rig(
        write_rig(
            f"robot: {{joint_range_deg: {ranges}}}\nobjects: {{post: {{box: [0.05, 0.05, 0.4]}}}}"
        )
    )
    limits = Limits(rig, Envelope.within_joint_range(rig))
    left, right = np.radians([[110, 0, 0, 20, 0, 20, 0], [170, 0, 0, 20, 0, 20, 0]])
    between = rig.states(
        objects=rig.arm.tool_pose((left + right) / 2)[None, None, :3, 3]
    ).object_poses[0]
    assert limits.objection(left, right) is None
    assert "an object" in limits.objection(left, right, between)
    assert "where objects stand" in limits.objection(left, left * [-1, 1, 1, 1, 1, 1, 1])
    assert "the table" in limits.objection(left, np.radians([110, 60, 0, 60, 0, 0, 0]))
    assert "itself" in limits.objection(left, np.radians([110, -10, 0, 3, 0, 150, 0]))
    assert "joint 4 would leave its limits" in limits.objection(left, left - np.eye(7)[3])


def test_an_arm_that_starts_too_low_may_only_rise(rig, limits):
    low, lower, higher = rig.arm.inverse_kinematics(
        np.array([[0.45, 0, z] for z in (0.09, 0.08, 0.11)]), rig.home
    )
    assert limits.objection(low, higher) is None
    across = rig.arm.inverse_kinematics(np.array([0.45, 0.2, 0.1]), rig.home)
    assert "but up" in limits.objection(low, across)
    assert limits.objection(low, lower) is not None


def test_a_long_move_is_sent_in_short_slow_steps_and_the_fence_is_set_then_lifted(rig, controller):
    goal = rig.arm.inverse_kinematics(np.array([0.42, 0.12, 0.3]), rig.home)
    with Guard(rig, Envelope.above_objects(rig), controller.address) as guard:
        assert not controller.moves
        assert socket.getdefaulttimeout() is None
        assert controller.settings[fake.FENCED] == controller.settings[fake.REDUCED] == b"\1"
        assert (
            np.frombuffer(controller.settings[fake.BOX], "<i4")[0] // 8 == 790 // 8
        )  # millimetres
        assert "finite" in guard.move(goal * np.nan)
        assert not controller.moves
        guard.travel(goal, pace=1)
    np.testing.assert_allclose(controller.joints, goal, atol=3e-3)
    assert (controller.state, controller.settings[fake.FENCED]) == (4, b"\0")
    assert controller.settings[fake.BOX] == bytes(24)
    assert_safe(rig, controller)
    with pytest.raises(Sim2RealError, match="has been stopped"):
        guard.move(goal)


def test_the_owners_own_fence_is_left_alone(rig, controller):
    controller.settings[fake.FENCED] = b"\1"
    Guard(rig, Envelope.above_objects(rig), controller.address).stop()
    assert not {fake.FENCED, fake.BOX, fake.REDUCED} & set(controller.registers)


@pytest.mark.parametrize(
    ("trouble", "message"),
    [({"error": 31}, "error 31 .collision"), ({"state": 3}, "another program")],
)
def test_an_arm_in_trouble_is_not_enabled(rig, controller, trouble, message):
    vars(controller).update(trouble)
    with pytest.raises(Sim2RealError, match=message):
        Guard(rig, Envelope.above_objects(rig), controller.address)
    assert not {fake.ENABLE, fake.SET_STATE, fake.CLEAR_ERROR} & set(controller.registers)


def test_a_stop_that_cannot_be_confirmed_says_so(rig, controller, monkeypatch):
    monkeypatch.setattr(xarm, "_PATIENCE_S", 0.3)
    guard = Guard(rig, Envelope.above_objects(rig), controller.address)
    guard.move(rig.home + 0.3)
    controller.deaf = True
    with pytest.raises(Sim2RealError, match="emergency stop"):
        guard.joints()
    time.sleep(0.6)
    assert controller.stands_still()  # because no command goes far


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit])
def test_a_signal_that_the_sdk_swallows_still_stops_the_arm(rig, controller, error):
    number = signal.SIGINT if error is KeyboardInterrupt else signal.SIGTERM
    default = signal.default_int_handler if error is KeyboardInterrupt else signal.SIG_DFL
    before = signal.signal(number, default)
    guard = Guard(rig, Envelope.above_objects(rig), controller.address)
    with contextlib.suppress(error):
        signal.raise_signal(number)
    with pytest.raises(error):
        guard.move(rig.home + 0.1)
    assert (controller.state, controller.moves) == (4, [])
    assert signal.signal(number, before) == default


def test_the_wrong_arm_or_address_is_refused(write_rig, controller):
    with pytest.raises(Sim2RealError, match="7 joints, and the rig's has 6"):
        xarm.XArm(controller.address, load_rig(write_rig("robot: {model: xarm6}")))
    with pytest.raises(Sim2RealError, match="IPv4"):
        xarm.XArm("my-arm")


def test_the_doctor_only_reads(controller):
    findings = doctor(POSE / "rig.yaml", POSE / "val", controller.address)
    assert [(each.subject, each.fine) for each in findings] == [
        (name, True) for name in ("OpenGL", "torch", "rig", "camera", "arm")
    ]
    assert set(controller.registers) <= {
        fake.VERSION,
        fake.GET_ERROR,
        fake.JOINTS,
        fake.GET_STATE,
        fake.KINEMATICS,
    }
