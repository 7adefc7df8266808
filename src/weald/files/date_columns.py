"""Recognise and parse a file's column of dates or durations, with or without a `date_format`."""

import datetime as dt
import re

import pandas as pd

from weald.tables.reading.parsing import times
from weald.tables.reading.parsing.cells import Cells
from weald.tables.reading.parsing.messages import option
from weald.tables.reading.parsing.zones import zone_of_offsets
from weald.tables.reading.scalars import name_zone

_ZONE = r":\d\d(?:\.\d+)? ?(Z|[+-]\d\d(?::?\d\d)?)$"
_CLOCK_FORMATS = (" %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")


def are_dates(words: pd.Series, date_format: str | None) -> pd.Series:
    """Mark the words that have the shape of a date, in any order of day and month."""
    likely = words[words.str.contains("[0-9]{2}") & ~words.str.fullmatch(r"[+-]?\d*[.,]?\d*")]
    shaped = pd.Series(list(map(times.is_date, likely.tolist())), likely.index, bool)
    shaped = shaped.reindex(words.index, fill_value=False) & (not times.are_seasons(likely))
    return shaped | _parse_with_clock(words, date_format).notna() if date_format else shaped


def are_durations(words: pd.Series) -> bool:
    """Tell whether all the words are durations or times of day."""
    if pd.isna(times.read_durations(words.iloc[:100].tolist())).any():
        return False
    return len(read_durations(words)) == len(words) and any(map(times.is_duration, words))


def read_durations(words: pd.Series) -> pd.Series:
    """Return the value of each word that is a duration. A bare number has no unit, so is not."""
    return pd.Series(times.read_durations(words.tolist()), words.index).dropna()


def read_dates(cells: Cells, date_format: str | None) -> tuple[pd.Series, tuple[str, ...]]:
    """Return the value of each word that is a date, and the orders of day and month that it found.

    If the words have UTC offsets, the values are in a zone that has those, or else in UTC.
    """
    words = cells.words
    given = _parse_with_clock(words, date_format).dropna() if date_format else None
    rest = words if given is None else words.drop(given.index)
    if given is not None:  # Other orders of day and month would contradict the pattern.
        rest = rest[~rest.str.match(r"\d\d?[-/.]\d")]
    try:
        found = times.read_dates(rest.tolist())
    except times.UnclearDateError as error:
        unclear = pd.Series(True, rest.index[[error.position]])
        remedy = error.remedy or f"say which with {option('date_format')}"
        raise ValueError(f"{cells.cite(unclear)}, which {error}: {remedy}") from None
    dates = pd.Series(found.values, rest.index).dropna().dt.tz_localize("UTC")
    if given is not None:
        dates = pd.concat([given, dates])
    zone = found.zone or (given is not None and _zone_of(words[given.index], given))
    return dates.dt.tz_convert(zone or None), found.patterns


def _zone_of(words: pd.Series, dates: pd.Series) -> str:
    """Name the zone of dates that were parsed from these words, or return "" if they have none."""
    offsets = words.str.extract(_ZONE, expand=False).dropna()
    zones = {x: dt.time.fromisoformat(f"00:00{x}").tzinfo for x in offsets.unique()}
    if len(set(zones.values())) < 2:
        return name_zone(set(zones.values()))
    pairs = zip(dates[offsets.index], offsets, strict=True)
    return zone_of_offsets(date.to_pydatetime().astimezone(zones[x]) for date, x in pairs)


def _parse_with_clock(words: pd.Series, day_format: str) -> pd.Series:
    """Parse dates in a format, with or without a time of day after it."""
    dates = _parse(words, day_format)
    if not re.search("%[HIXTc]", day_format):
        timed = words[words.str.contains(":", regex=False)]
        for clock in _CLOCK_FORMATS:
            dates = dates.fillna(_parse(timed[dates[timed.index].isna()], day_format + clock))
    return dates


def _parse(words: pd.Series, date_format: str) -> pd.Series:
    try:
        dates = pd.to_datetime(words, format=date_format, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        given = option("date_format", date_format)
        raise ValueError(f"{given} is not a pattern: {error}") from error
    if re.fullmatch("(%[A-Za-z])+", date_format):  # Or 199911 would pass for %Y%m%d.
        dates = dates.where(dates.dt.strftime(date_format).astype(object) == words.astype(object))
    return dates.dt.as_unit("us")
