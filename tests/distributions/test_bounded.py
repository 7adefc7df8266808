import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import weald
from weald.distributions.bounded import BoundedMixture
from weald.distributions.warp import Warp
from weald.tables.targets.censoring import closed_intervals
from weald.tables.targets.support import Support

INF = np.inf
PLAIN = (1, 1, 0, 1, 1)
pytestmark = pytest.mark.filterwarnings("error")

# The support, the warp (power, sign, origin, near, far), and the latent means and deviations.
CASES = {
    "positive": ((0, INF, 0), PLAIN, [1, -0.5, 3], [1, 0.3, 2]),
    "barely bounded": ((0, INF, 0), PLAIN, [5, 6, 7], [1, 2.2, 3]),
    "share": ((0, 100, 0), PLAIN, [95, 60, 130], [10, 40, 5]),
    "narrow": ((0, 1, 0), PLAIN, [0, 5, 1], [1e5, 1e3, 1e6]),
    "count": ((0, INF, 1), PLAIN, [0.2, 3, -2], [0.5, 2, 1]),
    "large count": ((0, INF, 1), PLAIN, [10, 40, 90], [9, 12, 30]),
    "rating": ((1, 5, 1), PLAIN, [4.6, 2, 3], [1, 0.2, 20]),
    "whole": ((-INF, INF, 1), PLAIN, [-3.3, 0.5, 7], [0.1, 0.01, 3]),
    "root": ((0, INF, 0), (0.5, 1, 0, 0.01, 30), [1, 4, 9], [1, 0.5, 3]),
    "log": ((0, INF, 0), (0, 1, 0, 1e-4, 1e9), [0, 1, -1], [0.5, 1, 2]),
    "log of count": ((0, INF, 1), (0, 1, 0, 0.5, 300), [0, 2, 4], [1, 0.5, 0.7]),
    "root of count": ((0, INF, 1), (0.5, 1, 0, 0.25, 300), [1, 8, 25], [1, 2, 1.5]),
    "log from above": ((0, 100, 0), (0, -1, 100, 0.1, 100), [-1, -3, 2], [1, 1, 1]),
    "whole from above": ((0, 200, 1), (0, -1, 201, 1, 201), [-1, -3, -4], [1.5, 1, 1]),
}
WEIGHTS = np.array([0.5, 0.3, 0.2])


def bounded(latent, supports, warps):
    support = Support.of([(*x, True) for x in supports])
    return BoundedMixture.around(latent, support, Warp(*np.array(warps, float).T.copy()))


class Reference:
    """One of the cases, from the definition alone, by SciPy's quadrature and exact sums."""

    def __init__(self, name):
        (self.low, self.high, self.is_whole), self.warp, means, deviations = CASES[name]
        self.normals = stats.norm(means, deviations)
        self.ends = np.clip([-2000, 2000] if self.is_whole else [-INF, 1e12], self.low, self.high)

    def latent(self, y):
        power, sign, origin, near, far = self.warp
        inside = np.clip(distance := sign * (y - origin), near, far)
        curve = np.log(inside) if power == 0 else inside**power / power
        return sign * (curve + (distance - inside) * inside ** (power - 1))

    def sf(self, y):
        y = np.asarray(y, float)
        tails = self.normals.sf(self.latent(np.floor(y) + 0.5 if self.is_whole else y)[..., None])
        return np.where(y < self.low, 1, np.where(y >= self.high, 0, tails @ WEIGHTS))

    def integral(self, function, start=-INF, stop=INF):
        """Integrate function(y, sf(y)) over the part of the support from `start` to `stop`."""
        start, stop = np.clip([start, stop], *self.ends)
        marks = np.arange(-2000, 2000) if self.is_whole else np.geomspace(1e-5, 1e12, 700)
        knots = self.warp[2] + self.warp[1] * np.r_[marks, self.warp[3:]]
        edges = np.unique(np.r_[start, stop, knots].clip(start, stop))[:, None]

        def panels(u):
            y = edges[:-1] + u * np.diff(edges, axis=0)
            return function(y, self.sf(y)) * np.diff(edges, axis=0)

        return integrate.fixed_quad(panels, 0, 1, n=8)[0].sum()


@pytest.fixture(params=CASES)
def case(request, mixture):
    support, warp, means, deviations = CASES[request.param]
    latent = mixture([WEIGHTS], [means], np.divide([deviations], 2), scale=2.0)
    return bounded(latent, [support], [warp]), Reference(request.param)


def probes(dist, exact):
    """Values inside the support, between its whole numbers, at its bounds and beyond them."""
    inside = dist.quantile([0.1, 0.5, 0.9, 0.999])[0]
    values = np.r_[inside, inside + 0.3, exact.low, exact.high, exact.low - 2, exact.high + 2]
    return np.unique(values[np.isfinite(values)])


def test_moments_match_quadrature(case):
    dist, exact = case
    mean = exact.ends[0] + exact.integral(lambda y, sf: sf)
    variance = exact.integral(lambda y, sf: 2 * (y - mean) * (sf - (y < mean)), stop=mean)
    variance += exact.integral(lambda y, sf: 2 * (y - mean) * sf, start=mean)
    tolerance = 2e-5 if exact.is_whole else 1e-7
    assert_allclose(dist.mean(), mean, rtol=tolerance)
    assert_allclose([dist.var(), dist.cov(), dist.std() ** 2], variance, rtol=tolerance)


def test_tails_and_scores_match_quadrature(case):
    dist, exact = case
    for y in probes(dist, exact):
        under, over = max(exact.low - y, 0), max(y - exact.high, 0)
        assert_allclose([dist.sf(y), 1 - dist.cdf(y)], exact.sf(y), rtol=1e-9, atol=1e-15)
        gain = under + exact.integral(lambda _, sf: sf, start=y)
        loss = over + exact.integral(lambda _, sf: 1 - sf, stop=y)
        found = dist.expected_improvement(y), dist.expected_improvement(y, maximize=False)
        assert_allclose(np.ravel(found), [gain, loss], 1e-4 if exact.is_whole else 1e-7, 1e-12)
        crps = exact.integral(lambda _, sf: (1 - sf) ** 2, stop=y) + under + over
        crps += exact.integral(lambda _, sf: sf**2, start=y)
        assert_allclose(dist.crps(y), crps, rtol=1e-3)


def test_quantiles_invert_the_cdf_and_samples_follow_it(case):
    dist, exact = case
    levels = np.array([1e-6, 0.05, 0.31, 0.52, 0.95, 1 - 1e-6])
    found, draws = dist.quantile(levels)[0], dist.sample(20_000, 0)[0]
    step = 1e-9 * (1 + np.abs(found))
    assert (1 - exact.sf(found + step) >= levels - 1e-12).all()
    assert (1 - exact.sf(found - step) <= levels + 1e-12).all()
    assert_array_equal(dist.quantile([0, 1])[0], [exact.low, exact.high])
    assert_allclose((draws[:, None] > found).mean(axis=0), exact.sf(found), atol=0.012)
    assert np.isfinite(dist[[0] * 200].logpdf(draws[:200])).all()


def test_logpdf_is_a_mass_or_a_density(case):
    dist, exact = case
    for y in probes(dist, exact):
        step = 1e-5 * (0.01 + abs(y))
        if not exact.low <= y <= exact.high or (exact.is_whole and y % 1):
            expected = 0
        elif exact.is_whole or y in (exact.low, exact.high):
            expected = exact.sf(y - 1e-11) - exact.sf(y)
        else:
            expected = (exact.sf(y - step) - exact.sf(y + step)) / 2 / step
        assert_allclose(np.exp(dist.logpdf(y)), expected, rtol=1e-4, atol=1e-15)
    a, b = dist.quantile([0.3, 0.8])[0]
    ends = np.array([[a, b], [-INF, a], [b, INF]]).T
    if exact.is_whole and exact.low < a and b < exact.high:  # A half-line leaves out its end.
        assert_allclose(np.exp(dist.logpdf(weald.censored([b], INF))), dist.sf(b), rtol=1e-7)
    found = np.exp(dist[[0, 0, 0]].logpdf(closed_intervals(*ends)))
    assert_allclose(found, exact.sf(ends[0] - 1e-11) - exact.sf(ends[1].clip(max=1e99)), rtol=1e-7)


def test_infinite_and_missing_values_and_no_rows(case):
    dist, y, nan = case[0][[0, 0, 0]], [-INF, INF, np.nan], np.nan
    assert_array_equal(dist.cdf(y), [0, 1, nan])
    assert_array_equal(dist.sf(y), [1, 0, nan])
    assert_array_equal(dist.crps(y), [INF, INF, nan])
    assert_array_equal(dist.logpdf(y), [-INF, -INF, nan])
    assert_array_equal(dist.expected_improvement(y), [INF, 0, nan])
    assert_array_equal(dist.expected_improvement(y, False), [0, INF, nan])
    assert_array_equal(dist.cdf([-1e308, 1e308, 1e308]), [0, 1, 1])
    none = dist[:0].widened(1.0)
    asked = (f(1.0) for f in (none.cdf, none.crps, none.logpdf, none.expected_improvement))
    assert {x.shape for x in (none.mean(), none.std(), none.quantile(0.5), *asked)} == {(0,)}


@pytest.mark.parametrize("deviation", [1e-9, 1e-3])
def test_spikes_act_as_a_sample_that_is_rounded_and_clipped(mixture, deviation):
    points = np.array([-4.0, 0.3, 2.49, 2.51, 9.3, 17.4, 40.0, 1e6])
    dist = bounded(mixture([[1 / 8] * 8], [points], deviation), [(0, 50, 1)], [PLAIN])
    seen = points.round().clip(0, 50)
    assert_allclose([dist.mean()[0], dist.var()[0]], [seen.mean(), seen.var()], rtol=1e-12)
    assert_allclose(dist.crps(5), abs(seen - 5).mean() - abs(seen - seen[:, None]).mean() / 2)
    assert_allclose(dist.expected_improvement(9), np.maximum(seen - 9, 0).mean())
    assert_allclose(dist.logpdf(0), np.log(2 / 8))
    assert bounded(mixture([[1]], [[2.5 - 1e-7]], 1e-9), [(0, 50, 1)], [PLAIN]).mean() == 2


def test_far_tails_keep_their_relative_accuracy(mixture):
    dist = bounded(mixture([[1]], [[-30]], 1), [(0, INF, 0)], [PLAIN])
    excess = stats.norm.pdf(30) - 30 * stats.norm.sf(30)
    assert_allclose([dist.mean(), dist.expected_improvement(0)], excess, rtol=1e-9)
    assert_allclose(dist.sf(0), stats.norm.sf(30), rtol=1e-12)
    assert_allclose(dist.logpdf(weald.censored([1e4], INF)), stats.norm.logsf(1e4 + 30))
    dist = bounded(mixture([[1]], [[0]], 1), [(0, INF, 0)], [(0, 1, 0, 1e-9, 1e30)])
    excess = np.exp(0.5) * stats.norm.sf(24) - np.exp(25) * stats.norm.sf(25)
    assert_allclose(dist.expected_improvement(np.exp(25)), excess, rtol=1e-9)


def test_a_wide_log_normal_has_its_known_moments(mixture):
    dist = bounded(mixture([[1]], [[0]], 4), [(0, INF, 0)], [(0, 1, 0, 1e-30, 1e60)])
    assert_allclose(np.r_[dist.mean(), dist.var()], stats.lognorm(4).stats(), rtol=1e-4)


@pytest.mark.parametrize("factor", [2.0**-900, 2.0**900])
@pytest.mark.parametrize("power", [0, 0.5, 1])
def test_results_scale_with_the_units(mixture, power, factor):
    def answers(unit):
        shift, scale = np.log(unit) * (power == 0), unit**power
        latent = mixture([WEIGHTS], [np.array([1, 0, 3]) * scale + shift], [[1, 0.3, 2]], scale)
        warp = PLAIN if power == 1 else (power, 1, 0, 0.1 * unit, 9 * unit)
        dist = bounded(latent, [(0, 8 * unit, 0)], [warp])
        found = dist.mean(), dist.std(), dist.crps(unit), dist.expected_improvement(unit)
        return np.array([*found, dist.quantile(0.7), dist.widened(unit).std()]) / unit

    assert_allclose(answers(factor), answers(1.0), rtol=1e-9)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    name=st.sampled_from(list(CASES)),
    means=st.lists(st.floats(-30, 30) | st.floats(-1e18, 1e18), min_size=3, max_size=3),
    exponents=st.lists(st.floats(-12, 12), min_size=3, max_size=3),
    y=st.floats(-5, 300),
)
def test_any_mixture_keeps_to_its_support(mixture, name, means, exponents, y):
    (low, high, is_whole), warp = CASES[name][:2]
    latent = mixture([WEIGHTS], [means], [10.0 ** np.array(exponents)])
    dist = bounded(latent, [(low, high, is_whole)], [warp])
    values = np.r_[dist.quantile([0.01, 0.5, 0.99])[0], dist.sample(5, 0)[0]]
    assert ((values >= low) & (values <= high) & ((values % 1 == 0) | (not is_whole))).all()
    (mean,), (std,), (crps,) = dist.mean(), dist.std(), dist.crps(y)
    gain, loss = (dist.expected_improvement(y, x)[0] for x in (True, False))
    size = 1 + abs(mean) + abs(y) + std
    assert 0 <= std <= (high - low) / 2 * (1 + 1e-6)
    assert_allclose(gain - loss, mean - y, atol=1e-4 * size)
    assert 0 <= crps <= gain + loss + 1e-3 * size
    assert_allclose(dist.cdf(y) + dist.sf(y), 1)
    assert not np.isnan(dist.logpdf(y))


@pytest.mark.parametrize("name", ["barely bounded", "root", "log"])
def test_widening_adds_its_variance_to_first_order(mixture, name):
    support, warp = CASES[name][:2]
    dist = bounded(mixture([[1]], [[3]], 0.001), [support], [warp])
    assert_allclose(dist.widened(0.01).var() - dist.var(), 1e-4, rtol=0.01)
    assert_allclose(dist.widened(500).quantile(stats.norm.cdf(2)), dist.mean() + 1000, rtol=1e-3)


MEANS, DEVIATIONS = np.array([[1.0, 0.0], [0.5, 1.0]]), np.array([[1.5, 1.0], [0.6, 0.4]])
CORRELATIONS = np.array([0.8, -0.5])


@pytest.fixture
def pair(mixture):
    """A count and a log-normal amount of at most 6, in two correlated components."""
    covariances = DEVIATIONS[:, None] * DEVIATIONS * np.where(np.eye(2)[..., None], 1, CORRELATIONS)
    latent = mixture([[0.6, 0.4]], [MEANS], [covariances], names=("count", "amount"))
    return bounded(latent, [(0, INF, 1), (0, 6, 0)], [PLAIN, (0, 1, 0, 1e-9, 99)])


def joint(function, counts=range(16), start=-9.0, stop=9.0):
    """Sum and integrate function(count, amount) under `pair`, between two logs of the amount."""
    edges = np.array([[k - 0.5 if k else -INF, k + 0.5] for k in counts])[:, :, None]

    def at(log):
        given = MEANS[0] + CORRELATIONS * DEVIATIONS[0] * (log - MEANS[1]) / DEVIATIONS[1]
        cdf = stats.norm.cdf(edges, given, DEVIATIONS[0] * np.sqrt(1 - CORRELATIONS**2))
        masses = (cdf[:, 1] - cdf[:, 0]) @ (
            stats.norm.pdf(log, MEANS[1], DEVIATIONS[1]) * [0.6, 0.4]
        )
        return (masses * function(np.array(counts), min(np.exp(log), 6))).sum()

    return at(start) if start == stop else integrate.quad(at, start, stop, epsabs=1e-7)[0]


def test_outputs_with_different_supports_answer_as_their_marginals(pair):
    y = [2, 1.5]
    for ask in "mean", "std", "cdf", "crps", "expected_improvement":
        for k in 0, 1:
            both, one = ((y,), (y[k],)) if ask not in ("mean", "std") else ((), ())
            assert_allclose(getattr(pair, ask)(*both)[:, k], getattr(pair.marginal(k), ask)(*one))
    covariance = joint(lambda k, x: k * x) - pair.mean().prod()
    assert_allclose(pair.cov()[0, 0, 1], covariance, rtol=0.01)


def test_joint_likelihoods_of_exact_whole_bound_and_missing_values(pair):
    def one(k, x):
        return 1

    for k in 0, 2:
        density = joint(one, [k], np.log(1.5), np.log(1.5)) / 1.5
        assert_allclose(np.exp(pair.logpdf([k, 1.5])), density, rtol=1e-9)
        assert_allclose(np.exp(pair.logpdf([k, np.nan])), joint(one, [k]), rtol=1e-6)
    assert_allclose(np.exp(pair.logpdf([3, 6])), joint(one, [3], np.log(6)), rtol=0.01)


@pytest.mark.parametrize(
    ("given", "counts", "logs"),
    [
        ({"amount": 1.5}, range(16), np.log([1.5, 1.5])),
        ({"amount": 6}, range(16), [np.log(6), 9]),
        ({"amount": pd.Series(["<1"])}, range(16), [-9, 0]),
        ({"count": 2}, [2], [-9, 9]),
        ({"count": 0}, [0], [-9, 9]),
        ({"count": weald.censored([1], INF)}, range(2, 16), [-9, 9]),
    ],
)
def test_conditioning_matches_quadrature(pair, given, counts, logs):
    total = joint(lambda k, x: 1, counts, *logs)
    mean = joint(lambda k, x: x if "count" in given else k, counts, *logs) / total
    found = pair.condition(given)  # Given an interval, a component is only nearly normal.
    assert abs(found.mean() - mean) < found.std() * (1e-9 if logs[0] == logs[1] else 0.03)


def test_conditioning_on_an_impossible_value_names_the_row(pair):
    with pytest.raises(ValueError, match=r"outside its support in .*row.* 1"):
        pair[[0, 0]].condition({"count": [1, 1.5]})


def test_the_parts_of_a_variance_sum_to_that_of_the_bounded_distribution():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    y = np.c_[rng.poisson(np.exp(X[:, 0])), (X.sum(axis=1) + rng.normal(size=300)).clip(0)]
    model = weald.RandomForestRegressor(8, random_state=0).fit(X, y)
    dist, parts = model.predict_dist(X), model.predict(X, return_components=True)[1]
    assert_allclose(model.predict(X, return_std=True)[1], dist.std(), atol=1e-12)
    assert_allclose(sum(parts[1:]), dist.var(), atol=1e-12)
    assert min(part.min() for part in parts) >= 0
    assert_allclose(model.predict_full_cov(X)[1].total, dist.cov(), atol=1e-12)
