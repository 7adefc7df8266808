"""Write DataFrames as an Excel workbook, in which text never becomes a formula."""

import io
import math
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, BinaryIO
from zipfile import ZIP_DEFLATED, ZipFile

import pandas as pd

from weald.files.excel import load_openpyxl
from weald.tables.reading.parsing.cells import quote

_MAX_ROWS, _MAX_COLUMNS, _MAX_CHARACTERS = 1_048_576, 16_384, 32_767


def write_workbook(frames: Mapping[str, pd.DataFrame], stream: BinaryIO) -> None:
    """Write a workbook with a sheet for each frame, by title. Raise if Excel cannot hold one."""
    openpyxl, rows = load_openpyxl(), {}
    for title, frame in frames.items():
        if len(frame) >= _MAX_ROWS or frame.shape[1] > _MAX_COLUMNS:
            raise ValueError("the table is too large for an Excel sheet: write .csv or .parquet")
        values = frame.astype(object).where(frame.notna(), None)
        rows[title] = [list(map(excel_value, row)) for row in (frame.columns, *values.to_numpy())]
    book = openpyxl.Workbook(write_only=True)

    def cell(sheet: Any, value: object, data_type: str | None) -> Any:
        made = openpyxl.cell.WriteOnlyCell(sheet, value)
        made.data_type = data_type or made.data_type
        return made

    packed = io.BytesIO()
    try:
        for sheet in map(book.create_sheet, rows):
            for row in rows[sheet.title]:
                sheet.append([cell(sheet, *entry) for entry in row])
        with ZipFile(packed, "w", ZIP_DEFLATED) as archive:  # A failed `book.save` leaves it open.
            openpyxl.writer.excel.ExcelWriter(book, archive).save()
    except BaseException:
        # openpyxl keeps the rows in scratch files, which it removes only at an orderly exit.
        for sheet in book.worksheets:
            with suppress(Exception):
                sheet.close()
            with suppress(Exception):
                sheet._writer.cleanup()
        raise
    stream.write(packed.getbuffer())


def excel_value(value: Any) -> tuple[object, str | None]:
    """Return a value and its cell type: "s" is never a formula, and "n" keeps all digits."""
    if value is None or isinstance(value, bool | timedelta):
        return value, None
    if isinstance(value, date | datetime | time) and getattr(value, "tzinfo", None) is None:
        return value, None
    if isinstance(value, float | Decimal) and math.isfinite(value):
        return str(value), "n"
    if isinstance(value, int) and abs(value) < 10**15:  # Excel would round a longer one.
        return value, None
    text = str(value)
    if len(text) > _MAX_CHARACTERS or load_openpyxl().cell.cell.ILLEGAL_CHARACTERS_RE.search(text):
        raise ValueError(f"an Excel cell cannot hold {quote(text)}: write .csv or .parquet")
    return text, "s"
