"""Check distributions against targets: their ranks, the coverage of intervals, the log score."""

import numpy as np

from weald.distributions.mixture import Mixture
from weald.runtime.arrays import F64, F64x2
from weald.tables.targets.censoring import closed_intervals

LEVELS = np.r_[np.arange(1, 10) / 10, 0.95]
"""The nominal levels at which coverage is measured."""


def randomised_ranks(dist: Mixture, low: F64x2, high: F64x2, rng: np.random.Generator) -> F64x2:
    """Return the randomised probability integral transform of targets between two ends, (n, d).

    Each rank is drawn evenly from the span of the CDF that its target covers. So under the right
    distribution the ranks are uniform, also for counts, atoms and censored values. A gap's is NaN.
    """
    is_gap = ~(np.isfinite(low) | np.isfinite(high))
    ends = (np.where(is_gap, 0.0, x) for x in (np.nextafter(low, -np.inf), high))
    below, through = (dist.cdf(x).reshape(low.shape) for x in ends)
    return np.where(is_gap, np.nan, through - rng.random(low.shape) * (through - below))


def log_scores(dist: Mixture, low: F64x2, high: F64x2, weights: F64 | None = None) -> F64:
    """Return each output's mean negative log-likelihood of the intervals that are not gaps."""
    scores = np.full(dist.n_outputs, np.nan)
    names = dist.output_names or range(dist.n_outputs)
    for k, is_known in enumerate((np.isfinite(low) | np.isfinite(high)).T):
        if is_known.any():
            own = dist[is_known].marginal([names[k]])
            each = -own.logpdf(closed_intervals(low[is_known, k], high[is_known, k]))
            scores[k] = np.average(each, weights=None if weights is None else weights[is_known])
    return scores


def coverage(ranks: F64x2) -> F64x2:
    """Return the coverage at each of LEVELS, (n_levels, d), of the ranks (n, d) that are known."""
    inside = np.abs(ranks - 0.5) <= LEVELS[:, None, None] / 2
    return np.asarray(inside.sum(axis=1) / np.maximum((~np.isnan(ranks)).sum(axis=0), 1))
