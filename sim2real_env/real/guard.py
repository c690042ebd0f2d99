"""The one guard between every caller and an arm."""

import atexit
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

import numpy as np

from sim2real_env.control import CONTROL_HZ
from sim2real_env.real.connection import Connection
from sim2real_env.real.drivers import ArmFault, ArmSource
from sim2real_env.real.following import Following
from sim2real_env.real.interruptions import Interruptions
from sim2real_env.real.limits import DROP_M, Limits
from sim2real_env.real.strokes import ARRIVED, Strokes
from sim2real_env.rig import Rig
from sim2real_env.rig.envelope import Envelope
from sim2real_env.rig.grasps import held_objects

JOINT_SPEED = 0.6  # rad/s
TOOL_SPEED = 0.25  # m/s
CONTACT_SPEED = 0.1  # m/s, down among objects that it may touch
_STEP_RAD = 0.1  # no command goes farther, so the arm soon stands still even if this process dies
_ASTRAY_RAD = 0.1  # how far outside its step a joint may be, as it brakes from the step before
_FENCE_SLACK_M = 0.05  # so that the guard objects before a controller's fence faults
_ARRIVED_RAD = 0.002
_UNKNOWN_LOAD = "the fingers may hold something unknown, so take that out and open them fully"


class Monitor(Protocol):
    """Watches for one reason to keep the arm still. The guard asks it before every step."""

    def objection(self, joints: np.ndarray) -> str | None:
        """Why the arm, now at (J,) `joints`, must hold still, or None."""


class Guard(AbstractContextManager["Guard"]):
    """Drives `arm` within `envelope`, while no monitor objects.

    `limits.allow` names the contacts that it may make. While only one of the `seekers` objects, a
    hand that is down among the objects may still rise, which uncovers what it hides.

    Leaving the `with` block, a fault, SIGTERM and the end of the program all stop the arm in place.
    Nothing here clears a fault or sends the arm home, and only a command moves the fingers.
    """

    def __init__(
        self,
        rig: Rig,
        envelope: Envelope,
        arm: ArmSource,
        monitors: Sequence[Monitor] = (),
        seekers: Sequence[Monitor] = (),
        needs_fingers: bool = False,
    ) -> None:
        self._rig, self.limits = rig, Limits(rig, envelope)
        self._monitors, self._seekers = tuple(monitors), tuple(seekers)
        self._driver: Connection | None = Connection(arm, rig)
        self._under_way = False
        atexit.register(self.stop)
        self._interruptions = Interruptions()
        with self._driving() as driver:
            if needs_fingers:
                driver.require_fingers()
            joints = driver.joints()
            self.fingers: Strokes | None = None
            if rig.gripper is not None and driver.has_fingers:
                self.fingers = Strokes(driver.opening(), rig.gripper.stroke_s)
            self._closed_at_m = -np.inf  # the tool's height when empty fingers last set off
            self._step = np.stack([joints, joints])  # where the last command began and ends
            self._following = Following(joints)
            box = np.vstack([envelope.tool_box, rig.arm.tool_pose(joints)[:3, 3]])
            fence = np.stack([box.min(0) - _FENCE_SLACK_M, box.max(0) + _FENCE_SLACK_M])
            driver.start(fence, JOINT_SPEED, TOOL_SPEED)

    def joints(self) -> np.ndarray:
        """(J,) as measured. An arm that is not where it was sent is stopped."""
        with self._driving() as driver:
            joints = driver.joints()
            astray = np.abs(joints - joints.clip(self._step.min(0), self._step.max(0)))
            if astray.max() > _ASTRAY_RAD:
                raise ArmFault(
                    f"Stopped, because joint {astray.argmax() + 1} is {astray.max():.2f} from "
                    "where it was sent. Something else moves it, or its driver has the wrong "
                    "units, signs or order."
                )
            return joints

    def opening(self) -> float:
        """As measured, or 1 if nothing measures it. Fingers that do not obey stop the arm."""
        with self._driving() as driver:
            if self.fingers is None:
                return 1.0
            self.fingers.measure(driver.opening(), time.monotonic())
            return self.fingers.opening

    def objection(self, joints: np.ndarray) -> str | None:
        """What the first monitor that objects says, or None."""
        return _first_objection((*self._monitors, *self._seekers), joints)

    def move(
        self,
        goal: np.ndarray,
        object_poses: np.ndarray | None = None,
        pace: float = 1.0,
        obstacles: Sequence[np.ndarray] = (),
        opening: float | None = None,
    ) -> str | None:
        """Take one short step towards `goal`, or hold still and return why.

        `object_poses` are (K, 4, 4), NaN where not located. `pace` is a share of the speed cap.
        Each obstacle is the convex hull of (P, 3) points in the base frame, for this step only.
        A new `opening` goes first, and the arm waits while the fingers move. An arm that has not
        followed the earlier steps is stopped.
        """
        with self._driving():
            start, goal, fingers = self.joints(), np.asarray(goal, float), self.fingers
            self.opening()
            if opening is not None and (fingers is None or opening != fingers.goal):
                objection = self._move_fingers(start, opening, object_poses, obstacles)
                if objection is not None:
                    self.hold()
                    return objection
            is_rising = self.limits.is_retreat(start, goal)
            objection = (
                _first_objection(self._monitors, start) if is_rising else self.objection(start)
            )
            if objection is None and not (fingers and fingers.is_moving):
                objection = self._unsafe(start, goal, object_poses, obstacles)
                if objection is None and np.abs(goal - start).max() >= 1e-4:
                    self._step_towards(start, goal, pace)
                    return None
            self.hold()
            return objection

    def hold(self) -> None:
        """Cut short the step under way. Later calls send nothing, so the arm cannot creep."""
        with self._driving() as driver:
            if self._under_way:
                self._under_way, joints = False, self.joints()
                self._following.send(joints, joints, 0, time.monotonic())
                driver.head_for(joints, JOINT_SPEED / 4)

    def travel(self, goal: np.ndarray, pace: float, check: Callable[[], object] = bool) -> None:
        """Go all the way to `goal`, and return once the arm stands still there.

        `check` is called before each step, and may raise to stop the arm.
        """
        with self._driving():
            closest, progress_at = np.inf, time.monotonic()
            while (left := np.abs(goal - self.joints()).max()) > _ARRIVED_RAD:
                check()
                if objection := self.move(goal, pace=pace):
                    raise ArmFault(f"Stopped, because {objection}.")
                if left < closest - _ARRIVED_RAD:
                    closest, progress_at = left, time.monotonic()
                if time.monotonic() - progress_at > 3:
                    raise ArmFault("Stopped, because the arm is not getting closer to its goal.")
                time.sleep(1 / CONTROL_HZ)

    def set_fingers(self, opening: float, check: Callable[[], object] = bool) -> None:
        """Move them all the way, as `travel` does the arm. They must meet nothing."""
        with self._driving():
            while True:
                check()
                if objection := self.move(self.joints(), opening=opening):
                    raise ArmFault(f"Stopped, because {objection}.")
                assert self.fingers is not None
                if self.fingers.grip:
                    raise ArmFault("Stopped, because the fingers have closed on something.")
                if not self.fingers.is_moving:
                    return
                time.sleep(1 / CONTROL_HZ)

    def stop(self) -> None:
        """Stop the arm for good, and raise `ArmFault` if that cannot be confirmed."""
        driver, self._driver = self._driver, None
        if driver is None:
            return
        try:
            with self._interruptions.ending():
                driver.stop()
        finally:
            atexit.unregister(self.stop)
            self.limits.close()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _unsafe(
        self,
        start: np.ndarray,
        goal: np.ndarray,
        object_poses: np.ndarray | None,
        obstacles: Sequence[np.ndarray],
    ) -> str | None:
        """Fingers that the driver does not report may be anywhere in their stroke."""
        unknown = (1.0,) if self._rig.gripper is None else (0.0, 0.5, 1.0)
        held = self._held(start, object_poses)
        if self.fingers and self.fingers.grip and not held and self.limits.contacts.hand.any():
            return _UNKNOWN_LOAD
        for opening in unknown if self.fingers is None else (self.fingers.opening,):
            if why := self.limits.objection(
                start, goal, object_poses, obstacles, (opening,) * 2, held
            ):
                return why
        return None

    def _held(self, joints: np.ndarray, object_poses: np.ndarray | None) -> list[int]:
        if self.fingers is None or not self.fingers.may_hold or object_poses is None:
            return []
        state = self._rig.states(joints[None], object_poses[None], np.array([self.fingers.opening]))
        return held_objects(self._rig, state)

    def _step_towards(self, start: np.ndarray, goal: np.ndarray, pace: float) -> None:
        travel = np.abs(goal - start).max()
        path = np.linspace(start, start + (goal - start) * min(1, _STEP_RAD / travel), 4)
        tools = self._rig.arm.tool_pose(path)[:, :3, 3]
        tool_m = 3 * np.linalg.norm(np.diff(tools, axis=0), axis=1).max()
        is_low = tools[:, 2].min() < self._rig.tallest_m and self.limits.contacts.hand.any()
        tool_speed = CONTACT_SPEED if is_low else TOOL_SPEED
        speed = min(JOINT_SPEED, tool_speed * min(travel, _STEP_RAD) / (tool_m + 1e-9))
        speed = float(speed * np.clip(np.nan_to_num(pace), 0.05, 1))
        self._following.send(start, path[-1], speed, time.monotonic())
        with self._driving() as driver:
            self._under_way, self._step = True, path[[0, -1]]
            driver.head_for(path[-1], speed)

    def _move_fingers(
        self,
        joints: np.ndarray,
        opening: float,
        object_poses: np.ndarray | None,
        obstacles: Sequence[np.ndarray],
    ) -> str | None:
        """The whole stroke is checked, because one that has begun is never cut short."""
        with self._driving() as driver:
            driver.require_fingers()
        fingers, held = self.fingers, self._held(joints, object_poses)
        assert fingers is not None
        if not 0 <= opening <= 1:
            return "the opening is not between 0 and 1"
        height_m, stroke = self._rig.arm.tool_pose(joints)[2, 3], (fingers.opening, opening)
        opens = opening > fingers.opening
        if opens and fingers.may_hold and not held and height_m > self._closed_at_m + DROP_M:
            return _UNKNOWN_LOAD
        if objection := self.objection(joints) or self.limits.objection(
            joints, joints, object_poses, obstacles, stroke, held
        ):
            return objection
        if not fingers.may_hold:
            self._closed_at_m = height_m
        if abs(opening - fingers.opening) > ARRIVED:
            self.hold()
        with self._driving() as driver:
            fingers.send(opening, time.monotonic())
            driver.move_fingers(opening)
        return None

    @contextmanager
    def _driving(self) -> Iterator[Connection]:
        if self._driver is None:
            raise ArmFault("The arm has been stopped. Start again to move it.")
        try:
            self._interruptions.reraise()
            yield self._driver
            self._interruptions.reraise()
        except BaseException:
            self.stop()
            raise


def _first_objection(monitors: Sequence[Monitor], joints: np.ndarray) -> str | None:
    return next(filter(None, (each.objection(joints) for each in monitors)), None)
