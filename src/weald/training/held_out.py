"""Held-out rows for calibration: the record that learners return, and how much the rows say."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from weald.models.model import Model
from weald.runtime.arrays import F64, I64, Array, F64x2, F64x3, Maskx2
from weald.runtime.streams import stream
from weald.tables.examples import Examples
from weald.tables.features.feature_map import Features
from weald.tables.weighted_quantile import weighted_quantile

_SAMPLE_STREAM = 3
_MOST_VALUES = 50_000  # Of rows times outputs, that are worth calibrating on.
_MOST_DESIGN_EFFECT = 20
_SKEWED = 0.25  # From the median to the mean, over the mean distance from the median.


class HeldOut(NamedTuple):
    """Rows, and a model that was not fitted on them.

    Attributes:
        groups: each row's group, or else its position in the user's table.
        out_of_bag: if some of the model's trees did see the rows, which did not, (n_rows, n_trees).
        bounds: with `y`, as in `Observations`.
    """

    model: Model[Any]
    features: Features
    y: Array
    weights: F64
    groups: I64
    out_of_bag: Maskx2 | None = None
    bounds: F64x3 | None = None

    @classmethod
    def of(cls, model: Model, rows: Examples) -> Self:
        features = model.feature_map.encode(rows.table)
        return cls(model, features, rows.y, weights_of(rows), groups_of(rows), bounds=rows.bounds)

    @classmethod
    def sampled(cls, model: Model, rows: Examples, fraction: float = 1.0) -> Self:
        """Like `of`, for as many rows as `sample_size` says, from all workers."""
        return cls.of(model, gather_sample(rows, fraction))

    def take(self, rows: I64) -> "HeldOut":
        arrays = (None if x is None else x[rows] for x in self[2:])
        return HeldOut(self.model, self.features.take(rows), *arrays)  # type: ignore[arg-type]


def joined(parts: list[HeldOut]) -> tuple[Array, F64, I64]:
    """Return the targets, weights and groups of all the parts' rows."""
    y, weights, groups = map(np.concatenate, zip(*(part[2:5] for part in parts), strict=True))
    return y, weights, groups


def weights_of(rows: Examples) -> F64:
    return np.ones(len(rows)) if rows.weights is None else rows.weights


def groups_of(rows: Examples) -> I64:
    """Return the rows' groups. Without any, each row of the user's table is one."""
    if rows.groups is not None:
        return rows.groups
    return np.arange(len(rows)) if rows.table.rows is None else rows.table.rows


def sample_size(y: Array, fraction: float) -> int:
    """Return how many rows of such targets are worth calibrating on, or a fraction of that."""
    return max(int(fraction * _MOST_VALUES) // math.prod(y.shape[1:]), 200)


def gather_sample(rows: Examples, fraction: float = 1.0) -> Examples:
    """Give every worker the same `sample_size` rows."""
    n_rows, rng = rows.shard.n_rows, stream(0, _SAMPLE_STREAM)
    size = min(n_rows, sample_size(rows.y, fraction))
    return rows.gather(np.sort(rng.choice(n_rows, size, replace=False)))


def shuffled_sample(rows: I64, size: int) -> I64:
    """Return at most `size` of these rows, ascending. The draw is always the same."""
    return np.sort(stream(0, _SAMPLE_STREAM).permutation(rows)[:size])


def effective_counts(weights: F64) -> F64:
    """Cap the top hundredth of the weights, and make them sum to their effective sample size."""
    capped: F64 = np.minimum(weights / np.quantile(weights, 0.99, method="lower"), 1.0)
    capped *= capped.sum() / (capped * capped).sum()
    return capped


def design_effect(errors: F64x2, groups: I64) -> float:
    """Return how many rows say as much as one independent row, since a group's rows err alike."""
    signs = np.sign(errors - np.median(errors, axis=0))
    together = sum((np.bincount(groups, column) ** 2).sum() for column in signs.T)
    return float(np.clip(together / (np.abs(signs).sum() or 1), 1, _MOST_DESIGN_EFFECT))


def is_skewed(values: F64x2, weights: F64) -> bool:
    """Tell whether a long tail carries the mean of some column far from its median."""
    values = values / np.maximum(np.abs(values).max(axis=0), 1e-300)
    offsets = values - weighted_quantile(values.T, weights, 0.5)
    mean, spread = (np.average(x, axis=0, weights=weights) for x in (offsets, np.abs(offsets)))
    return bool((np.abs(mean) > _SKEWED * spread).any())
