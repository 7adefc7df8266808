"""The prediction kernel for a single row, which walks eight trees in step, in registers."""

from typing import Any

import numpy as np

from weald.models.hard.leaves import PackedLeaves, leaf_value
from weald.models.hard.traversal import PackedSplits, goes_right
from weald.runtime.arrays import F64, Const, F64x2
from weald.runtime.compiling import inlined, kernel


@kernel
def predict_row(
    splits: PackedSplits, leaves: PackedLeaves, baseline: Const[F64], row: Const[F64x2], sums: F64x2
) -> None:
    """Set `sums` (1, n_outputs) for a `row` (1, n_features), in the order that `traverse` adds."""
    n_trees = len(leaves.tree_output)
    for j in range(len(baseline)):
        sums[0, j] = baseline[j]
    for first in range(0, n_trees, 8):
        some, others = _roots(leaves, first), _roots(leaves, first + 4)
        while True:
            before = some + others
            some, others = _step_four(splits, row, some), _step_four(splits, row, others)
            if _total(some + others) == _total(before):  # A step never goes back.
                break
        for k in range(min(n_trees - first, 8)):
            for j in range(leaves.value.shape[1]):
                value = leaf_value(leaves, before[k], j, row, 0)
                sums[0, np.uint32(leaves.tree_output[first + k] + j)] += value


@inlined
def _roots(leaves: PackedLeaves, first: int) -> tuple[Any, ...]:
    """Return the roots of four trees. The last tree stands in for any beyond it."""
    roots, last = leaves.roots, len(leaves.tree_output) - 1
    a, b, c, d = min(first, last), min(first + 1, last), min(first + 2, last), min(first + 3, last)
    return np.uint64(roots[a]), np.uint64(roots[b]), np.uint64(roots[c]), np.uint64(roots[d])


@inlined
def _total(nodes: tuple[Any, ...]) -> Any:
    return nodes[0] + nodes[1] + nodes[2] + nodes[3] + nodes[4] + nodes[5] + nodes[6] + nodes[7]


@inlined
def _step_four(splits: PackedSplits, row: F64x2, nodes: tuple[Any, ...]) -> tuple[Any, ...]:
    a, b, c, d = nodes
    return (
        _step(splits, row, a),
        _step(splits, row, b),
        _step(splits, row, c),
        _step(splits, row, d),
    )


@inlined
def _step(splits: PackedSplits, row: F64x2, node: Any) -> Any:
    split = splits.nodes[node]
    x = row[0, split.feature]
    right = np.float32(x) > split.threshold
    if not (right | (np.float32(x) < split.threshold)):  # A tie, a missing value or a category.
        right = goes_right(splits, node, x)
    return np.uint64(split.left) + np.uint64(right)
