"""The contacts that a motion may make, and how much room it must leave everywhere else."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sim2real_env.rig import Rig

GAP_M = 0.015
_NEAR_M = 0.005  # between hulls, each of which is already larger than its part
_TOUCHING_M = -0.006  # two hulls overlap by up to this much where their parts only touch
_CLOSE = "would come too close to"


class Rule(NamedTuple):
    """One kind of distance, and the least that it may shrink to."""

    subject: str
    verb: str
    thing: str
    least_m: float = GAP_M


TABLE = Rule("the arm", _CLOSE, "the table")
# The links' places are known better than anything else's.
ITSELF = Rule("the arm", _CLOSE, "the arm itself", 0.005)
OBJECT = Rule("the arm", _CLOSE, "an object")
OBSTACLE = Rule("the arm", _CLOSE, "an obstacle")
OBJECT_AREA = Rule("the arm", _CLOSE, "the space where objects stand")
# The rest apply only where some contact is allowed. A load is an object that the hand moves.
HAND_TABLE = Rule("the hand", _CLOSE, "the table", 0.002)
HAND_OBJECT = Rule("the hand", _CLOSE, "an object", _NEAR_M)
HAND_PRESS = Rule("the hand", "would press on", "an object", _TOUCHING_M)
LOAD_TABLE = Rule("the object", "would be pressed into", "the table", _TOUCHING_M / 2)
LOAD_OBJECT = Rule("the object", _CLOSE, "another", _NEAR_M)
LOAD_PRESS = Rule("the object", "would be pressed into", "another", _TOUCHING_M)
LOAD_OBSTACLE = Rule("the object", _CLOSE, "an obstacle")


@dataclass(frozen=True, eq=False)
class Contacts:
    """Indices are into `rig.parts`."""

    allowed: np.ndarray  # (parts, parts) bool, symmetric
    hand: np.ndarray  # (parts,) bool: the links that may work among objects, close to the table

    @classmethod
    def named(cls, rig: Rig, pairs: Iterable[Iterable[str]] = ()) -> "Contacts":
        names, links = [part.name for part in rig.parts], len(rig.links)
        allowed = np.zeros((len(names),) * 2, bool)
        for first, second in (map(names.index, pair) for pair in pairs):
            allowed[first, second] = allowed[second, first] = True
        hand = allowed[:, links:].any(1) & (np.arange(len(names)) < links)
        return cls(allowed, hand | (hand.any() & (rig.part_bodies == len(rig.arm))))

    @property
    def touchable(self) -> np.ndarray:
        """(parts,) bool: the objects that the hand may touch."""
        return self.allowed[self.hand].any(0) & ~self.hand
