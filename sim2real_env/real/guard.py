"""The one guard between every caller and an arm."""

import atexit
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

import numpy as np

from sim2real_env.control import CONTROL_HZ
from sim2real_env.real.connection import Connection
from sim2real_env.real.drivers import ArmFault, ArmSource, SimulatedArm
from sim2real_env.real.following import Following
from sim2real_env.real.limits import Limits
from sim2real_env.rig import Rig
from sim2real_env.rig.envelope import Envelope

JOINT_SPEED = 0.6  # rad/s
TOOL_SPEED = 0.25  # m/s
_STEP_RAD = 0.1  # no command goes farther, so the arm soon stands still even if this process dies
_ASTRAY_RAD = 0.1  # how far outside its step a joint may be, as it brakes from the step before
_FENCE_SLACK_M = 0.05  # so that the guard objects before a controller's fence faults
_ARRIVED_RAD = 0.002
_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Monitor(Protocol):
    """Watches for one reason to keep the arm still. The guard asks it before every step."""

    def objection(self, joints: np.ndarray) -> str | None:
        """Why the arm, now at (J,) `joints`, must hold still, or None."""


class Guard(AbstractContextManager["Guard"]):
    """Drives `arm` or, without one, a simulated arm: within `envelope`, while no monitor objects.

    Leaving the `with` block, a fault, SIGTERM and the end of the program all stop the arm in place.
    Nothing here clears a fault or sends the arm home.
    """

    def __init__(
        self, rig: Rig, envelope: Envelope, arm: ArmSource | None, monitors: Sequence[Monitor] = ()
    ) -> None:
        self._rig, self._monitors, self.limits = rig, tuple(monitors), Limits(rig, envelope)
        self._driver: Connection | None = Connection(SimulatedArm(rig) if arm is None else arm, rig)
        self._under_way = False
        atexit.register(self.stop)
        self._interruption: BaseException | None = None
        defaults = (signal.SIG_DFL, signal.default_int_handler)
        unclaimed = [n for n in (signal.SIGINT, *_SIGNALS) if signal.getsignal(n) in defaults]
        self._handlers = _handle(dict.fromkeys(unclaimed, self._interrupt))
        with self._driving() as driver:
            joints = driver.joints()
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

    def objection(self, joints: np.ndarray) -> str | None:
        """What the first monitor that objects says, or None."""
        return next(filter(None, (each.objection(joints) for each in self._monitors)), None)

    def move(
        self,
        goal: np.ndarray,
        object_poses: np.ndarray | None = None,
        pace: float = 1.0,
        obstacles: Sequence[np.ndarray] = (),
    ) -> str | None:
        """Take one short step towards `goal`, or hold still and return why.

        `object_poses` are (K, 4, 4), NaN where not located. `pace` is a share of the speed cap.
        Each obstacle is the convex hull of (P, 3) points in the base frame, for this step only.
        An arm that has not followed the earlier steps is stopped.
        """
        with self._driving() as driver:
            start, goal = self.joints(), np.asarray(goal, float)
            objection = self.objection(start) or self.limits.objection(
                start, goal, object_poses, obstacles
            )
            if objection is not None or (travel := np.abs(goal - start).max()) < 1e-4:
                self.hold()
                return objection
            path = np.linspace(start, start + (goal - start) * min(1, _STEP_RAD / travel), 4)
            tools = self._rig.arm.tool_pose(path)[:, :3, 3]
            tool_m = 3 * np.linalg.norm(np.diff(tools, axis=0), axis=1).max()
            speed = min(JOINT_SPEED, TOOL_SPEED * min(travel, _STEP_RAD) / (tool_m + 1e-9))
            speed = float(speed * np.clip(np.nan_to_num(pace), 0.05, 1))
            self._following.send(start, path[-1], speed, time.monotonic())
            self._reraise()
            self._under_way, self._step = True, path[[0, -1]]
            driver.head_for(path[-1], speed)
            return None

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

    def stop(self) -> None:
        """Stop the arm for good, and raise `ArmFault` if that cannot be confirmed."""
        driver, self._driver = self._driver, None
        if driver is None:
            return
        impatient = _handle(dict.fromkeys([signal.SIGINT, *_SIGNALS], signal.SIG_IGN))
        try:
            driver.stop()
        finally:
            _handle(impatient | self._handlers)
            atexit.unregister(self.stop)
            self.limits.close()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _interrupt(self, number: int, _: object) -> None:
        self._interruption = (
            KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
        )
        self._reraise()

    def _reraise(self) -> None:
        """The SDK swallows any exception that is raised while it waits for a reply, even Ctrl-C."""
        if self._interruption is not None:
            raise self._interruption

    @contextmanager
    def _driving(self) -> Iterator[Connection]:
        if self._driver is None:
            raise ArmFault("The arm has been stopped. Start again to move it.")
        try:
            self._reraise()
            yield self._driver
            self._reraise()
        except BaseException:
            self.stop()
            raise


def _handle(handlers: dict[Any, Any]) -> dict[Any, Any]:
    """Set signal handlers, which only the main thread may, and return the old ones."""
    if threading.current_thread() is not threading.main_thread():
        return {}
    return {
        number: signal.signal(number, handler) or signal.SIG_DFL
        for number, handler in handlers.items()
    }
