"""The weights that one tree gives the rows, and the least weight of its leaves."""

import numpy as np

from weald.runtime.arrays import F64, Array, Mask
from weald.tables.weights import weigh_classes
from weald.training.cart.data.dataset import Dataset
from weald.training.cart.forest.bags import Bags
from weald.training.cart.settings import Sampling, TreeSettings

_LEAST_RATIO = 1.2
_MOST_ROWS = 10
_MOST_OF_CLASS = 0.05


def weigh_rows(data: Dataset, sampling: Sampling, bags: Bags, tree: int, held: Mask | None) -> F64:
    """Return each row's draws, times the part of its weight that its chance does not express."""
    counts = bags.counts(tree).astype(np.float64)
    if held is not None:
        counts[held] = 0
        counts = counts if counts.any() else 1.0 - held
    weights = counts * (data.weights / bags.relative_chances)
    if sampling.balanced:
        balanced = weigh_classes("balanced", data.task.target, data.examples.y, weights)
        assert balanced is not None
        return balanced
    return weights


def needs_least_weight(data: Dataset, settings: TreeSettings, sampling: Sampling) -> bool:
    """Return whether a classifier's rows have weights, and its trees the depth for pure leaves."""
    is_weighted = sampling.balanced or data.weights.min() < 1
    is_deep = (settings.max_depth or np.inf) > np.log2(len(data.weights)) - 1
    return bool(data.task.target.classifies and is_weighted and is_deep)


def least_leaf_share(classes: Array, weights: F64) -> float:
    """Return the least share of a tree's weight in a leaf, where some classes outweigh others.

    A tree that is grown to pure leaves cuts heavy rows out early, in small boxes, and so predicts
    their class less often than without weights. With a least weight, a heavy row can be a leaf
    alone and a light one cannot. `classes` is (n_rows,) or (n_rows, n_outputs).
    """
    seen = np.flatnonzero(weights)
    outputs = classes[seen].reshape(len(seen), -1).T
    return max(_least_weight(codes, weights[seen]) for codes in outputs) / float(weights.sum())


def _least_weight(codes: Array, weights: F64) -> float:
    """Return the weight of √r rows of the commonest class that another outweighs r times.

    Only what exceeds three standard errors counts toward r, so weights that have nothing to do
    with the class set no limit.
    """
    codes, logs = np.unique(codes, return_inverse=True)[1], np.log(weights)
    sizes = np.bincount(codes)
    means = np.bincount(codes, logs) / sizes
    margins = 3 * (logs - means[codes]).std() / np.sqrt(sizes)
    log_ratios = (means - margins).max() - (means + margins)
    n_outweighed = sizes * (log_ratios > np.log(_LEAST_RATIO))
    light = n_outweighed.argmax()
    n_rows = min(np.exp(log_ratios[light] / 2), _MOST_ROWS, _MOST_OF_CLASS * n_outweighed[light])
    return float(n_rows * np.exp(means[light]))
