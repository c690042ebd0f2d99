"""The one guard between every caller and an arm."""

import atexit
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np

from sim2real_env.control import CONTROL_HZ
from sim2real_env.real.clearance import Clearance
from sim2real_env.real.drivers import ArmFault, Driver, SimulatedArm, XArm
from sim2real_env.rig import Rig
from sim2real_env.rig.envelope import Envelope

JOINT_SPEED = 0.6  # rad/s
TOOL_SPEED = 0.25  # m/s
_STEP_RAD = 0.1  # no command goes farther, so the arm soon stands still even if this process dies
_CHECK_EVERY_RAD = 0.012
_LIMIT_MARGIN_RAD = 0.09  # later xArms have up to this much less travel than their URDF
_GAPS_M = {"the arm itself": 0.005}
_GAP_M = 0.015
_ARRIVED_RAD = 0.002
_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Limits:
    """Which motions are allowed. This moves nothing."""

    def __init__(self, rig: Rig, envelope: Envelope) -> None:
        self._rig = rig
        self._clearance = Clearance(rig)
        self._joints = (
            rig.arm.limits.T + np.array([[1], [-1]]) * _LIMIT_MARGIN_RAD * ~rig.arm.prismatic
        )
        self.workspace, self._range = envelope.tool_box, envelope.joint_range

    def objection(self, start: np.ndarray, goal: np.ndarray, objects: np.ndarray) -> str | None:
        """Why the straight path in joint space is unsafe, or None.

        An arm that starts outside its bounds may only move back, and one that starts too close to
        something may only rise.
        """
        if np.shape(goal) != start.shape or not np.isfinite(goal).all():
            return f"the goal is not {len(start)} finite joint positions"
        ends = np.stack([start, goal])
        for name, bounds in (("its limits", self._joints), ("the rig's joint range", self._range)):
            before, after = np.minimum(ends - bounds[0], bounds[1] - ends)
            for j in np.flatnonzero(after < np.minimum(before, 0) - 1e-6):
                return f"joint {j + 1} would leave {name}"
        path = np.linspace(start, goal, 2 + int(np.abs(goal - start).sum() / 2 / _CHECK_EVERY_RAD))
        tools = self._rig.arm.tool_pose(path)[:, :3, 3]
        room = np.minimum(tools - self.workspace[0], self.workspace[1] - tools)
        if (room.min(0) < np.minimum(room[0], 0) - 1e-6).any():
            return "the tool would leave the workspace"
        for name, gaps in self._clearance.along(path, objects).items():
            needed = _GAPS_M.get(name, _GAP_M)
            if gaps.min() < min(gaps[0] - 1e-6, needed):
                return f"the arm would come too close to {name}"
            sideways = np.linalg.norm((tools - tools[0])[:, :2], axis=1).max()
            if (
                gaps[0] < needed
                and name not in _GAPS_M
                and sideways > 0.2 * (tools[-1, 2] - tools[0, 2]) + 1e-4
            ):
                return f"the arm is too close to {name} to go anywhere but up, so jog it clear"
        return None

    def close(self) -> None:
        self._clearance.close()


class Guard(AbstractContextManager["Guard"]):
    """Drives the xArm at `address` or, without one, a simulated arm.

    Leaving the `with` block, a fault, SIGTERM and the end of the program all stop the arm in place.
    Nothing here clears a fault or sends the arm home.
    """

    def __init__(self, rig: Rig, envelope: Envelope, address: str | None) -> None:
        self._rig, self.limits = rig, Limits(rig, envelope)
        self._nowhere = self._rig.states().planar[0]
        self._driver: Driver | None = (
            SimulatedArm(self._rig) if address is None else XArm(address, self._rig)
        )
        self._under_way = False
        atexit.register(self.stop)
        self._interruption: BaseException | None = None
        defaults = (signal.SIG_DFL, signal.default_int_handler)
        unclaimed = [n for n in (signal.SIGINT, *_SIGNALS) if signal.getsignal(n) in defaults]
        self._handlers = _handle(dict.fromkeys(unclaimed, self._interrupt))
        with self._driving() as driver:
            arm = self._rig.arm
            tool = arm.tool_pose(driver.joints())[:3, 3]
            # The controller fences its own idea of the tool point, which may be the bare flange.
            slack = 0.05 + np.linalg.norm(arm.tool_to_last[:3, 3])
            box = np.vstack([self.limits.workspace, tool])
            driver.start(
                np.stack([box.min(0) - slack, box.max(0) + slack]), JOINT_SPEED, TOOL_SPEED
            )

    def joints(self) -> np.ndarray:
        with self._driving() as driver:
            return driver.joints()

    def move(
        self, goal: np.ndarray, objects: np.ndarray | None = None, pace: float = 1.0
    ) -> str | None:
        """Take one short step towards `goal`, or hold still and return why.

        `objects` are the (K, 3) located objects; `pace` is a share of the speed cap.
        """
        with self._driving() as driver:
            start, goal = driver.joints(), np.asarray(goal, float)
            objection = self.limits.objection(
                start, goal, self._nowhere if objects is None else objects
            )
            if objection is not None or (travel := np.abs(goal - start).max()) < 1e-4:
                self.hold()
                return objection
            path = np.linspace(start, start + (goal - start) * min(1, _STEP_RAD / travel), 4)
            tool_m = (
                np.linalg.norm(
                    np.diff(self._rig.arm.tool_pose(path)[:, :3, 3], axis=0), axis=1
                ).max()
                * 3
            )
            speed = min(JOINT_SPEED, TOOL_SPEED * min(travel, _STEP_RAD) / (tool_m + 1e-9))
            self._reraise()
            self._under_way = True
            driver.head_for(path[-1], speed * float(np.clip(pace, 0.05, 1)))
            return None

    def hold(self) -> None:
        """Cut short the step under way. Later calls send nothing, so the arm cannot creep."""
        with self._driving() as driver:
            if self._under_way:
                self._under_way = False
                driver.head_for(driver.joints(), JOINT_SPEED / 4)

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
    def _driving(self) -> Iterator[Driver]:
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
