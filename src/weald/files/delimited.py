"""Read a CSV, TSV or other delimited text file: its encoding, separator, header and cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path

import chardet
import pandas as pd

from weald.files.layout.body import clean_body, note_empty_rows
from weald.files.layout.header import Header, find_header
from weald.files.layout.rows import HEAD_ROWS, Rows, is_comment
from weald.files.origin import Origin
from weald.tables.reading.parsing.cells import TEXT
from weald.tables.reading.parsing.messages import Notes, option
from weald.tables.reading.parsing.options import ReadOptions

_SEPARATORS = "\t;|,"  # The comma loses a tie, since it is also found in names and numbers.
# Left to choose among all code pages, the detector misreads many small Windows-1252 files.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252")
_ESCAPED_FORMULA = r"^'([ \t\n]*(?:[=@]|[+-].))"  # See `_escape_formulas` in writing.py.


def read_delimited(
    path: Path,
    options: ReadOptions,
    code_page: str | None,
    known: Collection[str],
    notes: Notes,
) -> tuple[pd.DataFrame, Origin]:
    """Return the table as text, indexed by line, and its place and dialect.

    Text that is not Unicode is taken to be in `code_page`, or else in Windows-1252.
    """
    options.reject("a text file", "sheet")
    csv.field_size_limit(2**31 - 1)
    text, encoding = _decode(path.read_bytes(), options.encoding, code_page, notes)
    declared = re.match(r'"?sep=([\t -~])"?[,;\t]*(?=\n)', text)
    data = text[declared.end() if declared else 0 :].encode()
    del text
    first = options.header_row or 1
    separator = options.separator or (declared and declared[1]) or _find_separator(data, first)
    if separator != ("\t" if path.suffix.lower() == ".tsv" else ",") and not options.separator:
        notes.append(f"took {separator!r} as the separator ({option('separator')})")
    head = {
        line: [re.sub(_ESCAPED_FORMULA, r"\1", x) if x.startswith("'") else x for x in row]
        for line, row in _head(data, separator, first).items()
    }
    header = find_header(head, options, known, "line", notes)
    body, shapes = _body(data, separator, header, notes)
    table = clean_body(body.apply(_unescape_formulas), header, notes)
    _check_widths(shapes.loc[table.index], header.names, separator)
    if table.shape[1] == 1 and not options.separator:
        notes.append(f"found only one column ({option('separator')})")
    columns = {name: j for j, name in enumerate(header.names, 1)}
    width = shapes.width[table.index[-1]] if len(table) else 0
    return table, Origin(columns, None, separator, encoding, int(width))


def _unescape_formulas(cells: pd.Series) -> pd.Series:
    """Remove the apostrophe that keeps a spreadsheet from running text as a formula."""
    marked = cells.str.startswith("'").any()
    return cells.str.replace(_ESCAPED_FORMULA, r"\1", regex=True) if marked else cells


def _decode(
    raw: bytes, encoding: str | None, code_page: str | None, notes: Notes
) -> tuple[str, str]:
    """Return the text, without a byte-order mark and with one kind of line end, and its codec."""
    if encoding is None:
        found = chardet.detect(raw, max_bytes=len(raw) + 1, include_encodings=_ENCODINGS)
        encoding = found["encoding"]
        if encoding in (None, "Windows-1252") and code_page and "utf" not in code_page.lower():
            encoding = code_page
        elif encoding is None:
            raise _not_text(raw)
        elif encoding == "Windows-1252":
            notes.warn(f"read the text as {encoding} ({option('encoding')})")
    try:
        text = raw.decode(encoding)
    except (LookupError, UnicodeError) as error:
        raise ValueError(f"{error}: name the right {option('encoding')}") from error
    if "\0" in text:
        raise _not_text(raw)
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"), encoding


def _not_text(raw: bytes) -> ValueError:
    before, nul, _ = raw.partition(b"\0")
    line = before.count(b"\n") + 1
    cause = f", as line {line} has a NUL character" if nul else ""
    return ValueError(
        f"it is not plain text{cause}: save it as CSV, Parquet or .xlsx, "
        f"or pass {option('encoding')}"
    )


def _from_line(data: bytes, first: int) -> io.BytesIO:
    stream = io.BytesIO(data)
    for _ in islice(stream, first - 1):
        pass
    return stream


def _records(data: bytes, separator: str, first: int) -> Iterator[tuple[int, list[str]]]:
    """Yield each record from line `first` on, with the line on which it starts."""
    lines = map(bytes.decode, _from_line(data, first))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = first
    for record in reader:
        yield line, record
        line = first + reader.line_num


def _head(data: bytes, separator: str, first: int) -> Rows:
    """Return the first rows that are not empty, by line."""
    records = _records(data, separator, first)
    return dict(islice(((n, row) for n, row in records if "".join(row).strip()), HEAD_ROWS))


def _find_separator(data: bytes, first: int) -> str:
    """Return the separator under which the most rows have the same number of cells."""

    def agreement(separator: str) -> int:
        rows = _head(data, separator, first).values()
        widths = Counter(len(row) for row in rows if len(row) > 1 and not is_comment(row))
        return max(widths.values(), default=0)

    best = max(_SEPARATORS, key=agreement)
    return best if agreement(best) else ","


def _body(
    data: bytes, separator: str, header: Header, notes: Notes
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the rows under the header, and the shape that each has in the file."""
    first, width = max(header.rows), len(header.names)
    # pandas pads a short row in silence and keeps no line numbers, so the rows are measured first.
    shapes = pd.DataFrame(
        [
            (line, len(row), bool("".join(row).strip()), any(row[width:]))
            for line, row in _records(data, separator, first)
        ],
        columns=["line", "width", "filled", "overflows"],
    ).set_index("line")
    try:
        cells = pd.read_csv(
            _from_line(data, first),
            sep=separator,
            names=range(shapes.width.max()),
            dtype=TEXT,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        raise ValueError(f"a quote on line {shapes.index[-1]} is never closed: close it") from error
    cells, rows = cells.set_axis(shapes.index).fillna(""), shapes.iloc[1:]
    if (spans := shapes.index[:-1][shapes.index.diff()[1:] > 1]).size:
        note = f"a quoted cell on line {spans[0]} runs over several lines"
        # Between two stray quotes, whole rows pass for one cell.
        broken = (x for x in cells.loc[spans].to_numpy().flat if "\n" in x)
        notes.warn(note, serious=any(x.count(separator) >= width - 1 for x in broken))
    note_empty_rows(list(rows.index[~rows.filled]), "line", notes)
    return cells.iloc[1:][rows.filled], shapes


def _check_widths(rows: pd.DataFrame, header: Sequence[str], separator: str) -> None:
    """Raise unless rows are as wide as the header, or all differ alike by empty last cells."""
    named = max(place for place, name in enumerate(header, 1) if name.strip())
    alike = rows.width.nunique() == 1
    fits = (rows.width == len(header)) | (alike & (rows.width >= named) & ~rows.overflows)
    if not fits.all():
        line = fits.idxmin()
        raise ValueError(
            f"the header has {len(header)} cells when split at {separator!r}, but line {line} has "
            f"{rows.width[line]}: correct that line, or pass {option('separator')} "
            f"or {option('header_row')}"
        )
