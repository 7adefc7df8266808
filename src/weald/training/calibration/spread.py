"""Fit the few numbers that scale a mixture of leaves until its intervals cover held-out rows."""

from typing import NamedTuple

import numpy as np
import scipy

from weald.distributions.components import Components, centred
from weald.distributions.mixture import Mixture
from weald.models.model import Model
from weald.models.noise.spread_calibration import SpreadCalibration
from weald.runtime.arrays import F64, F64x2, F64x3, Maskx2
from weald.tables.weighted_quantile import weighted_quantile
from weald.training.correlation import correlation_factor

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
    """Fit each output's three numbers by likelihood, then scale them until LEVEL is covered.

    An output is judged on the rows where its y is not NaN. With no such row it stays as it is.
    """
    (mean, offsets), known = raw.centred(scale), ~np.isnan(y)
    errors, d = np.where(known, (y - mean) / scale, 0.0), y.shape[1]
    typical = _typical_sizes(errors, weights, known)
    typical = np.where(typical, typical, np.abs(errors).max(axis=0))
    shrink, widen, constant = np.ones(d), np.zeros(d), np.zeros(d)
    inexact = np.flatnonzero(typical)
    for some in [inexact] if prior.shared and len(inexact) else inexact[:, None]:
        floor = _ALL_CONSTANT * (1 - known[:, some].sum(axis=0).max() / _ENOUGH_ROWS)
        unit = typical[some, None, None]
        shrink[some], widen[some], constant[some] = _fit_numbers(
            np.tile(raw.weights, (len(some), 1)),
            np.concatenate(offsets[:, some].swapaxes(0, 1) / unit),
            np.concatenate(raw.variances[:, some].swapaxes(0, 1) / unit**2),
            (errors[:, some] / typical[some]).T.ravel(),
            (weights * known.T[some]).ravel(),
            prior._replace(least=(*prior.least[:2], max(prior.least[2], floor))),
        )
    constant *= typical
    correlation = _correlation(errors, weights, known)

    fitted = SpreadCalibration(shrink, widen, correlation * constant * constant[:, None])
    factors = np.ones(d)
    for k in np.flatnonzero(known.any(axis=0)).tolist():
        own = SpreadCalibration(shrink[[k]], widen[[k]], fitted.constant[k, k].reshape(1, 1))
        mixture = Mixture.of(own.apply(raw.of_output(k), scale[[k]]), scale[[k]], n_threads)
        lower, upper = mixture.interval(LEVEL) - mean[:, k]
        half_widths = np.maximum(np.where(y[:, k] > mean[:, k], upper, -lower) / scale[k], 1e-300)
        ratios = np.abs(errors[:, k]) / half_widths
        factors[k] = _covering_factor(ratios[known[:, k]], weights[known[:, k]])
    return SpreadCalibration(
        shrink * factors, widen * factors, fitted.constant * factors * factors[:, None]
    )


def _typical_sizes(errors: F64x2, weights: F64, known: Maskx2) -> F64:
    """Return the size that LEVEL of each output's known errors are within, or 0 if it has none."""
    by_output = zip(np.abs(errors).T, known.T, strict=True)
    return np.array(
        [weighted_quantile(x[k], weights[k], LEVEL) if k.any() else 0.0 for x, k in by_output]
    )


def _covering_factor(ratios: F64, weights: F64) -> float:
    """Return the factor on intervals that covers LEVEL, from errors over their half-widths."""
    level = min(LEVEL * (1 + 1 / weights.sum()), 1.0)
    factor = weighted_quantile(ratios, weights, level)
    if level > 1 - 1 / weights.sum():  # The largest error decides, and it is a rough guide.
        freedom, tail = max(weights.sum() - 1, 2), (1 + LEVEL) / 2
        factor *= scipy.special.stdtrit(freedom, tail) / scipy.special.ndtri(tail)
    return float(np.clip(factor * (1 + 1e-6), 0.25, 1e3))  # Errors that tie with a bound are in.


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


def _correlation(errors: F64x2, weights: F64, known: Maskx2) -> F64x2:
    """Return the errors' correlations, shrunk as if by one uncorrelated row per output."""
    limits = 3 * _typical_sizes(errors, weights, known)
    clipped = np.clip(errors / np.maximum(limits, 1e-100), -1, 1)
    products = np.einsum("r,ri,rj->ij", weights, clipped, clipped)
    if known.all():
        deviations = np.sqrt(np.maximum(np.diag(products), 1e-100))
        correlation: F64x2 = products / deviations / deviations[:, None]
        correlation *= weights.sum() / (weights.sum() + len(limits))
    else:
        counts, squares = (np.einsum("r,ri,rj->ij", weights, x, known) for x in (known, clipped**2))
        factor = correlation_factor(products * counts / (counts + len(limits)), squares)
        correlation = factor.T @ factor
    np.fill_diagonal(correlation, 1.0)
    return np.asarray((correlation + correlation.T) / 2)
