"""Calibrate classifiers by held-out log loss: tempering, temperature, and a blend's weights."""

import numpy as np
import scipy

from weald.models.output import Tempering
from weald.runtime.arrays import F64, I64, Array, F64x2, F64x3
from weald.tables.targets.target import Target
from weald.training.held_out import design_effect, effective_counts

_TRUSTED_ROWS = 100
_TEMPERATURE_PRECISION = 30.0  # A few rows should barely move it.
_LEAST_FACTOR = 0.01  # At 0, every class would tie.


def fit_tempering(
    target: Target, probabilities: F64x2, y: Array, weights: F64, n_trained: int
) -> Tempering:
    """Fit the power and floor by log loss, with a weak prior on changing little."""
    truth, start = _smoothed(target.as_columns(y), weights, n_trained), np.log([1.0, 0.01])
    truth[np.isnan(truth)] = 0.0  # A missing label has no loss.

    def loss(logs: F64) -> float:
        tempered = Tempering(*np.exp(logs)).apply(probabilities, target)
        return float(-(truth * np.log(tempered)).sum() + ((logs - start) ** 2 * [4, 0.1]).sum())

    found = scipy.optimize.minimize(loss, start, bounds=[(-1.5, 1.5), (-12, 2)], tol=1e-7)
    return Tempering(*np.exp(found.x.round(3)).tolist())


def fit_inverse_temperature(
    scores: F64x2, y: Array, weights: F64, groups: I64, n_trained: int, offsets: F64x2 | None = None
) -> float:
    """Return the factor on one classifier's scores that fits best: one over the temperature."""
    logits = scores if offsets is None else scores + offsets
    losses = scipy.special.logsumexp(logits, axis=1) - logits[np.arange(len(y)), y]
    precision = _TEMPERATURE_PRECISION * design_effect(losses[:, None], groups)
    (factor,) = fit_pool(scores[None], y, weights, precision, n_trained, offsets)
    return max(float(factor), _LEAST_FACTOR)


def fit_pool(
    scores: F64x3,
    y: Array,
    weights: F64,
    precision: float,
    n_trained: int,
    offsets: F64x2 | None = None,
) -> F64:
    """Return the weights of a logarithmic opinion pool.

    `scores` (n_members, n_rows, n_classes) are log probabilities, but for a row's constant.
    A prior of this precision draws the weights to equal ones that sum to 1. Members that were
    trained on very few rows are too sure of themselves, so for them it is weaker and sums to less.
    Any `offsets` (n_rows, n_classes) are added to the pool as they are.
    """
    margins = scores - scores[:, np.arange(len(y)), y][:, :, None]
    indicators = y[:, None] == np.arange(scores.shape[2])
    truth, trust = _smoothed(indicators, effective_counts(weights), n_trained), _trust(n_trained)
    usual, precision = np.full(len(scores), trust**0.5 / len(scores)), precision * trust
    weights, expected = truth.sum(axis=1), np.einsum("rk,mrk->m", truth, margins)

    def loss(factors: F64) -> tuple[float, F64]:
        pooled, drift = np.einsum("m,mrk->rk", factors, margins), factors - usual
        pooled += 0.0 if offsets is None else offsets
        losses = scipy.special.logsumexp(pooled, axis=1)
        expected_counts = weights[:, None] * np.exp(pooled - losses[:, None])
        value = (weights * losses).sum() - factors @ expected + precision * (drift @ drift) / 2
        slopes = np.einsum("rk,mrk->m", expected_counts, margins) - expected + precision * drift
        return value / weights.sum(), slopes / weights.sum()

    found = scipy.optimize.minimize(
        loss, usual, jac=True, bounds=[(0, 5 * trust)] * len(usual), tol=1e-10
    )
    return np.asarray(found.x.round(3))


def _trust(n_trained: int) -> float:
    """Return how far, from 0 to 1, to believe the probabilities of a model of so many rows."""
    return min(n_trained / _TRUSTED_ROWS, 1.0)


def _smoothed(truth: F64x2, weights: F64, n_trained: int) -> F64x2:
    """Return weighted indicators of classes, with up to one more row of each class shared out.

    That is Laplace's rule. Without it a tiny table that happens to be separable gives certainty.
    """
    return np.asarray(truth * weights[:, None] + (1 - _trust(n_trained)) / len(truth))
