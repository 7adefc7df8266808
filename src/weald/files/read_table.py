"""`weald.read_table`: read a CSV, TSV, Excel or Parquet file as a DataFrame, from Python."""

import numbers
import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from weald.estimators.parameters.domains import NONE, TEXT, Domain
from weald.files.model_inputs import read_for
from weald.files.reading import read_file
from weald.tables.names import quote_list
from weald.tables.reading.columns import error_context
from weald.tables.reading.parsing.messages import WarningNote
from weald.tables.reading.parsing.options import ReadOptions


def read_table(
    path: str | os.PathLike[str],
    *,
    model: Any = None,
    sheet: str | None = None,
    header_row: int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    date_format: str | None = None,
    missing: str | float | Iterable[str | float] = (),
    categorical: str | Iterable[str] = (),
    drop: str | Iterable[str] = (),
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel or Parquet file as the `weald` command does.

    Each column becomes numbers, datetimes, durations, booleans or categories. Titles, units,
    comments and totals are skipped, with a `UserWarning`. What can be read in two ways is a
    `ValueError` that names the cell and the option that settles it. An option that is not given is
    found from the file.

    A column of numbers with bounds, such as `<0.05`, holds floats beside that text. A regressor
    takes it as a censored y.

    Parameters
    ----------
    path : str or path
        The file. Its suffix tells the format.
    model : fitted estimator, optional
        Read the model's columns as `weald predict` does: as the kinds that they had in training,
        and with the options that training's file was given.
    sheet : str, optional
        The name of a workbook's sheet.
    header_row : int, optional
        The line or sheet row of the column names, counted from 1.
    encoding : str, optional
        A text file's codec, such as "cp1251".
    separator : str, optional
        The character between a text file's cells.
    decimal : {".", ","}, optional
        The decimal mark.
    thousands : {".", ",", "'", " "}, optional
        The mark between thousands.
    date_format : str, optional
        A `strptime` pattern, such as "%d/%m/%Y".
    missing : str, number, or list of them
        Further cells that mean a missing value, such as "n.d." or -999. With "", "NA" and the like
        stay levels of text columns.
    categorical : str or list of str
        Columns to read as categories, whatever they hold.
    drop : str or list of str
        Columns to leave out. Nothing in them is an error.
    """
    integer = NONE | Domain("an integer", lambda x: isinstance(x, numbers.Integral))
    integer.check(header_row=header_row)
    text = NONE | TEXT
    text.check(sheet=sheet, encoding=encoding, separator=separator, date_format=date_format)
    options = ReadOptions(
        encoding=encoding, separator=separator, header_row=header_row, decimal=decimal,
        thousands=thousands, date_format=date_format, sheet=sheet,
        missing=_words(missing, "missing"), categorical=_words(categorical, "categorical"),
    )  # fmt: skip
    path, dropped = Path(path).expanduser(), _words(drop, "drop")
    if model is None:
        file, labels = read_file(path, options, ignore=dropped, targets=None), {}
    else:
        from weald.estimators.base.estimator import model_of  # Reading alone needs no scikit-learn.

        inner = model.estimator_ if hasattr(model, "n_calibration_rows_") else model  # Conformal.
        with error_context("model"):
            schema = model_of(inner).schema
        file = read_for(schema, path, options, ignore=dropped, targets=None, infer_others=True)
        labels = {str(name): name for name in schema.names or ()}
    if absent := [name for name in dropped if name not in file.frame]:
        raise ValueError(f"{path}: drop= names {quote_list(absent)}, which the table does not have")
    for note in file.notes:
        if isinstance(note, WarningNote):
            warnings.warn(f"{path}: {note}", stacklevel=2)
    return file.frame.drop(columns=list(dropped)).rename(columns=labels)


def _words(given: Any, name: str) -> tuple[str, ...]:
    """Return an argument that is one word or number, or a list of them, as a tuple of text."""
    many = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    items = list(given) if many else [given]
    if not all(isinstance(x, str | numbers.Real) and x == x for x in items):
        raise TypeError(f"{name} must be a word or a number, or a list of them, not {given!r}.")
    return tuple(map(str, items))
