"""`Schema`: the names, kinds, levels and ranges of a model's columns, used to read new tables."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from weald.runtime.arrays import F32, F64, I64, U8, Array, F64x2, Mask
from weald.runtime.communicator import LOCAL, Communicator
from weald.runtime.state import State, array, require
from weald.tables.names import (
    Names,
    find_position,
    find_positions,
    match_names,
    names_from_state,
    names_to_state,
)
from weald.tables.ranges import find_global_ranges, find_ranges
from weald.tables.reading.columns import (
    Column,
    Labels,
    declared_order,
    error_context,
    is_category_dtype,
    read_labels,
    typed_numbers,
)
from weald.tables.reading.inference import ColumnInference, find_declared, table_notation
from weald.tables.reading.levels import LevelIndex, appearance, count_levels, merge_spellings
from weald.tables.reading.parsing.options import MISSING, ReadOptions
from weald.tables.reading.scalars import Kind, Level, sort_key, to_level
from weald.tables.reading.sources import Source, open_table
from weald.tables.reading.values import Notation, read_values
from weald.tables.table import Table, Texts, replace_columns
from weald.tables.text.vocabulary import Corpus, Vocabulary

MAX_LEVELS = 10_000_000
"""The most levels in one column. It is below 2**24, so float32 holds every code exactly."""

_ARRAYS = ("kinds", "low", "high", "is_integer", "has_missing", "limits", "unseen_rate")


@dataclass(frozen=True, eq=False)
class Schema:
    """The columns that a model was fitted on. Each array has one entry per column."""

    names: Names | None
    kinds: U8
    """Values of `Kind`."""
    levels: dict[int, tuple[Level, ...]]
    """For each category column, the levels in order of their codes: numbers, then text.

    The next code is for any other level. A column with no levels reads as missing.
    """
    orders: dict[int, tuple[int, ...]]
    """For each column of text whose dtype declared an order, its codes in that order."""
    notations: dict[int, Notation]
    """How training wrote the columns of datetimes, and of numbers that were text."""
    low: F64
    high: F64
    """With `low`, the range of the finite values in training; NaN if there were none."""
    is_integer: Mask
    """True where no value in training had a fractional part."""
    has_missing: Mask
    """True where a value in training was missing."""
    limits: F64x2
    """(2, n_columns): a number or time outside these bounds gets an `UnseenValueWarning`."""
    unseen_rate: F64
    """For a category, the estimated fraction of new rows whose value is not among its `levels`."""
    file_options: ReadOptions
    """The options with which the training file was read, as far as they apply to later files."""
    cycles: dict[int, tuple[int, ...]] = field(default_factory=dict)
    """For each column of datetimes, the parts of the calendar that models derive from it."""
    vocabularies: dict[int, Vocabulary] = field(default_factory=dict)
    """For each category column that is also read as free text, its n-grams."""
    absent_is_missing: bool = False
    """Whether an entry that a sparse matrix does not store is missing, as in XGBoost, and not 0."""

    @classmethod
    def learn(
        cls,
        X: Any,
        categorical_features: Any = None,
        rows: Array | None = None,
        comm: Communicator = LOCAL,
    ) -> tuple[Self, Table]:
        """Learn levels and ranges from `rows` (None is all), and return the table of all rows."""
        source = open_table(X)
        _require_data(source, rows, comm)
        declared, inferences = find_declared(categorical_features, source), {}
        for j in range(source.n_columns) if source.matrix is None else sorted(declared or ()):
            label = _label(source.names, j)
            is_declared = None if declared is None else j in declared
            with error_context(f"column {label!r}"):
                column = source.column(j)
                if is_declared is None and label in source.file_options.categorical:
                    is_declared = is_category_dtype(column) or None
                inferences[j] = ColumnInference(label, column, is_declared, rows, comm)
        context = table_notation(list(inferences.values()), source)
        kinds = np.full(source.n_columns, Kind.NUMBER, np.uint8)
        levels, orders, notations, columns = {}, {}, {}, {}
        for j in list(inferences):
            inference = inferences.pop(j)
            with error_context(f"column {inference.label!r}"):
                kind, notation = inference.infer(*context)
                kinds[j] = kind
                if notation != Notation():
                    notations[j] = notation
                if kind is not Kind.CATEGORY:
                    columns[j] = inference.read(kind, notation)
                    continue
                levels[j] = _find_levels(inference.labels, rows, comm)
                index = LevelIndex(levels[j])
                codes = _codes_of(inference.labels, index, len(levels[j]))
                columns[j] = inference.labels.to_rows(codes, np.nan, np.float32)
                if order := _find_order(inference.column, index, len(levels[j]), comm):
                    orders[j] = order
        table = _assemble(source, columns)
        ranges = find_global_ranges(table if rows is None else table.take(rows), comm)
        limits = np.repeat([[-np.inf], [np.inf]], len(kinds), axis=1)
        options = replace(source.file_options, categorical=())
        rest = *ranges, limits, np.zeros(len(kinds)), options
        return cls(source.names, kinds, levels, orders, notations, *rest), table

    def read(self, X: Any) -> Table:
        """Read new rows. Columns are matched by name where both have names, and levels by value."""
        source = open_table(X)
        if self.absent_is_missing and sparse.issparse(X):
            source = open_table(_with_gaps(X))
        positions, columns, texts = self.locate(source), {}, {}
        for j in range(self.n_columns) if source.matrix is None else self._not_numbers:
            if self.is_dropped[j]:
                columns[j] = np.full(source.n_rows, np.nan, np.float32)
                continue
            with error_context(f"column {self.label(j)!r}"):
                if j in self.vocabularies:
                    columns[j], texts[j] = self._read_text(j, source.column(positions[j]))
                else:
                    columns[j] = self.read_column(j, source.column(positions[j]))
        table = _assemble(source, columns)
        return Table(table.data, None, texts) if texts else table

    def read_column(self, j: int, column: Column) -> Array:
        """Read values of column j as numbers, seconds or codes."""
        if j in self.levels:
            return self._read_category(j, read_labels(column))
        if math.isnan(self.low[j]):  # It was empty in training, so its kind was only a guess.
            numbers = typed_numbers(column)
            return numbers.values if numbers else np.full(len(column), np.nan)
        return read_values(column, Kind(self.kinds.item(j)), self.notations.get(j, Notation()))

    def locate(self, source: Source) -> Sequence[int]:
        """Return each column's position in `source`, or -1 for an absent, dropped column."""
        positions = match_names(self.names, source.names, "X", self._dropped_names)
        if positions is None and source.n_columns != self.n_columns:
            raise ValueError(
                f"X has {source.n_columns} features, but weald is expecting {self.n_columns} "
                "features as input."
            )
        return positions or range(self.n_columns)

    def code_of(self, j: int, value: object) -> int:
        """Return the code of a value of category j, or -1 if it is none of its levels."""
        return self._indexes[j].find(value)

    def zone(self, j: int) -> str:
        """Name the time zone of column j, or return "" if it has none."""
        return self.notations.get(j, Notation()).zone or ""

    def has_order(self, j: int) -> bool:
        """Tell whether column j is ordered. Only text with no declared order is not."""
        return j in self.orders or not any(isinstance(x, str) for x in self.levels.get(j, ())[-1:])

    def ranks(self, chosen: Mask) -> dict[int, I64]:
        """Return the rank of each level in its column's order, for the `chosen` categories."""
        return {
            j: np.argsort(self.orders.get(j, range(len(levels))))
            for j, levels in self.levels.items()
            if chosen[j] and levels
        }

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
    def is_dropped(self) -> Mask:
        """True for the categories that have no levels left, such as names. Free text is kept."""
        is_text = np.isin(np.arange(self.n_columns), list(self.vocabularies))
        return np.asarray(self.is_categorical & (self.n_levels == 0) & ~is_text)

    @cached_property
    def free_text(self) -> list[int]:
        """The columns whose words are read."""
        return [j for j, x in self.vocabularies.items() if len(x.buckets)]

    @cached_property
    def is_pooled(self) -> Mask:
        """True for the categories whose rare training levels have the code of unseen levels."""
        return np.asarray(self.is_categorical & (self.high == self.n_levels))

    @cached_property
    def all_numeric(self) -> bool:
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

    @property
    def labels(self) -> list[str]:
        """Every column's `label`."""
        return list(map(self.label, range(self.n_columns)))

    def take(self, columns: I64) -> Self:
        """Return the schema of some of the columns."""
        names = self.names and tuple(self.names[j] for j in columns)
        fields = {name: getattr(self, name)[..., columns] for name in _ARRAYS}
        for name in "levels", "orders", "notations", "cycles", "vocabularies":
            entries = getattr(self, name)
            fields[name] = {k: entries[j] for k, j in enumerate(columns.tolist()) if j in entries}
        return replace(self, names=names, **fields)

    def extended_to(self, X: Any) -> Self:
        """Return a schema with X's ranges and new levels, in which no column `is_integer`.

        The new levels follow the known levels, which keep their codes.
        """
        source, levels = open_table(X), dict(self.levels)
        if not self.read(source).n_rows:
            return self
        positions = self.locate(source)
        for j in (j for j in self.levels if positions[j] >= 0):
            labels = read_labels(source.column(positions[j]))
            is_new = _codes_of(labels, self._indexes[j], -1) == -1
            levels[j] += _find_levels(labels.keep(is_new), None, LOCAL)
        schema = replace(self, levels=levels, vocabularies={})
        ranges = find_ranges(schema.read(source))
        ranges.is_integer[:] = False
        return replace(schema, **ranges._asdict())

    def to_state(self) -> State:
        """Return the schema as JSON values and arrays."""
        return {
            "names": names_to_state(self.names),
            "levels": [list(levels) for levels in self.levels.values()],
            "orders": [[j, list(order)] for j, order in self.orders.items()],
            "notations": [[j, notation.to_state()] for j, notation in self.notations.items()],
            "cycles": [[j, list(cycles)] for j, cycles in self.cycles.items()],
            "vocabularies": [[j, x.to_state()] for j, x in self.vocabularies.items()],
            "file_options": self.file_options.to_state(),
            "absent_is_missing": self.absent_is_missing,
            **{name: getattr(self, name) for name in _ARRAYS},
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
        levels = dict(zip(categories, map(tuple, levels), strict=True))
        orders = {j: tuple(order) for j, order in state["orders"]}
        require(
            all(sorted(x) == list(range(len(levels.get(j, ())))) for j, x in orders.items()),
            "an order is not that of a column's levels",
        )
        cycles = {j: tuple(x) for j, x in state["cycles"]}
        vocabularies = {j: Vocabulary.from_state(x) for j, x in state["vocabularies"]}
        are_times = set(cycles) <= set(np.flatnonzero(kinds == Kind.DATETIME).tolist())
        require(are_times and set(vocabularies) <= set(levels), "a time or a text has no column")
        return cls(
            names_from_state(state.get("names"), len(kinds)),
            kinds,
            levels,
            orders,
            {j: Notation.from_state(notation) for j, notation in state["notations"]},
            array(state, "low", np.float64, kinds.shape),
            array(state, "high", np.float64, kinds.shape),
            array(state, "is_integer", np.bool_, kinds.shape),
            array(state, "has_missing", np.bool_, kinds.shape),
            array(state, "limits", np.float64, (2, len(kinds))),
            array(state, "unseen_rate", np.float64, kinds.shape),
            ReadOptions.from_state(state["file_options"]),
            cycles,
            vocabularies,
            state["absent_is_missing"] is True,
        )

    @cached_property
    def _not_numbers(self) -> list[int]:
        return [int(j) for j in np.flatnonzero(self.kinds != Kind.NUMBER)]

    @cached_property
    def _dropped_names(self) -> Names:
        return tuple(self.names[j] for j in np.flatnonzero(self.is_dropped)) if self.names else ()

    @cached_property
    def _indexes(self) -> dict[int, LevelIndex]:
        return {j: LevelIndex(levels) for j, levels in self.levels.items()}

    def _read_text(self, j: int, column: Column) -> tuple[F32, Texts]:
        """Return the codes of column j, and its texts. With no levels, every code is missing."""
        labels, n_levels = read_labels(column), len(self.levels[j])
        codes = _codes_of(labels, self._indexes[j], n_levels)
        is_blank = np.isnan(codes) & (j in self.free_text)
        numbers = labels.to_rows(np.where(is_blank, -1, np.arange(len(codes))), -1, np.int32)
        texts = Texts(numbers, Corpus(labels.distinct, self.vocabularies[j]))
        return labels.to_rows(codes if n_levels else np.nan * codes, np.nan, np.float32), texts

    def _read_category(self, j: int, labels: Labels) -> F32:
        """Return the codes of column j's labels. A new label of another type is an error."""
        levels, index = self.levels[j], self._indexes[j]
        codes = _codes_of(labels, index, len(levels))
        if not self.is_pooled[j]:
            by_type = {type(x): to_level(x) for x in labels.distinct[codes == len(levels)]}
            for new in by_type.values():
                if levels and not index.could_hold(new):
                    raise ValueError(
                        f"it holds {new!r}, but its levels in training were of another type, "
                        f"such as {levels[0]!r}; convert the column to that type"
                    )
        return labels.to_rows(codes, np.nan, np.float32)


def _label(names: Names | None, j: int) -> str:
    return f"x{j}" if names is None else str(names[j])


def _require_data(source: Source, rows: Array | None, comm: Communicator) -> None:
    shape = (int(comm.sum(source.n_rows if rows is None else len(rows))), source.n_columns)
    for count, unit in zip(shape, ("sample", "feature"), strict=True):
        require(count, f"X has 0 {unit}(s) (shape={shape}) while a minimum of 1 is required.")


def _find_levels(labels: Labels, rows: Array | None, comm: Communicator) -> tuple[Level, ...]:
    """Return the sorted levels in the `rows` of all workers, with spellings merged. Collective."""
    counts = count_levels(labels, rows, comm)
    require(
        len(counts) <= MAX_LEVELS,
        f"it has {len(counts):,} levels and the limit is {MAX_LEVELS:,}; drop it if it is an "
        "identifier, or merge its rare levels",
    )
    return tuple(x for x in merge_spellings(counts) if not isinstance(x, str) or appearance(x))


def _find_order(
    column: Column, index: LevelIndex, n_levels: int, comm: Communicator
) -> tuple[int, ...]:
    """Return the codes in their declared order, if it covers all levels and the workers agree."""
    local = tuple(dict.fromkeys(x for x in map(index.find, declared_order(column)) if x >= 0))
    orders = set(comm.allgather(local)) - {()}
    return orders.pop() if [len(order) for order in orders] == [n_levels] else ()


def _are_levels(levels: object) -> bool:
    if not isinstance(levels, list) or len(levels) > MAX_LEVELS:
        return False
    valid = all(isinstance(level, int | float | str) and level == level for level in levels)
    return valid and levels == sorted(dict.fromkeys(levels), key=sort_key)


def _codes_of(labels: Labels, index: LevelIndex, new: int) -> F64:
    """Return each distinct label's code: `new` if it is unseen, but NaN for a blank or an "NA"."""
    codes = np.fromiter(map(index.find, labels.distinct), np.float64, len(labels.distinct))
    for i in np.flatnonzero(codes < 0).tolist():
        word = appearance(to_level(labels.distinct[i]))
        codes[i] = np.nan if not word or word in MISSING else new
    return codes


def _with_gaps(matrix: Any) -> Array:
    """Return a sparse matrix as a dense one, with NaN wherever it stores nothing."""
    entries, dense = matrix.tocoo(), np.full(matrix.shape, np.nan, np.float32)
    dense[entries.row, entries.col] = entries.data
    return dense


def _assemble(source: Source, columns: dict[int, Array]) -> Table:
    """Return the table of a source, with these columns in place of the source's own."""
    if source.matrix is None:
        return Table(list(columns.values()))
    return replace_columns(source.matrix, columns)
