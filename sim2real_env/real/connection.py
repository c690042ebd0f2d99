"""From what a user gives as `arm` to a driver whose every answer is checked."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from operator import attrgetter
from typing import cast

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.real.drivers import STOP_UNCONFIRMED, ArmFault, ArmSource, GripperDriver
from sim2real_env.real.xarm import XArm
from sim2real_env.real.xarm_gripper import XArmWithGripper
from sim2real_env.rig import Rig
from sim2real_env.tasks.importing import import_user_code

_FACTORY = re.compile(r"(.+\.py|[^\W\d][\w.]*):[^\W\d][\w.]*")
_METHODS = ("joints", "start", "head_for", "stop")
_FINGER_METHODS = ("opening", "move_fingers")
_PAST_STROKE = 0.05  # a gripper reads a little past its ends when it squeezes or is miscalibrated
_PAST_LIMITS = 0.35  # radians or metres; an arm may have a little more travel than its URDF


class Connection(AbstractContextManager["Connection"]):
    """A driver that either answers sensibly or raises `ArmFault`. Connecting moves nothing."""

    def __init__(self, arm: ArmSource, rig: Rig | None) -> None:
        driver: object = arm
        if isinstance(arm, str):
            driver = _made_by(arm, rig) if _FACTORY.fullmatch(arm) else _xarm(arm, rig)
        if isinstance(driver, type):
            raise Sim2RealError(f"The class {driver.__name__} is not a driver. Give an instance.")
        if missing := _lacking(driver, _METHODS):
            raise Sim2RealError(
                f"This {type(driver).__name__} is not a driver: it lacks {missing}. "
                "See docs/drivers.md."
            )
        self._driver, self._rig = cast(GripperDriver, driver), rig
        self.has_fingers = bool(rig and rig.gripper and not _lacking(driver, _FINGER_METHODS))
        self.description = str(getattr(driver, "description", type(driver).__name__))

    def joints(self) -> np.ndarray:
        with _blaming("The driver's joints()"):
            joints = np.array(self._driver.joints(), float)
        count = joints.size if self._rig is None else len(self._rig.arm)
        if joints.shape != (count,) or not np.isfinite(joints).all():
            raise ArmFault(f"The driver reports {joints}, not {count} finite joint positions.")
        if self._rig is not None:
            low, high = self._rig.arm.limits.T
            for j in np.flatnonzero((joints < low - _PAST_LIMITS) | (joints > high + _PAST_LIMITS)):
                raise ArmFault(
                    f"The driver reports {joints[j]:.4g} for joint {j + 1}, far beyond the rig's "
                    "limits. It must report radians or metres, for the rig's robot."
                )
        return joints

    def require_fingers(self) -> None:
        if self.has_fingers:
            return
        remedy = (
            "The xArm's driver moves only UFACTORY's own, so this one needs a driver of yours"
            if isinstance(self._driver, XArm)
            else f"{type(self._driver).__name__} lacks {_lacking(self._driver, _FINGER_METHODS)}"
        )
        raise Sim2RealError(f"This needs the gripper's fingers. {remedy}. See docs/drivers.md.")

    def opening(self) -> float:
        with _blaming("The driver's opening()"):
            opening = float(self._driver.opening())
        if not -_PAST_STROKE <= opening <= 1 + _PAST_STROKE:
            raise ArmFault(
                f"The driver reports the opening {opening:.4g}. It must be 0 closed to 1 open."
            )
        return min(max(opening, 0.0), 1.0)

    def move_fingers(self, opening: float) -> None:
        with _blaming("The driver's move_fingers()"):
            self._driver.move_fingers(opening)

    def start(self, fence_m: np.ndarray, joint_speed: float, tool_speed: float) -> None:
        with _blaming("The driver's start()"):
            self._driver.start(fence_m.copy(), joint_speed, tool_speed)

    def head_for(self, goal: np.ndarray, speed: float) -> None:
        with _blaming("The driver's head_for()"):
            self._driver.head_for(goal.copy(), speed)

    def stop(self) -> None:
        try:
            self._driver.stop()
        except Exception as error:
            cause = str(error).replace(STOP_UNCONFIRMED, "")
            raise ArmFault(f"{STOP_UNCONFIRMED} {cause}".strip()) from error

    def __exit__(self, *_: object) -> None:
        self.stop()


def _xarm(address: str, rig: Rig | None) -> XArm:
    if rig is not None and rig.gripper is not None and rig.gripper.model == "ufactory":
        return XArmWithGripper(address, rig)
    return XArm(address, rig)


def _lacking(driver: object, methods: tuple[str, ...]) -> str:
    return ", ".join(f"{name}()" for name in methods if not callable(getattr(driver, name, None)))


def _made_by(factory: str, rig: Rig | None) -> object:
    module, _, name = factory.rpartition(":")
    with _blaming(f"Importing {factory}"):
        make = attrgetter(name)(import_user_code(module))
    with _blaming(f"Calling {name}(rig)"):
        return make(rig)


@contextmanager
def _blaming(call: str) -> Iterator[None]:
    try:
        yield
    except Sim2RealError:
        raise
    except Exception as error:
        raise ArmFault(f"{call} raised {type(error).__name__}: {error}") from error
