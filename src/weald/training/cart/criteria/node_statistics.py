"""The kernel that computes a node's weight, value and impurity, before its split is searched."""

import math

import numpy as np

from weald.runtime.arrays import F64, U32, Record
from weald.runtime.compiling import inlined, outlined
from weald.runtime.intrinsics import add_in_any_order
from weald.training.cart.binning.gathering import galloping_search
from weald.training.cart.criteria.absolute_error import find_median
from weald.training.cart.state import ABSOLUTE, SQUARED, Params, Targets, Tree, Workspace


@inlined
def evaluate_node(i: int, tree: Tree, targets: Targets, params: Params, work: Workspace) -> int:
    """Set node i's weight, impurity and value, and fill in the workspace's `samples` and `stats`.

    Return the number of runs, which is that of the classes in the node, or 1 for a regressor.
    """
    node, value, samples, stats = tree.nodes[i], tree.values[i], work.samples, work.stats
    rows, criterion = tree.order[node.start : node.stop], params.criterion
    for r in range(len(rows) if params.weighted else 0):
        samples.weight[r] = tree.weights[rows[r]]
    n_runs, start, label = 0, 0, 0
    node.weight = node.impurity = 0.0
    while start < len(rows):
        while rows[start] >= targets.class_stop[label]:
            label += 1
        stop = galloping_search(rows, start, targets.class_stop[label])
        total = _sum(samples.weight[start:stop]) if params.weighted else float(stop - start)
        samples.run_start[n_runs], stats.run_class[n_runs] = start, label
        stats.run_weight[n_runs] = stats.run_sum[0, n_runs] = total
        node.weight += total
        n_runs, start = n_runs + 1, stop
    samples.run_start[n_runs] = len(rows)
    if len(targets.values):
        for output in range(len(value)):
            _evaluate_output(node, value, output, rows, targets, criterion, work)
        return n_runs
    for k in range(len(value)):
        value[k] = 0.0
    for run in range(n_runs):
        probability = value[stats.run_class[run]] = stats.run_weight[run] / node.weight
        error = 1 - probability if criterion == SQUARED else -math.log(probability)
        node.impurity += stats.run_weight[run] * error
    return n_runs


@inlined
def _evaluate_output(
    node: Record, out: F64, k: int, rows: U32, targets: Targets, criterion: int, work: Workspace
) -> None:
    """Add output k's impurity to the node's, and write its mean or median to `out`.

    If no row has the output, `out` keeps what the node inherited. Sums are taken about the first
    target, so that equal ones give that very value and no impurity.
    """
    n, weight, y = len(rows), work.samples.weight, work.samples.weighted_y[k]
    values, total_weight, total, impurity = targets.values[k], node.weight, 0.0, 0.0
    for i in range(n):
        y[i] = values[rows[i]]
    if len(work.samples.observed):
        weight = work.samples.observed[k]
        total_weight = _mask_gaps(y[:n], weight, work.samples.weight, work.stats.output_factor[k])
        work.stats.observed_weight[k], work.stats.run_sum[k, 0] = total_weight, 0.0
        if not total_weight:
            return
    for i in range(n):
        total = add_in_any_order(total, weight[i] * (y[i] - y[0]))
    value: float = y[0] + total / total_weight
    if criterion == ABSOLUTE:
        value = find_median(k, rows, y, targets.ranks[k], total_weight, work)
    centre = 0.0
    if criterion in (SQUARED, ABSOLUTE):
        centre = value
        for i in range(n):
            error = abs(y[i] - value)
            error *= error if criterion == SQUARED else 1.0
            impurity = add_in_any_order(impurity, weight[i] * error)
    else:
        for i in range(n):
            impurity += weight[i] * y[i] * math.log(y[i] / value) if y[i] > 0 < value else 0.0
    for i in range(n):
        y[i] = weight[i] * (y[i] - centre)
    total = _sum(y[:n])
    if criterion == SQUARED:  # Makes up for the rounding of the mean.
        impurity -= total * total / total_weight
    work.stats.centre[k], work.stats.run_sum[k, 0] = centre, total
    node.impurity += max(impurity, 0.0)
    out[k] = value


@outlined
def _mask_gaps(y: F64, observed: F64, weights: F64, factor: float) -> float:
    """Set `observed` to the weights times the factor, but 0 where y is NaN, and return its sum.

    Each NaN in `y` becomes one of its other values, or 0 if it has none, so that sums stay finite.
    """
    stand_in = total = 0.0
    for i in range(len(y)):
        is_known = y[i] == y[i]
        stand_in, observed[i] = y[i] if is_known else stand_in, weights[i] * factor * is_known
        total += observed[i]
    for i in range(len(y)):
        y[i] = y[i] if y[i] == y[i] else stand_in
    return total


@inlined
def _sum(terms: F64) -> float:
    total = 0.0
    for i in range(np.uint64(len(terms))):
        total = add_in_any_order(total, terms[i])
    return total
