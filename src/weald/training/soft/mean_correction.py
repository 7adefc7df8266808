"""Shifting a soft regressor's leaves so that its predictions are unbiased on a skewed target.

The likelihood hardly cares where a wide leaf lies, and clipped gradients hardly move it. With a
skewed target that leaves the mean far off, though the density fits.
"""

from dataclasses import replace

import numpy as np

from weald.models.soft.ensemble import SoftEnsemble
from weald.models.soft.predictor import SoftPredictor
from weald.runtime.arrays import F64, F64x2
from weald.runtime.streams import stream
from weald.tables.features.feature_map import Features

_MAX_ROWS = 20_000
_TOLERANCE = (
    0.02  # The bias to ignore, relative to the mean distance of the targets from their median.
)


def correct_mean(soft: SoftEnsemble, features: Features, y: F64x2, weights: F64x2) -> SoftEnsemble:
    """Move each leaf in proportion to its variance, until the weighted mean error is 0.

    `y` is in the leaves' units, and `weights` has its shape. An output whose mean error is small
    stays as it is, since its leaves may sit exactly on the values that the target takes.
    """
    variances = soft.covariances.diagonal(0, 2, 3)  # (T, L, d)
    predictor, by_leaf = SoftPredictor(soft), np.concatenate(variances).T

    def mean_and_variance(block: F64x2) -> F64x2:
        routing = predictor.route(block)
        return np.hstack([routing.mean(), (routing.weights[:, None] * by_leaf).sum(axis=2)])

    if len(y) > _MAX_ROWS:  # The far targets decide the mean, so they are drawn more often.
        odds: F64 = (weights * (1 + y * y)).sum(axis=1)
        rows = stream(0).choice(len(y), _MAX_ROWS, p=odds / odds.sum())
        features, y, weights = features.take(rows), y[rows], weights[rows] / odds[rows, None]
    means, variance = np.hsplit(predictor.map(mean_and_variance, features, 1), 2)
    leaves = soft.leaves.copy()
    bias, variance, spread = (
        (weights * x).sum(axis=0) for x in (y - means, variance, np.abs(y - np.median(y, axis=0)))
    )
    is_biased = (np.abs(bias) > _TOLERANCE * spread) & (variance > 0)
    leaves[..., 0] += variances * np.divide(bias, variance, out=0 * variance, where=is_biased)
    return replace(soft, leaves=leaves)
