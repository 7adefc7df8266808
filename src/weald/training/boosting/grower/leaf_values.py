"""The WEIGH stage: the leaves' sums at full precision, and the values that follow from them."""

import numpy as np

from weald.runtime.arrays import F32, I64x3
from weald.runtime.compiling import helper
from weald.runtime.intrinsics import prefetch
from weald.training.boosting.grower.partition import ROW_BLOCK, first_at_least
from weald.training.boosting.splits.gains import best_value
from weald.training.boosting.state import (
    HEAVIER,
    Gradients,
    Resolution,
    Rules,
    Tree,
    Workspace,
)


@helper
def weigh_share(
    t: int,
    work: Workspace,
    tree: Tree,
    gradients: Gradients,
    weights: F32,
    weight_unit: float,
    resolution: Resolution,
) -> None:
    """Sum g, h and weight by leaf over task t's share of the rows, a cache's worth at a time."""
    progress, sums, order = work.progress[0], work.leaf_sums[t], tree.order
    g_scale, h_scale = 1 / resolution.leaf_gradient_unit, 1 / resolution.leaf_hessian_unit
    weight_scale = 1 / weight_unit
    first, stop = t * len(weights) // progress.n_tasks, (t + 1) * len(weights) // progress.n_tasks
    for i in range(progress.n_nodes):
        sums[i, 0] = sums[i, 1] = sums[i, 2] = 0
    for low in range(first, stop, ROW_BLOCK):
        high = min(low + ROW_BLOCK, stop)
        for i in range(progress.n_nodes):
            node = tree.nodes[i]
            if not node.left:
                begin = first_at_least(order, node.start, node.stop, low)
                end = first_at_least(order, begin, node.stop, high)
                g, h, weight = 0, 0, 0
                for place in range(np.uint64(begin), np.uint64(end)):
                    row = order[place]
                    prefetch(gradients, row + ROW_BLOCK)
                    prefetch(weights, row + ROW_BLOCK)
                    g += int(gradients[row].g * g_scale)
                    h += int(gradients[row].h * h_scale)
                    weight += int(weights[row] * weight_scale)
                sums[i, 0] += g
                sums[i, 1] += h
                sums[i, 2] += weight


@helper
def complete(
    tree: Tree,
    n_nodes: int,
    shares: I64x3,
    weight_unit: float,
    resolution: Resolution,
    rules: Rules,
) -> None:
    """Set every node's weight and value from the tasks' sums of g, h and weight by leaf.

    The weights then settle the bins that go to the heavier child.
    """
    sums = shares[0]
    for i in range(n_nodes - 1, -1, -1):
        node = tree.nodes[i]
        for quantity in range(3):
            for t in range(1, len(shares)):
                sums[i, quantity] += shares[t, i, quantity]
            if node.left:
                sums[i, quantity] = sums[node.left, quantity] + sums[node.left + 1, quantity]
        if node.left:
            heavier = sums[node.left, 2] >= sums[node.left + 1, 2]
            sides = tree.sides[i]
            for b in range(256):
                sides[b] = heavier if sides[b] == HEAVIER else sides[b]
        node.n_terms = 0
        node.weight = sums[i, 2] * weight_unit
        node.curvature = sums[i, 1] * resolution.leaf_hessian_unit
        node.value = best_value(sums[i, 0] * resolution.leaf_gradient_unit, node.curvature, rules)
