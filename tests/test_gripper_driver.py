"""UFACTORY's gripper through the real SDK, and drivers with and without fingers."""

import contextlib
from dataclasses import replace

import numpy as np
import pytest

from harness import fake_controller as fake
from harness import fake_gripper
from harness.cells import GRASP
from harness.fake_controller import FakeController
from sim2real_env import ArmFault, Sim2RealError, capture, doctor, load_rig, read_table
from sim2real_env.real.guard import Guard
from sim2real_env.real.strokes import Strokes
from sim2real_env.real.xarm_gripper import XArmWithGripper
from sim2real_env.rig.envelope import Envelope
from tests.test_capture import InstantArm, camera, without_waiting  # noqa: F401


@pytest.fixture(scope="module")
def rig():
    return load_rig(GRASP / "rig.yaml")


@pytest.fixture
def controller(rig):
    with FakeController(rig) as running:
        yield running


def guarding(rig, arm, **options):
    return Guard(rig, Envelope.above_objects(rig), arm, **options)


def test_only_a_command_writes_to_the_gripper_and_a_fault_leaves_it_gripping(rig, controller):
    gripper, turned = controller.gripper, rig.home + 0.05 * np.eye(7)[0]
    gripper.blocked_at = 0.8
    with guarding(rig, controller.address) as guard:
        assert guard.move(turned) is None
        guard.hold()
        assert not gripper.writes
        moves = len(controller.moves)
        while not guard.fingers.grip:
            assert len(controller.moves) == moves  # the arm waits for the fingers
            assert guard.move(turned, opening=0) is None
        assert guard.opening() == pytest.approx(0.8, abs=0.005)
        writes = list(gripper.writes)
        assert [value for register, value in writes if register == fake_gripper.TARGET] == [0]
        controller.fail(31)
        with pytest.raises(ArmFault, match="error 31"):
            guard.move(turned, opening=1)
    controller.error = 0
    with contextlib.suppress(KeyboardInterrupt), guarding(rig, controller.address) as guard:
        assert "may hold something" in guard.move(turned, opening=1)
        raise KeyboardInterrupt
    assert (gripper.writes, gripper.goal) == (writes, 0)


def test_the_fingers_do_not_wait_for_the_arm_nor_move_once_it_is_stopped(rig, controller):
    arm = XArmWithGripper(controller.address, rig)
    arm.start(np.array([[-1, -1, 0], [1, 1, 1.0]]), 0.6, 0.25)
    arm.head_for(rig.home + 0.1, 0.02)
    arm.move_fingers(0.5)
    assert (controller.state, controller.gripper.goal) == (1, 0.5)
    controller.state = 4
    with pytest.raises(ArmFault, match="stopped"):
        arm.move_fingers(1)
    arm.stop()
    assert controller.gripper.goal == 0.5


def test_the_doctor_names_a_grippers_troubles_and_mends_none(controller):
    def found():
        return {each.subject: each.text for each in doctor(GRASP / "rig.yaml", arm="localhost")}

    gripper = controller.gripper
    gripper.opening = 0.4
    assert found()["gripper"] == "40% open, no fault"
    gripper.registers[fake_gripper.ERROR] = 23
    assert "error 23 (blocked)" in found()["gripper"]
    controller.baud_index = 5
    assert "115200 baud" in found()["arm"]
    controller.baud_index, controller.gripper = 11, None
    assert "does not answer" in found()["gripper"]
    assert not gripper.writes
    assert not {fake.WRITE_TOOL, fake.CLEAR_ERROR, fake.SET_STATE} & set(controller.registers)


def test_a_driver_without_fingers_is_refused_only_where_they_are_needed(rig, controller):
    arm = InstantArm(rig.home)
    with guarding(rig, arm) as guard:
        assert guard.move(rig.home + 0.02) is None
        # They may be closed, and then reach lower than open ones.
        at = rig.arm.tool_pose(arm.at)[:3, 3]
        goal = rig.arm.inverse_kinematics(at - [0, 0, 0.02], arm.at)
        under = [at[None] - [0, 0, 0.035]]
        assert guard.limits.objection(arm.at, goal, obstacles=under) is None
        assert "obstacle" in guard.move(goal, obstacles=under)
    with pytest.raises(Sim2RealError, match=r"InstantArm lacks opening\(\), move_fingers\(\)"):
        guarding(rig, arm, needs_fingers=True)
    other = replace(rig, gripper=replace(rig.gripper, model="robotiq.urdf"))
    with pytest.raises(Sim2RealError, match="only UFACTORY's own"):
        guarding(other, controller.address, needs_fingers=True)
    assert not {fake.ENABLE, fake.MODBUS} & set(controller.registers)


class InstantHand(InstantArm):
    gap, blocked_at = 1.0, 0.0

    def opening(self):
        return self.gap

    def move_fingers(self, opening):
        self.gap = max(opening, self.blocked_at)


@pytest.mark.parametrize("reading", [850, np.nan, None])
def test_an_opening_that_makes_no_sense_stops_the_arm(rig, reading):
    hand = InstantHand(rig.home)
    hand.gap = reading
    with pytest.raises(ArmFault, match="opening"):
        guarding(rig, hand)


def test_a_grip_may_tremble_but_not_slip_and_fingers_must_obey():
    fingers = Strokes(1, 0.5)
    fingers.send(0, 0)
    readings = [1, 1, 1, 0.7, 0.4, 0.4, 0.39, 0.41, 0.38, 0.42, 0.3, 0]
    grips = [fingers.measure(each, n / 10) or fingers.grip for n, each in enumerate(readings)]
    assert np.flatnonzero(grips).tolist() == [6, 7, 8, 9]
    for opening, goal in ((1, 0), (0.3, 1)):
        fingers = Strokes(opening, 0.5)
        fingers.send(goal, 0)
        with pytest.raises(ArmFault, match="fingers stay"):
            fingers.measure(opening, 2)


def test_capture_logs_varied_openings_and_is_open_while_a_person_works(rig, tmp_path, monkeypatch):
    hand, drawn, while_waiting = InstantHand(rig.home), iter([0.2, 0.7, 0.1]), []
    monkeypatch.setattr("sim2real_env.real.capturing._random_opening", drawn.__next__)

    def take(count):
        ready = lambda: while_waiting.append(hand.gap) or True  # noqa: E731
        return capture(rig, camera, tmp_path / "shots", count, arm=hand, ready=ready)

    take(1)
    assert read_table(take(2).log, rig).states.openings.tolist() == [0.2, 0.7]
    hand.blocked_at = 0.5
    with pytest.raises(ArmFault, match="closed on something"):
        take(3)
    moves = hand.moves
    with pytest.raises(Sim2RealError, match="50% open, so they may hold something"):
        take(3)
    assert (hand.gap, hand.moves, while_waiting) == (0.5, moves, [1, 1, 1])
    album = capture(rig, camera, tmp_path / "bare", 1, arm=InstantArm(rig.home), ready=lambda: True)
    assert not read_table(album.log, rig).has_openings
