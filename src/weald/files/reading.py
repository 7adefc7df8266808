"""`read_file`: read a text, Parquet, Excel or JSON Lines file into a DataFrame of typed columns."""

import os
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import pandas.core.arrays.arrow.extension_types  # Or Arrow reads periods as bare integers.
import pyarrow as pa
import pyarrow.parquet as pq

from weald.files.column_reader import ColumnReader, ColumnType
from weald.files.delimited import read_delimited
from weald.files.excel.reading import read_workbook
from weald.files.excel.sheet import without_unsaved
from weald.files.json_lines import read_json_lines
from weald.files.origin import Origin
from weald.tables.names import quote_list
from weald.tables.reading.parsing.cells import TEXT, normalise
from weald.tables.reading.parsing.messages import Notes, option
from weald.tables.reading.parsing.options import ATTRIBUTE, ReadOptions

_PARQUET = (".parquet", ".pq")
_EXCEL = (".xlsx", ".xlsm")
_JSON_LINES = (".jsonl", ".ndjson")
_NOT_READ = (".xls", ".xlsb", ".ods", ".json", ".gz", ".zip")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", *_PARQUET, *_EXCEL, *_JSON_LINES, *_NOT_READ)
STANDARD_INPUT = Path("-")
"""Stands for JSON Lines on standard input."""


@dataclass(frozen=True)
class TableFile:
    """A file's table with typed columns, beside the same table as the file has it."""

    frame: pd.DataFrame
    notes: tuple[str, ...]  # A line for each thing that was decided or skipped.
    original: pd.DataFrame  # The same columns, with names and cells as the file has them.
    lines: pd.Index  # Each row's number in the file. Its name is "line" or "row".
    origin: Origin

    def copy_for(self, *, typed_format: bool, as_json: bool = False) -> pd.DataFrame:
        """Return the file's cells, to be written out again with further columns.

        For a `typed_format`, such as Parquet, text that was parsed is replaced by its value.
        """
        if as_json and self.origin.objects is not None:
            return self.origin.objects.loc[self.lines].reset_index(drop=True)
        rows = self.original.copy(deep=False)
        for name, (_, column) in zip(self.original, self.frame.items(), strict=True):
            if typed_format and rows[name].dtype == TEXT and column.dtype.kind != "O":
                rows[name] = column
        return rows


def read_file(
    path: str | os.PathLike[str],
    options: ReadOptions,
    *,
    kinds: Mapping[str, ColumnType] | None = None,
    ignore: Collection[str] = (),
    targets: Collection[str] | None = (),
    infer_others: bool = False,
    trained: ReadOptions = ReadOptions(),  # noqa: B008
) -> TableFile:
    """Read a text, Parquet, Excel or JSON Lines file, as its suffix says.

    Without `kinds`, each column is typed by its values, but for those in `ignore`. With `kinds`,
    those columns are read as that kind. Unless `infer_others`, all others are left as the file has
    them, and never raise. A column that is named in `kinds`, `ignore` or `targets` gets that
    spelling; if the file lacks it, that is for the caller to report.

    `targets` may be censored; None says that any inferred column may be. Such a column holds floats
    beside plain text such as "<0.05", or the intervals that a Parquet file stores.

    `trained` holds the options of a model's training file. Its missing words hold here too, and the
    rest do unless this file contradicts them.
    """
    notes = Notes()
    infers = kinds is None or infer_others
    options = replace(options, missing=tuple(dict.fromkeys([*options.missing, *trained.missing])))
    try:
        known = [*(kinds or ()), *ignore, *(targets or ()), *options.categorical]
        table, origin = _read_cells(Path(path), options, trained, known, notes)
        separator = origin.separator
        table = _name_columns(table, known, not infers, notes)
        renamed = _match_case(table.columns, known, notes)
        headings, table = table.columns, table.rename(columns=renamed)
        if unknown := [name for name in options.categorical if name not in table]:
            raise ValueError(f"{option('categorical', unknown[0])} is not one of its columns")
        wanted: dict[str, ColumnType | None] = dict.fromkeys(table if infers else ())
        wanted |= {**(kinds or {}), **dict.fromkeys(options.categorical, "text")}
        wanted = {name: wanted[name] for name in table if name in wanted and name not in ignore}
        table = without_unsaved(table, wanted, notes)
        if table.empty:
            raise ValueError("the table has no rows under its header")
        candidates = _candidate_options(options, trained, separator)
        reader, typed = _read_columns(table, wanted, candidates, separator, targets)
    except ValueError as error:
        raise ValueError(f"{os.fspath(path)}: {error}") from error
    reader.note_markers()
    notes += reader.notes
    original = {name: reader.verbatim(name) for name in table}
    frame = pd.DataFrame(original | typed)
    kept = _options_to_keep(options, separator, reader.date_patterns).to_state()
    frame.attrs = {ATTRIBUTE: kept} if kept else {}
    as_in_file = pd.DataFrame(original).set_axis(headings, axis="columns")
    places = (origin.columns.get(normalise(name), 0) for name in headings)
    origin = origin._replace(columns=dict(zip(frame, places, strict=True)))
    return TableFile(frame, tuple(dict.fromkeys(notes)), as_in_file, table.index, origin)


def _options_to_keep(
    options: ReadOptions, separator: str | None, date_patterns: set[str]
) -> ReadOptions:
    """Return the options that a model of this file keeps, for reading later files.

    Marks are kept with the separator, since they hold only for files that have the same one.
    """
    found = min(date_patterns) if len(date_patterns) == 1 else None
    return replace(
        options, header_row=None, sheet=None, date_format=options.date_format or found,
        separator=separator if options.decimal or options.thousands else None,
    )  # fmt: skip


def _candidate_options(
    options: ReadOptions, trained: ReadOptions, separator: str | None
) -> list[ReadOptions]:
    """Return the options to try: with training's marks and date format, then without them."""
    marks = [options]
    if separator == trained.separator and not (options.decimal or options.thousands):
        marks.insert(0, replace(options, decimal=trained.decimal, thousands=trained.thousands))
    patterns = [options.date_format or trained.date_format, options.date_format]
    every = [replace(x, date_format=pattern) for x in marks for pattern in patterns]
    return [x for k, x in enumerate(every) if x not in every[:k]]


def _read_columns(
    table: pd.DataFrame,
    wanted: Mapping[str, ColumnType | None],
    candidates: list[ReadOptions],
    separator: str | None,
    targets: Collection[str] | None,
) -> tuple[ColumnReader, dict[str, pd.Series]]:
    """Type the columns under the first options that read all those whose kind is known."""
    errors = []
    for options in candidates:
        reader = ColumnReader(table, options, separator == ",", targets)
        try:
            known = {name: reader.typed(name, kind) for name, kind in wanted.items() if kind}
        except ValueError as error:
            errors.append(error)
        else:
            return reader, known | {x: reader.typed(x, None) for x in wanted if x not in known}
    raise errors[0]


def _read_cells(
    path: Path, options: ReadOptions, trained: ReadOptions, known: Collection[str], notes: Notes
) -> tuple[pd.DataFrame, Origin]:
    """Return the table as the file holds it, and where."""
    suffix = path.suffix.lower()
    if suffix in _PARQUET:
        return _read_parquet(path, options, notes), Origin({})
    if suffix in _EXCEL:
        return read_workbook(path, options, known, notes)
    if suffix in _JSON_LINES or path == STANDARD_INPUT:
        options.reject("JSON Lines", "encoding", "separator", "header_row", "sheet")
        content = sys.stdin.buffer.read() if path == STANDARD_INPUT else path.read_bytes()
        return read_json_lines(content.splitlines())
    if suffix in _NOT_READ:
        raise ValueError(f"{suffix} files are not read: save it as CSV, Parquet, .xlsx or .jsonl")
    return read_delimited(path, options, trained.encoding, known, notes)


def _read_parquet(path: Path, options: ReadOptions, notes: Notes) -> pd.DataFrame:
    """Read a Parquet file, with any stored index as columns."""
    options.reject("a Parquet file", "encoding", "separator", "header_row", "sheet")
    with path.open("rb") as stream:
        try:
            stored = pq.ParquetFile(stream).read()
        except (pa.ArrowException, OSError) as error:
            raise ValueError("it is not a Parquet file, or is damaged") from error
    table = stored.to_pandas(types_mapper=_pandas_type)
    # Parquet itself keeps only categories of text.
    for column in (stored.schema.pandas_metadata or {}).get("columns", ()):
        if column["pandas_type"] == "categorical" and column["name"] in table:
            table[column["name"]] = table[column["name"]].astype("category")
    table.columns = [normalise(str(name)) for name in table.columns]
    labels = ["" if name is None else str(name) for name in table.index.names]
    if any(labels) or not table.index.equals(pd.RangeIndex(len(table))):
        # An index that was also kept as a column is there already.
        index = table.index.to_frame(index=False).set_axis(labels, axis="columns")
        index = index.loc[:, ~index.columns.isin(table.columns)]
        notes.extend(f"read the stored index {name!r} as a column" for name in index if name)
        table = pd.concat([index, table.reset_index(drop=True)], axis="columns")
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="row"))


def _pandas_type(kind: pa.DataType) -> object:
    """Return Arrow's own type, except for categories, periods and intervals: pandas has those."""
    if isinstance(kind, pa.ExtensionType) and kind.extension_name.startswith("pandas."):
        return kind.to_pandas_dtype()
    return None if pa.types.is_dictionary(kind) else pd.ArrowDtype(kind)


def _match_case(names: Collection[str], known: Collection[str], notes: Notes) -> dict[str, str]:
    """Pair each known name that is absent with the one column that differs only in capitals.

    LightGBM also writes a space as an underscore.
    """
    renamed: dict[str, str] = {}
    for absent in (name for name in known if name not in names):
        alike = [
            name
            for name in names
            if absent.casefold() in (name.casefold(), name.casefold().replace(" ", "_"))
        ]
        if len(alike) == 1 and alike[0] not in known:
            renamed.setdefault(alike[0], absent)
    if renamed:
        notes.append(f"took {quote_list([*renamed], 3)} as {quote_list([*renamed.values()], 3)}")
    return renamed


def _name_columns(
    table: pd.DataFrame, known: Collection[str], keep_unnamed: bool, notes: Notes
) -> pd.DataFrame:
    """Give each column a name of its own, in the caller's spelling if the caller knows it."""
    spellings = {normalise(name): name for name in known}
    names = pd.Index(
        spellings.get(name, name) or f"column {place}" for place, name in enumerate(table, 1)
    )
    if names.has_duplicates:
        raise ValueError(
            f"two columns are named {names[names.duplicated()][0]!r}: rename one, "
            f"or pass {option('header_row')} if the names are on another line"
        )
    unnamed = names[(table.columns == "") & ~names.isin(known)]
    table = table.set_axis(names, axis="columns")
    if keep_unnamed:
        return table
    for name in unnamed:
        notes.warn(f"left out {name}, which has no name")
    return table.drop(columns=unnamed)
