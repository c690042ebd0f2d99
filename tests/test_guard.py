"""The guard and the real SDK, judged from the controller's side."""

import contextlib
import os
import shutil
import signal
import socket
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from harness import fake_controller as fake
from harness.cells import POSE
from harness.fake_controller import FakeController
from sim2real_env import Sim2RealError, doctor, load_rig
from sim2real_env.real import xarm
from sim2real_env.real.guard import JOINT_SPEED, TOOL_SPEED, Guard
from sim2real_env.rig.envelope import Envelope
from tests.conftest import CAMERA


@pytest.fixture
def controller(rig):
    with FakeController(rig) as running:
        yield running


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


GRIPPER = "tool: {box: [0.06, 0.1, 0.172], xyz: [0, 0, 0.086]}"


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    def load(robot):
        path = tmp_path_factory.mktemp("rig") / "rig.yaml"
        path.write_text(f"{CAMERA}robot: {{{robot}}}\nhover_height: 0.11")
        return load_rig(path)

    return {"xarm6": load("model: xarm6"), "gripper": load(GRIPPER)}


def with_origins(rig, change):
    origins = rig.arm.origins.copy()
    change(origins)
    return replace(rig, arm=replace(rig.arm, origins=origins))


def test_an_arm_is_known_by_its_kinematics_and_not_by_a_name(rig, cells):
    def lengthen(origins):  # the 850's upper arm and forearm, roughly
        origins[2:4, :3, 3] *= 1.3

    xarm6 = cells["xarm6"]
    mirrored = replace(rig.arm, axes=rig.arm.axes * np.c_[[1, 1, 1, -1, 1, 1, 1]])
    for real, device_type, described, name in (
        (with_origins(xarm6, lengthen), 12, xarm6, "UFACTORY 850"),
        (replace(rig, arm=mirrored), 3, rig, "xArm7"),
    ):
        with FakeController(real, device_type=device_type) as controller:
            with pytest.raises(Sim2RealError, match=f"{name}, .* is not the rig's robot"):
                xarm.XArm(controller.address, described)
            assert fake.ENABLE not in controller.registers

    def on_a_pedestal_and_calibrated(origins):
        origins[0] = fake.offset(30, 0, 200, yaw=1) @ origins[0]
        origins[2, :3, 3] += 0.001

    with FakeController(xarm6) as controller:
        renamed = replace(with_origins(xarm6, on_a_pedestal_and_calibrated), model="robot.urdf")
        xarm.XArm(controller.address, renamed).stop()


def test_joints_are_the_measured_ones_and_a_stop_is_judged_by_them(rig, controller, monkeypatch):
    monkeypatch.setattr(xarm, "_PATIENCE_S", 0.5)
    controller.sag = 0.03
    guard = Guard(rig, Envelope.above_objects(rig), controller.address)
    np.testing.assert_allclose(guard.joints(), controller.joints, atol=1e-6)
    controller.coasting = 0.5
    with pytest.raises(Sim2RealError, match="emergency stop"):
        guard.stop()
    assert controller.settings[fake.FENCED] == b"\1"


@pytest.mark.parametrize(
    ("tcp", "world"),
    [
        (fake.offset(z_mm=172), fake.offset()),
        (fake.offset(5, 0, 172, 0.3, -0.2, 1), fake.offset(-207, 300, 112, np.pi, 0, np.pi / 2)),
    ],
)
def test_the_fence_stands_where_the_workspace_does_whatever_the_offsets(cells, tcp, world):
    rig = cells["gripper"]
    envelope = Envelope.above_objects(rig)
    start, goal = rig.arm.inverse_kinematics(np.array([[0.4, 0, 0.13], [0.42, 0, 0.1]]), rig.home)
    with FakeController(rig, start) as controller:
        controller.tcp_offset, controller.world_offset = tcp, world
        with Guard(rig, envelope, controller.address) as guard:
            fence = np.sort((controller.fence_m() - world[:3, 3]) @ world[:3, :3], axis=0)
            assert fence[0, 2] == pytest.approx(0.045, abs=0.014)
            np.testing.assert_allclose(fence[1], envelope.tool_box[1] + 0.05, atol=0.03)
            guard.travel(goal, pace=1)
            # Past the guard, so that only the controller can keep the gripper off the table.
            into_the_table = rig.arm.inverse_kinematics(np.array([0.42, 0, -0.05]), goal)
            guard._driver.head_for(into_the_table, JOINT_SPEED)
            while controller.state == 1:
                time.sleep(0.01)
        assert controller.error == 35
        assert rig.arm.tool_pose(controller.joints)[2, 3] > 0.02


def test_a_controller_without_the_rigs_tool_is_fenced_no_lower_than_the_table(cells):
    rig = cells["gripper"]
    with FakeController(rig) as controller, Guard(rig, Envelope.above_objects(rig), "127.0.0.1"):
        assert 0 <= controller.fence_m()[0, 2] < 0.008


def test_a_tool_that_only_the_controller_knows_of_is_refused(rig, controller):
    controller.tcp_offset = fake.offset(z_mm=172)
    with pytest.raises(Sim2RealError, match=r"17\d mm beyond"):
        Guard(rig, Envelope.above_objects(rig), controller.address)
    assert fake.ENABLE not in controller.registers


OWNERS = {
    fake.BOX: np.array([600, -100, 400, -400, 700, 20], "<i4").tobytes(),
    fake.TOOL_SPEED: np.float32(123).tobytes(),
    fake.JOINT_SPEED: np.float32(0.9).tobytes(),
    fake.REDUCED: b"\0",
    fake.FENCED: b"\0",
}
OFF = {fake.REDUCED: b"\0", fake.FENCED: b"\0"}
SLOWER = {fake.TOOL_SPEED: np.float32(80).tobytes()}


@pytest.mark.parametrize("meanwhile", ["nothing", "edited", "switched off", "another computer"])
def test_the_fence_of_a_killed_run_is_undone_unless_its_owner_took_it_over(
    rig, controller, meanwhile
):
    box = Envelope.above_objects(rig).tool_box + np.array([[-0.1], [0.1]])
    controller.settings |= OWNERS
    killed = xarm.XArm(controller.address, rig)
    killed.start(box, JOINT_SPEED, TOOL_SPEED)
    with pytest.raises(Sim2RealError, match="Another run"):
        Guard(rig, Envelope.above_objects(rig), controller.address)
    assert controller.state == 2
    killed._api.disconnect()  # the system closes the sockets and frees the lock
    killed._fence.__exit__(SystemExit, SystemExit(), None)
    left, expected = dict(controller.settings), OWNERS
    if meanwhile == "edited":
        edited = np.frombuffer(left[fake.BOX], "<i4") + np.array([0, 0, 0, 0, 0, 1], "<i4")
        expected = left | {fake.BOX: edited.tobytes()}
        controller.settings |= expected
    elif meanwhile == "switched off":
        controller.settings |= OFF | SLOWER
        expected = OWNERS | SLOWER
    elif meanwhile == "another computer":
        shutil.rmtree(Path(os.environ["XDG_STATE_HOME"]) / "sim2real-env")
        expected = left | OFF
    with Guard(rig, Envelope.above_objects(rig), controller.address):
        floor_m = box[0, 2] if meanwhile == "edited" else box[0, 2] + 0.05
        assert controller.fence_m()[0, 2] == pytest.approx(floor_m, abs=0.009)
        assert controller.settings[fake.FENCED] == b"\1"
    assert controller.settings == expected
