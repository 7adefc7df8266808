"""The gain of a cut between cells, if each side gets a plane of its own.

Two regressions for every cut would be too dear. So a few evenly spaced cuts are tried, and then
ever closer ones about the best. As in M5, a side's error counts (n + v) / (n - v) times, for its n
rows and v parameters. So a cut can gain less than nothing, and a tree stops by itself.
"""

import math

import numpy as np

from weald.runtime.arrays import I64, U32, I64x2, Record
from weald.runtime.compiling import inlined, outlined
from weald.runtime.lanes import lanes
from weald.training.cart.linear.leaf_fit import (
    ALL,
    SCRATCH,
    SOME,
    add_row,
    clear_gram,
    copy_gram,
    fit_error,
)
from weald.training.cart.linear.state import Planes
from weald.training.cart.state import FORBIDDEN, Rules, Scan

_FIRST_CUTS = 8
_HOPE = 0.6
_RIDGE = 1.0  # In rows.


@outlined
def score_planes(
    n: int, n_cells: int, planes: Planes, rules: Rules, scan: Scan, keys: I64x2, rival: float
) -> None:
    """Set the gains of the cuts that are tried, and forbid the rest.

    The search ends early if it is far behind the gain of a `rival`.
    """
    order, stops, cuts = keys[0], keys[1], keys[2]
    n_cuts = _sort_by_cell(order, stops, cuts, scan.cell[:n], n_cells, rules.min_rows)
    for cut in range(n_cells):  # The weights are read only to tell which cells are empty.
        scan.gains[cut], scan.weight[cut] = FORBIDDEN, stops[cut]
    total, left, size = planes.grams[ALL], planes.grams[SOME], 1 + len(planes.regressors)
    clear_gram(left)
    whole, impurity = _side_error(planes, n, False), 0.0
    for k in range(size, len(total)):
        impurity += total[k, k]
    if not (n_cuts and 0 < whole < math.inf):
        return
    stride = -(-n_cuts // _FIRST_CUTS)
    first, stop, step, n_left, best, least = stride // 2, n_cuts, stride, 0, 0, math.inf
    while True:
        for place in range(first, stop, step):
            if not 0 <= place < n_cuts:
                continue
            wanted = stops[cuts[place]]
            for r in range(min(n_left, wanted), max(n_left, wanted)):
                add_row(left, planes.design, order[r], 1.0 if wanted > n_left else -1.0)
            n_left = wanted
            if min(left[0, 0], total[0, 0] - left[0, 0]) < max(rules.min_weight, 1e-300):
                continue
            error = _side_error(planes, n_left, True) + _side_error(planes, n - n_left, False)
            if error < whole:
                scan.gains[cuts[place]] = impurity * (1 - error / whole)
            if error < least:
                best, least = place, error
        if stride == 1 or (rival > 0 and impurity * (1 - least / whole) < _HOPE * rival):
            return
        stride = (stride + 1) // 2
        first, stop, step = best - stride, best + stride + 1, 2 * stride


@inlined
def chance_gain(node: Record, planes: Planes, n_columns: int) -> float:
    """Return what the best of so many cuts gains from noise, if the tree is to heed that."""
    n = node.stop - node.start
    return float(node.impurity * min(2 * math.log(n * n_columns) / n, 0.9) * planes.is_wary)


@outlined
def _side_error(planes: Planes, n: int, is_left: bool) -> float:
    total, left, system = planes.grams[ALL], planes.grams[SOME], planes.grams[SCRATCH]
    if is_left:
        copy_gram(system, left)
    else:
        for a in range(np.uint64(len(total))):
            lanes(system)[a] = lanes(total)[a] - lanes(left)[a]
    error, used = fit_error(planes, _RIDGE / n)
    return error * (n + used) / (n - used) if n - used >= 0.5 else math.inf


@inlined
def _sort_by_cell(order: I64, stops: I64, cuts: I64, cell: U32, n_cells: int, min_rows: int) -> int:
    """Order the rows by counting, note where each cell `stops`, and list the distinct `cuts` that
    leave enough rows on both sides. Return how many those are."""
    for c in range(n_cells):
        stops[c] = 0
    for r in range(len(cell)):
        stops[cell[r]] += 1
    n_before = n_cuts = 0
    for c in range(n_cells):
        n_here, stops[c], cuts[n_cuts] = stops[c], n_before, c
        n_before += n_here
        n_cuts += n_here > 0 and min_rows <= n_before <= len(cell) - min_rows
    for r in range(len(cell)):
        order[stops[cell[r]]] = r
        stops[cell[r]] += 1
    return n_cuts
