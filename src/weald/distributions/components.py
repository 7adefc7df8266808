"""`Components`, a block of Gaussian mixtures as arrays: moments, marginals and conditioning.

The matrices are tiny and many, so they are factored all at once, one output at a time. Every sum
stays within a row, which makes a row's result independent of the block that it is in.
"""

import math
from typing import NamedTuple

import numpy as np

from weald.runtime.arrays import F64, I64, Array, F64x2, F64x3, F64x4, Mask

_LOG_ROOT_2_PI = math.log(2 * math.pi) / 2


class Components(NamedTuple):
    """The K components of each of n mixtures over d outputs. Functions may overwrite them."""

    weights: F64x2
    """(n, K). Each row sums to 1, and may hold zeros."""
    means: F64x3
    """(n, d, K), finite and in the user's units."""
    covariances: F64x4
    """(n, d, d, K), positive definite and in units of `scale[i] * scale[j]`."""


def mean(block: Components) -> F64x2:
    """Return (n, d) means, which are exact where the components agree."""
    origin, offsets = _from_heaviest(block)
    return np.asarray(origin + (block.weights[:, None] * offsets).sum(axis=-1))


def covariance(block: Components, scale: F64) -> F64x3:
    """Return (n, d, d) covariances, in units of the scales."""
    offsets = _from_heaviest(block)[1] / scale[:, None]
    offsets -= (block.weights[:, None] * offsets).sum(axis=-1, keepdims=True)
    moments = block.covariances + offsets[:, :, None] * offsets[:, None]
    return np.asarray((block.weights[:, None, None] * moments).sum(axis=-1))


def centred(raw: Components, scale: F64) -> tuple[F64x2, F64x3]:
    """Return each row's mean, and its components' offsets from that in units of the scale."""
    offsets = (raw.means - raw.means[:, :, :1]) / scale[:, None]
    shift = np.einsum("rk,rik->ri", raw.weights, offsets)
    return raw.means[:, :, 0] + shift * scale, offsets - shift[:, :, None]


def split_covariance(raw: Components, offsets: F64x3) -> tuple[F64x3, F64x3]:
    """Return the mean of the components' covariances, and the covariance of their means.

    By the law of total variance, the two sum to the mixture's covariance.
    """
    return np.einsum("rk,rijk->rij", raw.weights, raw.covariances), scatter(raw.weights, offsets)


def scatter(weights: F64x2, offsets: F64x3) -> F64x3:
    """Return the weighted sum of the offsets' outer products, (n, d, d)."""
    return np.asarray(np.einsum("rk,rik,rjk->rij", weights, offsets, offsets))


def outer(vectors: Array) -> Array:
    """Return the outer product of each vector, along the last axis, with itself."""
    return np.asarray(vectors[..., None] * vectors[..., None, :])


def keep_outputs(block: Components, outputs: I64) -> Components:
    """Return the marginal mixtures of some outputs."""
    covariances = block.covariances.take(outputs, axis=1).take(outputs, axis=2)
    return Components(block.weights, block.means.take(outputs, axis=1), covariances)


def observe(block: Components, scale: F64, y: F64x2) -> tuple[Components, F64]:
    """Condition on the finite entries of y. Return the new mixtures, and the log density of y.

    Of the new mixtures, only the outputs that were not observed have a meaning.
    """
    observed = np.isfinite(y)
    floors = pivot_floors(block.covariances)
    residuals = (np.where(observed, y, 0.0)[:, :, None] - block.means) / scale[:, None]
    with np.errstate(divide="ignore", over="ignore"):
        scores = np.log(block.weights)
        for j in np.flatnonzero(observed.any(axis=0)).tolist():
            deviation, column = eliminate(block.covariances, floors, j, observed[:, j])
            z = residuals[:, j] / deviation
            residuals -= column * z[:, None]
            negative_log = np.minimum(z * z / 2, 1e300) + np.log(deviation)
            np.subtract(scores, negative_log, out=scores, where=observed[:, j, None])
    best = scores.max(axis=1)
    weights = np.exp(scores - best[:, None])
    total = weights.sum(axis=1)
    constant = (observed * (np.log(scale) + _LOG_ROOT_2_PI)).sum(axis=1)
    given = Components(weights / total[:, None], residuals * -scale[:, None], block.covariances)
    return given, best + np.log(total) - constant


def pivot_floors(covariances: F64x4) -> F64x3:
    """Return (n, d, K) variances below which a conditional variance is mere rounding error."""
    return np.asarray(np.einsum("njjk->njk", covariances) * 2.0**-52)


def eliminate(covariances: F64x4, floors: F64x3, j: int, rows: Mask) -> tuple[F64x2, F64x3]:
    """Take one Cholesky step in place: in `rows`, condition the covariances on output j.

    Return that output's standard deviation, (n, K), and how far one such deviation moves each
    output, (n, d, K), which is zero in the other rows.
    """
    deviation = np.sqrt(covariances[:, j, j])
    column = covariances[:, j] * (rows[:, None] / deviation)[:, None]
    covariances -= column[:, :, None] * column[:, None]
    variances = np.einsum("njjk->njk", covariances)
    np.maximum(variances, floors, out=variances)
    return deviation, column


def invert(covariances: F64x4) -> tuple[F64x4, F64x2]:
    """Return the inverses and the log determinants, by sweeping on each output in turn."""
    swept, floors = covariances.copy(), pivot_floors(covariances)
    log_determinants = np.zeros_like(floors[:, 0])
    for j in range(swept.shape[1]):
        pivot = np.maximum(swept[:, j, j], floors[:, j])
        column = swept[:, j] / pivot[:, None]
        swept -= column[:, :, None] * swept[:, None, j]
        swept[:, j] = swept[:, :, j] = column
        swept[:, j, j] = -1 / pivot
        log_determinants += np.log(pivot)
    return -swept, log_determinants


def _from_heaviest(block: Components) -> tuple[F64x2, F64x3]:
    """Return the mean of each row's heaviest component, and all the means' offsets from it."""
    origin = np.take_along_axis(block.means, block.weights.argmax(axis=1)[:, None, None], axis=2)
    return origin[:, :, 0], block.means - origin
