"""Find the column names among the first lines of a text file or the first rows of a sheet."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest

from weald.files.layout.rows import Rows, cite_lines, is_comment, is_numeric, n_filled, numeric_at
from weald.files.layout.units import WordRow, is_unit
from weald.tables.reading.parsing.cells import normalise
from weald.tables.reading.parsing.messages import Notes, option
from weald.tables.reading.parsing.options import ReadOptions

_TITLE_ROWS = 50  # Known column names are looked for in this many rows.


@dataclass(frozen=True)
class Header:
    """A table's column names, and the rows of the file that they came from."""

    names: list[str]
    """Empty for a column that has none."""
    rows: Rows
    """The rows that hold the names and any units. The data begins under the last."""


def find_header(
    head: Rows,
    options: ReadOptions,
    known: Collection[str],
    unit: str,
    notes: Notes,
    merged: Collection[range] = (),
) -> Header:
    """Find the header, in which the caller expects the names in `known`.

    `unit` is "line" or "row", for messages. `merged` has the rows of each vertically merged cell.
    """
    line = options.header_row
    if line is not None and line not in head:
        raise ValueError(f"{option('header_row', line)} names a {unit} that holds nothing")
    if not head:
        raise ValueError("the table is empty")
    line = line or _row_with_known_names(head, known) or _guess_header_row(head, unit)
    joined = {n for rows in merged if line in rows and len(rows) <= 3 for n in rows if n in head}
    lines = sorted({line, *joined})
    if lines[0] - 1 in head and _completes(head[lines[0] - 1], _join(head, lines)):
        lines.insert(0, lines[0] - 1)

    units = []
    for following in islice((n for n in head if n > line), 3):
        names = _join(head, [n for n in lines if n < following])
        row = _as_word_row(head, following, names, options.missing)
        if row and not row.recurring and _adds_names(row, names):
            lines = sorted({*lines, following})
        elif row and row.are_units():
            units.append(following)
        elif following not in lines:
            break
    lines = [n for n in lines if n not in units]

    if titles := [n for n in head if n < lines[0]]:
        note = f"took {unit} {lines[0]} as the header, and skipped the text on"
        notes.warn(f"{note} {cite_lines(titles, unit)} ({option('header_row')})")
    if len(lines) > 1:
        note = f"took the column names from {cite_lines(lines, unit)}"
        notes.warn(note, serious=not joined.issuperset(lines))
    if units:
        notes.warn(f"skipped the units on {cite_lines(units, unit)}")
    return Header(_join(head, lines), {n: head[n] for n in sorted(lines + units)})


def _completes(above: Sequence[str], names: Sequence[str]) -> bool:
    """Tell whether the row above names unnamed columns, or groups columns of the same name."""
    if n_filled(above) < 2 or numeric_at(above) or is_comment(above) or above[0].endswith(":"):
        return False
    named = [name for name in names if name]
    fills_gap = any(word.strip() and not name for word, name in zip(above, names, strict=False))
    return fills_gap or len(set(named)) < len(named)


def _as_word_row(
    head: Rows, line: int, names: Sequence[str], missing: Collection[str]
) -> WordRow | None:
    """Describe a row under the names. Repeats of the header and of that row are not data."""
    pairs = zip_longest(map(normalise, head[line]), names, fillvalue="")
    row = ["" if word == name else word for word, name in pairs]
    repeats = {n for n in head if n > line and head[n] == head.get(line - 1)}
    below = [head[n] for n in head if n > line and n not in repeats and n - 1 not in repeats]
    return WordRow.of(row, below, missing)


def _adds_names(row: WordRow, names: Sequence[str]) -> bool:
    """Tell whether the row names a column of values that has no unique name yet."""
    uses = Counter(names)
    unique = {j for j, name in enumerate(names) if name and uses[name] == 1}
    return not unique.issuperset(row.above_values)


def _join(head: Rows, lines: Sequence[int]) -> list[str]:
    """Join header rows: a column's name is its lowest heading, after its group's if need be."""
    names = list(map(normalise, head[lines[0]]))
    for line in lines[1:]:
        group, headings = "", []
        cells = zip_longest(names, map(normalise, head[line]), [*names[1:], "end"], fillvalue="")
        for upper, lower, next_upper in cells:
            group = upper or group
            is_own = lower and not (upper and next_upper and is_unit(lower))
            headings.append((group, lower if is_own else upper))
        uses = Counter(name for _, name in headings)
        names = [
            f"{group} {name}".strip()
            if name not in ("", group) and (uses[name] > 1 or is_numeric(name))
            else name
            for group, name in headings
        ]
    return names


def _row_with_known_names(head: Rows, known: Collection[str]) -> int | None:
    """Return the line of words that has the most of the known names, if any has one."""
    names = {normalise(name).casefold() for name in known}
    width = Counter(map(len, reversed(list(head.values())))).most_common(1)[0][0]

    def named(row: Sequence[str]) -> set[tuple[int, str]]:
        words = (normalise(cell).casefold() for cell in row)
        return {(j, word) for j, word in enumerate(words) if word in names}

    def rank(line: int) -> tuple[int, bool, bool, int]:
        row = head[line]
        return len(found[line]), not n_filled(row[width:]), not is_comment(row), n_filled(row)

    found = {line: named(row) for line, row in islice(head.items(), _TITLE_ROWS)}
    lines = [line for line in found if found[line] and not numeric_at(head[line])]
    if not lines:
        return None
    best = max(lines, key=rank)
    # A word that comes again further down its column is a level, and no name.
    below = (line for line in found if line > best and head[line] != head[best])
    return None if any(found[best] <= found[line] for line in below) else best


def _guess_header_row(head: Rows, unit: str) -> int:
    """Return the first line above the data that names the most columns."""
    rows = [row for row in head.values() if not is_comment(row)] or list(head.values())
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    most = max(n_filled(row) for row in rows if len(row) == width)
    # A title fills half of the columns at most. The first, of row labels, often has no name.
    wide = [line for line, row in head.items() if 2 * (1 + n_filled(row[1:])) > most]
    data = (line for line in wide if numeric_at(head[line]) and not is_comment(head[line]))
    start = next(data, wide[-1] + 1)
    if start == wide[0]:  # Names such as 2023 and 2024 pass only beside a word over numbers.
        if len(wide) == 1 or numeric_at(head[wide[1]]) <= numeric_at(head[start]):
            raise ValueError(
                f"{unit} {start} has numbers where the column names should be: add a header, "
                f"or name its {unit} with {option('header_row')}"
            )
        return start

    def rank(line: int) -> tuple[bool, int, bool]:
        row = head[line]
        return not n_filled(row[width:]), n_filled(row[1:]), not is_comment(row)

    return max((line for line in wide if line < start), key=rank)
