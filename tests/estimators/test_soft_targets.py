"""Soft regressors on simulated censored targets, gaps and bounds."""

import numpy as np
import pytest
from matplotlib.text import Text
from scipy.stats import norm
from soft_reference import differences, from_attributes

import weald
from weald import SoftForestRegressor, SoftTreeRegressor
from weald.plot.style import amount

SLOPES = np.array([[1.0, -0.5], [0.3, 0.8]])
LINEAR = {
    "depth": 1,
    "leaf_type": "affine",
    "n_epochs": 60,
    "learning_rate": 0.03,
    "learning_rate_schedule": "cosine",
    "random_state": 0,
}
either = pytest.mark.parametrize("cls", [SoftTreeRegressor, SoftForestRegressor])


def linear(cls, **params):
    return cls(**LINEAR | {"n_estimators": 8} if cls is SoftForestRegressor else LINEAR).set_params(
        **params
    )


def two_outputs(n_rows=3000, seed=0, deviation=0.6):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 2))
    noise = rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], n_rows)
    return X, X @ SLOPES.T + deviation * noise


def below_limit(Y, limit):
    return weald.censored(np.where(limit > Y, -np.inf, Y), np.maximum(Y, limit))


def survival(n_rows=3000, seed=0):
    """Return X, log-normal times of which over a third are censored, and the true times."""
    X, Y = two_outputs(n_rows, seed)
    time, end = 100 * np.exp(Y[:, 0]), np.random.default_rng(seed + 99).uniform(0, 400, n_rows)
    return X, weald.censored(np.minimum(time, end), np.where(time < end, time, np.inf)), time


def assert_finds_the_truth(model, X):
    """Check the means, the slopes, the deviations and their correlation."""
    mean, parts = model.predict_full_cov(X)
    assert np.abs(mean - X @ SLOPES.T).mean() < 0.06
    np.testing.assert_allclose(model.predict_jacobian(X).mean(axis=0), SLOPES, atol=0.07)
    covariance = np.median(parts.total, axis=0)
    deviations = np.sqrt(covariance.diagonal())
    np.testing.assert_allclose(deviations, 0.6, rtol=0.15)
    assert covariance[0, 1] / deviations.prod() == pytest.approx(0.7, abs=0.07)


@either
def test_values_below_a_detection_limit_teach_the_truth(cls):
    X, Y = two_outputs()
    assert_finds_the_truth(linear(cls).fit(X, below_limit(Y, [0.0, -0.3])), X)


@either
def test_values_rounded_to_wide_bins_teach_the_truth(cls):
    X, Y = two_outputs()
    low = 1.5 * np.floor(Y / 1.5)
    assert_finds_the_truth(linear(cls).fit(X, weald.censored(low, low + 1.5)), X)


@either
def test_gaps_that_depend_on_the_other_output_teach_the_truth(cls):
    X, Y = two_outputs()
    Y[Y[:, 1] > 0.3, 0] = np.nan
    assert_finds_the_truth(linear(cls).fit(X, Y), X)


def test_very_narrow_intervals_teach_what_exact_values_do():
    X, Y = two_outputs(300)
    exact, narrow = (
        linear(SoftTreeRegressor).fit(X, y) for y in (Y, weald.censored(Y - 5e-10, Y + 5e-10))
    )
    np.testing.assert_allclose(narrow.predict(X, True), exact.predict(X, True), atol=1e-3)
    np.testing.assert_allclose(narrow.loss_curve_, exact.loss_curve_ - 2 * np.log(1e-9), atol=1e-3)


@either
def test_the_survival_curve_is_calibrated(cls):
    (X, y, _), (new, _, time) = survival(), survival(seed=1)
    model = linear(cls).fit(X, y)
    dist, logs = model.predict_dist(new), np.log(100) + new @ SLOPES[0]
    assert np.abs(np.log(model.predict(new)) - logs).mean() < 0.06
    for t in 30, 100, 300:
        assert np.abs(dist.sf(t) - norm.sf(np.log(t), logs, 0.6)).mean() < 0.025
    lower, upper = dist.interval(0.9)
    assert lower.min() > 0
    assert np.mean((lower <= time) & (time <= upper)) == pytest.approx(0.9, abs=0.04)


def test_on_the_log_scale_the_leaves_are_of_logs_and_all_else_of_times(tmp_path):
    X, y, _ = survival(500)
    model = linear(SoftTreeRegressor).fit(X, y)
    for x, leaf, slopes in zip(X[:3], model.apply(X), model.predict_jacobian(X), strict=False):
        paths, means = from_attributes(model, x)
        np.testing.assert_allclose(model.predict(x[None]), np.exp(paths @ means))
        np.testing.assert_allclose(model.predict(x[None], hard=True), np.exp(means[leaf]))
        expected = differences(lambda x: model.predict(x[None])[0], x)
        np.testing.assert_allclose(slopes, expected, rtol=1e-4)
    weald.save(model, tmp_path / "model.weald")
    loaded = weald.load(tmp_path / "model.weald")
    np.testing.assert_array_equal(loaded.predict(X, True), model.predict(X, True))
    with pytest.raises(ValueError, match=r"y is negative in .*row 2"):
        model.calibrate(X[:3], [5, 1, -1])


def test_a_time_of_zero_is_below_the_least_positive_time():
    X, y, _ = survival(500)
    low, high = y.left.to_numpy().copy(), y.right.to_numpy().copy()
    least = np.argsort(high)[:3]
    low[least] = high[least] = 0
    ours, plain = (linear(SoftTreeRegressor).fit(X, y) for y in (weald.censored(low, high), y))
    np.testing.assert_allclose(np.median(ours.predict(X) / plain.predict(X)), 1, atol=0.03)


def test_known_derivatives_are_of_y_on_the_log_scale_too():
    X, y, time = survival(40)
    model = linear(SoftTreeRegressor, jacobian_weight=100, n_epochs=400)
    model.fit(X, y, dydx=time[:, None] * SLOPES[0])
    paths = model.path_probabilities(X).mean(axis=0)
    np.testing.assert_allclose(paths @ model.leaves_.slopes[:, 0], SLOPES[0], atol=0.02)


@pytest.mark.parametrize("kind", ["survival", "limit", "gaps", "validation only"])
def test_the_loss_curves_are_negative_log_likelihoods_of_what_was_seen(kind):
    def rows(seed):
        X, Y = two_outputs(300, seed)
        if kind == "survival":
            return survival(300, seed)[:2]
        if kind == "gaps":
            return X, np.where((X > 0.5) & [True, False], np.nan, 30 * Y)
        return X, below_limit(30 * Y, [0, -np.inf]) if seed or kind == "limit" else 30 * Y

    (X, y), (new, truth) = rows(0), rows(1)
    model = linear(SoftTreeRegressor, calibration=None).fit(X, y, X_val=new, y_val=truth)
    assert model.loss_curve_[-1] == pytest.approx(-model.predict_dist(X).logpdf(y).mean(), abs=1e-3)
    expected = -model.predict_dist(new).logpdf(truth).mean()
    assert model.validation_loss_curve_[-1] == pytest.approx(expected, abs=1e-4)


@either
def test_calibrating_on_noisier_censored_rows_with_gaps_widens_the_intervals(cls):
    (X, Y), (own, noisy), (new, truth) = (
        two_outputs(1500, seed, deviation) for seed, deviation in enumerate([0.6, 1.2, 1.2])
    )
    noisy[::3, 0] = np.nan
    model = linear(cls).fit(X, Y).calibrate(own, below_limit(noisy, -0.2))
    lower, upper = model.predict_dist(new).interval(0.9)
    np.testing.assert_allclose(np.mean((lower <= truth) & (truth <= upper), axis=0), 0.9, atol=0.04)


def test_a_skewed_output_with_gaps_has_an_unbiased_mean():
    X, Y = two_outputs(1500, deviation=1.3)
    Y = np.where((np.arange(1500)[:, None] % 3 == [0, 1]), np.nan, np.exp(Y))
    errors = SoftTreeRegressor(depth=2, n_epochs=40, random_state=0).fit(X, Y).predict(X) - Y
    np.testing.assert_allclose(np.nanmean(errors, axis=0) / np.nanmean(Y, axis=0), 0, atol=0.03)


def test_with_no_column_that_varies_the_constant_allows_for_censoring():
    y = np.random.default_rng(0).normal(-3, 1, 2000)
    model = linear(SoftTreeRegressor).fit(np.zeros((2000, 1)), below_limit(y, -3.3))
    np.testing.assert_allclose(model.predict([[0]], True), [[-3], [1]], atol=0.12)


def test_predictions_stay_within_the_bounds_and_are_flat_there():
    X, Y = two_outputs(500, deviation=0.1)
    model = linear(SoftTreeRegressor, support=(-5, 5)).fit(X, Y)
    new = np.array([[0.0, 0.0], [6.0, 0.0], [-6.0, 0.0]])
    assert model.predict(new)[1:, 0].tolist() == [5, -5]
    for x, slopes in zip(new, model.predict_jacobian(new), strict=True):
        np.testing.assert_allclose(
            slopes, differences(lambda x: model.predict(x[None])[0], x), 1e-4
        )


def test_a_default_forest_does_not_overfit_a_few_hundred_noisy_survival_times():
    rng = np.random.default_rng(0)
    X, end = rng.normal(size=(2400, 8)), rng.uniform(0, 2, 2400)
    time = np.exp(X[:, 0]) * rng.exponential(size=2400)
    y = weald.censored(np.minimum(time, end), np.where(time < end, time, np.inf))

    def loss(**params):
        model = SoftForestRegressor(n_estimators=4, random_state=0, **params).fit(X[:400], y[:400])
        return -model.predict_dist(X[400:]).logpdf(y[400:]).mean()

    assert loss() < loss(depth=4, weight_decay=0.032) - 0.03  # The settings for exact targets.


def test_weight_decay_is_in_units_of_the_target_and_not_of_its_bounds():
    X, Y = two_outputs()
    y = below_limit(Y[:, 0] - 5, np.quantile(Y[:, 0] - 5, 0.92))
    slopes = linear(SoftTreeRegressor, weight_decay=3).fit(X, y).predict_jacobian(X[Y[:, 0] > 1.5])
    np.testing.assert_allclose(slopes.mean(axis=0), SLOPES[0], atol=0.2)


def test_a_drawing_on_the_log_scale_shows_times_and_factors():
    X, y, _ = survival(300)
    model = linear(SoftTreeRegressor, leaf_type="constant").fit(X, y)
    texts = {x.get_text() for x in weald.plot.tree(model, X).findobj(Text)}
    assert {amount(np.exp(x)) for x in model.leaves_.intercepts[:, 0]} <= texts
    factors = np.exp(np.sqrt(model.leaves_.covariances.ravel()))
    assert {f"\N{MULTIPLICATION SIGN}/÷ {amount(x, 3)}" for x in factors} <= texts
