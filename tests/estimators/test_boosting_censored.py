"""A booster recovers known parameters from simulated censored targets."""

import numpy as np
import pandas as pd
import pytest
from boosting_cases import regressor
from threaded_workers import assert_same_model, fit_on_workers

import weald

RNG = np.random.default_rng(0)
X = RNG.integers(0, 3, (6000, 1)).astype(float)
MEANS, GRID = X[:, 0] - 1, np.arange(3.0)[:, None]
NORMAL = MEANS + 0.7 * RNG.normal(size=len(X))
CENSORED = {
    "left": (np.where(NORMAL < -0.8, -np.inf, NORMAL), np.maximum(NORMAL, -0.8)),
    "right": (np.minimum(NORMAL, 0.8), np.where(NORMAL > 0.8, np.inf, NORMAL)),
    "interval": (2 * np.floor(NORMAL / 2 + 0.2) - 0.4, 2 * np.floor(NORMAL / 2 + 0.2) + 1.6),
}
ERRORS = {
    "normal": RNG.normal(size=len(X)),
    "logistic": RNG.logistic(size=len(X)),
    "extreme_value": np.euler_gamma - RNG.gumbel(size=len(X)),
}


def survival(times, ends):
    return weald.censored(np.minimum(times, ends), np.where(times <= ends, times, np.inf))


@pytest.mark.parametrize("kind", CENSORED)
@pytest.mark.parametrize("unit", [1, 1e9])
def test_tobit_recovers_the_means(kind, unit):
    model = regressor(n_estimators=40).fit(X, weald.censored(*unit * np.array(CENSORED[kind])))
    assert model.params_["loss"] == "censored"
    np.testing.assert_allclose(model.predict(GRID) / unit, [-1, 0, 1], atol=0.05)


@pytest.mark.parametrize("distribution", ERRORS)
def test_survival_times_give_the_mean_log_and_the_distribution(distribution):
    y = survival(
        np.exp(MEANS + 0.7 * ERRORS[distribution]), np.random.default_rng(1).gamma(2, 1, len(X))
    )
    model = weald.GradientBoostingRegressor(max_leaf_nodes=3, learning_rate=0.3, random_state=0)
    model.set_params(calibration=None).fit(X, y)
    assert model.params_["error_distribution"] == distribution
    np.testing.assert_allclose(np.log(model.predict(GRID)), [-1, 0, 1], atol=0.1)


def test_the_loss_is_the_log_likelihood_at_the_best_scale():
    model = regressor(loss="censored", n_estimators=40).fit(X, NORMAL)
    np.testing.assert_allclose(
        model.predict(X), regressor(n_estimators=40).fit(X, NORMAL).predict(X), atol=1e-4
    )
    scale = (NORMAL - model.predict(X)).std() / np.abs(NORMAL - np.median(NORMAL)).mean()
    assert model.train_score_[-1] == pytest.approx(np.log(2 * np.pi * np.e * scale**2) / 2, 1e-4)


def test_a_time_of_zero_and_an_offset_of_the_log():
    shifts = np.random.default_rng(1).normal(size=len(X))
    times = np.where(np.arange(len(X)) < 2, 0, np.exp(NORMAL + shifts))
    model = regressor(offset=1).fit(np.c_[X, shifts], survival(times, 3.0))
    np.testing.assert_allclose(np.log(model.predict(np.c_[GRID, [5] * 3])), [4, 5, 6], atol=0.1)


def test_a_levels_statistic_allows_for_censoring():
    """Every level has the same times, but the odd ones were watched far less long."""
    levels = np.random.default_rng(1).integers(0, 40, len(X))
    y = survival(np.exp(ERRORS["normal"]), np.where(levels % 2, 0.3, 10))
    model = regressor(n_estimators=1).fit(pd.DataFrame({"site": pd.Categorical(levels)}), y)
    assert np.ptp(model.model_.feature_map.by_level(1)[:40]) < 0.3


def test_threads_and_a_cluster_give_the_same_model():
    table = pd.DataFrame({"x": X[:500, 0], "site": pd.Categorical(np.arange(500) % 40)})
    y = pd.DataFrame({"time": survival(np.exp(NORMAL[:500]), 2.0), "size": np.exp(MEANS[:500])})
    y.loc[:99, "size"] = np.nan
    model = regressor(n_estimators=5, error_distribution="logistic", leaf_type="affine")
    fitted = fit_on_workers(model, [100, 0, 400], [0, 1, 2], table, y)
    assert_same_model(fitted, model.set_params(n_jobs=2).fit(table, y))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (regressor(loss="huber"), "Use loss='censored'"),
        (regressor(loss="poisson"), "Use loss='censored'"),
        (regressor(loss=lambda y, raw: (raw - y, 1)), "Use loss='censored'"),
        (weald.QuantileBoostingRegressor(), "GradientBoostingRegressor"),
    ],
)
def test_other_losses_refuse_a_bound(model, message):
    with pytest.raises(ValueError, match=f"y is censored.*row 2.*{message}"):
        model.fit(X[:4], ["1", "2", ">3", "4"])


def test_an_error_distribution_without_censoring_gets_a_warning():
    with pytest.warns(UserWarning, match="error_distribution has no effect"):
        regressor(error_distribution="logistic", n_estimators=1).fit(X, NORMAL)
