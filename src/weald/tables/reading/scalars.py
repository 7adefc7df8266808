"""`Kind`, and the conversion of a single cell of any library to a number or a category level."""

import datetime as dt
import enum
import numbers
import sys
from collections.abc import Collection
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np

from weald.runtime.arrays import F64

Level: TypeAlias = bool | int | float | str
"""A category's value in canonical form. As in Python, True, 1 and 1.0 are equal."""


class Kind(enum.IntEnum):
    """What a column holds. Model files store these numbers."""

    NUMBER = 0
    CATEGORY = 1
    DATETIME = 2
    DURATION = 3


def is_missing(value: Any) -> bool:
    """Recognise None, NaN, NaT and pandas' NA."""
    pandas_na = getattr(sys.modules.get("pandas"), "NA", None)
    return value is None or value is pandas_na or bool(value != value)


def kind_of(value: object) -> Kind:
    """Return the kind of column that a value suggests. Booleans count as numbers.

    A period is the datetime of its start, and a time of day the duration since midnight.
    """
    if isinstance(value, str):
        return Kind.CATEGORY
    if isinstance(value, dt.date | np.datetime64) or _is_period(value):
        return Kind.DATETIME
    if isinstance(value, dt.timedelta | np.timedelta64) or _is_time_of_day(value):
        return Kind.DURATION
    if isinstance(value, numbers.Real | Decimal | np.bool_):
        return Kind.NUMBER
    if isinstance(value, numbers.Complex):
        raise ValueError("Complex data not supported")
    if type(value).__str__ is object.__str__:  # Its text would not identify it.
        raise unreadable(value)
    return Kind.CATEGORY


def unreadable(value: object) -> TypeError:
    """Return the error for a cell such as a list, in the words that scikit-learn looks for."""
    name = type(value).__name__
    return TypeError(f"each argument must be a string, a number or a time, not {name!r}")


def to_number(value: Any) -> float:
    """Return a number as a float, and a datetime or duration as seconds."""
    return float(value if kind_of(value) is Kind.NUMBER else seconds(_to_numpy_time(value)))


def to_level(value: Any) -> Level:
    """Return the canonical form of a label: a number if it is one, and otherwise text."""
    if type(value) is str:
        return value
    kind = kind_of(value)
    if kind is Kind.CATEGORY or _is_period(value) or _is_time_of_day(value):
        return value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)
    if kind is Kind.DATETIME:
        return str(np.datetime_as_string(_to_numpy_time(value), unit="auto"))
    if kind is Kind.DURATION:
        return f"{to_number(value)} s"
    if isinstance(value, bool | np.bool_):
        return bool(value)
    return int(value) if float(value).is_integer() else float(value)


def sort_key(label: Any) -> tuple[bool, Any]:
    """Order labels by value, with numbers before text."""
    return isinstance(label, str), label


def seconds(times: Any) -> F64:
    """Convert datetime64 or timedelta64 to seconds. NaT becomes NaN.

    Whole seconds and the rest are converted apart, so that the unit cannot affect the rounding.
    """
    whole = times.astype(f"{times.dtype.kind}8[s]")
    result: F64 = whole.astype(np.int64) + (times - whole) / np.timedelta64(1, "s")
    return result


def name_zone(zones: Collection[Any]) -> str:
    """Name the time zone of some times: "" if they have none, and "UTC" if they have several."""
    names = set()
    for zone in filter(None, zones):
        name = zone if isinstance(zone, str) else getattr(zone, "key", getattr(zone, "zone", None))
        offset = "" if name else dt.time(tzinfo=zone).isoformat()[8:14]
        names.add(name or ("UTC" if offset in ("", "+00:00") else offset))
    return "UTC" if len(names) > 1 else "".join(names)


def _is_period(value: object) -> bool:
    return type(value).__name__ == "Period"


def _is_time_of_day(value: object) -> bool:
    return isinstance(value, dt.time) and value.tzinfo is None


def _to_numpy_time(value: Any) -> Any:
    """Return a date, time or duration of any library as a datetime64 in UTC or a timedelta64."""
    if _is_period(value):
        value = value.start_time
    elif _is_time_of_day(value):
        value = dt.datetime.combine(dt.date.min, value) - dt.datetime.min
    if hasattr(value, "to_numpy"):  # pandas' scalars, whose nanoseconds NumPy would drop.
        return value.to_numpy()
    if isinstance(value, dt.datetime) and value.tzinfo is not None:
        value = value.astimezone(dt.UTC).replace(tzinfo=None)
    if isinstance(value, dt.timedelta | np.timedelta64):
        return np.timedelta64(value)
    return np.datetime64(value)
