import numpy as np
import pytest
from scipy import integrate, stats

Y = np.array([-3.0, 0.2, 1.0, 6.0])


def integral(function, start, stop):
    """Integrate each row's function between that row's limits."""
    width = stop - start
    return integrate.quad_vec(lambda u: function(start + u * width) * width, 0, 1, epsrel=1e-11)[0]


@pytest.mark.parametrize("n_components", [1, 3, 41])
def test_closed_forms_match_quadrature(mixture, simulated, n_components):
    parts = simulated(4, 1, n_components)
    dist = mixture(*parts)
    normal = stats.norm(parts.means[:, 0], np.sqrt(parts.covariances[:, 0, 0]))

    def pdf(y):
        return (parts.weights * normal.pdf(y[:, None])).sum(axis=1)

    def cdf(y):
        return (parts.weights * normal.cdf(y[:, None])).sum(axis=1)

    low, high = np.full(4, -25.0), np.full(4, 25.0)
    mean = integral(lambda y: y * pdf(y), low, high)
    variance = integral(lambda y: (y - mean) ** 2 * pdf(y), low, high)
    crps = integral(lambda y: cdf(y) ** 2, low, Y) + integral(lambda y: (1 - cdf(y)) ** 2, Y, high)
    for found, expected in [
        (dist.mean(), mean),
        (dist.var(), variance),
        (dist.cov(), variance),
        (dist.std(), np.sqrt(variance)),
        (dist.logpdf(Y), np.log(pdf(Y))),
        (dist.cdf(Y), integral(pdf, low, Y)),
        (dist.sf(Y), integral(pdf, Y, high)),
        (dist.crps(Y), crps),
        (dist.expected_improvement(Y), integral(lambda y: (y - Y) * pdf(y), Y, high)),
        (dist.expected_improvement(Y, False), integral(lambda y: (Y - y) * pdf(y), low, Y)),
    ]:
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12, strict=True)


def test_far_tails_keep_their_relative_accuracy(mixture):
    dist = mixture([[0.25, 0.75]], [[0, 0]], [[2, 0.1]])
    np.testing.assert_allclose(dist.sf(60), stats.norm.sf(30) / 4, rtol=1e-12)
    np.testing.assert_allclose(dist.cdf(-60), stats.norm.sf(30) / 4, rtol=1e-12)
    loss = stats.norm.pdf(30) - 30 * stats.norm.sf(30)
    np.testing.assert_allclose(dist.expected_improvement(60), loss / 2, rtol=1e-9)
    np.testing.assert_allclose(dist.logpdf(1e9), stats.norm.logpdf(1e9, 0, 2), rtol=1e-14)


def test_spikes_score_like_a_sample(mixture):
    points = np.random.default_rng(0).normal(size=100)
    dist = mixture([[0.01] * 100], [points], 1e-9)
    expected = abs(points - 0.3).mean() - abs(points - points[:, None]).mean() / 2
    np.testing.assert_allclose(dist.crps(0.3), expected, rtol=1e-8)
    np.testing.assert_allclose(dist.cdf(0.3), np.mean(points < 0.3), rtol=1e-14)


@pytest.mark.filterwarnings("error")
def test_infinite_and_missing_values(mixture, simulated):
    dist, inf, nan = mixture(*simulated(3, 1, 37)), np.inf, np.nan
    y = [-inf, inf, nan]
    np.testing.assert_array_equal(dist.cdf(y), [0, 1, nan])
    np.testing.assert_array_equal(dist.sf(y), [1, 0, nan])
    np.testing.assert_array_equal(dist.crps(y), [inf, inf, nan])
    np.testing.assert_array_equal(dist.logpdf(y), [-inf, -inf, nan])
    np.testing.assert_array_equal(dist.expected_improvement(y), [inf, 0, nan])
