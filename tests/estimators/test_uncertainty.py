"""Predictive distributions, their parts and their calibration."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from families import every_mean_regressor, mixed, numbers
from scipy import special
from sklearn.metrics import log_loss

import weald

ENSEMBLES = [weald.RandomForestRegressor, weald.ExtraTreesRegressor, weald.BaggingRegressor]


def coverage(model, X, y):
    lower, upper = model.predict_dist(X).interval(0.9)
    return np.mean((lower <= y) & (y <= upper), axis=0)


def two_outputs(n_rows, seed=0):
    """The outputs' noise has a correlation of 0.9."""
    X, signal = numbers(n_rows, seed=seed, noise=0)
    noise = np.random.default_rng(seed + 9).multivariate_normal(
        [0, 0], [[1, 0.9], [0.9, 1]], n_rows
    )
    return X, pd.DataFrame({"a": signal + noise[:, 0], "b": 2 * (X[:, 3] + noise[:, 1])})


@every_mean_regressor
def test_every_prediction_agrees_with_the_distribution(family):
    X, y = two_outputs(300)
    model, new = family.holding_out().fit(X, y), X[:40] / 2
    dist, (mean, parts), (_, full) = (
        model.predict_dist(new),
        model.predict(new, False, True),
        model.predict_full_cov(new),
    )
    assert dist.output_names == ("a", "b")
    np.testing.assert_array_equal(mean, model.predict(new))
    np.testing.assert_allclose(dist.mean(), mean, atol=1e-10)
    np.testing.assert_allclose(dist.std(), model.predict(new, return_std=True)[1])
    np.testing.assert_allclose(dist.cov(), full.total, atol=1e-9)
    np.testing.assert_allclose(parts.aleatoric + parts.routing + parts.epistemic, dist.var())
    np.testing.assert_allclose(np.diagonal(full, axis1=2, axis2=3), parts)
    assert np.isfinite(dist.logpdf(y[:40])).all()
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(dist[3:5])).interval(), dist[3:5].interval()
    )
    assert (
        model.predict(new[:0], return_std=True)[1].shape
        == model.predict_dist(new[:0]).std().shape
        == (0, 2)
    )


@every_mean_regressor
def test_a_distribution_outlives_changes_to_its_table_and_its_estimator(family):
    X, y = numbers()
    model = family.holding_out().fit(X, y)
    dist, expected = model.predict_dist(X), model.predict(X)
    X[:] = 0
    model.fit(X, -y)
    np.testing.assert_allclose(dist.mean(), expected, atol=1e-12)


@pytest.mark.parametrize("min_variance", [0.0, 0.8])
def test_uncalibrated_variance_is_the_law_of_total_variance(min_variance):
    X, y = two_outputs(200)
    y, weights, new = y.to_numpy(), np.linspace(1, 3, 200), X[:10] / 2
    model = weald.RandomForestRegressor(
        7, min_samples_leaf=4, min_variance=min_variance, calibration=None
    )
    model.set_params(random_state=0).fit(X, y, weights)
    mean, parts = model.predict_full_cov(new)
    for row, leaves in enumerate(model.apply(new)):
        means, covariances = [], []
        for tree, leaf, drawn in zip(model, leaves, model.estimators_samples_, strict=True):
            rows = drawn[tree.apply(X[drawn]) == leaf]  # The draws express the weights.
            means.append(y[rows].mean(axis=0))
            covariances.append(covariance := np.cov(y[rows].T, bias=True))
            np.fill_diagonal(covariance, np.maximum(np.diag(covariance), min_variance))
        np.testing.assert_allclose(mean[row], np.mean(means, axis=0))
        np.testing.assert_allclose(parts.aleatoric[row], np.mean(covariances, axis=0), rtol=1e-9)
        np.testing.assert_allclose(parts.epistemic[row], np.cov(np.transpose(means), bias=True))
    assert not parts.routing.any()


@pytest.mark.parametrize("cls", [*ENSEMBLES, weald.DecisionTreeRegressor])
def test_ninety_percent_means_ninety_percent_and_predictions_stay(cls):
    X, signal = numbers(5000, noise=0)
    y = signal + np.random.default_rng(1).normal(size=5000) * (0.2 + np.abs(X[:, 3]))
    model, raw = (
        cls(calibration=c, random_state=0).fit(X[:2000], y[:2000]) for c in ("auto", None)
    )
    assert 0.87 < coverage(model, X[2000:], y[2000:]) < 0.93
    np.testing.assert_array_equal(model.predict(X), raw.predict(X))


@pytest.mark.parametrize("cls", ENSEMBLES)
def test_coverage_holds_where_every_column_is_a_category(cls):
    rng = np.random.default_rng(0)
    codes = rng.permutation(np.indices((12, 12, 4, 5)).reshape(4, -1).T)
    effects = rng.normal(size=(12, 12))[codes[:, 0], codes[:, 1]] * (1 + codes[:, 2]) + codes[:, 3]
    X, y = pd.DataFrame(codes.astype(str)), effects + rng.normal(0, 0.3, len(codes))
    model = cls(random_state=0).fit(X[:2000], y[:2000])
    assert 0.86 < coverage(model, X[2000:], y[2000:]) < 0.95


@pytest.mark.parametrize("cls", ENSEMBLES)
def test_coverage_holds_for_new_groups(cls):
    groups, found = np.arange(1200) // 3, []
    for X, y in (numbers(1400, noise=1, seed=seed) for seed in range(6)):
        model = cls(random_state=0).fit(X[groups], y[groups], groups=groups)
        found.append(coverage(model, X[400:], y[400:]))
    assert 0.88 < np.mean(found) < 0.93


def test_one_wild_target_does_not_widen_every_interval():
    X, y = numbers(3000)
    y[0] = 1e9
    lower, upper = (
        weald.RandomForestRegressor(random_state=0)
        .fit(X[:1000], y[:1000])
        .predict_dist(X[1000:])
        .interval()
    )
    assert np.median(upper - lower) < 3


def test_measuring_one_output_sharpens_another():
    (X, y), (new, truth) = two_outputs(1500), two_outputs(1000, seed=1)
    model = weald.RandomForestRegressor(min_samples_leaf=5, random_state=0).fit(X, y)
    dist = model.predict_dist(new)
    np.testing.assert_allclose(coverage(model, new, truth), 0.9, atol=0.04)
    informed = dist.condition({"b": truth["b"]}).crps(truth["a"]).mean()
    assert informed < 0.8 * dist.marginal("a").crps(truth["a"]).mean()


def test_calibrate_refits_the_widths_alone(tmp_path):
    (X, y), (noisy, noisier) = numbers(500, noise=0.1), numbers(3000, seed=1, noise=3)
    model = weald.ExtraTreesRegressor(30, calibration=None, random_state=0).fit(X, y)
    before = model.predict(noisy)
    assert coverage(model, noisy, noisier) < 0.6
    weald.save(model.calibrate(noisy[:1000], noisier[:1000]), tmp_path / "m.weald")
    assert 0.87 < coverage(weald.load(tmp_path / "m.weald"), noisy[1000:], noisier[1000:]) < 0.93
    np.testing.assert_array_equal(model.predict(noisy), before)


def test_too_many_outputs_for_a_distribution_still_predict():
    X, _ = numbers(50)
    y = X @ np.random.default_rng(0).normal(size=(4, 65))
    model = weald.ExtraTreesRegressor(3).fit(X, y)
    np.testing.assert_allclose(model.predict(X), y)
    for ask in model.predict_dist, lambda X: model.calibrate(X, y):
        with pytest.raises(ValueError, match="up to 64 outputs"):
            ask(X)


def test_intervals_take_memory_for_a_block_not_for_the_table():
    X, y = numbers(200)
    model = weald.RandomForestRegressor(random_state=0, n_jobs=1).fit(X, y)
    new = np.tile(X, (500, 1))
    model.predict_dist(X).interval()
    tracemalloc.start()
    model.predict_dist(new).interval()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(new) * len(model)


def test_entropy_splits_into_that_of_the_leaves_and_their_disagreement():
    X, signal = mixed()
    model = weald.RandomForestClassifier(9, min_samples_leaf=9, random_state=0).fit(
        X, np.sign(signal.round())
    )
    probabilities, parts = model.predict_proba(X, return_components=True)
    within = np.mean([special.entr(tree.predict_proba(X)).sum(axis=1) for tree in model], axis=0)
    np.testing.assert_allclose(parts.total, special.entr(probabilities).sum(axis=1))
    np.testing.assert_allclose(parts.aleatoric, within, atol=1e-12)
    np.testing.assert_allclose(parts.epistemic, parts.total - within, atol=1e-12)


@pytest.mark.parametrize(
    "cls", [weald.DecisionTreeClassifier, weald.ExtraTreesClassifier, weald.RandomForestClassifier]
)
def test_tempering_lowers_the_log_loss_and_keeps_the_classes(cls):
    X, signal = numbers(4000, 12, noise=0.2)
    y, new = np.digitize(signal, [-1, 1]), X[1000:]
    raw, tempered = (
        cls(calibration=c, random_state=0).fit(X[:1000], y[:1000]) for c in (None, "auto")
    )
    assert log_loss(y[1000:], tempered.predict_proba(new)) < 0.9 * log_loss(
        y[1000:], raw.predict_proba(new)
    )
    np.testing.assert_array_equal(tempered.predict(new), raw.predict(new))


@pytest.mark.parametrize("cls", ENSEMBLES)
def test_coverage_holds_on_a_category_of_many_levels_with_little_noise(cls):
    rng = np.random.default_rng(0)
    codes = rng.integers(100, size=3000)
    X, y = (
        pd.DataFrame({"town": codes.astype(str)}),
        rng.normal(size=100)[codes] + rng.normal(0, 0.01, 3000),
    )
    assert coverage(cls(random_state=0).fit(X[:700], y[:700]), X[700:], y[700:]) > 0.86


@pytest.mark.parametrize("cls", [weald.DecisionTreeRegressor, weald.RandomForestRegressor])
def test_a_target_of_few_values_keeps_a_sensible_density(cls):
    X, signal = numbers(3000, noise=1)
    y = np.round(signal / 3)
    model = cls(random_state=0).fit(X[:1000], y[:1000])
    assert coverage(model, X[1000:], y[1000:]) > 0.86
    assert model.predict_dist(X[1000:]).logpdf(y[1000:]).mean() > -2


def test_a_calibration_on_few_rows_or_none_warns():
    X, y = numbers()
    model = weald.RandomForestRegressor(random_state=0).fit(X, y, groups=np.zeros(len(y)))
    with pytest.warns(UserWarning, match="Only 0 held-out"):
        model.predict_dist(X)
    with pytest.warns(UserWarning, match="Only 6 held-out"):
        model.calibrate(*numbers(6, seed=1)).predict(X, return_std=True)


def test_a_quantile_boosters_distribution_is_about_the_mean():
    X, y = numbers(3000, noise=1)
    model = weald.GradientBoostingRegressor(loss="quantile", alpha=0.95, random_state=0)
    assert 0.85 < coverage(model.fit(X[:1000], y[:1000]), X[1000:], y[1000:]) < 0.95


def test_values_for_several_outputs_may_be_a_list_a_row_or_a_dict():
    X, y = two_outputs(200)
    dist = weald.RandomForestRegressor(9).fit(X, y).predict_dist(X[:3])
    for values in [1, 2], {"b": 2, "a": [1, 1, 1]}, pd.Series({"b": 2, "a": 1}):
        np.testing.assert_array_equal(dist.cdf(values), dist.cdf([[1, 2]]))
