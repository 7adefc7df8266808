"""Infer at the first fit whether each column holds numbers, categories, datetimes or durations."""

import datetime as dt
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from weald.runtime.arrays import Array
from weald.runtime.communicator import Communicator
from weald.runtime.state import require
from weald.runtime.warning import warn
from weald.tables.names import find_position
from weald.tables.reading import columns
from weald.tables.reading.columns import Column, Labels, column_zone
from weald.tables.reading.levels import appearance
from weald.tables.reading.parsing import times
from weald.tables.reading.parsing.bounds import split_sign
from weald.tables.reading.parsing.zones import zone_of_offsets
from weald.tables.reading.scalars import Kind, kind_of, name_zone
from weald.tables.reading.sources import Source
from weald.tables.reading.values import (
    Notation,
    join_zones,
    read_cells,
    read_values,
    read_words,
    to_word,
)

_SAMPLED_WORDS = 200
_MIN_NUMBERS, _MAX_STRAYS = 10, 5  # Distinct values, for strays to be typos and not levels.
_MAX_CODES = 32
_LIKE_A_NUMBER = re.compile(r"\W*(?:\w{1,3}\W+)?\d[\d\W]*(?:[eE][+-]?\d+|\w{2,3}\W*)?|\W{2,}|.?inf")
_NULLS_AS_TEXT = ("", "nan", "None", "<NA>")
_DIGITS = re.compile(r"\+?[0-9]+(?:\.0)?")
_CODE = re.compile(r"0[0-9]|[0-9]{16}")


class Contents(NamedTuple):
    """What a column holds: its distinct texts, and the kinds and time zones of its values."""

    words: set[str]
    kinds: set[Kind]
    zones: set[str]
    only_booleans: bool
    has_markers: bool  # Words for missing, such as "?", that str() never makes of a null.


@dataclass
class ColumnInference:
    """Infers one column's kind from `rows` (None is all). The constructor is collective.

    `is_declared` says whether `categorical_features` names the column, or is None if the dtype
    decides.
    """

    label: str
    column: Column
    is_declared: bool | None
    rows: Array | None
    comm: Communicator

    def __post_init__(self) -> None:
        self.is_category = columns.is_category_dtype(self.column)
        is_labels = self.is_declared or self.is_category
        self.numbers = None if is_labels else columns.typed_numbers(self.column)
        self.contents = self.comm.allreduce(self._local_contents(), _join_contents)

    @cached_property
    def labels(self) -> Labels:
        return columns.read_labels(self.column)

    @cached_property
    def words(self) -> list[str]:
        return sorted(self.contents.words)

    @cached_property
    def decimal(self) -> str:
        """The column's decimal mark, if its text is numbers that read in one way only."""
        if self.is_category or not self._are_like_numbers or _are_digits(self.words):
            return ""
        from weald.tables.reading.parsing import numbers  # It imports pandas.

        return numbers.only_decimal_mark(self.words)

    def infer(self, decimal: str, is_untyped: bool) -> tuple[Kind, Notation]:
        """Return the column's kind and notation. The arguments come from `table_notation`."""
        _, kinds, zones, only_booleans, _ = self.contents
        if len(kinds - {Kind.CATEGORY}) > 1:
            mixture = " and ".join(f"{x.name.lower()}s" for x in sorted(kinds))
            raise ValueError(f"it mixes {mixture}; convert them to one kind")
        typed = min(kinds - {Kind.CATEGORY}, default=None)
        has_levels = self.is_category or (only_booleans and bool(kinds))
        kind, notation = Kind.NUMBER if typed is None else typed, Notation()
        if self.is_declared or (typed is None and kinds and not self.words):
            return Kind.CATEGORY, notation
        if self.words:
            with _suggest_categorical():
                kind, notation = self._infer_from_words(typed, decimal, is_untyped)
        elif kind is not Kind.DATETIME and self.is_declared is None and has_levels:
            kind = Kind.CATEGORY
        if kind is Kind.DATETIME:
            zones = zones | {notation.zone or ""} if self.words else zones
            notation = notation._replace(zone=join_zones(zones))
        return kind, notation

    def read(self, kind: Kind, notation: Notation) -> Array:
        """Return the values of a column that is not a category."""
        if self.numbers:
            return read_values(self.column, kind, notation)
        with _suggest_categorical():
            return read_cells(self._used_labels, column_zone(self.column), kind, notation)

    @cached_property
    def _used_labels(self) -> Labels:
        return self.labels.keep(self.labels.counts(self.rows) > 0)

    def _local_contents(self) -> Contents:
        """Describe this worker's cells of the column."""
        words, kinds, zones, only_booleans = set(), set(), set(), True
        has_markers = False
        if self.numbers:
            kind, values = self.numbers
            if len(values) and not (np.isnan(values[0]) and np.isnan(values).all()):
                kinds, only_booleans = {kind}, False
                zones = {column_zone(self.column)} if kind is Kind.DATETIME else set()
        elif not self.is_declared:
            cells, zone = self._used_labels.distinct, column_zone(self.column)
            kinds = set(self._used_labels.examples())
            for cell in (x for x in cells if kind_of(x) is Kind.CATEGORY):
                if (word := to_word(cell)) is not None:
                    words.add(word)
                elif cell not in _NULLS_AS_TEXT:
                    has_markers = True
            only_booleans = all(isinstance(x, bool | np.bool_ | str) for x in cells)
            if Kind.DATETIME in kinds:
                found = {getattr(x, "tzinfo", zone) for x in cells if kind_of(x) is Kind.DATETIME}
                zones = {name_zone([x]) for x in found}
                if len(zones) > 1 and all(isinstance(x, dt.timezone) for x in found):
                    zones = {zone_of_offsets(x for x in cells if isinstance(x, dt.datetime))}
        return Contents(words, kinds, zones, only_booleans, has_markers)

    @cached_property
    def _sample(self) -> list[str]:
        return self.words[:: len(self.words) // _SAMPLED_WORDS + 1]

    @cached_property
    def _are_like_numbers(self) -> bool:
        return 2 * sum(bool(_LIKE_A_NUMBER.fullmatch(x)) for x in self._sample) > len(self._sample)

    def _are_dates(self) -> bool:
        """Tell whether most words are dates. In a category of few levels, all must clearly be."""
        sample = self._sample
        if 2 * sum(map(times.is_date, sample)) <= len(sample) or times.are_seasons(sample):
            return False
        if not self.is_category or len(self.words) > _MAX_CODES:
            return True
        try:
            return not np.isnat(times.read_dates(self.words).values).any()
        except times.UnclearDateError:
            return False

    def _infer_from_words(
        self, typed: Kind | None, decimal: str, is_untyped: bool
    ) -> tuple[Kind, Notation]:
        """Infer the kind of a column that has text. `typed` is the kind of its other cells."""
        words, sample, notation = self.words, self._sample, Notation()
        if typed is Kind.DATETIME or self._are_dates():
            return Kind.DATETIME, read_words(words, Kind.DATETIME, notation)[1]
        if self.is_category:
            return Kind.CATEGORY, notation
        if typed is Kind.DURATION or (
            any(map(times.is_duration, sample)) and not np.isnat(times.read_durations(words)).any()
        ):
            return Kind.DURATION, notation
        is_numeric = self._are_like_numbers if typed is None else not self.contents.only_booleans
        if not is_numeric:
            return Kind.CATEGORY, notation
        notation = Notation(decimal=self.decimal or decimal)
        values, notation = read_words(words, Kind.NUMBER, notation)
        numbers = [word for word, value in zip(words, values, strict=True) if value == value]
        # Programs leave a column of numbers as text if it has a marker that they do not know.
        is_untyped |= self.contents.has_markers and len(set(map(len, numbers))) > 1
        is_untyped |= len(numbers) >= _MIN_NUMBERS and any(split_sign(x)[0] for x in words)
        if typed is None and _are_codes(numbers, values, is_untyped):
            return Kind.CATEGORY, Notation()
        strays = [word for word, value in zip(words, values, strict=True) if value != value]
        # Bounds such as "<0.05" are a sign of numbers, however many there are.
        n_numbers, n_strays = len(numbers), sum(not split_sign(word)[0] for word in strays)
        if typed is not None:
            n_numbers += self._count_typed()
        if not strays or (n_strays <= _MAX_STRAYS and n_numbers >= _MIN_NUMBERS):
            return Kind.NUMBER, notation
        if typed is not None:
            warn(
                f"mixture in {self.label}",
                f"Column {self.label!r} mixes numbers with text, such as "
                f"{strays[0]!r}, and is read as categories. Convert it, or "
                "name it in categorical_features if that is right.",
            )
        return Kind.CATEGORY, Notation()

    def _count_typed(self) -> int:
        """Count the distinct numbers that are not text, exactly up to _MIN_NUMBERS. Collective."""
        local = sorted(x for x in self._used_labels.distinct if kind_of(x) is Kind.NUMBER)
        return len(set().union(*self.comm.allgather(local[:_MIN_NUMBERS])))


def table_notation(table: Sequence[ColumnInference], source: Source) -> tuple[str, bool]:
    """Return the decimal mark that a table's text uses, and whether all its numbers are text."""
    marks = {column.decimal for column in table if column.words} - {""}
    is_all_text = all(Kind.NUMBER not in x.contents.kinds for x in table)
    return "".join(marks) * (len(marks) == 1), source.all_text or (is_all_text and bool(marks))


def find_declared(features: Any, source: Source) -> set[int] | None:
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


@contextmanager
def _suggest_categorical() -> Iterator[None]:
    """Add the remedy of `categorical_features` to a ValueError raised in the block."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{error}. If it is a category, name it in categorical_features") from None


def _are_digits(words: Sequence[str]) -> bool:
    return all(map(_DIGITS.fullmatch, words))


def _are_codes(words: Sequence[str], values: Array, is_untyped: bool) -> bool:
    """Tell whether numbers are text on purpose, as zip codes and the versions 1.1 and 1.10 are."""
    if any(map(_CODE.match, words)):
        return True
    if _are_digits(words):
        return not is_untyped
    n_values = len(np.unique(values[~np.isnan(values)]))
    is_plain = all(word.replace(".", "").isdigit() for word in words)
    return is_plain and n_values < len(set(map(appearance, words))) <= _MAX_CODES


def _join_contents(parts: list[Contents]) -> Contents:
    *sets, only_booleans, has_markers = zip(*parts, strict=True)
    words, kinds, zones = (set().union(*x) for x in sets)
    return Contents(words, kinds, zones, all(only_booleans), any(has_markers))
