"""Read one Excel sheet's cells, merges and formulas, at a cost that only filled cells decide.

openpyxl's rows are padded out to the last styled cell, and in read-only mode it tells nothing of
merged cells, or of whether a formula has a value. So this drives its parser directly.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any
from xml.etree.ElementTree import Element, fromstring

import numpy as np
import pandas as pd

from weald.files.excel import load_openpyxl
from weald.tables.names import quote_list
from weald.tables.reading.parsing.cells import to_text
from weald.tables.reading.parsing.messages import Notes

_NAMESPACE = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
_TRUE = ("1", "true")


@dataclass(frozen=True)
class Unsaved:
    """A formula whose value the file does not hold. As text it is an empty cell."""

    row: int
    column: int

    def __str__(self) -> str:
        return ""

    def error(self, place: str) -> ValueError:
        cell = f"{load_openpyxl().utils.get_column_letter(self.column)}{self.row}"
        return ValueError(
            f"{place} has a formula in cell {cell} with no saved value: open the workbook "
            "in Excel or LibreOffice, recalculate it and save it"
        )


@dataclass(frozen=True)
class Sheet:
    """The filled cells of a worksheet, with its merged ranges and its hidden rows and columns."""

    cells: dict[int, dict[int, object]]
    """The filled cells, by row and column from 1. Of a merged range, that is its first."""
    merges: list[Any]
    """The merged ranges that are filled."""
    hidden_rows: set[int]
    hidden_columns: set[int]

    @cached_property
    def columns(self) -> list[int]:
        return sorted({column for row in self.cells.values() for column in row})

    def filled(self, *, across: bool) -> pd.DataFrame:
        """Return the rows and columns that have a cell, with each merged value in all its rows.

        With `across`, the value is in all its columns too.
        """
        lines = sorted(self.cells)
        grid = np.empty((len(lines), len(self.columns)), object)
        for position, line in enumerate(lines):
            grid[position] = list(map(self.cells[line].get, self.columns))
        for merge in self.merges:
            right = merge.max_col if across else merge.min_col
            rows = _between(lines, merge.min_row, merge.max_row)
            columns = _between(self.columns, merge.min_col, right)
            grid[rows, columns] = self.cells[merge.min_row][merge.min_col]
        return pd.DataFrame(grid, pd.Index(lines, name="row"), self.columns, dtype=object)


def read_sheet(sheet: Any, limit: int | None = None) -> Sheet:
    """Read a read-only worksheet, or as many of its filled rows as `limit` says."""
    from openpyxl.worksheet._reader import WorkSheetParser
    from openpyxl.worksheet.cell_range import CellRange

    saved: dict[int, dict[int, str | None]] = defaultdict(dict)  # Of formulas, by column and row.

    class Parser(WorkSheetParser):  # type: ignore[misc]
        def parse_cell(self, element: Element) -> Any:
            cell = super().parse_cell(element)
            if (formula := element.find(f"{_NAMESPACE}f")) is not None:
                columns = [cell["column"]]
                if formula.get("t") == "array":
                    area = CellRange(formula.get("ref"))
                    columns = list(range(area.min_col, area.max_col + 1))
                for column in columns:
                    saved[column][cell["row"]] = _saved_text(element)
            return cell

    book = sheet.parent
    with sheet._get_source() as source:
        parser = Parser(
            source, sheet._shared_strings, data_only=True, epoch=book.epoch,
            date_formats=book._date_formats, timedelta_formats=book._timedelta_formats,
        )  # fmt: skip
        rows = (
            (line, {x["column"]: x["value"] for x in row if to_text(x["value"]).strip()})
            for line, row in parser.parse()
        )
        cells = dict(islice(((line, row) for line, row in rows if row), limit))

    has_placeholders = bool(saved) and _is_to_be_recalculated(book)
    for column, texts in saved.items():
        are_placeholders = has_placeholders and {*texts.values()} <= {"0", None}
        for line, text in texts.items():
            if text is None or are_placeholders:
                cells.setdefault(line, {})[column] = Unsaved(line, column)

    merges = list(parser.merged_cells.mergeCell) if parser.merged_cells else []
    _clear_covered(cells, merges)
    return Sheet(
        {line: row for line, row in cells.items() if row},
        [merge for merge in merges if merge.min_col in cells.get(merge.min_row, ())],
        {int(line) for line, row in parser.row_dimensions.items() if row.get("hidden") in _TRUE},
        {
            column
            for span in parser.column_dimensions.values()
            if span.get("hidden") in _TRUE
            for column in range(int(span["min"]), int(span["max"]) + 1)
        },
    )


def without_unsaved(table: pd.DataFrame, used: Collection[str], notes: Notes) -> pd.DataFrame:
    """Refuse a formula with no value in a column that is used. In any other, it is left empty."""
    names, table = [], table.copy(deep=False)
    for name in table.columns[table.dtypes == "object"]:
        column = table[name]
        if (unsaved := column.map(lambda cell: isinstance(cell, Unsaved))).any():
            if name in used:
                raise column[unsaved].iloc[0].error(f"column {name!r}")
            table[name] = pd.Series(np.where(unsaved, None, column), table.index, object)
            names.append(name)
    if not names:
        return table
    notes.warn(f"took the formulas with no saved value in {quote_list(names, 3)} as empty")
    return table.dropna(how="all")


def _saved_text(cell: Element) -> str | None:
    """Return what a formula's cell holds as its value. Only text can be saved as empty."""
    if cell.get("t") == "inlineStr":
        return ""
    text = cell.findtext(f"{_NAMESPACE}v")
    return text if text or cell.get("t") == "str" else None


def _is_to_be_recalculated(book: Any) -> bool:
    """Tell whether the file asks for recalculation, as those that save every formula as 0 do."""
    # openpyxl's own `fullCalcOnLoad` is true where the file does not mention it.
    parts = (name for name in book._archive.namelist() if name.endswith("workbook.xml"))
    settings = (fromstring(book._archive.read(x)).find(f"{_NAMESPACE}calcPr") for x in parts)
    return any(x is not None and x.get("fullCalcOnLoad") in _TRUE for x in settings)


def _clear_covered(cells: dict[int, dict[int, object]], merges: list[Any]) -> None:
    """Remove what lies unseen under merged cells, as LibreOffice can keep it."""
    lines = sorted(cells)
    for merge in merges:
        for line in lines[_between(lines, merge.min_row, merge.max_row)]:
            first = merge.min_col + (line == merge.min_row)
            for column in [x for x in cells[line] if first <= x <= merge.max_col]:
                del cells[line][column]


def _between(ordered: list[int], low: int, high: int) -> slice:
    return slice(bisect_left(ordered, low), bisect_right(ordered, high))
