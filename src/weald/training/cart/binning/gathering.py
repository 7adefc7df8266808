"""Kernels that copy one feature's ranks for a node's rows, from a dense table or a sparse one."""

from typing import NamedTuple

import numpy as np

from weald.runtime.arrays import F64, U32, I64x2
from weald.runtime.compiling import helper, inlined
from weald.training.cart.binning.exact import rank_range
from weald.training.cart.data.float_keys import are_far_apart
from weald.training.cart.state import NodeStats, Ranks, Samples, Workspace

_MAX_READ_BY_ROW = 4096  # So few rows stay in the cache, where their columns would not.


class RankRange(NamedTuple):
    """The least and the greatest rank, or key, of one feature in a node, without missing values."""

    low: int
    high: int
    any_missing: bool
    uses_keys: bool


@inlined
def load_feature(
    ranks: Ranks, feature: int, rows: U32, n_runs: int, compress: bool, work: Workspace
) -> RankRange:
    """Fill `work.samples.rank` or, if `compress`, all of `work.compressed`. Return the range.

    Keys take the place of ranks where the feature has them and they are fine enough in this node.
    """
    samples = work.compressed if compress else work.samples
    uses_keys, n = ranks.has_keys[feature], len(rows)
    if compress:
        n_found, zero = _find_entries(ranks, feature, rows, work.scratch), ranks.zero[feature]
        if not n_found:
            return RankRange(zero, zero, False, False)
        _compress_zeros(samples, work.samples, work.stats, n_runs, zero, work.scratch, n_found)
        n = samples.run_start[n_runs]
    while True:
        if not compress:
            gather(samples.rank, ranks, feature, rows, uses_keys, work.scratch)
        low, high, any_missing = rank_range(samples.rank[:n])
        constant = low >= high and not (any_missing or ranks.is_lossy[feature])
        if not uses_keys or constant or are_far_apart(low, high):
            return RankRange(low, high, any_missing, uses_keys)
        uses_keys = False


@inlined
def gather(out: U32, ranks: Ranks, feature: int, rows: U32, as_keys: bool, scratch: I64x2) -> None:
    """Write to `out` the rank, or the key, of each of the rows."""
    if not len(ranks.dense):
        for i in range(len(rows)):
            out[i] = ranks.zero[feature]
        for entry in range(_find_entries(ranks, feature, rows, scratch)):
            out[scratch[0, entry]] = scratch[1, entry]
    elif len(rows) <= _MAX_READ_BY_ROW and as_keys == ranks.has_keys[feature]:
        for i in range(len(rows)):
            out[i] = ranks.by_row[rows[i], np.uint64(feature)]
    else:
        column = ranks.keys[feature] if as_keys else ranks.dense[feature]
        for i in range(len(rows)):
            out[i] = column[rows[i]]


@helper
def _find_entries(ranks: Ranks, feature: int, rows: U32, found: I64x2) -> int:
    """Intersect a sparse feature's entries with the rows, and return how many are in both.

    Their indices in `rows` go to `found[0]`, and their ranks to `found[1]`.
    """
    first = ranks.entry_start[feature]
    entries = ranks.entry_row[first : ranks.entry_start[feature + 1]]
    i, entry, n_found = 0, 0, 0
    while i < len(rows) and entry < len(entries):
        if rows[i] < entries[entry]:
            i = galloping_search(rows, i, entries[entry])
        elif entries[entry] < rows[i]:
            entry = galloping_search(entries, entry, rows[i])
        else:
            found[0, n_found], found[1, n_found] = i, ranks.entry_rank[first + entry]
            i, entry, n_found = i + 1, entry + 1, n_found + 1
    return n_found


@inlined
def galloping_search(ascending: U32, start: int, wanted: int) -> int:
    """Return the first index after `start` that holds `wanted` or more, or else the length."""
    step, last = 1, len(ascending) - 1
    if ascending[np.uint64(last)] < wanted:
        return last + 1
    while start + step <= last and ascending[np.uint64(start + step)] < wanted:
        start, step = start + step, 2 * step
    while step > 1:
        step >>= 1
        start += step * (ascending[np.uint64(min(start + step, last))] < wanted)
    return min(start, last) + 1


@helper
def _compress_zeros(
    out: Samples, full: Samples, stats: NodeStats, n_runs: int, zero: int, found: I64x2, size: int
) -> None:
    """Copy the `size` rows that were `found`, and merge the rest of each run into one row.

    A split search then takes time for the stored entries alone, however many zeros there are.
    """
    entry, n = 0, 0
    for run in range(n_runs):
        first = out.run_start[run] = n
        while entry < size and found[0, entry] < full.run_start[run + 1]:
            out.rank[n], out.n_rows[n] = found[1, entry], 1.0
            out.weight[n] = full.weight[found[0, entry]]
            for k in range(len(out.weighted_y)):
                out.weighted_y[k, n] = full.weighted_y[k, found[0, entry]]
            for k in range(len(out.observed)):
                out.observed[k, n] = full.observed[k, found[0, entry]]
            entry, n = entry + 1, n + 1
        n_zeros = full.run_start[run + 1] - full.run_start[run] - (n - first)
        if n_zeros:
            out.rank[n], out.n_rows[n] = zero, n_zeros
            out.weight[n] = _subtract(stats.run_weight[run], out.weight[first:n])
            for k in range(len(out.weighted_y)):
                out.weighted_y[k, n] = _subtract(stats.run_sum[k, run], out.weighted_y[k, first:n])
            for k in range(len(out.observed)):
                out.observed[k, n] = _subtract(stats.observed_weight[k], out.observed[k, first:n])
            n += 1
    out.run_start[n_runs] = n


@inlined
def _subtract(total: float, terms: F64) -> float:
    for term in terms:
        total -= term
    return total
