"""The general predictor: each row walks down each tree, of any size.

One walk is a chain of loads that each wait for the last, so several advance in step, without
branches. A lane is a pair of a tree and a row, which keeps the lanes full for a single row too.
"""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from weald.models.leaves import Leaves, affine_part
from weald.models.trees import TreeEnsemble
from weald.runtime.arrays import U32, Array, Const, F64x2, I32x2, Layout, Mask, U32x2
from weald.runtime.compiling import inlined, kernel
from weald.runtime.intrinsics import prefetch

LANES = 1024

_WIDTH = 48  # Lanes that move at once: enough to overlap their loads, and their rows stay cached.
_STRIDE = 4  # Steps between two looks at whether a lane has arrived.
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
    `lanes` is scratch space, (6, LANES).
    """
    at, row_of, tree_of = lanes[0], lanes[1], lanes[2]
    tree, row, plain = first_tree, 0, not (len(paths.level_left) or _any_missing(block))
    while tree < stop_tree and len(block):
        n_lanes = 0
        while n_lanes < LANES and tree < stop_tree:
            if row == 0 and len(block) >= LANES:
                _fetch_tree(paths, leaves.roots[tree], leaves.roots[tree + 1], len(block))
            at[n_lanes], row_of[n_lanes], tree_of[n_lanes] = leaves.roots[tree], row, tree
            n_lanes, row = n_lanes + 1, row + 1
            if row == len(block):
                tree, row = tree + 1, 0
        if plain:  # The same call twice, so that the compiler drops two tests from this one.
            _descend(paths, block, at[:n_lanes], row_of, lanes[3:], True)
        else:
            _descend(paths, block, at[:n_lanes], row_of, lanes[3:], False)
        if reached.size:
            for lane in range(n_lanes):
                reached[tree_of[lane], row_of[lane]] = at[lane]
        else:
            _add_leaves(sums, leaves, block, at[:n_lanes], row_of, tree_of)


@inlined
def _add_leaves(
    sums: F64x2, leaves: Leaves, block: F64x2, at: U32, row_of: U32, tree_of: U32
) -> None:
    """A leaf has terms only if it has one value."""
    for j in range(leaves.value.shape[1]):
        for lane in range(len(at)):
            value = leaves.value[at[lane], j]
            if len(leaves.terms):
                value += affine_part(leaves, at[lane], block, row_of[lane])
            sums[np.uint32(leaves.tree_output[tree_of[lane]] + j), row_of[lane]] += value


@inlined
def _descend(paths: Paths, block: F64x2, at: U32, row_of: U32, moving: U32x2, plain: bool) -> None:
    """Move each lane to its leaf, _WIDTH at a time. One that has arrived makes way for the next.

    Each pass takes one step in every moving lane, so that no instruction waits for its neighbour.
    """
    lane, node, row, one = moving[0], moving[1], moving[2], np.uint64(1)
    n_moving, n_started, n_lanes = np.uint64(0), np.uint64(0), np.uint64(len(at))
    while n_moving or n_started < n_lanes:
        for _ in range(min(np.uint64(_WIDTH) - n_moving, n_lanes - n_started)):
            lane[n_moving], node[n_moving], row[n_moving] = (
                n_started,
                at[n_started],
                row_of[n_started],
            )
            for line in range(0, min(block.shape[1], 64), 8):
                prefetch(block, (row_of[n_started] + 16) * block.shape[1] + line)
            n_moving, n_started = n_moving + one, n_started + one
        for _ in range(_STRIDE - 1):
            for i in range(n_moving):
                node[i] = _step(paths, block, row[i], node[i], plain)
        n_left = np.uint64(0)
        for i in range(n_moving):
            last = node[i]
            at[lane[i]] = reached = _step(paths, block, row[i], last, plain)
            lane[n_left], node[n_left], row[n_left] = lane[i], reached, row[i]
            n_left += np.uint64(reached != last)
        n_moving = n_left


@inlined
def _step(paths: Paths, block: F64x2, row: int, node: int, plain: bool) -> int:
    step = paths.steps[node]
    prefetch(paths.steps, step.left)  # This also keeps the compiler from slow vector gathers.
    x = block[row, np.uint32(step.question >> 2)]
    right = x > step.threshold
    if not plain and x != x:
        right = step.question & _MISSING_RIGHT != 0
    elif not plain and step.question & _CATEGORY:
        right = not paths.level_left[np.uint64(step.threshold + x)]
    return np.uint32(step.left + right)  # type: ignore[return-value]


@inlined
def _fetch_tree(paths: Paths, start: int, stop: int, n_rows: int) -> None:
    """If the rows will visit most of a tree, memory delivers it faster in order."""
    for node in range(start, stop if stop - start < 32 * n_rows else start, 4):
        prefetch(paths.steps, node)


@inlined
def _any_missing(block: F64x2) -> bool:
    found = False
    for row in range(len(block)):
        for x in block[row]:
            found |= x != x
    return found
