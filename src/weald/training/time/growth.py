"""Fit how the variance grows with the horizon, so that intervals cover the forward folds."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from weald.distributions.bounded import BoundedMixture
from weald.distributions.components import centred, covariance
from weald.distributions.coverage import randomised_ranks
from weald.distributions.mixture import Mixture
from weald.distributions.warp import Warp
from weald.models import uncertainty
from weald.models.model import Model
from weald.runtime.arrays import F64, F64x2, F64x3
from weald.runtime.streams import stream
from weald.tables.examples import Examples
from weald.training.held_out import effective_counts, shuffled_sample, weights_of
from weald.training.time.folds import horizon_of

_ROWS = 1000  # Of each fold.
_COVERAGE = 0.9
_DRIFT = 1.8  # The folds' mean errors are few draws, so their part of the variance gains so much.
_FREEDOM = 6.0  # Of the Student's t that the shape is fitted by.
_PENALTIES = np.tile([0.0, 0.002, 0.02], 2)  # On the coefficients of 1, u and u².
_BISECTIONS, _MOST_LOG_FACTOR = 9, 5.0


class _LaterRows:
    """A model's distributions, without any growth, for a sample of rows that are later than it."""

    def __init__(self, model: Model[Any], rows: Examples, final: Model[Any]) -> None:
        horizon = horizon_of(model)
        n_rows = _ROWS // model.target.n_outputs + 50
        rows = rows.take(shuffled_sample(np.arange(len(rows)), n_rows))
        model = model.with_output(horizon=replace(horizon, growth=0 * horizon.growth))
        self.noise, self.support = uncertainty.noise_of(model), model.target.real_support
        self.parts = uncertainty.components(model, model.feature_map.encode(rows.table))
        self.intervals, self.weights = rows.intervals, effective_counts(weights_of(rows))

        # What follows is in the final model's units, of variance and of time.
        warp, last = _warp_of(model), uncertainty.noise_of(final)
        self.unit = (self.noise.scale / last.scale) ** 2
        self.variances = covariance(self.parts, self.noise.scale).diagonal(0, 1, 2) * self.unit
        span = horizon_of(final)
        horizon = replace(horizon, start=horizon.end - (span.end - span.start))
        self.terms = horizon.variance_terms(rows.table, self.variances)
        self.terms[:, warp.power != _warp_of(final).power, 3:] = 0
        mean = centred(self.parts, self.noise.scale)[0]
        ends = warp.latent_intervals(self.support, *rows.intervals)
        errors = ((mean.clip(*ends) - mean) / last.scale).clip(-1e50, 1e50)
        self.squares = errors**2
        self.counts = self.weights[:, None] * np.isfinite(rows.intervals).any(axis=0)
        totals = [(self.counts * errors**k).sum(axis=0) for k in range(3)]
        self.drift = totals[1] ** 2 / (totals[0] * totals[2]).clip(1e-300)  # Of the squared error.

    def covered(self, growth: F64x2) -> F64:
        """Return the weight of each output's rows that their 90% intervals cover."""
        added = (self.terms * growth).sum(axis=2) / self.unit
        covariances = self.parts.covariances + (added[:, None] * np.eye(len(growth)))[..., None]
        latent = Mixture.of(self.parts._replace(covariances=covariances), self.noise.scale, 1)
        dist = BoundedMixture.around(latent, self.support, self.noise.warp)
        ranks = randomised_ranks(dist, *self.intervals, stream(0))
        return np.asarray((self.counts * (np.abs(ranks - 0.5) <= 0.45)).sum(axis=0))


def fit_growth(final: Model[Any], folds: list[tuple[Model[Any], Examples]]) -> F64x3:
    """Return a `Horizon.growth` for the final model, from models with rows later than they.

    The likelihood of the errors gives its shape, and the coverage of the intervals its size.
    """
    later = [_LaterRows(model, rows, final) for model, rows in folds]
    names = "terms", "variances", "squares", "counts"
    joined = [np.concatenate([getattr(x, name) for x in later]).swapaxes(0, 1) for name in names]
    shape, total = np.array(list(map(_fit_shape, *joined))), joined[-1].sum(axis=1)
    log_factor, step = np.zeros((len(shape), 1)), _MOST_LOG_FACTOR
    wanted = np.minimum(_COVERAGE * (total + 1), total - 1e-9)
    for _ in range(_BISECTIONS):
        covered, step = sum(x.covered(shape * np.exp(log_factor)) for x in later), step / 2
        log_factor += np.where(covered < wanted, step, -step)[:, None]
    drift = np.mean([x.drift for x in later], axis=0)[:, None]
    return np.asarray((shape * np.exp(log_factor) * (1 + _DRIFT * drift)).reshape(-1, 2, 3))


def _fit_shape(terms: F64x2, variances: F64, squares: F64, counts: F64) -> F64:
    """Return one output's six coefficients. Some growth is left for the coverage to scale."""
    if not counts.any():
        return np.zeros(6)
    counts = counts / counts.sum()
    typical, own = np.quantile(squares + variances, 0.75), np.einsum("r,r->", counts, variances)
    units = typical / np.array([own, own, own, 1.0, 1.0, 1.0])
    terms, squares = terms * units / typical, squares / typical
    variances = variances / typical + 1e-9

    def loss(numbers: F64) -> tuple[float, F64]:
        total = variances + (terms * numbers).sum(axis=1)
        ratios = squares / total / (_FREEDOM - 2)
        values = np.log(total) + (_FREEDOM + 1) * np.log1p(ratios)
        slopes = counts * (1 - (_FREEDOM + 1) * ratios / (1 + ratios)) / total
        penalty = (_PENALTIES * numbers).sum()
        return (counts * values).sum() + penalty, np.einsum("r,ri->i", slopes, terms) + _PENALTIES

    found = scipy.optimize.minimize(loss, np.full(6, 0.2), jac=True, bounds=[(0, 1e4)] * 6).x
    return np.asarray((found + np.array([0.01, 0.01, 0, 0, 0, 0])) * units)


def _warp_of(model: Model[Any]) -> Warp:
    return uncertainty.noise_of(model).warp or Warp.identity(model.target.n_outputs)
