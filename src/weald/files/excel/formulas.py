"""Find a sheet's formulas, and those of them that still wait for a cell of their own row."""

import re
from collections.abc import Collection
from pathlib import Path

from weald.files.excel import load_openpyxl
from weald.files.excel.reading import open_workbook
from weald.files.excel.sheet import read_sheet

_REFERENCE = re.compile(r"(?<![!\w$])\$?([A-Z]{1,3})(\d+)(?::\$?([A-Z]{1,3})\2)?\b(?!\()")


def read_formulas(path: Path, title: str, given: Collection[int]) -> dict[tuple[int, int], bool]:
    """Tell for each formula's row and column whether it waits for a measurement.

    It does if all the cells that it reads in its row are empty, but for the `given` columns; or if
    one is empty and it is 0. A spreadsheet takes an empty cell as 0.
    """
    with open_workbook(path) as book:
        values = read_sheet(book[title]).cells
    number = load_openpyxl().utils.column_index_from_string
    with open_workbook(path, data_only=False) as book:
        book[title].reset_dimensions()
        cells = [x for row in book[title].rows for x in row if x.data_type == "f"]
    waits: dict[tuple[int, int], bool] = {}
    for cell in cells:
        own, found = values.get(cell.row, {}), _REFERENCE.findall(str(cell.value))
        spans = (
            range(number(a), number(b or a) + 1) for a, line, b in found if int(line) == cell.row
        )
        empty = [
            j not in own or waits.get((cell.row, j)) for x in spans for j in x if j not in given
        ]
        waits[cell.row, cell.column] = any(empty) and (all(empty) or own.get(cell.column) == 0)
    return waits
