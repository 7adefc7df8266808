"""A booster's exposure and offset: a column of X that enters the prediction directly."""

import numpy as np
import pandas as pd
import pytest
from boosting_cases import classifier, regressor
from scipy.special import expit
from sklearn.metrics import mean_poisson_deviance
from threaded_workers import assert_same_model, fit_on_workers

import weald


def policies(n_rows=600, seed=0, rate=1.0):
    """Return simulated policies, their numbers of claims, and the means of those."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.normal(size=n_rows), "years": rng.uniform(0.1, 3, n_rows)})
    X["town"] = pd.Categorical(rng.integers(0, 40, n_rows).astype(str))
    means = (rate * X["years"] * np.exp(0.5 * X["age"])).to_numpy()
    return X, rng.poisson(means), means


X, COUNTS, MEANS = policies()
AMOUNTS = np.random.default_rng(1).gamma(COUNTS, 100.0)


@pytest.mark.parametrize(("y", "loss"), [(COUNTS, "poisson"), (AMOUNTS, "tweedie")])
def test_the_prediction_is_proportional_to_the_exposure(y, loss):
    model = regressor(exposure="years", leaf_type="affine").fit(X, y)
    assert model.params_["loss"] == loss
    assert model.feature_importances_[1] == 0
    for factor in 0, 2, 1000:  # And a large exposure gets no warning.
        scaled = model.predict(X.assign(years=factor * X["years"]))
        np.testing.assert_allclose(scaled, factor * model.predict(X), rtol=1e-13)


@pytest.mark.parametrize("loss", ["poisson", "tweedie", "gamma"])
def test_a_leaf_is_its_total_over_its_exposure(loss):
    table, y = X[["years"]].assign(old=X["age"] > 0), AMOUNTS + 1
    model = regressor(loss=loss, exposure=0, learning_rate=1.0).fit(table, y)
    totals = table.assign(y=y).groupby("old")[["y", "years"]].transform("sum")
    expected = totals["y"] / totals["years"] * table["years"]
    np.testing.assert_allclose(model.predict(table), expected, rtol=1e-5)


def test_the_unit_of_exposure_does_not_matter_and_its_log_is_an_offset():
    model = regressor(exposure="years", reg_lambda=5.0).fit(X, COUNTS)
    assert model.train_score_[-1] < model.train_score_[0]
    days, logs = X.assign(years=365 * X["years"]), X.assign(years=np.log(X["years"]))
    for table, options in (days, {"exposure": 1}), (logs, {"offset": 1, "loss": "poisson"}):
        twin = regressor(reg_lambda=5.0, **options).fit(table, COUNTS)
        np.testing.assert_allclose(twin.predict(table), model.predict(X), rtol=1e-4)


def test_rows_without_exposure_or_claims_change_nothing():
    table = X[["age", "years"]].round(1)
    padded = pd.concat([table, table[:200].assign(years=0.0)])
    one = regressor(exposure="years").fit(table, COUNTS)
    other = regressor(exposure="years").fit(padded, np.r_[COUNTS, np.zeros(200)])
    np.testing.assert_allclose(other.predict(table), one.predict(table), rtol=1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("parameter", ["exposure", "offset"])
def test_a_target_is_no_outlier_if_its_exposure_or_offset_explains_it(parameter):
    table = X[["age"]].assign(years=np.r_[1e5, X["years"][1:]])
    y = np.r_[100_003, COUNTS[1:]]
    model = regressor(**{parameter: "years"}).fit(table, y)
    assert model.predict(table[:1]) == pytest.approx(y[0], rel=0.05)
    with pytest.warns(UserWarning, match="y is 100003 in row 0"):
        model.fit(X, y)


def test_the_defaults_find_a_weak_signal_in_rare_counts():
    (train, counts, _), (new, _, means) = (policies(5000, seed, rate=0.05) for seed in (2, 3))
    model = weald.GradientBoostingRegressor(exposure="years", random_state=0, calibration=None)
    constant = new["years"] * counts.sum() / train["years"].sum()
    deviance = mean_poisson_deviance(means, model.fit(train, counts).predict(new))
    assert deviance < 0.15 * mean_poisson_deviance(means, constant)


def test_validation_rows_and_stages_use_the_exposure():
    new, counts, _ = policies(seed=1)
    model = regressor(exposure="years", calibration=None).fit(X, COUNTS, X_val=new, y_val=counts)
    deviances = [mean_poisson_deviance(counts, x) for x in model.staged_predict(new)]
    curve = model.learning_curve_.validation[: len(deviances)]
    np.testing.assert_allclose(curve, deviances, rtol=1e-5)


@pytest.mark.parametrize("loss", ["auto", "huber", "quantile", lambda y, raw: (raw - y, 1)])
def test_an_offset_is_as_if_taken_from_y(loss):
    table, y = X.assign(years=1e6 * X["years"]), np.log(MEANS)
    model = regressor(loss=loss, offset="years").fit(table, y + table["years"])
    rest = table.drop(columns="years")
    expected = regressor(loss=loss).fit(rest, y).predict(rest)
    np.testing.assert_allclose(model.predict(table) - table["years"], expected, atol=1e-4)


@pytest.mark.parametrize("loss", ["log_loss", lambda y, raw: (expit(raw) - y, 0.2)])
def test_a_classifier_learns_what_its_offset_lacks(loss):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.integers(0, 2, 6000), "prior": 3 * rng.normal(size=6000) + 9})
    log_odds = table["prior"] + table["x"] - 10
    y = rng.random(6000) < expit(log_odds)
    model = classifier(loss=loss, offset="prior", n_estimators=60, early_stopping=True)
    scores = model.fit(table, y).decision_function(table)
    np.testing.assert_allclose(scores, log_odds, atol=0.3)
    assert model.model_.output.factor == pytest.approx(1, abs=0.05)
    np.testing.assert_array_equal(list(model.staged_decision_function(table))[-1], scores)
    np.testing.assert_allclose(model.predict_proba(table)[:, 1], expit(scores))


@pytest.mark.parametrize(
    ("make", "y"), [(regressor, COUNTS), (classifier, COUNTS > 1)], ids=["exposure", "offset"]
)
def test_a_warm_start_continues_and_a_cluster_agrees(make, y):
    options = {"exposure" if make is regressor else "offset": "years"}
    whole, model = make(**options).fit(X, y), make(**options, n_estimators=8, warm_start=True)
    assert_same_model(fit_on_workers(make(**options), [200, 0, 400], [0, 1, 2], X, y), whole)
    table = X.drop(columns="town")  # In training, a town's statistic is out of fold.
    model.fit(table, y).set_params(n_estimators=20).fit(table, y)
    np.testing.assert_allclose(model.train_score_, whole.fit(table, y).train_score_, rtol=1e-5)
    with pytest.raises(ValueError, match="cannot change the exposure or the offset"):
        model.set_params(n_estimators=30, **dict.fromkeys(options)).fit(table, y)


@pytest.mark.parametrize("background", [None, X[20:25].assign(years=[0, 1, 2, 1, 0.5])])
def test_shap_values_credit_the_exposure_and_add_up(background):
    model, rows = regressor(exposure="years").fit(X, COUNTS), X[:6]
    mean = np.log(X["years"]).mean() if background is None else 0
    single = weald.shap_values(model, rows, background)
    pairs = weald.shap_interaction_values(model, rows, background)
    for values, base in (
        (single.values, single.base_values),
        (pairs.values.sum(2), pairs.base_values),
    ):
        np.testing.assert_allclose(values[:, 1], np.log(rows["years"]) - mean)
        np.testing.assert_allclose(base + values.sum(axis=1), np.log(model.predict(rows)))


def test_the_text_and_the_file_keep_the_exposure(tmp_path):
    model = regressor(exposure="years").fit(X, COUNTS)
    assert weald.export_text(model).splitlines()[1] == "offset: log(years)"
    weald.save(model, tmp_path / "claims.weald")
    np.testing.assert_array_equal(
        weald.load(tmp_path / "claims.weald").predict(X), model.predict(X)
    )


@pytest.mark.parametrize(
    ("value", "message"),
    [(np.nan, "missing or infinite"), (-1, "negative"), (0, "although the exposure 'years' is 0")],
)
def test_a_bad_exposure_is_refused_by_row(value, message):
    bad, y = X.assign(years=np.where(X.index == 7, value, X["years"])), COUNTS + 1
    with pytest.raises(ValueError, match=f"{message} in 1 of 600 rows; the first is row 7"):
        regressor(exposure="years").fit(bad, y)
    with pytest.raises(ValueError, match=f"X_val.*{message}.*row 7"):
        regressor(exposure="years").fit(X, y, X_val=bad, y_val=y)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (regressor(exposure="days"), COUNTS, "exposure.*'days'"),
        (regressor(exposure="town"), COUNTS, "column of numbers"),
        (regressor(exposure="years", offset="age"), COUNTS, "both given"),
        (regressor(exposure="years", loss="huber"), COUNTS, "'huber' cannot take an exposure"),
        (regressor(exposure="years", monotonic_cst={"years": -1}), COUNTS, "always raises"),
        (regressor(exposure="years"), COUNTS - 1, "y is negative"),
        (regressor(exposure="years"), weald.censored(COUNTS, COUNTS + 1), "y is censored"),
        (classifier(offset="years"), COUNTS % 3, "more than two classes"),
        (weald.RuleFitRegressor(regressor(offset="age")), COUNTS, "cannot take an offset"),
    ],
)
def test_what_cannot_work_is_refused_by_name(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
