"""Converting CART's tree to the search's start, and the search's tree to one like CART's."""

import numpy as np

from weald.models.hard.ensemble import TreeEnsemble
from weald.runtime.arrays import F64, U8, Array, Mask
from weald.training.cart import state
from weald.training.cart.tree.assembly import GrownTrees, assemble
from weald.training.optimal.problem import MEAN, Problem, Split
from weald.training.optimal.search import Node


def pruned_start(problem: Problem, tree: TreeEnsemble) -> Node:
    """Return the part of a grown tree that costs least."""
    ranks = problem.data.inputs.ranks

    def convert(i: int, member: Mask) -> Node:
        leaf, k = Node(problem.leaf_cost(member)), int(tree.feature[i])
        if k < 0:
            return leaf
        is_left = ranks.values[slice(*ranks.first_value[k : k + 2])][1:] <= tree.threshold[i]
        if tree.n_levels[k]:
            is_left = tree.level_left[slice(*tree.set_start[i : i + 2])]
        split = Split(k, np.append(tree.missing_left[i], is_left))
        left, right = map(convert, [tree.left[i], tree.left[i] + 1], problem.divide(member, split))
        cost = left.cost + right.cost
        return Node(cost, split, (left, right)) if cost < leaf.cost else leaf

    return convert(0, np.ones(len(problem.y), bool))


def as_grown(problem: Problem, root: Node) -> GrownTrees:
    """Return the tree with the statistics of its nodes, as if CART had grown it."""
    order, sides, queue = np.arange(len(problem.y), dtype=np.uint32), np.empty(0, np.uint8), [root]
    nodes = np.zeros(2 * _count_leaves(root) - 1, state.NODE)
    values, nodes["stop"] = np.zeros((len(nodes), problem.data.width)), len(order)
    for i, (_, split, children) in enumerate(queue):  # It grows meanwhile.
        node, rows = nodes[i], order[nodes[i]["start"] : nodes[i]["stop"]]
        node["weight"], node["impurity"], values[i] = _describe(problem, rows, values[i])
        if split is None:
            continue
        ranks = problem.ranks[split.feature][rows]
        if not (is_left := split.is_left[ranks])[ranks > 0].any():  # No threshold is below all.
            is_left, children = ~is_left, children[::-1]
        side = np.full(len(split.is_left), state.HEAVIER, np.uint8)
        side[ranks] = is_left
        node["feature"], node["left"], node["missing"] = split.feature, len(queue), side[0]
        if problem.data.inputs.features.n_levels[split.feature]:
            node["first_side"], sides = len(sides), np.append(sides, side)
        else:
            node["threshold"] = _threshold(problem, split.feature, side)
        rows[:] = np.append(rows[is_left], rows[~is_left])
        ends = node["start"] + np.array([0, is_left.sum(), len(rows)])
        pair = nodes[len(queue) :][:2]
        pair["start"], pair["stop"] = ends[:2], ends[1:]
        values[len(queue) :][:2] = values[i]
        queue += children
    counters = np.array([(len(nodes), 0, 0, len(sides))], state.COUNTERS)
    no_queue = order[:0], np.empty(0), np.empty(0, np.int64)
    tree = state.Tree(nodes, values, sides, order, problem.weights, *no_queue, counters)
    return assemble(tree, np.arange(len(nodes)), None, problem.data)


def _count_leaves(node: Node) -> int:
    return sum(map(_count_leaves, node.children)) or 1


def _describe(problem: Problem, rows: Array, inherited: F64) -> tuple[float, float, F64]:
    """Return a node's weight, its squared error or Gini impurity times that, and its value.

    An output that none of its rows has keeps the value that the node inherited.
    """
    weights, y = problem.weights[rows], problem.y[rows]
    if problem.rows.scoring == MEAN:
        y, known = problem.data.inputs.targets.values[:, rows].T, problem.rows.weight[rows]
        least = np.fmin.reduce(y)
        mean = least + np.nansum(known * (y - least), axis=0) / known.sum(axis=0).clip(1e-300)
        factors = problem.data.output_factors if problem.data.has_gaps else 1.0
        impurity = np.nansum(factors * known * (y - mean) ** 2)
        return weights.sum(), impurity, np.where(np.isnan(mean), inherited, mean)
    sums = np.bincount(y, weights, problem.data.width)
    return sums.sum(), (sums * (1 - sums / sums.sum())).sum(), sums / sums.sum()


def _threshold(problem: Problem, feature: int, side: U8) -> float:
    """Return the midpoint between the two sides' values, or infinity if only gaps go right."""
    ranks = problem.data.inputs.ranks
    values, side = ranks.values[slice(*ranks.first_value[feature : feature + 2])][1:], side[1:]
    if not (side == state.RIGHT).any():
        return np.inf
    below, above = values[side == state.LEFT].item(-1), values[side == state.RIGHT].item(0)
    middle: float = below / 2 + above / 2
    return middle if below <= middle < above else float(below)
