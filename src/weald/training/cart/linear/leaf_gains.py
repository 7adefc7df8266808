"""The split criterion of a tree with linear leaves: a cut's gain if each side gets a regression.

Two regressions for every cut would be too slow. So a few evenly spaced cuts are tried, and then
ever closer ones about the best. As in M5, a side's error counts (n + v) / (n - v) times, for its n
rows and v parameters. So a cut can gain less than nothing, and a tree stops by itself.
"""

import math

import numpy as np

from weald.runtime.arrays import I64, U32, I64x2, Record
from weald.runtime.compiling import inlined, outlined
from weald.runtime.lanes import lanes
from weald.training.cart.linear import leaf_fit
from weald.training.cart.linear.leaf_fit import ALL_ROWS, LEFT_ROWS, SCRATCH
from weald.training.cart.linear.state import Leaves
from weald.training.cart.state import FORBIDDEN, Histogram, Params

_FIRST_CUTS = 8
_MIN_RATIO = 0.6  # Of a gain to the best so far. A feature that falls short is not refined.
_RIDGE = 1.0  # In rows.


@outlined
def score_linear_cuts(
    n: int, n_bins: int, leaves: Leaves, params: Params, hist: Histogram, ints: I64x2, rival: float
) -> None:
    """Set the gains of the cuts that are tried, and forbid the rest.

    The search ends early if it is far behind `rival`, the best gain of the node's other features.
    `ints` (3, n_rows or more) is scratch space.
    """
    order, stops, cuts = ints[0], ints[1], ints[2]
    n_cuts = _sort_by_bin(order, stops, cuts, hist.bins[:n], n_bins, params.min_samples_leaf)
    for cut in range(n_bins):  # The weights are read only to tell which bins are empty.
        hist.gains[cut], hist.left_weight[cut] = FORBIDDEN, stops[cut]
    total, left, size = leaves.grams[ALL_ROWS], leaves.grams[LEFT_ROWS], 1 + len(leaves.regressors)
    leaf_fit.clear_gram(left)
    unsplit, impurity = _side_error(leaves, n, False), 0.0
    for k in range(size, len(total)):
        impurity += total[k, k]
    if not (n_cuts and 0 < unsplit < math.inf):
        return
    stride = -(-n_cuts // _FIRST_CUTS)
    first, stop, step, n_left, best, least = stride // 2, n_cuts, stride, 0, 0, math.inf
    while True:
        for c in range(first, stop, step):
            if not 0 <= c < n_cuts:
                continue
            wanted = stops[cuts[c]]
            for r in range(min(n_left, wanted), max(n_left, wanted)):
                leaf_fit.add_row(left, leaves.design, order[r], 1.0 if wanted > n_left else -1.0)
            n_left = wanted
            if min(left[0, 0], total[0, 0] - left[0, 0]) < max(params.min_weight_leaf, 1e-300):
                continue
            error = _side_error(leaves, n_left, True) + _side_error(leaves, n - n_left, False)
            if error < unsplit:
                hist.gains[cuts[c]] = impurity * (1 - error / unsplit)
            if error < least:
                best, least = c, error
        if stride == 1 or (rival > 0 and impurity * (1 - least / unsplit) < _MIN_RATIO * rival):
            return
        stride = (stride + 1) // 2
        first, stop, step = best - stride, best + stride + 1, 2 * stride


@inlined
def chance_gain(node: Record, leaves: Leaves, n_columns: int) -> float:
    """Return what the best cut of so many columns gains from noise, or 0 if the tree ignores it."""
    n = node.stop - node.start
    return float(node.impurity * min(2 * math.log(n * n_columns) / n, 0.9) * leaves.rejects_chance)


@outlined
def _side_error(leaves: Leaves, n: int, is_left: bool) -> float:
    """Return M5's adjusted error of a ridge regression on the n rows of one side of the cut."""
    total, left, system = leaves.grams[ALL_ROWS], leaves.grams[LEFT_ROWS], leaves.grams[SCRATCH]
    if is_left:
        leaf_fit.copy_gram(system, left)
    else:
        for a in range(np.uint64(len(total))):
            lanes(system)[a] = lanes(total)[a] - lanes(left)[a]
    error, n_params = leaf_fit.ridge_error(leaves, _RIDGE / n)
    return error * (n + n_params) / (n - n_params) if n - n_params >= 0.5 else math.inf


@inlined
def _sort_by_bin(order: I64, stops: I64, cuts: I64, bins: U32, n_bins: int, min_rows: int) -> int:
    """Counting-sort the rows into `order`, and write where each bin `stops`.

    List the distinct `cuts` that leave `min_rows` on both sides, and return how many there are.
    """
    for b in range(n_bins):
        stops[b] = 0
    for r in range(len(bins)):
        stops[bins[r]] += 1
    n_before = n_cuts = 0
    for b in range(n_bins):
        n_here, stops[b], cuts[n_cuts] = stops[b], n_before, b
        n_before += n_here
        n_cuts += n_here > 0 and min_rows <= n_before <= len(bins) - min_rows
    for r in range(len(bins)):
        order[stops[bins[r]]] = r
        stops[bins[r]] += 1
    return n_cuts
