"""Features of times: their place in the day, week, month and year, and the days between two."""

import enum
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from weald.runtime.arrays import F64, I64, F64x2
from weald.runtime.state import State, array, require
from weald.tables.features.feature_map import TRANSFORMS, Transform
from weald.tables.table import Table
from weald.tables.time_order import usual_span

DAY = 86_400.0
SEASONAL_SPAN = 550 * DAY
"""Only over a longer span can a trend be told from the seasons."""

_KNOWN_CLOCKS = -8e9, 8e9  # In seconds. Beyond these years a zone keeps its nearest offset.
_FEW_DAYS = 4  # The ends of months fall on so many.
_MOST_COMPARED = 4  # Columns, between each two of which the days are counted.


class Cycle(enum.IntEnum):
    """A part of the calendar. Model files store these numbers."""

    DAY = 0  # The hour, with its fraction.
    WEEK = 1  # From 0 for Monday.
    MONTH = 2  # The day of the month, from 1.
    YEAR = 3  # From 0 for 1 January. 1 March is 60 in every year.


NAMES = "time of day", "weekday", "day of the month", "day of the year"
PERIODS = 24.0, 7.0, 31.0, 366.0
_LEAST_SPANS = 1.5, 10, 90, 270  # In days. A shorter table shows too little of the cycle.
_HARMONICS = 3, 3, 0, 2


@TRANSFORMS.register
@dataclass(frozen=True, eq=False)
class Calendar(Transform):
    """Parts of one datetime column, on the clock of its `zone`.

    Feature k is the place in `cycles[k]` if `waves[k]` is 0. For h and -h it is the sine and the
    cosine of that cycle's harmonic h.
    """

    kind = "calendar"

    column: int
    zone: str
    cycles: I64
    waves: I64

    @classmethod
    def of(cls, column: int, zone: str, cycles: Sequence[int], is_smooth: bool) -> Self:
        """Return the places in these cycles or, for a smooth model, their waves."""
        pairs = [
            (cycle, wave)
            for cycle in cycles
            for wave in (range(-_HARMONICS[cycle], _HARMONICS[cycle] + 1) if is_smooth else [0])
            if wave or not (is_smooth and _HARMONICS[cycle])
        ]
        return cls(column, zone, *np.array(pairs, np.int64).T.copy())

    @property
    def sources(self) -> list[tuple[int, ...]]:
        return [(self.column,)] * len(self.cycles)

    def names(self, columns: Sequence[str]) -> list[str]:
        waves = [f"{'sin' if x > 0 else 'cos'} {abs(x)} of " * bool(x) for x in self.waves]
        pairs = zip(waves, self.cycles, strict=True)
        return [f"{wave}{NAMES[cycle]} of {columns[self.column]}" for wave, cycle in pairs]

    def transform(self, table: Table) -> F64x2:
        seconds = table.column(self.column)
        seconds[np.isinf(seconds)] = np.nan
        return np.column_stack(self.of_clock(seconds + utc_offsets(self.zone, seconds)))

    def of_clock(self, seconds: Any) -> list[Any]:
        """Return each feature, from the seconds on the local clock. ONNX export traces this."""
        places = _places(seconds, set(self.cycles.tolist()))
        return [
            _wave(places[cycle], PERIODS[cycle], wave) if wave else places[cycle]
            for cycle, wave in zip(self.cycles.tolist(), self.waves.tolist(), strict=True)
        ]

    def take(self, columns: I64) -> Self | None:
        if self.column not in columns:
            return None
        return replace(self, column=int(np.searchsorted(columns, self.column)))

    def to_state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: State, n_levels: I64) -> Self:
        column, cycles = state["column"], array(state, "cycles", np.int64, (None,))
        require(type(column) is int and 0 <= column < len(n_levels), "a calendar has no column")
        require(len(cycles) and np.isin(cycles, list(Cycle)).all(), "a calendar's cycle is unknown")
        waves = array(state, "waves", np.int64, cycles.shape)
        return cls(column, str(state["zone"]), cycles, waves)


@TRANSFORMS.register
@dataclass(frozen=True, eq=False)
class DaysBetween(Transform):
    """For each of the `pairs` of datetime columns, (n_pairs, 2), the days from first to second."""

    kind = "days_between"

    pairs: I64

    @classmethod
    def of(cls, columns: Sequence[int]) -> Self:
        """Compare each two of the first few columns."""
        return cls(np.array(list(itertools.combinations(columns[:_MOST_COMPARED], 2)), np.int64))

    @property
    def sources(self) -> list[tuple[int, ...]]:
        return list(map(tuple, self.pairs.tolist()))

    def names(self, columns: Sequence[str]) -> list[str]:
        return [f"days from {columns[i]} to {columns[j]}" for i, j in self.sources]

    def transform(self, table: Table) -> F64x2:
        with np.errstate(invalid="ignore"):
            return np.column_stack(
                [(table.column(j) - table.column(i)) / DAY for i, j in self.sources]
            )

    def take(self, columns: I64) -> Self | None:
        kept = self.pairs[np.isin(self.pairs, columns).all(axis=1)]
        return type(self)(np.searchsorted(columns, kept)) if len(kept) else None

    def to_state(self) -> State:
        return {"pairs": self.pairs}

    @classmethod
    def from_state(cls, state: State, n_levels: I64) -> Self:
        pairs = array(state, "pairs", np.int64, (None, 2))
        valid = len(pairs) and ((pairs >= 0) & (pairs < len(n_levels))).all()
        require(valid, "a difference of times has no column")
        return cls(pairs)


def find_cycles(seconds: F64, zone: str, y: F64x2) -> tuple[int, ...]:
    """Return the cycles along which a sample of times varies, and which it spans."""
    first, last = usual_span(seconds)
    is_known = (first <= seconds) & (seconds <= last)
    if len(seconds := seconds[is_known]) < 2:
        return ()
    places = _places(seconds + utc_offsets(zone, seconds), set(Cycle))
    varies = [len(np.unique(places[cycle])) > 1 for cycle in Cycle]
    if len(np.unique(places[Cycle.MONTH])) <= _FEW_DAYS:  # The weekday of a month's date is chance.
        varies[Cycle.WEEK] = varies[Cycle.MONTH] = False
    if _LEAST_SPANS[Cycle.YEAR] * DAY <= np.ptp(seconds) <= SEASONAL_SPAN:
        varies[Cycle.YEAR] &= _comes_round(seconds, y[is_known])
    return tuple(int(x) for x in Cycle if varies[x] and np.ptp(seconds) >= _LEAST_SPANS[x] * DAY)


def _comes_round(seconds: F64, y: F64x2) -> bool:
    """Tell whether the last month's mean target is near that of a year before, or of the first.

    If not, the day of the year would learn a trend, and later rows would fall back to its start.
    """
    months = ((seconds.max() - seconds) / (365.25 * DAY / 12)).astype(np.intp)
    known, y = ~np.isnan(y), np.nan_to_num(y)
    y = y / np.abs(y).max(axis=0).clip(1e-300)
    own = [months == k for k in np.unique(months[months <= 12])]
    means = np.array([y[rows].sum(axis=0) / known[rows].sum(axis=0).clip(1) for rows in own])
    return bool(((means[0] - means[-1]) ** 2).sum() <= (np.ptp(means, axis=0) ** 2).sum() / 4)


def utc_offsets(zone: str, seconds: F64) -> F64:
    """Return the seconds that a zone's clock is ahead of UTC, at these times."""
    if zone in ("", "UTC"):
        return np.zeros(len(seconds))
    import pandas as pd

    times = np.floor(np.nan_to_num(seconds).clip(*_KNOWN_CLOCKS)).astype("M8[s]")
    local = pd.DatetimeIndex(times, tz="UTC").tz_convert(zone).tz_localize(None).to_numpy()
    return np.asarray((local - times) / np.timedelta64(1, "s"))


def _places(seconds: Any, cycles: set[Any]) -> dict[int, Any]:
    """Return the places of clock times in some cycles, by arithmetic that ONNX has too.

    The Gregorian calendar repeats every 146,097 days. Its years are counted here from 1 March, so
    that a leap day comes last.
    """
    days = np.floor(seconds / DAY)
    places = {Cycle.DAY: (seconds - days * DAY) / 3600.0, Cycle.WEEK: _modulo(days + 3.0, 7.0)}
    if cycles & {Cycle.MONTH, Cycle.YEAR}:
        of_era = _modulo(days + 719_468.0, 146_097.0)
        leaps = np.floor(of_era / 1460.0) - np.floor(of_era / 36_524.0)
        leaps = leaps + np.floor(of_era / 146_096.0)
        year = np.floor((of_era - leaps) / 365.0)
        of_year = of_era - (year * 365.0 + np.floor(year / 4.0) - np.floor(year / 100.0))
        month = np.floor((of_year * 5.0 + 2.0) / 153.0)
        places[Cycle.MONTH] = of_year - np.floor((month * 153.0 + 2.0) / 5.0) + 1.0
        places[Cycle.YEAR] = _modulo(of_year + 60.0, 366.0)
    return {int(cycle): place for cycle, place in places.items()}


def _wave(places: Any, period: float, wave: int) -> Any:
    return np.sin(places * (2 * np.pi * abs(wave) / period) + np.pi / 2 * (wave < 0))


def _modulo(whole: Any, period: float) -> Any:
    return whole - np.floor((whole + 0.5) / period) * period
