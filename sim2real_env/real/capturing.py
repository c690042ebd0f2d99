"""Taking the photos that a translator is fitted on."""

import itertools
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist
from tqdm import tqdm

from sim2real_env.drawing import Window, caption
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike
from sim2real_env.real.album import Album
from sim2real_env.real.drivers import ArmSource
from sim2real_env.real.feed import (
    MAX_AGE_S,
    CameraLost,
    Feed,
    Frame,
    RecordingEnded,
    Source,
    picture_fault,
)
from sim2real_env.real.guard import Guard
from sim2real_env.rig import Rig, load_rig
from sim2real_env.rig.envelope import Envelope
from sim2real_env.rig.sampling import sample_joints, sample_within

_PACE = 0.6
_SETTLE_S = 0.5  # longer than a camera's own delay, so that the frame shows the arm at rest
_STILL_RAD = 5e-4
_CANDIDATES = 200
_APART_RAD = 0.1  # a pose with no joint this far from an earlier pose's shows little that is new
_PLANNED_AHEAD = 3


def capture(
    rig: Rig | PathLike,
    camera: Source,
    out: PathLike,
    count: int = 200,
    *,
    every_s: float | None = None,
    arm: ArmSource | None = None,
    ready: Callable[[], bool] | None = None,
) -> Album:
    """Add photos to the folder `out` until it holds `count`.

    Each is taken on a key, or after `every_s` seconds, or when `ready` returns (false to finish).
    With `arm`, the arm goes to a new pose for each and its joints are logged in `out`.csv. If the
    rig has no objects for a person to move, it does not wait. The camera, the folder and the
    first poses are checked before the arm moves.
    """
    rig = load_rig(rig)
    if arm is not None and rig.objects and every_s is not None:
        raise Sim2RealError(
            "While a person moves objects, the arm moves on a key and never on a timer."
        )
    album = Album(rig, Path(out), logged=arm is not None)
    if len(album.photos) >= count:
        return album
    with ExitStack() as stack:
        feed = stack.enter_context(Feed(camera, rig.camera.size))
        if arm is not None and not feed.live:
            raise Sim2RealError(
                "A recording cannot show the arm where it is now. Use a live camera."
            )
        if arm is not None:  # long enough to notice a frozen or a slow camera
            feed.watch(rig.camera.size, MAX_AGE_S)
        stack.enter_context(album.reserved(count, _take(rig, feed, None, wait_s=0)[0]))
        on_key = ready is None and every_s is None and (arm is None or bool(rig.objects))
        if on_key and arm is not None and not (Window.possible() or sys.stdin.isatty()):
            raise Sim2RealError(
                "The arm moves on a key, and there is no screen or terminal to press one in."
            )
        stack.enter_context(suppress(_Finished, RecordingEnded))
        keys = stack.enter_context(closing(_Keys(feed))) if on_key else None
        ready = keys.wait if keys else ready
        envelope = Envelope.above_objects(rig) if rig.parked else Envelope.within_joint_range(rig)
        guard = None if arm is None else stack.enter_context(Guard(rig, envelope, arm))
        route = iter(()) if guard is None else _route(rig, guard, list(album.joints.values()))
        # A range that is blocked shows within the first few poses, before any is driven to.
        route = itertools.chain(list(itertools.islice(route, _PLANNED_AHEAD)), route)

        def check_camera() -> None:
            frame = _frame(feed, time.monotonic() - MAX_AGE_S, patience_s=0)
            if fault := picture_fault(frame, rig.camera.size):
                raise Sim2RealError(f"Stopped, because {fault}.")
            if keys is not None:
                keys.show(frame)

        for _ in tqdm(
            range(len(album.photos), count),
            "capturing",
            count,
            initial=len(album.photos),
            disable=None,
        ):
            if guard is not None:
                guard.travel(next(route), _PACE, check_camera)
            if ready is not None and not ready():
                break
            album.add(*_take(rig, feed, guard, max(every_s or 0, _SETTLE_S if guard else 0)))
    return album


def _route(rig: Rig, guard: Guard, taken: list[np.ndarray]) -> Iterator[np.ndarray]:
    """(J,) poses without end, each safe to go to from the last, and apart from all `taken`."""
    rng = np.random.default_rng()  # unseeded, so that held-out poses are not the training ones
    pose = guard.joints()
    while True:
        for goal in _candidates(rig, np.array([pose, *taken]), rng):
            if (objection := guard.limits.objection(pose, goal)) is None:
                break
        else:
            raise Sim2RealError(
                f"No safe path leads to a new pose: {objection}. Jog the arm nearer to home, or "
                "check the rig's joint range and object area."
            )
        taken.append(pose := goal)
        yield pose


def _candidates(rig: Rig, taken: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Random (N, J) poses. Those near one of the (M, J) `taken` come last."""
    if rig.parked:
        points = rig.hover_points(sample_within(rig.object_area, (_CANDIDATES,), rng))
        points[:, 2] += rng.uniform(0.01, 0.1, _CANDIDATES)
        poses = rig.arm.inverse_kinematics(points, rig.home)
    else:
        poses = sample_joints(rig, _CANDIDATES, rng)
    apart = cdist(poses, taken, "chebyshev").min(1)
    return poses[np.argsort(-np.minimum(apart, _APART_RAD), kind="stable")]


def _frame(feed: Feed, after: float, patience_s: float = 3) -> Frame:
    frame = feed.newer_than(after, max(0, after - time.monotonic()) + patience_s)
    if frame is None:
        raise CameraLost(f"Lost {feed.name}: it sends no more frames.")
    return frame


def _take(
    rig: Rig, feed: Feed, guard: Guard | None, wait_s: float
) -> tuple[np.ndarray, np.ndarray | None]:
    """A frame from after the wait, throughout which the arm stood still, and the arm's joints."""
    for _ in range(10):
        before = guard and guard.joints()
        frame = _frame(feed, time.monotonic() + wait_s)
        if fault := picture_fault(frame, rig.camera.size):
            raise Sim2RealError(f"No photo was taken, because {fault}.")
        joints = guard.joints() if guard else None
        if joints is None or np.abs(joints - before).max() < _STILL_RAD:
            return frame.image, joints
    raise Sim2RealError("The arm does not settle.")


def _drop_typed_keys() -> None:
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)


class _Finished(Exception):
    pass


class _Keys:
    """Space in a window that shows the camera or, without a screen, Enter in the terminal."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._window = Window("sim2real capture") if Window.possible() else None
        self.show(_frame(feed, 0))

    def show(self, frame: Frame) -> str:
        if self._window is None:
            return ""
        picture = frame.image.copy()
        caption(picture, "Space takes a photo, Q finishes")
        if (key := self._window.show(picture)) == "q":
            raise _Finished
        return key

    def wait(self) -> bool:
        """Keys pressed before now are dropped: one could move the arm as a person reaches in."""
        if self._window is not None:
            while self.show(_frame(self._feed, 0)):
                pass
            while self.show(_frame(self._feed, time.monotonic())) != " ":
                pass
            return True
        if sys.stdin.isatty():
            _drop_typed_keys()
        try:
            return input("Enter takes a photo, Q then Enter finishes: ").strip().lower() != "q"
        except EOFError:
            return False

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
