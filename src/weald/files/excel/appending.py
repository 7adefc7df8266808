"""Add rows to a sheet by editing its XML.

Saving the workbook with openpyxl would lose its charts and pictures, and its formulas' values.
"""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.dom import minidom
from zipfile import ZipFile

from weald.files.excel import load_openpyxl
from weald.files.excel.reading import open_workbook
from weald.files.excel.sheet import read_sheet
from weald.files.excel.writing import excel_value


def with_rows(path: Path, title: str, last: int, rows: Sequence[Mapping[int, Any]]) -> bytes:
    """Return the workbook with these values, by column, in the style of row `last` of a sheet.

    They go right under that row. Remarks there move down. If anything else is in the way, such as
    a total that formulas may refer to, they go under all that the sheet has.
    """
    with open_workbook(path) as book:
        sheet, part, columns = read_sheet(book[title]), book[title]._worksheet_path, set(rows[0])
    under = range(last + 1, last + 1 + len(rows))
    is_free = not any(columns & set(sheet.cells.get(line, ())) for line in under)
    is_free &= not any(x.max_row >= under[0] and x.min_row <= under[-1] for x in sheet.merges)
    below = (x for line, row in sheet.cells.items() if line > last for x in row.values())
    makes_room = not is_free and all(isinstance(x, str) for x in below)
    makes_room &= not any(x.min_row <= last < x.max_row for x in sheet.merges)
    bottom = max(*sheet.cells, *(x.max_row for x in sheet.merges), last)
    first = under[0] if is_free or makes_room else bottom + 1
    packed, end = io.BytesIO(), first + len(rows) - 1
    with ZipFile(path) as source, ZipFile(packed, "w") as copy:
        edited = {part: minidom.parseString(source.read(part))}
        if makes_room:
            _move_down(edited[part], last, len(rows))
        _set_cells(edited[part], last, dict(enumerate(rows, first)))
        for name in _table_parts(source, part):
            edited[name] = minidom.parseString(source.read(name))
        for element in (x for document in edited.values() for x in _find(document, "*")):
            name = element.localName
            if name == "dimension" or (name in ("table", "autoFilter") and first == last + 1):
                _extend(
                    element,
                    last,
                    bottom + len(rows) if makes_room and name == "dimension" else end,
                    name == "dimension",
                )
        for name in (x for x in source.namelist() if x.endswith("/workbook.xml")):
            edited[name] = minidom.parseString(source.read(name))
            for settings in _find(edited[name], "calcPr"):  # Formulas may read the new cells.
                settings.setAttribute("calcId", "0")
        for entry in source.infolist():
            document = edited.get(entry.filename)
            copy.writestr(entry, document.toxml("utf-8") if document else source.read(entry))
    return packed.getvalue()


def _move_down(document: Any, last: int, n_rows: int) -> None:
    """Move the rows, cells, merges and links under row `last`."""

    def moved(number: re.Match[str]) -> str:
        return str(int(number[0]) + n_rows * (int(number[0]) > last))

    for name, key in ("row", "r"), ("c", "r"), ("mergeCell", "ref"), ("hyperlink", "ref"):
        for element in (x for x in _find(document, name) if x.hasAttribute(key)):
            element.setAttribute(key, re.sub(r"\d+", moved, element.getAttribute(key)))


def _set_cells(document: Any, model: int, values: Mapping[int, Mapping[int, Any]]) -> None:
    """Write values by row and column. A new cell gets the style of that in row `model`."""
    (data,), utils = _find(document, "sheetData"), load_openpyxl().utils

    def add(parent: Any, name: str, before: Any = None) -> Any:
        tag = f"{data.prefix}:{name}" if data.prefix else name
        return parent.insertBefore(document.createElementNS(data.namespaceURI, tag), before)

    def numbered(parent: Any, name: str) -> dict[int, Any]:
        found: dict[int, Any] = {}
        for child in _find(parent, name):  # Without an address, it follows the one before.
            address, number = child.getAttribute("r"), next(reversed(found), 0) + 1
            if address:
                number = int(address) if name == "row" else utils.coordinate_to_tuple(address)[1]
            found[number] = child
        return found

    def place(parent: Any, name: str, children: dict[int, Any], number: int) -> Any:
        if number not in children:
            later = min((x for x in children if x > number), default=0)
            children[number] = add(parent, name, children.get(later))
        return children[number]

    rows = numbered(data, "row")
    styles = {j: x.getAttribute("s") for j, x in numbered(rows[model], "c").items()}
    for line, own in values.items():
        row = place(data, "row", rows, line)
        if row.hasAttribute("spans"):  # A hint of which cells the row has.
            row.removeAttribute("spans")
        row.setAttribute("r", str(line))
        cells = numbered(row, "c")
        for j, value in own.items():
            cell, (content, kind) = place(row, "c", cells, j), excel_value(value)
            cell.childNodes[:] = []
            cell.setAttribute("r", f"{utils.get_column_letter(j)}{line}")
            cell.setAttribute("s", cell.getAttribute("s") or styles.get(j) or "0")
            is_flag = isinstance(content, bool)
            cell.setAttribute("t", "inlineStr" if kind == "s" else "b" if is_flag else "n")
            holder = add(add(cell, "is"), "t") if kind == "s" else add(cell, "v")
            holder.appendChild(
                document.createTextNode(str(int(bool(content)) if is_flag else content))
            )


def _extend(element: Any, last: int, end: int, always: bool) -> None:
    """Make an element's range reach row `end`, if it reaches row `last`."""
    area = load_openpyxl().worksheet.cell_range.CellRange(element.getAttribute("ref"))
    if area.max_row < end and (always or (area.min_row <= last <= area.max_row)):
        area.max_row = end
        element.setAttribute("ref", area.coord)


def _table_parts(source: ZipFile, part: str) -> Iterator[str]:
    """Yield the names of the parts that describe a sheet's formatted tables."""
    relations = load_openpyxl().packaging.relationship
    if (listing := relations.get_rels_path(part)) in source.namelist():
        found = relations.get_dependents(source, listing)
        yield from (x.target for x in found if x.Type.endswith("/table"))


def _find(parent: Any, name: str) -> Any:
    return parent.getElementsByTagNameNS("*", name)
