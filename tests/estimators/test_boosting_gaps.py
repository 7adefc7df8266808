"""With several outputs, each one's trees learn from just the rows that have it."""

import numpy as np
import pandas as pd
import pytest
from boosting_cases import LOSSES, TEXTBOOK, positive, regressor
from families import numbers
from threaded_workers import assert_same_model, fit_on_workers

import weald

X, SIGNAL = numbers(400)
X = X.round().clip(-2, 2)  # So that any subset of the rows has the same bins.
Y = positive(np.c_[SIGNAL, 3 * X[:, 1] + np.random.default_rng(0).normal(size=len(X))])
GAPS = np.c_[np.arange(len(X)) % 5 == 0, np.arange(len(X)) % 5 > 2]
GAPPY = np.where(GAPS, np.nan, Y)


def assert_as_if_alone(make):
    found = make().fit(X, GAPPY).predict(X)
    for k, rows in enumerate(~GAPS.T):
        alone = make().fit(X[rows], Y[rows, k]).predict(X)
        np.testing.assert_allclose(found[:, k], alone, rtol=2e-3)


@pytest.mark.parametrize("loss", [*LOSSES, "censored", lambda y, raw: (raw - y, 1)])
def test_each_output_is_as_if_fitted_alone(loss):
    assert_as_if_alone(lambda: regressor(loss=loss, n_estimators=3, min_samples_leaf=30))


@pytest.mark.parametrize(
    "options", [{"leaf_type": "affine"}, {"dropout": 0.5}, {"second_order": False}], ids=str
)
def test_that_holds_for_other_kinds_of_tree(options):
    assert_as_if_alone(lambda: regressor(n_estimators=6, min_samples_leaf=30, **options))


def test_that_holds_for_quantiles():
    options = TEXTBOOK | {"n_estimators": 2, "min_samples_leaf": 30, "calibration": None}
    assert_as_if_alone(lambda: weald.QuantileBoostingRegressor(**options))


@pytest.mark.parametrize("options", [{"subsample": 0.5}, {"goss": (0.2, 0.3)}], ids=str)
def test_a_sample_is_a_fraction_of_the_outputs_own_rows(options):
    trees = regressor(n_estimators=1, **options).fit(X, GAPPY).model_.member.trees
    np.testing.assert_allclose(trees.cover[trees.roots[:-1]], (~GAPS).sum(axis=0) / 2)


def test_the_validation_loss_is_the_mean_over_the_observed_values():
    y = np.where(GAPS, np.nan, np.sign(X[:, :2] + 0.5))  # Both outputs have about the same scale.
    y += np.random.default_rng(0).normal(size=y.shape)
    model = regressor(calibration=None).fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:])
    error = np.nanmean((model.predict(X[200:]) - y[200:]) ** 2)
    assert model.learning_curve_.validation.min() == pytest.approx(error, rel=0.02)


@pytest.mark.parametrize("loss", ["auto", "huber", "gamma"])
def test_an_output_with_one_value_survives_a_fold_without_it(loss):
    y = np.c_[Y[:40, 0], [7.0] + [np.nan] * 39]
    model = weald.GradientBoostingRegressor(loss=loss, max_depth=2, calibration=None)
    np.testing.assert_allclose(model.set_params(random_state=0).fit(X[:40], y).predict(X)[:, 1], 7)


def test_a_cluster_agrees_although_a_worker_lacks_an_output():
    table = pd.DataFrame(X).rename(columns=str).assign(site=pd.Categorical(np.arange(400) % 40))
    y = np.c_[Y[:, 0], np.where(np.arange(400) < 150, np.nan, Y[:, 1])]
    model = regressor(n_estimators=4, leaf_type="affine")
    assert_same_model(fit_on_workers(model, [150, 250], [0, 1], table, y), model.fit(table, y))
