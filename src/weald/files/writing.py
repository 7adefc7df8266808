"""Write a DataFrame as CSV, TSV, Parquet, Excel or JSON Lines, to a file or standard output."""

import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from weald.files.excel import load_openpyxl
from weald.files.excel.writing import write_workbook
from weald.files.json_lines import write_json_lines
from weald.runtime.files import atomic_write, check_destination, silence
from weald.tables.reading.parsing import numbers
from weald.tables.reading.parsing.cells import TEXT
from weald.tables.reading.parsing.options import MISSING

# With \s, pandas would leave Arrow's engine for Python's, which is far slower.
_FORMULA = r"^(?:[ \t\n]*(?:[=@]|[+-](?:.|\n))|\t)"
_PLAIN_NUMBER = r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]{1,20})?(?:[eE][+-][0-9]{2})?"


def check_writable(path: str | os.PathLike[str] | None) -> None:
    """Raise now for a path that `write_table` would fail on after the work is done."""
    if path is None:
        return
    file = Path(path)
    if file.suffix.lower() not in _WRITERS:
        raise ValueError(f"{file}: the output's name must end in one of {', '.join(_WRITERS)}")
    if file.suffix.lower() == ".xlsx":
        load_openpyxl()
    check_destination(file)


def stores_types(path: Path | None) -> bool:
    """Tell whether this output stores numbers and dates as typed values, and not as text."""
    return path is not None and path.suffix.lower() in (".parquet", ".xlsx", ".jsonl", ".ndjson")


def write_table(
    frame: pd.DataFrame, path: str | os.PathLike[str] | None, as_json: bool = False
) -> None:
    """Write the columns as the suffix says, or to standard output as CSV or JSON Lines."""
    check_writable(path)
    frame = frame.rename(columns=str).reset_index(drop=True)
    if frame.columns.has_duplicates:
        raise ValueError(f"two columns are named {frame.columns[frame.columns.duplicated()][0]!r}")
    if path is None:
        try:
            sys.stdout.flush()
            _WRITERS[".jsonl" if as_json else ".csv"](frame, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        except OSError as error:
            silence(sys.stdout)
            if not isinstance(error, BrokenPipeError):  # The reader, like `head`, has seen enough.
                raise OSError(error.errno, error.strerror, "standard output") from error
        return
    with atomic_write(path) as stream:
        _WRITERS[Path(path).suffix.lower()](frame, stream)


def format_rows(frame: pd.DataFrame, **dialect: Any) -> str:
    """Return the rows as delimited text, without a header. `dialect` is as in `to_csv`."""
    return str(frame.apply(_format_column).to_csv(header=False, index=False, **dialect))


def _write_text(frame: pd.DataFrame, stream: BinaryIO, separator: str) -> None:
    cells = pd.DataFrame({name: _format_column(column) for name, column in frame.items()})
    header = list(_escape_formulas(pd.Series(frame.columns, dtype=TEXT)))
    cells.to_csv(stream, sep=separator, header=header, index=False, lineterminator="\n")


def _write_parquet(frame: pd.DataFrame, stream: BinaryIO) -> None:
    pq.write_table(pa.Table.from_pandas(_typed(frame)).replace_schema_metadata(), stream)


_WRITERS: dict[str, Callable[[pd.DataFrame, BinaryIO], None]] = {
    ".csv": partial(_write_text, separator=","),
    ".tsv": partial(_write_text, separator="\t"),
    ".parquet": _write_parquet,
    **dict.fromkeys(
        [".jsonl", ".ndjson"], lambda frame, stream: write_json_lines(_typed(frame), stream)
    ),
    ".xlsx": lambda frame, stream: write_workbook({"Sheet": _typed(frame)}, stream),
}


def _format_column(column: pd.Series) -> pd.Series:
    if column.dtype.kind == "f":  # Arrow's float32 would be written with a float64's digits.
        return _restore_integers(column.astype(f"f{column.dtype.itemsize}"))
    if column.dtype.kind in "iubMm":
        return column
    if column.dtype.type is not str:
        column = column.astype(object).map(str).mask(column.isna())
    return _escape_formulas(column.astype(TEXT).fillna(""))


def _escape_formulas(words: pd.Series) -> pd.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    words = words.str.replace("\r\n?", "\n", regex=True)  # Not every Python quotes a lone return.
    risky = words[words.str.contains(_FORMULA)]
    risky = risky[~numbers.are_numbers(risky)]
    return words.mask(words.index.isin(risky.index), "'" + risky) if risky.size else words


def _restore_integers(column: pd.Series) -> pd.Series:
    """Undo the floats that pandas makes of integers with missing values."""
    if column.dtype == float and column.hasnans:
        integers = numbers.downcast(column)
        return integers if integers.dtype.kind == "i" else column
    return column


def _typed(frame: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({name: _as_numbers(_restore_integers(x)) for name, x in frame.items()})


def _as_numbers(column: pd.Series) -> pd.Series:
    """Convert text that is all plain numbers, unless that would lose something, as in 007."""
    if column.dtype != TEXT:
        return column
    words = column[column.notna() & ~column.isin(MISSING)]
    if words.empty or not words.str.fullmatch(_PLAIN_NUMBER).all():
        return column
    values = numbers.parse(words, ".")
    if values.nunique() < words.nunique():  # Versions 1.1 and 1.10.
        return column
    return numbers.downcast(values.reindex(column.index))
