"""Taking the photos that a translator is fitted on."""

import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np
from tqdm import tqdm

from sim2real_env.drawing import Window, caption
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike, check_output
from sim2real_env.photos import is_photo, write_picture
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
from sim2real_env.rig import Rig, load_rig, read_table, write_table
from sim2real_env.rig.envelope import Envelope
from sim2real_env.rig.sampling import sample_joints

_PACE = 0.6
_SETTLE_S = 0.5  # longer than a camera's own delay, so that the frame shows the arm at rest
_STILL_RAD = 5e-4


class Album:
    """A folder of numbered photos and, beside it, their joint log. It only ever grows."""

    def __init__(self, rig: Rig, folder: Path, logged: bool) -> None:
        self._rig, self._folder = rig, folder
        self.log = folder.resolve().with_name(f"{folder.resolve().name}.csv")
        folder.mkdir(parents=True, exist_ok=True)
        self.photos = sorted(path.name for path in folder.iterdir() if is_photo(path))
        if logged != self.log.exists() and (self.photos or not logged):
            raise Sim2RealError(
                f"{folder} {'has photos without' if logged else 'has'} a joint log, so it cannot "
                f"take photos {'with' if logged else 'without'} one. Choose another folder."
            )
        self._rows: dict[str, np.ndarray] = {}
        if self.log.exists():
            table = read_table(self.log, rig)
            if table.has_objects:
                raise Sim2RealError(
                    f"{self.log} holds more than a joint log. Choose another folder."
                )
            self._rows = dict(zip(table.photos, table.states.joints, strict=True))

    def add(self, image: np.ndarray, joints: np.ndarray | None) -> None:
        stems = [Path(name).stem for name in [*self.photos, *self._rows]]
        name = f"{max((int(stem) for stem in stems if stem.isdecimal()), default=-1) + 1:04d}.jpg"
        path = check_output(self._folder / name, overwrite=False)
        if joints is not None:  # first, because a row without a photo does no harm
            self._rows[name] = joints
            write_table(self.log, self._rig, list(self._rows), np.stack(list(self._rows.values())))
        write_picture(path, image)
        self.photos.append(name)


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
    rig has no objects for a person to move, it does not wait.
    """
    rig = load_rig(rig)
    if arm is not None and rig.objects and every_s is not None:
        raise Sim2RealError(
            "While a person moves objects, the arm moves on a key and never on a timer."
        )
    album = Album(rig, Path(out), logged=arm is not None)
    if len(album.photos) >= count:
        return album
    rng = np.random.default_rng()  # unseeded, so that held-out poses are not the training ones
    with ExitStack() as stack:
        feed = stack.enter_context(Feed(camera, rig.camera.size))
        _take(rig, feed, None, wait_s=0)  # a bad camera is found before the arm is touched
        if arm is not None and not feed.live:
            raise Sim2RealError(
                "A recording cannot show the arm where it is now. Use a live camera."
            )
        on_key = ready is None and every_s is None and (arm is None or bool(rig.objects))
        keys = stack.enter_context(closing(_Keys(feed))) if on_key else None
        ready = keys.wait if keys else ready
        envelope = Envelope.above_objects(rig) if rig.parked else Envelope.within_joint_range(rig)
        guard = None if arm is None else stack.enter_context(Guard(rig, envelope, arm))
        stack.enter_context(suppress(_Finished, RecordingEnded))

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
                guard.travel(_next_pose(rig, guard, rng), _PACE, check_camera)
            if ready is not None and not ready():
                break
            album.add(*_take(rig, feed, guard, max(every_s or 0, _SETTLE_S if guard else 0)))
    return album


def _next_pose(rig: Rig, guard: Guard, rng: np.random.Generator) -> np.ndarray:
    start, objection = guard.joints(), None
    for _ in range(200):
        if rig.parked:
            point = rig.hover_points(rng.uniform(*rig.object_area)) + np.array(
                [0, 0, rng.uniform(0.01, 0.1)]
            )
            goal = rig.arm.inverse_kinematics(point, rig.home)
        else:
            goal = sample_joints(rig, 1, rng)[0]
        if (objection := guard.limits.objection(start, goal)) is None:
            return goal
    raise Sim2RealError(
        f"No safe path leads on from here: {objection}. Jog the arm nearer to home."
    )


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
            import termios

            termios.tcflush(sys.stdin, termios.TCIFLUSH)
        try:
            return input("Enter takes a photo, Q then Enter finishes: ").strip().lower() != "q"
        except EOFError:
            return False

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
