"""The training kernel on intervals and gaps, against quadrature and finite differences."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, norm
from soft_reference import depths, differences, log_paths

from weald.distributions.truncated import log_normal_mass
from weald.training.soft.dataset import EncodedRows, standard_intervals
from weald.training.soft.kernel.adam import Problem, Schedule
from weald.training.soft.kernel.arrays import Objective, TreeShape, raw_factors
from weald.training.soft.tree_trainer import TreeTrainer

GAP = -np.inf, np.inf


def trainer_of(shape, x, bounds):
    d = shape.n_outputs
    rows = EncodedRows(None, np.zeros((len(x), d)), None, np.array(bounds, float))
    packed = np.c_[x, np.ones(len(x)), standard_intervals(rows, np.zeros(d), np.ones(d))]
    schedule = Schedule(1, np.ones(1), 0.0, False, 1e30)
    problem = Problem(shape, Objective(0.0, has_intervals=True), packed.astype("f"), schedule)
    trainer = TreeTrainer(problem, np.arange(len(x)), np.arange(0), 0)
    trainer.trainable.flat[:] = 1
    return trainer


def loss_and_gradient(trainer):
    """At a rate of 0 nothing moves, and Adam's first moment is a tenth of the mean gradient."""
    trainer.advance(0, 1)
    shape, _, rows, _ = trainer.problem
    moment = trainer.adam.mean.ravel()[: shape.size].astype(float)
    return trainer.tree_rows.losses[0, 0], 10 * len(rows) * moment


def of_one_normal(bounds, factor):
    """Return a row's log likelihood under N(0, L Lᵀ), and its derivatives by the mean and log S."""
    d = len(bounds)
    trainer = trainer_of(TreeShape(1, 1, d, False, False), np.ones((1, 1)), [bounds])
    trainer.tree.factors[:] = raw_factors(np.array(factor, float))
    loss, gradient = loss_and_gradient(trainer)
    return -loss, -gradient[2 : 2 + 2 * d].reshape(2, d).sum(axis=0), -gradient[-1]


def log_likelihood(bounds, mean, covariance):
    """For at most one interval: condition it on the exact values."""
    low, high = bounds.T
    exact, total = low == high, 0.0
    known, errors = covariance[exact][:, exact], (low - mean)[exact]
    if exact.any():
        total = multivariate_normal.logpdf(errors, cov=known)
    for j in np.flatnonzero(~exact & np.isfinite(bounds).any(axis=1)):
        slopes = np.linalg.solve(known, covariance[exact, j])
        deviation = np.sqrt(covariance[j, j] - slopes @ covariance[exact, j])
        ends = (bounds[j] - mean[j] - slopes @ errors) / deviation
        total += log_normal_mass(*ends) - np.log(min(high[j] - low[j], 1))
    return total


def plain_loss(flat, shape, x, bounds):
    pieces = np.split(flat, np.cumsum([np.prod(part) for part in shape.shapes]))
    gates, leaves, raw, log_scales = map(np.reshape, pieces, shape.shapes)
    factors = np.tril(raw, -1) + np.eye(shape.n_outputs) * np.logaddexp(0, raw)
    covariances, total = np.exp(log_scales[-1]) * factors @ factors.swapaxes(1, 2), 0.0
    for row, ends in zip(x, bounds, strict=True):
        paths = log_paths(np.exp(log_scales[depths(shape.n_leaves - 1)]) * (gates[1:] @ row))
        means = (leaves @ row[: shape.n_terms]).reshape(shape.n_leaves, -1)
        scores = [log_likelihood(ends, *leaf) for leaf in zip(means, covariances, strict=True)]
        total -= logsumexp(paths + scores)
    return total


@settings(max_examples=12, deadline=None, derandomize=True)
@given(depth=st.integers(1, 2), d=st.integers(1, 3), affine=st.booleans(), seed=st.integers(0, 999))
def test_rows_with_gaps_and_one_interval_have_the_exact_loss_and_gradient(depth, d, affine, seed):
    rng, shape = np.random.default_rng(seed), TreeShape(depth, 2, d, affine, False)
    x, bounds = np.c_[np.ones(5), rng.normal(size=5)], rng.normal(size=(5, d, 1)).repeat(2, axis=2)
    bounds[rng.random((5, d)) < 0.3] = GAP
    for row, steps in enumerate([(-np.inf, 0), (0, np.inf), (-1, 2), (0, 0.05)]):
        bounds[row, rng.integers(d)] = rng.normal() + np.array(steps)
    trainer = trainer_of(shape, x, bounds)
    trainer.tree.flat.ravel()[: shape.size] = start = rng.normal(0, 0.5, shape.size)
    loss, gradient = loss_and_gradient(trainer)
    assert loss == pytest.approx(plain_loss(start, shape, x, bounds), rel=2e-5, abs=1e-5)
    expected = differences(lambda flat: plain_loss(flat, shape, x, bounds), start)
    np.testing.assert_allclose(gradient, expected, atol=5e-5 * max(abs(expected).max(), 1))


@pytest.mark.parametrize("low", [-7, -2.5, -0.1, 0, 0.4, 3, 9, 40, 1000])
@pytest.mark.parametrize("side", [1, -1])
def test_an_interval_of_any_width_matches_quadrature_far_into_the_tails(low, side):
    for width in 1e-9, 1e-4, 0.005, 0.03, 0.1, 0.25, 0.4, 1, 6, np.inf:
        top = np.clip(0, low, low + width)
        reach = min(width, top - low + 40 / max(top, 4))

        def moment(power, top=top, reach=reach):
            def density(t):
                return (low + t) ** power * np.exp((top - low - t) * (top + low + t) / 2)

            return quad(density, 0, reach, epsabs=1e-9 * reach)[0]

        mass, mean, square = map(moment, range(3))
        score, by_mean, by_scale = of_one_normal([sorted(side * np.r_[low, low + width])], [[1]])
        expected = np.log(mass / min(width, 1)) + norm.logpdf(top)
        assert score == pytest.approx(expected, rel=2e-6, abs=1e-5)
        assert by_mean[0] == pytest.approx(side * mean / mass, rel=3e-5, abs=3e-5)
        assert by_scale == pytest.approx((square / mass - 1) / 2, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("correlation", [-0.6, 0.0, 0.8])
@pytest.mark.parametrize("bounds", [[(0.5, np.inf), (0, np.inf)], [(-0.5, 0.5), (-np.inf, -1)]])
def test_two_intervals_in_a_row_are_close_to_quadrature(bounds, correlation):
    rest = np.sqrt(1 - correlation**2)

    def exact(mean):
        first, second = np.array(bounds) - mean[:, None]

        def density(z):
            return np.exp(log_normal_mass(*(second - correlation * z) / rest) - z * z / 2)

        return np.log(quad(density, *first)[0] / np.sqrt(2 * np.pi))

    score, by_mean, _ = of_one_normal(bounds, [[1, 0], [correlation, rest]])
    assert score == pytest.approx(exact(np.zeros(2)), abs=0.04)
    expected = differences(exact, np.zeros(2), 1e-4)
    assert np.linalg.norm(by_mean - expected) < 0.1 * np.linalg.norm(expected)


@pytest.mark.parametrize("rest", [3e-3, 1e-6])
def test_outputs_that_are_nearly_copies_stay_finite(rest):
    factor = [[0.7, 0, 0], [0.7, rest, 0], [0.7, rest, rest]]
    for bounds in [(1, 1), (1, 1), (1, 1)], [(0, np.inf), (1, 1), GAP], [(5, 5), (-1, 0), (9, 9)]:
        assert all(np.isfinite(part).all() for part in of_one_normal(bounds, factor))
