"""Other tools' joint logs: LeRobot's Parquet files, and `rostopic echo -p` of joint states."""

import itertools
import json
import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import numpy as np

from sim2real_env.files import read_text
from sim2real_env.recordings.layout import INFO, STATE, parquet_file
from sim2real_env.rig.arm import Arm
from sim2real_env.rig.rig import Rig
from sim2real_env.rig.sheets import NAME_COLUMNS, TIME_COLUMN, Sheet, column_key
from sim2real_env.rig.state_columns import check_joints, joint_columns

MAX_PARQUET_ROWS = 1_000_000
MAX_GAP_S = 0.25
"""Joints are interpolated between rows that are at most this far apart."""

_SAME_MOMENT_S = 0.02
_UNIX_TIME = re.compile(r"(?<![\d.])(1\d{9})[._]?(\d{0,9})(?!\d)")
_WHOLE_SET = "Give the data set's folder, in place of both the video and this file."

_log = logging.getLogger(__name__)


class TimedPhotos(Protocol):
    """What is needed of `Photos` to match a log to them."""

    @property
    def path(self) -> Path: ...

    @property
    def files(self) -> list[Path] | None: ...

    def frame_times_s(self) -> dict[str, float]: ...


def joint_indices(logged: Sequence[str], arm: Arm) -> list[int] | None:
    """Where each of the arm's joints is among the `logged` names, which may have a prefix."""
    names = [name.casefold().removesuffix(".pos") for name in logged]
    indices = []
    for joint in map(str.casefold, joint_names(arm)):
        found = [n for n, name in enumerate(names) if name == joint] or [
            n for n, name in enumerate(names) if name.endswith((f"/{joint}", f"_{joint}"))
        ]
        if len(found) != 1:
            return None
        indices += found
    return indices


def joint_names(arm: Arm) -> Sequence[str]:
    return arm.names or [f"joint{j + 1}" for j in range(len(arm))]


def _other_joints(logged: Sequence[str], arm: Arm) -> ValueError:
    return ValueError(
        f"it logs {', '.join(logged)}, where the rig needs each of "
        f"{', '.join(joint_names(arm))} once."
    )


def read_parquet(path: Path, rig: Rig) -> Sheet:
    """Its plain columns, with any `observation.state` as the rig's joint columns."""
    with parquet_file(path, ()) as file:
        if file.metadata.num_rows > MAX_PARQUET_ROWS:
            raise ValueError(f"it is over the limit of {MAX_PARQUET_ROWS:,} rows.")
        plain = [each.name for each in file.schema_arrow if not each.type.num_fields]
        columns = file.read(sorted({*plain, STATE} & {*file.schema_arrow.names})).to_pydict()
    if len(episodes := set(columns.get("episode_index", ()))) > 1:
        raise ValueError(f"it holds {len(episodes)} episodes. {_WHOLE_SET}")
    if states := columns.pop(STATE, None):
        if not all(isinstance(state, list) and len(state) == len(states[0]) for state in states):
            raise ValueError(f"{STATE} is not a list of one length in every row.")
        indices = _state_indices(path, len(states[0]), rig.arm)
        if rig.gripper is not None and len(indices) < len(states[0]):
            raise ValueError(f"it logs more than the arm's joints. {_WHOLE_SET}")
        for name, index in zip(joint_columns(rig), indices, strict=True):
            columns[name] = [state[index] for state in states]
    header = [column_key(name) for name in columns]
    if not {*NAME_COLUMNS} & {*header}:
        raise ValueError("it has no `frame_index` or `photo` column.")
    rows = [[str(cell) for cell in row] for row in zip(*columns.values(), strict=True)]
    return Sheet(header, rows, list(range(len(rows))), "row")


def _state_indices(path: Path, width: int, arm: Arm) -> Sequence[int]:
    """By the names in the data set's `meta/info.json`, if there is one that has them."""
    infos = (folder / INFO for folder in path.resolve().parents[:3])
    info, names = next(filter(Path.is_file, infos), None), None
    if info is not None:
        try:
            names = json.loads(read_text(info))["features"][STATE]["names"]
        except (KeyError, TypeError, ValueError):
            raise ValueError(f"{info} does not describe {STATE}.") from None
        names = next(iter(names.values()), None) if isinstance(names, dict) else names
    if not isinstance(names, list) or len(names) != width:
        if width != len(arm):
            raise ValueError(
                f"{STATE} has {width} numbers for {len(arm)} joints, and no meta/info.json above "
                "it says which they are."
            )
        return range(width)
    names = [str(name) for name in names]
    numbered = [
        n for n, name in enumerate(names) if re.fullmatch(r"(motor|joint)_\d+(\.pos)?", name)
    ]
    indices = joint_indices(names, arm) or numbered
    if len(indices) != len(arm):
        raise _other_joints(names, arm)
    return indices


def joints_by_time(
    sheet: Sheet, arm: Arm, sources: Sequence[TimedPhotos]
) -> tuple[list[str], np.ndarray]:
    """The name of each photo or frame, and the (N, J) joints at the moment that it was taken."""
    if not sources:
        raise ValueError("its rows have times and no photos, so it needs a video to be matched to.")
    times, joints = _joint_states(sheet, arm)
    moments = {name: time for each in sources for name, time in _moments(each, times).items()}
    names, wanted = list(moments), np.array(list(moments.values()))
    after = np.searchsorted(times, wanted)
    edges = np.concatenate([[-np.inf], times, [np.inf]])
    since, until = wanted - edges[after], edges[after + 1] - wanted
    unknown = (since + until > MAX_GAP_S) & (np.minimum(since, until) > _SAME_MOMENT_S)
    for n in np.flatnonzero(unknown)[:1]:
        gap = since[n] + until[n]
        where = f"in a gap of {gap:.2f} s in" if np.isfinite(gap) else "outside"
        raise ValueError(
            f"{names[n]}, taken {wanted[n] - times[0]:.2f} s after its first row, is {where} the "
            f"log, which lasts {np.ptp(times):.2f} s. The joints of {unknown.sum()} of "
            f"{len(names)} frames are unknown: leave those frames out."
        )
    unwrapped = np.where(arm.prismatic, joints, np.unwrap(joints, axis=0))
    between = np.stack([np.interp(wanted, times, column) for column in unwrapped.T], axis=1)
    nearest = np.where(since < until, after - 1, after)
    between += (joints - unwrapped)[nearest]  # a joint that wraps at ±π does not sweep back
    return names, np.where((since + until > MAX_GAP_S)[:, None], joints[nearest], between)


def _joint_states(sheet: Sheet, arm: Arm) -> tuple[np.ndarray, np.ndarray]:
    """(N,) increasing Unix times in seconds, and (N, J) joints.

    The header fits only the first message, and a gripper's may come between the arm's, so each
    row is read by its own names, which its positions follow.
    """
    sheet.require(["field.name0", "field.position0"])
    start = sheet.header.index("field.name0")
    orders: dict[tuple[str, ...], list[int] | None] = {}
    kept, positions = [], []
    for row, cells in enumerate(sheet.rows):
        logged = tuple(itertools.takewhile(_is_a_name, cells[start:]))
        if logged not in orders:
            orders[logged] = joint_indices(logged, arm)
        if (order := orders[logged]) is not None:
            if len(cells) < start + 2 * len(logged):
                raise ValueError(f"{sheet.where(row)} is cut short.")
            kept.append(row)
            positions.append([sheet.number(row, start + len(logged) + n, logged[n]) for n in order])
    if not kept:
        raise _other_joints(max(orders, key=len), arm)
    sheet = replace(sheet, rows=[sheet.rows[n] for n in kept], lines=[sheet.lines[n] for n in kept])
    joints = np.array(positions)
    check_joints(sheet, joints, joint_names(arm), arm)
    # The stamp says when the joints were read; `%time` only when the message arrived.
    arrived, stamped = sheet.numbers([TIME_COLUMN, "field.header.stamp"]).T
    times = (stamped if (stamped > 0).all() else arrived) / 1e9
    sheet.refuse(~np.isfinite(times)[:, None], [TIME_COLUMN], "is empty.")
    distinct, rows = np.unique(times, return_index=True)
    if len(distinct) < len(times) / 2:
        raise ValueError("most of its times are equal. Did a spreadsheet round them?")
    return distinct, joints[rows]


def _is_a_name(cell: str) -> bool:
    return not re.fullmatch(r"[-+.\d][-+.,\deE]*|-?nan|-?inf|", cell)


def _unix_time_s(file: Path) -> float | None:
    found = _UNIX_TIME.search(file.stem)
    return None if found is None else float(f"{found[1]}.{found[2]}")


def _moments(source: TimedPhotos, log_times_s: np.ndarray) -> dict[str, float]:
    """When each photo or frame was taken, on the log's clock."""
    if source.files is not None:
        stamps = {file.name: _unix_time_s(file) for file in source.files}
        known = {name: time for name, time in stamps.items() if time is not None}
        if len(known) < len(stamps):
            raise ValueError(
                f"its rows have times, and {min(stamps.keys() - known)} has none. Give a video, or "
                "name each photo by its Unix time, such as 1700000000.25.jpg."
            )
        return known
    frames, start = source.frame_times_s(), _unix_time_s(source.path)
    if start is None:
        start = log_times_s[0]
        if (spare_s := np.ptp(log_times_s) - max(frames.values())) > 1:
            _log.warning(
                "The joint log lasts %.1f s longer than %s, which is taken to start with it. If it "
                "started later, name it by the Unix time of its first frame.",
                spare_s,
                source.path,
            )
    return {name: start + time for name, time in frames.items()}
