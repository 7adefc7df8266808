"""Condition Gaussian mixtures on intervals: the probability of each, and what it says of others."""

import numpy as np
from scipy.special import log_ndtr, logsumexp

from weald.distributions.components import Components, observe, pivot_floors
from weald.runtime.arrays import F64, Array, F64x2

_NARROW = 1e-5  # In deviations. Within so little, the density is taken as constant.
_FARTHEST = 1e150


def log_normal_mass(low: Array, high: Array) -> Array:
    """Return log P(low < Z < high) for a standard normal Z, accurately in both tails."""
    low, high = low.clip(-_FARTHEST, _FARTHEST), high.clip(-_FARTHEST, _FARTHEST)
    is_upper = low + high > 0
    far, near = log_ndtr(np.where(is_upper, -high, low)), log_ndtr(np.where(is_upper, -low, high))
    with np.errstate(divide="ignore"):
        narrow = _log_density((low + high) / 2) + np.log(high - low)
        wide = near + np.log(-np.expm1(far - near))
    return np.asarray(np.where(high - low < _NARROW, narrow, wide))


def truncated_moments(low: Array, high: Array) -> tuple[Array, Array, Array]:
    """Return `log_normal_mass`, and the mean and variance of Z between the ends."""
    a, b = low.clip(-1e4, 1e4 - 1), high.clip(1 - 1e4, 1e4)
    log_mass = log_normal_mass(a, np.maximum(b, a + 1e-9))
    at_a, at_b = (np.exp(_log_density(x) - log_mass) for x in (a, b))
    mean = (at_a - at_b).clip(a, b)
    variance = 1 + (a - mean) * at_a - (b - mean) * at_b
    # Where that cancels, the density is nearly uniform or exponential, and these bounds are tight.
    most = np.minimum((b - a) ** 2 / 12, np.minimum(mean - a, b - mean) ** 2)
    return log_mass, mean.clip(low, high), variance.clip(0, np.minimum(most, 1))


def observe_intervals(
    block: Components, scale: F64, low: F64x2, high: F64x2
) -> tuple[Components, F64]:
    """Like `observe`, for outputs that lie between two ends. Equal ends are exact values.

    Given one interval in a row, the weights, means and covariances are exact, but a component is
    only nearly normal. So from a row's second interval on, its probability is approximate.
    """
    block, total = observe(block, scale, np.where(low == high, low, np.nan))
    (weights, means, covariances), floors = block, pivot_floors(block.covariances)
    is_interval = (low < high) & (np.isfinite(low) | np.isfinite(high))
    for j in np.flatnonzero(is_interval.any(axis=0)).tolist():
        rows = np.flatnonzero(is_interval[:, j])
        deviation = np.sqrt(covariances[rows, j, j])
        ends = [(x[rows, j, None] - means[rows, j]) / scale[j] / deviation for x in (low, high)]
        _, mean, variance = truncated_moments(*ends)
        column = covariances[rows, j] / deviation[:, None]
        means[rows] += column * mean[:, None] * scale[:, None]
        covariances[rows] -= column[:, :, None] * (column * (1 - variance)[:, None])[:, None]
        with np.errstate(divide="ignore"):
            scores = np.log(weights[rows]) + log_normal_mass(*ends).clip(-1e300)
        log_mass = logsumexp(scores, axis=1)
        weights[rows] = np.exp(scores - scores.max(axis=1, keepdims=True))
        weights[rows] /= weights[rows].sum(axis=1, keepdims=True)
        total[rows] += log_mass
        variances = np.einsum("njjk->njk", covariances)
        np.maximum(variances, floors, out=variances)
    return block, total


def _log_density(z: Array) -> Array:
    return np.asarray(-z * z / 2 - np.log(2 * np.pi) / 2)
