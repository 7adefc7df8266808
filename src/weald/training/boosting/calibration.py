"""What held-out rows say about how far to trust a booster."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from weald.models.links import Link
from weald.models.noise import ConstantNoise
from weald.runtime.arrays import F64, Array, F64x2

_PRIOR_PRECISION = 100.0  # Of the log of the sharpness: a few rows should barely move it.


class HeldOut(NamedTuple):
    raw: F64x2
    y: Array
    weights: F64


def measure_noise(rows: HeldOut, link: Link, aims_at_mean: bool) -> ConstantNoise:
    """Return each output's mean error, unless that should be 0, and the errors' spread about it."""
    shares, errors = rows.weights[:, None] / rows.weights.sum(), rows.y - link.invert(rows.raw)
    offset = np.zeros(errors.shape[1]) if aims_at_mean else (shares * errors).sum(axis=0)
    spread = np.hypot.reduce(np.sqrt(shares) * (errors - offset), initial=0.0)  # Squares overflow.
    return ConstantNoise(offset, spread)


def sharpness(rows: HeldOut, link: Link) -> float:
    """Return the factor on a classifier's scores that fits best: one over the temperature."""
    logits = np.hstack([0 * rows.raw, rows.raw]) if link is Link.LOGISTIC else rows.raw
    margins = logits - logits[np.arange(len(logits)), rows.y][:, None]
    weights = rows.weights * rows.weights.sum() / (rows.weights**2).sum()  # Their effective number.

    def loss(log_factor: float) -> float:
        losses = special.logsumexp(np.exp(log_factor) * margins, axis=1)
        return float((weights * losses).sum() + _PRIOR_PRECISION / 2 * log_factor**2)

    found = optimize.minimize_scalar(loss, bounds=(-1, 1), options={"xatol": 1e-4})
    return round(float(np.exp(found.x)), 3)
