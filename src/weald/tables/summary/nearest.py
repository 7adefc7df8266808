"""Find the nearest of a few centres for each of many points, by brute force."""

import numpy as np

from weald.runtime.arrays import F64, I64, F64x2
from weald.runtime.compiling import kernel
from weald.runtime.intrinsics import bits_of

MAX_CENTRES = 1024


def nearest(points: F64x2, centres: F64x2, excluded: I64 | None = None) -> tuple[I64, F64]:
    """Return each point's nearest centre, other than `excluded`, and its squared distance."""
    found, squares = np.empty(len(points), np.int64), np.empty(len(points))
    found[:] = -1 if excluded is None else excluded
    _search(points, np.ascontiguousarray(centres.T), np.empty(len(centres)), found, squares)
    return found, squares


@kernel
def _search(points: F64x2, by_axis: F64x2, sums: F64, found: I64, squares: F64) -> None:
    """Write each point's nearest centre to `found`, and its squared distance to `squares`.

    `points` is (n, d), `by_axis` holds the centres as (d, k), and `sums` is scratch space for k
    distances. On entry `found` has the centre to exclude, or -1. A centre's index replaces the low
    bits of its distance, so that one integer minimum finds both.
    """
    for i in range(len(points)):
        for k in range(len(sums)):
            sums[k] = np.inf if k == found[i] else 0.0
        for j in range(len(by_axis)):
            x = points[i, j]
            for k in range(len(sums)):
                sums[k] += (x - by_axis[j, k]) * (x - by_axis[j, k])
        least = 2**63 - 1
        for k in range(len(sums)):
            least = min(least, bits_of(sums[k]) & -MAX_CENTRES | k)
        found[i] = least % MAX_CENTRES
        squares[i] = sums[found[i]]
