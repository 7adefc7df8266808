"""Backfitting given trees to targets, each pruned optimally under a penalty per leaf.

A tree that is pruned to its root adds nothing, so the penalty also chooses the trees.
"""

from typing import NamedTuple

import numpy as np

from weald.models.hard.ensemble import TreeEnsemble
from weald.runtime.arrays import F64, I32, F64x2, F64x3, I32x2, Mask
from weald.runtime.compiling import kernel

_RIDGE = 5.0  # In rows.
_COOLING, _MAX_COOLING_SWEEPS, _STEERING_SWEEPS, _LAST_SWEEPS = 0.7, 100, 10, 8


class _Tree(NamedTuple):
    """One tree's nodes: where it had splits, which are kept, and what each node adds."""

    left: I32  # 0 in a leaf.
    is_split: Mask
    value: F64x2  # A node below a kept leaf has that leaf's.


class _Rows(NamedTuple):
    residuals: F64x2
    weights: F64x2
    ridge: F64


class Backfitting:
    """Fits `targets` (n_rows, n_outputs), by weighted least squares.

    `leaves` (n_trees, n_rows) has each row's leaf in each tree, counted from its root.
    """

    def __init__(self, trees: TreeEnsemble, leaves: I32x2, targets: F64x2, weights: F64x2) -> None:
        self.baseline, self.leaves = np.average(targets, axis=0, weights=weights), leaves
        self.rows = _Rows(
            np.ascontiguousarray(targets - self.baseline),
            np.ascontiguousarray(weights),
            _RIDGE * weights.mean(axis=0),
        )
        self.is_split = np.zeros(len(trees.left), bool)
        self.value = np.zeros((len(trees.left), len(self.baseline)))
        parts = trees.left * (trees.feature >= 0), self.is_split, self.value
        self.trees = [_Tree(*(x[trees.nodes_of(t)] for x in parts)) for t in range(len(trees))]
        self.n_leaves = np.zeros(len(trees), np.int64)
        self.scratch = (
            np.empty((trees.tree_size.max(), 2, len(self.baseline))),
            np.empty(trees.tree_size.max()),
        )

    def run(self, max_leaves: int) -> None:
        """Lower the penalty until the budget is spent, hold it there, and refit the leaves."""
        penalty = total = float((self.rows.weights * self.rows.residuals**2).sum()) / 8
        for _ in range(_MAX_COOLING_SWEEPS):
            if self._sweep(penalty) >= max_leaves or penalty <= 1e-12 * total:
                break
            penalty *= _COOLING if 30 * self.n_leaves.sum() > max_leaves else _COOLING**2
        for _ in range(_STEERING_SWEEPS):
            penalty *= np.clip(self.n_leaves.sum() / max_leaves, 0.7, 1.5)
            self._sweep(penalty)
        for _ in range(_STEERING_SWEEPS):
            if self.n_leaves.sum() < 0.95 * max_leaves:
                self._sweep(penalty := 0.9 * penalty)
        while (excess := self.n_leaves.sum() / max_leaves - 1) > 0:
            self._sweep(penalty := penalty * (1.02 + min(excess, 0.1)), max_leaves)
        for _ in range(_LAST_SWEEPS):
            self._sweep(-1.0)

    def _sweep(self, penalty: float, enough: int = -1) -> int:
        """Refit each tree in turn, until there are few `enough` leaves. Return their number."""
        for t, tree in enumerate(self.trees):
            if penalty >= 0 or self.n_leaves[t]:
                self.n_leaves[t] = _refit(tree, self.leaves[t], self.rows, penalty, *self.scratch)
            if enough >= 0 and self.n_leaves.sum() <= enough:
                break
        self.baseline += (
            mean := np.average(self.rows.residuals, axis=0, weights=self.rows.weights)
        )
        self.rows.residuals[:] -= mean
        return int(self.n_leaves.sum())


@kernel
def _refit(tree: _Tree, leaves: I32, rows: _Rows, penalty: float, sums: F64x3, scores: F64) -> int:
    """Replace a tree by its best pruning for what the others leave, and return its leaves' number.

    With a negative penalty, the splits stay and only the values change.
    """
    n_nodes, n_outputs = tree.value.shape
    for i in range(n_nodes):
        for k in range(n_outputs):
            sums[i, 0, k] = sums[i, 1, k] = 0.0
    was_used = tree.is_split[0]
    for row in range(len(leaves)):
        leaf = np.uint32(leaves[row])
        for k in range(np.uint32(n_outputs)):
            sums[leaf, 0, k] += rows.weights[row, k] * rows.residuals[row, k]
            sums[leaf, 1, k] += rows.weights[row, k]
    for i in range(n_nodes - 1, -1, -1):
        left, score = tree.left[i], -penalty
        for k in range(n_outputs):
            if left:
                sums[i, 0, k] = sums[left, 0, k] + sums[left + 1, 0, k]
                sums[i, 1, k] = sums[left, 1, k] + sums[left + 1, 1, k]
            else:
                sums[i, 0, k] += sums[i, 1, k] * tree.value[i, k]
            score += sums[i, 0, k] ** 2 / (sums[i, 1, k] + rows.ridge[k])
        below = scores[left] + scores[left + 1] if left else -np.inf
        if penalty >= 0:
            tree.is_split[i] = below > (score if i else -penalty)
        scores[i] = max(score, below)
    if not (was_used or tree.is_split[0]):
        for i in range(n_nodes):
            tree.is_split[i] = False
        return 0
    n_leaves = 0
    for k in range(n_outputs):  # From here on, the sums are a node's new value and its change.
        sums[0, 0, k] = 0.0
    for i in range(n_nodes):
        left = tree.left[i]
        for child in range(left, left + 2 if left else 0):
            tree.is_split[child] &= tree.is_split[i]
            n_leaves += tree.is_split[i] and not tree.is_split[child]
            for k in range(n_outputs):
                own = sums[child, 0, k] / (sums[child, 1, k] + rows.ridge[k])
                sums[child, 0, k] = own if tree.is_split[i] else sums[i, 0, k]
        for k in range(n_outputs):
            sums[i, 1, k], tree.value[i, k] = sums[i, 0, k] - tree.value[i, k], sums[i, 0, k]
    for row in range(len(leaves)):
        for k in range(np.uint32(n_outputs)):
            rows.residuals[row, k] -= sums[np.uint32(leaves[row]), 1, k]
    return n_leaves
