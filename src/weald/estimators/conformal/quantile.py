"""Compute the weighted quantile of held-out scores on which every conformal guarantee rests.

A weight of 1 is that of the new row, which joins the held-out rows with an infinite score.
"""

import math
import warnings

import numpy as np

from weald.runtime.arrays import F64, I64, Array, F64x2
from weald.tables.weighted_quantile import weighted_quantile

_SLACK = 1e-9  # 0.9 times 10 must not round up to the tenth.


def score_weights(weights: F64 | None, groups: I64, held: I64) -> F64:
    """Return the weights of the `held` rows' scores, given every row's weight and group.

    Only groups are exchangeable, so a group's rows share one weight, the mean of theirs. That is
    hierarchical conformal prediction. The new group's weight is unknown, and is taken to be the
    largest, which bounds its loss as conformal risk control requires.
    """
    within_group = 1 / np.bincount(groups[held])[groups[held]]
    if weights is None:
        return within_group
    weights = weights / weights.max()
    heaviest = np.bincount(groups, weights / np.bincount(groups)[groups]).max()
    return np.asarray(within_group * weights[held] / heaviest)


def needed_weight(weights: F64, level: float) -> float:
    """Return the weight of held-out scores that the bound must reach or pass."""
    return level * (float(weights.sum()) + 1) - _SLACK


def conformal_quantile(values: Array, weights: F64, level: float) -> Array:
    """Return the least value along the last axis with `needed_weight` at or below it, or infinity.

    For n weights of 1 that is the k-th smallest, with k = ceil((n + 1) level).
    """
    n, needed = len(weights), needed_weight(weights, level)
    if not is_bounded(weights, level):
        return np.full(values.shape[:-1], np.inf)
    if not np.ptp(weights):
        k = min(max(math.ceil(needed / weights[0]), 1), n)
        return np.partition(values, k - 1, axis=-1)[..., k - 1]
    return weighted_quantile(values, weights, needed / weights.sum())


def is_bounded(weights: F64, level: float) -> bool:
    """Tell whether the scores have enough weight to give a finite bound at this level."""
    return bool(needed_weight(weights, level) <= weights.sum())


def warn_if_unbounded(weightings: F64x2, level: float, outcome: str) -> None:
    """Warn, ending with `outcome`, if any column of weights is too light for this level."""
    weights = min(weightings.T, key=np.sum)
    if is_bounded(weights, level):
        return
    n_rows, fewest = len(weights), math.ceil(level / (1 - level) - _SLACK)
    cause = f"Use at least {fewest} rows, or a lower level."
    if (weights != 1).any():
        cause = (
            f"Their groups are too few or their weights too uneven: they count as only "
            f"{weights.sum():.3g} independent rows, and that needs at least {fewest}. Ask for a "
            "lower level, hold out more rows or groups, or cap the largest weights."
        )
    warnings.warn(
        f"{n_rows} calibration row(s) cannot guarantee a level of {level:g}, so {outcome}. {cause}",
        stacklevel=4,
    )
