"""Boosted quantiles: their coverage, their order and their calibration."""

import numpy as np
import pytest
from families import mixed, numbers
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import weald

LEVELS = [0.05, 0.16, 0.5, 0.84, 0.95]


def booster(quantiles=LEVELS, **settings):
    return weald.QuantileBoostingRegressor(quantiles, random_state=0, **settings)


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (8900, 2))
    y = 3 * X[:, 0] + (0.2 + X[:, 1]) * rng.normal(size=len(X))
    return booster().fit(X[:4900], y[:4900]), X[4900:], y[4900:]


def test_it_finds_the_true_quantiles(fitted):
    model, X, y = fitted
    found = model.predict_quantiles(X)
    truth = 3 * X[:, :1] + (0.2 + X[:, 1:]) * stats.norm.ppf(LEVELS)
    assert (np.abs(found - truth).mean(axis=0) < 0.15).all()
    np.testing.assert_allclose((y[:, None] <= found).mean(axis=0), LEVELS, atol=0.025)


def test_predict_is_the_median_and_std_half_the_middle_gap(fitted):
    model, X, _ = fitted
    found, (median, std) = model.predict_quantiles(X), model.predict(X, return_std=True)
    np.testing.assert_array_equal(median, found[:, 2])
    np.testing.assert_array_equal(model.predict(X), median)
    np.testing.assert_array_equal(
        list(model.staged_predict(X[:5]))[-1].round(9), median[:5].round(9)
    )
    inside = (np.abs(X - 0.5) < 0.49).all(axis=1)  # Beyond the training rows it widens.
    np.testing.assert_allclose(std[inside], (found[inside, 3] - found[inside, 1]) / 2)


def test_its_distribution_passes_through_its_quantiles(fitted):
    model, X, _ = fitted
    dist, found = model.predict_dist(X[:300]), model.predict_quantiles(X[:300])
    assert np.abs(np.array([dist.cdf(q) for q in found.T]).T - LEVELS).max() < 0.02
    np.testing.assert_allclose(model.predict(X[:300], False, True)[1].total, dist.var())


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.floats(0.01, 0.99), min_size=1, max_size=6), st.integers(0, 99))
def test_any_levels_come_in_the_order_asked_and_never_cross(levels, seed):
    X, y = numbers(80, seed=seed, noise=2)
    model = booster(levels, n_estimators=20, learning_rate=0.7, leaf_type="affine").fit(X, y)
    found = model.predict_quantiles(3 * X)
    assert found.shape == (80, len(levels))
    assert (np.diff(found[:, np.argsort(levels)]) >= 0).all()


@pytest.mark.parametrize("options", [{"n_estimators": 60}, {}], ids=["plain", "calibrated"])
def test_monotone_constraints_hold_at_every_level(options):
    X, y = numbers(400, noise=2)
    model = booster(monotonic_cst=[0, 1, 0, -1], **options).fit(X, y)
    for column, sign in (1, 1), (3, -1):
        grid = X[:20].repeat(300, axis=0)
        grid[:, column] = np.tile(np.linspace(-4, 4, 300), 20)
        steps = np.diff(model.predict_quantiles(grid).reshape(20, 300, -1), axis=1)
        assert (sign * steps >= -1e-12).all()


def test_several_outputs_add_an_axis_and_share_a_category_of_many_levels():
    X, y = mixed(600)
    Y = np.c_[y, -100 * y]
    model = booster([0.9, 0.1], n_estimators=80).fit(X, Y)
    found = model.predict_quantiles(X)
    assert found.shape == (600, 2, 2)
    np.testing.assert_allclose((Y[:, None] <= found).mean(0), [[0.9] * 2, [0.1] * 2], atol=0.06)
    assert model.score(X, Y) > 0.9
    with pytest.raises(ValueError, match="predict_quantiles"):
        model.predict_dist(X)


def test_calibrate_mends_the_coverage_of_an_overfitted_model():
    X, y = numbers(4000, noise=1)
    model = booster([0.1, 0.9], n_estimators=300, min_samples_leaf=2).fit(X[:200], y[:200])
    below = lambda: (y[2000:, None] <= model.predict_quantiles(X[2000:])).mean(axis=0)  # noqa: E731
    assert np.diff(below()) < 0.7
    model.calibrate(X[200:2000], y[200:2000])
    np.testing.assert_allclose(below(), [0.1, 0.9], atol=0.03)


def test_levels_cannot_change_without_a_new_fit():
    X, y = numbers()
    model = booster([0.3], n_estimators=3, warm_start=True).fit(X, y)
    assert model.set_params(n_estimators=5).fit(X, y).n_estimators_ == 5
    model.set_params(quantiles=[0.4], n_estimators=7)
    with pytest.raises(ValueError, match="refit"):
        model.predict_quantiles(X)
    with pytest.raises(ValueError, match="cannot change the quantiles"):
        model.fit(X, y)
