"""The fake controller on a clock that moves only while the code under test sleeps or waits.

So a run comes out the same however busy the computer is, and a camera may be slow to draw.
"""

import contextlib
from collections import deque
from functools import partial
from unittest import mock

import numpy as np

from harness.fake_controller import PERIOD_S, FakeController
from sim2real_env.perception.estimator import Estimate
from sim2real_env.real.feed import Frame
from sim2real_env.render import Renderer

_CLOCK_USERS = ("deploying", "env", "feeds", "guard", "monitors", "watch")


class LockstepCell(FakeController):
    """It has physics, and is the clock. A camera's source is a function of the true state.

    A frame shows the cell as it was `lag_s` before, and a camera that gives None sends none.
    """

    def __init__(self, rig, lag_s=0.1, frames_per_second=10):
        self._rate = frames_per_second
        self._past, self._now_s = deque(maxlen=1 + round(lag_s / PERIOD_S)), 100.0
        super().__init__(rig, physics=True)
        for module in _CLOCK_USERS:
            self.enter_context(mock.patch(f"sim2real_env.real.{module}.time", self))
        self.enter_context(mock.patch("sim2real_env.real.feeds.Feed", partial(_Feed, self)))

    def place(self, *arguments):
        super().place(*arguments)
        self._past.extend([self.truth()] * self._past.maxlen)

    def in_view(self):
        return self._past[0]

    def monotonic(self):
        return self._now_s

    def sleep(self, seconds):
        """For a whole number of frames."""
        for _ in range(round(np.ceil(seconds * self._rate - 1e-3) / self._rate / PERIOD_S)):
            self._tick()
            self._past.append(self.truth())
            self._now_s += PERIOD_S

    def _simulate(self):
        pass


class _Feed(contextlib.nullcontext):
    live = True

    def __init__(self, cell, source, size, label):
        super().__init__(self)
        self._cell, self._source, self.name = cell, source, f"camera ({label})"
        self._frame = Frame(source(cell.in_view()), cell.monotonic(), cell.monotonic())

    def newer_than(self, moment, timeout_s):
        if self._frame.arrived <= moment:
            now_s = self._cell.monotonic()
            if (image := self._source(self._cell.in_view())) is None:
                self._cell.sleep(timeout_s)
                return None
            self._frame = Frame(image, max(now_s, moment + 1e-6), now_s)
        return self._frame


class Oracle:
    """An estimator that is told `truth`, and is blind to whatever the arm hides a third of."""

    unknown, verifier, appearance = "objects", None, None

    def __init__(self, rig):
        self.rig, self.camera = rig, rig.camera
        self._rng = np.random.default_rng(0)
        self.backdrop = self._rng.integers(255, size=(*rig.camera.size[::-1], 3), dtype=np.uint8)
        self.truth, self._renderer = rig.states(), Renderer(rig, rig.camera.size_of_at_most(19200))

    def eval(self):
        return self

    def film(self, state):
        """A source for `LockstepCell`."""
        self.truth = state
        return self.backdrop

    def estimate(self, *_):
        state, links = self.truth.copy(), len(self.rig.links)
        poses = np.repeat(self.rig.poses(state), 2, 0)
        poses[1, :links] = np.nan
        labels = self._renderer.labels(poses)[..., None] - links - 1
        shown, whole = (labels == np.arange(len(self.rig.objects))).sum((1, 2))
        state.positions[0, :, :2] += self._rng.normal(0, 0.0005, (len(shown), 2))
        return Estimate(state, 1.0 * (shown > 2 / 3 * whole))
