"""The general predictor: each row walks down each tree, of any size.

One walk is a chain of loads that each wait for the last, so LANES of them advance in step, without
branches. A lane is a pair of a tree and a row, which keeps the lanes full for a single row too.
"""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from weald.models.leaves import Leaves, affine_part
from weald.models.trees import TreeEnsemble
from weald.runtime.arrays import U32, Array, Const, F64x2, I32x2, Layout, Mask, U32x2
from weald.runtime.compiling import inlined, kernel
from weald.runtime.intrinsics import prefetch

LANES = 512

_MISSING_RIGHT, _CATEGORY = 1, 2
_STEP = np.dtype(
    [
        ("threshold", np.float64),  # For a category, where its set starts.
        ("question", np.uint32),  # Four times the feature, plus the two flags above.
        ("left", np.uint32),  # A leaf sends every row left, to itself.
    ]
)
_Steps: TypeAlias = Annotated[Array, Layout(_STEP)]


class Paths(NamedTuple):
    steps: _Steps
    level_left: Mask

    @classmethod
    def of(cls, trees: TreeEnsemble) -> "Paths":
        split, steps = trees.feature >= 0, np.empty(len(trees.feature), _STEP)
        steps["threshold"] = np.where(split, trees.threshold, np.inf)
        steps["question"] = (4 * trees.feature + _MISSING_RIGHT * ~trees.missing_left) * split
        steps["left"] = np.where(split, trees.root_of_node + trees.left, np.arange(len(split)))
        if len(trees.level_left):
            sets = np.flatnonzero(np.diff(trees.set_start))
            steps["threshold"][sets] = trees.set_start[sets]
            steps["question"][sets] += _CATEGORY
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

    Unless it is empty, `reached` (n_trees, n_rows) receives the leaves' numbers instead.
    `lanes` is scratch space, (4, LANES).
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
        _descend(paths, block, at, row_of, lanes[3, :n_lanes])
        for lane in range(n_lanes):
            leaf, r, t = at[lane], row_of[lane], tree_of[lane]
            if reached.size:
                reached[t, r] = leaf
                continue
            affine = affine_part(leaves, leaf, block, r) if len(leaves.terms) else 0.0
            for j in range(leaves.value.shape[1]):
                sums[np.uint32(leaves.tree_output[t] + j), r] += leaves.value[leaf, j] + affine


@inlined
def _descend(paths: Paths, block: F64x2, at: U32, row_of: U32, moving: U32) -> None:
    """Move each lane to its leaf. One that has arrived is struck from the `moving` list."""
    for lane in range(len(moving)):
        moving[lane] = lane
    n_moving = np.uint64(len(moving))
    while n_moving:
        n_left = np.uint64(0)
        for i in range(n_moving):
            lane = moving[i]
            node = at[lane]
            step = paths.steps[node]
            x = block[row_of[lane], np.uint32(step.question >> 2)]
            right = x > step.threshold
            if x != x:
                right = step.question & _MISSING_RIGHT != 0
            elif step.question & _CATEGORY:
                right = not paths.level_left[np.uint64(step.threshold + x)]
            at[lane], moving[n_left] = step.left + right, lane
            prefetch(paths.steps, step.left + right)
            n_left += np.uint64(step.left != node)
        n_moving = n_left
