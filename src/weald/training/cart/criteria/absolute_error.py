"""The absolute-error criterion: weighted medians of a node, and of both sides of every cut."""

import numpy as np

from weald.runtime.arrays import F64, U32, F64x2
from weald.runtime.compiling import helper, inlined
from weald.training.cart.binning.exact import exact_bins, rank_range
from weald.training.cart.state import Workspace


@helper
def find_median(k: int, rows: U32, y: F64, ranks: U32, weight: float, work: Workspace) -> float:
    """Return the weighted median of output k; where a range of values ties, its middle.

    `y` holds the targets of the node's rows, and `ranks` the ranks of all rows' targets. This also
    fills in `y_rank` and `y_sorted` of `work.stats`, for `add_median_gains`.
    """
    n, y_rank, y_sorted = len(rows), work.stats.y_rank[k], work.stats.y_sorted[k]
    gathered, mass = work.samples.rank[:n], work.median_sums[0]
    weights = work.samples.observed[k] if len(work.samples.observed) else work.samples.weight
    for i in range(n):
        gathered[i] = ranks[rows[i]]
    low, high, _ = rank_range(gathered)
    n_ranks = exact_bins(y_rank, gathered, low, high, 0, work.scratch)
    for rank in range(n_ranks):
        mass[rank] = 0.0
    for i in range(n):
        mass[y_rank[i]] += weights[i]
        y_sorted[y_rank[i]] = y[i]
    below, lower, upper = 0.0, -1, 0
    for rank in range(n_ranks):
        if mass[rank] and below <= weight * (0.5 + 1e-13):
            below, upper = below + mass[rank], rank
            lower = rank if lower < 0 and below >= weight * (0.5 - 1e-13) else lower
    median: float = y_sorted[lower] / 2 + y_sorted[upper] / 2
    for rank in range(n_ranks):
        y_sorted[rank] = y_sorted[rank] - median if mass[rank] else 0.0
    return median


@helper
def add_median_gains(n: int, n_bins: int, work: Workspace) -> None:
    """Add each cut's decrease in absolute error to its gain, and set the medians of its sides.

    The bins, as linked lists of rows, are taken from the left and then from the right. Their rows
    go into a Fenwick tree over the ranks of the targets, which gives the median and the sums below
    it in log n steps.
    """
    hist, stats, fenwick = work.hist, work.stats, work.median_sums
    head, following = work.scratch[0], work.scratch[1]
    for b in range(n_bins):
        head[b] = -1
    for i in range(n):
        head[hist.bins[i]], following[i] = i, head[hist.bins[i]]
    for k in range(len(stats.y_rank)):
        if len(stats.observed_weight) and not stats.observed_weight[k]:
            continue
        weights = work.samples.observed[k] if len(work.samples.observed) else work.samples.weight
        y_rank, y_sorted, size, whole = stats.y_rank[k], stats.y_sorted[k], 0, 0.0
        for i in range(n):
            size, whole = max(size, y_rank[i] + 1), whole + weights[i] * abs(y_sorted[y_rank[i]])
        for backward in range(2):
            medians = hist.right_value if backward else hist.left_value
            for rank in range(size + 1):
                fenwick[0, rank] = fenwick[1, rank] = 0.0
            weight, total, median, error = 0.0, 0.0, 0.0, 0.0
            for step in range(n_bins - 1):
                cut = n_bins - 2 - step if backward else step
                i = head[cut + backward]
                while i >= 0:
                    w, y = weights[i], y_sorted[y_rank[i]]
                    _fenwick_add(fenwick, size, y_rank[i], w, w * y)
                    weight, total, i = weight + w, total + w * y, following[i]
                if head[cut + backward] >= 0:
                    rank, weight_below, total_below = _fenwick_search(fenwick, size, weight / 2)
                    median = y_sorted[rank]
                    error = total - 2 * total_below + median * (2 * weight_below - weight)
                hist.gains[cut] += backward * whole - error
                medians[cut] = stats.centre[k] + median


@inlined
def _fenwick_add(tree: F64x2, size: int, rank: int, weight: float, weighted_y: float) -> None:
    node = np.int64(rank) + 1
    while node <= size:
        tree[0, np.uint64(node)] += weight
        tree[1, np.uint64(node)] += weighted_y
        node += node & -node


@inlined
def _fenwick_search(tree: F64x2, size: int, half: float) -> tuple[int, float, float]:
    """Return the first rank at which the weight reaches `half`, and the two sums before it."""
    rank, weight, total, step = 0, 0.0, 0.0, 1
    while 2 * step < size:
        step *= 2
    while step:
        node = np.uint64(min(rank + step, size))
        taken = (rank + step < size) & (weight + tree[0, node] < half)
        rank, step = rank + step * taken, step >> 1
        weight, total = weight + tree[0, node] * taken, total + tree[1, node] * taken
    return rank, weight, total
