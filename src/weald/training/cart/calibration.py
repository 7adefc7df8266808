"""What rows that the trees never saw say about how far to trust them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import optimize

from weald.distributions.mixture import Components, Mixture
from weald.models.model import Model
from weald.models.noise import LeafNoise, Stretch, Tempering
from weald.models.uncertainty import noise_of
from weald.runtime.arrays import F64, I64, Array, F64x2, Maskx2
from weald.runtime.streams import stream
from weald.tables.encoding import Features
from weald.tables.examples import Examples
from weald.training.cart.bags import SAMPLE_STREAM

_MOST_ROWS = 3000
_MOST_VALUES = 2**24
LEVEL = 0.9
_STRAY = 0.01  # The share of rows that the likelihood lets be outliers.

# Of the logs of s, b and c; see `_fit_output`. Without the lower bounds a target of few values
# would get spikes on the leaves, and any other value no probability at all.
_START = np.log([0.7, 0.4, 0.2])
_BOUNDS = np.log([(0.05, 3), (0.2, 10), (0.02, 10)])


class HeldOut(NamedTuple):
    """Rows, and a model of which the `unseen` trees (n_rows, n_trees) never saw them."""

    model: Model
    features: Features
    y: Array
    weights: F64
    unseen: Maskx2


def recalibrate(model: Model, examples: Examples, n_threads: int) -> Model:
    """Calibrate on rows that none of the trees saw."""
    if not model.target.classifies:
        noise_of(model)
    n_trees = len(model.members[0])
    some = examples.take(sample_rows(np.arange(len(examples)), model, 0))
    weights = np.ones(len(some)) if some.weights is None else some.weights
    features, unseen = model.encoder.encode(some.table), np.ones((len(some), n_trees), bool)
    return calibrate(model, [HeldOut(model, features, some.y, weights, unseen)], n_threads)


def sample_rows(rows: I64, model: Model, seed: int) -> I64:
    """Return enough of the rows to calibrate on, and no more than fit in memory."""
    most = np.clip(
        _MOST_VALUES // (len(model.members[0]) * model.target.n_outputs**2), 100, _MOST_ROWS
    )
    return np.sort(stream(seed, SAMPLE_STREAM).permutation(rows)[:most])


def calibrate(model: Model, parts: Sequence[HeldOut], n_threads: int) -> Model:
    """Return the model, with the calibration that suits these rows."""
    y, weights = np.concatenate([p.y for p in parts]), np.concatenate([p.weights for p in parts])
    weights = np.minimum(weights / np.quantile(weights, 0.99, method="lower"), 1.0)
    weights *= weights.sum() / (weights * weights).sum()  # They sum to their effective number.
    reached = [part.model.predictors[0].reach(part.features, n_threads) for part in parts]
    shares = [part.unseen / part.unseen.sum(axis=1, keepdims=True) for part in parts]
    if model.target.classifies:
        means = [
            sum(s[:, [t]] * part.model.members[0].value[leaves[:, t]] for t in range(s.shape[1]))
            for part, leaves, s in zip(parts, reached, shares, strict=True)
        ]
        return replace(model, tempering=_temper(model, np.concatenate(means), y, weights))
    assert isinstance(model.noise, LeafNoise)
    pieces = []
    for part, leaves, share in zip(parts, reached, shares, strict=True):
        assert isinstance(part.model.noise, LeafNoise)
        pieces.append(part.model.noise.raw_components(part.model.members[0], leaves, share))
    raw = Components(*map(np.concatenate, zip(*pieces, strict=True)))
    stretch = _stretch(raw, model.noise, y, weights, n_threads)
    return replace(model, noise=replace(model.noise, stretch=stretch, evidence=len(y)))


def _temper(model: Model, shares: F64x2, y: Array, weights: F64) -> Tempering:
    """Minimise the log loss, with a weak pull toward changing little."""
    truth, start = model.target.as_columns(y) * weights[:, None], np.log([1.0, 0.01])

    def loss(logs: F64) -> float:
        tempered = Tempering(*np.exp(logs)).apply(shares, model.target)
        return float(-(truth * np.log(tempered)).sum() + ((logs - start) ** 2 * [4, 0.1]).sum())

    found = optimize.minimize(loss, start, bounds=[(-1.5, 1.5), (-12, 2)], tol=1e-7)
    return Tempering(*np.exp(found.x.round(3)).tolist())


def _stretch(raw: Components, noise: LeafNoise, y: F64x2, weights: F64, n_threads: int) -> Stretch:
    """Fit each output's three numbers by likelihood, then scale them until LEVEL is covered."""
    mean, offsets = noise.centre(raw)
    errors, d = (y - mean) / noise.scale, y.shape[1]
    fits = [
        _fit_output(raw.weights, offsets[:, j], raw.covariances[:, j, j], errors[:, j], weights)
        for j in range(d)
    ]
    shrink, widen, constant = np.array(fits).T
    correlation = _correlation(errors, weights)

    stretch = Stretch(shrink, widen, correlation * constant * constant[:, None])
    fitted = noise.stretched(raw, stretch)

    def source(rows: I64) -> Components:
        return Components(*(part[rows] for part in fitted))

    mixture = Mixture(source, len(y), raw.weights.shape[1], noise.scale, None, n_threads)
    lower, upper = (bound.reshape(y.shape) - mean for bound in mixture.interval(LEVEL))
    reach = np.maximum(np.where(y > mean, upper, -lower) / noise.scale, 1e-300)
    level = min(LEVEL * (1 + 1 / weights.sum()), 1.0)
    factors = np.array([_quantile(ratios, weights, level) for ratios in (np.abs(errors) / reach).T])
    factors = np.clip(factors * (1 + 1e-6), 0.25, 1e3)  # Errors that tie with the bound are inside.
    return Stretch(shrink * factors, widen * factors, stretch.constant * factors * factors[:, None])


def _fit_output(shares: F64x2, offsets: F64x2, variances: F64x2, errors: F64, weights: F64) -> F64:
    """Return the s, b and c under which the errors are likeliest.

    A leaf with offset m and variance v gives N(s m, s² v + b² total + c²), where the total is the
    row's raw variance. A row may instead come from a Cauchy distribution, or one would decide all.
    """
    typical = _quantile(np.abs(errors), weights, LEVEL) or np.abs(errors).max()
    if typical == 0:
        return np.array([1.0, 0.0, 0.0])
    row, _ = counted = np.nonzero(shares)
    share, e = shares[counted], errors / typical
    m, v = offsets[counted] / typical, variances[counted] / typical**2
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
        prior = logs - _START
        value = (prior * prior).sum() / 2 - (weights * np.log(likelihood)).sum()
        return value / weights.sum(), (prior - gradient) / weights.sum()

    found = optimize.minimize(loss, _START, jac=True, bounds=_BOUNDS, tol=1e-7)
    return np.asarray(np.exp(found.x) * [1, 1, typical])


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
