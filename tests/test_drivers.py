"""Another maker's arm, written from the docs, and drivers that cannot be trusted."""

import re
import runpy
import sys
import threading
from collections import deque
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from typer.testing import CliRunner

from harness.cells import POSE
from sim2real_env import ArmFault, Driver, Sim2RealError, overlay
from sim2real_env.cli import app
from sim2real_env.real.guard import Guard
from sim2real_env.rig.envelope import Envelope


@pytest.fixture
def example(tmp_path, monkeypatch):
    """The docs' example, saved as they say in the current folder."""
    page = (Path(__file__).parents[1] / "docs/drivers.md").read_text(encoding="utf-8")
    (tmp_path / "my_arm.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield SimpleNamespace(**runpy.run_path("my_arm.py"))
    sys.modules.pop("my_arm", None)


def guarding(rig, arm, monitors=()):
    return Guard(rig, Envelope.above_objects(rig), arm, monitors)


def test_the_example_moves_in_a_real_environment_and_is_stopped(example, imitator):
    arm = example.connect(imitator.rig)
    arm.socket = threading.Lock()  # like a real connection, it cannot be copied
    assert isinstance(arm, Driver)
    photo = POSE / "val/001.jpg"
    with gymnasium.make("RealXArmPose-v0", policy=imitator, camera=photo, arm=arm) as env:
        env.reset()
        while arm.joints()[0] < imitator.rig.home[0] + 0.05:
            assert not env.step(np.eye(7, dtype=np.float32)[0])[3]
    assert not arm.controller.enabled


def test_the_command_line_makes_a_driver_from_a_module_in_the_current_folder(example):
    def doctor(arm):
        return CliRunner().invoke(app, ["doctor", str(POSE / "rig.yaml"), "--arm", arm]).output

    assert "ok   arm: an arm in memory, 7 joints" in doctor("my_arm:connect")
    assert "No module named 'my_leg'" in doctor("my_leg:connect")
    assert "IPv4" in doctor("localhost:502")
    assert "file.py:factory, not 'my_arm.py'" in doctor("my_arm.py")
    assert "There is no file my_leg.py" in doctor("my_leg.py:connect")
    assert "no attribute 'Arm'" in doctor("my_arm.py:Arm")
    for file in ("my_arm.py", Path.cwd() / "my_arm.py"):
        assert "ok   arm: an arm in memory, 7 joints" in doctor(f"{file}:connect")


def test_overlay_draws_a_drivers_joints_and_does_not_start_it(example, imitator, tmp_path):
    rig, photo = imitator.rig, POSE / "val/001.jpg"
    turned = example.MyArm(example.Controller(np.degrees(rig.home + 0.5)))
    plain, at_home, elsewhere = (
        overlay(rig, photo, tmp_path / "a.png", arm=arm, overwrite=True)
        for arm in (None, example.connect(rig), turned)
    )
    assert (at_home == plain).all()
    assert (elsewhere != plain).any()
    assert not turned.started


def throw(*_):
    raise OSError("cable")


LIES = {
    "not 7 finite": ("joints", lambda rig: rig.home[None]),
    r"reports \[nan": ("joints", lambda rig: rig.home * np.nan),
    "reports nan": ("joints", lambda rig: None),
    "raised ValueError": ("joints", lambda rig: (-1, "disconnected")),
    "radians": ("joints", lambda rig: np.degrees(rig.home)),
    "joint 1 is 0.30 from where it was sent": ("joints", lambda rig: rig.home + 0.3 * np.eye(7)[0]),
    r"joints\(\) raised OSError: cable": ("joints", throw),
    r"head_for\(\) raised OSError: cable": ("head_for", throw),
}


@pytest.mark.parametrize("message", LIES)
def test_a_driver_that_lies_or_breaks_is_stopped(example, rig, message):
    arm, (method, lie) = example.connect(rig), LIES[message]
    guard = guarding(rig, arm)
    setattr(arm, method, lambda *_: lie(rig))
    with pytest.raises(ArmFault, match=message):
        guard.move(rig.home + 0.02)
    assert not arm.controller.enabled
    np.testing.assert_allclose(np.radians(arm.controller.encoders()), rig.home)


def test_a_stop_that_raises_asks_for_the_emergency_stop(example, rig):
    arm = example.connect(rig)
    arm.stop = throw
    with pytest.raises(ArmFault, match=r"emergency stop\. cable"):
        guarding(rig, arm).stop()


def test_what_is_no_driver_is_refused(example, rig):
    for arm in (example.MyArm, example.Controller([0] * 7), 192):
        with pytest.raises(Sim2RealError, match="is not a driver"):
            guarding(rig, arm)
    with pytest.raises(Sim2RealError, match=r"it lacks start\(\), head_for\(\)\. "):
        guarding(rig, SimpleNamespace(joints=throw, start=None, stop=throw))


class Sluggish:
    """Obeys each command `delay` periods late, at `share` of its speed. It is the clock too."""

    def __init__(self, rig, share, delay, period_s):
        self.at, self.share, self.period_s = rig.home, share, period_s
        self.now_s, self.stopped, self.queue = 0.0, False, deque([(rig.home, 0)] * delay)

    def monotonic(self):
        return self.now_s

    def joints(self):
        return self.at

    def start(self, *_):
        pass

    def head_for(self, goal, speed):
        self.queue.append((goal, speed))
        goal, speed = self.queue.popleft()
        part = min(1, speed * self.period_s / (np.abs(goal - self.at).max() + 1e-12))
        self.at = self.at + self.share * part * (goal - self.at)
        self.now_s += self.period_s

    def stop(self):
        self.stopped = True


def turn_the_wrist(rig, arm, monkeypatch, steps):
    monkeypatch.setattr("sim2real_env.real.guard.time", arm)
    guard = guarding(rig, arm)
    monkeypatch.setattr(guard.limits, "objection", lambda *_: None)
    for step in steps:
        guard.move(arm.at + step * np.eye(7)[6])
    guard.stop()


@pytest.mark.parametrize(
    ("share", "steps"), [(0, [0.1]), (0, [0.1, -0.1, 0.1]), (np.radians(1), [0.1]), (-1, [0.1])]
)
def test_an_arm_that_stands_crawls_or_backs_away_is_stopped(rig, monkeypatch, share, steps):
    arm = Sluggish(rig, share, 0, 0.1)
    with pytest.raises(ArmFault, match="does not follow its commands"):
        turn_the_wrist(rig, arm, monkeypatch, steps * 20)
    assert arm.stopped
    assert 1.4 < arm.now_s < 1.7


@pytest.mark.parametrize(("delay", "period_s"), [(2, 0.1), (20, 0.01), (0, 1)])
def test_a_slow_or_late_arm_is_no_fault_whatever_the_agent_does(rig, monkeypatch, delay, period_s):
    rng = np.random.default_rng(0)
    steps = np.repeat(rng.choice([-0.04, -0.01, 0, 0.001, 0.04], 100), rng.integers(1, 9, 100))
    arm = Sluggish(rig, 0.5, delay, period_s)
    turn_the_wrist(rig, arm, monkeypatch, [*[0.04] * 40, *steps])
    assert arm.at[6] != rig.home[6]


def test_a_monitor_or_an_obstacle_holds_the_arm(example, rig):
    arm, curtain = example.connect(rig), SimpleNamespace(objection=lambda _: "a hand is inside")
    goal = rig.home + 0.3 * np.eye(7)[0]
    with guarding(rig, arm, [curtain]) as guard:
        assert guard.move(goal) == "a hand is inside"
        curtain.objection = lambda _: None
        assert "an obstacle" in guard.move(goal, obstacles=[rig.arm.tool_pose(goal)[None, :3, 3]])
        np.testing.assert_allclose(arm.joints(), rig.home)
        assert guard.move(goal) is None
        assert arm.joints()[0] > rig.home[0]
