"""Where a table lies in its file, so that rows can be added to it there."""

from typing import Any, NamedTuple


class Origin(NamedTuple):
    """The `columns` by name, counted from 1; a workbook's sheet; and a text file's dialect."""

    columns: dict[str, int]
    sheet: str | None = None
    separator: str | None = None
    encoding: str = "utf-8"
    width: int = 0  # The number of cells in a text file's last row.
    objects: Any = None  # Of JSON Lines, a DataFrame of the values as JSON has them.
