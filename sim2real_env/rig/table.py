"""State tables: one CSV row for each photo."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath
from unicodedata import normalize

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike, atomic, read_text
from sim2real_env.rig.rig import Rig
from sim2real_env.rig.states import States

# A spreadsheet runs a cell that starts like this. A leading apostrophe keeps it text.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_SLACK = 0.05  # a real arm's limits differ a little from its URDF's


@dataclass(frozen=True, eq=False)
class StateTable:
    """Without joint columns the arm is at home; objects without columns or cells are absent."""

    photos: list[str]
    states: States
    has_joints: bool
    has_objects: bool
    has_yaws: bool = True  # else some objects have only a place, and stand unturned in `states`

    @cached_property
    def _rows(self) -> tuple[dict[str, int], dict[str, int]]:
        by_name = {_key(name): row for row, name in enumerate(self.photos)}
        by_stem = {_key(photo_stem(name)): row for row, name in enumerate(self.photos)}
        return by_name, by_stem if len(by_stem) == len(by_name) else {}

    def rows_for(self, photos: Sequence[str]) -> np.ndarray:
        """Each photo's row. Folders, letter case and, if unambiguous, suffixes may differ."""
        by_name, by_stem = self._rows
        rows = [by_name.get(_key(n), by_stem.get(_key(photo_stem(n)), -1)) for n in photos]
        if missing := [name for name, row in zip(photos, rows, strict=True) if row < 0]:
            raise Sim2RealError(
                f"The state table has no row for {missing[0]} ({len(missing)} of {len(photos)} "
                "photos lack one). Add the rows, or move those photos away."
            )
        return np.array(rows)


def photo_stem(name: str) -> str:
    """A photo's name without folders or an extension; the tail of `1.5` is not an extension."""
    path = PureWindowsPath(name)
    return path.name if path.suffix[1:].isdigit() else path.stem


def joint_columns(rig: Rig) -> list[str]:
    return [
        f"joint{j + 1}_{'m' if slides else 'rad'}" for j, slides in enumerate(rig.arm.prismatic)
    ]


def object_columns(name: str) -> list[str]:
    return [f"{name}_x_m", f"{name}_y_m", f"{name}_yaw_rad"]


def read_table(path: PathLike, rig: Rig) -> StateTable:
    try:
        return _interpret(*_cells(read_text(path)), rig)
    except (ValueError, csv.Error) as error:
        raise Sim2RealError(f"{path}: {error}") from None


def write_table(
    path: PathLike,
    rig: Rig,
    photos: Sequence[str],
    joints: np.ndarray | None = None,
    objects: np.ndarray | None = None,
    extra: Mapping[str, Sequence[float] | np.ndarray] | None = None,
) -> None:
    """Write (N, J) `joints`, (N, K, 2 or 3) `objects` and `extra` columns. NaN is left empty."""
    columns: dict[str, Sequence[float] | np.ndarray] = {}
    if joints is not None:
        columns.update(zip(joint_columns(rig), joints.T, strict=True))
    if objects is not None:
        for k, part in enumerate(rig.objects):
            columns.update(zip(object_columns(part.name), objects[:, k].T, strict=False))
    columns.update(extra or {})
    with atomic(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["photo", *map(_as_text, columns)])
        for row, photo in enumerate(photos):
            values = [column[row] for column in columns.values()]
            writer.writerow([_as_text(photo), *("" if np.isnan(v) else f"{v:.7g}" for v in values)])


def _as_text(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _from_text(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _fold(text: str) -> str:
    return normalize("NFC", text).casefold()


def _key(name: str) -> str:
    return _fold(PureWindowsPath(name).name)


def _column_key(name: str) -> str:
    return re.sub(r"[\s_]+", "_", _fold(name).strip())


def _cells(text: str) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header and the numbered rows, split by the separator that shows a `photo` column."""
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        rows = ((reader.line_num, [_from_text(cell) for cell in row]) for row in reader)
        for _, row in rows:
            header = [_column_key(cell) for cell in row]
            if "photo" in header and sum(map(bool, header)) > 1:
                return header, [(n, cells) for n, cells in rows if any(cells) and cells != row]
    raise ValueError("no header row with a `photo` column and state columns beside it.")


def _interpret(header: list[str], rows: list[tuple[int, list[str]]], rig: Rig) -> StateTable:
    if not rows:
        raise ValueError("there is no row under the header.")
    joints = joint_columns(rig)
    objects = [[_column_key(name) for name in object_columns(part.name)] for part in rig.objects]
    known = {*joints, *(name for names in objects for name in names)}
    for name in filter(None, header):
        if header.count(name) > 1:
            raise ValueError(f"the column {name} appears twice.")
        if name not in known and re.fullmatch(
            r"joint_?\d+(_[a-z]+)?|.+_(x|y|yaw)_(m+|rad|deg)", name
        ):
            raise ValueError(f"the rig has no {name}. Its columns are {', '.join(sorted(known))}.")
    for line, cells in rows:
        if any(cells[len(header) :]) or len(cells) < len(np.trim_zeros(header, "b")):
            raise ValueError(f"line {line} has {len(cells)} cells for {len(header)} columns.")

    def read(names: list[str], needed: int) -> np.ndarray:
        values = np.full((len(rows), len(names)), np.nan)
        for index, name in enumerate(names):
            if name in header:
                column = header.index(name)
                values[:, index] = [_number(cells[column], name, line) for line, cells in rows]
            elif index < needed:
                raise ValueError(f"the column {name} is missing.")
        return values

    def refuse(bad: np.ndarray, names: list[str], why: str) -> None:
        for row, column in np.argwhere(bad)[:1]:
            raise ValueError(f"line {rows[row][0]}: {names[column]} {why}")

    has_joints = any(name in header for name in joints)
    has_objects = any(name in header for names in objects for name in names)
    if not (has_joints or has_objects):
        raise ValueError(f"no state column. This rig's are {', '.join(sorted(known))}.")
    states = rig.states(
        read(joints, len(joints)) if has_joints else np.tile(rig.home, (len(rows), 1))
    )
    low, high = rig.arm.limits.T
    refuse(np.isnan(states.joints), joints, "is empty.")
    beyond = (states.joints < low - _SLACK) | (states.joints > high + _SLACK)
    refuse(beyond, joints, "is beyond the joint's limits. Is it in degrees?")
    planar = states.planar.copy()
    for k, names in enumerate(objects if has_objects else []):
        poses = planar[:, k] = read(names, 2)
        empty = np.isnan(poses[:, :2])
        refuse(empty & ~empty.all(1, keepdims=True), names, "is empty, but not its partner.")
        off = (poses[:, :2] < rig.table[0] - 1) | (poses[:, :2] > rig.table[1] + 1)
        refuse(off, names, "is far off the table. Is it in millimetres?")
        refuse(np.abs(poses[:, 2:]) > 4 * np.pi, names[2:], "is over two turns. Is it in degrees?")

    photos = [cells[header.index("photo")] for _, cells in rows]
    seen: set[str] = set()
    for (line, _), photo in zip(rows, photos, strict=True):
        if not Path(_key(photo)).name or _key(photo) in seen:
            raise ValueError(f"line {line}: the photo name {photo!r} is empty or repeated.")
        seen.add(_key(photo))
    has_yaws = bool((np.isnan(planar[..., 0]) | np.isfinite(planar[..., 2])).all())
    return StateTable(photos, rig.states(states.joints, planar), has_joints, has_objects, has_yaws)


def _number(cell: str, column: str, line: int) -> float:
    # No state is as large as a thousand, so a comma can only be a decimal mark.
    try:
        return float(cell.replace(",", ".").replace("−", "-") or "nan")
    except ValueError:
        raise ValueError(f"line {line}: {column} is {cell!r}, not a number.") from None
