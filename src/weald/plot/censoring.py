"""The markers by which plots show censored values."""

from collections.abc import Iterator

import numpy as np

from weald.runtime.arrays import F64, Array


def censored_markers(low: F64, high: F64) -> Iterator[tuple[str, str, Array]]:
    """Yield the name, the marker and a mask of the rows, for each kind of censoring that occurs."""
    has_low, has_high = np.isfinite(low), np.isfinite(high)
    kinds = (
        ("at least", "^", has_low & ~has_high),
        ("at most", "v", has_high & ~has_low),
        ("middle of a range", "d", has_low & has_high & (low < high)),
    )
    return (kind for kind in kinds if kind[2].any())
