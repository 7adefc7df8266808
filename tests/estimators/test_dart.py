"""Dropout in the booster."""

import numpy as np
import pytest
from families import assert_same, mixed, numbers
from scipy import sparse
from sklearn.metrics import log_loss, mean_squared_error

import weald
from weald.training.boosting.dart import draw_drop


def regressor(**parameters):
    settings = {"n_estimators": 25, "dropout": 0.3, "learning_rate": 0.3, "random_state": 0}
    return weald.GradientBoostingRegressor(**settings | parameters)


def test_it_matches_dart_written_out_with_single_trees():
    X, y = numbers(200)
    shape = {"max_leaf_nodes": 4, "min_samples_leaf": 5}
    model = regressor(reg_lambda=0, **shape).fit(X, y)
    trees, n_dropped = np.empty((0, len(X))), 0
    for done in range(25):
        dropped = draw_drop(model._history.settings, 0.3, 0, done, 0).rounds
        rest, k = y - y.mean() - np.delete(trees, dropped, 0).sum(axis=0), len(dropped)
        new = weald.DecisionTreeRegressor(**shape).fit(X, rest).predict(X)
        trees[dropped] *= k / (k + 0.3)
        trees, n_dropped = np.vstack([trees, new * 0.3 / (k + 0.3 if k else 1)]), n_dropped + k
    assert n_dropped > 20
    np.testing.assert_allclose(model.predict(X), y.mean() + trees.sum(axis=0), atol=1e-3)


@pytest.mark.parametrize(
    "parameters", [{}, {"leaf_type": "affine", "subsample": 0.6}, {"grow_policy": "symmetric"}]
)
def test_the_last_training_score_is_the_models(parameters):
    X, y = mixed()
    X = X.drop(columns="town")
    model = regressor(**parameters).fit(X, y)
    assert model.train_score_[-1] == pytest.approx(mean_squared_error(y, model.predict(X)), 1e-4)
    assert (
        model.train_score_[-1]
        != regressor(**parameters | {"dropout": 0}).fit(X, y).train_score_[-1]
    )


def test_early_stopping_keeps_the_weights_of_the_best_round():
    (X, signal), (X_val, other) = numbers(noise=2), numbers(noise=2, seed=1)
    y, y_val = np.digitize(signal, [-1, 1]), np.digitize(other, [-1, 1])
    model = weald.GradientBoostingClassifier(
        dropout=0.2, learning_rate=0.3, n_iter_no_change=20, calibration=None, random_state=0
    ).fit(X, y, X_val=X_val, y_val=y_val)
    curve = model.learning_curve_
    assert curve.best_round < len(curve.validation)
    assert log_loss(y_val, model.predict_proba(X_val)) == pytest.approx(
        curve.validation.min(), 1e-4
    )


def test_threads_and_storage_change_no_bit():
    X, y = numbers(20_000, 20)
    X[np.abs(X) < np.linspace(0, 2.5, 20)] = 0
    model = regressor(n_estimators=10, n_jobs=1).fit(X, y)
    assert_same(model, regressor(n_estimators=10, n_jobs=3).fit(sparse.csr_array(X), y), X)


def test_a_warm_start_leaves_the_earlier_rounds_as_they_are():
    X, y = numbers()
    model = regressor(warm_start=True).fit(X, y)
    before = model.predict(X)
    stages = list(model.set_params(n_estimators=40).fit(X, y).staged_predict(X))
    np.testing.assert_array_equal(stages[24], before)
    assert model.train_score_[-1] == pytest.approx(mean_squared_error(y, stages[-1]), 1e-4)
