"""Find a column's range without its outliers, such as a mistyped 1e9 or the sentinel -9999."""

import numpy as np

from weald.runtime.arrays import F64

_MIN_GAP = 5.0  # In widths of the inliers' range, before a very few outliers.
_TENFOLD = 1 / 9  # With each such fraction of outliers, the gap must be ten times as wide.
_MAX_OUTLYING = 0.3  # The largest fraction of rows that can be outliers.
_MANY_ROWS, _FAR_FROM_CONSTANT = 50, 300


def inlier_range(ascending: F64) -> tuple[float, float]:
    """Return the minimum and maximum of sorted, finite values, without their outliers.

    Outliers are few, and a gap many times as wide as the others' range sets them apart. The greater
    their fraction, the wider the gap must be, so that doses of 1, 10 and 1000 are all inliers.
    """
    inset = int(_MAX_OUTLYING * len(ascending))
    least, low, high, greatest = ascending[[0, inset, -1 - inset, -1]].tolist()
    if max(low - least, greatest - high) <= _MIN_GAP * (high - low) < np.inf:  # As is usual.
        return least, greatest
    starts = np.flatnonzero(np.r_[True, ascending[1:] > ascending[:-1], True])
    distinct, counts = ascending[starts[:-1]], np.diff(starts)
    halves, n_distinct = distinct / 2, len(distinct)  # Differences of halves cannot overflow.
    gaps, limit = np.diff(halves), min(max(n_distinct // 50, 5), 64, (n_distinct - 1) // 2)
    if n_distinct == 2 and counts.min() == 1 and len(ascending) >= _MANY_ROWS:
        usual = distinct[counts.argmax()]  # Only its size can tell what is far from a constant.
        if gaps[0] / _FAR_FROM_CONSTANT > max(abs(usual), 1) / 2:
            return usual, usual
    if not limit or gaps.max() / _MIN_GAP <= halves[-1 - limit] - halves[limit]:
        return distinct[0], distinct[-1]

    n_low, n_high = np.ogrid[: limit + 1, : limit + 1]  # Distinct values to leave out.
    rows_low, rows_high = starts[n_low], starts[-1] - starts[-1 - n_high]
    width, n_varied = halves[-1 - n_high] - halves[n_low], len(ascending) - counts.max() + 1
    valid = (n_low + n_high < n_distinct / 2) & (rows_low + rows_high <= _MAX_OUTLYING * starts[-1])
    for n, rows, inner in (n_low, rows_low, gaps), (n_high, rows_high, gaps[::-1]):
        fraction = np.minimum(n / n_distinct, rows / n_varied)
        valid &= (n == 0) | (inner[n - 1] / (_MIN_GAP * 10 ** (fraction / _TENFOLD)) > width)
    first, last = divmod(int(np.where(valid, n_low + n_high, 0).argmax()), limit + 1)
    return distinct[first], distinct[-1 - last]
