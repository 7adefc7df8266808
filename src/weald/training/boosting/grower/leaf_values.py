"""The grower's last stage: summing each leaf's gradients at full precision, to set its value."""

import numpy as np

from weald.runtime.arrays import F32, I64x3
from weald.runtime.compiling import helper
from weald.runtime.intrinsics import prefetch
from weald.training.boosting.grower.partition import ROW_BLOCK, lower_bound
from weald.training.boosting.grower.workspace import Workspace
from weald.training.boosting.records import HEAVIER, Gradients, Tree
from weald.training.boosting.splits.context import TreeParams
from weald.training.boosting.splits.gains import leaf_value
from weald.training.boosting.splits.quantization import Quantization


@helper
def sum_leaves(
    t: int, work: Workspace, tree: Tree, gradients: Gradients, weights: F32, units: Quantization
) -> None:
    """Run task t: sum g, h and weight by leaf over its range of rows, into `work.leaf_sums[t]`.

    The sums are integers, so that they are exact. Rows go in blocks that fit the cache.
    """
    progress, sums, order = work.progress[0], work.leaf_sums[t], tree.order
    g_scale, h_scale = 1 / units.leaf_gradient_unit, 1 / units.leaf_hessian_unit
    weight_scale = 1 / units.weight_unit
    first, stop = t * len(weights) // progress.n_tasks, (t + 1) * len(weights) // progress.n_tasks
    for i in range(progress.n_nodes):
        sums[i, 0] = sums[i, 1] = sums[i, 2] = 0
    for low in range(first, stop, ROW_BLOCK):
        high = min(low + ROW_BLOCK, stop)
        for i in range(progress.n_nodes):
            node = tree.nodes[i]
            if not node.left:
                begin = lower_bound(order, node.start, node.stop, low)
                end = lower_bound(order, begin, node.stop, high)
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
def set_node_values(
    tree: Tree, n_nodes: int, task_sums: I64x3, units: Quantization, params: TreeParams
) -> None:
    """Set every node's weight, Hessian and value from `task_sums`, (n_tasks, max_nodes, 3).

    The weights then decide the side of each bin that is marked HEAVIER.
    """
    sums = task_sums[0]
    for i in range(n_nodes - 1, -1, -1):
        node = tree.nodes[i]
        for quantity in range(3):
            for t in range(1, len(task_sums)):
                sums[i, quantity] += task_sums[t, i, quantity]
            if node.left:
                sums[i, quantity] = sums[node.left, quantity] + sums[node.left + 1, quantity]
        if node.left:
            heavier = sums[node.left, 2] >= sums[node.left + 1, 2]
            sides = tree.sides[i]
            for b in range(256):
                sides[b] = heavier if sides[b] == HEAVIER else sides[b]
        node.n_terms = 0
        node.weight = sums[i, 2] * units.weight_unit
        node.hessian = sums[i, 1] * units.leaf_hessian_unit
        node.value = leaf_value(sums[i, 0] * units.leaf_gradient_unit, node.hessian, params)
