"""Find the time zone of times that were written with UTC offsets, across daylight saving."""

import datetime as dt
import itertools
import zoneinfo
from collections.abc import Iterable, Iterator

_MOST_CHANGES = 200  # Of offset, that are compared.

# Many zones share each of these clocks. The best known gives its name.
_BEST_KNOWN = (
    *("Europe/London", "Europe/Berlin", "Europe/Athens", "America/New_York", "America/Chicago"),
    *("America/Denver", "America/Los_Angeles", "Australia/Sydney", "Pacific/Auckland"),
)


def zone_of_offsets(times: Iterable[dt.datetime]) -> str:
    """Name a zone whose clock shows these times as they were written, or "UTC" if none does."""
    ordered = sorted(
        (x for x in times if dt.MINYEAR < x.year < dt.MAXYEAR), key=dt.datetime.timestamp
    )
    runs = [list(run) for _, run in itertools.groupby(ordered, dt.datetime.utcoffset)]
    ends = [x for run in runs[:_MOST_CHANGES] for x in (run[0], run[len(run) // 2], run[-1])]
    for name in _zone_names() if len(runs) > 1 else ():
        zone = zoneinfo.ZoneInfo(name)
        if all(x.astimezone(zone).utcoffset() == x.utcoffset() for x in ends):
            return name
    return "UTC"


def _zone_names() -> Iterator[str]:
    yield from _BEST_KNOWN
    yield from sorted(name for name in zoneinfo.available_timezones() if "/" in name)
