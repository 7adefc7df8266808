"""Parse numbers as people write them: 1,234.5, 1.234,5, $12, 15%, (40)."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa

from weald.runtime.arrays import F64
from weald.tables.reading.parsing.bounds import SIGN
from weald.tables.reading.parsing.cells import TEXT, Cells
from weald.tables.reading.parsing.messages import Notes, option
from weald.tables.reading.parsing.options import ReadOptions

_OTHER_MARK = {".": ",", ",": "."}
_CURRENCIES = "USD|EUR|GBP|CHF|JPY|CNY|INR|AUD|CAD|NZD|BRL|MXN|ZAR|SEK|NOK|DKK|PLN|CZK|HUF"
_SYMBOL = rf"(?:(?:US|AU|CA|NZ|HK|[ACRS])?\$|[€£¥₹₩₽₺₪₫฿₱₴₦%]|kr\.?|zł|Kč|\b(?:{_CURRENCIES})\b)"
_UNUSUAL = "[^0-9.,eE+-]|-$"
_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("@"))}
_TYPOGRAPHY = _FULL_WIDTH | str.maketrans("\u2212\u2013\u2014\u2019\uffe5", "---'¥")
_AMBIGUOUS = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
_RESPELLINGS = (
    ("^'", ""),  # A spreadsheet's mark for a number that was typed as text.
    (f"^(?:{_SYMBOL} *-[ ?]*|-[ ?]*{_SYMBOL})$", "0"),  # Excel's accounting format.
    (f"^([(+-]?) *{_SYMBOL} *", r"\1"),
    (f" *{_SYMBOL}([)-]?)$", r"\1"),
    (r"^\((.*)\)$", r"-\1"),
    ("^(.*)-$", r"-\1"),
)


def strip_symbols(words: pd.Series) -> pd.Series:
    """Return the words without currency or percent signs, and with a plain, leading minus."""
    unusual = words.str.contains(_UNUSUAL)
    if not unusual.any():
        return words
    unusual &= ~words.str.contains("[A-Za-z]{2}") | words.str.contains(_SYMBOL)
    respelt = words[unusual].str.translate(_TYPOGRAPHY)
    for pattern, replacement in _RESPELLINGS:
        respelt = respelt.str.replace(pattern, replacement, regex=True)
    return words.mask(unusual, respelt)


def with_accounting_zeros(cells: pd.Series) -> pd.Series:
    """Write 0 for the dashes of Excel's accounting format where it has no currency sign.

    Only padding tells them from missing values: three spaces after a dash, and one after a number.
    """
    if cells.dtype != TEXT or not (dashes := cells.str.fullmatch(" *-   ")).any():
        return cells
    are_padded = cells[~dashes].str.fullmatch(r" *(?:-? *[\d.,']+ |\([\d.,']+\))?").all()
    return cells.mask(dashes, "0") if are_padded else cells


def _pattern(decimal: str, thousands: str | None = None) -> str:
    """Return the regular expression for a number with these decimal and thousands marks."""
    group = f"[{thousands}]" if thousands else f"[{_OTHER_MARK[decimal]}' ]"
    indian = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if "," in group else ""
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+{indian})"
    finite = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d{{1,3}})?"
    return rf"[+-]?(?:{finite}|[iI]nf(?:inity)?|INF)".replace(r"\d", "[0-9]")


def are_numbers(words: pd.Series) -> pd.Series:
    """Mark the words that are numbers under either decimal mark."""
    return strip_symbols(words).str.fullmatch(f"(?:{_pattern('.')}|{_pattern(',')})")


def strip_signs(words: pd.Series) -> pd.Series:
    """Return the words without the signs of bounds, so that <0.05 becomes 0.05."""
    return words.str.replace(SIGN, "", regex=True)


def are_quantities(words: pd.Series) -> pd.Series:
    """Mark the words that are numbers or stand for one, as do <0.1, 1.2K and THB 1.50."""
    plain = are_numbers(words)
    prices = words.str.fullmatch(r"[A-Z]{3} ?-?\d[\d.,' ]*[.,]\d\d")
    rough = words.str.fullmatch(r"[<>≤≥~≈]=? ?-?\d[\d.,]*|[$€£]?-?\d[\d.,]* ?(?:[kKmMB]|bn)")
    # With no plain number beside them, integers may well name bands or rooms: <30, >30, 2B.
    measured = plain.any() or words[rough].str.contains("[.,]").any()
    return plain | prices | (rough & measured)


def have_unit(words: pd.Series) -> bool:
    """Tell whether most words are a number with a unit, like 12 kg, or with one common suffix."""
    measures = words[words.str.fullmatch(r"[+-]?\d[\d.,]* ?[^\d .,+-]{1,8}[23]?")]
    units = measures.str.replace(r"^[+-]?[\d.,]+", "", regex=True)
    apart = units.str.startswith(" ").sum() > len(words) / 2
    return bool(apart or units.value_counts().gt(max(len(words) / 2, 2)).any())


def decimal_marks(words: pd.Series) -> set[str]:
    """Return the decimal marks under which every word is a number."""
    digits = strip_symbols(words)
    return {mark for mark in ".," if digits.str.fullmatch(_pattern(mark)).all()}


def parse(words: pd.Series, decimal: str) -> pd.Series:
    """Return the correctly rounded values of words that are all numbers under this mark."""
    plain = strip_symbols(words).str.replace(f"^[+]|[{_OTHER_MARK[decimal]}' ]", "", regex=True)
    if decimal == ",":
        plain = plain.str.replace(",", ".", regex=False)
    # Moving the point of a percentage in the text rounds once; dividing would round twice.
    percent = words.str.contains("%")
    if percent.any():
        plain = plain.mask(percent, plain[percent].map(lambda text: str(Decimal(text).scaleb(-2))))
    if not plain.str.contains("[^0-9-]").any():
        with suppress(pa.ArrowInvalid):  # Too long for 64 bits.
            return pd.Series(pa.array(plain).cast("int64").to_numpy(), words.index, "Int64")
    return pd.Series(pa.array(plain).cast("float64").to_numpy(), words.index)


def downcast(numbers: pd.Series) -> pd.Series:
    """Return whole numbers as integers, nullable if any is missing, and others as floats."""
    if not pd.api.types.is_signed_integer_dtype(numbers) or not numbers.count():
        numbers = numbers.astype(float)
        known = numbers.dropna()
        if known.empty or not ((known.abs() < 2**53) & (known == np.floor(known))).all():
            return numbers
    return numbers.astype("Int64" if numbers.hasnans else "int64")


def read_numbers(
    cells: Cells,
    options: ReadOptions,
    file_marks: Callable[[bool], set[str]],
    notes: Notes,
    *,
    with_bounds: bool,
) -> pd.Series:
    """Return the value of each word in a file's column that is a number, or else a bound's limit.

    `file_marks` gives the decimal marks that the rest of the file uses. It is asked only about
    a column that reads both ways, and is told whether the column has commas.
    """
    stored = cells.words.index.isin(cells.stored.index)
    words = strip_signs(cells.words[~stored]) if with_bounds else cells.words[~stored]
    decimal = options.decimal or _OTHER_MARK.get(options.thousands or "")
    digits = strip_symbols(words)
    decimal = decimal or _find_decimal(cells, digits, file_marks)
    words = words[digits.str.fullmatch(_pattern(decimal, options.thousands))]
    symbol, others = _find_other_units(words)
    if others.any():
        raise ValueError(f"{cells.cite(others)}, among numbers in {symbol}: write them in one unit")
    if decimal == "," and words.str.contains("[.,]").any():
        notes.append(f"read numbers with a decimal comma ({option('decimal')})")
    elif words.str.contains(",").any():
        notes.append(f"read commas in numbers as thousands separators ({option('thousands')})")
    if (percent := words.str.contains("%")).any():
        notes.append(f"{cells.cite(percent)}: read percentages as fractions of 1")
    values = parse(words, decimal)
    if stored.any():
        return pd.concat([values.astype(float), cells.stored[cells.words.index[stored]]])
    return values


def _find_decimal(cells: Cells, digits: pd.Series, file_marks: Callable[[bool], set[str]]) -> str:
    """Infer a column's decimal mark from its words, or else from the rest of the file."""
    if mark := _likelier_mark(digits):
        return mark
    ambiguous = digits.str.fullmatch(_AMBIGUOUS)
    if not ambiguous.any():
        return "."
    marks = file_marks(digits[ambiguous].str.contains(",").any())
    if len(marks) != 1:
        raise ValueError(
            f"{cells.cite(ambiguous)}, which may have decimals or thousands: "
            f"name the decimal mark with {option('decimal', '.')} or {option('decimal', ',')}"
        )
    return marks.pop()


def read_words(words: Sequence[str], decimal: str) -> tuple[F64, str]:
    """Return each word's value, or NaN, and the decimal mark if it was given or can be told."""
    text = pd.Series(words, dtype=TEXT)
    digits = strip_symbols(text)
    decimal = decimal or _likelier_mark(digits)
    for word in text[digits.str.fullmatch(_AMBIGUOUS) & digits.str.contains(",") & (not decimal)]:
        raise ValueError(
            f"it holds {word!r}, which may have decimals or thousands; convert it to numbers"
        )
    numbers = text[digits.str.fullmatch(_pattern(decimal or "."))]
    numbers = numbers[~_find_other_units(numbers)[1]]
    values = parse(numbers, decimal or ".").astype(float).reindex(text.index)
    return values.to_numpy(), decimal


def only_decimal_mark(words: Sequence[str]) -> str:
    """Return the one mark under which every word is a number, or else ""."""
    marks = decimal_marks(pd.Series(words, dtype=TEXT))
    return marks.pop() if len(marks) == 1 else ""


def _likelier_mark(digits: pd.Series) -> str:
    """Return the decimal mark under which more words are numbers, or "" for a tie."""
    point, comma = (digits.str.fullmatch(_pattern(mark)).sum() for mark in ".,")
    return "" if point == comma else "." if point > comma else ","


def _find_other_units(words: pd.Series) -> tuple[str, pd.Series]:
    """Return the first currency or percent sign, and which numbers do not go with it."""
    marked = words[words.str.contains(_SYMBOL)]
    if marked.empty:
        return "", pd.Series(False, words.index)
    symbol = re.findall(_SYMBOL, marked.iloc[0])[0]
    symbols = words.str.extract(f"({_SYMBOL})", expand=False)
    return symbol, symbols.fillna("" if symbol == "%" else symbol) != symbol
