"""A regressor's targets as soft trees model them: in logs if need be, and with stand-ins."""

from dataclasses import replace

import numpy as np

from weald.distributions.truncated import truncated_moments
from weald.distributions.warp import Warp
from weald.runtime.arrays import Array, F64x3
from weald.tables.examples import Examples, intervals_of
from weald.tables.targets.censoring import log_ends
from weald.tables.targets.target import Observations, Target
from weald.training.support_inference import fit_normal

_FITTED_ROWS = 5000


def on_link_scale(target: Target, y: Array, bounds: F64x3 | None) -> Observations:
    """Return the targets as the trees model them. There are bounds if any target is not exact."""
    if target.classifies or (bounds is None and not (target.on_log_scale or np.isnan(y).any())):
        return Observations(y)
    ends = np.array(intervals_of(y, bounds))
    low, high = log_ends(ends) if target.on_log_scale else ends
    return Observations(np.where(low == high, low, np.nan), np.stack([low, high], axis=2))


def training_rows(target: Target, train: Examples) -> Examples:
    """Return the rows on the link's scale, with stand-ins for the values that are only a bound.

    Each is its expectation under the normal that fits the output best. The bounds themselves would
    vary far too little to set the scale, where most rows are censored.
    """
    y, bounds = on_link_scale(target, train.y, train.bounds)
    for k, ends in enumerate([] if bounds is None else bounds.swapaxes(0, 1)):
        is_open, some = np.isinf(ends).sum(axis=1) == 1, ends[:: len(ends) // _FITTED_ROWS + 1]
        if is_open.any() and len(values := np.unique(some[np.isfinite(some)])) > 1:
            mean, deviation = np.multiply(fit_normal(some / np.ptp(values))[:2], np.ptp(values))
            _, expected, _ = truncated_moments(*(ends[is_open].T - mean) / deviation)
            y[is_open, k] = mean + deviation * expected
    return replace(train, y=y, bounds=bounds)


def slopes_of_logs(dydx: F64x3, train: Examples) -> F64x3:
    """Turn derivatives of y into those of log y, which are unknown unless y is exact."""
    low, high = train.intervals
    return np.asarray(dydx / np.where((low == high) & (low > 0), low, np.nan)[:, :, None])


def log_warp(train: Examples) -> Warp:
    """Return the warp that takes the logs of targets like these."""
    ends = np.concatenate(train.intervals)
    least = ends.min(axis=0, where=ends > 0, initial=np.inf)
    return Warp.logarithm(least, ends.max(axis=0, where=ends < np.inf, initial=0))
