import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

LEVELS = [1e-250, 1e-12, 0.01, 0.05, 0.3, 0.5, 0.77, 0.95, 1 - 1e-12]


def test_one_component_is_a_normal(mixture):
    found = mixture([[0, 1]], [[1e9, 3]], [[5, 2]]).quantile([0, *LEVELS, 1])
    np.testing.assert_allclose(found[0], stats.norm.ppf([0, *LEVELS, 1], 3, 2), rtol=1e-15)


@pytest.mark.parametrize("n_components", [3, 70])
def test_quantiles_match_a_library_root_finder(mixture, simulated, n_components):
    parts = simulated(1, 1, n_components)
    weights, means, variances = (part.ravel() for part in parts)

    def error(x, q):
        side = stats.norm.cdf if q < 0.5 else stats.norm.sf
        return weights @ side(x, means, np.sqrt(variances)) / min(q, 1 - q) - 1

    expected = [optimize.bisect(error, -99, 99, (q,), xtol=1e-13) for q in LEVELS]
    np.testing.assert_allclose(mixture(*parts).quantile(LEVELS)[0], expected, atol=1e-10, rtol=0)


@pytest.mark.parametrize("shift", [0, 1e9])
@pytest.mark.parametrize("n_components", [20, 100, 101, 3000])
def test_spikes_give_sample_quantiles_and_ties_the_middle(mixture, n_components, shift):
    rng = np.random.default_rng(0)
    points = shift + rng.uniform(0.01, 1, (20, n_components)).cumsum(axis=1)
    points = rng.permuted(points, axis=1)
    dist = mixture(np.full(points.shape, 1 / n_components), points, 1e-6)
    ordered = np.sort(points, axis=1)
    ranks = np.array([1, 10, 19]) * n_components / 20
    expected = (ordered[:, np.ceil(ranks).astype(int) - 1] + ordered[:, ranks.astype(int)]) / 2
    lower, upper = dist.interval(0.9)
    found = np.c_[lower, dist.quantile(0.5), upper]
    np.testing.assert_allclose(found, expected, atol=1e-5, rtol=0)


def test_levels_may_repeat_and_come_in_any_order(mixture, simulated):
    dist, levels = mixture(*simulated(5, 2, 4)), [0.9, 0, 0.1, 0.9, 1]
    expected = np.stack([dist.quantile(q) for q in levels], axis=1)
    np.testing.assert_array_equal(dist.quantile(levels), expected)
    np.testing.assert_array_equal(dist.interval(1), [expected[:, 1], expected[:, 4]])
    assert (expected[:, 1] == -np.inf).all()
    assert (expected[:, 4] == np.inf).all()


component = st.tuples(
    st.sampled_from([0, 1e-200, 1e-9, 1, 1, 1, 3]),
    st.one_of(st.integers(-3, 3), st.floats(-1e6, 1e6)),
    st.sampled_from([1e-12, 1e-6, 0.01, 1, 1e4]),
)
level = st.one_of(st.floats(1e-100, 1, exclude_max=True), st.sampled_from([0.25, 1 / 3, 0.5, 0.75]))


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    st.lists(component, max_size=12),
    st.lists(level, min_size=1, max_size=5),
    st.sampled_from([0, 1e9, -1e15]),
)
def test_quantiles_ascend_and_invert_the_cdf(mixture, parts, levels, shift):
    weights, means, deviations = np.array([(1, 0, 1e-6), *parts], float).T
    dist = mixture([weights / weights.sum()], [means + shift], [deviations])
    q = np.sort(levels)
    x = dist.quantile(q)[0]
    assert (np.diff(x) >= 0).all()
    each, margin = dist[[0] * len(q)], 4 * abs(np.spacing(x)) + 1e-25
    assert (each.cdf(x - margin) <= q * (1 + 1e-10)).all()
    assert (each.cdf(x + margin) >= q * (1 - 1e-10)).all()
    assert (each.sf(x + margin) <= (1 - q) * (1 + 1e-10)).all()
    assert (each.sf(x - margin) >= (1 - q) * (1 - 1e-10)).all()
