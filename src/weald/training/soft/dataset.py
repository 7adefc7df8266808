"""Training data for soft trees: encoded features, scaled targets, and the kernel's packed rows."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from weald.runtime.arrays import F64, I64, Array, F32x2, F64x2, F64x3
from weald.runtime.state import require
from weald.runtime.streams import stream
from weald.runtime.threads import blocks
from weald.tables.examples import Examples, intervals_of
from weald.tables.features.embedding import NUMBER, Embedding
from weald.tables.features.feature_map import MAX_SET_LEVELS, Features, Transform
from weald.tables.features.generated import Recipe
from weald.tables.targets.target import Target
from weald.training.features.feature_map import learn_features
from weald.training.soft.settings import LEVELS_STREAM
from weald.training.soft.whitening import Whitening

MAX_VALUES = 2**31

_BLOCK_VALUES = 2**18
_MAX_WEIGHT_FRACTION = 0.05
_FARTHEST = 1e6  # Of a scaled target.


class EncodedRows(NamedTuple):
    """Some rows' features, with their unscaled targets and their weights.

    There are `bounds` if some target is not exact. Such a target's `y` is a stand-in, or NaN.
    """

    features: Features
    y: Array
    weights: F64
    bounds: F64x3 | None = None


class TargetScaler(NamedTuple):
    """The scaling (y - centre) / deviation of each output. A classifier's arrays are empty."""

    centre: F64
    deviation: F64


class Dataset:
    """The training rows, with the feature map, embedding and target scaler fitted to them.

    The trees learn from the targets' intervals. The scaler and the features read the stand-ins.
    """

    def __init__(
        self,
        n_levels: I64,
        target: Target,
        train: Examples,
        seed: int,
        times: Sequence[Transform] = (),
        generated: Sequence[Recipe] = (),
    ) -> None:
        train = train.filled()
        self.target, y, bounds, weights = target, train.y, train.bounds, training_weights(train)
        _require_room(len(train), len(n_levels))
        self.scaler, targets = _standardise(target, y, bounds)
        self.feature_map, features = learn_features(
            train, n_levels, MAX_SET_LEVELS, lambda: _level_targets(target, targets, bounds).T,
            weights, stream(seed, LEVELS_STREAM), None, times=times, generated=generated,
        )  # fmt: skip
        n_levels = self.feature_map.feature_levels
        chosen = np.setdiff1d(np.arange(len(n_levels)), self.feature_map.replaced).tolist()
        self.embedding = Embedding.learn(features, n_levels, chosen, weights)
        _require_room(len(train), len(self.embedding))
        self.train, self.targets = EncodedRows(features, y, weights, bounds), targets

    def constant(self) -> F64:
        """Return the best constant: the weighted means of `targets`, or the log class priors."""
        y, weights = self.train.y, self.train.weights
        if self.target.classifies:
            frequencies = np.bincount(y, weights, self.target.n_columns) / len(y)
            return np.asarray(np.log(frequencies + 1e-12))
        return np.asarray(np.average(self.targets, axis=0, weights=weights))

    def standard_slopes(self, dydx: F64x3) -> F64x2:
        """Convert derivatives by the columns to standard units, (n_rows, d * (1 + n_inputs)).

        They are NaN for the constant, and for each input that is not a numeric column.
        """
        inputs, deviation = self.embedding, self.scaler.deviation
        numbers = np.flatnonzero((inputs.level == NUMBER) & (inputs.feature < dydx.shape[2]))
        slopes = np.full((*dydx.shape[:2], 1 + len(inputs)), np.nan)
        per_input = dydx[:, :, inputs.feature[numbers]] * (inputs.unit * inputs.scale)[numbers]
        slopes[:, :, 1 + numbers] = per_input / np.where(deviation > 0, deviation, np.nan)[:, None]
        return slopes.reshape(len(slopes), -1)


def standardised(y: Array, centre: F64, deviation: F64) -> F64x2:
    """Return scaled targets (n_rows, d), or a classifier's class codes as one column."""
    if y.ndim == 1:
        return y[:, None].astype(np.float64)
    scaled = (y - centre) / np.where(deviation > 0, deviation, 1.0)
    return np.asarray(np.clip(scaled, -_FARTHEST, _FARTHEST))


def standard_intervals(rows: EncodedRows, centre: F64, deviation: F64) -> F64x2:
    """Return the scaled targets as intervals, (n_rows, 2 d), laid out as `Objective` describes.

    Each starts at the end that is nearer the centre, so that float32 keeps the end that matters.
    """
    low, high = intervals_of(rows.y, rows.bounds)
    first, last = (standardised(x, centre, deviation) for x in (low, high))
    widths = np.minimum((high - low) / np.where(deviation > 0, deviation, 1.0), 10 * _FARTHEST)
    steps = np.where(low < high, np.maximum(widths, 1e-12), 0.0)
    is_gap, is_reversed = np.isinf(low) & np.isinf(high), np.isinf(low) | (first + last < 0)
    starts, steps = np.where(is_reversed, last, first), np.where(is_reversed, -steps, steps)
    return np.hstack([np.where(is_gap, 0.0, starts), np.where(is_gap, np.nan, steps)])


def loss_offsets(rows: EncodedRows, deviation: F64, on_log_scale: bool) -> F64:
    """Return what turns each row's loss in the kernel into its negative log-likelihood of y.

    That is besides the logs of all the deviations, which is all that plain, exact targets need.
    """
    if rows.bounds is None:
        return np.zeros(len(rows.y))
    (low, high), unit = intervals_of(rows.y, rows.bounds), np.where(deviation > 0, deviation, 1.0)
    is_exact = low == high
    widths = np.where(is_exact, 1.0, np.minimum(high - low, unit))
    return np.asarray((np.where(is_exact & on_log_scale, low, 0.0) - np.log(widths)).sum(axis=1))


def input_blocks(embedding: Embedding, features: Features) -> Iterator[tuple[slice, F64x2]]:
    """Yield the rows of each block and their embedded inputs, to bound the memory in use."""
    size = max(_BLOCK_VALUES // max(len(embedding), len(embedding.n_levels)), 1)
    return ((rows, embedding.apply(features.block(rows))) for rows in blocks(features.n_rows, size))


def pack(
    embedding: Embedding, whitening: Whitening, rows: EncodedRows, targets: F64x2, *slopes: F64x2
) -> F32x2:
    """Return the rows in float32, laid out as `Objective` describes."""
    after = [rows.weights[:, None], targets, *slopes]
    n_inputs = 1 + len(embedding)
    packed = np.ones((len(targets), n_inputs + sum(part.shape[1] for part in after)), np.float32)
    for part, inputs in input_blocks(embedding, rows.features):
        packed[part, 1:n_inputs] = whitening.apply(inputs)
    packed[:, n_inputs:] = np.hstack(after)
    return packed


def training_weights(examples: Examples) -> F64:
    """Return sample weights of mean 1, capped at a fraction of their total.

    The cap is _MAX_WEIGHT_FRACTION, or ten average rows if that is more. A heavier row is fitted
    closely in any case, and its gradient would drown all the others.
    """
    if examples.weights is None:
        return np.ones(len(examples))
    weights = examples.weights / examples.weights.max()
    ordered, limit = np.sort(weights), max(_MAX_WEIGHT_FRACTION, 10 / len(weights))
    totals = ordered.cumsum() + ordered * np.arange(len(ordered))[::-1]  # With each as the cap.
    n_kept = np.count_nonzero(ordered <= limit * totals)
    if n_kept < len(ordered):
        cap = limit * ordered[:n_kept].sum() / (1 - limit * (len(ordered) - n_kept))
        weights = np.minimum(weights, cap)
    return np.asarray((weights / weights.mean()).astype(np.float32), np.float64)


def _standardise(target: Target, y: Array, bounds: F64x3 | None) -> tuple[TargetScaler, F64x2]:
    """Fit the target scaler, and return it with the scaled targets.

    The median is subtracted first, so that a shift of y changes no bit of the result.
    """
    if target.classifies:
        return TargetScaler(np.empty(0), np.empty(0)), y[:, None].astype(np.float64)
    middle = np.quantile(y, 0.5, axis=0, method="lower")
    unit = np.ldexp(0.5, np.frexp(np.abs(y - middle).max(axis=0))[1])
    offsets = (y - middle) / unit
    counts: Any = True
    if bounds is not None:  # Gaps do not count, unless an output has nothing else.
        counts = np.isfinite(bounds).any(axis=2)
        counts |= ~counts.any(axis=0)
    mean, deviation = offsets.mean(axis=0, where=counts), offsets.std(axis=0, where=counts)
    targets = (offsets - mean) / np.where(deviation > 0, deviation, 1.0)
    return TargetScaler(middle + mean * unit, deviation * unit), targets


def _level_targets(target: Target, targets: F64x2, bounds: F64x3 | None) -> F64x2:
    """Return the columns that target statistics average: scaled targets, or class indicators."""
    if not target.classifies:
        return targets if bounds is None else np.where(np.isinf(bounds).all(2), np.nan, targets)
    return target.as_columns(targets.astype(np.intp))[:, int(target.n_columns == 2) :]


def _require_room(n_rows: int, n_inputs: int) -> None:
    require(
        n_rows * n_inputs <= MAX_VALUES,
        f"Soft trees train on a dense copy of the table, and {n_rows:,} rows of {n_inputs:,} "
        f"inputs are over the limit of {MAX_VALUES:,} values. Use fewer of either, or a booster.",
    )
