"""Fit the weights of a blend's members to their out-of-fold predictions."""

from collections.abc import Sequence

import numpy as np
import scipy

from weald.models.blend import floored_log
from weald.runtime.arrays import F64, Array, F64x2
from weald.training.calibration.probabilities import fit_pool
from weald.training.held_out import effective_counts

_POOL_PRECISION = 10.0
_PRIOR_ROWS = 2.0  # As if on so many more rows, the members erred alike and independently.
_REWEIGHINGS = 8
_BIAS_PENALTY = 10.0


def fit_weights(predictions: Sequence[F64x2], y: Array, weights: F64, n_trained: int) -> F64:
    """Return the weights. A regressor's sum to 1, and a classifier's sum sets its temperature."""
    if y.ndim == 1:
        scores = np.array(list(map(floored_log, predictions)))
        return fit_pool(scores, y, weights, _POOL_PRECISION, n_trained)
    errors = np.array([x - y for x in predictions])
    typical = np.quantile(np.abs(errors).mean(axis=0), 0.9, axis=0)
    errors = (errors / np.where(typical > 0, typical, 1.0)).clip(-1e6, 1e6)
    return _least_errors(
        errors.reshape(len(errors), -1), effective_counts(weights).repeat(y.shape[1])
    )


def score(predictions: F64x2, y: Array, weights: F64) -> float:
    """Return the log loss, or the mean of the outputs' root mean squared errors."""
    shares = weights / weights.max() / (weights / weights.max()).sum()
    if y.ndim == 1:
        return float(-(shares * floored_log(predictions)[np.arange(len(y)), y]).sum())
    return float(np.hypot.reduce(np.sqrt(shares)[:, None] * (predictions - y), initial=0.0).mean())


def _least_errors(errors: F64x2, counts: F64) -> F64:
    """Minimise Huber's loss of the weighted errors, by reweighted least squares.

    That alone would favour a member near the median of a skewed target, so the squared mean error
    is penalised too.
    A last equation asks that the weights sum to 1. How nearly it is met only scales them all.
    """
    n_members = len(errors)
    found, biases = np.full(n_members, 1 / n_members), np.average(errors, axis=1, weights=counts)
    for _ in range(_REWEIGHINGS if errors.any() else 0):
        sizes = np.abs((found[:, None] * errors).sum(axis=0))
        robust = counts / np.maximum(sizes, np.quantile(sizes, 0.7) + 1e-6)
        products = np.einsum("r,ir,jr->ij", robust, errors, errors)
        products += _BIAS_PENALTY * robust.sum() * np.outer(biases, biases)
        least = max(products.diagonal().min(), 1e-9 * products.trace())
        products += np.eye(n_members) * least * _PRIOR_ROWS / counts.sum()
        root = np.linalg.cholesky(products / least + 1e-12 * np.eye(n_members)).T
        found = scipy.optimize.nnls(np.vstack([root, np.ones(n_members)]), np.r_[0 * found, 1])[0]
        found /= found.sum()
    return np.asarray(found.round(3) / found.round(3).sum())
