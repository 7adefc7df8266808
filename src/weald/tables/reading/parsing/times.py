"""Parse dates, times of day and durations from text in many formats."""

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from weald.runtime.arrays import Array
from weald.tables.reading.parsing.zones import zone_of_offsets
from weald.tables.reading.scalars import name_zone

_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
)
_MONTHS = {name[:n]: k for k, name in enumerate(_MONTH_NAMES, 1) for n in (3, 4, 9)}
_YEAR, _MONTH = r"(?P<year>(?:1[5-9]|2[0-2])\d\d)", rf"(?P<month>{'|'.join(_MONTHS)})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_PLAIN_DAYS = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?",
        rf"{_WEEKDAY}{_DAY}[-/ ]?{_MONTH},?[-/ ]?(?P<year>\d\d(?:\d\d)?)",
        rf"{_WEEKDAY}{_MONTH}[-/ ]{_DAY},?[-/ ](?P<year>\d{{4}})",
        rf"{_YEAR}[-/ ]{_MONTH}(?:[-/ ]{_DAY})?",
        rf"{_MONTH},?[-/ ]{_YEAR}",
        rf"{_YEAR}[-/m](?P<month>0[1-9]|1[0-2])",
        rf"(?P<month>0[1-9]|1[0-2])[-/]{_YEAR}",
        rf"{_YEAR}[- ]?q(?P<quarter>[1-4])",
        rf"q(?P<quarter>[1-4])[-/ ]{_YEAR}",
        rf"{_YEAR}-?w(?P<week>[0-5]\d)",
        r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)/\d{4}-\d\d-\d\d",  # A week of pandas'.
    )
]
_LONG_YEAR_LAST = re.compile(r"\d\d?([-/.])\d\d?\1\d{4}", re.ASCII)
_SHORT_YEAR = re.compile(r"\d\d?(/)\d\d?/\d\d|\d\d([-.])\d\d\2\d\d", re.ASCII)
_CLOCK = r"(\d\d?)(?::([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?|(?= ?[ap]))(?: ?([ap])\.?m\.?)?"
_ZONE = r"(?: ?(z|utc|[a-z]{2,3}t)? ?(?:([+-])([01]\d):?([0-5]\d)?(?:\[.+\])?)?)"
_ZONE_HOURS = {  # Others, such as CST and IST, name several zones.
    "z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9, "aest": 10,
    "aedt": 11, "edt": -4, "est": -5, "cdt": -5, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8,
}  # fmt: skip
_MOMENT = re.compile(rf"(.{{6,40}}?)(?:(?:[t:]|,? | at ){_CLOCK}{_ZONE})?", re.ASCII)
_CTIME = re.compile(r"([a-z]{3} [a-z]{3}) +(\d\d?) (\d\d:.+) (\d{4})")  # tue nov 5 08:12:31 1994
_ISO = re.compile(
    r"\d{4}-\d\d-\d\d(?:T\d\d|[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d)?)?"
    r"|\d{8}T\d{4,6}Z?"
)
_DOUBTFUL_YEARS = range(2050, 2069)  # `strptime` puts 50 to 68 here, but they are often births.

_UNITS = {
    name: Decimal(seconds)
    for names, seconds in {
        "w week weeks": "604800",
        "d day days": "86400",
        "h hr hrs hour hours": "3600",
        "m min mins minute minutes": "60",
        "s sec secs second seconds": "1",
        "ms millisecond milliseconds": "1e-3",
        "us µs microsecond microseconds": "1e-6",
        "ns nanosecond nanoseconds": "1e-9",
    }.items()
    for name in names.split()
}
_AMOUNT = r"\d{1,15}(?:\.\d+)?"
_TERM = re.compile(rf"({_AMOUNT}) ?({'|'.join(sorted(_UNITS, key=len, reverse=True))})", re.ASCII)
_TERMS = re.compile(rf"(?:{_TERM.pattern},? ?)+", re.ASCII)
_ISO_DURATION = re.compile(rf"p(?:{_AMOUNT}[wd])*(?:t(?:{_AMOUNT}[hms])+)?", re.ASCII)
_DAYS_AND_CLOCK = re.compile(
    r"(?:(-?\d{1,8}) days?,? \+?)?(-?)(\d{1,6}):([0-5]\d):([0-5]\d(?:\.\d+)?)", re.ASCII
)
# These may as well be metres, decades, dimensions or dilutions: 5 m, 20s, 3D, 1:10.
_UNSURE_DURATION = re.compile(rf"-?{_AMOUNT}(?: ?[mw]|[ds])|\d:\d\d|p\d+[wd]")


class UnclearDateError(ValueError):
    """The word at `position` is an ambiguous time.

    The message continues a sentence that cites the word. `remedy` says how to rewrite the word, or
    is empty if a date format would settle it.
    """

    def __init__(self, message: str, position: int, remedy: str = "") -> None:
        super().__init__(message)
        self.position, self.remedy = position, remedy


class Dates(NamedTuple):
    """The parsed values of some words, with NaT for each word that is not a date."""

    values: Array  # In UTC, if they have offsets.
    zone: str  # As `name_zone` gives it, or one that has all their offsets.
    patterns: tuple[str, ...]  # The orders of day and month that were used, such as %d/%m/%Y.


def is_date(word: str) -> bool:
    """Tell whether a word has the shape of a date, in any order of day and month."""
    if _ISO.fullmatch(word):
        return True
    found = _match_moment(word)
    return found is not None and bool(_read_day(found[1]))


def are_seasons(words: Collection[str]) -> bool:
    """Tell whether words such as 2010-11 and 2011-12 are pairs of years, and not months."""
    found = (re.fullmatch(r"\d\d(\d\d)[-/](\d\d)", word) for word in words)
    return len(words) > 1 and all(x and (int(x[1]) + 1) % 100 == int(x[2]) for x in found)


def read_dates(words: Sequence[str], settled: Collection[str] = ()) -> Dates:
    """Read dates in any mix of spellings. A month, quarter or week stands for its first day.

    Words such as 01/02/2024 take the pattern that is `settled`, or else the one that reads most.
    """
    moments: list[dt.datetime | None] = [None] * len(words)
    by_patterns: dict[tuple[str, ...], dict[int, re.Match[str]]] = defaultdict(dict)
    for i, word in enumerate(words):
        if _ISO.fullmatch(word):
            with suppress(ValueError):
                moments[i] = dt.datetime.fromisoformat(word)
        elif (found := _match_moment(word)) and (days := _read_day(found[1])):
            by_patterns[tuple(days)][i] = found
    used = []
    for patterns, matches in by_patterns.items():
        days_of = {i: _read_day(found[1]) for i, found in matches.items()}
        used.append(next((x for x in patterns if x in settled), None) or _choose_pattern(days_of))
        for i, found in matches.items():
            if day := days_of[i][used[-1]]:
                _require_century_and_zone(day, found, i)
                moments[i] = _at_time(day, *found.groups()[1:])
    zones = {x.tzinfo: i for i, x in reversed(list(enumerate(moments))) if x is not None}
    if None in zones and len(zones) > 1:
        problem = "has no UTC offset, though other times there have one"
        raise UnclearDateError(problem, zones[None], "give it one")
    epoch = dt.datetime(1970, 1, 1, tzinfo=dt.UTC if any(zones) else None)
    tick = dt.timedelta(microseconds=1)
    ticks = [-(2**63) if x is None else (x - epoch) // tick for x in moments]
    values = np.array(ticks, np.int64).view("M8[us]")
    zone = zone_of_offsets(filter(None, moments)) if len(zones) > 1 else name_zone(zones)
    return Dates(values, zone, tuple(filter(None, used)))


def is_duration(word: str) -> bool:
    """Tell whether a word is a duration or a time of day, and could hardly be anything else."""
    return not _UNSURE_DURATION.fullmatch(word.lower()) and _seconds(word.lower()) is not None


def read_durations(words: Sequence[str]) -> Array:
    """Read durations, and times of day as the time since midnight. Any other word is NaT."""
    found = [_seconds(word.lower()) for word in words]
    unit, ticks = ("ns", 10**9) if any(x and x * 10**6 % 1 for x in found) else ("us", 10**6)
    counts = [-(2**63) if x is None or abs(x * ticks) >= 2**63 else int(x * ticks) for x in found]
    return np.array(counts, np.int64).view(f"m8[{unit}]")


def _match_moment(word: str) -> re.Match[str] | None:
    """Split a word into its day, and the groups of `_CLOCK` and `_ZONE`."""
    ctime = _CTIME.fullmatch(word := word.lower())
    return _MOMENT.fullmatch(ctime.expand(r"\1 \2 \4 \3") if ctime else word)


def _require_century_and_zone(day: dt.datetime, moment: re.Match[str], position: int) -> None:
    """Raise if a time's two-digit year or its zone's abbreviation is ambiguous."""
    text, *_, zone, sign, _, _ = moment.groups()
    if day.year in _DOUBTFUL_YEARS and str(day.year) not in text:
        problem = f"may be in {day.year - 100} or {day.year}"
        raise UnclearDateError(problem, position, "write its year in full")
    if zone and not sign and zone not in _ZONE_HOURS:
        problem = f"has a zone, {zone.upper()}, that may be any of several"
        raise UnclearDateError(problem, position, "write its UTC offset instead")


@lru_cache(maxsize=2**15)
def _read_day(text: str) -> dict[str, dt.datetime | None]:
    """Return the day under each pattern that may apply, or under "" if its order is plain."""
    if found := _LONG_YEAR_LAST.fullmatch(text) or _SHORT_YEAR.fullmatch(text):
        mark, is_short = found[found.lastindex or 0], found.re is _SHORT_YEAR
        days: dict[str, dt.datetime | None] = {}
        for order in ("dmy", "mdy", "ymd") if is_short else ("dmY", "mdY"):
            days[pattern := mark.join(f"%{part}" for part in order)] = None
            with suppress(ValueError):
                days[pattern] = dt.datetime.strptime(text, pattern)
        return days if any(days.values()) or not is_short else {}
    if not (found := next(filter(None, (x.fullmatch(text) for x in _PLAIN_DAYS)), None)):
        return {}
    parts = {name: _MONTHS.get(x) or int(x) for name, x in found.groupdict().items() if x}
    year = parts["year"] if len(found["year"]) == 4 else (parts["year"] - 69) % 100 + 1969
    try:
        if "week" in parts:
            return {"": dt.datetime.fromisocalendar(year, parts["week"], 1)}
        month = parts.get("month", 3 * parts.get("quarter", 1) - 2)
        return {"": dt.datetime(year, month, parts.get("day", 1))}
    except ValueError:
        return {"": None}


def _choose_pattern(days_of: dict[int, dict[str, dt.datetime | None]]) -> str:
    """Return the order of day and month that parses the most words. An ambiguous tie raises."""
    patterns = next(iter(days_of.values()))
    counts = {x: sum(days[x] is not None for days in days_of.values()) for x in patterns}
    best = max(counts, key=counts.__getitem__)
    for rival in (x for x in patterns if x != best and counts[x] == counts[best]):
        for i, days in days_of.items():
            if days[best] and days[best] != days[rival]:
                raise UnclearDateError(f"may be {best} or {rival}", i)
    return best


def _at_time(day: dt.datetime, *parts: str) -> dt.datetime | None:
    """Add the groups of `_CLOCK` and `_ZONE` to a day."""
    *clock, name, sign, hours, minutes = parts
    seconds = _since_midnight(*clock) if clock[0] else 0
    if seconds is None or day.year == dt.MAXYEAR:
        return None if seconds != 0 else day
    offset = dt.timedelta(hours=int(hours or _ZONE_HOURS.get(name, 0)), minutes=int(minutes or 0))
    zone = dt.timezone(-offset if sign == "-" else offset) if name or sign else None
    return day.replace(tzinfo=zone) + dt.timedelta(microseconds=int(seconds * 10**6))


def _since_midnight(hours: str, minutes: str, seconds: str, half: str) -> Decimal | None:
    """Return a clock time in seconds, or None if it is invalid. `half` is "a", "p" or empty."""
    hour = int(hours) % 12 + 12 * (half == "p") if half else int(hours)
    total = 3600 * hour + 60 * int(minutes or 0) + Decimal((seconds or "0").replace(",", "."))
    return None if total > 86_400 or (half and int(hours) > 12) else total


def _seconds(word: str) -> Decimal | None:
    """Return a duration or a time of day in seconds, or None if the word is neither."""
    found = re.fullmatch(_CLOCK, word, re.ASCII)
    if found and (time_of_day := _since_midnight(*found.groups())) is not None:
        return time_of_day
    if found := _DAYS_AND_CLOCK.fullmatch(word):
        days, minus, hours, minutes, seconds = found.groups()
        clock = 3600 * int(hours) + 60 * int(minutes) + Decimal(seconds)
        return 86_400 * int(days or 0) + (-clock if minus else clock)
    size = word.removeprefix("-")
    if (_TERMS.fullmatch(size) or _ISO_DURATION.fullmatch(size)) and (terms := _TERM.findall(size)):
        total = sum((Decimal(amount) * _UNITS[unit] for amount, unit in terms), Decimal(0))
        return total if size == word else -total
    if found := re.fullmatch(r"p(-\d{1,8})d(t.+)", word):  # pandas' form of a negative one.
        rest = _seconds(f"p{found[2]}")
        return None if rest is None else 86_400 * int(found[1]) + rest
    return None
