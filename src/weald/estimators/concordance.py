"""Harrell's concordance: how well predictions order targets that may be censored."""

import numpy as np

from weald.runtime.arrays import F64, Array


def concordance(low: F64, high: F64, predicted: F64, weights: F64 | None = None) -> float:
    """Return the fraction of comparable pairs of rows that are predicted in the right order.

    A pair is comparable if one's interval lies wholly below the other's, and it weighs the product
    of their weights. Equal predictions count half. With no such pair, the result is NaN.

    Each row is listed at its low end as a pair's upper row, and at its high end as a lower row. A
    pair is then any lower row before an upper one. The first bit in which the ranks of their
    predictions differ says if it is concordant, so one pass for each bit takes O(n log n) in all.
    """
    weights = np.ones(len(low)) if weights is None else weights / (weights.max() or 1.0)
    order = np.argsort(np.r_[low, high], kind="stable")  # Of equal ends, the low ones come first.
    ranks = np.tile(np.unique(predicted, return_inverse=True)[1], 2)[order]
    upper, lower = np.r_[weights, 0 * weights][order], np.r_[0 * weights, weights][order]
    comparable, concordant = _weigh_pairs(lower, upper, 0 * ranks), 0.0
    if not comparable:
        return np.nan
    for bit in reversed(range(int(ranks.max()).bit_length())):
        is_set = (ranks >> bit) & 1 == 1
        concordant += _weigh_pairs(lower * ~is_set, upper * is_set, ranks >> (bit + 1))
        order = np.argsort(is_set, kind="stable")  # Ranks that agree so far stay together.
        ranks, lower, upper = ranks[order], lower[order], upper[order]
    return min((concordant + _weigh_pairs(lower, upper, ranks) / 2) / comparable, 1.0)


def _weigh_pairs(lower: F64, upper: F64, keys: Array) -> float:
    """Sum lower[i] * upper[j] over all i < j within each run of equal keys."""
    before, is_first = np.r_[0.0, lower[:-1].cumsum()], np.r_[True, keys[1:] != keys[:-1]]
    return float((upper * (before - np.maximum.accumulate(before * is_first))).sum())
