"""The prediction kernel that sends each row from root to leaf in axis-parallel trees.

One walk is a chain of loads that each wait for the last, so several advance in step, without
branches. A lane is a pair of a tree and a row, which keeps the lanes full for a single row too.

Splits compare in float32, which halves what must stay cached. Rounding keeps the order of two
numbers unless it makes them equal, and only then are the exact ones fetched.
"""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from weald.models.hard.ensemble import TreeEnsemble
from weald.models.hard.leaves import PackedLeaves, leaf_value
from weald.runtime.arrays import F32, F64, U32, Array, Const, F64x2, I32x2, Layout, Mask, U32x2
from weald.runtime.compiling import inlined, kernel
from weald.runtime.intrinsics import prefetch

LANES = 1024

_ACTIVE_LANES = 48  # Enough to overlap their loads, and so few that their rows stay cached.
_STRIDE = 4  # Steps between two checks of whether a lane has reached its leaf.
_NODE = [
    ("threshold", np.float32),  # NaN for a category.
    ("feature", np.uint32),
    ("left", np.uint32),  # A leaf sends every row left, to itself.
]
_Nodes: TypeAlias = Annotated[Array, Layout(_NODE)]


class PackedSplits(NamedTuple):
    """Compact float32 nodes, and the exact arrays for ties, missing values and categories."""

    nodes: _Nodes
    threshold: F64  # For a category, where its set starts.
    missing_right: Mask
    level_left: Mask

    @classmethod
    def of(cls, trees: TreeEnsemble) -> "PackedSplits":
        split, nodes = trees.feature >= 0, np.empty(len(trees.feature), _NODE)
        threshold = np.where(split, trees.threshold, np.inf)
        with np.errstate(over="ignore"):
            nodes["threshold"] = threshold
        nodes["feature"] = trees.feature * split
        nodes["left"] = np.where(split, trees.root_of_node + trees.left, np.arange(len(split)))
        if len(trees.level_left):
            sets = np.flatnonzero(np.diff(trees.set_start))
            nodes["threshold"][sets], threshold[sets] = np.nan, trees.set_start[sets]
        return cls(nodes, threshold, split & ~trees.missing_left, trees.level_left)


@kernel
def traverse(
    splits: PackedSplits,
    leaves: PackedLeaves,
    first_tree: int,
    stop_tree: int,
    block: Const[F64x2],
    sums: F64x2,
    reached: I32x2,
    block32: F32,
    lanes: U32x2,
) -> None:
    """Add the leaf values of trees `first_tree` to `stop_tree` to `sums` (n_outputs, n_rows).

    Unless it is empty, `reached` (n_trees, n_rows) receives the leaves' numbers instead. `block32`
    (block.size,) and `lanes` (6, LANES) are scratch space.
    """
    round_block(block32, block)
    node_of, row_of, tree_of = lanes[0], lanes[1], lanes[2]
    tree, row = first_tree, 0
    while tree < stop_tree and len(block):
        n_lanes = 0
        while n_lanes < len(node_of) and tree < stop_tree:
            node_of[n_lanes], row_of[n_lanes], tree_of[n_lanes] = leaves.roots[tree], row, tree
            n_lanes, row = n_lanes + 1, row + 1
            if row == len(block):
                tree, row = tree + 1, 0
        descend(splits, block, block32, node_of[:n_lanes], row_of, lanes[3:])
        for lane in range(n_lanes if reached.size else 0):
            reached[tree_of[lane], row_of[lane]] = node_of[lane]
        for j in range(0 if reached.size else leaves.value.shape[1]):
            for lane in range(n_lanes):
                own, at = tree_of[lane], row_of[lane]
                value = leaf_value(leaves, node_of[lane], j, block, at)
                sums[np.uint32(leaves.tree_output[own] + j), at] += value


@inlined
def round_block(block32: F32, block: F64x2) -> None:
    for i in range(np.uint64(block.size)):
        block32[i] = block.flat[i]


@inlined
def descend(
    splits: PackedSplits, block: F64x2, block32: F32, node_of: U32, row_of: U32, active: U32x2
) -> None:
    """Move each lane to its leaf, _ACTIVE_LANES at a time. A finished lane makes way for the next.

    Each pass takes one step in every active lane, so that no instruction waits for its neighbour.
    """
    lane, node, row, one = active[0], active[1], active[2], np.uint64(1)
    n_active, n_started, n_lanes = np.uint64(0), np.uint64(0), np.uint64(len(node_of))
    width = block.shape[1]
    while n_active or n_started < n_lanes:
        for _ in range(min(np.uint64(_ACTIVE_LANES) - n_active, n_lanes - n_started)):
            start = row_of[n_started] * width
            lane[n_active], node[n_active], row[n_active] = n_started, node_of[n_started], start
            for line in range(0, min(width, 128) * (len(block) > LANES), 16):
                prefetch(block32, start + 32 * width + line)
            n_active, n_started = n_active + one, n_started + one
        for _ in range(_STRIDE - 1):
            for i in range(n_active):
                node[i] = _step(splits, block, block32, row[i], node[i])
        n_left = np.uint64(0)
        for i in range(n_active):
            node_of[lane[i]] = reached = _step(splits, block, block32, row[i], node[i])
            lane[n_left], node[n_left], row[n_left] = lane[i], reached, row[i]
            n_left += np.uint64(splits.nodes[reached].left != reached)
        n_active = n_left


@inlined
def _step(splits: PackedSplits, block: F64x2, block32: F32, row: int, node: int) -> int:
    """Return the child of `node` for the row that starts at `row` in the flattened block."""
    split = splits.nodes[node]
    prefetch(splits.nodes, split.left)  # This also keeps the compiler from slow vector gathers.
    cell = np.uint64(row) + split.feature
    right = block32[cell] > split.threshold
    if not abs(block32[cell] - split.threshold) > 0:  # A tie, a missing value or a category.
        right = goes_right(splits, node, block.flat[cell])
    return np.uint32(split.left + right)  # type: ignore[return-value]


@inlined
def goes_right(splits: PackedSplits, node: int, x: float) -> bool:
    """Tell exactly whether x, which may be missing or a category's code, goes right at a node."""
    if x != x:
        return bool(splits.missing_right[node])
    if splits.nodes[node].threshold != splits.nodes[node].threshold:
        return not splits.level_left[np.uint64(splits.threshold[node] + x)]
    return bool(x > splits.threshold[node])
