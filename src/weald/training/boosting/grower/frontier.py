"""Adding nodes to a growing tree: which leaves to split next, and monotonic bounds on children."""

import math

from weald.runtime.arrays import Record
from weald.runtime.compiling import helper, kernel
from weald.runtime.streams import derive_seed
from weald.training.boosting.records import Nodes
from weald.training.boosting.splits.context import BEST_FIRST, SYMMETRIC, FeatureTable, TreeParams
from weald.training.boosting.splits.gains import leaf_value
from weald.training.boosting.splits.quantization import Quantization


@helper
def init_root(
    root: Record, progress: Record, n_local: int, n_rows: int, n_features: int, params: TreeParams
) -> None:
    """Start a tree of one node, with `n_local` rows on this worker and `n_rows` in all."""
    progress.level, progress.first_new, progress.n_nodes = 0, 0, 1
    root.parent = root.left = root.depth = root.key = root.deferred = root.start = 0
    root.stop, root.n = n_local, n_rows
    root.low, root.high, root.gain = -math.inf, math.inf, 0.0
    root.slot = 0 if n_features and n_rows >= 2 * params.min_rows else -1


@helper
def split_leaves(
    nodes: Nodes, progress: Record, features: FeatureTable, units: Quantization, params: TreeParams
) -> None:
    """Give children to the best leaf or, when growing by levels, to all that fit, best first.

    The larger child takes over its parent's histogram, from which its sibling's is subtracted.
    """
    progress.first_new = progress.n_nodes
    progress.level += 1
    max_nodes = 2 * params.max_leaves - 1
    while progress.n_nodes < max_nodes:
        best, gain = -1, 0.0
        for i in range(progress.first_new):
            if nodes[i].gain > gain and not nodes[i].left | nodes[i].deferred:
                best, gain = i, nodes[i].gain
        if best < 0:
            break
        parent, left, right = nodes[best], nodes[progress.n_nodes], nodes[progress.n_nodes + 1]
        parent.left = progress.n_nodes
        progress.n_nodes += 2
        left.g, right.g = parent.left_g, parent.g - parent.left_g
        left.h, right.h = parent.left_h, parent.h - parent.left_h
        left.n, right.n = parent.left_n, parent.n - parent.left_n
        left.parent = right.parent = best
        depth = progress.level if params.policy == SYMMETRIC else parent.depth + 1
        left.depth = right.depth = depth
        left.left = right.left = left.deferred = right.deferred = 0
        left.key, right.key = derive_seed(parent.key, 0), derive_seed(parent.key, 1)
        left.gain = right.gain = 0.0
        g_unit, h_unit = units.gradient_unit, units.hessian_unit
        left.value = leaf_value(left.g * g_unit, left.h * h_unit, params)
        right.value = leaf_value(right.g * g_unit, right.h * h_unit, params)
        propagate_bounds(parent, left, right, features[parent.feature].direction)

        left.slot = right.slot = -1
        may_split = left.depth < params.max_depth and progress.n_nodes < max_nodes
        if may_split and max(left.n, right.n) >= 2 * params.min_rows:
            left.slot = progress.n_nodes >> 1 if left.n <= right.n else parent.slot
            right.slot = parent.slot if left.n <= right.n else progress.n_nodes >> 1
        if params.policy == BEST_FIRST:
            break


@helper
def propagate_bounds(parent: Record, left: Record, right: Record, direction: int) -> None:
    """Under a monotone split, keep each child's subtree on its side of the children's midpoint."""
    low, high = parent.low, parent.high
    middle = (min(max(left.value, low), high) + min(max(right.value, low), high)) / 2
    left.low, left.high = middle if direction < 0 else low, middle if direction > 0 else high
    right.low, right.high = middle if direction > 0 else low, middle if direction < 0 else high


@kernel
def enforce_monotonicity(nodes: Nodes, features: FeatureTable) -> None:
    """Clip the leaf values so that the monotonic constraints hold, however the values were found.

    A pass upward sets each inner node to its children's weighted mean. A pass downward then clips.
    """
    for i in range(len(nodes) - 1, -1, -1):
        node = nodes[i]
        if node.left:
            left, right = nodes[node.left], nodes[node.left + 1]
            fraction = right.hessian / node.hessian if node.hessian else 0.5
            node.value = left.value + fraction * (right.value - left.value)
    for i in range(len(nodes)):
        node = nodes[i]
        node.value = min(max(node.value, node.low), node.high)
        if node.left:
            direction = features[node.feature].direction
            propagate_bounds(node, nodes[node.left], nodes[node.left + 1], direction)
