"""A slip in one target spoils no other row's answer, and a long tail counts in the mean."""

import warnings

import numpy as np
import pytest
from families import WRAPPERS, every_mean_regressor, every_regressor, numbers

import weald

pytestmark = pytest.mark.filterwarnings("ignore::weald.UnseenValueWarning")
NEW, TRUTH = numbers(seed=1)


def with_slip(value=99999.0):
    X, y = numbers()
    y[17] = value
    return X, y


@every_regressor
def test_an_outlier_is_named_once_and_spoils_no_other_answer(family):
    with pytest.warns(UserWarning, match=r"y is 99999 in row 17 \(") as caught:
        spoilt = family.holding_out().fit(*with_slip())
    assert sum("99999" in str(warning.message) for warning in caught) == 1
    clean = family.holding_out().fit(*numbers())
    errors = [np.abs(model.predict(NEW) - TRUTH) for model in (spoilt, clean)]
    assert np.median(errors[0]) < 1.4 * np.median(errors[1])
    assert errors[0].max() < np.ptp(TRUTH)


@every_mean_regressor
def test_an_outlier_counts_in_full_on_request(family):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*99999")
        model = family(clip_outliers=False).fit(*with_slip())
    clipped = family().fit(*with_slip())
    X = with_slip()[0]
    assert np.abs(model.predict(X) - clipped.predict(X)).max() > 0.01


def test_an_outlier_sets_the_highest_quantile_on_request():
    model = weald.QuantileBoostingRegressor(quantiles=[0.999], n_estimators=1, clip_outliers=False)
    assert model.fit(*with_slip()).predict_quantiles(NEW).max() > 1000


def test_outliers_are_clipped_in_validation_rows_and_in_calibrate():
    booster, (X, y) = weald.GradientBoostingRegressor(random_state=0), with_slip(-1e6)
    with pytest.warns(UserWarning, match="y_val is -1000000 in row 17"):
        booster.fit(NEW, TRUTH, X_val=X, y_val=y)
    assert booster.score(*numbers(seed=2)) > 0.9
    with pytest.warns(UserWarning, match="row 17"):
        booster.calibrate(X, y)
    assert np.median(booster.predict(NEW, return_std=True)[1]) < 2


def test_rows_are_numbered_as_in_the_users_table():
    weights = np.arange(300) >= 10
    for model in weald.DecisionTreeRegressor(), WRAPPERS[0]():
        with pytest.warns(UserWarning, match="row 17 "):
            model.fit(*with_slip(), sample_weight=weights)


def claims(n_rows, seed):
    """Simulated: one row in twenty has a claim, of a lognormal size."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    has_claim = rng.random(n_rows) < 0.05 * np.exp(0.3 * X[:, 0])
    return X, has_claim * rng.lognormal(7, 1.2, n_rows)


@pytest.mark.filterwarnings("error:.*taken as")
@pytest.mark.parametrize(
    "model",
    [
        weald.AutoRegressor(effort="fast"),
        weald.GradientBoostingRegressor(),
        weald.SoftTreeRegressor(n_epochs=50),
        weald.SoftForestRegressor(n_estimators=4, n_epochs=50),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.parametrize(("support", "seed"), [("real", 0), ("auto", 0), ("auto", 2)])
def test_predict_is_a_mean_however_skewed_the_target(model, support, seed):
    X, y = claims(3000, seed)
    model.set_params(support=support, random_state=0).fit(X, y)
    predictions = model.predict(new := claims(6000, 1)[0])
    assert predictions.mean() == pytest.approx(y.mean(), rel=0.05 if seed == 0 else 0.1)
    dist = model.predict_dist(new[:50])
    if support == "real":
        np.testing.assert_allclose(dist.mean(), predictions[:50], atol=1e-6)
    else:  # A soft model holds out 8 claims with seed 2, and one is a giant.
        assert model.predict_dist(new).mean().mean() == pytest.approx(predictions.mean(), rel=0.2)
    np.testing.assert_allclose(dist.std(), model.predict(new[:50], return_std=True)[1], rtol=1e-6)


def test_a_named_score_in_tune_is_not_decided_by_a_slip():
    tree, options = weald.DecisionTreeRegressor(), {"n_trials": 1, "random_state": 0}
    with pytest.warns(UserWarning, match="taken as"):
        own, named = (
            weald.tune(tree, *with_slip(), scoring=scoring, **options).best_score_
            for scoring in (None, "neg_root_mean_squared_error")
        )
    assert named == pytest.approx(own)
