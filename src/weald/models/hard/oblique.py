"""Prediction kernels for trees with oblique splits, or with affine leaves of several outputs.

These go one row at a time. They are kernels of their own so that other trees pay nothing for them,
in running or in compiling.
"""

from typing import Any

import numpy as np

from weald.models.hard.leaves import PackedLeaves, affine_part, term_value
from weald.models.hard.traversal import PackedSplits, goes_right
from weald.runtime.arrays import F64, Const, F64x2, F64x3, I32x2
from weald.runtime.compiling import inlined, kernel


@kernel
def traverse_oblique(
    splits: PackedSplits,
    leaves: PackedLeaves,
    first_tree: int,
    stop_tree: int,
    block: Const[F64x2],
    sums: F64x2,
    reached: I32x2,
    leaf: F64,
) -> None:
    """Add the trees' leaf values to `sums`, or write the leaves to `reached`, as `traverse` does.

    `leaf` is scratch space, as wide as one leaf's value.
    """
    for tree in range(first_tree, stop_tree):
        for row in range(len(block)):
            node: Any = np.uint32(leaves.roots[tree])
            while splits.nodes[node].left != node:
                if leaves.term_start[node] < leaves.term_start[node + 1]:  # An oblique split.
                    x = affine_part(leaves, node, block, row)
                else:
                    x = block[row, splits.nodes[node].feature]
                node = np.uint32(splits.nodes[node].left + goes_right(splits, node, x))
            if reached.size:
                reached[tree, row] = node
                continue
            _evaluate(leaf, leaves, node, block, row)
            for j in range(len(leaf)):
                sums[leaves.tree_output[tree] + j, row] += leaf[j]


@kernel
def evaluate_leaves(leaves: PackedLeaves, block: Const[F64x2], nodes: I32x2, values: F64x3) -> None:
    """Set `values` (n_rows, k, width) to the predictions of the leaves `nodes` (n_rows, k).

    Only leaves with terms read the `block`.
    """
    for row in range(len(nodes)):
        for k in range(nodes.shape[1] if len(leaves.terms) else 0):
            _evaluate(values[row, k], leaves, nodes[row, k], block, row)
        for j in range(0 if len(leaves.terms) else values.shape[2]):
            for k in range(nodes.shape[1]):
                values[row, k, j] = leaves.value[np.uint32(nodes[row, k]), j]


@inlined
def _evaluate(out: F64, leaves: PackedLeaves, node: int, block: F64x2, row: int) -> None:
    """Set `out` to a leaf's prediction for one row: its terms plus its constant."""
    for j in range(len(out)):
        out[j] = 0.0
    for i in range(leaves.term_start[node], leaves.term_start[node + 1]):
        term = leaves.terms[i]
        out[term.output] += term_value(term, block[row, term.feature])
    for j in range(len(out)):
        out[j] += leaves.value[node, j]
