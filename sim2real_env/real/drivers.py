"""The arms that the guard can drive. Nothing but the guard may call these."""

import contextlib
import io
import ipaddress
import socket
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np

from sim2real_env.control import CONTROL_HZ
from sim2real_env.errors import Sim2RealError
from sim2real_env.rig import Rig
from sim2real_env.sim.world import World

_REPLANNING_MODE = 6
_MOVING, _IDLE, _PAUSED, _STOPPED, _RECONFIGURED, _SLOWING = range(1, 7)
_ACCELERATION = 4.0  # rad/s²
_PATIENCE_S = 3.0
_ERRORS = {
    **dict.fromkeys((1, 2, 3), "emergency stop"),
    22: "self-collision",
    23: "joint limit",
    24: "speed limit",
    31: "collision",
    35: "safety fence",
}


class ArmFault(Sim2RealError):
    pass


class Driver(Protocol):
    def joints(self) -> np.ndarray:
        """Measured now. Raises `ArmFault` if the arm is in trouble."""

    def start(self, fence_m: np.ndarray, joint_speed: float, tool_speed: float) -> None: ...

    def head_for(self, goal: np.ndarray, speed: float) -> None: ...

    def stop(self) -> None:
        """Stop in place, confirm it, and let go of the arm."""


class SimulatedArm:
    """Moves for one control period at each command."""

    def __init__(self, rig: Rig) -> None:
        self._world = World(rig, objects=False)

    def joints(self) -> np.ndarray:
        return self._world.joints()

    def start(self, fence_m: np.ndarray, joint_speed: float, tool_speed: float) -> None:
        """A simulated arm has nothing to switch on."""

    def head_for(self, goal: np.ndarray, speed: float) -> None:
        velocities = (goal - self.joints()) * CONTROL_HZ
        self._world.drive(velocities / max(1, np.abs(velocities).max() / speed))

    def stop(self) -> None:
        self._world.close()


class XArm:
    """A real xArm, through its maker's SDK. Connecting alone changes nothing on the controller."""

    def __init__(self, address: str, rig: Rig | None = None) -> None:
        try:
            with contextlib.redirect_stdout(io.StringIO()):  # the SDK prints banners
                from xarm.core.comm import socket_port
                from xarm.wrapper import XArmAPI
        except ImportError:
            raise Sim2RealError(
                "A real arm needs its SDK: `pip install '.[xarm]'` in the checkout."
            ) from None
        try:  # the SDK takes any other name for a serial port
            address = str(ipaddress.IPv4Address("127.0.0.1" if address == "localhost" else address))
        except ValueError:
            raise Sim2RealError(
                f"The arm's address must be IPv4, such as 192.168.1.200, not {address!r}."
            ) from None
        if rig is not None and "xarm" not in rig.model.lower():
            raise Sim2RealError(f"Only an xArm can be driven, and this rig's robot is {rig.model}.")
        # Each time the SDK connects, from any of its threads, it sets the whole process's default
        # time-out. It sets its own sockets' too, so it loses nothing by being kept from that.
        socket_port.socket = SimpleNamespace(**vars(socket) | {"setdefaulttimeout": lambda _: None})
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                self._api: Any = XArmAPI(
                    address,
                    is_radian=True,
                    report_type="real",
                    forbid_uds=True,
                    check_is_pause=False,
                )
        except Exception as error:  # the SDK raises a bare Exception
            raise ArmFault(
                f"No xArm answers at {address} ({error}). Check its power and network."
            ) from None
        self._started = False
        self._owners_limits: tuple[list[int], float, float] | None = None
        self.description = (
            f"{self._api.axis} joints, firmware {'.'.join(map(str, self._api.version_number))}"
        )
        try:
            if rig is not None and self._api.axis != len(rig.arm):
                raise ArmFault(
                    f"The arm has {self._api.axis} joints, and the rig's has {len(rig.arm)}."
                )
            if tuple(self._api.version_number) < (1, 10):
                raise ArmFault(f"The arm ({self.description}) needs firmware 1.10 or later.")
            self.joints()
        except BaseException:
            self._api.disconnect()
            raise

    def joints(self) -> np.ndarray:
        # Most calls return 0 during a fault, so the error has to be asked for.
        if error := self._ask("get_err_warn_code")[0]:
            raise ArmFault(
                f"The controller reports error {error} ({_ERRORS.get(error, 'see its manual')}). "
                "Find the cause, then clear it in UFACTORY Studio."
            )
        if self._started:
            state, mode = self._ask("get_state"), self._api.mode
            if state not in (_MOVING, _IDLE, _SLOWING) or mode != _REPLANNING_MODE:
                raise ArmFault(
                    f"The arm was stopped, paused or taken over (state {state}, mode {mode})."
                )
        return self._angles()

    def start(self, fence_m: np.ndarray, joint_speed: float, tool_speed: float) -> None:
        if self._ask("get_state") in (_MOVING, _PAUSED, _SLOWING):
            raise ArmFault("The arm is moving or paused under another program. Stop that first.")
        self._started = True
        self._tell("motion_enable", True)
        self._fence(fence_m, joint_speed, tool_speed)
        self._tell("set_mode", _REPLANNING_MODE)
        self._tell("set_state", 0)
        if not _soon(
            lambda: self._api.mode == _REPLANNING_MODE and self._ask("get_state") == _IDLE
        ):
            raise ArmFault("The arm did not become ready. Is its emergency stop pressed?")

    def head_for(self, goal: np.ndarray, speed: float) -> None:
        self._tell(
            "set_servo_angle", angle=goal.tolist(), speed=speed, mvacc=_ACCELERATION, wait=False
        )

    def stop(self) -> None:
        try:
            if self._started and not _soon(self._halted):
                raise ArmFault("COULD NOT CONFIRM THAT THE ARM STOPPED. Press its emergency stop.")
            if self._owners_limits is not None:
                with contextlib.suppress(ArmFault):  # the arm has stopped, which is what matters
                    self._set_limits(*self._owners_limits, on=False)
        finally:
            self._started, self._owners_limits = False, None
            self._api.disconnect()

    def _halted(self) -> bool:
        try:
            self._tell("set_state", _STOPPED)
            before = self._angles()
            time.sleep(0.05)
            return self._ask("get_state") in (_STOPPED, _RECONFIGURED) and np.allclose(
                self._angles(), before, rtol=0, atol=3e-4
            )
        except ArmFault:
            return False

    def _fence(self, fence_m: np.ndarray, joint_speed: float, tool_speed: float) -> None:
        """Have the controller enforce limits too, unless its owner has set limits of their own."""
        reduced, box, tool_mm, speed, _, fenced, _ = self._ask("get_reduced_states")
        if reduced or fenced:
            return
        self._owners_limits = box, tool_mm, speed
        box_mm = np.round(1000 * fence_m[::-1].T.ravel()).astype(int).tolist()
        self._set_limits(box_mm, 1000 * tool_speed, joint_speed, on=True)
        reduced, box, _, speed, _, fenced, _ = self._ask("get_reduced_states")
        if not (reduced and fenced and list(box) == box_mm and speed < joint_speed + 0.01):
            raise ArmFault("The controller did not take the speed limit and the fence.")

    def _set_limits(self, box_mm: list[int], tool_mm: float, joint_speed: float, on: bool) -> None:
        self._tell("set_fence_mode", False)
        self._tell("set_reduced_mode", False)
        self._tell("set_reduced_max_joint_speed", joint_speed)
        self._tell("set_reduced_max_tcp_speed", tool_mm)
        self._tell("set_reduced_tcp_boundary", box_mm)
        if on:
            self._tell("set_reduced_mode", True)
            self._tell("set_fence_mode", True)

    def _angles(self) -> np.ndarray:
        return np.array(self._ask("get_servo_angle")[: self._api.axis], float)

    def _ask(self, question: str) -> Any:
        code, answer = getattr(self._api, question)()
        if code != 0:
            raise ArmFault(f"The arm did not answer {question} (code {code}).")
        return answer

    def _tell(self, order: str, *arguments: Any, **options: Any) -> None:
        code = np.ravel(getattr(self._api, order)(*arguments, **options))[0]  # some return a list
        if code not in (0, 2):  # 2 is a warning
            raise ArmFault(f"The arm refused {order} (code {code}).")


def _soon(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True
