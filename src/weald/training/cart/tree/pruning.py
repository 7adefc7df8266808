"""Pruning a grown tree: by a penalty per leaf, alpha, or by pessimistic errors, as C4.5 does."""

import numpy as np
from scipy.special import betaincinv, chdtri

from weald.runtime.arrays import F64, I32, I64, F64x2
from weald.runtime.compiling import inlined, kernel
from weald.tables.targets.target import Target
from weald.training.cart.state import Nodes, Tree
from weald.training.cart.tree.heap import pop, push

_CONFIDENCE = 0.75  # Of the upper bound on a leaf's error. It is C4.5's.


def prune(tree: Tree, alpha: float) -> tuple[Tree, I64]:
    """Remove the splits that gain at most `alpha` a leaf. Also return the nodes that remain."""
    nodes, gains = tree.nodes, np.empty(len(tree.nodes))
    _fill_gains(gains, nodes)
    nodes["left"] *= find_alphas(nodes["left"], gains)[0] > alpha * (1 + 1e-12)
    return _without_pruned(tree)


def prune_pessimistically(tree: Tree, target: Target) -> tuple[Tree, I64]:
    """Like `prune`, for the splits that do not lower the sum of the leaves' pessimistic errors.

    That is an upper confidence bound: Clopper and Pearson's on an error rate, or the chi-squared
    one on an impurity. There a leaf gets one more row, of its parent's mean impurity.
    """
    nodes, left = tree.nodes, tree.nodes["left"]
    n_rows, splits = 1.0 * (nodes["stop"] - nodes["start"]), np.flatnonzero(left)
    if target.classifies:
        right = np.array([x.max(axis=1) for x in target.split_columns(tree.values)]) * n_rows
        costs = nodes["weight"] * betaincinv(n_rows - right + 1, right, _CONFIDENCE).sum(axis=0)
    else:
        prior = nodes["impurity"] / nodes["weight"]
        prior[left[splits]] = prior[left[splits] + 1] = prior[splits]
        costs = (n_rows * nodes["impurity"] + nodes["weight"] * prior) / chdtri(n_rows, _CONFIDENCE)
    by_depth = splits[nodes["depth"][splits].argsort(kind="stable")]
    levels = np.split(by_depth, np.flatnonzero(np.diff(nodes["depth"][by_depth])) + 1)
    gains = np.zeros(len(nodes), bool)
    for level in reversed(levels):
        below = costs[left[level]] + costs[left[level] + 1]
        gains[level], costs[level] = below < costs[level], np.minimum(below, costs[level])
    for level in levels:
        gains[left[level] + np.arange(2)[:, None]] &= gains[level]
    left *= gains
    return _without_pruned(tree)


def _without_pruned(tree: Tree) -> tuple[Tree, I64]:
    nodes = tree.nodes
    kept, children = np.arange(len(nodes)) == 0, nodes["left"][nodes["left"] > 0]
    kept[children] = kept[children + 1] = True
    nodes["left"] = (kept.cumsum() - 1)[nodes["left"]]
    return tree._replace(nodes=nodes[kept], values=tree.values[kept]), np.flatnonzero(kept)


@inlined
def gain_of(nodes: Nodes, i: int) -> float:
    """Return a split's impurity decrease, per unit of the whole tree's weight; 0 for a leaf."""
    node, is_split = nodes[i], nodes[i].left > 0
    gain = node.impurity - nodes[node.left].impurity - nodes[node.left + is_split].impurity
    return float(gain / nodes[0].weight) if is_split & (gain > 1e-13 * node.impurity) else 0.0


@kernel
def _fill_gains(gains: F64, nodes: Nodes) -> None:
    for i in range(len(nodes)):
        gains[i] = gain_of(nodes, i)


def find_alphas(left: I32, gain: F64) -> tuple[F64, F64]:
    """Return for each split the alpha that removes it, and the rise in impurity at that step.

    The rise is given at the top split of those that go together, and is 0 at the others. `left` is
    0 in a leaf. A child's alpha is never above its parent's.
    """
    parent = np.full(len(left), -1)
    splits = np.flatnonzero(left)
    parent[left[splits]] = parent[left[splits] + 1] = splits
    blocks = np.array([gain, left > 0, np.full(len(left), -1.0)])
    top, heap = np.arange(len(left)), (np.empty(len(left)), np.empty(len(left), np.int64))
    _merge_blocks(parent, blocks, top, *heap)
    return blocks[2, top], np.where(top == np.arange(len(left)), blocks[0], 0.0)


@kernel
def _merge_blocks(parent: I64, blocks: F64x2, top: I64, priorities: F64, queue: I64) -> None:
    """Group the splits into blocks that are pruned together, each named by its `top` node.

    `blocks` (3, n_nodes) has each block's total gain, its number of splits, and its alpha or -1.
    The block of highest mean gain outlasts all that are undecided. If the block above it is
    undecided too, the two must go together; if not, that mean is its alpha.
    """
    gains, counts, alphas, size = blocks[0], blocks[1], blocks[2], 0
    for i in range(len(parent)):
        if counts[i]:
            size = push(priorities, queue, size, gains[i], i)
    while size:
        i, mean = queue[0], priorities[0]
        size = pop(priorities, queue, size)
        if top[i] != i or alphas[i] >= 0 or mean != gains[i] / counts[i]:
            continue
        above = parent[i]
        while above >= 0 and top[above] != above:
            top[above], above = top[top[above]], top[above]
        if above < 0 or alphas[above] > mean * (1 + 1e-12):
            alphas[i] = mean
            continue
        top[i] = above
        gains[above], counts[above] = gains[above] + gains[i], counts[above] + counts[i]
        if alphas[above] < 0:
            size = push(priorities, queue, size, gains[above] / counts[above], above)
    for i in range(len(parent)):
        top[i] = top[top[i]]
