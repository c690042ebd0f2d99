"""Cameras as they really behave, through a mock of `cv2.VideoCapture`."""

import itertools
import time

import cv2
import numpy as np
import pytest

from sim2real_env import Sim2RealError, doctor
from sim2real_env.real import feed, video
from sim2real_env.real.feed import CameraLost, Feed

MJPG, YUYV = (cv2.VideoWriter.fourcc(*name) for name in ("MJPG", "YUYV"))
FOURCC, FPS = cv2.CAP_PROP_FOURCC, cv2.CAP_PROP_FPS
WIDTH, HEIGHT = cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT


class Webcam:
    """As under V4L2, each setting is granted as far as the ones before it allow.

    `script` gives each read's brightness, or its failure.
    """

    def __init__(self):
        self.rates = {(YUYV, 64): 30, (YUYV, 128): 5, (MJPG, 64): 30, (MJPG, 128): 30}  # by width
        self.settings = {FOURCC: YUYV, WIDTH: 64, HEIGHT: 48, FPS: 5}
        self.get, self.script, self.released = self.settings.get, itertools.repeat(1.0), False
        self._rng = np.random.default_rng(0)

    def isOpened(self):
        return True

    def set(self, name, value):
        now = self.settings
        now[name] = value
        if (now[FOURCC], now[WIDTH]) not in self.rates:
            now[WIDTH] = 64
        now[HEIGHT] = now[WIDTH] * 3 // 4
        now[FPS] = min(now[FPS], self.rates[now[FOURCC], now[WIDTH]])

    def read(self):
        time.sleep(1 / self.settings[FPS])
        match next(self.script):
            case "dropped":
                return False, None
            case "empty":
                return True, np.empty((0, 0, 3), np.uint8)
            case "torn":
                raise cv2.error("!buf.empty()")
            case brightness:
                shape = self.settings[HEIGHT], self.settings[WIDTH], 3
                return True, (brightness * self._rng.uniform(100, 200, shape)).astype(np.uint8)

    def release(self):
        self.released = True


@pytest.fixture
def webcam(monkeypatch):
    camera = Webcam()
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: camera)
    return camera


def test_a_device_is_brought_to_its_fast_mode_or_else_to_the_right_size(webcam):
    video.open_video(0, (128, 96))
    assert [webcam.get(name) for name in (FOURCC, WIDTH, FPS)] == [MJPG, 128, 30]
    webcam.__init__()
    del webcam.rates[MJPG, 128]
    video.open_video(0, (128, 96))
    assert [webcam.get(name) for name in (FOURCC, WIDTH, FPS)] == [YUYV, 128, 5]


def test_the_first_frame_comes_after_the_warm_up_and_dropped_reads_are_retried(webcam):
    hiccups = ["dropped", "empty", "torn"]
    webcam.script = itertools.chain(
        hiccups, [0] * 5, np.linspace(0, 1, 15), itertools.cycle([1, 1, *hiccups])
    )
    with Feed(0) as camera:
        frame = first = camera.newer_than(0, 0)
        assert first.image.mean() == pytest.approx(150, abs=3)
        while frame.number < first.number + 3:
            frame = camera.newer_than(frame.arrived, 5)
    assert webcam.released


def test_a_function_may_warm_up_too_but_must_give_rgb():
    picture = np.random.default_rng(0).integers(255, size=(48, 64, 3), dtype=np.uint8)
    frames = itertools.chain([picture[:0], 0 * picture, 0 * picture], itertools.repeat(picture))
    with Feed(lambda: time.sleep(0.02) or next(frames)) as camera:
        assert (camera.newer_than(0, 0).image == picture).all()
    with pytest.raises(Sim2RealError, match="uint8 RGB"):
        Feed(lambda: picture / 255)
    with pytest.raises(CameraLost, match="returned None"):
        Feed(lambda: None)
    with pytest.raises(CameraLost, match=r"a tuple.*COLOR_BGR2RGB"):
        Feed(lambda: (True, picture))


def test_an_unplugged_device_is_lost_and_a_capped_one_is_called_black(webcam, monkeypatch):
    monkeypatch.setattr(video, "_RETRY_FOR_S", 0.1)
    monkeypatch.setattr(feed, "_WARM_UP_S", 0.1)
    webcam.script = itertools.chain([1], itertools.repeat("dropped"))
    with pytest.raises(CameraLost, match="Lost 0"), Feed(0) as camera:
        camera.newer_than(np.inf, 20)
    webcam.script = itertools.repeat(0.05)
    assert "black" in doctor(camera=0)[-1].text


@pytest.mark.parametrize(("rate", "fine"), [(20, True), (5, False)])
def test_the_doctor_prints_the_rate_that_it_measures(webcam, rate, fine):
    webcam.rates[MJPG, 64] = rate
    finding = doctor(camera=0)[-1]
    assert finding.fine == fine
    assert rate / 2 < float(finding.text.split()[1]) < 1.1 * rate
