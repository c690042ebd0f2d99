"""From what a user gives as `arm` to a driver whose every answer is checked."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from operator import attrgetter
from typing import cast

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.real.drivers import STOP_UNCONFIRMED, ArmFault, ArmSource, Driver
from sim2real_env.real.xarm import XArm
from sim2real_env.rig import Rig
from sim2real_env.tasks.importing import import_user_code

_FACTORY = re.compile(r"(.+\.py|[^\W\d][\w.]*):[^\W\d][\w.]*")
_METHODS = ("joints", "start", "head_for", "stop")
_PAST_LIMITS = 0.35  # radians or metres; an arm may have a little more travel than its URDF


class Connection(AbstractContextManager["Connection"]):
    """A driver that either answers sensibly or raises `ArmFault`. Connecting moves nothing."""

    def __init__(self, arm: ArmSource, rig: Rig | None) -> None:
        driver: object = arm
        if isinstance(arm, str):
            driver = _made_by(arm, rig) if _FACTORY.fullmatch(arm) else XArm(arm, rig)
        if isinstance(driver, type):
            raise Sim2RealError(f"The class {driver.__name__} is not a driver. Give an instance.")
        if missing := [name for name in _METHODS if not callable(getattr(driver, name, None))]:
            raise Sim2RealError(
                f"This {type(driver).__name__} is not a driver: it lacks "
                f"{', '.join(f'{name}()' for name in missing)}. See docs/drivers.md."
            )
        self._driver, self._rig = cast(Driver, driver), rig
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
