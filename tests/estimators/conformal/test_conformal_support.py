import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import weald

rng = np.random.default_rng(0)
X = rng.normal(size=(4000, 2))
COUNTS = rng.poisson(np.exp(X[:, 0]))
SHARES = (60 + 35 * X[:, 0] + 15 * rng.normal(size=len(X))).clip(0, 100)
TRAIN, TEST = slice(1000), slice(1000, None)


def forest(**options):
    return weald.RandomForestRegressor(15, min_samples_leaf=5, random_state=0, **options)


def conformal(estimator, y, **options):
    return weald.ConformalRegressor(estimator, random_state=0, **options).fit(X[TRAIN], y[TRAIN])


@pytest.mark.parametrize(("y", "support"), [(COUNTS, "count"), (SHARES, (0, 100))])
@pytest.mark.parametrize(
    ("estimator", "method"),
    [
        (LinearRegression(), "split"),
        (LinearRegression(), "cv+"),
        (forest(), "split"),
        (forest(), "cqr"),
        (forest(), "oob"),
        (weald.QuantileBoostingRegressor(n_estimators=30), "split"),
        (weald.QuantileBoostingRegressor(n_estimators=30), "cqr"),
    ],
)
def test_intervals_hold_only_possible_values_and_keep_their_coverage(estimator, method, y, support):
    model = conformal(estimator, y, method=method)
    assert model.support_ == support
    for level, side in (0.9, "both"), (0.1, "both"), (0.9, "upper"):
        lower, upper = model.predict_interval(X[TEST], level, side)
        assert ((lower >= 0) & (lower <= upper) & (upper <= 100)).all()
        assert y is SHARES or not (np.r_[lower, upper] % 1).any()
        assert np.mean((lower <= y[TEST]) & (y[TEST] <= upper)) > level - 0.045
        assert np.mean(upper - lower) < (8 if y is COUNTS else 85)


def test_rounding_inward_drops_no_whole_number():
    plain, whole = (
        conformal(LinearRegression(), COUNTS + 50, support=x) for x in ("real", "count")
    )
    (lower, upper), found = plain.predict_interval(X), whole.predict_interval(X)
    assert_array_equal(found, [np.ceil(lower), np.floor(upper)])


def test_a_bound_that_many_scores_tie_at_is_inside():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        y = rng.lognormal(size=len(X)) * (rng.random(len(X)) < 0.3)
        stump = weald.DecisionTreeRegressor(min_samples_leaf=1000)
        assert conformal(stump, y).predict_interval(X[:1], 0.6, "lower")[0] == 0


def test_a_declared_support_is_taken_from_the_estimator_or_passed_on_to_it():
    y = SHARES / 3
    assert conformal(make_pipeline(StandardScaler(), forest(support=(-1, 50))), y).support_ == (
        -1,
        50,
    )
    assert conformal(forest(), y, support=(0, 40)).estimator_.support_ == (0, 40)
    with pytest.raises(ValueError, match=r"not a number from 0 to 9 in .*row"):
        conformal(LinearRegression(), y, support=(0, 9))


def test_a_frozen_models_support_only_widens():
    frozen = FrozenEstimator(forest().fit(X[TEST], SHARES[TEST]))
    assert conformal(frozen, SHARES / 2).support_ == (0, 100)
    assert conformal(frozen, SHARES * 2).support_ == (0, np.inf)
    assert conformal(frozen, SHARES, support="real").support_ == "real"
    assert frozen.support_ == (0, 100)


@pytest.mark.parametrize("method", ["split", "cqr", "cv+", "oob"])
def test_each_output_is_calibrated_on_its_observed_rows(method):
    truth = np.c_[COUNTS, SHARES]
    y = truth.copy()
    y[::3, 0] = y[1::3, 1] = np.nan
    model = conformal(forest(), y, method=method, cv=3 if method == "cv+" else None)
    lower, upper = ends = model.predict_interval(X[TEST])
    covered = ((lower <= truth[TEST]) & (truth[TEST] <= upper)).mean(axis=0)
    assert 0.85 < covered.min() <= covered.max() < 0.99
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_interval(X[TEST]), ends)


def test_an_output_with_too_few_observed_rows_gets_its_whole_support():
    frozen = FrozenEstimator(LinearRegression().fit(X, np.c_[COUNTS, SHARES]))
    for n_observed in 0, 3:
        y = np.c_[COUNTS, np.where(np.arange(len(X)) < n_observed, SHARES, np.nan)]
        model = conformal(frozen, y, support={1: (0, 100)})
        with pytest.warns(UserWarning, match=f"{n_observed} calibration row.*whole support"):
            lower, upper = model.predict_interval(X[:1])
        assert (lower[0, 1], upper[0, 1]) == (0, 100)
        assert np.isfinite(upper[0, 0])


@pytest.mark.parametrize("estimator", [None, FrozenEstimator(LinearRegression().fit(X, SHARES))])
def test_censored_targets_are_refused_by_name(estimator):
    y = pd.Series(SHARES, dtype=object)
    y[7] = "<5"
    with pytest.raises(ValueError, match=r"censored in .*7.*ConformalRegressor cannot.*Gradient"):
        conformal(estimator, y)


def test_a_quantile_boosters_quantiles_and_spread_keep_to_the_support():
    for y in COUNTS, SHARES:
        model = weald.QuantileBoostingRegressor(n_estimators=60).fit(X[TRAIN], y[TRAIN])
        quantiles, (median, std) = model.predict_quantiles(3 * X), model.predict(3 * X, True)
        assert 0 <= quantiles.min() <= quantiles.max() <= 100
        assert y is SHARES or not (quantiles % 1).any()
        assert_array_equal(std, quantiles[:, 2] / 2 - quantiles[:, 0] / 2)
        assert_array_equal(median, model.predict(3 * X))


@pytest.mark.parametrize("method", ["split", "cqr"])
def test_intervals_grow_with_an_exposure(method):
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"risk": X[:, 0], "years": rng.choice([0.2, 10], len(X))})
    y = rng.poisson(table["years"] * np.exp(table["risk"] / 2))
    booster = weald.GradientBoostingRegressor(loss="poisson", exposure="years")
    model = weald.ConformalRegressor(booster, method=method, random_state=0)
    lower, upper = model.fit(table[TRAIN], y[TRAIN]).predict_interval(table[TEST])
    assert np.mean((lower <= y[TEST]) & (y[TEST] <= upper)) > 0.87
    short, long = pd.Series(upper - lower).groupby(table["years"][TEST].to_numpy()).mean()
    assert 3 * short < long
