"""The general predictor: each row walks down each tree, of any size.

One walk is a chain of loads that each wait for the last, so LANES of them advance in step, without
branches. A lane is a pair of a tree and a row, which keeps the lanes full for a single row too.
"""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from weald.models.leaves import Leaves, affine_part
from weald.models.trees import TreeEnsemble
from weald.runtime.arrays import Array, Const, F64x2, I32x2, Layout, Mask, U32x2
from weald.runtime.compiling import kernel

LANES = 64

_STEP = np.dtype(
    [
        ("threshold", np.float64),
        ("set_start", np.int64),  # -1 for a number.
        ("feature", np.uint32),
        ("left", np.uint32),  # A leaf sends every row left, to itself.
        ("missing_right", np.uint64),
    ]
)
_Steps: TypeAlias = Annotated[Array, Layout(_STEP)]


class Paths(NamedTuple):
    steps: _Steps
    level_left: Mask

    @classmethod
    def of(cls, trees: TreeEnsemble) -> "Paths":
        split = trees.feature >= 0
        steps = np.empty(len(split), _STEP)
        steps["threshold"] = np.where(split, trees.threshold, np.inf)
        steps["set_start"] = np.where(np.diff(trees.set_start), trees.set_start[:-1], -1)
        steps["feature"] = np.where(split, trees.feature, 0)
        steps["left"] = np.where(split, trees.root_of_node + trees.left, np.arange(len(split)))
        steps["missing_right"] = split & ~trees.missing_left
        return cls(steps, trees.level_left)


@kernel
def walk(
    paths: Paths,
    leaves: Leaves,
    first_tree: int,
    stop_tree: int,
    block: Const[F64x2],
    sums: F64x2,
    reached: I32x2,
    lanes: U32x2,
) -> None:
    """Add the trees' leaves to `sums` (n_outputs, n_rows), tree after tree.

    Unless it is empty, `reached` (n_rows, n_trees) receives the leaves' numbers within their trees.
    `lanes` is scratch space, (3, LANES).
    """
    at, row_of, tree_of = lanes[0], lanes[1], lanes[2]
    tree, row = first_tree, 0
    while tree < stop_tree and len(block):
        n_lanes = 0
        while n_lanes < LANES and tree < stop_tree:
            at[n_lanes], row_of[n_lanes], tree_of[n_lanes] = leaves.roots[tree], row, tree
            n_lanes, row = n_lanes + 1, row + 1
            if row == len(block):
                tree, row = tree + 1, 0
        moving = True
        while moving:
            moving = False
            for lane in range(n_lanes):
                step = paths.steps[at[lane]]
                x = block[row_of[lane], step.feature]
                right = (x > step.threshold) | ((x != x) & (step.missing_right != 0))
                if step.set_start >= 0 and x == x:
                    right = not paths.level_left[np.uint64(step.set_start + int(x))]
                moving |= step.left != at[lane]
                at[lane] = step.left + right
        for lane in range(n_lanes):
            leaf, r, t = at[lane], row_of[lane], tree_of[lane]
            affine = affine_part(leaves, leaf, block, r)
            for j in range(leaves.value.shape[1]):
                sums[np.uint32(leaves.tree_output[t] + j), r] += leaves.value[leaf, j] + affine
            if reached.size:
                reached[r, t] = leaf - leaves.roots[t]
