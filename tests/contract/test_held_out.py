"""What held-out rows say is true of new ones, with replicates and in tiny tables."""

import numpy as np
import pytest
from families import FAMILIES, WRAPPERS, numbers, over
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, TimeSeriesSplit

import weald
from weald.training.calibration import residuals

pytestmark = pytest.mark.filterwarnings(
    "ignore:Only . held-out", "ignore::weald.UnseenValueWarning"
)
REGRESSORS = [family for family in FAMILIES if not family.classifies]
# A hard tree's or forest's classifier is calibrated only on request.
CALIBRATED = [x for x in FAMILIES if x.classifies and x.cls().calibration and not x.variant]


def covered(model, X, y):
    is_conformal = hasattr(model, "predict_interval")
    lower, upper = model.predict_interval(X) if is_conformal else model.predict_dist(X).interval()
    return np.mean((lower <= y) & (y <= upper))


def thrice(n_rows=200, noise=1.0):
    X, y = numbers(n_rows, noise=noise)
    rows = np.random.default_rng(0).permutation(np.arange(n_rows).repeat(3))
    return X[rows], y[rows]


@over([*REGRESSORS, WRAPPERS[0]])
def test_intervals_cover_new_rows_though_each_training_row_is_repeated(family):
    model = family.holding_out().fit(*thrice())
    assert covered(model, *numbers(1000, seed=1, noise=1.0)) > 0.82


def test_the_default_booster_is_not_misled_by_repeated_rows():
    (X, y), (new, truth) = thrice(), numbers(1000, seed=1, noise=1.0)
    assert covered(weald.GradientBoostingRegressor(random_state=0).fit(X, y), new, truth) > 0.85
    classifier = weald.GradientBoostingClassifier(random_state=0).fit(X, y > 0)
    assert log_loss(truth > 0, classifier.predict_proba(new)) < 0.5


def test_scores_of_repeated_rows_are_true_of_new_ones():
    (X, y), (new, truth) = thrice(), numbers(1000, seed=1, noise=1.0)

    def error(model):
        return np.sqrt(np.mean((model.predict(new) - truth) ** 2))

    auto = weald.AutoRegressor(effort="fast", random_state=0).fit(X, y)
    assert auto.held_out_score_ == pytest.approx(error(auto), rel=0.2)
    tuned = weald.tune(weald.DecisionTreeRegressor(), X, y, n_trials=2, random_state=0, verbose=0)
    assert -tuned.best_score_ == pytest.approx(error(tuned), rel=0.2)
    forest = weald.RandomForestRegressor(oob_score=True, random_state=0).fit(X, y)
    assert forest.oob_score_ == pytest.approx(forest.score(new, truth), abs=0.12)


@pytest.mark.filterwarnings("error:cv puts")
def test_a_splitter_of_the_users_keeps_replicates_whole():
    (X, y), (new, truth) = numbers(200, noise=1.0), numbers(1000, seed=1, noise=1.0)
    X, y = np.tile(X, (3, 1)), np.tile(y, 3)  # Each of three plain folds is one copy.
    auto = weald.AutoRegressor(effort="fast", cv=KFold(3), random_state=0).fit(X, y)
    error = np.sqrt(np.mean((auto.predict(new) - truth) ** 2))
    assert auto.held_out_score_ == pytest.approx(error, rel=0.2)
    assert np.isfinite(auto.held_out_predictions_).all()
    tree = weald.DecisionTreeRegressor(calibration=None, random_state=0)
    conformal = weald.ConformalRegressor(
        tree, method="cv+", cv=KFold(5, shuffle=True, random_state=0)
    )
    assert covered(conformal.fit(X, y), new, truth) > 0.85


def test_a_table_that_repeats_by_nature_is_fitted_as_if_each_row_stood_alone():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 4, (600, 3))
    y = rng.normal(size=(4, 4, 4))[*X.T] + rng.normal(0, 0.1, len(X))
    model = weald.GradientBoostingRegressor(random_state=0).fit(X[:500], y[:500])
    assert model.score(X[500:], y[500:]) > 0.97


def test_calibrate_keeps_groups_whole_in_the_noise_model(monkeypatch):
    model = weald.AutoRegressor(effort="fast", cv=2, random_state=0).fit(*numbers(100))
    seen, fit_noise = [], residuals._fit_residual_model

    def watched(model, features, errors, plan):
        seen.append(set(errors.groups))
        return fit_noise(model, features, errors, plan)

    monkeypatch.setattr(residuals, "_fit_residual_model", watched)
    model.calibrate(*numbers(300, seed=1), groups=np.arange(300) % 30)
    everyone, one, other = seen
    assert one | other == everyone
    assert not one & other


def noise_tables():
    for seed, n_rows in enumerate([6, 9, 14, 20]):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(n_rows + 300, 3)), rng.normal(size=n_rows + 300)
        yield X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]


@over([x for x in REGRESSORS if not x.variant])
def test_a_few_rows_of_noise_give_wide_intervals(family):
    found = [covered(family.default().fit(X, y), *new) for X, y, *new in noise_tables()]
    assert np.mean(found) > 0.82


@over(CALIBRATED)
def test_a_few_rows_of_noise_give_probabilities_near_chance(family):
    losses = [
        log_loss(truth > 0, family.default().fit(X, y > np.median(y)).predict_proba(new))
        for X, y, new, truth in noise_tables()
    ]
    assert np.mean(losses) < 0.85


@pytest.mark.parametrize("n_rows", [6, 12])
def test_a_few_rows_do_not_make_a_soft_forest_absurdly_wide(n_rows):
    rng = np.random.default_rng(2)
    X, y = rng.normal(size=(n_rows + 300, 4)), rng.normal(size=n_rows + 300)
    model = weald.SoftForestRegressor(random_state=2).fit(X[:n_rows], y[:n_rows])
    lower, upper = model.predict_dist(X[n_rows:]).interval()
    assert np.median(upper - lower) < 12  # The noise's own is 3.3.


def test_splits_in_time_are_obeyed_though_they_cut_replicates():
    X, y = thrice(30)
    auto = weald.AutoRegressor(effort="fast", cv=TimeSeriesSplit(2), random_state=0)
    with pytest.warns(UserWarning, match="both sides"):
        auto.fit(X, y)
    np.testing.assert_array_equal(np.isnan(auto.held_out_predictions_), np.arange(90) < 30)
