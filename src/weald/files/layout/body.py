"""Drop the rows under a file's header that are not data: comments, footnotes and totals."""

import re
from collections.abc import Sequence

import pandas as pd

from weald.files.layout.header import Header
from weald.files.layout.rows import cite_lines, is_numeric, n_filled
from weald.files.layout.totals import without_totals
from weald.runtime.arrays import Array
from weald.tables.reading.parsing.cells import TEXT, Cells, to_text
from weald.tables.reading.parsing.messages import Notes

_ERROR_VALUE = r"#(?:N/A|NA|[A-Z/0]+[!?])"
_REMARK = re.compile(r"#[ #](?!\d+$|of )")  # Not "# 7" or "# of faults".
_FOOTNOTE = re.compile(r"(?i)(?:sources?|notes?) ?:.*|[*†‡©].* .*|```|\(\d+ rows?.*\)")
_MAX_FOOTNOTES = 50


def clean_body(body: pd.DataFrame, header: Header, notes: Notes) -> pd.DataFrame:
    """Name the columns, and leave out repeats of the header, comments, footnotes and totals."""
    names = header.names + [""] * (body.shape[1] - len(header.names))
    body = body.reindex(columns=range(len(names)), fill_value="")
    if len(header.names) > 1 and not body.empty:
        body = _skip(body, _repeated_headers(body, header), "the repeat of the header", notes)
        body = _skip(body, _comments(body), "the comment", notes)
        body = _skip(body, _footnotes(body), "the footnote", notes)
        body = without_totals(body, notes)
    kept = [j for j, name in enumerate(names) if name or Cells.of(body[j]).words.size]
    return body[kept].set_axis([names[j] for j in kept], axis="columns")


def note_empty_rows(lines: Sequence[int] | Array, unit: str, notes: Notes) -> None:
    if len(lines):
        notes.append(f"skipped {cite_lines(list(lines), f'empty {unit}')}")


def _skip(body: pd.DataFrame, lines: list[int], what: str, notes: Notes) -> pd.DataFrame:
    if lines:
        notes.warn(f"skipped {what} on {cite_lines(lines, body.index.name)}")
    return body.drop(lines) if lines else body


def _text(column: pd.Series) -> pd.Series:
    return column.astype(TEXT).fillna("").str.strip(" \t\ufeff")


def _repeated_headers(body: pd.DataFrame, header: Header) -> list[int]:
    """Find the lines that repeat the header, as in files that were joined end to end."""
    found: set[int] = set()
    for row in header.rows.values():
        lines = body.index
        for position, word in enumerate(row):
            if lines.size:
                lines = lines[_text(body[position].loc[lines]) == word.strip()]
        found.update(lines)
    return sorted(found)


def _comments(body: pd.DataFrame) -> list[int]:
    """Find the lines that # marks as a remark or comments out. A colour or a rank is data."""
    first = _text(body[0])
    marked = first.str.startswith("#") & ~first.str.fullmatch(_ERROR_VALUE)
    if not marked.any():
        return []
    rows = {line: list(map(to_text, row)) for line, *row in body[marked].itertuples(name=None)}
    words = set(first[~marked])
    are_numbers = 2 * sum(map(is_numeric, words)) > len(words)
    tags = sum(n_filled(row) > 1 and not row[0].startswith("# ") for row in rows.values())
    are_tags = 2 * tags > len(first) or marked.all()

    def is_comment(row: list[str]) -> bool:
        rest = row[0].lstrip("# ")
        is_commented_out = rest in words or (are_numbers and is_numeric(rest))
        is_alone = n_filled(row) == 1 and not are_tags
        return is_commented_out or is_alone or bool(_REMARK.match(row[0]))

    return [line for line, row in rows.items() if is_comment(row)]


def _footnotes(body: pd.DataFrame) -> list[int]:
    """Find the footnotes: last rows of one text cell each, from one set apart or labelled so."""
    lines, found = body.index, len(body)
    for position in range(len(body) - 1, max(len(body) - _MAX_FOOTNOTES, 0), -1):
        cells = [cell for cell in map(to_text, body.iloc[position]) if cell.strip()]
        if len(cells) != 1 or is_numeric(cells[0]):
            break
        is_apart = lines[position] - lines[position - 1] > 1 and len(cells[0].split()) > 2
        if is_apart or _FOOTNOTE.fullmatch(cells[0].strip()):
            found = position
    return list(lines[found:])
