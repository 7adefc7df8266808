"""Correlations between outputs with gaps, each pair's from the rows that have both."""

import numpy as np

from weald.runtime.arrays import Array


def correlation_factor(products: Array, squares: Array) -> Array:
    """Return an F whose FᵀF is a valid correlation matrix. All three arrays are (..., d, d).

    Over the rows that have both outputs, `products[i, j]` sums e_i e_j and `squares[i, j]` sums
    e_i². Pairs from different rows can contradict each other, so negative eigenvalues become 0.
    """
    roots = np.sqrt(squares).clip(1e-150)
    pairs = products / roots / roots.swapaxes(-1, -2)
    values, vectors = np.linalg.eigh(np.where(np.eye(pairs.shape[-1], dtype=bool), 1.0, pairs))
    factor = np.sqrt(values.clip(0))[..., None] * vectors.swapaxes(-1, -2)
    return np.asarray(factor / np.linalg.norm(factor, axis=-2, keepdims=True))
