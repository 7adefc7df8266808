"""Fetching a node's ranks in one feature, from a dense table or a sparse one."""

from typing import NamedTuple

import numpy as np

from weald.runtime.arrays import F64, U32, I64x2
from weald.runtime.compiling import helper, inlined
from weald.training.cart.binning.exact import rank_range
from weald.training.cart.data.float_keys import are_far_apart
from weald.training.cart.data.ranking import Ranks
from weald.training.cart.state import Sample, Summary, Workspace

_MOST_READ_BY_ROW = 4096  # So few rows stay in the cache, where their columns would not.


class Span(NamedTuple):
    """The least and greatest rank that is not missing; or key, if they are `rounded`."""

    low: int
    high: int
    any_missing: bool
    rounded: bool


@inlined
def fetch(
    sample: Sample,
    ranks: Ranks,
    feature: int,
    rows: U32,
    n_runs: int,
    condensing: bool,
    work: Workspace,
) -> Span:
    """Fill in `sample.rank`, with keys where they are fine enough. If `condensing`, fill it all."""
    rounded, n = ranks.is_rounded[feature], len(rows)
    if condensing:
        n_hits, zero = find_entries(ranks, feature, rows, work.keys), ranks.zero[feature]
        if not n_hits:
            return Span(zero, zero, False, False)
        condense(sample, work.sample, work.summary, n_runs, zero, work.keys, n_hits)
        n = sample.run_start[n_runs]
    while True:
        if not condensing:
            gather(sample.rank, ranks, feature, rows, rounded, work.keys)
        low, high, any_missing = rank_range(sample.rank[:n])
        constant = low >= high and not (any_missing or ranks.is_lossy[feature])
        if not rounded or constant or are_far_apart(low, high):
            return Span(low, high, any_missing, rounded)
        rounded = False


@inlined
def gather(out: U32, ranks: Ranks, feature: int, rows: U32, rounded: bool, keys: I64x2) -> None:
    if not len(ranks.dense):
        for i in range(len(rows)):
            out[i] = ranks.zero[feature]
        for hit in range(find_entries(ranks, feature, rows, keys)):
            out[keys[0, hit]] = keys[1, hit]
    elif len(rows) <= _MOST_READ_BY_ROW and rounded == ranks.is_rounded[feature]:
        for i in range(len(rows)):
            out[i] = ranks.by_row[rows[i], np.uint64(feature)]
    else:
        column = ranks.keys[feature] if rounded else ranks.dense[feature]
        for i in range(len(rows)):
            out[i] = column[rows[i]]


@helper
def find_entries(ranks: Ranks, feature: int, rows: U32, keys: I64x2) -> int:
    """Write the places in `rows` of a sparse feature's entries to `keys[0]`, and their ranks to
    `keys[1]`. Return how many there are."""
    first = ranks.entry_start[feature]
    entries = ranks.entry_row[first : ranks.entry_start[feature + 1]]
    place, entry, n_hits = 0, 0, 0
    while place < len(rows) and entry < len(entries):
        if rows[place] < entries[entry]:
            place = gallop(rows, place, entries[entry])
        elif entries[entry] < rows[place]:
            entry = gallop(entries, entry, rows[place])
        else:
            keys[0, n_hits], keys[1, n_hits] = place, ranks.entry_rank[first + entry]
            place, entry, n_hits = place + 1, entry + 1, n_hits + 1
    return n_hits


@inlined
def gallop(ascending: U32, start: int, wanted: int) -> int:
    """Return the first place after `start` that holds `wanted` or more, or else the length."""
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
def condense(
    out: Sample, sample: Sample, summary: Summary, n_runs: int, zero: int, keys: I64x2, n_hits: int
) -> None:
    """Copy the rows that `find_entries` found, and let one row stand for the rest of each run.

    A split search then takes time for the entries alone, however many zeros there are.
    """
    hit, n = 0, 0
    for run in range(n_runs):
        first = out.run_start[run] = n
        while hit < n_hits and keys[0, hit] < sample.run_start[run + 1]:
            out.rank[n], out.n_rows[n] = keys[1, hit], 1.0
            out.weight[n] = sample.weight[keys[0, hit]]
            for column in range(len(out.amounts)):
                out.amounts[column, n] = sample.amounts[column, keys[0, hit]]
            hit, n = hit + 1, n + 1
        n_zeros = sample.run_start[run + 1] - sample.run_start[run] - (n - first)
        if n_zeros:
            out.rank[n], out.n_rows[n] = zero, n_zeros
            out.weight[n] = _less(summary.run_weight[run], out.weight[first:n])
            for column in range(len(out.amounts)):
                total = summary.run_amounts[column, run]
                out.amounts[column, n] = _less(total, out.amounts[column, first:n])
            n += 1
    out.run_start[n_runs] = n


@inlined
def _less(total: float, terms: F64) -> float:
    for term in terms:
        total -= term
    return total
