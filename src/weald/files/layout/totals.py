"""Detect and drop a file's rows of totals, subtotals and means."""

import re
from collections import Counter, defaultdict

import numpy as np
import pandas as pd

from weald.files.layout.rows import cite_lines, is_numeric
from weald.runtime.arrays import F64, F64x2
from weald.tables.reading.parsing import numbers
from weald.tables.reading.parsing.cells import TEXT, Cells, quote, to_text
from weald.tables.reading.parsing.messages import Notes

_TOTAL = "(?:(?:grand |sub[- ]?)?totals?|sum|(?:zwischen)?summe|gesamt|totaal|totale):?"
_SUMMARY = f"(?:.* )?(?:{_TOTAL}|(?:mean|average|avg):?)(?: .*)?"
_STATISTIC = re.compile(r"(?i)(?:median|min(?:imum)?|max(?:imum)?|sd|std.*|stdev|count|n):?")
_LABEL_COLUMNS = 3


def without_totals(body: pd.DataFrame, notes: Notes) -> pd.DataFrame:
    """Drop each row that is labelled as a total or a mean, and whose numbers bear that out."""
    labels = _find_labels(body) if len(body) > 2 else {}
    if not labels and _ends_in_sums(body):
        notes.warn(f"skipped the totals on {body.index.name} {body.index[-1]}")
        return body.iloc[:-1]
    if not labels:
        return body
    skipped = _find_summaries(body, labels)
    kept = [k for k in sorted(labels.keys() - skipped) if re.fullmatch(_TOTAL, labels[k].lower())]
    if skipped and _is_footer(body, skipped[-1]):
        skipped.extend(range(skipped[-1] + 1, len(body)))

    unit, lines = body.index.name, list(body.index[skipped])
    if lines:
        notes.warn(f"skipped the totals on {cite_lines(lines, unit)}")
    if kept:
        where = f"{unit} {body.index[kept[0]]}, {quote(labels[kept[0]])}"
        notes.warn(f"kept {where}, as data, since it is no sum of other rows")
    return body.drop(lines)


def _find_labels(body: pd.DataFrame) -> dict[int, str]:
    """Find the labels such as "Total" or "North total", by position."""
    labels = {len(body) - 1: _first_word(body, len(body) - 1)}
    labels = {k: word for k, word in labels.items() if re.fullmatch(_SUMMARY, word.lower())}
    for _, column in body.iloc[:, :_LABEL_COLUMNS].items():
        words = column.astype(TEXT).fillna("").str.strip().reset_index(drop=True)
        labels |= words[words.str.lower().str.fullmatch(_SUMMARY)].to_dict()
    return dict(sorted(labels.items()))


def _find_summaries(body: pd.DataFrame, labels: dict[int, str]) -> list[int]:
    """Find the labelled rows that sum up those since the last such row, or the whole table.

    A level such as "Total hip" or "average" adds up now and then by chance. So most rows of a
    label must add up, and one must sum several numbers. Labels that occur once are judged together.
    """
    values = np.column_stack([_numbers(column) for _, column in body.items()])
    is_data = np.ones(len(body), bool)
    is_data[list(labels)] = False
    uses, last_data = Counter(labels.values()), np.flatnonzero(is_data).max(initial=-1)
    verdicts: dict[str, dict[int, bool]] = defaultdict(dict)
    bare, start, has_several = [], 0, False
    for position, label in labels.items():
        is_outside = position == 0 or position > last_data or _is_footer(body, position)
        blocks = [values[start:position], *([values[is_data]] if is_outside else [])]
        start = position + 1
        is_total = bool(re.fullmatch(_TOTAL, label.lower()))
        if is_total and {*map(str.strip, map(to_text, body.iloc[position]))} <= {"", label}:
            bare.append(position)
            continue
        is_last = is_total and position == len(body) - 1
        summed = [rows for rows in blocks if _sums_up(values[position], rows, label, is_last)]
        has_several |= any((np.abs(rows) > 0).sum(axis=0).max() > 1 for rows in summed)
        verdicts[label if uses[label] > 1 or is_outside else ""][position] = bool(summed)
    credible = (x for x in verdicts.values() if has_several and 2 * sum(x.values()) > len(x))
    return sorted(bare + [position for x in credible for position in x if x[position]])


def _ends_in_sums(body: pd.DataFrame) -> bool:
    """Tell whether the last row has no label, and holds only sums that chance would not give."""
    last = {position: to_text(cell).strip() for position, cell in body.iloc[-1].items()}
    filled = [position for position, cell in last.items() if cell]
    if not filled or len(body) < (4 if len(filled) > 1 else 8):
        return False

    def is_sum(position: int) -> bool:
        values = _numbers(body[position])
        parts = values[:-1][np.isfinite(values[:-1]) & (values[:-1] != 0)]
        is_equal = np.isclose(parts.sum(), values[-1], rtol=1e-6, atol=0)
        return bool(len(parts) > 2 and values[-1] != 0 and is_equal)

    return all(is_numeric(last[position]) for position in filled) and all(map(is_sum, filled))


def _first_word(body: pd.DataFrame, position: int) -> str:
    return next(filter(None, map(to_text, body.iloc[position])), "").strip()


def _is_footer(body: pd.DataFrame, position: int) -> bool:
    """Tell whether only further statistics, such as a median, follow this row."""
    return all(_STATISTIC.fullmatch(_first_word(body, k)) for k in range(position + 1, len(body)))


def _numbers(column: pd.Series) -> F64:
    """Return a column's numbers, with NaN for any other cell."""
    cells = Cells.of(column)
    words = cells.words[numbers.are_numbers(cells.words)]
    mark = max(numbers.decimal_marks(words), default=None)  # A point, where both would do.
    if mark is None or words.empty:
        return np.full(len(column), np.nan)
    return np.asarray(cells.to_rows(numbers.parse(words, mark)).astype(float))


def _sums_up(row: F64, block: F64x2, label: str, is_last_total: bool) -> bool:
    """Tell whether each number in the row is its column's sum or mean, up to rounding.

    A closing total needs only one sum, since its other cells may be ratios.
    """
    given = np.isfinite(row) & np.isfinite(block).any(axis=0)
    if not given.any():
        return False
    row, block = row[given], block[:, given]
    decimals = [len(np.format_float_positional(x).partition(".")[2]) for x in row]
    rounding = np.minimum(0.5 * 0.1 ** np.array(decimals), 0.01 * abs(row))
    sums, means = (
        np.isclose(row, statistic(block, axis=0), rtol=1e-3, atol=rounding)
        for statistic in (np.nansum, np.nanmean)
    )
    if re.search(_TOTAL, label.lower()):
        return bool((sums & (row != 0)).any() and (is_last_total or (sums | means).all()))
    return bool(means.all() and (block != row).any())
