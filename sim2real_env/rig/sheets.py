"""The cells of a CSV file, as people and spreadsheets save it."""

import csv
import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sim2real_env.rig.schema import name_key

NAME_COLUMNS = ("photo", "frame", "frame_index")
"""The first of these that a table has says which photo a row is for."""

TIME_COLUMN = "%time"

# A spreadsheet runs a cell that starts like this. A leading apostrophe keeps it text.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_SUMMARY = re.compile(r"((grand |sub-?)?totals?|sum|average|mean|median|min|max):?", re.IGNORECASE)
_NO_VALUE = ("", "na", "n/a", "#n/a", "null", "none")


@dataclass(frozen=True)
class Sheet:
    """Its faults are raised as `ValueError`, for the caller to add the file's name to."""

    header: list[str]  # as `column_key` spells it
    rows: list[list[str]]
    lines: list[int]  # where each row is in the file
    line_word: str = "line"

    def where(self, row: int) -> str:
        return f"{self.line_word} {self.lines[row]}"

    def check_shape(self) -> None:
        for name in filter(None, self.header):
            if self.header.count(name) > 1:
                raise ValueError(f"the column {name} appears twice.")
        width, named = len(self.header), len(np.trim_zeros(self.header, "b"))
        for row, cells in enumerate(self.rows):
            if any(cells[width:]) or len(cells) < named:
                raise ValueError(f"{self.where(row)} has {len(cells)} cells for {width} columns.")

    def number(self, row: int, column: int, name: str) -> float:
        # No state is as large as a thousand, so a comma can only be a decimal mark.
        cell = self.rows[row][column]
        try:
            if not math.isinf(value := float(cell.replace(",", ".").replace("−", "-"))):
                return value
        except ValueError:
            if cell.lower() in _NO_VALUE:
                return np.nan
        raise ValueError(f"{self.where(row)}: {name} is {cell!r}, not a number.")

    def numbers(self, names: Sequence[str]) -> np.ndarray:
        """(rows, names). Empty cells, and columns that the sheet lacks, are NaN."""
        values = np.full((len(self.rows), len(names)), np.nan)
        for index, name in enumerate(names):
            if name in self.header:
                column = self.header.index(name)
                values[:, index] = [self.number(row, column, name) for row in range(len(values))]
        return values

    def require(self, names: Sequence[str]) -> None:
        for name in names:
            if name not in self.header:
                raise ValueError(f"the column {name} is missing.")

    def refuse(self, bad: np.ndarray, names: Sequence[str], why: str) -> None:
        """Raise for the first cell that is true in (rows, names) `bad`."""
        for row, column in np.argwhere(bad)[:1]:
            raise ValueError(f"{self.where(row)}: {names[column]} {why}")


def column_key(name: str) -> str:
    """`Joint1 (rad)` is `joint1_rad`."""
    return name_key(re.sub(r"[(\[](rad|deg|mm|m)[)\]]\s*$", r" \1", name, flags=re.IGNORECASE))


def as_text(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _from_text(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def read_sheet(text: str) -> Sheet:
    """Split by whichever separator shows a header. Titles, blanks and totals are left out."""
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        rows = ((reader.line_num, [_from_text(cell) for cell in row]) for row in reader)
        for _, row in rows:
            header = [column_key(cell) for cell in row]
            if {*NAME_COLUMNS, TIME_COLUMN} & {*header} and sum(map(bool, header)) > 1:
                kept = {n: cells for n, cells in rows if cells != row and _holds_data(cells)}
                return Sheet(header, list(kept.values()), list(kept))
    raise ValueError("no header row with a `photo` column and state columns beside it.")


def _holds_data(cells: list[str]) -> bool:
    first = next(filter(None, cells), None)
    return first is not None and not _SUMMARY.fullmatch(first)
