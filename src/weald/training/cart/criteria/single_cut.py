"""The fast path of extra trees: the squared-error or Gini gain of one threshold, without bins.

The result is that of `gains.score_cuts`. Extra trees spend their time on this case, mostly in
small nodes, where every loop counts.
"""

import numpy as np

from weald.runtime.arrays import F64, U32, Record
from weald.runtime.compiling import inlined
from weald.runtime.intrinsics import add_in_any_order
from weald.training.cart.state import FORBIDDEN, Params, Workspace


@inlined
def score_single_cut(
    node: Record, n_runs: int, boundary: int, classifies: bool, params: Params, work: Workspace
) -> float:
    """Return the gain of sending the ranks up to the boundary left, or FORBIDDEN.

    The ranks are those in `work.samples`, and none may be missing.
    """
    samples, totals, run_left = work.samples, work.stats.run_sum, work.hist.left_weight
    left, n_left, last = 0.0, 0, np.uint32(boundary)
    for run in range(n_runs):
        start, stop = np.uint64(samples.run_start[run]), np.uint64(samples.run_start[run + 1])
        count = np.uint32(0)
        for i in range(start, stop):
            count = np.uint32(count + (samples.rank[i] <= last))
        weight = float(count)
        if params.weighted:
            weight = _sum_left(samples.weight[start:stop], samples.rank[start:], last)
        run_left[run], left, n_left = weight, left + weight, n_left + int(count)
    right, n, squares = node.weight - left, samples.run_start[n_runs], 0.0
    for output in range(len(totals)):
        for run in range(n_runs):
            left_sum = run_left[run]
            if not classifies:
                left_sum = _sum_left(samples.weighted_y[output, :n], samples.rank, last)
            squares += (left_sum - totals[output, run] / node.weight * left) ** 2
    heavy_enough = min(left, right) >= max(params.min_weight_leaf, 1e-300)
    allowed = heavy_enough & (min(n_left, n - n_left) >= params.min_samples_leaf)
    return float(squares * node.weight / (left * right)) if allowed else FORBIDDEN


@inlined
def _sum_left(terms: F64, ranks: U32, last: np.uint32) -> float:
    total = 0.0
    for i in range(len(terms)):
        total = add_in_any_order(total, terms[i] * (ranks[i] <= last))
    return total
