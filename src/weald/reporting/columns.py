"""A line about each column of a table."""

from typing import NamedTuple

import numpy as np

from weald.explain.wording import cell, count, shown
from weald.tables.frames import as_frame
from weald.tables.scalars import Kind
from weald.tables.schema import Schema
from weald.tables.table import Table

_SHOWN_LEVELS, _LEVEL_WIDTH = 4, 24


class ColumnLine(NamedTuple):
    name: str
    kind: str
    detail: str  # Its levels or range in training.
    n_missing: int


def describe_columns(schema: Schema, table: Table, most: int | None = None) -> list[ColumnLine]:
    return [
        ColumnLine(
            shown(schema.label(j)),
            Kind(schema.kinds[j]).name.lower(),
            _detail(schema, j),
            int(np.isnan(table.column(j)).sum()),
        )
        for j in range(schema.n_columns)[:most]
    ]


def _shortened(text: str) -> str:
    return text if len(text) <= _LEVEL_WIDTH else text[: _LEVEL_WIDTH - 3] + "..."


def _detail(schema: Schema, j: int) -> str:
    if levels := schema.levels.get(j):
        first = [_shortened(shown(level)) for level in levels[:_SHOWN_LEVELS]]
        return f"{count(len(levels), 'level')}: " + ", ".join(
            first + ["..."] * (len(levels) > _SHOWN_LEVELS)
        )
    if np.isnan(schema.low[j]):
        return "empty"
    if schema.kinds[j] == Kind.NUMBER:
        return f"{schema.low[j]:.8g} to {schema.high[j]:.8g}"
    own = schema.take(np.array([j]))
    return " to ".join(
        map(cell, as_frame(own, np.array([own.low, own.high]), own.whole).iloc[:, 0])
    )
