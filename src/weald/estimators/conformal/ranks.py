"""The order statistic behind every conformal guarantee."""

import math
import warnings

import numpy as np

from weald.runtime.arrays import F64, Array

_SLACK = 1e-9  # 0.9 times 10 must not round up to the tenth.


def conformal_quantile(values: Array, weights: F64 | None, level: float) -> Array:
    """Return the k-th smallest of the n values along the last axis, for k = ceil((n + 1) level).

    It is infinite where k > n. With weights, the new row counts as much as a mean one.
    """
    n = values.shape[-1]
    if not is_bounded(n, level):
        return np.full(values.shape[:-1], np.inf)
    if weights is None:
        k = max(math.ceil((n + 1) * level - _SLACK), 1)
        return np.partition(values, k - 1, axis=-1)[..., k - 1]
    order = values.argsort(axis=-1)
    below = (weights / weights.mean())[order].cumsum(axis=-1) < (n + 1) * level - _SLACK
    place = below.sum(axis=-1, keepdims=True).clip(max=n - 1)
    return np.take_along_axis(values, np.take_along_axis(order, place, -1), -1)[..., 0]


def is_bounded(n_rows: int, level: float) -> bool:
    return (n_rows + 1) * level - _SLACK <= n_rows


def warn_if_unbounded(n_rows: int, level: float, outcome: str) -> None:
    if not is_bounded(n_rows, level):
        warnings.warn(
            f"{n_rows} calibration row(s) cannot vouch for a level of {level:g}, so {outcome}. "
            f"That needs at least {math.ceil(level / (1 - level) - _SLACK)} rows.",
            stacklevel=4,
        )
