"""What `capture` checks before an arm moves, and where it sends the arm."""

import errno
import io
import sys
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from typer import BadParameter

from harness.cells import with_wrist
from sim2real_env import Sim2RealError, capture
from sim2real_env.cli.sources import sources
from sim2real_env.photos import read_photo
from sim2real_env.real import capturing, keys
from sim2real_env.real.album import Album

NOISE = np.random.default_rng(0).integers(255, size=(240, 320, 3), dtype=np.uint8)


def camera():
    time.sleep(0.01)
    return np.roll(NOISE, time.monotonic_ns() % 239, 0)


class InstantArm:
    def __init__(self, joints):
        self.at, self.moves = joints, 0

    def joints(self):
        return self.at

    def start(self, *_):
        pass

    def head_for(self, goal, speed):
        self.at, self.moves = goal, self.moves + 1

    def stop(self):
        pass


@pytest.fixture(autouse=True)
def without_waiting(monkeypatch):
    monkeypatch.setattr(capturing, "_SETTLE_S", 0)
    monkeypatch.setattr("sim2real_env.real.guard.CONTROL_HZ", 1000)
    monkeypatch.setattr(capturing.Window, "possible", lambda: False)


def refuse_writes_in(folder, monkeypatch):
    """As a read-only mount does, whatever the permissions say and whoever the user is."""
    replace_file = Path.replace

    def checked(partial, path):
        if path.parent.parent == folder:
            raise OSError(errno.EROFS, "Read-only file system")
        return replace_file(partial, path)

    monkeypatch.setattr(Path, "replace", checked)


@pytest.mark.parametrize(
    "message",
    ["shots: Read-only", "shots.csv: Read-only", "0.1 MB free", "frozen", "terminal", "safe path"],
)
def test_the_arm_does_not_move_if_the_capture_could_not_finish(rig, tmp_path, monkeypatch, message):
    arm, source, ready = InstantArm(rig.home), camera, lambda: True
    if "Read-only" in message:
        refuse_writes_in(tmp_path if "csv" in message else tmp_path / "shots", monkeypatch)
    elif "free" in message:
        monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=1e5))
    elif message == "frozen":
        source = lambda: time.sleep(0.01) or NOISE  # noqa: E731
    elif message == "terminal":
        monkeypatch.setattr(sys, "stdin", io.StringIO("\n" * 9))
        ready = None
    else:
        past_the_limit = np.column_stack([rig.home] * 2)
        past_the_limit[3] = rig.arm.limits[3, 0] + 0.01
        rig = replace(rig, parked=False, joint_range=past_the_limit)
    with pytest.raises(Sim2RealError, match=message):
        capture(rig, source, tmp_path / "shots", 5, arm=arm, ready=ready)
    assert arm.moves == 0
    assert [path.name for path in tmp_path.rglob("*") if path.suffix != ".lock"] in ([], ["shots"])


def test_two_captures_cannot_share_a_folder(rig, tmp_path):
    with (
        Album(rig, tmp_path, logged=False).reserved(1, {rig.camera_name: NOISE}),
        pytest.raises(Sim2RealError, match="Another capture"),
    ):
        capture(rig, camera, tmp_path, 1, every_s=0)


def test_resumed_and_held_out_poses_are_new(imitator, tmp_path, monkeypatch):
    rig = imitator.rig
    rig = replace(rig, joint_range=rig.home[:, None] + np.array([-0.1, 0.1]))

    def poses(folder, count):
        album = capture(rig, camera, tmp_path / folder, count, arm=InstantArm(rig.home))
        return np.array(list(album.joints.values()))

    assert pdist(np.vstack([poses("a", 2), poses("held-out", 2)]), "chebyshev").min() > 0.005
    seeded = np.random.default_rng  # even the same random numbers twice must give new poses
    monkeypatch.setattr(np.random, "default_rng", lambda *_: seeded(0))
    poses("a", 4)
    assert pdist(poses("a", 6), "chebyshev").min() > 0.095


def test_keys_typed_ahead_are_dropped_on_windows_which_has_no_termios(monkeypatch):
    typed = list("\r\r")
    console = SimpleNamespace(kbhit=lambda: bool(typed), getwch=typed.pop)
    monkeypatch.setattr(keys, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setitem(sys.modules, "termios", None)
    monkeypatch.setitem(sys.modules, "msvcrt", console)
    keys._drop_typed_keys()
    assert not typed


def test_each_camera_has_a_folder_and_one_moment_has_one_name(rig, tmp_path):
    rig, out = with_wrist(rig), tmp_path / "shots"
    cameras = {"wrist": lambda: camera()[::2, ::2], rig.camera_name: camera}
    for given, message in (
        (camera, "'wrist' has no source"),
        (cameras | {"elbow": 3}, "not 'elbow'"),
        (dict.fromkeys(cameras, camera), "the same source"),
        (cameras | {"wrist": lambda: camera()}, "320×240.* at the camera 'wrist'"),
    ):
        with pytest.raises(Sim2RealError, match=message):
            capture(rig, given, out, 1, every_s=0)
    capture(rig, cameras, out, 2, every_s=0)
    (out / "0001.jpg").unlink()  # as after a kill between the two cameras' photos
    assert capture(rig, cameras, out, 2, every_s=0).photos == ["0000.jpg", "0002.jpg"]
    assert read_photo(out / "wrist/0002.jpg").shape == (120, 160, 3)


def test_the_command_line_tells_a_cameras_name_from_its_source():
    url = "http://cam/video?user=me"
    assert sources([url]) == url
    assert sources([f"front={url}", "wrist=2"]) == {"front": url, "wrist": "2"}
    for given in (["0", "wrist=2"], ["wrist=0", "wrist=2"]):
        with pytest.raises(BadParameter, match="NAME=SOURCE"):
            sources(given)
