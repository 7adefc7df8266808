"""Helpers for a file's raw rows: spot numeric cells and comments, and cite lines in messages."""

import re
from collections.abc import Mapping, Sequence

HEAD_ROWS = 1000  # The separator and the header are looked for in this many rows.
_NUMERIC = re.compile(r"\W*\d[\d\W]*(?:[eE][+-]?\d+|T\d[\d\W]*Z?)?")

Rows = Mapping[int, Sequence[str]]  # The rows that are not empty, by line.


def is_numeric(cell: str) -> bool:
    """Tell whether a cell looks like a number in any style, or like a date."""
    return bool(_NUMERIC.fullmatch(cell))


def numeric_at(row: Sequence[str]) -> set[int]:
    """Return the positions of the row's numeric cells."""
    return {j for j, cell in enumerate(row) if is_numeric(cell)}


def n_filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def is_comment(row: Sequence[str]) -> bool:
    return row[0].startswith("#")


def cite_lines(lines: Sequence[int], unit: str) -> str:
    """Name a few lines, such as "rows 4 and 9", or the first of many."""
    if len(lines) > 3:
        return f"{len(lines):,} {unit}s, from {unit.split()[-1]} {lines[0]}"
    *others, last = map(str, lines)
    return f"{unit}s {', '.join(others)} and {last}" if others else f"{unit} {last}"
