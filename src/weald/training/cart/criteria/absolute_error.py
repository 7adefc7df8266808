"""The absolute error: weighted medians of a node, and of each side of every cut, in n log n."""

import numpy as np

from weald.runtime.arrays import F64, U32, F64x2
from weald.runtime.compiling import helper, inlined
from weald.training.cart.binning.exact import exact_cells, rank_range
from weald.training.cart.state import Workspace


@helper
def find_median(
    column: int, rows: U32, y: F64, ranks: U32, weight: float, work: Workspace
) -> float:
    """Return the median; where a range of values ties, its middle. Record the rows' places."""
    n, places, values = len(rows), work.summary.places[column], work.summary.place_value[column]
    mine, mass = work.sample.rank[:n], work.sums[0]
    for i in range(n):
        mine[i] = ranks[rows[i]]
    low, high, _ = rank_range(mine)
    n_places = exact_cells(places, mine, low, high, 0, work.keys)
    for place in range(n_places):
        mass[place] = 0.0
    for i in range(n):
        mass[places[i]] += work.sample.weight[i]
        values[places[i]] = y[i]
    below, lower, upper = 0.0, -1, 0
    for place in range(n_places):
        if mass[place] and below <= weight * (0.5 + 1e-13):
            below, upper = below + mass[place], place
            lower = place if lower < 0 and below >= weight * (0.5 - 1e-13) else lower
    median: float = values[lower] / 2 + values[upper] / 2
    for place in range(n_places):
        values[place] = values[place] - median if mass[place] else 0.0
    return median


@helper
def add_median_gains(n: int, n_cells: int, work: Workspace) -> None:
    """Add each cut's fall in absolute error to the gains, and set the sides' values.

    The cells are taken from the left, then from the right. Their rows go into a Fenwick tree over
    the places of their values, which has the median and the sums below it in log n steps.
    """
    scan, summary = work.scan, work.summary
    weights, head = work.sample.weight, work.keys[0]
    following = work.keys[1]
    for c in range(n_cells):
        head[c] = -1
    for i in range(n):
        head[scan.cell[i]], following[i] = i, head[scan.cell[i]]
    for column in range(len(summary.places)):
        places, values, size, whole = summary.places[column], summary.place_value[column], 0, 0.0
        for i in range(n):
            size, whole = max(size, places[i] + 1), whole + weights[i] * abs(values[places[i]])
        for backward in range(2):
            medians = scan.right_value if backward else scan.left_value
            for place in range(size + 1):
                work.sums[0, place] = work.sums[1, place] = 0.0
            weight, amount, median, error = 0.0, 0.0, 0.0, 0.0
            for step in range(n_cells - 1):
                cut = n_cells - 2 - step if backward else step
                i = head[cut + backward]
                while i >= 0:
                    w, x = weights[i], values[places[i]]
                    _insert(work.sums, size, places[i], w, w * x)
                    weight, amount, i = weight + w, amount + w * x, following[i]
                if head[cut + backward] >= 0:
                    place, weight_below, amount_below = _descend(work.sums, size, weight / 2)
                    median = values[place]
                    error = amount - 2 * amount_below + median * (2 * weight_below - weight)
                scan.gains[cut] += backward * whole - error
                medians[cut] = summary.centre[column] + median


@inlined
def _insert(tree: F64x2, size: int, place: int, weight: float, amount: float) -> None:
    node = np.int64(place) + 1
    while node <= size:
        tree[0, np.uint64(node)] += weight
        tree[1, np.uint64(node)] += amount
        node += node & -node


@inlined
def _descend(tree: F64x2, size: int, half: float) -> tuple[int, float, float]:
    """Return the first place at which the weight reaches `half`, and the sums before it."""
    place, weight, amount, step = 0, 0.0, 0.0, 1
    while 2 * step < size:
        step *= 2
    while step:
        node = np.uint64(min(place + step, size))
        taken = (place + step < size) & (weight + tree[0, node] < half)
        place, step = place + step * taken, step >> 1
        weight, amount = weight + tree[0, node] * taken, amount + tree[1, node] * taken
    return place, weight, amount
