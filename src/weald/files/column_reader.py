"""`ColumnReader`: convert a file's columns to typed values, or name the cell that prevents it."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import pandas as pd
import pyarrow as pa

from weald.files import date_columns
from weald.tables.names import quote_list
from weald.tables.reading.levels import TRUTH
from weald.tables.reading.parsing import numbers
from weald.tables.reading.parsing.bounds import SIGN, split_sign
from weald.tables.reading.parsing.cells import TEXT, Cells, quote, to_text
from weald.tables.reading.parsing.messages import Notes, option
from weald.tables.reading.parsing.options import MISSING, NO_VALUE, SPREADSHEET_ERRORS, ReadOptions

ColumnType = Literal["number", "text", "verbatim", "boolean", "datetime", "duration"]
"""In "verbatim" text, a word such as NA is a level and not a missing value."""

_NOUNS = {"boolean": "true or false", "datetime": "a date"}
_DATE_NAME = re.compile(r"(?i)date|datum|fecha|day|time|when|_at$|_on$")
_DAY_NUMBERS = "may be a spreadsheet's dates: if so, format them as dates and save the file again"
_NOT_DETECTED = r"(?i:n\.? ?[dqn]\.?|b[dq]l|blq|(?:bl|l|ul)?lo[dq]|trace|(?:not |un)detected)"
_ANY_BOUND = f"(?:{SIGN}.*|{_NOT_DETECTED})"
_MAX_CODES = 9  # The distinct numbers that may be levels beside a bound, as in 1, 2, 3 and >3.
_STORED_KINDS: dict[str, ColumnType] = {
    **dict.fromkeys("iuf", "number"),
    "b": "boolean",
    "M": "datetime",
    "m": "duration",
}


@dataclass
class ColumnReader:
    """Converts the columns of one table, whose index holds the rows' lines in the file.

    Only `targets` may hold bounds, such as <0.05. If they are not known, any inferred column may.
    """

    table: pd.DataFrame
    options: ReadOptions
    comma_separated: bool
    targets: Collection[str] | None
    notes: Notes = field(default_factory=Notes)
    markers: set[str] = field(default_factory=set)  # The words that were taken as missing.
    text_with_markers: list[str] = field(default_factory=list)
    date_patterns: set[str] = field(default_factory=set)  # The date formats that were inferred.
    may_have_lost_level: bool = False  # NA among codes such as EU and SA.

    def verbatim(self, name: str) -> pd.Series:
        """Return a column as the file has it."""
        column = self.table[name].reset_index(drop=True)
        if column.dtype == object:
            column = column.map(to_text).astype(TEXT)
        if column.dtype == TEXT:
            column = column.str.strip().replace("", None)
        return column

    def typed(self, name: str, wanted: ColumnType | None) -> pd.Series:
        """Return a column as the wanted type, or else as the type of most of its cells."""
        column = self.table[name]
        may_be_target = wanted is None if self.targets is None else name in self.targets
        if may_be_target and wanted != "text" and isinstance(column.dtype, pd.IntervalDtype):
            return column.reset_index(drop=True)
        if isinstance(column.dtype, pd.PeriodDtype) and wanted != "text":
            column = column.dt.to_timestamp()
        stored = _STORED_KINDS.get(column.dtype.kind)
        may_be_dates = stored == "number" and self.options.date_format is not None
        if stored and (wanted == stored or (wanted is None and not may_be_dates)):
            values = pa.array(column).to_pandas(date_as_object=False, types_mapper=_nullable)
            return self._finish(values, stored, name if wanted is None else "")
        if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.type in (list, dict, bytes):
            raise ValueError(
                f"column {name!r} holds {column.dtype}: leave it out with {option('drop')}"
            )
        if wanted in (None, "number") and "-" not in self.options.missing:
            column = numbers.with_accounting_zeros(column)
        cells = Cells.of(column).without([word.strip() for word in self.options.missing])
        if wanted == "verbatim":
            return self._levels(cells, keep_markers=True)
        filled = cells.without(NO_VALUE)
        kind = wanted or self._infer(filled, column)
        if kind == "text":
            has_nulls = isinstance(column.dtype, pd.ArrowDtype | pd.CategoricalDtype)  # Parquet's.
            return self._levels(cells, keep_markers=has_nulls or "" in self.options.missing)
        self.markers.update(cells.words.drop(filled.words.index))
        bounds = filled.words[filled.words.str.contains(SIGN) & may_be_target]
        values = self._values(filled, kind, with_bounds=not bounds.empty)
        if len(values) < len(filled.words):
            raise ValueError(self._error_message(filled, values, kind, not wanted, may_be_target))
        if not wanted and (codes := filled.words.str.fullmatch(r"'?(?:0\d+|\d{20,})")).any():
            note = f"{filled.cite(codes)}: read as a {kind} ({option('categorical')} keeps codes)"
            self.notes.warn(note)
        exact = self._finish(
            filled.to_rows(values.drop(bounds.index)), kind, "" if wanted else name
        )
        if bounds.empty:
            return exact
        limits = values[bounds.index].astype(float).map(to_text)
        plain = filled.to_rows((bounds.map(lambda x: split_sign(x)[0]) + limits).astype(object))
        return plain.where(plain.notna(), exact.astype(float))

    def note_markers(self) -> None:
        """Add a note of the words that were taken as missing, once all columns are read."""
        note = f"took {quote_list(sorted(self.markers))} as missing"
        if self.text_with_markers:
            note += (
                f", also among the text of {quote_list(self.text_with_markers, 3)} "
                f"({option('missing', '')} keeps it as a level there)"
            )
        if self.markers:
            is_doubtful = self.may_have_lost_level or self.markers & SPREADSHEET_ERRORS
            self.notes.warn(note, serious=is_doubtful)

    def _infer(self, cells: Cells, column: pd.Series) -> ColumnType:
        """Return a column's type, by its cells and by how a Parquet file stores them."""
        if cells.name in (self.targets or ()) and _are_measurements(cells.words):
            return "number"
        if column.dtype == "category":
            return "text"
        is_censored = self.targets is None and _are_censored(cells.words)
        kind = "number" if is_censored else self._commonest_type(cells)
        return "text" if kind == "number" and self._are_codes(cells, column) else kind

    def _commonest_type(self, cells: Cells) -> ColumnType:
        """Return the type that most of a column's cells have."""
        words = cells.words
        if words.empty:
            return "number"
        if cells.mostly(date_columns.are_dates(words, self.options.date_format)):
            return "datetime"
        if date_columns.are_durations(words):
            return "duration"
        quantities = numbers.are_quantities(words)
        fractions = words[quantities].str.contains("[.,]").any()
        one_invalid = fractions and (~quantities).sum() == 1
        if one_invalid or cells.mostly(quantities) or numbers.have_unit(words):
            return "number"
        if words.str.lower().isin(["true", "false"]).all():
            return "boolean"
        if quantities.mean() == 0.5 or fractions:
            self.notes.warn(
                f"{cells.cite(~quantities)}, among numbers: read the column as text "
                f"({option('missing')} names each word that stands for no number)"
            )
        return "text"

    def _values(self, cells: Cells, kind: ColumnType, with_bounds: bool) -> pd.Series:
        """Return the value of each word that is of this type."""
        if kind == "number":
            return numbers.read_numbers(
                cells, self.options, self._file_marks, self.notes, with_bounds=with_bounds
            )
        if kind == "datetime":
            values, patterns = date_columns.read_dates(cells, self.options.date_format)
            self.date_patterns.update(patterns)
            self.notes.extend(
                f"read the dates in column {cells.name!r} as {x} ({option('date_format')})"
                for x in patterns
            )
            return values
        if kind == "duration":
            return date_columns.read_durations(cells.words)
        return cells.words.str.lower().map(TRUTH).dropna().astype("boolean")

    def _levels(self, cells: Cells, *, keep_markers: bool) -> pd.Series:
        """Return a column as a category. Each cell is read alone, so any two files agree."""
        markers = cells.words[cells.words.isin(MISSING)]
        if markers.size and not keep_markers:
            self.markers.update(markers)
            self.text_with_markers.append(cells.name)
            cells = cells.without(MISSING)
            are_codes = cells.mostly(cells.words.str.fullmatch("[A-Z]{2,4}"))
            self.may_have_lost_level |= are_codes and "NA" in set(markers)
        # A code 7 is saved as 7.0 by programs that hold a column with missing values as floats.
        words = cells.words.str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)
        return cells.to_rows(words.astype(object).astype("category"))

    def _finish(self, column: pd.Series, kind: ColumnType, inferred_name: str) -> pd.Series:
        """Apply numeric missing codes and narrow the dtype. Warn of numbers that may be dates."""
        if kind == "boolean" and not column.hasnans:
            return column.astype(bool)
        if kind != "number":
            return column
        for word in self.options.missing:
            with suppress(ValueError):
                column = column.mask(column.isin([float(word)]))
        if _DATE_NAME.search(inferred_name) and _are_day_numbers(column.dropna()):
            self.notes.warn(f"read column {inferred_name!r} as numbers, which {_DAY_NUMBERS}")
        return numbers.downcast(column)

    def _error_message(
        self, cells: Cells, values: pd.Series, kind: ColumnType, inferred: bool, may_be_target: bool
    ) -> str:
        """Return the error message for the first word that got no value."""
        invalid = cells.words.drop(values.index)
        line, word = invalid.index[0], invalid.iloc[0]
        if kind == "datetime" and _are_day_numbers(pd.to_numeric(invalid[:1], errors="coerce")):
            return f"{cells.cite(invalid.notna())}, and such numbers {_DAY_NUMBERS}"
        remedies = ["correct it", f"pass {option('missing', word)}"]
        if kind == "number" and word == "-":
            remedies = ["write 0 if it means zero", f"{remedies[1]} if it means no value"]
        sign, rest = split_sign(word)
        is_number = numbers.are_numbers(numbers.strip_signs(invalid)).iloc[0]
        if kind == "number" and sign and is_number and not may_be_target:
            remedies[0] = f"only a target can be a bound, so write a number such as {quote(rest)}"
            is_number = False
        lacks_limit = kind == "number" and not is_number and re.fullmatch(_ANY_BOUND, word)
        if may_be_target and lacks_limit:
            remedies = ["write the limit, as in <0.05", f"{remedies[1]} if it was not measured"]
        if not word.isprintable() or len(word) > 40:
            remedies.pop()
        if kind == "number" and is_number:
            remedies[1:] = [f"name the marks with {option('decimal')} and {option('thousands')}"]
        elif kind == "datetime":
            remedies.append(f"give the pattern with {option('date_format')}")
        if inferred:
            remedies.append(f"read the column as text with {option('categorical', cells.name)}")
        is_first = line == self.table.index[0] and invalid.size == 1
        if is_first and not lacks_limit and not re.search(r"\d", word):
            names = f"pass {option('header_row', int(line))} if it holds the column names"
            remedies += [f"delete that {self.table.index.name} if it holds units", names]
        return (
            f"{cells.cite(invalid.notna())}, which is not {_NOUNS.get(kind, f'a {kind}')}: "
            f"{', '.join(remedies[:-1])}{', or ' * (len(remedies) > 1)}{remedies[-1]}"
        )

    def _are_codes(self, cells: Cells, column: pd.Series) -> bool:
        """Tell whether these are digits that a Parquet file stores as text, so on purpose."""
        if not isinstance(column.dtype, pd.ArrowDtype) or column.dtype.type is not str:
            return False
        digits = cells.words.str.fullmatch(r"\d+")
        if digits.sum() > _MAX_CODES and cells.words.str.contains(SIGN).any():
            return False
        if codes := cells.mostly(digits) and digits.equals(numbers.are_numbers(cells.words)):
            self.notes.append(f"{cells.cite(digits)}, stored as text: read the column as text")
        return codes

    def _file_marks(self, has_commas: bool) -> set[str]:
        """Return the decimal marks that the file allows, for a column that reads both ways."""
        if self.comma_separated and not has_commas and self._marks_in_use != {","}:
            return {"."}
        return set(self._marks_in_use)

    @cached_property
    def _marks_in_use(self) -> set[str]:
        """The decimal marks of the columns that can be read in one way only."""
        in_use: set[str] = set()
        for _, column in self.table.items():
            if column.dtype == object or pd.api.types.is_string_dtype(column.dtype):
                cells = Cells.of(column).without(NO_VALUE | {*self.options.missing})
                words = cells.words.drop(cells.stored.index, errors="ignore")
                marks = numbers.decimal_marks(numbers.strip_signs(words))
                in_use |= marks if len(marks) == 1 else set()
        return in_use


def _are_censored(words: pd.Series) -> bool:
    """Tell whether words are numbers beside bounds. Bounds alone, as <30 and >30, name classes."""
    is_mixed = words.str.contains(SIGN).nunique() == 2
    return bool(is_mixed and numbers.are_numbers(numbers.strip_signs(words)).all())


def _are_measurements(words: pd.Series) -> bool:
    """Like `_are_censored`, where a bound may lack its limit, as <LOD does, or n.d. beside 0.3."""
    is_bound = words.str.fullmatch(_ANY_BOUND)
    is_mixed = is_bound.nunique() == 2 and words.str.contains(rf"{SIGN}|\d[.,]\d").any()
    return bool(is_mixed and numbers.are_numbers(words[~is_bound]).all())


def _are_day_numbers(values: pd.Series) -> bool:
    """Tell whether a spreadsheet would show all these numbers as days from 1982 to 2050."""
    return bool(len(values) and values.astype(float).between(30_000, 55_000).all())


def _nullable(arrow_type: pa.DataType) -> object:
    return {pa.bool_(): pd.BooleanDtype(), pa.int64(): pd.Int64Dtype()}.get(arrow_type)
