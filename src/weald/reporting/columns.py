"""Summarise each column of a table in a line: its kind, range or levels, and missing values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from weald.runtime.arrays import F64
from weald.tables.formatting import count, format_cell, format_name
from weald.tables.frames import as_frame
from weald.tables.reading.scalars import Kind
from weald.tables.schema import Schema
from weald.tables.summary.synthetic import MIN_DISTINCT_ROWS
from weald.tables.table import Table

_SHOWN_LEVELS, _LEVEL_WIDTH = 4, 24
_DAY = 86_400


class ColumnLine(NamedTuple):
    name: str
    kind: str
    detail: str  # Its levels or range in training.
    n_missing: int


def describe_columns(
    schema: Schema, table: Table, most: int | None = None, show_rows: bool = True
) -> list[ColumnLine]:
    """Return a line for each of the first `most` columns.

    Without `show_rows`, ranges are rounded outward and rare levels are not named, so that no single
    row is disclosed.
    """
    lines = []
    for j in range(schema.n_columns)[:most]:
        values, kind = table.column(j), Kind(schema.kinds[j]).name.lower()
        if j in schema.free_text:
            kind, detail = "text", f"free text, and {count(len(schema.levels[j]), 'common value')}"
            values = np.where(table.text_numbers(j) < 0, np.nan, 0.0)
        elif schema.is_dropped[j] and schema.unseen_rate[j]:
            detail, values = "left out: nearly every row has a value of its own", values[:0]
        elif schema.levels.get(j):
            detail = _levels(schema.levels[j], values, 0 if show_rows else MIN_DISTINCT_ROWS)
            detail += "; rarer ones pooled" * bool(schema.is_pooled[j])
        else:
            detail = _range(schema.take(np.array([j])), show_rows)
        n_missing = int(np.isnan(values).sum())
        lines.append(ColumnLine(format_name(schema.label(j)), kind, detail, n_missing))
    return lines


def _shortened(text: str) -> str:
    return text if len(text) <= _LEVEL_WIDTH else text[: _LEVEL_WIDTH - 3] + "..."


def common_levels(codes: F64, n_levels: int, min_rows: int, most: int) -> list[int]:
    """Return, ascending, the `most` commonest of the levels that at least `min_rows` rows have."""
    counts = np.bincount(codes[codes < n_levels].astype(np.intp), minlength=n_levels)
    commonest = np.argsort(-counts, kind="stable")[:most].tolist()
    return sorted(code for code in commonest if counts[code] >= min_rows)


def _levels(levels: Sequence[Any], codes: F64, min_rows: int) -> str:
    named = common_levels(codes, len(levels), min_rows, len(levels))[:_SHOWN_LEVELS]
    first = [_shortened(format_name(levels[k])) for k in named]
    more = ["..."] * (0 < len(named) < len(levels))
    return f"{count(len(levels), 'level')}: {', '.join(first + more)}".removesuffix(": ")


def _range(schema: Schema, is_exact: bool) -> str:
    """Return the training range of a schema's only column as text, rounded outward unless exact."""
    (low,), (high,), (kind,) = schema.low, schema.high, schema.kinds
    if np.isnan(low):
        return "empty"
    if low < high and not is_exact:
        unit = _DAY if kind != Kind.NUMBER and high - low > 10 * _DAY else 1
        step = unit * 10 ** np.floor(np.log10(high / 2 - low / 2) - np.log10(2.5 * unit))
        step = max(step, 1) if schema.is_integer[0] else step
        low, high = np.floor(low / step + 1e-9) * step, np.ceil(high / step - 1e-9) * step + 0.0
    if kind == Kind.NUMBER:
        return f"{low:.8g} to {high:.8g}"
    ends = as_frame(schema, np.c_[[low, high]], schema.is_integer).iloc[:, 0]
    return " to ".join(map(format_cell, ends))
