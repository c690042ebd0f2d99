"""Camera to policy to the real SDK to a fake controller, with each fault injected mid-move."""

import contextlib
import http.server
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace

import cv2
import gymnasium
import numpy as np
import pytest

import sim2real_env
from harness.cells import POSE, REACH
from harness.fake_controller import FakeController
from sim2real_env import Sim2RealError, capture, deploy, read_table
from sim2real_env.perception.landmarks import Landmarks
from sim2real_env.photos import Photos, read_photo, write_picture
from sim2real_env.real.feed import Feed, redacted
from sim2real_env.real.guard import Guard
from sim2real_env.rig.envelope import Envelope
from tests.test_guard import assert_safe

LAYOUT = np.array(
    [[0.6, 0.18, 0], [0.4, -0.2, 1], [0.55, -0.1, 2], [0.36, 0.2, 0], [0.48, 0.05, 1]]
)


class Cell:
    """A live camera that watches the fake controller's arm."""

    def __init__(self, translator, controller):
        self._rig, self._paint, self._controller = translator.rig, translator.camera(), controller
        self.objects, self.spoil, self._rng = (
            LAYOUT[: len(self._rig.objects)].copy(),
            lambda image: image,
            np.random.default_rng(0),
        )

    def __call__(self):
        time.sleep(0.04)
        image = self._paint(self._rig.states(self._controller.joints[None], self.objects[None]))[0]
        return self.spoil(cv2.add(image, self._rng.integers(3, size=image.shape, dtype=np.uint8)))


@pytest.fixture
def controller(rig):
    with FakeController(rig) as running:
        yield running


@pytest.fixture
def cell(translator, controller):
    return Cell(translator, controller)


def mid_move(controller, inject):
    """A step callback that injects once the arm is under way, and notes when."""

    def on_step(run):
        if len(controller.moves) >= 3 and not on_step.at:
            on_step.at = time.monotonic()
            inject()
        return on_step.at and time.monotonic() > on_step.at + 1.6

    on_step.at = None
    return on_step


def far_from_goal(rig, controller):
    return np.linalg.norm(rig.arm.tool_pose(controller.joints)[:3, 3] - rig.hover_points(LAYOUT[0]))


def test_the_arm_reaches_the_hover_point_and_rests(rig, reacher, controller, cell, tmp_path):
    run = deploy(
        reacher,
        cell,
        arm=controller.address,
        target="Can",
        seconds=20,
        record=tmp_path / "run.mp4",
        on_step=lambda run: run.resting,
    )
    assert far_from_goal(rig, controller) < 0.005
    assert (controller.state, dict(run.holds)) == (4, {})
    assert Photos.open(tmp_path / "run.mp4").count == run.steps
    assert_safe(rig, controller)


def frozen(cell):
    still = cell()
    cell.spoil = lambda _: still


HOLDS = {
    "absent": lambda cell: cell.objects[0].fill(np.nan),
    "frozen": frozen,
    "black": lambda cell: setattr(cell, "spoil", lambda image: image // 40),
    "stale": lambda cell: setattr(cell, "spoil", lambda image: time.sleep(2.2) or image),
    "camera has moved": lambda cell: setattr(cell, "spoil", lambda image: np.roll(image, 3, 1)),
    "is 640×480": lambda cell: setattr(cell, "spoil", lambda image: cv2.resize(image, (640, 480))),
}


@pytest.mark.parametrize("reason", HOLDS)
def test_the_arm_holds_still_when_the_camera_cannot_be_trusted(
    rig, reacher, controller, cell, reason
):
    on_step = mid_move(controller, lambda: HOLDS[reason](cell))
    run = deploy(reacher, cell, arm=controller.address, target="can", seconds=20, on_step=on_step)
    assert reason in run.held
    assert controller.moves[-1][0] < on_step.at + 1
    _, then, goal, _ = controller.moves[-1]
    np.testing.assert_allclose(goal, then, atol=0.03)  # the last command was to stay put
    assert far_from_goal(rig, controller) > 0.08
    assert_safe(rig, controller)


def test_after_a_blackout_the_arm_heads_only_for_where_the_target_now_is(
    rig, reacher, controller, cell
):
    resumed_at = []

    def on_step(run):
        if not run.holds and len(controller.moves) >= 5:
            HOLDS["black"](cell)
        if "black" in run.held and not resumed_at:
            cell.objects[0, 1], cell.spoil = -0.21, lambda image: image
            resumed_at.append(len(controller.moves))
        return resumed_at and len(controller.moves) >= resumed_at[0] + 2

    deploy(reacher, cell, arm=controller.address, target="can", seconds=20, on_step=on_step)
    for _, start, goal, _ in (controller.moves[resumed_at[0] + n] for n in range(2)):
        assert rig.arm.tool_pose(goal)[1, 3] < rig.arm.tool_pose(start)[1, 3]


def throw(error):
    raise error


STOPS = {
    "error 31": (lambda cell, controller: controller.fail(31), Sim2RealError),
    "paused": (lambda cell, controller: setattr(controller, "state", 3), Sim2RealError),
    "Lost camera": (lambda cell, controller: setattr(cell, "spoil", lambda _: None), Sim2RealError),
    "unplugged": (
        lambda cell, controller: setattr(cell, "spoil", lambda _: throw(OSError("unplugged"))),
        Sim2RealError,
    ),
    "no frame": (
        lambda cell, controller: setattr(cell, "spoil", lambda i: time.sleep(5) or i),
        Sim2RealError,
    ),
    "a bug": (lambda *_: throw(ValueError("a bug")), ValueError),
    "Ctrl-C": (lambda *_: throw(KeyboardInterrupt("Ctrl-C")), KeyboardInterrupt),
}


@pytest.mark.parametrize("message", STOPS)
def test_a_fault_stops_the_arm_in_place(rig, reacher, controller, cell, message):
    inject, error = STOPS[message]
    on_step = mid_move(controller, lambda: inject(cell, controller))
    with pytest.raises(error, match=message):
        deploy(
            reacher,
            cell,
            arm=controller.address,
            target="can",
            seconds=20,
            on_step=lambda run: on_step(run) and None,
        )
    assert controller.state == 4
    assert controller.error == (31 if message == "error 31" else 0)
    assert controller.stands_still()
    assert far_from_goal(rig, controller) > 0.08
    assert_safe(rig, controller)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_signal_stops_the_arm(rig, translator, controller, tmp_path, number):
    write_picture(tmp_path / "a.png", translator.camera()(rig.states(objects=LAYOUT[None]))[0])
    owners = dict(controller.settings)
    script = (
        "import signal, time, cv2, sim2real_env as s, harness.fake_controller as f\n"
        f"photo = cv2.imread({str(tmp_path / 'a.png')!r}, cv2.IMREAD_COLOR_RGB)\n"
        "camera = lambda: time.sleep(0.04) or photo ^ int(time.time() * 25) % 4\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"with f.sdk_ports(*{controller.ports}): s.deploy(s.shipped('policies/reach.safetensors'),"
        " camera, arm='127.0.0.1', target='can', seconds=30)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.DEVNULL) as process:
        while len(controller.moves) < 3 and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(number)
    assert len(controller.moves) >= 3
    if number == signal.SIGKILL:  # the arm ends its short step, and the next run tidies up
        while controller.state == 1:
            time.sleep(0.01)
        assert controller.settings != owners
        Guard(rig, Envelope.above_objects(rig), controller.address).stop()
    assert (controller.state, controller.settings) == (4, owners)
    assert far_from_goal(rig, controller) > 0.08


def test_stand_in_photos_are_not_taken_for_a_moved_camera_and_a_nudge_is(reacher, translator):
    landmarks = Landmarks(reacher.estimator.backdrop)
    for _, photo in Photos.open(REACH / "val").raw():
        assert not landmarks.moved(photo)
        assert not landmarks.moved(cv2.convertScaleAbs(photo, alpha=0.7))
        assert landmarks.moved(np.roll(photo, 2, 0))
        assert landmarks.moved(
            cv2.warpAffine(photo, cv2.getRotationMatrix2D((160, 120), 1.5, 1), (320, 240))
        )


def test_without_an_address_a_simulated_arm_imitates_a_photo(imitator):
    run = deploy(imitator, POSE / "val/001.jpg", seconds=20, on_step=lambda run: run.resting)
    true = read_table(POSE / "val.csv", imitator.rig).states.joints[1]
    assert np.degrees(np.linalg.norm((run.joints - true)[:6])) < 6


def test_a_real_arm_needs_a_named_target_and_a_live_camera(reacher, controller, cell):
    with pytest.raises(Sim2RealError, match="Say what"):
        deploy(reacher, cell, arm=controller.address)
    with pytest.raises(Sim2RealError, match="not ''"):
        deploy(reacher, cell, arm=controller.address, target="")
    with pytest.raises(Sim2RealError, match="live camera"):
        deploy(reacher, REACH / "val", arm=controller.address, target="can")
    assert not controller.registers


def test_a_rig_given_at_deployment_sets_the_hover_height(rig, reacher, controller, cell):
    higher = replace(rig, hover_m=0.25)
    deploy(
        reacher,
        cell,
        arm=controller.address,
        target="mug",
        rig=higher,
        on_step=lambda run: run.resting,
        seconds=20,
    )
    assert rig.arm.tool_pose(controller.joints)[2, 3] == pytest.approx(0.25, abs=0.003)


@pytest.mark.parametrize(
    "source",
    [
        "rtsp://cam/user=a_password=x@hunter2_channel=1",
        "a:hunter2@10.0.0.1/s",
        "http://a:hunter2@cam/?p=hunter2",
    ],
)
def test_no_form_of_source_shows_its_password(source):
    assert "hunter2" not in redacted(source)


def test_a_camera_lost_during_capture_stops_the_arm(rig, controller, cell, tmp_path):
    cell.spoil = lambda image: None if len(controller.moves) >= 2 else image
    with pytest.raises(Sim2RealError, match="Lost camera"):
        capture(rig, cell, tmp_path / "shots", 5, arm=controller.address, ready=lambda: True)
    assert controller.state == 4
    assert len(controller.moves) <= 4


def test_the_real_cell_has_the_simulated_spaces_and_guards_a_reckless_agent(
    rig, reacher, controller, cell
):
    simulated = gymnasium.make("TritonXArmReach-v0")
    with gymnasium.make(
        "RealXArmReach-v0", policy=reacher, camera=cell, arm=controller.address
    ) as env:
        assert (env.observation_space, env.action_space) == (
            simulated.observation_space,
            simulated.action_space,
        )
        assert env.reset(options={"target": "can"})[0] in simulated.observation_space
        assert not controller.moves
        holds = [env.step(np.array([0, 0, -1.0]))[4]["held"] for _ in range(14)]
        assert "workspace" in holds[-1]
        with pytest.raises(Sim2RealError, match="finite"):
            env.step(np.full(3, np.nan))
        assert controller.state == 4
    assert_safe(rig, controller)


def test_a_stream_is_read_and_its_password_is_never_shown(capfd):
    jpeg = (REACH / "val/000.jpg").read_bytes()

    class Stream(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(404 if "missing" in self.path else 200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=x")
            self.end_headers()
            with contextlib.suppress(OSError):
                for _ in range(400):
                    self.wfile.write(b"--x\r\nContent-Type: image/jpeg\r\n\r\n" + jpeg + b"\r\n")
                    time.sleep(0.01)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Stream) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://me:hunter2@127.0.0.1:{server.server_port}"
        with Feed(f"{url}/live") as feed:
            assert (
                cv2.absdiff(feed.newer_than(0, 1).image, read_photo(REACH / "val/000.jpg")).mean()
                < 4
            )
        with pytest.raises(Sim2RealError, match="Cannot open") as error:
            Feed(f"{url}/missing?pwd=hunter2")
        server.shutdown()
    assert (
        "hunter2"
        not in f"{error.value}{capfd.readouterr()}{redacted('rtsp://a:hunter2@/@b/c?p=x@hunter2')}"
    )


def test_capture_drives_the_arm_logs_it_at_rest_resumes_and_never_overwrites(tmp_path):
    translator = sim2real_env.load_translator(POSE / "translator.safetensors")
    rig = replace(
        translator.rig, joint_range=translator.rig.home[:, None] + np.array([-0.12, 0.12])
    )
    with FakeController(rig) as controller:
        cell = Cell(translator, controller)
        capture(rig, cell, tmp_path / "shots", 1, arm=controller.address)
        first = (tmp_path / "shots/0000.jpg").read_bytes()
        album = capture(rig, cell, tmp_path / "shots", 3, arm=controller.address)
        assert controller.state == 4
        with pytest.raises(Sim2RealError, match="has a joint log"):
            capture(rig, cell, tmp_path / "shots", 4, every_s=0)
    assert (tmp_path / "shots/0000.jpg").read_bytes() == first
    table = read_table(album.log, rig)
    assert table.photos == ["0000.jpg", "0001.jpg", "0002.jpg"]
    photos, fakes = (
        Photos.open(tmp_path / "shots").load(rig.camera, (320, 240), 9)[1],
        translator.camera()(table.states),
    )
    gaps = np.abs(photos[:, None].astype(int) - fakes).mean((2, 3, 4))
    assert gaps.argmin(1).tolist() == [0, 1, 2]
    assert gaps.diagonal().max() < 3


def test_capture_on_a_key_or_a_timer(rig, cell, tmp_path):
    presses = iter([True, True, False])
    assert len(capture(rig, cell, tmp_path / "shots", ready=lambda: next(presses)).photos) == 2
    assert capture(rig, cell, tmp_path / "shots", 3, every_s=0.1).photos[-1] == "0002.jpg"
