"""The predictor for oblique splits, and for affine leaves of several values: a row at a time.

These have kernels of their own so that other trees pay nothing for them, in time or in compiling.
"""

from typing import Any

import numpy as np

from weald.models.hard.leaves import PackedLeaves, affine_part, term_value
from weald.models.hard.traversal import PackedSplits, goes_right
from weald.runtime.arrays import F64, Const, F64x2, F64x3, I32x2
from weald.runtime.compiling import inlined, kernel


@kernel
def traverse_oblique(
    paths: PackedSplits,
    leaves: PackedLeaves,
    first_tree: int,
    stop_tree: int,
    block: Const[F64x2],
    sums: F64x2,
    reached: I32x2,
    leaf: F64,
) -> None:
    """Do what `walk` does. `leaf` is scratch space, as wide as one."""
    for tree in range(first_tree, stop_tree):
        for row in range(len(block)):
            node: Any = np.uint32(leaves.roots[tree])
            while paths.steps[node].left != node:
                step = paths.steps[node]
                is_oblique = leaves.term_start[node] < leaves.term_start[node + 1]
                x = (
                    affine_part(leaves, node, block, row)
                    if is_oblique
                    else block[row, step.feature]
                )
                node = np.uint32(step.left + goes_right(paths, node, x))
            if reached.size:
                reached[tree, row] = node
                continue
            _evaluate(leaf, leaves, node, block, row)
            for j in range(len(leaf)):
                sums[leaves.tree_output[tree] + j, row] += leaf[j]


@kernel
def evaluate_leaves(leaves: PackedLeaves, block: Const[F64x2], nodes: I32x2, values: F64x3) -> None:
    """Set `values` (n_rows, k, width) to what the leaves `nodes` (n_rows, k) give their rows."""
    for row in range(len(block)):
        for k in range(nodes.shape[1]):
            _evaluate(values[row, k], leaves, nodes[row, k], block, row)


@inlined
def _evaluate(out: F64, leaves: PackedLeaves, node: int, block: F64x2, row: int) -> None:
    for j in range(len(out)):
        out[j] = 0.0
    for i in range(leaves.term_start[node], leaves.term_start[node + 1]):
        term = leaves.terms[i]
        out[term.output] += term_value(term, block[row, term.feature])
    for j in range(len(out)):
        out[j] += leaves.value[node, j]
