"""Borrowing an xArm controller's fence and speed limit, and giving them back even after a kill.

A killed run leaves its fence on. The fence is signed, so that any computer can tell it from one
that the arm's owner set or has edited since. The values that it replaced wait in a file.
"""

import json
import os
import re
import tempfile
import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from sim2real_env.files import atomic
from sim2real_env.real.drivers import ArmFault

_GRID_MM = 8  # each face of the box carries three bits of the signature within this
_VALUES = ("box_mm", "tool_speed_mm", "joint_speed")


@dataclass(frozen=True)
class FenceSettings:
    box_mm: list[int]  # highest and lowest x, then y, then z, in the controller's world
    tool_speed_mm: float  # a second
    joint_speed: float  # rad/s
    reduced: bool  # whether the speeds are enforced
    fenced: bool  # whether the box is

    def signed(self) -> "FenceSettings":
        """With each face moved by under 8 mm, so as to spell a checksum of the box and speeds."""
        cells = [face // _GRID_MM for face in self.box_mm]
        content = [*cells, round(self.tool_speed_mm), round(100 * self.joint_speed)]
        checksum = zlib.crc32(json.dumps(content).encode())
        faces = [
            _GRID_MM * cell + checksum // _GRID_MM**i % _GRID_MM for i, cell in enumerate(cells)
        ]
        return replace(self, box_mm=faces)

    def shares(self, other: "FenceSettings", name: str) -> bool:
        """A controller keeps its speeds in single precision."""
        return np.allclose(getattr(self, name), getattr(other, name), rtol=1e-4, atol=1e-3)


class Fence(AbstractContextManager["Fence"]):
    """Leaving the `with` block restores the owner's settings, unless it is left by an error."""

    def __init__(
        self, arm: str, read: Callable[[], FenceSettings], write: Callable[[FenceSettings], None]
    ) -> None:
        """`arm` tells this arm from the user's others."""
        self._read, self._write = read, write
        self._note = _state_folder() / f"fence-{re.sub(r'[^A-Za-z0-9]', '_', arm)}.json"
        self._lock = FileLock(self._note.with_suffix(".lock"), thread_local=False)
        try:  # the system frees the lock of a killed process
            self._lock.acquire(timeout=0)
        except Timeout:
            raise ArmFault("Another run on this computer is driving the arm.") from None

    def set(self, box_m: np.ndarray, joint_speed: float, tool_speed: float) -> None:
        """Have the controller enforce these, unless its owner has switched on their own."""
        owners = self._give_back()
        if owners.reduced or owners.fenced:
            return
        box_mm = np.round(1000 * box_m[::-1].T.ravel()).astype(int).tolist()
        ours = FenceSettings(box_mm, 1000 * tool_speed, joint_speed, True, True).signed()
        with atomic(self._note) as partial:  # first, so that no moment of a kill loses them
            partial.write_text(json.dumps([asdict(owners), asdict(ours)]), encoding="utf-8")
        self._write(ours)
        taken = self._read()
        if not (taken.reduced and taken.fenced and all(taken.shares(ours, n) for n in _VALUES)):
            raise ArmFault("The controller did not take the speed limit and the fence.")

    def __exit__(self, error: object, *_: object) -> None:
        try:
            if error is None:
                with suppress(ArmFault):  # the arm has stopped, and the next run will try again
                    self._give_back()
        finally:
            self._lock.release()

    def _give_back(self) -> FenceSettings:
        """Undo whatever is still ours, and return the owner's settings."""
        now = self._read()
        if (now.reduced or now.fenced) and now != now.signed():
            return now  # theirs, or ours as they have edited it. Limits are never loosened on them
        owners = replace(now, reduced=False, fenced=False)
        with suppress(OSError, ValueError, TypeError):  # then only the dormant values are lost
            before, ours = (FenceSettings(**each) for each in json.loads(self._note.read_bytes()))
            untouched = {name: getattr(before, name) for name in _VALUES if now.shares(ours, name)}
            owners = replace(owners, **untouched)
        if owners != now:
            self._write(owners)
        self._note.unlink(missing_ok=True)
        return owners


def _state_folder() -> Path:
    home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    with suppress(OSError):
        (home / "sim2real-env").mkdir(parents=True, exist_ok=True)
    usable = os.access(home / "sim2real-env", os.W_OK)
    return home / "sim2real-env" if usable else Path(tempfile.gettempdir())
