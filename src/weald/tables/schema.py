"""What a model remembers about its columns, and how it reads a new table by that."""

import contextlib
import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from weald.runtime.arrays import F32, F64, I64, U8, Array, Mask
from weald.runtime.peers import ALONE, Peers
from weald.runtime.state import State, array, require
from weald.tables.columns import (
    Column,
    Labels,
    Numbers,
    is_category_dtype,
    labels_to_numbers,
    naming,
    read_labels,
    read_numbers,
    typed_numbers,
)
from weald.tables.names import (
    Names,
    find_position,
    find_positions,
    match_names,
    names_from_state,
    names_to_state,
)
from weald.tables.ranges import find_ranges, join_ranges
from weald.tables.scalars import Kind, Level, sort_key, to_level
from weald.tables.sources import Source, open_table
from weald.tables.table import Table, replace_columns

MAX_LEVELS = 10_000_000
"""The most levels in one column. It is below 2**24, so float32 holds every code exactly."""


@dataclass(frozen=True, eq=False)
class Schema:
    """The columns that a model was fitted on. Each array has one entry per column."""

    names: Names | None
    kinds: U8
    """Values of `Kind`."""
    levels: dict[int, tuple[Level, ...]]
    """For each category column, the levels in order of their codes: numbers, then text."""
    low: F64
    high: F64
    """With `low`, the range of the finite values in training; NaN if there were none."""
    whole: Mask
    """True where no value in training had a fractional part."""
    has_gaps: Mask
    """True where a value in training was missing."""

    @classmethod
    def learn(
        cls,
        X: Any,
        categorical_features: Any = None,
        rows: Array | None = None,
        peers: Peers = ALONE,
    ) -> tuple[Self, Table]:
        """Learn levels and ranges from `rows` (None is all), and return the table of all rows."""
        source = open_table(X)
        _require_data(source, rows, peers)
        declared = _find_declared(categorical_features, source)
        kinds = np.full(source.n_columns, Kind.NUMBER, np.uint8)
        levels, columns = {}, {}
        for j in range(source.n_columns) if source.matrix is None else sorted(declared or ()):
            wish = None if declared is None else j in declared
            label = _label(source.names, j)
            with naming(f"column {label!r}"):
                found = _interpret(_column(source, j, keep_text=bool(wish)), wish, label)
                found = found if peers is ALONE else _as_peers_read(found, peers)
                if isinstance(found, Labels):
                    kinds[j] = Kind.CATEGORY
                    levels[j] = peers.pool(_find_levels(found, rows), _join_levels)
                    columns[j] = _encode(found, _number(levels[j]))
                else:
                    kinds[j], columns[j] = found
        table = _assemble(source, columns)
        ranges = peers.pool(find_ranges(table if rows is None else table.take(rows)), join_ranges)
        return cls(source.names, kinds, levels, *ranges), table

    def read(self, X: Any) -> Table:
        """Read new rows. Columns are matched by name where both have names, and levels by value."""
        source = open_table(X)
        positions = match_names(self.names, source.names, "X")
        if positions is None and source.n_columns != self.n_columns:
            raise ValueError(
                f"X has {source.n_columns} features, but weald is expecting {self.n_columns} "
                "features as input."
            )
        needed = range(self.n_columns) if source.matrix is None else self._not_numbers
        columns = {}
        for j in needed:
            with naming(f"column {self.label(j)!r}"):
                column = _column(source, positions[j] if positions else j, j in self._with_text)
                read = self._read_category if j in self.levels else self._read_numbers
                columns[j] = read(j, column)
        return _assemble(source, columns)

    @property
    def n_columns(self) -> int:
        """The number of columns."""
        return len(self.kinds)

    @cached_property
    def is_categorical(self) -> Mask:
        """True for the category columns."""
        return np.asarray(self.kinds == Kind.CATEGORY)

    @cached_property
    def n_levels(self) -> I64:
        """Each column's number of levels, which is 0 unless it is a category."""
        counts = np.zeros(self.n_columns, np.int64)
        counts[list(self.levels)] = [len(levels) for levels in self.levels.values()]
        return counts

    @cached_property
    def plain(self) -> bool:
        """True if every column is a number, so that a float matrix needs no translation."""
        return not self._not_numbers

    def position(self, column: object) -> int:
        """Find a column by name or, failing that, by position."""
        return find_position(self.names, self.n_columns, column)

    def positions(self, columns: Any) -> list[int]:
        """Find one column, or each of several."""
        return find_positions(self.names, self.n_columns, columns)

    def label(self, j: int) -> str:
        """Return a column's name as text, or "x0", "x1", ... if there are no names."""
        return _label(self.names, j)

    def take(self, columns: I64) -> Self:
        """Return the schema of some of the columns."""
        names = self.names and tuple(self.names[j] for j in columns)
        levels = {k: self.levels[j] for k, j in enumerate(columns.tolist()) if j in self.levels}
        kinds, *ranges = (
            x[columns] for x in (self.kinds, self.low, self.high, self.whole, self.has_gaps)
        )
        return type(self)(names, kinds, levels, *ranges)

    def stretched_to(self, X: Any) -> Self:
        """Return a schema with X's ranges, in which no column is whole.

        X's new levels follow the known ones, which keep their codes.
        """
        source, levels = open_table(X), dict(self.levels)
        if not self.read(X).n_rows:
            return self
        positions = match_names(self.names, source.names, "X") or range(self.n_columns)
        for j, known in self.levels.items():
            found = _find_levels(
                read_labels(_column(source, positions[j], j in self._with_text)), None
            )
            levels[j] = tuple(dict.fromkeys(known + found))
        low, high, _, has_gaps = find_ranges(replace(self, levels=levels).read(X))
        return type(self)(
            self.names, self.kinds, levels, low, high, np.zeros_like(has_gaps), has_gaps
        )

    def to_state(self) -> State:
        """Return the schema as JSON values and arrays."""
        return {
            "names": names_to_state(self.names),
            "kinds": self.kinds,
            "levels": [list(levels) for levels in self.levels.values()],
            "low": self.low,
            "high": self.high,
            "whole": self.whole,
            "has_gaps": self.has_gaps,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Check and undo `to_state`."""
        kinds = array(state, "kinds", np.uint8, (None,))
        require(len(kinds) and kinds.max() < len(Kind), "the kinds of the columns are unknown")
        categories = np.flatnonzero(kinds == Kind.CATEGORY).tolist()
        levels: Any = state.get("levels")
        require(
            isinstance(levels, list)
            and len(levels) == len(categories)
            and all(map(_are_levels, levels)),
            "each category column needs a list of distinct levels",
        )
        return cls(
            names_from_state(state.get("names"), len(kinds)),
            kinds,
            dict(zip(categories, map(tuple, levels), strict=True)),
            array(state, "low", np.float64, kinds.shape),
            array(state, "high", np.float64, kinds.shape),
            array(state, "whole", np.bool_, kinds.shape),
            array(state, "has_gaps", np.bool_, kinds.shape),
        )

    @cached_property
    def _not_numbers(self) -> list[int]:
        return [int(j) for j in np.flatnonzero(self.kinds != Kind.NUMBER)]

    @cached_property
    def _with_text(self) -> set[int]:
        return {j for j, levels in self.levels.items() if levels and isinstance(levels[-1], str)}

    @cached_property
    def _codes(self) -> dict[int, dict[Level, int]]:
        return {j: _number(levels) for j, levels in self.levels.items()}

    def _read_category(self, j: int, column: Column) -> F32:
        labels, levels = read_labels(column), self.levels[j]
        if levels:
            types_seen = {isinstance(level, str) for level in (levels[0], levels[-1])}
            for example in map(to_level, labels.examples().values()):
                if isinstance(example, str) not in types_seen:
                    raise ValueError(
                        f"it holds {example!r}, but its levels in training were of another type, "
                        f"such as {levels[0]!r}; convert it to that type"
                    )
        return _encode(labels, self._codes[j])

    def _read_numbers(self, j: int, column: Column) -> Array:
        if math.isnan(self.low[j]):  # It was empty in training, so its kind was only a guess.
            found = _interpret(column, False, self.label(j))
            return found.values if isinstance(found, Numbers) else np.full(len(column), np.nan)
        kind, values = read_numbers(column)
        if kind != self.kinds.item(j) and not np.isnan(values).all():
            expected = Kind(self.kinds[j]).name.lower()
            raise ValueError(f"it holds {kind.name.lower()}s, but held {expected}s in training")
        return values


def _label(names: Names | None, j: int) -> str:
    return f"x{j}" if names is None else str(names[j])


def _require_data(source: Source, rows: Array | None, peers: Peers) -> None:
    shape = (int(peers.sum(source.n_rows if rows is None else len(rows))), source.n_columns)
    for count, unit in zip(shape, ("sample", "feature"), strict=True):
        require(count, f"X has 0 {unit}(s) (shape={shape}) while a minimum of 1 is required.")


def _find_declared(features: Any, source: Source) -> set[int] | None:
    """Return the positions that `categorical_features` names, or None if dtypes are to decide."""
    if features is None or (isinstance(features, str) and features == "from_dtype"):
        return None
    if isinstance(features, str | dict) or not isinstance(features, Iterable):
        raise ValueError(
            "categorical_features must be None, or a list of names, of positions or of booleans, "
            f"not {features!r}."
        )
    items = list(features)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        require(
            len(items) == source.n_columns,
            f"categorical_features has {len(items)} booleans for {source.n_columns} columns.",
        )
        return {j for j, chosen in enumerate(items) if chosen}
    try:
        return {find_position(source.names, source.n_columns, item) for item in items}
    except ValueError as error:
        raise ValueError(f"In categorical_features: {error}") from None


def _column(source: Source, j: int, keep_text: bool) -> Column:
    """Return a column. In a string array, one that spells only numbers and blanks is numbers."""
    column = source.column(j)
    if source.all_text and not keep_text:
        with contextlib.suppress(ValueError):
            text = np.ma.filled(column, "").tolist()
            return np.array([float(cell) if cell else np.nan for cell in text])
    return column


def _interpret(column: Column, wish: bool | None, label: str) -> Numbers | Labels:
    """Read a column as labels if `wish` is True, if it holds text or, for None, by its dtype."""
    if wish or (wish is None and is_category_dtype(column)):
        return read_labels(column)
    if numbers := typed_numbers(column):
        return numbers
    labels = read_labels(column)
    examples = labels.examples()
    if Kind.CATEGORY in examples:
        if len(examples) > 1:
            warnings.warn(
                f"Column {label!r} mixes text with other values, such as "
                f"{' and '.join(repr(to_level(x)) for x in examples.values())}, and is read as "
                "categories. Convert it, or name it in categorical_features if that is right.",
                stacklevel=4,
            )
        return labels
    boolean = examples and all(isinstance(x, bool | np.bool_) for x in labels.distinct)
    return labels if boolean and wish is None else labels_to_numbers(labels)


def _as_peers_read(found: Numbers | Labels, peers: Peers) -> Numbers | Labels:
    """Give a column that is empty here the kind that it has elsewhere."""
    if isinstance(found, Labels):
        own, missing = Kind.CATEGORY, found.codes < 0
    else:
        own, missing = found.kind, np.isnan(found.values)
    seen = peers.gather((own, missing.all()))
    kinds = sorted({kind for kind, is_empty in seen if not is_empty}) or [seen[0][0]]
    require(
        len(kinds) == 1,
        f"it is a {kinds[0].name.lower()} in some partitions and a {kinds[-1].name.lower()} in "
        "others; convert it to one type",
    )
    if own is kinds[0]:
        return found
    gaps = np.full(len(missing), np.nan)
    return read_labels(gaps) if kinds[0] is Kind.CATEGORY else Numbers(kinds[0], gaps)


def _find_levels(labels: Labels, rows: Array | None) -> tuple[Level, ...]:
    distinct = labels.occurring(rows)
    _require_room(len(distinct))
    return tuple(sorted(set(map(to_level, distinct)), key=sort_key))


def _join_levels(parts: list[tuple[Level, ...]]) -> tuple[Level, ...]:
    if len(parts) == 1:
        return parts[0]
    levels = set().union(*parts)
    _require_room(len(levels))
    return tuple(sorted(levels, key=sort_key))


def _require_room(n_levels: int) -> None:
    require(
        n_levels <= MAX_LEVELS,
        f"it has {n_levels:,} levels and the limit is {MAX_LEVELS:,}; drop it if it is an "
        "identifier, or merge its rare levels",
    )


def _are_levels(levels: object) -> bool:
    if not isinstance(levels, list) or len(levels) > MAX_LEVELS:
        return False
    valid = all(isinstance(level, int | float | str) and level == level for level in levels)
    return valid and levels == sorted(dict.fromkeys(levels), key=sort_key)


def _number(levels: tuple[Level, ...]) -> dict[Level, int]:
    return {level: code for code, level in enumerate(levels)}


def _encode(labels: Labels, codes: dict[Level, int]) -> F32:
    found = [codes.get(to_level(label), len(codes)) for label in labels.distinct]
    return labels.spread(found, np.nan, np.float32)


def _assemble(source: Source, columns: dict[int, Array]) -> Table:
    if source.matrix is None:
        return Table(list(columns.values()))
    return replace_columns(source.matrix, columns)
