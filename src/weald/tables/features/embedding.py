"""`Embedding`: standardised, one-hot encoded features for soft trees and for distances."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from weald.runtime.arrays import F64, I64, Array, Const, F64x2, I64x2
from weald.runtime.compiling import kernel
from weald.runtime.state import State, array, require
from weald.tables.features.feature_map import MAX_SET_LEVELS, Features
from weald.tables.inliers import inlier_range
from weald.tables.weighted_quantile import weighted_quantile

NUMBER, IS_MISSING = -1, -2

_FENCE = 3.0
_INDICATOR_SCALE = 0.5  # Two equal classes then lie at -1 and 1, and a rare level gains no pull.
_FLOAT_FIELDS = ("unit", "centre", "scale", "low", "high")


@dataclass(frozen=True, eq=False)
class Embedding:
    """A map from features to standardised inputs. Each array but `n_levels` is per input.

    An input is (clip(v, low, high) - centre) / scale, or 0 where v is unknown. Its `level` says
    what v is: for NUMBER, the feature divided by `unit`; for IS_MISSING, whether the feature is
    missing; otherwise, whether the feature has that level. The unit is a power of two, which keeps
    squares within float64. A number's centre is its weighted median, which is on the heavier side
    of any threshold.
    """

    n_levels: I64  # Per feature.
    feature: I64
    level: I64
    unit: F64
    centre: F64
    scale: F64
    low: F64
    high: F64

    @classmethod
    def learn(cls, features: Features, n_levels: I64, chosen: Iterable[int], weights: F64) -> Self:
        """Learn the inputs of the `chosen` features.

        A category of many levels gives no input, since its target statistics stand for it.
        """
        inputs = [
            (j, *numbers)
            for j in chosen
            if n_levels[j] <= MAX_SET_LEVELS
            for numbers in _learn_inputs(features.column(j), n_levels[j], weights)
        ]
        feature, level, *numbers = np.array(inputs, np.float64).reshape(-1, 7).T.copy()
        return cls(n_levels, feature.astype(np.int64), level.astype(np.int64), *numbers)

    def __len__(self) -> int:
        return len(self.feature)

    def apply(self, block: F64x2) -> F64x2:
        """Return the inputs of a matrix of features."""
        inputs = np.empty((len(block), len(self)))
        _embed(np.ascontiguousarray(block, np.float64), *self._packed, inputs)
        return inputs

    @cached_property
    def _packed(self) -> tuple[I64x2, F64x2]:
        codes = np.array([self.feature, self.level, self.n_levels[self.feature]], np.int64)
        return codes, np.array(
            [self.unit, self.low, self.high, self.centre, self.scale], np.float64
        )

    def chain_to_features(self, block: F64x2, derivatives: Array) -> Array:
        """Turn derivatives by the inputs, (n_rows, k, n_inputs), into those by the features.

        They are 0 by a category, a missing value, and a value beyond the fences.
        """
        numbers = np.flatnonzero(self.level == NUMBER)
        features, unit = self.feature[numbers], self.unit[numbers]
        result = np.zeros((*derivatives.shape[:2], block.shape[1]))
        with np.errstate(over="ignore"):
            values = block[:, features] / unit
        inside = (self.low[numbers] <= values) & (values <= self.high[numbers])
        by_number = derivatives[:, :, numbers] * inside[:, None]
        result[:, :, features] = by_number / self.scale[numbers] / unit
        return result

    def usual_ranges(self) -> F64x2:
        """Return each feature's middle 98% and as much again on either side, (2, n_features)."""
        ranges, numbers = np.full((2, len(self.n_levels)), np.nan), self.level == NUMBER
        inset = (self.high - self.low) * (_FENCE - 1) / (2 * _FENCE + 1)
        with np.errstate(over="ignore"):
            ends = np.array([self.low + inset, self.high - inset]) * self.unit
        ranges[:, self.feature[numbers]] = ends[:, numbers]
        return ranges

    def to_state(self) -> State:
        return {name: getattr(self, name) for name in ("feature", "level", *_FLOAT_FIELDS)}

    @classmethod
    def from_state(cls, state: State, n_levels: I64) -> Self:
        feature = array(state, "feature", np.int64, (None,))
        level = array(state, "level", np.int64, feature.shape)
        require(((feature >= 0) & (feature < len(n_levels))).all(), "an input has no feature")
        is_level = (level >= IS_MISSING) & (level < n_levels[feature])
        require(is_level.all(), "an input has no level")
        numbers = [array(state, name, np.float64, feature.shape) for name in _FLOAT_FIELDS]
        unit, _, scale, low, high = numbers
        valid = np.isfinite(numbers).all() and ((unit > 0) & (scale > 0) & (low <= high)).all()
        require(valid, "an input has no scale")
        return cls(n_levels, feature, level, *numbers)


@kernel
def _embed(block: Const[F64x2], codes: I64x2, numbers: F64x2, inputs: F64x2) -> None:
    """Fill in `inputs`. `codes` and `numbers` have an `Embedding`'s arrays as their rows."""
    feature, level, n_levels = codes[0], codes[1], codes[2]
    unit, low, high, centre, scale = numbers[0], numbers[1], numbers[2], numbers[3], numbers[4]
    for row in range(len(block)):
        values = inputs[row]
        for i in range(len(values)):
            values[i] = block[row, np.uint64(feature[i])]
        for i in range(len(values)):
            x = values[i]
            has_level = 1.0 * (x == level[i]) if x < n_levels[i] else np.nan
            flag = 1.0 * (x != x) if level[i] == IS_MISSING else has_level
            v = x / unit[i] if level[i] == NUMBER else flag
            values[i] = (min(max(v, low[i]), high[i]) - centre[i]) / scale[i] if v == v else 0.0


def _learn_inputs(column: F64, n_levels: int, weights: F64) -> Iterator[tuple[float, ...]]:
    """Yield (level, unit, centre, scale, low, high) for each input that a feature gives."""
    known = ~np.isnan(column)
    if not known.any():
        return
    if n_levels:
        totals = np.bincount(column[known].astype(np.intp), weights[known], n_levels)
        for level, fraction in enumerate(totals[:n_levels] / totals.sum()):
            yield level, 1.0, fraction, _INDICATOR_SCALE, 0.0, 1.0
    else:
        yield NUMBER, *_standardise(column[known], weights[known])
    if not known.all():
        yield IS_MISSING, 1.0, 0.0, _INDICATOR_SCALE, 0.0, 1.0


def _standardise(values: F64, weights: F64) -> tuple[float, ...]:
    """Return (unit, centre, scale, low, high) for a numeric feature's known values."""
    order = values.argsort()
    values, weights = values[order], weights[order]
    finite = values[np.isfinite(values)] if np.isfinite(values).any() else np.array([-1.0, 1.0])
    unit, low, high = fences(finite)
    with np.errstate(over="ignore"):
        values = np.clip(values / unit, low, high)
    centre = float(weighted_quantile(values, weights, 0.5))
    return unit, centre, float((values - centre).std()) or 1.0, low, high


def fences(ascending: F64) -> tuple[float, float, float]:
    """Return a unit for sorted, finite values, and the bounds to clip them to in that unit.

    The bounds stand _FENCE widths outside the middle 98%, and no farther from the `inlier_range`,
    so that no outlier flattens the other values.
    """
    tail = -(-len(ascending) // 100) if len(ascending) > 10 else 0
    low, high = inlier_range(ascending)
    first, last = max(ascending[tail], low), min(ascending[-1 - tail], high)
    if first >= last:
        first, last = (low, high) if low < high else ascending[[0, -1]]
    unit = math.ldexp(0.5, math.frexp(max(abs(first), abs(last)))[1])
    first, last = first / unit, last / unit
    margin = _FENCE * (last - first or 1.0)
    return unit, first - margin, last + margin
