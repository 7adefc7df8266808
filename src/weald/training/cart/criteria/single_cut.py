"""The gain of one drawn cut, by squared error: what `criteria` finds, without making cells.

Extra trees spend their time on this case, mostly in small nodes, where every loop counts.
"""

import numpy as np

from weald.runtime.arrays import F64, U32, Record
from weald.runtime.compiling import inlined
from weald.runtime.intrinsics import add_in_any_order
from weald.training.cart.state import FORBIDDEN, Rules, Workspace


@inlined
def score_one_cut(
    node: Record, n_runs: int, boundary: int, classifies: bool, rules: Rules, work: Workspace
) -> float:
    """Ranks up to the boundary go left. None may be missing, and the sample not condensed."""
    sample, totals, run_left = work.sample, work.summary.run_amounts, work.scan.weight
    left, n_left, last = 0.0, 0, np.uint32(boundary)
    for run in range(n_runs):
        start, stop = np.uint64(sample.run_start[run]), np.uint64(sample.run_start[run + 1])
        count = np.uint32(0)
        for i in range(start, stop):
            count = np.uint32(count + (sample.rank[i] <= last))
        weight = float(count)
        if rules.weighted:
            weight = _sum_left(sample.weight[start:stop], sample.rank[start:], last)
        run_left[run], left, n_left = weight, left + weight, n_left + int(count)
    right, n, squares = node.weight - left, sample.run_start[n_runs], 0.0
    for column in range(len(totals)):
        for run in range(n_runs):
            amount = run_left[run]
            if not classifies:
                amount = _sum_left(sample.amounts[column, :n], sample.rank, last)
            squares += (amount - totals[column, run] / node.weight * left) ** 2
    heavy = min(left, right) >= max(rules.min_weight, 1e-300)
    allowed = heavy & (min(n_left, n - n_left) >= rules.min_rows)
    return float(squares * node.weight / (left * right)) if allowed else FORBIDDEN


@inlined
def _sum_left(terms: F64, ranks: U32, last: np.uint32) -> float:
    total = 0.0
    for i in range(len(terms)):
        total = add_in_any_order(total, terms[i] * (ranks[i] <= last))
    return total
