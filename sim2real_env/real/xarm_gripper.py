"""An xArm with UFACTORY's gripper, which is a Modbus servo behind the arm's tool connector."""

from sim2real_env.real.drivers import ArmFault
from sim2real_env.real.xarm import XArm
from sim2real_env.rig import Rig

_OPEN_PULSES = 850
_BAUD = 2_000_000
_POSITION_MODE = 0
_SPEED = 2000  # motor turns a minute, of at most 5000
_ERRORS = {11: "too much current", 23: "blocked", 33: "drive overloaded", 34: "motor overloaded"}


class XArmWithGripper(XArm):
    """Nothing is written to the gripper before its first command, and nothing at the stop.

    So it keeps whatever it holds when a run starts and however a run ends.
    """

    def __init__(self, address: str, rig: Rig) -> None:
        self._is_enabled = False
        super().__init__(address, rig)

    def opening(self) -> float:
        match self._api.get_gripper_position():  # a bare code, if the gripper has a fault
            case 0, int(pulses):
                return pulses / _OPEN_PULSES
        code, error = self._api.get_gripper_err_code()
        if code != 0 or not error:
            raise ArmFault(
                "The rig has UFACTORY's gripper, and it does not answer. Check its cable, then "
                "clear the controller's error in UFACTORY Studio."
            )
        raise ArmFault(
            f"The gripper reports error {error} ({_ERRORS.get(error, 'see its manual')}). Take "
            "out whatever it holds, then clear the error in UFACTORY Studio."
        )

    def move_fingers(self, opening: float) -> None:
        self.joints()  # the SDK moves the gripper of a stopped or faulty arm too, so this raises
        if not self._is_enabled:
            self._tell("set_gripper_mode", _POSITION_MODE)
            self._tell("set_gripper_enable", True)
            self._tell("set_gripper_speed", _SPEED)
            self._is_enabled = True
        # In the arm's replanning mode this returns at once. In mode 0 it would wait for the arm.
        self._tell("set_gripper_position", round(opening * _OPEN_PULSES))

    def _check(self) -> None:
        super()._check()
        if (baud := self._ask("get_rs485_baudrate")) != _BAUD:
            raise ArmFault(
                f"The arm's tool connector is set to {baud} baud, and UFACTORY's gripper needs "
                f"{_BAUD}. Choose the gripper as the end effector in UFACTORY Studio."
            )
