"""Read the table of an Excel workbook: choose the sheet, then find its header and rows."""

import warnings
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from weald.files.excel import load_openpyxl
from weald.files.excel.sheet import Sheet, Unsaved, read_sheet
from weald.files.layout.body import clean_body, note_empty_rows
from weald.files.layout.header import find_header
from weald.files.layout.rows import HEAD_ROWS, cite_lines, is_numeric
from weald.files.origin import Origin
from weald.tables.names import quote_list
from weald.tables.reading.parsing.cells import normalise, to_text
from weald.tables.reading.parsing.messages import Notes, option
from weald.tables.reading.parsing.options import ReadOptions

_PREVIEW_ROWS = 50  # A sheet is chosen by this many rows.
_STORED_TYPES = {
    "boolean": "boolean",
    "datetime": "datetime64[us]",
    "timedelta": "timedelta64[us]",
    "integer": "Int64",
    "floating": "float64",
    "mixed-integer-float": "float64",
}


def read_workbook(
    path: Path, options: ReadOptions, known: Collection[str], notes: Notes
) -> tuple[pd.DataFrame, Origin]:
    """Read the table on one sheet, indexed by row. It may hold `Unsaved` cells."""
    options.reject("a workbook", "encoding", "separator")
    with open_workbook(path) as book:
        sheet = read_sheet(chosen := _choose_sheet(book.worksheets, options.sheet, known, notes))

    # A heading that is merged across columns counts once, or a title would pass for the header.
    headings, cells = sheet.filled(across=False), sheet.filled(across=True)
    rows = (list(map(to_text, row)) for row in headings.to_numpy())
    as_text = zip(cells.index, rows, strict=True)
    first = options.header_row or 1
    head = dict(islice(((n, row) for n, row in as_text if n >= first and any(row)), HEAD_ROWS))
    tall = [range(x.min_row, x.max_row + 1) for x in sheet.merges if x.max_row > x.min_row]
    header = find_header(head, options, known, "row", notes, tall)
    for j, cell in enumerate(cells.loc[min(header.rows)]):
        if not header.names[j]:
            if isinstance(cell, Unsaved):
                raise cell.error("the header")
            header.names[j] = normalise(to_text(cell))

    last = max(header.rows)
    body = cells[cells.index > last].set_axis(range(cells.shape[1]), axis="columns")
    note_empty_rows(np.setdiff1d(np.arange(last, cells.index[-1]), cells.index), "row", notes)
    if sections := _section_headings(sheet, last):
        notes.warn(f"skipped the text that is merged across {cite_lines(sections, 'row')}")
    table = clean_body(body.drop(sections), header, notes)
    if hidden := [line for line in table.index if line in sheet.hidden_rows]:
        notes.warn(f"read {cite_lines(hidden, 'row')} too, though hidden or filtered out")
    named = zip(cells.columns, header.names, strict=True)
    if concealed := [name for column, name in named if name and column in sheet.hidden_columns]:
        notes.warn(f"read {quote_list(concealed, 3)} too, though hidden")
    columns = dict(zip(header.names, cells.columns, strict=True))
    return table.apply(with_common_dtype), Origin(columns, chosen.title)


def read_rows(path: Path, title: str) -> list[list[str]]:
    """Return the filled cells of each row of a sheet as text. An absent sheet has no rows."""
    with open_workbook(path) as book:
        sheets = (x for x in book.worksheets if x.title.casefold().strip() == title)
        rows = [row for x in sheets for row in read_sheet(x).cells.values()]
        return [[to_text(cell).strip() for cell in row.values()] for row in rows]


@contextmanager
def open_workbook(path: Path, data_only: bool = True) -> Iterator[Any]:
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # About styles.
            book = load_openpyxl().load_workbook(path, read_only=True, data_only=data_only)
            with closing(book):
                yield book
    except (BadZipFile, KeyError, ParseError) as error:
        raise ValueError("it is not an Excel workbook, or is damaged or locked") from error


def _choose_sheet(sheets: list[Any], name: str | None, known: Collection[str], notes: Notes) -> Any:
    """Return the named sheet, or the first visible one whose table has the most known names."""
    titles = ", ".join(repr(sheet.title) for sheet in sheets)
    if name is not None:
        for sheet in sheets:
            if sheet.title == name:
                return sheet
        raise ValueError(f"{option('sheet', name)} is not among its sheets: {titles}")
    if len(sheets) == 1:
        return sheets[0]

    names, matches = {normalise(name).casefold() for name in known}, {}
    for sheet in (sheet for sheet in sheets if sheet.sheet_state == "visible"):
        rows = [row.values() for row in read_sheet(sheet, _PREVIEW_ROWS).cells.values()]
        if sum(len(row) > 1 for row in rows) > 1:
            found = [names & {normalise(to_text(cell)).casefold() for cell in row} for row in rows]
            has_values = any(not isinstance(x, str) or is_numeric(x) for row in rows for x in row)
            matches[sheet] = max(map(len, found)), has_values
    chosen = max(matches, key=matches.__getitem__, default=sheets[0])
    note = f"read sheet {chosen.title!r} of {titles} ({option('sheet')})"
    has_rival = list(matches.values()).count(matches.get(chosen, (0, False))) > 1
    notes.warn(note, serious=has_rival)
    return chosen


def _section_headings(sheet: Sheet, below: int) -> list[int]:
    """Find the rows that hold nothing but one text, merged across columns of the table."""
    return sorted(
        merge.min_row
        for merge in sheet.merges
        if merge.min_row > below
        and len(row := sheet.cells[merge.min_row]) == 1
        and isinstance(row[merge.min_col], str)
        and any(merge.min_col < column <= merge.max_col for column in sheet.columns)
    )


def with_common_dtype(column: pd.Series) -> pd.Series:
    """Return the column in the dtype that all its cells have, if there is one."""
    dtype = _STORED_TYPES.get(pd.api.types.infer_dtype(column))
    if dtype == "Int64" and column.dropna().abs().max() >= 2**63:
        dtype = "float64"
    if dtype is None:  # True would otherwise pass for 1 among the distinct cells.
        cells = [str(cell) if isinstance(cell, bool) else cell for cell in column]
        return pd.Series(cells, index=column.index, dtype=object)
    return column.astype(dtype)
