"""From the grower's planes and hyperplanes to the terms of a `TreeEnsemble`."""

from dataclasses import replace

import numpy as np

from weald.models.hard.ensemble import TreeEnsemble, terms_of
from weald.runtime.arrays import F64, I64, Array, F64x2
from weald.tables.summary.synthetic import MIN_DISTINCT_ROWS
from weald.training.cart.linear.allocation import centred
from weald.training.cart.linear.state import MAX_TERMS, Linear
from weald.training.cart.state import Tree
from weald.training.rounding import round_coarsely

_MARGIN = 0.5  # A slope runs on beyond its leaf's rows for about this share of their range.
_NEGLIGIBLE = 0.25  # Of the squared standard error of a leaf's mean. A smaller term is dropped.


def with_terms(
    trees: TreeEnsemble, tree: Tree, grown_as: I64, linear: Linear, y: F64x2, units: F64
) -> TreeEnsemble:
    """`grown_as` has each node's number before pruning, and the targets `y` are in `units`."""
    splits, leaves = np.flatnonzero(trees.feature >= 0), np.flatnonzero(trees.feature < 0)
    parts = [_of_splits(splits, grown_as[splits], linear, trees.gain)]
    if linear.planes.is_wanted:
        parts.append(_of_leaves(leaves, grown_as[leaves], linear, tree, units))
        share = trees.cover[parts[1]["node"]] / trees.cover[0]
        place = np.searchsorted(
            linear.numbers.column[linear.planes.regressors], parts[1]["feature"]
        )
        parts[1]["gain"] = share * _root_gains(linear, tree, y)[parts[1]["output"], place]
    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return replace(trees, **terms_of(len(trees.feature), **joined))


def nodes_as_leaves(trees: TreeEnsemble, tree: Tree, linear: Linear, units: F64) -> TreeEnsemble:
    """Return for each node of an unpruned tree the tree of one leaf that has its plane."""
    nodes = np.arange(len(tree.nodes))
    terms = _of_leaves(nodes, nodes, linear, tree, units)
    return replace(
        trees, tree_size=np.ones(len(nodes), np.int32), tree_output=0 * trees.left,
        feature=0 * trees.left - 1, value=tree.values * units, level_left=trees.level_left[:0],
        **terms_of(len(nodes), **terms),
    )  # fmt: skip


def _of_splits(nodes: I64, grown_as: I64, linear: Linear, gain: F64) -> dict[str, Array]:
    numbers, own = linear.numbers, linear.hyperplanes
    place, j = np.nonzero(np.arange(MAX_TERMS) < own.n_terms[grown_as, None])
    terms = own.terms[grown_as[place], j]
    number = terms["number"]
    return {
        "node": nodes[place], "feature": numbers.column[number], "output": 0 * number,
        "slope": terms["slope"], "centre": terms["centre"],
        "low": numbers.low[number], "high": numbers.high[number],
        "gain": terms["share"] * gain[nodes[place]],
    }  # fmt: skip


def _of_leaves(
    nodes: I64, grown_as: I64, linear: Linear, tree: Tree, units: F64
) -> dict[str, Array]:
    numbers, planes = linear.numbers, linear.planes
    n_rows = (tree.nodes["stop"] - tree.nodes["start"])[nodes]
    effects = (planes.slopes[grown_as] * planes.spreads["deviation"][grown_as, None]) ** 2
    least = _NEGLIGIBLE * planes.noise[grown_as] / n_rows[:, None]
    least = np.maximum(least, 1e-16 * effects.sum(axis=2))
    least[n_rows < MIN_DISTINCT_ROWS] = np.inf  # Their terms would show the rows.
    place, output, j = np.nonzero(effects > least[:, :, None])
    spreads, number = planes.spreads[grown_as[place], j], planes.regressors[j]
    margin = _MARGIN * (spreads["high"] - spreads["low"])
    centre, width = spreads["centre"], (numbers.high - numbers.low)[number]
    below, above = (
        width * round_coarsely((np.abs(spreads[end] - centre) + margin) / width)
        for end in ("low", "high")
    )
    return {
        "node": nodes[place], "feature": numbers.column[number], "output": output,
        "slope": planes.slopes[grown_as[place], output, j] * units[output], "centre": centre,
        "low": np.maximum(centre - below, numbers.low[number]),
        "high": np.minimum(centre + above, numbers.high[number]),
    }  # fmt: skip


def _root_gains(linear: Linear, tree: Tree, y: F64x2) -> F64x2:
    """Share among the regressors what the root's plane explains, which no split gains again.

    Each one's part is its slope times its covariance with the target. Those sum to the whole.
    """
    rows, planes = tree.order, linear.planes
    share = tree.weights[rows] / tree.weights[rows].sum()
    x = centred(linear.numbers.values[np.ix_(planes.regressors, rows)], share)
    parts = planes.slopes[0] * np.einsum("kr,jr->kj", centred(y[:, rows], share), x)
    whole, positive = parts.sum(axis=1, keepdims=True).clip(0), parts.clip(0)
    return np.asarray(positive * (whole / positive.sum(axis=1, keepdims=True).clip(1e-300)))
