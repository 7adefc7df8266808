"""Kernels that apply a chosen split: create the node's children, and partition its rows."""

import numpy as np

from weald.runtime.arrays import U32, Record
from weald.runtime.compiling import inlined
from weald.training.cart.binning.gathering import gather
from weald.training.cart.state import LEFT, Inputs, Tree, Workspace


@inlined
def mark_left(out: U32, node: Record, inputs: Inputs, tree: Tree, work: Workspace) -> None:
    """Set `out` to whether the node's axis-aligned split sends each of its rows left."""
    rows = tree.order[node.start : node.stop]
    gather(out, inputs.ranks, node.feature, rows, node.uses_keys != 0, work.scratch)
    if inputs.features.n_levels[node.feature]:
        sides = tree.sides[node.first_side :]
        for i in range(len(rows)):
            out[i] = sides[out[i]]
    else:
        below, missing_left = node.rank_below, node.missing == LEFT
        for i in range(len(rows)):
            out[i] = out[i] <= below if out[i] else missing_left


@inlined
def partition(node: Record, goes_left: U32, inputs: Inputs, tree: Tree, buffer: U32) -> None:
    """Give the node its children, and divide its rows between them, keeping their order."""
    rows, n_left = tree.order[node.start : node.stop], np.uint64(0)
    for i in range(np.uint64(len(rows))):  # Without a branch: write both sides, and advance one.
        rows[n_left] = buffer[i - n_left] = rows[i]
        n_left += goes_left[i]
    for i in range(np.uint64(len(rows)) - n_left):
        rows[n_left + i] = buffer[i]

    counters, direction = tree.counters[0], inputs.features.monotonic_cst[node.feature]
    node.left, counters.n_nodes = counters.n_nodes, counters.n_nodes + 2
    left, right = tree.nodes[node.left], tree.nodes[node.left + 1]
    left.start, right.stop = node.start, node.stop
    left.stop = right.start = node.start + n_left
    left.depth = right.depth = node.depth + 1
    left.lower_bound = node.middle_value if direction < 0 else node.lower_bound
    left.upper_bound = node.middle_value if direction > 0 else node.upper_bound
    right.lower_bound = node.middle_value if direction > 0 else node.lower_bound
    right.upper_bound = node.middle_value if direction < 0 else node.upper_bound
