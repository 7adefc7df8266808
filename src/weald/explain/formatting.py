"""Names, values and counts as people read them."""

import datetime as dt
import math
import numbers

from weald.tables.reading.scalars import is_missing


def shown(value: object) -> str:
    """Quote only text that would otherwise be unseen, or break a line."""
    text = str(value)
    return text if text and text.isprintable() and text == text.strip() else repr(text)


def figure(x: float, digits: int = 4) -> str:
    """Round to so many digits, but write out the whole part of anything below a billion."""
    if not math.isfinite(x):
        return str(x)
    return f"{x:,.0f}" if 10 ** (digits - 1) <= abs(x) < 1e9 else f"{x + 0.0:.{digits}g}"


def cell(value: object) -> str:
    """Write one value of a user's table. Years and codes get no thousands separator."""
    if is_missing(value):
        return "missing"
    if isinstance(value, dt.datetime | dt.timedelta):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        x = float(value)
        return f"{x:.0f}" if 1e4 <= abs(x) < 1e15 else f"{x:.5g}"
    return shown(value)


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}" + ("" if n == 1 else "es" if noun.endswith("s") else "s")
