"""The covariances of a regression tree's leaves, where some rows lack some outputs."""

import numpy as np

from weald.models.hard.ensemble import TreeEnsemble
from weald.runtime.arrays import U8, Array, F64x2, Mask
from weald.training.cart.state import Tree
from weald.training.correlation import correlation_factor


def factors_with_gaps(
    trees: TreeEnsemble, tree: Tree, impure: Mask, means: F64x2, y: F64x2
) -> tuple[U8, F64x2]:
    """Return `LeafNoise`'s ranks and factors, for the deviations of y from each node's `means`.

    A variance comes from the leaf's rows that have the output, and a correlation from those that
    have both. With under two such rows, an impure leaf takes the variance within the leaves of its
    nearest ancestor that has any.
    """
    leaves, d = np.flatnonzero(impure), len(y)
    starts = tree.nodes["start"][leaves].astype(np.int64)
    sizes = tree.nodes["stop"][leaves] - starts
    firsts = sizes.cumsum() - sizes
    rows = tree.order[np.arange(sizes.sum()) + (starts - firsts).repeat(sizes)]
    known, weights = ~np.isnan(y[:, rows]), tree.weights[rows]
    errors = np.where(known, y[:, rows] - means[leaves].T.repeat(sizes, axis=1), 0.0)

    def by_leaf(terms: Array) -> F64x2:
        return np.add.reduceat(terms, firsts, axis=1).T

    products = np.stack([by_leaf(weights * e * errors) for e in errors], axis=1)
    squares = np.stack([by_leaf(weights * e * e * known) for e in errors], axis=1)
    sums = np.zeros((len(impure), 2, d))
    sums[leaves, 0], sums[leaves, 1] = np.einsum("lii->li", squares), by_leaf(weights * known)
    sums[leaves] *= by_leaf(known)[:, None] > 1
    sums = trees.sum_upward(sums)
    for level in trees.levels[1:]:
        sums[level] = np.where(sums[level, 1:] > 0, sums[level], sums[trees.parent[level]])
    deviations = np.sqrt(sums[leaves, :1] / sums[leaves, 1:].clip(1e-300))
    factors = correlation_factor(products, squares) * deviations
    return (d * impure).astype(np.uint8), factors.reshape(-1, d)
