"""Bins for the exact split search: one for each distinct value of a feature in a node."""

import numpy as np

from weald.runtime.arrays import U32, I64x2
from weald.runtime.compiling import helper, inlined

_MAX_COMPARED = 96  # With more rows, a radix sort beats comparing all pairs.
_MAX_DIGIT_BITS = 11
_NO_RANK = 2**32 - 1


@inlined
def rank_range(ranks: U32) -> tuple[int, int, bool]:
    """Return the least and greatest rank that is not missing, and whether any is missing."""
    least, low, high = np.uint32(_NO_RANK), np.uint32(_NO_RANK), np.uint32(0)
    for i in range(len(ranks)):
        least, high = min(least, ranks[i]), max(high, ranks[i])
        low = min(low, np.uint32(ranks[i] - 1))  # A missing rank wraps round to the top.
    return np.int64(low) + 1, np.int64(high), least == 0  # type: ignore[return-value]


@helper
def exact_bins(bins: U32, ranks: U32, low: int, high: int, first: int, scratch: I64x2) -> int:
    """Give each rank its own bin, in order, and return the number of bins. Some may be empty.

    `first` is 1 if any rank is missing: those rows' bins are left undefined, and bin 0 free.
    """
    n = len(ranks)
    if high - low < 2 * n + 8:
        for i in range(n):
            bins[i] = ranks[i] - low + first
        return high - low + 1 + first
    if n > _MAX_COMPARED:
        return _radix_sort(bins, ranks, low - 1, high, scratch)
    for i in range(n):  # Quadratic, but in vectors and without branches.
        bins[i] = 0
    for j in range(n):
        other = ranks[j]
        for i in range(n):
            bins[i] += other < ranks[i]
    return n


@helper
def _radix_sort(bins: U32, ranks: U32, floor: int, high: int, scratch: I64x2) -> int:
    """Number the distinct ranks by sorting `rank << 32 | row`, and return how many there are.

    A digit has about as many values as there are rows, so that its counts are cheap to clear.
    """
    n, n_bits, max_bits = len(ranks), 1, 1
    while (high - floor) >> n_bits:
        n_bits += 1
    while n >> max_bits and max_bits < _MAX_DIGIT_BITS:
        max_bits += 1
    n_passes = (n_bits + max_bits - 1) // max_bits
    bits = (n_bits + n_passes - 1) // n_passes
    source, target, starts, mask = scratch[0], scratch[1], scratch[2], (1 << bits) - 1
    for i in range(n):
        source[i] = max(int(ranks[i]) - floor, 0) << 32 | i
    for shift in range(32, 32 + n_bits, bits):
        for digit in range(mask + 1):
            starts[digit] = 0
        for i in range(n):
            starts[np.uint64(source[i] >> shift & mask)] += 1
        total = 0
        for digit in range(mask + 1):
            starts[digit], total = total, total + starts[digit]
        for i in range(n):
            bucket = np.uint64(source[i] >> shift & mask)
            target[np.uint64(starts[bucket])] = source[i]
            starts[bucket] += 1
        source, target = target, source
    last, previous = -1, -1
    for i in range(n):
        last, previous = last + (source[i] >> 32 != previous), source[i] >> 32
        bins[np.uint32(source[i])] = last
    return last + 1
