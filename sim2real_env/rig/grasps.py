"""What the hand does to objects, by geometry alone: for when a camera cannot see them."""

import math
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from sim2real_env.rig.hulls import hull_of
from sim2real_env.rig.rig import Part, Rig
from sim2real_env.rig.states import States
from sim2real_env.rig.surface import subdivided

_SPACING_M = 0.008  # of the points that stand for a surface
_PAD_HALF_WIDTH_M, _PAD_LENGTH_M = 0.015, 0.025
_FIT_M = 0.008  # how far the gap may differ from the width of what is held
_THINNEST_M = 0.003  # fingers that are nearer together than this only push
_SHORT_FALL_M = 0.02  # what is let go of any higher may end up anywhere
_BEARINGS = np.linspace(0, 2 * np.pi, 48, endpoint=False)
_DIRECTIONS = np.array([np.cos(_BEARINGS), np.sin(_BEARINGS)])


class Hand:
    """All on the arm's last body, and the objects, as points. The tool's z axis points out."""

    def __init__(self, rig: Rig) -> None:
        self._gripper, self._objects = rig.gripper, rig.objects
        self._to_tool = np.linalg.inv(rig.arm.tool_to_last)
        self.parts = [part for part in rig.links if part.body == len(rig.arm)]
        self._shapes: dict[float, list[np.ndarray]] = {}

    def points(self, opening: float) -> list[np.ndarray]:
        """Each part's (P, 3) in the tool's frame, to the nearest twentieth of the opening."""
        if (opening := round(20 * opening) / 20) not in self._shapes:
            moves = self._gripper.motions(np.array([opening]))[0] if self._gripper else []
            self._shapes[opening] = [
                placed(self._to_tool if p.finger is None else self._to_tool @ moves[p.finger], dots)
                for p, dots in zip(self.parts, self._dots, strict=True)
            ]
        return self._shapes[opening]

    @cached_property
    def palm_m(self) -> float:
        """How far behind the tool point an object between the open pads meets the hand."""
        assert self._gripper is not None
        (left, right), points = self._gripper.pads_m[-1], np.concatenate(self.points(1))
        between = (points[:, 1] > left + _FIT_M) & (points[:, 1] < right - _FIT_M)
        return float(-points[between, 2].max(initial=-0.1))

    def span(self, tool_pose: np.ndarray, pose: np.ndarray, k: int) -> tuple[float, float] | None:
        """The least and greatest y of object k where it is level with the pads, if it is."""
        if (
            not math.dist(tool_pose[:3, 3], pose[:3, 3])
            < 2 * self._objects[k].radius_m + _PAD_LENGTH_M
        ):
            return None
        relative = tool_pose[:3, :3].T @ pose[:3]
        relative[:, 3] -= tool_pose[:3, 3] @ tool_pose[:3, :3]
        x, y, z = relative @ self._object_dots[k]
        level = y[(np.abs(x) < _PAD_HALF_WIDTH_M) & (z > -_PAD_LENGTH_M) & (z < _FIT_M)]
        return (float(level.min()), float(level.max())) if len(level) else None

    def slack_m(self, tool_pose: np.ndarray, opening: float, pose: np.ndarray, k: int) -> float:
        """How much wider the gap is than object k. NaN unless its middle is between the pads."""
        if self._gripper is None or (span := self.span(tool_pose, pose, k)) is None:
            return np.nan
        gap_m, middle_m = float(self._gripper.gap_m(opening)), self._gripper.middle_m(opening)
        is_between = abs(sum(span) / 2 - middle_m) < gap_m / 2 + _FIT_M
        return gap_m - (span[1] - span[0]) if is_between else np.nan

    def holds(self, tool_pose: np.ndarray, opening: float, pose: np.ndarray, k: int) -> bool:
        is_ajar = self._gripper is not None and self._gripper.gap_m(opening) > _THINNEST_M
        return bool(is_ajar and abs(self.slack_m(tool_pose, opening, pose, k)) < _FIT_M)

    @cached_property
    def _dots(self) -> list[np.ndarray]:
        return [_dotted(part) for part in self.parts]

    @cached_property
    def _object_dots(self) -> list[np.ndarray]:
        """Each (4, P), homogeneous."""
        return [np.insert(_dotted(part), 3, 1, axis=1).T.copy() for part in self._objects]


_HANDS: WeakKeyDictionary[Rig, Hand] = WeakKeyDictionary()


def hand_of(rig: Rig) -> Hand:
    if rig not in _HANDS:
        _HANDS[rig] = Hand(rig)
    return _HANDS[rig]


def placed(pose: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(P, 3) points moved by one (4, 4) pose."""
    return points @ pose[:3, :3].T + pose[:3, 3]


def held_objects(rig: Rig, state: States) -> list[int]:
    """The objects that the fingers are closed on, in a batch of one."""
    hand, tool_pose = hand_of(rig), rig.arm.tool_pose(state.joints[0])
    return [
        k
        for k in np.flatnonzero(state.present[0]).tolist()
        if hand.holds(tool_pose, state.openings[0], state.object_poses[0, k], k)
    ]


def moved_by_hand(rig: Rig, before: States, now: States) -> np.ndarray:
    """The (K, 4, 4) poses of the objects of `before`, once the arm and fingers are as in `now`.

    What is held is carried, what is let go of is set down, and what is in the way is pushed along.
    An object is no longer known, and NaN, if it fell or if the fingers closed where it should be.
    """
    hand, poses, opening = hand_of(rig), before.object_poses[0].copy(), now.openings[0]
    earlier, tool = rig.arm.tool_pose(np.concatenate([before.joints, now.joints]))
    for k in np.flatnonzero(before.present[0]).tolist():
        pose, hull = poses[k], hull_of(rig.objects[k])
        if was_held := hand.holds(earlier, before.openings[0], pose, k):
            pose[:] = tool @ np.linalg.inv(earlier) @ pose
        slack_m, lowest_m = hand.slack_m(tool, opening, pose, k), placed(pose, hull)[:, 2].min()
        if hand.holds(tool, opening, pose, k):
            assert rig.gripper is not None
            middle_m = np.mean(hand.span(tool, pose, k) or 0)
            pose[:3, 3] += tool[:3, 1] * (rig.gripper.middle_m(opening) - middle_m)
        elif was_held:
            pose[2, 3] -= lowest_m
            pose *= np.nan if slack_m < 0 or lowest_m > _SHORT_FALL_M else 1
        elif slack_m < 0 and opening < before.openings[0]:
            pose *= np.nan
        else:
            stride = (tool - earlier)[:2, 3]
            shapes = [placed(tool, points) for points in hand.points(opening)]
            pose[:2, 3] += _push(shapes, placed(pose, hull), stride)
    return poses


def _push(shapes: list[np.ndarray], hull: np.ndarray, stride: np.ndarray) -> np.ndarray:
    """The share of a (2,) `stride` that clears the hull of every shape, by separating axes."""
    ahead, share = stride @ _DIRECTIONS, 0.0
    for points in shapes:
        low = points[points[:, 2] < hull[:, 2].max() - _SPACING_M / 2, :2]
        if len(low) and ahead.max() > 1e-4:
            depths = (low @ _DIRECTIONS).max(0) - (hull[:, :2] @ _DIRECTIONS).min(0)
            if depths.min() > 0:
                share = max(share, (depths / ahead.clip(1e-9)).min())
    return stride * min(share, 1)


def _dotted(part: Part) -> np.ndarray:
    """(P, 3) points about evenly over its surface."""
    mesh = part.surface.mesh.welded()
    points = subdivided(mesh.vertices.astype(float), mesh.faces, _SPACING_M)[0]
    kept = np.unique((points / (_SPACING_M / 2)).round(), axis=0, return_index=True)[1]
    return np.concatenate([points[kept], hull_of(part)])
