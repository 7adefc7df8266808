"""`score`, and all that is built on it, with gaps and censored values."""

import dask
import dask.dataframe as dd
import numpy as np
import pytest
from sklearn import metrics
from sklearn.model_selection import GridSearchCV, cross_val_score
from target_cases import BOTH, GAPS, HIGH, LOW, SURVIVAL, TEST, TIMES, TRAIN, N, X, booster

import weald
from weald.estimators.concordance import concordance

WEIGHTS = np.arange(N) % 3.0
FOLDS = [(np.arange(N)[TRAIN], np.arange(N)[TEST])]
TEXT = np.where(np.isinf(HIGH), ">", "") + LOW.to_numpy().astype(str)


@pytest.fixture(scope="module")
def model():
    return booster().fit(X[TRAIN], SURVIVAL[TRAIN])


def tuned(y, **options):
    settings = {"cv": FOLDS, "space": {"max_depth": [2]}, "verbose": False}
    needs_dist = options.get("scoring") == "crps" or callable(options.get("scoring"))
    estimator = booster(calibration="auto" if needs_dist else None)
    return weald.tune(estimator, X, y, 1, **settings, **options).best_score_


def by_output(metric, predicted, rows=slice(None), weights=WEIGHTS):
    known = [(y[rows], ~np.isnan(y[rows])) for y in GAPS.to_numpy().T]
    return np.mean([
        metric(y[i], predicted[i, k], sample_weight=weights[rows][i])
        for k, (y, i) in enumerate(known)
    ])  # fmt: skip


def test_each_output_is_scored_on_the_rows_that_have_it():
    forest = weald.RandomForestRegressor(5, random_state=0).fit(X[TRAIN], BOTH[TRAIN])
    predicted = forest.predict(X)
    assert forest.score(X, GAPS, WEIGHTS) == pytest.approx(by_output(metrics.r2_score, predicted))
    found = weald.permutation_importance(
        forest, X, GAPS, scoring="neg_mean_absolute_error", n_repeats=1, sample_weight=WEIGHTS
    )
    assert -found.baseline_score == pytest.approx(by_output(metrics.mean_absolute_error, predicted))
    only_u = metrics.r2_score(BOTH["u"], predicted[:, 0])
    assert forest.score(X, BOTH.assign(v=np.nan)) == pytest.approx(only_u)


def test_tuning_skips_gaps():
    fitted = booster().fit(X[TRAIN], GAPS[TRAIN])
    predicted, ones = fitted.predict(X[TEST]), np.ones(N)
    rmse = by_output(metrics.root_mean_squared_error, predicted, TEST, ones)
    assert tuned(GAPS) == pytest.approx(-rmse)
    assert tuned(GAPS, scoring="r2") == pytest.approx(fitted.score(X[TEST], GAPS[TEST]))
    crps = np.nanmean(fitted.predict_dist(X[TEST]).crps(GAPS[TEST]), axis=0).mean()
    assert tuned(GAPS, scoring="crps") == pytest.approx(-crps)


def test_a_censored_y_or_a_model_of_one_is_scored_by_concordance(model):
    low, times = LOW.to_numpy(), TIMES.to_numpy()
    assert model.score(X, SURVIVAL, WEIGHTS) == concordance(low, HIGH, model.predict(X), WEIGHTS)
    assert model.score(X, TIMES) == concordance(times, times, model.predict(X))
    tree = weald.DecisionTreeRegressor(max_depth=3).fit(X, TIMES)
    assert tree.score(X, SURVIVAL) == concordance(low, HIGH, tree.predict(X))
    with pytest.warns(UserWarning, match="too few values that can be compared"):
        assert np.isnan(model.score(X[:2], [">1", ">2"]))


@pytest.mark.parametrize("y", [SURVIVAL, SURVIVAL.array, TEXT], ids=["series", "array", "text"])
def test_searches_score_by_concordance(model, y):
    expected = pytest.approx(model.score(X[TEST], SURVIVAL[TEST]))
    assert tuned(y) == expected
    search = GridSearchCV(booster(calibration=None), {"max_depth": [2]}, cv=FOLDS).fit(X, y)
    assert search.best_score_ == expected
    assert cross_val_score(booster(calibration=None), X, y, cv=FOLDS)[0] == expected


@pytest.mark.parametrize("y", [SURVIVAL, TEXT], ids=["intervals", "text"])
def test_a_dask_table_gets_the_same_concordance(model, y):
    lazy = dd.from_pandas(X.assign(y=y), 3)
    with dask.config.set(scheduler="sync"):
        assert model.score(lazy[list(X)], lazy["y"]) == model.score(X, SURVIVAL)


def test_permutation_importance_is_the_fall_in_concordance(model):
    found = weald.permutation_importance(model, X[TEST], SURVIVAL[TEST], random_state=0)
    assert (found.measure, list(found.to_frame().index)) == (
        "fall in concordance when shuffled",
        ["dose", "age", "noise"],
    )
    assert found.baseline_score == model.score(X[TEST], SURVIVAL[TEST]) > 0.75


@pytest.mark.parametrize("scoring", ["r2", "crps", metrics.make_scorer(metrics.r2_score)])
def test_a_scorer_that_cannot_allow_for_censoring_is_refused(model, scoring):
    with pytest.raises(ValueError, match=r"scorer .*(r2|crps).* cannot allow"):
        tuned(SURVIVAL, scoring=scoring)
    with pytest.raises(ValueError, match=r"scorer .*(r2|crps).* cannot allow"):
        weald.permutation_importance(model, X, SURVIVAL, scoring=scoring)


def test_a_scorer_of_one_s_own_gets_the_censored_y(model):
    def log_score(fitted, rows, y):
        return fitted.predict_dist(rows).logpdf(y).mean()

    expected = log_score(model, X[TEST], SURVIVAL[TEST])
    assert tuned(SURVIVAL, scoring=log_score) == pytest.approx(expected)
    n_open = metrics.make_scorer(lambda y, _: sum(np.isinf(y.array.right)))
    assert tuned(SURVIVAL, scoring=n_open) == np.isinf(HIGH[TEST]).sum()
