"""The sample weights of one tree in a forest, and the minimum leaf weight that they call for."""

import numpy as np

from weald.runtime.arrays import F64, Array, Mask
from weald.tables.weights import weigh_classes
from weald.training.cart.data.dataset import Dataset
from weald.training.cart.forest.bags import Bags
from weald.training.cart.settings import Sampling

_MIN_RATIO = 1.2  # Classes whose rows' weights differ by less count as equal.
_MAX_ROWS, _MAX_CLASS_FRACTION = 10, 0.05  # Limits on the minimum leaf, in rows of the light class.


def tree_weights(data: Dataset, sampling: Sampling, bags: Bags, t: int, held: Mask | None) -> F64:
    """Return each row's weight in tree t, which is 0 if the row is `held` out or not drawn.

    That is its number of draws, times the part of its weight that the draws do not express.
    """
    counts = bags.counts(t).astype(np.float64)
    if held is not None:
        counts[held] = 0
        counts = counts if counts.any() else 1.0 - held
    weights = counts * (data.weights / bags.relative_probabilities)
    if sampling.balanced:
        return np.asarray(weigh_classes("balanced", data.task.target, data.examples.y, weights))
    return weights


def min_leaf_fraction(data: Dataset, sampling: Sampling, weights: F64) -> float:
    """Return `min_weight_fraction_leaf` for a tree, raised where some classes outweigh others.

    A tree that is grown to pure leaves cuts heavy rows out early, in small boxes, and so predicts
    their class less often than without weights. With a minimum weight, a heavy row can be a leaf
    alone and a light one cannot. A tree that is too shallow for pure leaves needs no such limit.
    """
    given = data.settings.min_weight_fraction_leaf
    if not (data.task.target.classifies and (sampling.balanced or data.weights.min() < 1)):
        return given
    if (data.settings.max_depth or np.inf) <= np.log2(len(weights)) - 1:
        return given
    seen = data.known & (weights > 0)[:, None]
    outputs = zip(data.examples.y.reshape(seen.shape).T, seen.T, strict=True)
    min_weight = max(_min_leaf_weight(codes[k], weights[k]) for codes, k in outputs if k.any())
    return max(given, min_weight / float(weights.sum()))


def _min_leaf_weight(codes: Array, weights: F64) -> float:
    """Return the weight of √r rows of the commonest class that another outweighs r times.

    Only what exceeds three standard errors counts toward r, so weights that have nothing to do
    with the class set no limit.
    """
    codes, logs = np.unique(codes, return_inverse=True)[1], np.log(weights)
    sizes = np.bincount(codes)
    means = np.bincount(codes, logs) / sizes
    margins = 3 * (logs - means[codes]).std() / np.sqrt(sizes)
    log_ratios = (means - margins).max() - (means + margins)
    n_light = sizes * (log_ratios > np.log(_MIN_RATIO))
    light = n_light.argmax()
    n_rows = min(np.exp(log_ratios[light] / 2), _MAX_ROWS, _MAX_CLASS_FRACTION * n_light[light])
    return float(n_rows * np.exp(means[light]))
