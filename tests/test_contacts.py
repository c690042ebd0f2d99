"""The guard allows the contacts that are named, and no others."""

import numpy as np
import pytest

from harness.cells import GRASP
from sim2real_env import load_rig
from sim2real_env.control.modes import pointing_down
from sim2real_env.real.limits import Limits
from sim2real_env.rig.envelope import Envelope
from sim2real_env.rig.grasps import hand_of

CUBE = np.stack(np.meshgrid(*[[-0.01, 0.01]] * 3), -1).reshape(8, 3)
RIG = load_rig(GRASP / "rig.yaml")
GRIP = float(RIG.gripper.opening_at(0.04))
LIMITS = Limits(RIG, Envelope(np.array([[-1.0] * 3, [1.0] * 3]), RIG.arm.limits.T))


def objection(start, end, opening=1, to=None, can=None, lifted=None, obstacle=None, may="cube"):
    """Places are millimetres from the cube's, and the fingers close along y.

    With `lifted`, the cube is in them, that high above the table.
    """
    origin = np.array([0.45, 0, 0])
    points = origin + np.array([start, end]) / 1000
    ends = RIG.arm.inverse_kinematics(points, RIG.home, 30, pointing_down(np.zeros(2)))
    planar = np.array([origin, origin + np.divide([*(can or [np.nan] * 2), 0], 1000), [np.nan] * 3])
    poses = RIG.states(objects=planar[None]).object_poses[0]
    poses[0, 2, 3] = (lifted or 0) / 1000
    LIMITS.allow([(part.name, may) for part in hand_of(RIG).parts if may])
    obstacles = [] if obstacle is None else [origin + np.divide(obstacle, 1000) + CUBE]
    stroke, held = (opening, opening if to is None else to), [] if lifted is None else [0]
    return LIMITS.objection(*ends, poses, obstacles, stroke, held) or ""


DOWN, STILL = ([0, 0, 60], [0, 0, 20]), ([0, 0, 20], [0, 0, 20])
PUSH, CARRY = ([-50, 0, 22], [-10, 0, 22]), ([0, 0, 40], [40, 0, 40])
CASES = {
    "around the target": (DOWN, {}, ""),
    "with no contact named": (([0, 0, 100], [0, 0, 60]), {"may": None}, "too close"),
    "around another object": (DOWN, {"may": "can", "opening": 0.48}, "hand would come too close"),
    "into the table": (([0, 0, 20], [0, 0, -5]), {}, "hand would come too close to the table"),
    "onto a neighbour": (DOWN, {"can": [0, 70]}, "hand would come too close to an object"),
    "onto the target": (([0, 0, 70], [0, 0, 30]), {"opening": 0}, "would press on an object"),
    "by an obstacle": (DOWN, {"obstacle": [0, 65, 10]}, "too close to an obstacle"),
    "closing": (STILL, {"to": 0}, ""),
    "closing onto the table": (([0, 0, 10], [0, 0, 10]), {"to": 0}, "too close to the table"),
    "opening into a neighbour": (STILL, {"opening": GRIP, "to": 1, "can": [0, 90]}, "an object"),
    "pushing": (PUSH, {"opening": 0, "can": [100, 0]}, ""),
    "pushing into another": (PUSH, {"opening": 0, "can": [65, 0]}, "too close to another"),
    "pushing at an obstacle": (PUSH, {"opening": 0, "obstacle": [60, 0, 10]}, "object would come"),
    "lifting by a neighbour": (DOWN[::-1], {"opening": GRIP, "lifted": 0, "can": [47, 0]}, ""),
    "carrying": (CARRY, {"opening": GRIP, "lifted": 20}, ""),
    "carrying into another": (CARRY, {"opening": GRIP, "lifted": 20, "can": [83, 0]}, "another"),
    "setting down": (DOWN, {"opening": GRIP, "lifted": 40}, ""),
    "pressing down": (DOWN, {"opening": GRIP, "lifted": 34}, "pressed into the table"),
    "letting go": (STILL, {"opening": GRIP, "to": 1, "lifted": 2}, ""),
    "dropping": (DOWN[:1] * 2, {"opening": GRIP, "to": 1, "lifted": 40}, "would drop cube"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_motion_is_refused_for_the_harm_that_it_would_do(case):
    ends, options, why = CASES[case]
    found = objection(*ends, **options)
    assert why in found
    assert bool(why) == bool(found), found
