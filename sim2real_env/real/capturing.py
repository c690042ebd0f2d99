"""Taking the photos that a translator is fitted on."""

import itertools
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

from sim2real_env.drawing import Window
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike
from sim2real_env.progress import counted
from sim2real_env.real.album import Album
from sim2real_env.real.drivers import ArmSource
from sim2real_env.real.feed import MAX_AGE_S, RecordingEnded
from sim2real_env.real.feeds import Feeds, Sources
from sim2real_env.real.guard import Guard
from sim2real_env.real.keys import Finished, Keys
from sim2real_env.real.strokes import ARRIVED
from sim2real_env.rig import Rig, States, load_rig
from sim2real_env.rig.camera_poses import with_wrist_turned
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
    camera: Sources,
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

    A rig with several cameras needs a dict of sources by name. The first camera's photos go in
    `out`, and each other's in a sub-folder of its name. A gripper closes by a random amount for
    each photo, once the person has stood back, and is open the rest of the time.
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
        feeds = stack.enter_context(Feeds(rig, camera, list(rig.cameras)))
        if arm is not None and not feeds.live:
            raise Sim2RealError(
                "A recording cannot show the arm where it is now. Use a live camera."
            )
        if arm is not None:  # long enough to notice a frozen or a slow camera
            for name, feed in feeds.each.items():
                feed.watch(feeds.sizes[name], MAX_AGE_S)
        stack.enter_context(album.reserved(count, _take(rig, feeds, None, wait_s=0)[0]))
        on_key = ready is None and every_s is None and (arm is None or bool(rig.objects))
        if on_key and arm is not None and not (Window.possible() or sys.stdin.isatty()):
            raise Sim2RealError(
                "The arm moves on a key, and there is no screen or terminal to press one in."
            )
        stack.enter_context(suppress(Finished, RecordingEnded))
        keys = stack.enter_context(closing(Keys(feeds))) if on_key else None
        ready = keys.wait if keys else ready
        envelope = Envelope.above_objects(rig) if rig.parked else Envelope.within_joint_range(rig)
        guard = None if arm is None else stack.enter_context(Guard(rig, envelope, arm))
        fingers = guard and guard.fingers
        if fingers and fingers.opening < 1 - ARRIVED:
            raise Sim2RealError(
                f"The fingers are {fingers.opening:.0%} open, so they may hold something. Take it "
                "out and open them fully, as with UFACTORY Studio."
            )
        route = iter(()) if guard is None else _route(rig, guard, list(album.joints.values()))
        # A range that is blocked shows within the first few poses, before any is driven to.
        route = itertools.chain(list(itertools.islice(route, _PLANNED_AHEAD)), route)

        def check_camera() -> None:
            feeds.all_newer_than(time.monotonic() - MAX_AGE_S, patience_s=0)
            if fault := feeds.fault():
                raise Sim2RealError(f"Stopped, because {fault}.")
            if keys is not None:
                keys.show(0)

        for _ in counted(range(len(album.photos), count), "capturing"):
            if guard is not None:
                guard.travel(next(route), _PACE, check_camera)
            if ready is not None and not ready():
                break
            if guard and fingers:
                guard.set_fingers(_random_opening(), check_camera)
            album.add(*_take(rig, feeds, guard, max(every_s or 0, _SETTLE_S if guard else 0)))
            if guard and fingers:
                guard.set_fingers(1, check_camera)
    return album


def _route(rig: Rig, guard: Guard, taken: list[np.ndarray]) -> Iterator[np.ndarray]:
    """(J,) poses without end, each safe to go to from the last, and apart from all `taken`."""
    rng = np.random.default_rng()  # unseeded, so that held-out poses are not the training ones
    pose = guard.joints()
    while True:
        for goal in _candidates(rig, np.array([pose, *taken]), rng):
            objection = guard.limits.objection(pose, goal) or guard.limits.objection(
                goal, goal, openings=(1, 0)
            )
            if objection is None:
                break
        else:
            raise Sim2RealError(
                f"No safe path leads to a new pose: {objection}. Jog the arm nearer to home, or "
                "check the rig's joint range and object area."
            )
        taken.append(pose := goal)
        yield pose


def _random_opening() -> float:
    """Fingers spend most of their time at either end, so a sixth of the photos are at each."""
    return float(np.clip(np.random.default_rng().uniform(-0.25, 1.25), 0, 1))


def _candidates(rig: Rig, taken: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Random (N, J) poses. Those near one of the (M, J) `taken` come last."""
    if rig.parked:
        points = rig.hover_points(sample_within(rig.object_area, (_CANDIDATES,), rng))
        points[:, 2] += rng.uniform(0.01, 0.1, _CANDIDATES)
        poses = rig.arm.inverse_kinematics(points, rig.home)
        if any(camera.mount for camera in rig.cameras.values()):
            poses = with_wrist_turned(rig, poses, rng)
        elif rig.gripper is not None:  # so that the camera sees the fingers from every side
            poses[:, -1] += rng.uniform(-np.pi / 2, np.pi / 2, _CANDIDATES) * ~rig.arm.prismatic[-1]
    else:
        poses = sample_joints(rig, _CANDIDATES, rng)
    apart = cdist(poses, taken, "chebyshev").min(1)
    return poses[np.argsort(-np.minimum(apart, _APART_RAD), kind="stable")]


def _take(
    rig: Rig, feeds: Feeds, guard: Guard | None, wait_s: float
) -> tuple[dict[str, np.ndarray], States | None]:
    """Frames from after the wait, throughout which the arm stood still, and the arm's state."""
    for _ in range(10):
        before = _reading(rig, guard)
        frames = feeds.all_newer_than(time.monotonic() + wait_s)
        if fault := feeds.fault():
            raise Sim2RealError(f"No photo was taken, because {fault}.")
        images, arm = {name: frame.image for name, frame in frames.items()}, _reading(rig, guard)
        if arm is None or before is None or _is_still(before, arm):
            return images, arm
    raise Sim2RealError("The arm does not settle.")


def _reading(rig: Rig, guard: Guard | None) -> States | None:
    """The opening is NaN if the driver does not measure it."""
    if guard is None:
        return None
    opening = guard.opening() if guard.fingers else np.nan
    return rig.states(guard.joints()[None], openings=np.array([opening]))


def _is_still(before: States, now: States) -> bool:
    same_opening = np.array_equal(now.openings, before.openings, equal_nan=True)
    return same_opening and np.abs(now.joints - before.joints).max() < _STILL_RAD
