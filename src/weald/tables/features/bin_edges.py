"""Find quantile bin edges for a feature, and assign values to their bins."""

import numpy as np

from weald.runtime.arrays import F64, I64, U32, Array, Const, F64x2, U8x2
from weald.runtime.compiling import kernel

MAX_BINS = 255
"""Bins for values. With bin 0, for missing values, a bin number fills one byte."""

MISSING_BIN = 0

BIN_BLOCK = 256
"""Rows that `assign_bins` searches in step: their values stay in the nearest cache."""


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
    found: U32,
    values: F64,
) -> None:
    """Write the bins of `block[:, features]` to `bins[:, offset:]`.

    Feature k's bins have the edges `upper[first_bin[k]:first_bin[k + 1]]`; the missing bin's
    is not read. `found` and `values` are scratch space of BIN_BLOCK elements. The binary search
    has no branches, and takes each step for many rows, whose loads can then overlap.
    """
    for start in range(0, len(block), BIN_BLOCK):
        rows = block[start : start + BIN_BLOCK]
        for k in range(len(features)):
            feature = np.uint32(features[k])
            edges = upper[first_bin[k] : first_bin[k + 1]]
            for i in range(len(rows)):
                values[i] = rows[i, feature]
                found[i] = 0
            candidates = len(edges) - 1
            while candidates > 1:
                half = np.uint32(candidates >> 1)
                for i in range(len(rows)):
                    found[i] += half * (edges[found[i] + half] < values[i])
                candidates -= candidates >> 1
            out = bins[k, offset + start :]
            for i in range(len(rows)):
                out[i] = MISSING_BIN if np.isnan(values[i]) else found[i] + 1
