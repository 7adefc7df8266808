"""The usual predictor: each row walks down each axis-parallel tree, of any size.

One walk is a chain of loads that each wait for the last, so several advance in step, without
branches. A lane is a pair of a tree and a row, which keeps the lanes full for a single row too.

Steps compare in float32, which halves what must stay cached. Rounding keeps the order of two
numbers unless it makes them equal, and only then are the exact ones fetched.
"""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from weald.models.hard.ensemble import TreeEnsemble
from weald.models.hard.leaves import PackedLeaves, affine_part
from weald.runtime.arrays import F32, F64, U32, Array, Const, F64x2, I32x2, Layout, Mask, U32x2
from weald.runtime.compiling import inlined, kernel
from weald.runtime.intrinsics import prefetch

LANES = 1024

_WIDTH = 48  # Lanes that move at once: enough to overlap their loads, and their rows stay cached.
_STRIDE = 6  # Steps between two looks at whether a lane has arrived.
_STEP = np.dtype(
    [
        ("threshold", np.float32),  # NaN for a category.
        ("feature", np.uint32),
        ("left", np.uint32),  # A leaf sends every row left, to itself.
    ]
)
_Steps: TypeAlias = Annotated[Array, Layout(_STEP)]


class PackedSplits(NamedTuple):
    """The steps, and what settles those that they leave open."""

    steps: _Steps
    threshold: F64  # For a category, where its set starts.
    missing_right: Mask
    level_left: Mask

    @classmethod
    def of(cls, trees: TreeEnsemble) -> "PackedSplits":
        split, steps = trees.feature >= 0, np.empty(len(trees.feature), _STEP)
        threshold = np.where(split, trees.threshold, np.inf)
        with np.errstate(over="ignore"):
            steps["threshold"] = threshold
        steps["feature"] = trees.feature * split
        steps["left"] = np.where(split, trees.root_of_node + trees.left, np.arange(len(split)))
        if len(trees.level_left):
            sets = np.flatnonzero(np.diff(trees.set_start))
            steps["threshold"][sets], threshold[sets] = np.nan, trees.set_start[sets]
        return cls(steps, threshold, split & ~trees.missing_left, trees.level_left)


@kernel
def traverse(
    paths: PackedSplits,
    leaves: PackedLeaves,
    first_tree: int,
    stop_tree: int,
    block: Const[F64x2],
    sums: F64x2,
    reached: I32x2,
    rounded: F32,
    lanes: U32x2,
) -> None:
    """Add the trees' leaves to `sums` (n_outputs, n_rows), tree after tree.

    Unless it is empty, `reached` (n_trees, n_rows) receives the leaves' numbers instead.
    `rounded` (block.size,) and `lanes` (6, the larger of LANES and n_rows) are scratch space.
    A large block thus takes one tree at a time, whose steps and leaves take turns in the cache.
    """
    for i in range(np.uint64(block.size)):
        rounded[i] = block.flat[i]
    at, row_of, tree_of = lanes[0], lanes[1], lanes[2]
    tree, row = first_tree, 0
    while tree < stop_tree and len(block):
        n_lanes = 0
        while n_lanes < len(at) and tree < stop_tree:
            if row == 0 and len(block) >= LANES:
                _fetch_tree(paths, leaves, tree, len(block))
            at[n_lanes], row_of[n_lanes], tree_of[n_lanes] = leaves.roots[tree], row, tree
            n_lanes, row = n_lanes + 1, row + 1
            if row == len(block):
                tree, row = tree + 1, 0
        _descend(paths, block, rounded, at[:n_lanes], row_of, lanes[3:])
        if reached.size:
            for lane in range(n_lanes):
                reached[tree_of[lane], row_of[lane]] = at[lane]
        else:
            _add_leaves(sums, leaves, block, at[:n_lanes], row_of, tree_of)


@inlined
def _add_leaves(
    sums: F64x2, leaves: PackedLeaves, block: F64x2, at: U32, row_of: U32, tree_of: U32
) -> None:
    """Here a leaf has terms only if it has one value."""
    for j in range(leaves.value.shape[1]):
        for lane in range(len(at)):
            prefetch(leaves.value, at[min(lane + 32, len(at) - 1)] * leaves.value.shape[1])
            value = leaves.value[at[lane], j]
            if len(leaves.terms):
                value += affine_part(leaves, at[lane], block, row_of[lane])
            sums[np.uint32(leaves.tree_output[tree_of[lane]] + j), row_of[lane]] += value


@inlined
def _descend(
    paths: PackedSplits, block: F64x2, rounded: F32, at: U32, row_of: U32, moving: U32x2
) -> None:
    """Move each lane to its leaf, _WIDTH at a time. One that has arrived makes way for the next.

    Each pass takes one step in every moving lane, so that no instruction waits for its neighbour.
    """
    lane, node, row, one = moving[0], moving[1], moving[2], np.uint64(1)
    n_moving, n_started, n_lanes = np.uint64(0), np.uint64(0), np.uint64(len(at))
    width = block.shape[1]
    while n_moving or n_started < n_lanes:
        for _ in range(min(np.uint64(_WIDTH) - n_moving, n_lanes - n_started)):
            start = row_of[n_started] * width
            lane[n_moving], node[n_moving], row[n_moving] = n_started, at[n_started], start
            for line in range(0, min(width, 128), 16):
                prefetch(rounded, start + 16 * width + line)
            n_moving, n_started = n_moving + one, n_started + one
        for _ in range(_STRIDE - 1):
            for i in range(n_moving):
                node[i] = _step(paths, block, rounded, row[i], node[i])
        n_left = np.uint64(0)
        for i in range(n_moving):
            last = node[i]
            at[lane[i]] = reached = _step(paths, block, rounded, row[i], last)
            lane[n_left], node[n_left], row[n_left] = lane[i], reached, row[i]
            n_left += np.uint64(reached != last)
        n_moving = n_left


@inlined
def _step(paths: PackedSplits, block: F64x2, rounded: F32, row: int, node: int) -> int:
    """`row` is where the row starts in the flattened block."""
    step = paths.steps[node]
    prefetch(paths.steps, step.left)  # This also keeps the compiler from slow vector gathers.
    cell = np.uint64(row) + step.feature
    right = rounded[cell] > step.threshold
    if not abs(rounded[cell] - step.threshold) > 0:  # A tie, a gap or a category.
        right = goes_right(paths, node, block.flat[cell])
    return np.uint32(step.left + right)  # type: ignore[return-value]


@inlined
def goes_right(paths: PackedSplits, node: int, x: float) -> bool:
    if x != x:
        return bool(paths.missing_right[node])
    if paths.steps[node].threshold != paths.steps[node].threshold:
        return not paths.level_left[np.uint64(paths.threshold[node] + x)]
    return bool(x > paths.threshold[node])


@inlined
def _fetch_tree(paths: PackedSplits, leaves: PackedLeaves, tree: int, n_rows: int) -> None:
    """If the rows will visit most of a tree, memory delivers it faster in order."""
    start, stop = leaves.roots[tree], leaves.roots[tree + 1]
    for node in range(start, stop if stop - start < 32 * n_rows else start, 4):
        prefetch(paths.steps, node)
