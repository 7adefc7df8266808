"""A node by itself: its rows gathered, its value and its impurity."""

import math

import numpy as np

from weald.runtime.arrays import F64, U32, Record
from weald.runtime.compiling import inlined
from weald.runtime.intrinsics import add_in_any_order
from weald.training.cart.binning.gathering import gallop
from weald.training.cart.criteria.absolute_error import find_median
from weald.training.cart.state import ABSOLUTE, SQUARED, Rules, Targets, Workspace


@inlined
def summarise(
    node: Record,
    value: F64,
    rows: U32,
    weights: F64,
    targets: Targets,
    rules: Rules,
    work: Workspace,
) -> int:
    """Fill in the node, its value, and the workspace's sample and summary. Return how many runs."""
    sample, summary = work.sample, work.summary
    criterion, weighted = rules.criterion, rules.weighted
    for i in range(len(rows) if weighted else 0):
        sample.weight[i] = weights[rows[i]]
    n_runs, start, label = 0, 0, 0
    node.weight = node.impurity = 0.0
    while start < len(rows):
        while rows[start] >= targets.class_stop[label]:
            label += 1
        stop = gallop(rows, start, targets.class_stop[label])
        total = _sum(sample.weight[start:stop]) if weighted else float(stop - start)
        sample.run_start[n_runs], summary.run_class[n_runs] = start, label
        summary.run_weight[n_runs] = summary.run_amounts[0, n_runs] = total
        node.weight += total
        n_runs, start = n_runs + 1, stop
    sample.run_start[n_runs] = len(rows)
    if len(targets.values):
        for column in range(len(value)):
            value[column] = _summarise_values(node, column, rows, targets, criterion, work)
        return n_runs
    for k in range(len(value)):
        value[k] = 0.0
    for run in range(n_runs):
        share = summary.run_weight[run] / node.weight
        value[summary.run_class[run]] = share
        error = 1 - share if criterion == SQUARED else -math.log(share)
        node.impurity += summary.run_weight[run] * error
    return n_runs


@inlined
def _summarise_values(
    node: Record, column: int, rows: U32, targets: Targets, criterion: int, work: Workspace
) -> float:
    """Add one output's impurity to the node's, and return its value.

    Sums are taken about one of the values, so that equal ones give that very value and no impurity.
    """
    n, weight, y = len(rows), work.sample.weight, work.sample.amounts[column]
    values, total, impurity = targets.values[column], 0.0, 0.0
    for i in range(n):
        y[i] = values[rows[i]]
    for i in range(n):
        total = add_in_any_order(total, weight[i] * (y[i] - y[0]))
    value: float = y[0] + total / node.weight
    if criterion == ABSOLUTE:
        value = find_median(column, rows, y, targets.ranks[column], node.weight, work)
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
        impurity -= total * total / node.weight
    work.summary.centre[column], work.summary.run_amounts[column, 0] = centre, total
    node.impurity += max(impurity, 0.0)
    return value


@inlined
def _sum(terms: F64) -> float:
    total = 0.0
    for i in range(np.uint64(len(terms))):
        total = add_in_any_order(total, terms[i])
    return total
