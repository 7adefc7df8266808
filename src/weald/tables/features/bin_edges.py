"""Find quantile bin edges for a feature, and assign values to their bins."""

import numpy as np

from weald.runtime.arrays import F64, I64, Array, Const, F64x2, U8x2
from weald.runtime.compiling import kernel
from weald.runtime.intrinsics import count_below

MAX_BINS = 255
"""Bins for values. With bin 0, for missing values, a bin number fills one byte."""

MISSING_BIN = 0

BIN_SCRATCH = 16 * 17
"""The size of the scratch space of `assign_bins`: 16 groups of 16 edges, and each group's last."""

_BLOCK_ROWS = 512  # Their values stay in a near cache while one feature after another is read.


def find_edges(values: Array, counts: Array, n_bins: int) -> F64:
    """Return the upper edges of at most `n_bins` bins for sorted, distinct values.

    Bins hold about equal counts, but a value that fills two gets one to itself, and the rest
    divide the remaining bins. The last edge is infinite.
    """
    cuts = np.arange(len(values) - 1)
    if len(values) > n_bins:
        mass = counts
        for _ in range(6):
            mass = np.minimum(counts, 2 * mass.sum() / n_bins)
        bin_of_value = ((np.cumsum(mass) - mass / 2) * (n_bins / mass.sum())).astype(np.int64)
        cuts = np.flatnonzero(np.diff(bin_of_value))
    below, above = values[cuts], values[cuts + 1]
    with np.errstate(invalid="ignore"):
        middle = below / 2 + above / 2
    # Between adjacent floats, or next to infinity, there is no midpoint.
    return np.append(np.where((below <= middle) & (middle < above), middle, below), np.inf)


@kernel
def assign_bins(
    block: Const[F64x2],
    features: I64,
    first_bin: I64,
    upper: F64,
    bins: U8x2,
    offset: int,
    scratch: F64,
) -> None:
    """Write the bins of `block[:, features]` to `bins[:, offset:]`.

    Feature k's bins have the edges `upper[first_bin[k]:first_bin[k + 1]]`; the missing bin's
    is not read. A value is compared with 16 edges at once, to find its group and then its place.
    """
    for start in range(0, len(block), _BLOCK_ROWS):
        rows = block[start : start + _BLOCK_ROWS]
        for k in range(len(features)):
            feature, out = np.uint64(features[k]), bins[k, offset + start :]
            edges = upper[first_bin[k] + 1 : first_bin[k + 1]]
            for j in range(256):
                scratch[j] = edges[j] if j < len(edges) else np.inf
            for j in range(16):
                scratch[256 + j] = scratch[16 * j + 15]
            for i in range(len(rows)):
                x = rows[i, feature]
                first = count_below(scratch, 256, x) << 4 if len(edges) > 16 else 0
                out[i] = first + count_below(scratch, first, x) + (x == x)
