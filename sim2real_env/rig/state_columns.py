"""What a state table's columns are called, and the joints and poses that they give."""

import re
from collections.abc import Sequence

import numpy as np

from sim2real_env.rig.arm import Arm
from sim2real_env.rig.quaternions import UNIT_SLACK, quaternion_poses, quaternions_of
from sim2real_env.rig.rig import Rig
from sim2real_env.rig.schema import name_key
from sim2real_env.rig.sheets import Sheet
from sim2real_env.rig.states import is_upright, planar_poses, upright_poses, wrap

OPENING_COLUMN = "gripper_opening"
_PLANAR = ("x_m", "y_m", "yaw_rad")
_FULL = ("x_m", "y_m", "z_m", "qw", "qx", "qy", "qz")
_LIKE_A_STATE = re.compile(r"joint_?\d+_(m+|rad|deg)|.+_((x|y|z|yaw)_(m+|rad|deg)|q[wxyz])")
_LIMIT_SLACK = 0.05  # a real arm's limits differ a little from its URDF's
_YAW_SLACK_RAD = 0.04
_LEVEL_COS = np.cos(np.radians(1))
_MAX_HEIGHT_M = 3.0


def joint_columns(rig: Rig) -> list[str]:
    return [
        f"joint{j + 1}_{'m' if slides else 'rad'}" for j, slides in enumerate(rig.arm.prismatic)
    ]


def object_columns(rig: Rig, objects: np.ndarray) -> dict[str, np.ndarray]:
    """Named (N,) columns of (N, K, 4, 4) poses, or of (N, K, 2 or 3) x, y and yaw."""
    if objects.ndim == 4 and is_upright(objects).all():
        objects = planar_poses(objects)
    columns: dict[str, np.ndarray] = {}
    for k, part in enumerate(rig.objects):
        values = objects[:, k].copy()
        if objects.ndim == 4:
            values = np.hstack(
                [values[:, :3, 3], quaternions_of(values), planar_poses(values)[:, 2:]]
            )
        else:  # a tracked object may have spun many times
            yaws = values[:, 2:]
            values[:, 2:] = np.where(np.abs(yaws) > 2 * np.pi, wrap(yaws), yaws)
        endings = (*_FULL, "yaw_rad") if objects.ndim == 4 else _PLANAR
        columns.update(zip((f"{part.name}_{end}" for end in endings), values.T, strict=False))
    return columns


def given_columns(sheet: Sheet, rig: Rig) -> tuple[bool, bool]:
    """Whether it has joints, and objects. Refuses a column that a state would be lost with."""
    joints, names = joint_columns(rig), [name_key(part.name) for part in rig.objects]
    objects = [f"{name}_{end}" for name in names for end in (*_PLANAR, *_FULL)]
    given = [re.sub("_deg$", "_rad", name) for name in sheet.header]
    has_joints, has_objects = (bool({*given} & {*each}) for each in (joints, objects))
    listed = ", ".join([*joints, *(f"{name}_{end}" for name in names for end in _PLANAR)])
    for spelt, name in zip(sheet.header, given, strict=True):
        if name in joints or name in objects:
            if given.count(name) > 1:
                raise ValueError(f"{name} is given in both radians and degrees. Keep one.")
        elif (tilt := re.fullmatch(r"(.+)_(roll|pitch)(_rad)?", name)) and tilt[1] in names:
            raise ValueError(f"give {tilt[1]}_qw, _qx, _qy and _qz in place of {spelt}.")
        elif _LIKE_A_STATE.fullmatch(name) or (
            not has_joints and re.fullmatch(r"joint_?\d+(_[a-z]+)?", name)
        ):
            raise ValueError(f"the rig has no {spelt}. Its columns are {listed}.")
    if not (has_joints or has_objects):
        raise ValueError(f"no state column. This rig's are {listed}.")
    return has_joints, has_objects


def _as_spelt(sheet: Sheet, names: list[str]) -> tuple[list[str], np.ndarray]:
    """The columns that stand for `names`, and their (N, names) values with angles in radians."""
    in_degrees = (re.sub("_rad$", "_deg", name) for name in names)
    spelt = [a if a in sheet.header else b for a, b in zip(in_degrees, names, strict=True)]
    values = sheet.numbers(spelt)
    return spelt, np.where([name.endswith("_deg") for name in spelt], np.radians(values), values)


def read_joints(sheet: Sheet, rig: Rig) -> np.ndarray:
    """(N, J) radians, or metres where prismatic."""
    names, joints = _as_spelt(sheet, joint_columns(rig))
    sheet.require(names)
    check_joints(sheet, joints, names, rig.arm)
    degrees = np.degrees(np.abs(joints[:, [name.endswith("_deg") for name in names]]))
    if degrees.shape[1] > 2 and 0.5 < degrees.max() <= 2 * np.pi and (degrees.round(6) % 0.5).any():
        raise ValueError(
            "the _deg columns look like radians. If they are, end their names in _rad."
        )
    return joints


def beyond_limits(joints: np.ndarray, arm: Arm) -> np.ndarray:
    low, high = arm.limits.T
    return (joints < low - _LIMIT_SLACK) | (joints > high + _LIMIT_SLACK)


def check_joints(sheet: Sheet, joints: np.ndarray, names: Sequence[str], arm: Arm) -> None:
    sheet.refuse(np.isnan(joints), names, "is empty.")
    beyond = beyond_limits(joints, arm)
    in_degrees = [name.endswith("_deg") for name in names]
    sheet.refuse(beyond & in_degrees, names, "is beyond the joint's limits.")
    sheet.refuse(beyond, names, "is beyond the joint's limits. Is it in degrees?")


def read_openings(sheet: Sheet, rig: Rig) -> np.ndarray | None:
    """(N,) from 0 to 1, or None if the sheet does not give them."""
    if rig.gripper is None:
        return None
    if OPENING_COLUMN not in sheet.header:
        for name in filter(re.compile("gripper|opening|finger").match, sheet.header):
            if not any(name.startswith(f"{name_key(part.name)}_") for part in rig.objects):
                raise ValueError(f"give {OPENING_COLUMN}, 0 closed to 1 open, in place of {name}.")
        return None
    openings = sheet.numbers([OPENING_COLUMN])
    sheet.refuse(np.isnan(openings), [OPENING_COLUMN], "is empty.")
    beyond = np.abs(openings - 0.5) > 0.5 + _LIMIT_SLACK
    sheet.refuse(beyond, [OPENING_COLUMN], "is not between 0 (closed) and 1 (open).")
    return openings[:, 0].clip(0, 1)


def read_object(sheet: Sheet, rig: Rig, name: str) -> tuple[np.ndarray, bool]:
    """An object's (N, 4, 4) poses, and whether every row that has it says how it is turned."""
    names = [f"{name_key(name)}_{end}" for end in _FULL]
    sheet.require(names[:2])
    place, height, wxyz = np.hsplit(sheet.numbers(names), [2, 3])
    yaw_name, yaw = _as_spelt(sheet, [f"{name_key(name)}_yaw_rad"])
    if {*names[3:]} & {*sheet.header}:
        sheet.require(names[3:])
    for values, group, why in (
        (place, names[:2], "is empty, but not its partner."),
        (wxyz, names[3:], "is empty, but not the rest of its quaternion."),
    ):
        sheet.refuse(np.isnan(values) & ~np.isnan(values).all(1, keepdims=True), group, why)
    off = [(place < rig.table[0] - 1) | (place > rig.table[1] + 1), np.abs(height) > _MAX_HEIGHT_M]
    sheet.refuse(np.hstack(off), names, "is far off the table. Is it in millimetres?")
    sheet.refuse(np.abs(yaw) > 4 * np.pi, yaw_name, "is over two turns. Is it in degrees?")

    present = ~np.isnan(place[:, 0])
    turned = present & ~np.isnan(wxyz[:, 0])
    not_unit = turned & (np.abs(np.linalg.norm(wxyz, axis=1) - 1) > UNIT_SLACK)
    sheet.refuse(not_unit[:, None], names[3:], "to _qz are not a unit quaternion.")
    poses = upright_poses(np.hstack([place, yaw]))
    if turned.any():
        poses[turned] = quaternion_poses(poses[turned, :3, 3], wxyz[turned])
    # For a tilted object, tools mean by yaw either the nearest turn or the heading of its x axis.
    meanings = np.stack([planar_poses(poses)[:, 2], np.arctan2(*poses[:, [1, 0], 0].T)], axis=1)
    disagrees = np.abs(wrap(meanings - yaw)).min(1, keepdims=True) > _YAW_SLACK_RAD
    sheet.refuse(disagrees, yaw_name, "disagrees with the quaternion beside it. Keep one.")
    tilted = poses[:, 2:3, 2] < _LEVEL_COS
    sheet.refuse(tilted & np.isnan(height), names[2:], "is needed for an object that is tilted.")
    poses[present, 2, 3] = np.nan_to_num(height[present, 0])
    return poses, bool((~present | turned | ~np.isnan(yaw[:, 0])).all())
