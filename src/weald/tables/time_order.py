"""The span of a column of times, and whether another column only counts them."""

import numpy as np

from weald.runtime.arrays import F64

_STRAY = 0.01  # The fraction of rows that may be stray, at each end or out of order.


def usual_span(times: F64) -> tuple[float, float]:
    """Return bounds that hold all the times but a few stray ones, such as 1900 or 9999-12-31."""
    if not len(times := np.sort(times[np.isfinite(times)])):
        return np.nan, np.nan
    n_stray = int(np.ceil(_STRAY * len(times))) if len(times) >= 20 else 0
    first, last = times[n_stray], times[-1 - n_stray]
    margin = max(
        (last - first) / 4, 2 * np.diff(times[n_stray : len(times) - n_stray]).max(initial=0)
    )
    return first - margin, last + margin


def counts_time(times: F64, values: F64) -> bool:
    """Tell whether the values never fall as time passes, like a year or a row number."""
    known = ~np.isnan(times + values)
    ordered = values[known][np.lexsort([values[known], times[known]])]
    return bool((ordered < np.maximum.accumulate(ordered)).sum() <= _STRAY * len(ordered))
