"""Converting a grown tree's linear leaves and oblique splits to the terms of a `TreeEnsemble`."""

from dataclasses import replace

import numpy as np

from weald.models.hard.ensemble import TreeEnsemble, terms_of
from weald.runtime.arrays import F64, I64, Array, F64x2
from weald.tables.summary.synthetic import MIN_DISTINCT_ROWS
from weald.training.cart.linear.allocation import centred
from weald.training.cart.linear.state import MAX_TERMS, Linear
from weald.training.cart.state import Tree
from weald.training.rounding import round_coarsely

_MARGIN = 0.5  # A term extrapolates beyond its leaf's rows by about this fraction of their range.
_NEGLIGIBLE = 0.25  # Of the squared standard error of a leaf's mean. A smaller term is dropped.


def with_terms(
    trees: TreeEnsemble, tree: Tree, unpruned: I64, linear: Linear, y: F64x2, units: F64
) -> TreeEnsemble:
    """Return the ensemble of one tree, with the terms of its oblique splits and linear leaves.

    `unpruned` has each node's number before pruning, and the targets `y` are in `units`.
    """
    splits, leaves = np.flatnonzero(trees.feature >= 0), np.flatnonzero(trees.feature < 0)
    parts = [_split_terms(splits, unpruned[splits], linear, trees.gain)]
    if linear.leaves.enabled:
        parts.append(terms := _leaf_terms(leaves, unpruned[leaves], linear, tree, units))
        fraction = trees.cover[terms["node"]] / trees.cover[0]
        j = np.searchsorted(linear.numeric.column[linear.leaves.regressors], terms["feature"])
        terms["gain"] = fraction * _root_gains(linear, tree, y)[terms["output"], j]
    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return replace(trees, **terms_of(len(trees.feature), **joined))


def nodes_as_leaves(trees: TreeEnsemble, tree: Tree, linear: Linear, units: F64) -> TreeEnsemble:
    """Return for each node of an unpruned tree a tree of one leaf, with the node's linear model."""
    nodes = np.arange(len(tree.nodes))
    terms = _leaf_terms(nodes, nodes, linear, tree, units)
    return replace(
        trees, tree_size=np.ones(len(nodes), np.int32), tree_output=0 * trees.left,
        feature=0 * trees.left - 1, value=tree.values * units, level_left=trees.level_left[:0],
        **terms_of(len(nodes), **terms),
    )  # fmt: skip


def _split_terms(nodes: I64, unpruned: I64, linear: Linear, gain: F64) -> dict[str, Array]:
    """Return the terms of these nodes' oblique splits, as arguments for `terms_of`."""
    numeric, oblique = linear.numeric, linear.oblique
    i, j = np.nonzero(np.arange(MAX_TERMS) < oblique.n_terms[unpruned, None])
    terms = oblique.terms[unpruned[i], j]
    index = terms["numeric_index"]
    return {
        "node": nodes[i], "feature": numeric.column[index], "output": 0 * index,
        "slope": terms["coef"], "centre": terms["centre"],
        "low": numeric.low[index], "high": numeric.high[index],
        "gain": terms["gain_fraction"] * gain[nodes[i]],
    }  # fmt: skip


def _leaf_terms(
    nodes: I64, unpruned: I64, linear: Linear, tree: Tree, units: F64
) -> dict[str, Array]:
    """Return the terms of these nodes' linear models, as arguments for `terms_of` but for gain."""
    numeric, leaves = linear.numeric, linear.leaves
    n_rows = (tree.nodes["stop"] - tree.nodes["start"])[nodes]
    effects = (leaves.coef[unpruned] * leaves.stats["std"][unpruned, None]) ** 2
    min_effect = _NEGLIGIBLE * leaves.mse[unpruned] / n_rows[:, None]
    min_effect = np.maximum(min_effect, 1e-16 * effects.sum(axis=2))
    min_effect[n_rows < MIN_DISTINCT_ROWS] = np.inf  # Such a leaf's terms would reveal its rows.
    i, output, j = np.nonzero(effects > min_effect[:, :, None])
    stats, index = leaves.stats[unpruned[i], j], leaves.regressors[j]
    margin = _MARGIN * (stats["high"] - stats["low"])
    centre, width = stats["centre"], (numeric.high - numeric.low)[index]
    ends = np.array([stats["low"], stats["high"]])
    below, above = width * round_coarsely((np.abs(ends - centre) + margin) / width)
    return {
        "node": nodes[i], "feature": numeric.column[index], "output": output,
        "slope": leaves.coef[unpruned[i], output, j] * units[output], "centre": centre,
        "low": np.maximum(centre - below, numeric.low[index]),
        "high": np.minimum(centre + above, numeric.high[index]),
    }  # fmt: skip


def _root_gains(linear: Linear, tree: Tree, y: F64x2) -> F64x2:
    """Return each regressor's part of the variance that the root's model explains, by output.

    No split gains that variance again. A regressor's part is its coefficient times its covariance
    with the target, and those products sum to the whole.
    """
    rows, leaves = tree.order, linear.leaves
    fractions = tree.weights[rows] / tree.weights[rows].sum()
    x = centred(linear.numeric.values[np.ix_(leaves.regressors, rows)], fractions)
    parts = leaves.coef[0] * np.einsum("kr,jr->kj", centred(y[:, rows], fractions), x)
    whole, positive = parts.sum(axis=1, keepdims=True).clip(0), parts.clip(0)
    return np.asarray(positive * (whole / positive.sum(axis=1, keepdims=True).clip(1e-300)))
