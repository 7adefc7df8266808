"""Carrying out a node's split."""

import numpy as np

from weald.runtime.arrays import U32, Record
from weald.runtime.compiling import inlined
from weald.training.cart.binning.gathering import gather
from weald.training.cart.state import LEFT, Ground, Tree, Workspace


@inlined
def mark_left(rank: U32, node: Record, ground: Ground, tree: Tree, work: Workspace) -> None:
    """Set `rank` to whether each of the node's rows goes left, by its one feature."""
    rows = tree.order[node.start : node.stop]
    gather(rank, ground.ranks, node.feature, rows, node.rounded != 0, work.keys)
    if ground.candidates.n_levels[node.feature]:
        sides = tree.sides[node.first_side :]
        for i in range(len(rows)):
            rank[i] = sides[rank[i]]
    else:
        below, missing_left = node.below, node.missing == LEFT
        for i in range(len(rows)):
            rank[i] = rank[i] <= below if rank[i] else missing_left


@inlined
def divide(node: Record, goes_left: U32, ground: Ground, tree: Tree, spare: U32) -> None:
    """Give the node its children, and divide its rows between them, keeping their order."""
    rows, n_left = tree.order[node.start : node.stop], np.uint64(0)
    for i in range(np.uint64(len(rows))):  # Both places are written, and only one advances.
        rows[n_left] = spare[i - n_left] = rows[i]
        n_left += goes_left[i]
    for i in range(np.uint64(len(rows)) - n_left):
        rows[n_left + i] = spare[i]

    progress, direction = tree.progress[0], ground.candidates.direction[node.feature]
    node.left, progress.n_nodes = progress.n_nodes, progress.n_nodes + 2
    left, right = tree.nodes[node.left], tree.nodes[node.left + 1]
    left.start, right.stop = node.start, node.stop
    left.stop = right.start = node.start + n_left
    left.depth = right.depth = node.depth + 1
    left.low = node.middle if direction < 0 else node.low
    left.high = node.middle if direction > 0 else node.high
    right.low = node.middle if direction > 0 else node.low
    right.high = node.middle if direction < 0 else node.high
