"""Map a column of any kind to positions on an axis: numbers, dates, durations or levels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axis import Axis, YAxis

from weald.plot import style
from weald.runtime.arrays import F64
from weald.tables.formatting import format_cell, format_name
from weald.tables.reading.scalars import Kind
from weald.tables.schema import Schema

_DAY = 86_400
_GOLDEN_RATIO = 0.618_034
_TIME_UNITS = {"days": _DAY, "hours": 3600, "minutes": 60, "seconds": 1}


class Scale:
    """The axis for these `values` of column j. Of a category, it shows the `most` common levels.

    Attributes:
        name: the column's name, with the unit of a duration.
        names: for a category, the names of the positions 0, 1, ...; otherwise empty.
        low, high: the lowest and the highest position of a value that is not missing.
    """

    def __init__(self, schema: Schema, j: int, values: F64, most: int = 20) -> None:
        self.kind, self.name, self._unit = Kind(schema.kinds[j]), format_name(schema.label(j)), 1.0
        finite, self.names = values[np.isfinite(values)], list[str]()
        self.low: float = finite.min() if len(finite) else 0.0
        self.high: float = finite.max() if len(finite) else 0.0
        self._is_integer, self._origin = bool(schema.is_integer[j]), 0.0
        if self.kind is Kind.CATEGORY:
            self._choose_levels(schema.levels[j], values, most)
        elif self.kind is Kind.DATETIME:
            self._unit, self._origin = _DAY, float(dates.date2num(np.datetime64(0, "s")))  # type: ignore[no-untyped-call]
        elif self.kind is Kind.DURATION:
            span = max(-self.low, self.high)
            unit = next((name for name, size in _TIME_UNITS.items() if span >= 3 * size), "seconds")
            self._unit, self.name = _TIME_UNITS[unit], f"{self.name}, in {unit}"
        self.low, self.high = (self._origin + x / self._unit for x in (self.low, self.high))

    @property
    def is_category(self) -> bool:
        return self.kind is Kind.CATEGORY

    def positions(self, values: F64) -> F64:
        """Return the values' positions. A missing number stays NaN, and infinity goes to an end."""
        if self.is_category:
            return np.asarray(self._positions[np.nan_to_num(values, nan=-1).astype(np.intp)], float)
        ends = np.where(values > 0, self.high, self.low)
        return np.where(np.isinf(values), ends, self._origin + values / self._unit)

    def jittered(self, values: F64, stride: float = _GOLDEN_RATIO) -> F64:
        """Like `positions`, with a category's points spread out so that they can be told apart."""
        positions = self.positions(values)
        return jitter(positions, stride=stride) if self.is_category else positions

    def set_ticks(self, axis: Axis, most_ticks: int = 6) -> None:
        """Set the ticks of a Matplotlib axis."""
        if self.is_category:
            label_levels(axis, self.names)
        elif self.kind is Kind.DATETIME:
            locator = dates.AutoDateLocator(minticks=most_ticks // 3, maxticks=most_ticks + 1)  # type: ignore[no-untyped-call]
            axis.set_major_locator(locator)
            axis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
        else:
            style.number_ticks(axis, most_ticks, self._is_integer and self._unit == 1)

    def _choose_levels(self, levels: Sequence[object], values: F64, most: int) -> None:
        """Give the commonest levels a position each, and any others one position together."""
        names = [*map(format_cell, levels), "new levels", "missing"]
        codes = np.nan_to_num(values, nan=len(names) - 1).astype(np.intp)
        counts = np.bincount(codes, minlength=len(names))
        n_seen = int(np.count_nonzero(counts))
        n_shown = n_seen if n_seen <= most else most - 1
        chosen = np.sort(np.argsort(-counts, kind="stable")[:n_shown])
        self._positions = np.full(len(names), n_shown)
        self._positions[chosen] = np.arange(n_shown)
        self.names = [names[k] for k in chosen] + [f"{n_seen - n_shown} others"] * (n_seen > most)
        self.low, self.high = 0, len(self.names) - 1


def label_levels(axis: Axis, names: Sequence[str]) -> None:
    """Label the levels. Along the bottom, names take up to three lines, or else are slanted."""
    inches = axis.axes.get_window_extent().width / axis.figure.dpi
    room = int(11 * inches / max(len(names), 1))
    if isinstance(axis, YAxis):
        style.name_ticks(axis, [style.wrapped(x, 24, 1) for x in names])
    elif room >= 9 or all(len(x) <= room for x in names):
        style.name_ticks(axis, [style.wrapped(x, room, 3) for x in names])
    else:
        slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        style.name_ticks(axis, [style.wrapped(x, 20, 1) for x in names], **slant)


def jitter(positions: F64, width: float = 0.6, stride: float = _GOLDEN_RATIO) -> F64:
    """Spread out points that share a position, evenly and the same way each time."""
    return np.asarray(positions + width * (np.arange(len(positions)) * stride % 1 - 0.5))


def without_outliers(values: F64) -> tuple[float, float]:
    """Return the range of the finite values, without outliers that would crowd the others."""
    finite = values[np.isfinite(values)]
    if not len(finite):
        return 0.0, 0.0
    low, high = np.quantile(finite, [0.02, 0.98])
    near = finite[(low - (high - low) <= finite) & (finite <= high + (high - low))]
    return (near.min(), near.max()) if low < high else (finite.min(), finite.max())
