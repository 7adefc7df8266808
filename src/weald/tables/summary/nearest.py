"""The nearest of a few centres to each of many points."""

import numpy as np

from weald.runtime.arrays import F64, I64, F64x2
from weald.runtime.compiling import kernel
from weald.runtime.intrinsics import bits_of

MAX_CENTRES = 1024


def nearest(points: F64x2, centres: F64x2, passed_over: I64 | None = None) -> tuple[I64, F64]:
    """Return each point's nearest centre, other than `passed_over`, and its squared distance."""
    found, squares = np.empty(len(points), np.int64), np.empty(len(points))
    found[:] = -1 if passed_over is None else passed_over
    _search(points, np.ascontiguousarray(centres.T), np.empty(len(centres)), found, squares)
    return found, squares


@kernel
def _search(points: F64x2, by_axis: F64x2, sums: F64, found: I64, squares: F64) -> None:
    """The least sum and its position are found at once, with the position in the low bits."""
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
