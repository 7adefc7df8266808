"""Write a range of a calendar part in words, such as "is Sat or Sun"."""

import datetime as dt
import math

from weald.tables.features.calendar import PERIODS, Cycle

_WEEKDAYS = "Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"
_MONTHS = "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"


def range_in_words(cycle: int, low: float | None, high: float | None) -> str:
    """Describe a cycle's places above `low` and at most `high`. If there are none, return ""."""
    if cycle == Cycle.DAY:
        if low is None:
            return f"is {_clock(high or 0)} or earlier"
        if high is None:
            return f"is after {_clock(low)}"
        return f"is after {_clock(low)} and by {_clock(high)}" if low < high else ""
    start = int(cycle == Cycle.MONTH)
    first = start if low is None else max(math.floor(low) + 1, start)
    last = math.floor(min(math.inf if high is None else high, start + PERIODS[cycle] - 1))
    if first > last:
        return ""
    words = [_place(cycle, x) for x in sorted({first, last})]
    return "is " + (" or " if last == first + 1 else " to ").join(words)


def _clock(hours: float) -> str:
    minutes, seconds = divmod(math.floor(hours * 3600 + 1e-6), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}" + f":{seconds:02}" * bool(seconds)


def _place(cycle: int, place: int) -> str:
    if cycle == Cycle.YEAR:
        day = dt.date(2000, 1, 1) + dt.timedelta(place)  # A leap year.
        return f"{day.day} {_MONTHS[day.month - 1]}"
    return _WEEKDAYS[place] if cycle == Cycle.WEEK else str(place)
