"""From what a user gives as `arm` to a driver whose every answer is checked."""

import pkgutil
import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.real.drivers import STOP_UNCONFIRMED, ArmFault, ArmSource, Driver
from sim2real_env.real.xarm import XArm
from sim2real_env.rig import Rig

_FACTORY = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")
_PAST_LIMITS = 0.35  # radians or metres; an arm may have a little more travel than its URDF


class Connection(AbstractContextManager["Connection"]):
    """A driver that either answers sensibly or raises `ArmFault`. Connecting moves nothing."""

    def __init__(self, arm: ArmSource, rig: Rig | None) -> None:
        driver: object = arm
        if isinstance(arm, str):
            driver = _made_by(arm, rig) if _FACTORY.fullmatch(arm) else XArm(arm, rig)
        if isinstance(driver, type) or not isinstance(driver, Driver):
            raise Sim2RealError(
                f"{driver!r} is not a driver: an instance with the methods joints, start, head_for "
                "and stop. See docs/drivers.md."
            )
        self._driver, self._rig = driver, rig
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


def _made_by(factory: str, rig: Rig | None) -> object:
    if (here := str(Path.cwd())) not in sys.path:  # an installed command does not look there
        sys.path.append(here)
    with _blaming(f"Making the driver {factory}"):
        return pkgutil.resolve_name(factory)(rig)


@contextmanager
def _blaming(call: str) -> Iterator[None]:
    try:
        yield
    except Sim2RealError:
        raise
    except Exception as error:
        raise ArmFault(f"{call} raised {type(error).__name__}: {error}") from error
