"""Targets on the scale that soft trees model: their own, or if `Target.on_log_scale` their logs."""

import numpy as np

from weald.distributions.warp import Warp
from weald.runtime.arrays import Array, F64x3
from weald.tables.examples import Examples, intervals_of
from weald.tables.targets.censoring import log_ends
from weald.tables.targets.target import Observations, Target


def on_link_scale(target: Target, y: Array, bounds: F64x3 | None) -> Observations:
    """Return the targets as the trees model them. There are bounds if any target is not exact."""
    if target.classifies or (bounds is None and not (target.on_log_scale or np.isnan(y).any())):
        return Observations(y)
    ends = np.array(intervals_of(y, bounds))
    low, high = log_ends(ends) if target.on_log_scale else ends
    return Observations(np.where(low == high, low, np.nan), np.stack([low, high], axis=2))


def slopes_of_logs(dydx: F64x3, train: Examples) -> F64x3:
    """Turn derivatives of y into those of log y, which are unknown unless y is exact."""
    low, high = train.intervals
    return np.asarray(dydx / np.where((low == high) & (low > 0), low, np.nan)[:, :, None])


def log_warp(train: Examples) -> Warp:
    """Return the warp that takes the logs of targets like these."""
    ends = np.concatenate(train.intervals)
    least = ends.min(axis=0, where=ends > 0, initial=np.inf)
    return Warp.logarithm(least, ends.max(axis=0, where=ends < np.inf, initial=0))
