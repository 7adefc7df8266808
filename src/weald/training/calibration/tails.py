"""Adjust the far tail of a skewed target's distribution, until its mean is that of the predictions.

A few held-out rows say little of a tail that carries the mean. The predictions rest on all rows.
"""

from dataclasses import replace

import numpy as np

from weald.distributions.bounded import BoundedMixture
from weald.distributions.mixture import Mixture
from weald.models.noise.residuals import Inputs, ResidualNoise
from weald.runtime.arrays import F64
from weald.tables.targets.support import Support

_TOLERANCE = 0.02
_MOST_LOG_CHANGE = 6.0
_BISECTIONS = 10


def match_mean(
    noise: ResidualNoise, rows: Inputs, weights: F64, wanted: F64, support: Support
) -> ResidualNoise:
    """Return the noise whose mean over these rows is `wanted`, as nearly as may be.

    Only an output with a single bound is changed. The rows' spread is in the targets' units.
    """
    bound = np.where(np.isfinite(support.low), support.low, support.high)
    has_tail = np.isfinite(support.low) != np.isfinite(support.high)

    def excess(noise: ResidualNoise) -> F64:
        parts = noise.components(Inputs(rows.known, noise.to_latent(rows.spread, support)))
        dist = BoundedMixture.around(Mixture.of(parts, noise.scale, 1), support, noise.warp)
        means = np.average(dist.mean().reshape(len(weights), -1), axis=0, weights=weights)
        return np.asarray(np.where(np.isfinite(support.low), 1, -1) * (means - wanted))

    is_off = has_tail & (np.abs(first := excess(noise)) > _TOLERANCE * np.abs(wanted - bound))
    if not is_off.any():
        return noise
    farthest = np.abs(support.clip(rows.spread.mean) - np.where(has_tail, bound, 0.0)).max(axis=0)
    step = is_off * _MOST_LOG_CHANGE / 2
    change = -np.sign(first) * step
    for _ in range(_BISECTIONS):
        step = step / 2
        change -= np.sign(excess(_with_tail(noise, change, farthest))) * step
    return _with_tail(noise, change, farthest)


def _with_tail(noise: ResidualNoise, log_change: F64, farthest: F64) -> ResidualNoise:
    """Lengthen a tail by the outliers' width, or shorten it by straightening the warp sooner.

    The warp stays curved up to the `farthest` prediction, or whole distributions would narrow.
    """
    model, warp, factor = noise.residual_model, noise.warp, np.exp(log_change)
    if warp is not None:
        far = np.maximum(warp.far * factor.clip(max=1), np.maximum(2 * warp.near, farthest))
        warp = warp._replace(far=np.minimum(far, warp.far))
    model = replace(model, outlier_width=model.outlier_width * factor.clip(1))
    return replace(noise, residual_model=model, warp=warp)
