"""Fitting an ensemble's calibration to its answers for rows that it never saw."""

from typing import NamedTuple

import numpy as np
import scipy

from weald.distributions.components import Components, centred
from weald.distributions.mixture import Mixture
from weald.models.noise.spread_calibration import SpreadCalibration
from weald.models.tempering import Tempering
from weald.runtime.arrays import F64, I64, Array, F64x2, F64x3
from weald.tables.targets import Target

LEVEL = 0.9
_STRAY = 0.01  # The share of rows that the likelihood lets be outliers.
_MOST = (3, 10, 10)
_MOST_REDUNDANCY = 20
_TRUSTED_ROWS = 100
_SKEWED = 0.25  # From the median to the mean, over the mean distance from the median.
_TELLING_ROWS = 50  # Fewer cannot show which rows err more, so their spread stays nearly constant.
_ALL_CONSTANT = 0.6  # A normal's deviation, over its typical error.


class Prior(NamedTuple):
    """What is expected of s, b and c, which `_fit_numbers` explains.

    If the outputs do not `share` them, those that differ weaken the leaves' own correlations.
    """

    usual: tuple[float, float, float]
    least: tuple[float, float, float]
    share: bool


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


def as_counts(weights: F64) -> F64:
    """Cap the top hundredth of the weights, and make them sum to their effective number."""
    capped: F64 = np.minimum(weights / np.quantile(weights, 0.99, method="lower"), 1.0)
    capped *= capped.sum() / (capped * capped).sum()
    return capped


def is_skewed(values: F64x2, weights: F64) -> bool:
    """Tell whether a long tail carries the mean of some column far from its median."""
    values = values / np.maximum(np.abs(values).max(axis=0), 1e-300)
    offsets = values - np.quantile(values, 0.5, axis=0, weights=weights, method="inverted_cdf")
    mean, spread = (np.average(x, axis=0, weights=weights) for x in (offsets, np.abs(offsets)))
    return bool((np.abs(mean) > _SKEWED * spread).any())


def trust(n_trained: int) -> float:
    """Return how far, from 0 to 1, to believe the probabilities of a model of so many rows."""
    return min(n_trained / _TRUSTED_ROWS, 1.0)


def smoothed(truth: F64x2, weights: F64, n_trained: int) -> F64x2:
    """Return weighted indicators of classes, with up to one more row of each class shared out.

    That is Laplace's rule. Without it a tiny table that happens to be separable gives certainty.
    """
    return np.asarray(truth * weights[:, None] + (1 - trust(n_trained)) / len(truth))


def redundancy(errors: F64x2, groups: I64) -> float:
    """Return how many rows say as much as one would, since those of a group err alike."""
    signs = np.sign(errors - np.median(errors, axis=0))
    together = sum((np.bincount(groups, column) ** 2).sum() for column in signs.T)
    return float(np.clip(together / (np.abs(signs).sum() or 1), 1, _MOST_REDUNDANCY))


def fit_tempering(
    target: Target, shares: F64x2, y: Array, weights: F64, n_trained: int
) -> Tempering:
    """Minimise the log loss, with a weak pull toward changing little."""
    truth, start = smoothed(target.as_columns(y), weights, n_trained), np.log([1.0, 0.01])

    def loss(logs: F64) -> float:
        tempered = Tempering(*np.exp(logs)).apply(shares, target)
        return float(-(truth * np.log(tempered)).sum() + ((logs - start) ** 2 * [4, 0.1]).sum())

    found = scipy.optimize.minimize(loss, start, bounds=[(-1.5, 1.5), (-12, 2)], tol=1e-7)
    return Tempering(*np.exp(found.x.round(3)).tolist())


def fit_stretch(
    raw: Marginals, scale: F64, y: F64x2, weights: F64, prior: Prior, n_threads: int
) -> SpreadCalibration:
    """Fit each output's three numbers by likelihood, then scale them until LEVEL is covered."""
    mean, offsets = raw.centred(scale)
    errors, d = (y - mean) / scale, y.shape[1]
    typical = np.array([_quantile(x, weights, LEVEL) or x.max() for x in np.abs(errors).T])
    shrink, widen, constant = np.ones(d), np.zeros(d), np.zeros(d)
    erring, floor = np.flatnonzero(typical), _ALL_CONSTANT * (1 - len(y) / _TELLING_ROWS)
    prior = prior._replace(least=(*prior.least[:2], max(prior.least[2], floor)))
    for some in [erring] if prior.share and len(erring) else erring[:, None]:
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

    stretch = SpreadCalibration(shrink, widen, correlation * constant * constant[:, None])
    lower, upper = np.empty((2, *y.shape))
    for k in range(d):
        own = SpreadCalibration(shrink[[k]], widen[[k]], stretch.constant[k, k].reshape(1, 1))
        mixture = Mixture.of(own.apply(raw.of_output(k), scale[[k]]), scale[[k]], n_threads)
        lower[:, k], upper[:, k] = mixture.interval(LEVEL) - mean[:, k]
    reach = np.maximum(np.where(y > mean, upper, -lower) / scale, 1e-300)
    level = min(LEVEL * (1 + 1 / weights.sum()), 1.0)
    factors = np.array([_quantile(ratios, weights, level) for ratios in (np.abs(errors) / reach).T])
    if level > 1 - 1 / weights.sum():  # The largest error decides, and it is a rough guide.
        freedom, tail = max(weights.sum() - 1, 2), (1 + LEVEL) / 2
        factors *= scipy.special.stdtrit(freedom, tail) / scipy.special.ndtri(tail)
    factors = np.clip(factors * (1 + 1e-6), 0.25, 1e3)  # Errors that tie with the bound are inside.
    return SpreadCalibration(
        shrink * factors, widen * factors, stretch.constant * factors * factors[:, None]
    )


def _fit_numbers(
    shares: F64x2, offsets: F64x2, variances: F64x2, e: F64, weights: F64, prior: Prior
) -> F64:
    """Return the s, b and c under which errors e, of a typical size of 1, are likeliest.

    A leaf with offset m and variance v gives N(s m, s² v + b² total + c²), where the total is the
    row's raw variance. A row may instead come from a Cauchy distribution, or one would decide all.
    """
    row, _ = counted = np.nonzero(shares)
    share, m, v, start = shares[counted], offsets[counted], variances[counted], np.log(prior.usual)
    total = np.bincount(row, share * (m * m + v))[row]
    stray, e = _STRAY / np.pi / (1 + e * e), e[row]

    def loss(logs: F64) -> tuple[float, F64]:
        s, b, c = np.exp(logs)
        variance, gap = s * s * v + b * b * total + c * c, e - s * m
        slope = gap / variance
        density = share * np.exp(-gap * slope / 2) / np.sqrt(2 * np.pi * variance)
        likelihood = np.bincount(row, density) + stray
        pull = density * (weights / likelihood)[row]
        wider = pull * (slope * slope - 1 / variance)
        gradient = [
            s * (pull * slope * m + s * wider * v).sum(),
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
    limits = 3 * np.array([_quantile(np.abs(column), weights, LEVEL) for column in errors.T])
    clipped = np.clip(errors / np.maximum(limits, 1e-100), -1, 1)
    products = np.einsum("r,ri,rj->ij", weights, clipped, clipped)
    deviations = np.sqrt(np.maximum(np.diag(products), 1e-100))
    correlation: F64x2 = products / deviations / deviations[:, None]
    correlation *= weights.sum() / (weights.sum() + len(limits))
    np.fill_diagonal(correlation, 1.0)
    return np.asarray((correlation + correlation.T) / 2)


def _quantile(values: F64, weights: F64, level: float) -> float:
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))
