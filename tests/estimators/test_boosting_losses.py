"""Each loss, against its meaning and against scikit-learn's boosters."""

import numpy as np
import pytest
from boosting_cases import LOSSES, STUMP, classifier, positive, regressor
from families import answer, mixed, numbers
from scipy import special
from sklearn import ensemble, metrics

import weald

PEER = {"learning_rate": 0.3, "max_leaf_nodes": 8, "min_samples_leaf": 5}


def coarse(n_rows=1000):
    """Return a table of so few distinct values that every library bins it alike."""
    X, signal = numbers(n_rows, noise=1)
    return np.round(X * 4), signal


def two_groups(seed=0):
    """Return a 0/1 column, and skewed positive targets that depend on it."""
    x = np.arange(402) % 2
    return x[:, None], np.random.default_rng(seed).gamma(2, 1 + 3 * x)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("second_order", [True, False])
@pytest.mark.parametrize("loss", ["squared_error", "poisson", "gamma", "tweedie"])
def test_losses_that_aim_at_the_mean_reach_it(loss, second_order, weighted):
    X, y = two_groups()
    weights = np.linspace(1, 5, len(y)) ** weighted
    model = regressor(loss=loss, second_order=second_order, n_estimators=60).fit(X, y, weights)
    means = [np.average(y[k::2], weights=weights[k::2]) for k in (0, 1)]
    np.testing.assert_allclose(model.predict([[0], [1]]), means, rtol=1e-5)


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "gamma", "tweedie"])
def test_a_line_search_reaches_the_mean_in_one_step(loss):
    X, y = two_groups()
    model = regressor(loss=loss, second_order=False, **STUMP).fit(X, y)
    np.testing.assert_allclose(model.predict([[0], [1]]), [y[::2].mean(), y[1::2].mean()], 1e-5)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("loss", "alpha"), [("absolute_error", 0.5), ("quantile", 0.1), ("quantile", 0.9)]
)
def test_leaves_are_weighted_quantiles(loss, alpha, weighted):
    X, y = two_groups()
    weights = np.linspace(1, 5, len(y)) ** weighted
    model = regressor(loss=loss, alpha=alpha, **STUMP).fit(X, y, weights)
    expected = [
        np.quantile(y[k::2], alpha, weights=weights[k::2], method="inverted_cdf") for k in (0, 1)
    ]
    np.testing.assert_allclose(model.predict([[0], [1]]), expected, rtol=1e-5)


@pytest.mark.parametrize("alpha", [0.1, 0.5, 0.9])
def test_a_default_quantile_model_covers_its_fraction_of_new_rows(alpha):
    X, y = numbers(4000, noise=1)
    model = weald.GradientBoostingRegressor(loss="quantile", alpha=alpha, random_state=0)
    covered = y[1000:] <= model.fit(X[:1000], y[:1000]).predict(X[1000:])
    assert covered.mean() == pytest.approx(alpha, abs=0.07)


@pytest.mark.parametrize("leaf_type", ["constant", "affine"])
@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
@pytest.mark.parametrize("outlier", [1e3, 1e9])
def test_robust_losses_shrug_off_outliers(loss, leaf_type, outlier):
    X, y = numbers(1000)
    spoilt = np.where(np.arange(len(y)) % 50, y, outlier)
    model = regressor(loss=loss, leaf_type=leaf_type, min_samples_leaf=20, reg_lambda=1.0)
    assert model.fit(X, spoilt).score(X, y) > 0.8


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_early_stopping_under_a_robust_loss_is_not_misled_by_outliers(loss):
    X, y = numbers(600)
    spoilt = np.where(np.arange(len(y)) % 50, y, 1e6)
    model = regressor(loss=loss, n_estimators=300, learning_rate=0.03, early_stopping=True)
    assert model.set_params(min_samples_leaf=10).fit(X, spoilt).score(X, y) > 0.9


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "gamma"])
def test_regression_matches_histogram_boosting(loss):
    X, signal = coarse()
    y = 20 + signal  # Mild, as weald caps a step under a log link and the peer does not.
    peer = ensemble.HistGradientBoostingRegressor(loss=loss, max_iter=3, **PEER).fit(X, y)
    gaps = regressor(loss=loss, n_estimators=3).fit(X, y).predict(X) / peer.predict(X) - 1
    assert np.median(np.abs(gaps)) < 1e-5


@pytest.mark.parametrize("cuts", [[0], [-1, 1]], ids=["binary", "softmax"])
def test_log_loss_matches_histogram_boosting(cuts):
    X, signal = coarse()
    y = np.digitize(signal, cuts)
    peer = ensemble.HistGradientBoostingClassifier(max_iter=3, l2_regularization=1, **PEER)
    model = classifier(n_estimators=3, reg_lambda=1.0).fit(X, y)
    assert np.median(np.abs(model.predict_proba(X) - peer.fit(X, y).predict_proba(X))) < 1e-5


def test_the_first_order_classifier_matches_friedmans():
    X, signal = coarse()
    peer = ensemble.GradientBoostingClassifier(n_estimators=3, max_depth=None, **PEER)
    model = classifier(n_estimators=3, second_order=False).fit(X, signal > 0)
    gaps = model.predict_proba(X) - peer.fit(X, signal > 0).predict_proba(X)
    assert np.median(np.abs(gaps)) < 1e-5


@pytest.mark.parametrize("loss", ["absolute_error", "huber", "quantile"])
def test_line_searched_losses_do_as_well_as_friedmans(loss):
    X, y = coarse(3000)
    peer = ensemble.GradientBoostingRegressor(loss=loss, n_estimators=20, max_depth=None, **PEER)
    alpha = 0.9 if loss == "quantile" else 0.5
    ours, theirs = (
        metrics.mean_pinball_loss(
            y[1500:], m.fit(X[:1500], y[:1500]).predict(X[1500:]), alpha=alpha
        )
        for m in (regressor(loss=loss), peer)
    )
    assert ours == pytest.approx(theirs, rel=0.08)


@pytest.mark.parametrize(
    ("loss", "metric"),
    [
        ("squared_error", metrics.mean_squared_error),
        ("absolute_error", metrics.mean_absolute_error),
        ("quantile", lambda *a, **k: metrics.mean_pinball_loss(*a, alpha=0.9, **k)),
        ("poisson", metrics.mean_poisson_deviance),
        ("gamma", metrics.mean_gamma_deviance),
        ("tweedie", lambda *a, **k: metrics.mean_tweedie_deviance(*a, power=1.3, **k)),
    ],
)
@pytest.mark.parametrize("leaf_type", ["constant", "affine"])
def test_the_training_score_is_the_loss_of_each_stage(loss, metric, leaf_type):
    X, signal = numbers()
    X[::9, 0] = np.nan
    y, weights = 50 * positive(signal), np.linspace(1, 3, len(X))
    model = regressor(loss=loss, power=1.3, leaf_type=leaf_type, subsample=0.7, reg_lambda=1.0)
    stages = model.fit(X, y, weights).staged_predict(X)
    expected = [metric(y, stage, sample_weight=weights) for stage in stages]
    np.testing.assert_allclose(model.train_score_, expected, rtol=1e-4)


@pytest.mark.parametrize("cuts", [[0], [-1, 1]], ids=["binary", "softmax"])
def test_a_classifiers_training_score_is_its_log_loss(cuts):
    X, signal = numbers()
    y = np.digitize(signal, cuts)
    model = classifier(reg_lambda=1.0).fit(X, y)
    expected = [metrics.log_loss(y, stage) for stage in model.staged_predict_proba(X)]
    np.testing.assert_allclose(model.train_score_, expected, rtol=1e-5)


@pytest.mark.parametrize(("power", "loss"), [(1, "poisson"), (2, "gamma")])
def test_tweedie_spans_poisson_and_gamma(power, loss):
    X, signal = numbers()
    models = regressor(loss="tweedie", power=power), regressor(loss=loss)
    np.testing.assert_array_equal(*(m.fit(X, positive(signal)).predict(X) for m in models))


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_counts_that_are_mostly_or_wholly_zero(loss):
    X, _ = numbers(600)
    rate = 2.0 * (X[:, 0] > 1)
    y = np.random.default_rng(0).poisson(rate)
    model = weald.GradientBoostingRegressor(loss=loss, random_state=0)
    assert model.fit(X, y).score(X, rate) > 0.7
    np.testing.assert_allclose(model.fit(X, 0 * y).predict(X), 0, atol=1e-9)


@pytest.mark.parametrize(("loss", "bad"), [("poisson", -1), ("tweedie", -1), ("gamma", 0)])
def test_a_target_outside_the_losss_range_is_named_by_its_row(loss, bad):
    X, signal = numbers()
    y = positive(signal)
    spoilt, weights = np.where(np.arange(len(y)) == 9, bad, y), np.arange(len(y)) > 4
    with pytest.raises(ValueError, match=r"1 of 300 rows.*row 9\b"):
        regressor(loss=loss).fit(X, spoilt, weights)
    with pytest.raises(ValueError, match=r"y_val.*row 9\b"):
        regressor(loss=loss).fit(X, y, X_val=X, y_val=spoilt, sample_weight_val=weights)
    assert regressor(loss=loss).fit(X, spoilt, spoilt != bad).score(X, y) > 0.5


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("scale", [2.0**-40, 2.0**40])
def test_every_loss_scales_with_the_target(loss, scale):
    X, signal = mixed()
    y, model = positive(signal), regressor(loss=loss, reg_lambda=1.0, leaf_type="affine")
    expected = model.fit(X, y).predict(X)
    np.testing.assert_allclose(model.fit(X, y * scale).predict(X) / scale, expected, rtol=1e-6)


@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_gives_a_constant_target_back(loss):
    X, _ = numbers(60)
    model = weald.GradientBoostingRegressor(loss=loss, random_state=0).fit(X, [0.1] * 60)
    np.testing.assert_allclose(model.predict(X), 0.1)
    assert not model.feature_importances_.any()


@pytest.mark.parametrize("loss", LOSSES)
def test_several_outputs_are_fitted_as_each_would_be_alone(loss):
    X, signal = mixed()
    y = np.column_stack([1e3 * positive(signal), 1e-3 * positive(X["count"] - signal)])
    model = regressor(loss=loss, leaf_type="affine", reg_lambda=1.0, reg_alpha=1e-3, n_estimators=5)
    together = model.fit(X, y).predict(X)
    assert model.apply(X).shape == (len(X), 5, 2)
    np.testing.assert_allclose(together.T, [model.fit(X, one).predict(X) for one in y.T], 1e-6)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_classifiers_predictions_agree(n_classes):
    X, signal = numbers()
    y = np.digitize(signal, [0, 1, 2][: n_classes - 1])
    model = classifier(early_stopping=True, reg_lambda=1.0).fit(X, y)
    scores, proba = model.decision_function(X), model.predict_proba(X)
    logits = np.column_stack([0 * scores, scores]) if n_classes == 2 else scores
    np.testing.assert_allclose(proba, special.softmax(logits, axis=1))
    np.testing.assert_allclose(model.predict_log_proba(X), np.log(proba), atol=1e-12)
    np.testing.assert_array_equal(model.predict(X), proba.argmax(axis=1))
    assert model.apply(X).shape == (len(X), model.n_estimators_, 1 if n_classes == 2 else 4)


def squared(y, raw):
    return raw - y, np.ones_like(raw)


def logistic(y, raw):
    p = special.expit(raw)
    return p - y, p * (1 - p)


def softmax(y, raw):
    p = special.softmax(raw, axis=1)
    return p - np.eye(raw.shape[1])[y], p * (1 - p)


@pytest.mark.parametrize("stops_early", [False, True])
@pytest.mark.parametrize(
    ("make", "function", "target"),
    [
        (regressor, squared, lambda signal: signal),
        (regressor, squared, lambda signal: 1e9 + signal),
        (regressor, lambda y, raw: (raw - y, 1), lambda signal: np.c_[signal, -signal]),
        (classifier, logistic, lambda signal: np.where(signal > 1, "yes", "no")),
        (classifier, softmax, lambda signal: np.digitize(signal, [0, 2])),
    ],
    ids=["squared", "shifted", "two outputs", "logistic", "softmax"],
)
def test_a_custom_loss_matches_the_built_in_one(make, function, target, stops_early):
    X, signal = mixed(600)
    y, weights = target(signal), np.linspace(1, 3, len(X))
    shared = {"n_estimators": 6, "reg_lambda": 1.0, "early_stopping": stops_early}
    custom, built_in = (make(**shared, **k).fit(X, y, weights) for k in ({"loss": function}, {}))
    assert np.median(np.abs(answer(custom, X) - answer(built_in, X))) < 2e-3


def test_early_stopping_follows_a_custom_loss():
    X, y = numbers(400, noise=2)
    custom, built_in = (
        regressor(loss=loss, n_estimators=200, n_iter_no_change=10)
        .fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:])
        .learning_curve_
        for loss in (squared, "squared_error")
    )
    assert custom.best_round == built_in.best_round < 100
    np.testing.assert_allclose(
        2 * np.diff(custom.validation), np.diff(built_in.validation), 0, 1e-4
    )


def test_a_custom_loss_may_alter_its_arguments():
    def in_place(y, raw):
        raw -= y
        y[:] = 1
        return raw, y

    X, y = numbers()
    models = regressor(loss=in_place), regressor(loss=squared)
    np.testing.assert_array_equal(*(model.fit(X, y).predict(X) for model in models))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda y, raw: np.mean((raw - y) ** 2), r"must return \(gradient, hessian\)"),
        (lambda y, raw: ((raw - y)[1:], 1), r"shape \(300,\)"),
        (lambda y, raw: (raw * np.nan, 1), "NaN"),
        (lambda y, raw: (np.sign(raw - y), 0 * raw), "no positive hessian"),
    ],
)
def test_a_faulty_custom_loss_is_explained(function, cause):
    with pytest.raises(ValueError, match=cause):
        regressor(loss=function).fit(*numbers())
