"""Format names, numbers, cells and counts for people to read."""

import datetime as dt
import math
import numbers

from weald.tables.reading.scalars import is_missing


def format_name(value: object) -> str:
    """Return a name as text, in quotes only if it would otherwise be invisible or break a line."""
    text = str(value)
    return text if text and text.isprintable() and text == text.strip() else repr(text)


def format_number(x: float, digits: int = 4) -> str:
    """Round x to so many significant digits, but keep all the integer digits below a billion."""
    if not math.isfinite(x):
        return str(x)
    return f"{x:,.0f}" if 10 ** (digits - 1) <= abs(x) < 1e9 else f"{x + 0.0:.{digits}g}"


def format_cell(value: object) -> str:
    """Return a value of a user's table as text. Years and codes get no thousands separator."""
    if is_missing(value):
        return "missing"
    if isinstance(value, dt.datetime | dt.timedelta):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        x = float(value)
        return f"{x:.0f}" if 1e4 <= abs(x) < 1e15 else f"{x:.5g}"
    return format_name(value)


def count(n: int, noun: str) -> str:
    """Return a count with its noun, such as "1 row" or "2,000 rows"."""
    return f"{n:,} {noun}" + ("" if n == 1 else "es" if noun.endswith("s") else "s")
