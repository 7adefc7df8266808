"""`Inputs`: the numbers that MARS may put hinges on, each with its candidate knots."""

import math
import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from weald.runtime.arrays import F64, Array, F64x2
from weald.runtime.state import require
from weald.runtime.streams import stream
from weald.tables.examples import Examples
from weald.tables.features.embedding import IS_MISSING, fences
from weald.tables.features.feature_map import MAX_SET_LEVELS
from weald.tables.features.indicators import Indicators
from weald.tables.schema import Schema
from weald.tables.weighted_quantile import weighted_quantile
from weald.training.features.feature_map import learn_features, time_transforms

MAX_INPUTS = 2000

_MIN_KNOTS, _MAX_KNOTS, _ROWS_PER_KNOT = 9, 100, 10
_REACH = 0.25  # A hinge levels off this fraction of its column's range beyond that range.
_DIGITS = 3  # Of a knot, counted from the first of the range. More would show a row's value.


class Inputs:
    """The features that vary: numbers, an indicator for each of few levels, and one for each gap.

    Attributes:
        feature: each input's place in the `feature_map`.
        units: what each input's other numbers are counted in. It is 1 but for extreme magnitudes.
        values: (n_inputs, n_rows), held to the `limits`, and with `fills` for missing values.
        knots: (n_inputs, n_knots), ascending. The first and the last make a hinge a straight line,
            and the last is repeated to fill the row.
        fills: the knot nearest to each input's weighted median.
    """

    def __init__(self, schema: Schema, train: Examples, targets: F64x2, seed: int) -> None:
        weights = train.relative_weights()
        feature_map, features = learn_features(
            train, schema.n_levels, MAX_SET_LEVELS, lambda: targets.T, weights, stream(seed), None,
            times=time_transforms(schema),
        )  # fmt: skip
        plain = np.setdiff1d(range(schema.n_columns), [*feature_map.encoded, *feature_map.replaced])
        if flags := list(_flags(schema, plain.tolist())):
            column, level, words = (np.array(x) for x in zip(*flags, strict=True))
            added = Indicators(column, level, schema.n_levels[column], tuple(words.tolist()))
            feature_map = replace(feature_map, transforms=(*feature_map.transforms, added))
            features = replace(
                features, derived=np.hstack([features.derived, added.transform(train.table)])
            )
        self.feature_map, self.features = feature_map, features
        is_number = feature_map.feature_levels == 0
        is_number[feature_map.replaced] = False
        is_number[: schema.n_columns] &= schema.low < schema.high
        require(
            is_number.sum() <= MAX_INPUTS,
            f"MARS takes up to {MAX_INPUTS:,} columns that vary, where a category counts once for "
            f"each level, not {is_number.sum():,}. Choose some, or fit a booster.",
        )
        n_knots = min(max(len(train) // _ROWS_PER_KNOT, _MIN_KNOTS), _MAX_KNOTS)
        found = {k: _knots(features.column(k), n_knots) for k in np.flatnonzero(is_number).tolist()}
        varied = {k: x for k, x in found.items() if x is not None}
        self.feature = np.array(list(varied), np.int64)
        self.units = np.array([unit for unit, _ in varied.values()])
        ends = [x for _, x in varied.values()]
        width = max(map(len, ends), default=4)
        self.limits = np.array([x[[0, -1]] for x in ends]).reshape(-1, 2)
        padded = [np.pad(x[1:-1], (0, width - len(x)), "edge") for x in ends]
        self.knots = np.array(padded).reshape(len(ends), width - 2)
        limits = self.limits.T * self.units
        values = (features.columns(self.feature).clip(*limits) / self.units).T
        self.fills = np.array(
            [_fill(x, knots, weights) for x, knots in zip(values, self.knots, strict=True)]
        )
        self.values = np.where(np.isnan(values), self.fills[:, None], values)


def _flags(schema: Schema, columns: list[int]) -> Iterator[tuple[int, int, str]]:
    """Yield the column, level and words of each indicator. Of two levels, one is enough."""
    for j in columns:
        levels = schema.levels[j] if schema.is_categorical[j] else ()
        yield from [(j, k, str(x)) for k, x in enumerate(levels)][len(levels) == 2 :]
        if schema.has_missing[j]:
            yield j, IS_MISSING, "missing"


def _knots(x: F64, n_knots: int) -> tuple[float, F64] | None:
    """Return a unit, and in it a feature's lower limit, knots and upper limit. None if constant."""
    finite = np.sort(x[np.isfinite(x)])
    if not len(finite) or finite[0] == finite[-1]:
        return None
    unit, low, high = fences(finite)
    most = sys.float_info.max / max(unit, 1.0)
    low, high = max(low, -most), min(high, most)
    places = np.linspace(0, len(finite) - 1, n_knots).round().astype(int)
    knots = np.unique(finite[places].clip(low * unit, high * unit) / unit)
    margin = _REACH * (knots[-1] - knots[0])
    low, high = max(low, knots[0] - margin), min(high, knots[-1] + margin)
    if not 1e-30 < unit < 1e30:  # A product of such numbers could overflow.
        return unit, np.r_[low, knots, high]
    exact, steps = np.r_[low, knots, high] * unit, np.diff(knots) * unit
    digits = _DIGITS - 1 - math.floor(math.log10(np.median(steps) * len(steps)))
    if np.abs(exact).max() * 10.0**digits > 1e14:
        return 1.0, exact
    whole = exact * 10.0**digits
    outward = np.r_[np.floor(whole[:2] + 1e-6), whole[2:-2].round(), np.ceil(whole[-2:] - 1e-6)]
    ends = np.r_[outward[0], np.unique(outward[1:-1]), outward[-1]]
    return 1.0, np.array([float(f"{x:.0f}e{-digits}") + 0.0 for x in ends])


def _fill(x: F64, knots: F64, weights: Array) -> float:
    median = weighted_quantile(x[None, ~np.isnan(x)], weights[~np.isnan(x)].astype(float), 0.5)
    return float(knots[np.abs(knots - median).argmin()])
