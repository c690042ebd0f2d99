"""UFACTORY's arms, through their maker's SDK. Nothing but the guard may move one."""

import contextlib
import io
import ipaddress
import socket
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from sim2real_env.errors import Sim2RealError
from sim2real_env.real.drivers import STOP_UNCONFIRMED, ArmFault
from sim2real_env.real.offsets import Offsets
from sim2real_env.real.xarm_fence import Fence, FenceSettings
from sim2real_env.rig import Rig
from sim2real_env.rig.sampling import sample_within

_REPLANNING_MODE = 6
_MOVING, _IDLE, _PAUSED, _STOPPED, _RECONFIGURED, _SLOWING = range(1, 7)
_ACCELERATION = 4.0  # rad/s²
_PATIENCE_S = 3.0
_PROBES = 16  # joint positions at which the controller's kinematics are compared with the rig's
_MODELS = {(6, 9): "Lite 6", (6, 12): "UFACTORY 850", (7, 13): "xArm7T"}  # by joints and type
_ERRORS = {
    **dict.fromkeys((1, 2, 3), "emergency stop"),
    19: "the gripper does not answer",
    22: "self-collision",
    23: "joint limit",
    24: "speed limit",
    31: "collision",
    35: "safety fence",
}


class XArm:
    """Connecting changes nothing on the controller. Without a rig, the arm can only be read."""

    def __init__(self, address: str, rig: Rig | None = None) -> None:
        self._api, self._rig = _connect(address), rig
        self._started, self._fence = False, contextlib.ExitStack()
        self._name = self._api.sn or address
        joints, firmware = self._api.axis, tuple(self._api.version_number)
        model = _MODELS.get((joints, self._api.device_type), f"xArm{joints}")
        self.description = f"{model}, firmware {'.'.join(map(str, firmware))}"
        try:
            self._check()
            self._offsets = None if rig is None else self._identify(rig)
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
        return self._measured()

    def start(self, fence_m: np.ndarray, joint_speed: float, tool_speed: float) -> None:
        if self._rig is None or self._offsets is None:
            raise ArmFault("An xArm needs a rig before it can be driven.")
        if self._ask("get_state") in (_MOVING, _PAUSED, _SLOWING):
            raise ArmFault("The arm is moving or paused under another program. Stop that first.")
        self._offsets.check_tool_is_known(self._rig)
        commanded = np.array(self._ask("get_servo_angle")[: self._api.axis])
        tool_pose = self._rig.arm.tool_pose(commanded)
        if not self._offsets.explain(tool_pose, _pose(self._ask("get_position"))):
            raise ArmFault(
                "The controller's tool position disagrees with its own kinematics, so a fence "
                "cannot be placed. Set its TCP and base offsets to zero in UFACTORY Studio."
            )
        fence = self._fence.enter_context(Fence(self._name, self._read_fence, self._write_fence))
        self._started = True
        self._tell("motion_enable", True)
        fence.set(self._offsets.fence(fence_m, tool_pose), joint_speed, tool_speed)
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
        with contextlib.ExitStack() as last:
            last.callback(self._api.disconnect)
            started, self._started = self._started, False
            with self._fence:  # which stays up if the arm may still be moving
                if started and not _soon(self._halted):
                    raise ArmFault(STOP_UNCONFIRMED)

    def _check(self) -> None:
        joints, rig = self._api.axis, self._rig
        if rig is not None and joints != len(rig.arm):
            raise ArmFault(f"The arm has {joints} joints, and the rig's has {len(rig.arm)}.")
        if tuple(self._api.version_number) < (1, 10):
            raise ArmFault(f"The arm ({self.description}) needs firmware 1.10 or later.")
        self.joints()

    def _identify(self, rig: Rig) -> Offsets:
        """The controller only calculates these poses. It goes to none of them."""
        ranges = rig.arm.working_limits.T.clip(-np.pi / 2, np.pi / 2)
        probes = sample_within(ranges, (_PROBES,), np.random.default_rng(0))
        theirs = np.stack([_pose(self._ask("get_forward_kinematics", q.tolist())) for q in probes])
        ours = rig.arm.tool_pose(probes)
        offsets = Offsets.between(ours, theirs)
        if not offsets.explain(ours, theirs):
            raise ArmFault(
                f"The arm ({self.description}) is not the rig's robot ({rig.model}): its "
                "controller has other links or joint directions. Give the rig this arm's URDF."
            )
        return offsets

    def _halted(self) -> bool:
        try:
            self._tell("set_state", _STOPPED)
            before = self._measured()
            time.sleep(0.05)
            return self._ask("get_state") in (_STOPPED, _RECONFIGURED) and np.allclose(
                self._measured(), before, rtol=0, atol=3e-4
            )
        except ArmFault:
            return False

    def _read_fence(self) -> FenceSettings:
        reduced, box_mm, tool_mm, joint_speed, _, fenced, _ = self._ask("get_reduced_states")
        return FenceSettings(list(box_mm), tool_mm, joint_speed, bool(reduced), bool(fenced))

    def _write_fence(self, settings: FenceSettings) -> None:
        self._tell("set_fence_mode", False)
        self._tell("set_reduced_mode", False)
        self._tell("set_reduced_max_joint_speed", settings.joint_speed)
        self._tell("set_reduced_max_tcp_speed", settings.tool_speed_mm)
        self._tell("set_reduced_tcp_boundary", settings.box_mm)
        if settings.reduced:
            self._tell("set_reduced_mode", True)
        if settings.fenced:
            self._tell("set_fence_mode", True)

    def _measured(self) -> np.ndarray:
        # `get_servo_angle` gives commanded angles, or with `is_real` hides a NaN behind old ones.
        return np.array(self._ask("get_joint_states", num=1)[0][: self._api.axis], float)

    def _ask(self, question: str, *arguments: Any, **options: Any) -> Any:
        code, answer = getattr(self._api, question)(*arguments, **options)
        if code != 0:
            raise ArmFault(f"The arm did not answer {question} (code {code}).")
        return answer

    def _tell(self, order: str, *arguments: Any, **options: Any) -> None:
        code = np.ravel(getattr(self._api, order)(*arguments, **options))[0]  # some return a list
        if code not in (0, 2):  # 2 is a warning
            raise ArmFault(f"The arm refused {order} (code {code}).")


def _connect(address: str) -> Any:
    try:  # the SDK takes any other name for a serial port
        address = str(ipaddress.IPv4Address("127.0.0.1" if address == "localhost" else address))
    except ValueError:
        raise Sim2RealError(
            "The arm must be an xArm's IPv4 address, such as 192.168.1.200, or a driver's "
            f"module:factory or file.py:factory, not {address!r}."
        ) from None
    with contextlib.redirect_stdout(io.StringIO()):  # the SDK prints banners
        try:
            from xarm.core.comm import socket_port
            from xarm.wrapper import XArmAPI
        except ImportError:
            raise Sim2RealError(
                "A real arm needs its SDK: `pip install '.[xarm]'` in the checkout."
            ) from None
        # Each time the SDK connects, from any of its threads, it sets the whole process's default
        # time-out. It sets its own sockets' too, so it loses nothing by being kept from that.
        socket_port.socket = SimpleNamespace(**vars(socket) | {"setdefaulttimeout": lambda _: None})
        try:
            return XArmAPI(
                address,
                is_radian=True,
                report_type="real",
                forbid_uds=True,
                check_is_pause=False,
                # Else a gripper call may reboot the tool board, clear an error and resume the arm.
                baud_checkset=False,
            )
        except Exception as error:  # the SDK raises a bare Exception
            raise ArmFault(
                f"No xArm answers at {address} ({error}). Check its power and network."
            ) from None


def _pose(numbers: list[float]) -> np.ndarray:
    """(4, 4) in metres, from the SDK's x, y and z in millimetres and roll, pitch and yaw."""
    if not np.isfinite(numbers).all():
        raise ArmFault(f"The controller reports the pose {numbers}.")
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("xyz", numbers[3:]).as_matrix()
    pose[:3, 3] = np.divide(numbers[:3], 1000)
    return pose


def _soon(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True
