import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

NAMES = ("a", "b", "c")


def slow_logpdf(parts, y):
    result = []
    for weights, means, covariances, row in zip(*parts, y, strict=True):
        seen = ~np.isnan(row)
        densities = [
            stats.multivariate_normal.pdf(row[seen], mean[seen], covariance[seen][:, seen])
            for mean, covariance in zip(means.T, covariances.T, strict=True)
        ]
        result.append(np.log(weights @ densities))
    return result


def test_the_joint_density_leaves_out_missing_outputs(mixture, simulated):
    parts = simulated(7, 3, 4)
    y = np.random.default_rng(1).normal(size=(7, 3))
    y[np.arange(7)[:, None] >> np.arange(3) & 1 == 1] = np.nan
    np.testing.assert_allclose(mixture(*parts).logpdf(y), slow_logpdf(parts, y), rtol=1e-12)


def test_equal_means_give_exactly_that_mean(mixture, simulated):
    parts = simulated(50, 2, 33)
    parts.means[:, :, 2:] = parts.means[:, :, 1:2]  # The first component has no weight.
    np.testing.assert_array_equal(mixture(*parts).mean(), parts.means[:, :, 1])


def test_marginals_agree_with_the_whole(mixture, simulated):
    dist = mixture(*simulated(5, 3, 4), scale=[1, 4, 0.5], names=NAMES)
    pair = dist.marginal(["c", 0])
    assert (pair.n_outputs, pair.output_names) == (2, ("c", "a"))
    np.testing.assert_array_equal(pair.cov(), dist.cov()[:, [2, 0]][:, :, [2, 0]])
    for one in dist.marginal("c"), dist.marginal([2]), pair.marginal(0):
        np.testing.assert_array_equal(one.crps(0.5), dist.crps(0.5)[:, 2], strict=True)
        np.testing.assert_array_equal(one.quantile(0.1), dist.quantile(0.1)[:, 2], strict=True)


def test_conditional_moments_match_quadrature(mixture, simulated):
    parts = simulated(1, 2, 4)
    grid = np.linspace(-15, 15, 301)
    joint = mixture(*parts)[[0] * len(grid)]
    density = np.exp(joint.logpdf(np.c_[np.full(len(grid), 0.7), grid]))
    density /= integrate.trapezoid(density, grid)
    mean = integrate.trapezoid(grid * density, grid)
    given = mixture(*parts).condition({0: 0.7})
    np.testing.assert_allclose(given.mean(), [mean], strict=True)
    np.testing.assert_allclose(given.var(), integrate.trapezoid((grid - mean) ** 2 * density, grid))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(1, 9), st.permutations(range(3)))
def test_conditioning_obeys_the_chain_rule(mixture, simulated, seed, n_components, order):
    dist = mixture(*simulated(4, 3, n_components, seed), scale=[1, 4, 0.5], names=NAMES)
    y = np.random.default_rng(seed).normal(size=(4, 3))
    i, j, k = order
    y[0, i] = y[1, j] = np.nan
    evidence = dist.marginal([i, j]).logpdf(y[:, [i, j]])
    at_once = dist.condition({NAMES[i]: y[:, i], j: y[:, j]})
    in_turn = dist.condition({i: y[:, i]}).condition({NAMES[j]: y[:, j]})
    for rest in at_once, in_turn:
        assert rest.output_names == (NAMES[k],)
        np.testing.assert_allclose(rest.logpdf(y[:, k]), dist.logpdf(y) - evidence, atol=1e-10)
    np.testing.assert_array_equal(at_once[[3, 0]].mean(), at_once.mean()[[3, 0]])


def test_a_row_that_was_not_observed_keeps_its_marginal(mixture, simulated):
    dist = mixture(*simulated(2, 3, 4))
    given, marginal = dist.condition({1: [np.nan, 1]}).cov(), dist.marginal([0, 2]).cov()
    np.testing.assert_allclose(given[0], marginal[0], rtol=1e-13)
    assert not np.allclose(given[1], marginal[1])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("observed", [0.5, 1e8, 1e100])
def test_outputs_that_are_copies_or_far_out_stay_finite(mixture, observed):
    dist = mixture([[0.5, 0.5]], np.zeros((1, 3, 2)), np.full((1, 3, 3, 2), [0.3, 0.7]))
    given = dist.condition({0: observed})
    np.testing.assert_allclose(given.quantile(0.9), observed, rtol=1e-6)
    assert (given.std() > 0).all()
    assert np.isfinite(dist.logpdf(observed)).all()
    assert np.ptp(dist.sample(100, 0), axis=2).max() < 1e-6


def test_samples_follow_the_distribution(mixture, simulated):
    dist = mixture(*simulated(2, 3, 6), scale=[1, 4, 0.5])
    draws = dist.sample(100_000, random_state=0)
    assert (abs(draws.mean(axis=1) - dist.mean()) < 0.015 * dist.std()).all()
    for i, sample in enumerate(draws):
        size = np.outer(dist.std()[i], dist.std()[i])
        assert (abs(np.cov(sample.T) - dist.cov()[i]) < 0.025 * size).all()
        levels = dist[[i] * len(sample)].cdf(sample)
        assert (stats.kstest(levels, "uniform").pvalue > 1e-3).all()


def test_samples_are_independent_seeded_and_skip_empty_components(mixture):
    dist = mixture([[0, 0.5, 0, 0.5, 0]] * 2, [[99, 0, 99, 1, 99]] * 2, 1)
    draws = dist.sample(10_000, random_state=1)
    assert draws.max() < 9
    assert abs(np.corrcoef(draws)[0, 1]) < 0.04
    np.testing.assert_array_equal(dist.sample(10, random_state=1), draws[:, :10])
    assert not np.isin(dist.sample(10, random_state=2), draws).any()


@pytest.mark.filterwarnings("error")
def test_an_observation_whose_square_overflows_leaves_weights(mixture, simulated):
    dist = mixture(*simulated(2, 2, 3))
    assert np.isfinite(dist.condition({0: 1e200}).mean()).all()
    assert (dist.logpdf([[1e200, np.nan]]) <= -1e300).all()
