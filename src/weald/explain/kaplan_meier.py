"""Estimate a survival curve from censored values alone, with no model."""

import numpy as np

from weald.runtime.arrays import F64

_MAX_STEPS, _TOLERANCE = 1000, 1e-7


def kaplan_meier(low: F64, high: F64, at: F64) -> F64:
    """Return the estimated probability of exceeding each of `at`, or NaN where no row can tell.

    If only high ends are open, this is Kaplan and Meier's estimate, in one step. Other censored
    values make it Turnbull's: each is shared out among the times within it, in proportion to
    their current probabilities, until those settle.
    """
    times, is_open = np.unique(high[np.isfinite(high)]), np.isinf(high)
    n = len(times)
    first = np.where(low == high, times.searchsorted(low), times.searchsorted(low, "right"))
    n_outliving = np.bincount(first[is_open], minlength=n + 1)[:0:-1].cumsum()[::-1]
    first, stop = first[~is_open], times.searchsorted(high[~is_open], "right")
    curve = np.linspace(1, 0, n + 1) if n else np.ones(1)
    for _ in range(_MAX_STEPS):
        shares = 1 / (curve[first] - curve[stop])
        changes = np.bincount(first, shares, n + 1) - np.bincount(stop, shares, n + 1)
        events = -np.diff(curve) * changes.cumsum()[:n]
        at_risk = np.maximum(events[::-1].cumsum()[::-1] + n_outliving, 1e-300)
        before, curve = curve, np.r_[1.0, np.cumprod(1 - events / at_risk)]
        if np.abs(curve - before).max() < _TOLERANCE:
            break
    found = curve[times.searchsorted(at, "right")]
    is_too_late = (at > np.where(is_open, low, high).max()) & (found > _TOLERANCE)
    is_too_early = at < high.min() if np.isinf(low[high == high.min()]).any() else False
    return np.where(is_too_late | (is_too_early & bool(n)), np.nan, found)
