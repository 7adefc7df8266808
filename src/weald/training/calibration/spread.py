"""Fit the few numbers that scale a mixture of leaves until its intervals cover held-out rows."""

from typing import NamedTuple

import numpy as np
import scipy

from weald.distributions.components import Components, centred
from weald.distributions.mixture import Mixture
from weald.models.model import Model
from weald.models.noise.spread_calibration import SpreadCalibration
from weald.runtime.arrays import F64, F64x2, F64x3
from weald.tables.weighted_quantile import weighted_quantile

LEVEL = 0.9
_OUTLIERS = 0.01  # The fraction of rows that the likelihood lets be outliers.
_MOST = (3, 10, 10)
_STEEPER = 4.0  # A number's squared slope, over the variance that its column explains.
_ENOUGH_ROWS = 50  # Fewer cannot show which rows err more, so their spread stays nearly constant.
_ALL_CONSTANT = 0.6  # A normal's deviation, over its typical error.


class Prior(NamedTuple):
    """The usual and least values of s, b and c, which `_fit_numbers` explains.

    Unless they are `shared` by the outputs, those that differ weaken the leaves' own correlations.
    """

    usual: tuple[float, float, float]
    least: tuple[float, float, float]
    shared: bool


class Marginals(NamedTuple):
    """`Components` without the covariances between outputs, which take d times the memory."""

    weights: F64x2
    means: F64x3
    variances: F64x3

    def centred(self, scale: F64) -> tuple[F64x2, F64x3]:
        """Return each row's mean, and its components' offsets from that in units of the scale."""
        return centred(Components(self.weights, self.means, self.variances[:, :, None]), scale)

    def of_output(self, k: int) -> Components:
        return Components(self.weights, self.means[:, [k]], self.variances[:, [k]][:, None])


def extrapolation_of_trees(model: Model, predictions: F64x2, scale: F64) -> F64x2:
    """Return a noise's `extrapolation`, for hard trees with these predictions of typical rows.

    Trees stay flat off the data, where the truth may go on changing at its usual rate. A new level
    may differ from the others as much as they do among themselves.
    """
    variances = ((predictions - predictions[0]) / scale).clip(-1e50, 1e50).var(axis=0)
    fractions = model.importances() * np.where(model.schema.is_categorical, 1.0, _STEEPER)
    return np.outer(fractions, variances)


def fit_spread(
    raw: Marginals, scale: F64, y: F64x2, weights: F64, prior: Prior, n_threads: int
) -> SpreadCalibration:
    """Fit each output's three numbers by likelihood, then scale them until LEVEL is covered."""
    mean, offsets = raw.centred(scale)
    errors, d = (y - mean) / scale, y.shape[1]
    typical = np.array([weighted_quantile(x, weights, LEVEL) or x.max() for x in np.abs(errors).T])
    shrink, widen, constant = np.ones(d), np.zeros(d), np.zeros(d)
    inexact, floor = np.flatnonzero(typical), _ALL_CONSTANT * (1 - len(y) / _ENOUGH_ROWS)
    prior = prior._replace(least=(*prior.least[:2], max(prior.least[2], floor)))
    for some in [inexact] if prior.shared and len(inexact) else inexact[:, None]:
        unit = typical[some, None, None]
        shrink[some], widen[some], constant[some] = _fit_numbers(
            np.tile(raw.weights, (len(some), 1)),
            np.concatenate(offsets[:, some].swapaxes(0, 1) / unit),
            np.concatenate(raw.variances[:, some].swapaxes(0, 1) / unit**2),
            (errors[:, some] / typical[some]).T.ravel(),
            np.tile(weights, len(some)),
            prior,
        )
    constant *= typical
    correlation = _correlation(errors, weights)

    fitted = SpreadCalibration(shrink, widen, correlation * constant * constant[:, None])
    lower, upper = np.empty((2, *y.shape))
    for k in range(d):
        own = SpreadCalibration(shrink[[k]], widen[[k]], fitted.constant[k, k].reshape(1, 1))
        mixture = Mixture.of(own.apply(raw.of_output(k), scale[[k]]), scale[[k]], n_threads)
        lower[:, k], upper[:, k] = mixture.interval(LEVEL) - mean[:, k]
    half_widths = np.maximum(np.where(y > mean, upper, -lower) / scale, 1e-300)
    level = min(LEVEL * (1 + 1 / weights.sum()), 1.0)
    factors = weighted_quantile((np.abs(errors) / half_widths).T, weights, level)
    if level > 1 - 1 / weights.sum():  # The largest error decides, and it is a rough guide.
        freedom, tail = max(weights.sum() - 1, 2), (1 + LEVEL) / 2
        factors *= scipy.special.stdtrit(freedom, tail) / scipy.special.ndtri(tail)
    factors = np.clip(factors * (1 + 1e-6), 0.25, 1e3)  # Errors that tie with the bound are inside.
    return SpreadCalibration(
        shrink * factors, widen * factors, fitted.constant * factors * factors[:, None]
    )


def _fit_numbers(
    mixing: F64x2, offsets: F64x2, variances: F64x2, e: F64, weights: F64, prior: Prior
) -> F64:
    """Return the s, b and c under which errors e, of a typical size of 1, are likeliest.

    A leaf with offset m and variance v gives N(s m, s² v + b² total + c²), where the total is the
    row's raw variance. A row may instead come from a Cauchy distribution, or one would decide all.
    """
    row, _ = counted = np.nonzero(mixing)
    weight, m, v, start = mixing[counted], offsets[counted], variances[counted], np.log(prior.usual)
    total = np.bincount(row, weight * (m * m + v))[row]
    outlying, e = _OUTLIERS / np.pi / (1 + e * e), e[row]

    def loss(logs: F64) -> tuple[float, F64]:
        s, b, c = np.exp(logs)
        variance, gap = s * s * v + b * b * total + c * c, e - s * m
        slope = gap / variance
        density = weight * np.exp(-gap * slope / 2) / np.sqrt(2 * np.pi * variance)
        likelihood = np.bincount(row, density) + outlying
        posterior = density * (weights / likelihood)[row]
        wider = posterior * (slope * slope - 1 / variance)
        gradient = [
            s * (posterior * slope * m + s * wider * v).sum(),
            b * b * (wider * total).sum(),
            c * c * wider.sum(),
        ]
        drift = logs - start
        value = (drift * drift).sum() / 2 - (weights * np.log(likelihood)).sum()
        return value / weights.sum(), (drift - gradient) / weights.sum()

    found = scipy.optimize.minimize(
        loss, start, jac=True, bounds=np.log([prior.least, _MOST]).T, tol=1e-7
    )
    return np.asarray(np.exp(found.x))


def _correlation(errors: F64x2, weights: F64) -> F64x2:
    """Return the errors' correlations, shrunk as if by one uncorrelated row per output."""
    limits = 3 * weighted_quantile(np.abs(errors).T, weights, LEVEL)
    clipped = np.clip(errors / np.maximum(limits, 1e-100), -1, 1)
    products = np.einsum("r,ri,rj->ij", weights, clipped, clipped)
    deviations = np.sqrt(np.maximum(np.diag(products), 1e-100))
    correlation: F64x2 = products / deviations / deviations[:, None]
    correlation *= weights.sum() / (weights.sum() + len(limits))
    np.fill_diagonal(correlation, 1.0)
    return np.asarray((correlation + correlation.T) / 2)
