"""A column of any kind along an axis: numbers, dates, durations or levels, and gaps."""

from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axis import Axis, YAxis

from weald.explain.formatting import cell, shown
from weald.plot import style
from weald.runtime.arrays import F64
from weald.tables.reading.scalars import Kind
from weald.tables.schema import Schema

_DAY = 86_400
_TIME_UNITS = {"days": _DAY, "hours": 3600, "minutes": 60, "seconds": 1}


class Scale:
    """It suits the `values` of column j. A category's `most` commonest levels get a place each.

    Attributes:
        name: the column's, with a duration's unit.
        names: those of a category's places, 0, 1, ...; else empty.
        low, high: the least and the greatest place of a value that is not missing.
    """

    def __init__(self, schema: Schema, j: int, values: F64, most: int = 20) -> None:
        self.kind, self.name, self._unit = Kind(schema.kinds[j]), shown(schema.label(j)), 1.0
        finite, self.names = values[np.isfinite(values)], list[str]()
        self.low: float = finite.min() if len(finite) else 0.0
        self.high: float = finite.max() if len(finite) else 0.0
        self._is_whole, self._origin = bool(schema.is_integer[j]), 0.0
        if self.kind is Kind.CATEGORY:
            self._choose_levels(
                [*map(cell, schema.levels[j]), "new levels", "missing"], values, most
            )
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

    def place(self, values: F64) -> F64:
        """A missing number stays NaN, and an infinite one goes to the end."""
        if self.is_category:
            return np.asarray(self._places[np.nan_to_num(values, nan=-1).astype(np.intp)], float)
        ends = np.where(values > 0, self.high, self.low)
        return np.where(np.isinf(values), ends, self._origin + values / self._unit)

    def mark(self, axis: Axis, most_ticks: int = 6) -> None:
        if self.is_category:
            self._name_places(axis)
        elif self.kind is Kind.DATETIME:
            locator = dates.AutoDateLocator(minticks=most_ticks // 3, maxticks=most_ticks + 1)  # type: ignore[no-untyped-call]
            axis.set_major_locator(locator)
            axis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
        else:
            style.number_ticks(axis, most_ticks, self._is_whole and self._unit == 1)

    def _name_places(self, axis: Axis) -> None:
        """Along the bottom, names take up to three lines each, or else are slanted."""
        inches = axis.axes.get_window_extent().width / axis.figure.dpi
        room, names = int(11 * inches / max(len(self.names), 1)), self.names
        if isinstance(axis, YAxis):
            style.name_ticks(axis, [style.wrapped(x, 24, 1) for x in names])
        elif room >= 9 or all(len(x) <= room for x in names):
            style.name_ticks(axis, [style.wrapped(x, room, 3) for x in names])
        else:
            slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
            style.name_ticks(axis, [style.wrapped(x, 20, 1) for x in names], **slant)

    def _choose_levels(self, names: list[str], values: F64, most: int) -> None:
        codes = np.nan_to_num(values, nan=len(names) - 1).astype(np.intp)
        counts = np.bincount(codes, minlength=len(names))
        n_seen = np.count_nonzero(counts)
        chosen = np.sort(
            np.argsort(-counts, kind="stable")[: n_seen if n_seen <= most else most - 1]
        )
        self._places = np.full(len(names), len(chosen))
        self._places[chosen] = np.arange(len(chosen))
        self.names = [names[k] for k in chosen] + [f"{n_seen - len(chosen)} others"] * int(
            n_seen > most
        )
        self.low, self.high = 0, len(self.names) - 1


def spread_out(places: F64, width: float = 0.6, stride: float = 0.618_034) -> F64:
    """Scatter points that share a place, evenly and the same each time."""
    return np.asarray(places + width * (np.arange(len(places)) * stride % 1 - 0.5))


def without_outliers(values: F64) -> tuple[float, float]:
    """Return the range of the finite values, less any few that would crush the rest together."""
    finite = values[np.isfinite(values)]
    if not len(finite):
        return 0.0, 0.0
    low, high = np.quantile(finite, [0.02, 0.98])
    near = finite[(low - (high - low) <= finite) & (finite <= high + (high - low))]
    return (near.min(), near.max()) if low < high else (finite.min(), finite.max())
