"""State tables: one row for each photo."""

import csv
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Literal
from unicodedata import normalize

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike, atomic, legible, read_text
from sim2real_env.recordings.layout import Recording
from sim2real_env.rig.joint_logs import TimedPhotos, joints_by_time, read_parquet
from sim2real_env.rig.light import LIGHT_COLUMNS
from sim2real_env.rig.recorded import recorded_states
from sim2real_env.rig.rig import Rig
from sim2real_env.rig.sheets import NAME_COLUMNS, TIME_COLUMN, Sheet, as_text, read_sheet
from sim2real_env.rig.state_columns import (
    OPENING_COLUMN,
    given_columns,
    joint_columns,
    object_columns,
    read_joints,
    read_object,
    read_openings,
)
from sim2real_env.rig.states import States

MAX_CSV_BYTES = 1 << 28


@dataclass(frozen=True, eq=False)
class StateTable:
    """Without joint columns the arm is at home; objects with empty cells are absent."""

    photos: list[str]
    states: States
    has_joints: bool
    has_objects: bool
    has_yaws: bool = True  # else some objects have only a place, and stand unturned in `states`
    has_openings: bool = False  # else a gripper is open in `states`

    @cached_property
    def _rows(self) -> list[dict[str | None, int]]:
        """By name, by stem and by frame number. A key that two rows have gives neither."""
        lookups: list[dict[str | None, int]] = [{}, {}, {}]
        for row, name in enumerate(self.photos):
            keys = _key(name), _key(photo_stem(name)), _frame_number(name)
            for lookup, key in zip(lookups, keys, strict=True):
                lookup[key] = -1 if key is None or key in lookup else row
        return lookups

    @cached_property
    def _exact_rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.photos)}

    def _row_of(self, name: str) -> int:
        if name in self._exact_rows:  # `_rows` is slow to build for a long recording
            return self._exact_rows[name]
        by_name, by_stem, by_number = self._rows
        stem = _key(photo_stem(name))
        return by_name.get(_key(name), by_stem.get(stem, by_number.get(_frame_number(stem), -1)))

    def rows_for(self, photos: Sequence[str]) -> np.ndarray:
        """Each photo's row. Folders, letter case and, if unambiguous, suffixes may differ.

        A row named by a bare number is for that frame or photo, whatever its leading zeros.
        """
        rows = [self._row_of(name) for name in photos]
        if missing := [name for name, row in zip(photos, rows, strict=True) if row < 0]:
            raise Sim2RealError(
                f"The state table has no row for {missing[0]} ({len(missing)} of {len(photos)} "
                "photos lack one). Add the rows, or move those photos away."
            )
        return np.array(rows)


def photo_stem(name: str) -> str:
    """A photo's name without folders or an extension; the tail of `1.5` is not an extension."""
    path = PureWindowsPath(legible(name))
    return path.name if path.suffix[1:].isdigit() else path.stem


def read_table(path: PathLike, rig: Rig, *photos: TimedPhotos) -> StateTable:
    """A CSV or Parquet file, or a LeRobot data set. Rows with times are matched to `photos`."""
    if recording := Recording.at(file := Path(path)):
        states, has_openings = recorded_states(recording, rig)
        return StateTable(recording.index.names(), states, True, False, True, has_openings)
    try:
        if file.suffix.lower() in (".parquet", ".pq"):
            sheet = read_parquet(file, rig)
        elif file.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
            raise ValueError("it is a workbook. Save its sheet as CSV.")
        elif file.is_file() and file.stat().st_size > MAX_CSV_BYTES:
            raise ValueError("it is over the limit of 256 MiB for a table.")
        else:
            sheet = read_sheet(read_text(file))
        if not sheet.rows:
            raise ValueError("there is no row under the header.")
        if TIME_COLUMN in sheet.header and "photo" not in sheet.header:
            names, joints = joints_by_time(sheet, rig.arm, photos)
            return StateTable(names, rig.states(joints), has_joints=True, has_objects=False)
        return _interpret(sheet, rig)
    except (ValueError, csv.Error) as error:
        raise Sim2RealError(f"{path}: {error}") from None


def log_beside(folder: Path) -> Path:
    """Where `capture` keeps the joint log of a folder of photos."""
    return folder.resolve().with_name(f"{folder.resolve().name}.csv")


def known_states(
    states: PathLike | Literal[False] | None, rig: Rig, folder: PathLike, *photos: TimedPhotos
) -> StateTable | None:
    """The table `states` or, without one, the joints in the log beside the photos' `folder`.

    A LeRobot data set is its own log. `False` leaves either unread.
    """
    if states is False:
        return None
    if states is not None:
        return read_table(states, rig, *photos)
    if Recording.at(Path(folder)):
        return read_table(folder, rig)
    if not (Path(folder).is_dir() and (log := log_beside(Path(folder))).is_file()):
        return None
    try:
        table = read_table(log, rig, *photos)
    except Sim2RealError as error:
        raise Sim2RealError(
            f"{error} If it is not these photos' joint log, pass --no-log."
        ) from None
    arm_only = rig.states(table.states.joints, openings=table.states.openings)
    return replace(table, states=arm_only, has_objects=False) if table.has_joints else None


def write_table(
    path: PathLike,
    rig: Rig,
    photos: Sequence[str],
    joints: np.ndarray | None = None,
    objects: np.ndarray | None = None,
    extra: Mapping[str, Sequence[float] | np.ndarray] | None = None,
    openings: np.ndarray | None = None,
) -> None:
    """Write (N, J) `joints`, a gripper's (N,) `openings`, `objects` and `extra`. NaN is left empty.

    `objects` are (N, K, 4, 4) poses or (N, K, 2 or 3) x, y and yaw. Heights and quaternions are
    written only if some object is not upright on the table.
    """
    columns: dict[str, Sequence[float] | np.ndarray] = {}
    if joints is not None:
        columns.update(zip(joint_columns(rig), joints.T, strict=True))
    if openings is not None and rig.gripper is not None:
        columns[OPENING_COLUMN] = openings
    if objects is not None:
        columns.update(object_columns(rig, objects))
    columns.update(extra or {})
    with atomic(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["photo", *map(as_text, columns)])
        for row, photo in enumerate(photos):
            values = [column[row] for column in columns.values()]
            cells = ["" if np.isnan(value) else f"{value:.7g}" for value in values]
            writer.writerow([as_text(legible(photo)), *cells])


def _key(name: str) -> str:
    spaced = legible(name).replace("\N{NO-BREAK SPACE}", " ")
    return normalize("NFC", PureWindowsPath(spaced).name).casefold()


def _frame_number(name: str) -> str | None:
    found = re.fullmatch(r"0*(\d+)(\.0)?", name)
    return None if found is None else found[1]


def _interpret(sheet: Sheet, rig: Rig) -> StateTable:
    sheet.check_shape()
    has_joints, has_objects = given_columns(sheet, rig)
    joints = read_joints(sheet, rig) if has_joints else np.tile(rig.home, (len(sheet.rows), 1))
    openings = read_openings(sheet, rig)
    states, has_yaws = rig.states(joints, openings=openings), True
    for k, part in enumerate(rig.objects if has_objects else ()):
        states.object_poses[:, k], turned = read_object(sheet, rig, part.name)
        has_yaws &= turned
    states.lights[:] = np.nan_to_num(sheet.numbers(LIGHT_COLUMNS))
    sheet.refuse(
        np.abs(states.lights) > 2 * np.pi, LIGHT_COLUMNS, "is not a light that `locate` finds."
    )
    column = next(sheet.header.index(name) for name in NAME_COLUMNS if name in sheet.header)
    photos, seen = [cells[column] for cells in sheet.rows], set()
    for row, photo in enumerate(photos):
        if not Path(_key(photo)).name or _key(photo) in seen:
            raise ValueError(f"{sheet.where(row)}: the photo name {photo!r} is empty or repeated.")
        seen.add(_key(photo))
    return StateTable(photos, states, has_joints, has_objects, has_yaws, openings is not None)
