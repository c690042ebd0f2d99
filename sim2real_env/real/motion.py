"""One motion of the arm or of its fingers: where it goes, what it moves and what it passes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sim2real_env.real.clearance import Clearance
from sim2real_env.real.contacts import Contacts, Rule
from sim2real_env.rig import Rig, States

_CHECK_EVERY_RAD, _CHECK_EVERY_STROKE = 0.012, 0.1
_MAX_LEAN = 0.2  # metres sideways for a metre upwards, in a move that counts as rising
_DEEPER_M = 0.0005


def lean_m(tools: np.ndarray) -> float:
    """How much farther (N, 3) places stray sideways than those of a rising tool may."""
    shifts = tools - tools[0]
    return float(np.linalg.norm(shifts[:, :2], axis=1).max() - _MAX_LEAN * shifts[-1, 2])


@dataclass(frozen=True, eq=False)
class Motion:
    """A straight line in joint space and in the opening."""

    rig: Rig
    clearance: Clearance
    contacts: Contacts
    ends: np.ndarray  # (2, J)
    openings: tuple[float, float]
    object_poses: np.ndarray  # (K, 4, 4) at the start
    obstacles: Sequence[np.ndarray]
    held: Sequence[int]  # indices into the rig's objects

    @cached_property
    def path(self) -> np.ndarray:
        """(N, J)."""
        checks = np.abs(self.ends[1] - self.ends[0]).sum() / 2 / _CHECK_EVERY_RAD
        checks += abs(self.openings[1] - self.openings[0]) / _CHECK_EVERY_STROKE
        return np.linspace(self.ends[0], self.ends[1], 2 + int(checks))

    @cached_property
    def tool_poses(self) -> np.ndarray:
        return self.rig.arm.tool_pose(self.path)

    @property
    def tools(self) -> np.ndarray:
        return self.tool_poses[:, :3, 3]

    @cached_property
    def states(self) -> States:
        """A held object goes with the hand. One that the hand runs into goes along sideways.

        It never gives way downwards, so pressing on it shows as an overlap that grows.
        """
        rig, count = self.rig, len(self.path)
        objects = np.repeat(self.object_poses[None], count, 0)
        states = rig.states(self.path, objects, np.linspace(*self.openings, count))
        poses, links = rig.poses(states), len(rig.links)
        for k in np.flatnonzero(states.present[0]).tolist():
            if k in self.held:
                in_hand = np.linalg.inv(self.tool_poses[0]) @ self.object_poses[k]
                states.object_poses[:, k] = self.tool_poses @ in_hand
            elif (met := self._first_contact(poses, links + k)) is not None:
                states.positions[met:, k, :2] += self.tools[met:, :2] - self.tools[met - 1, :2]
        return states

    @cached_property
    def gaps(self) -> dict[Rule, np.ndarray]:
        carried = [len(self.rig.links) + k for k in self.held]
        return self.clearance.along(self.states, self.obstacles, self.contacts, carried)

    def _first_contact(self, poses: np.ndarray, part: int) -> int | None:
        """The first row in which a link that may touch that part has run into it."""
        links = np.flatnonzero(self.contacts.allowed[part] & self.contacts.hand).tolist()
        gaps = self.clearance.between(poses, [(part, i) for i in links])
        inside = (gaps < np.minimum(gaps[:, :1], 0) - _DEEPER_M).any(0)
        return int(inside.argmax()) if inside.any() else None
