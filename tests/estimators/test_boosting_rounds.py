"""How many rounds a booster runs: early stopping, stages, warm starts and Ctrl-C."""

import itertools
import signal as signals

import numpy as np
import pytest
from boosting_cases import LOSSES, classifier, positive, regressor
from families import answer, assert_same, mixed, numbers
from sklearn import metrics

import weald

X, Y = numbers(300, noise=1.5)
X_VAL, Y_VAL = numbers(200, seed=1, noise=1.5)
OWN_ROWS = {"X_val": X_VAL, "y_val": Y_VAL}


def reloaded(model, folder):
    weald.save(model, folder / "m.weald")
    return weald.load(folder / "m.weald")


def test_early_stopping_keeps_the_best_round_on_the_users_rows(tmp_path):
    weights = np.linspace(0, 2, len(Y_VAL))
    model = regressor(n_estimators=200, n_iter_no_change=7)
    model.fit(X, Y, **OWN_ROWS, sample_weight_val=weights)
    curve = model.learning_curve_
    assert len(curve.train) == len(curve.validation) == curve.best_round + 7
    longer = regressor(n_estimators=len(curve.train)).fit(X, Y)
    stages = list(longer.staged_predict(X_VAL))
    losses = [metrics.mean_squared_error(Y_VAL, stage, sample_weight=weights) for stage in stages]
    np.testing.assert_allclose(curve.validation, losses, rtol=1e-5)
    np.testing.assert_allclose(curve.train, longer.train_score_)
    assert model.n_estimators_ == curve.best_round == np.argmin(losses) + 1
    for same in model, reloaded(model, tmp_path):
        np.testing.assert_array_equal(same.predict(X_VAL), stages[curve.best_round - 1])


def test_the_users_rows_are_never_trained_on():
    model = regressor(early_stopping=False, leaf_type="affine", subsample=0.5)
    alone = model.fit(X, Y).predict(X)
    assert np.isnan(model.learning_curve_.validation).all()
    model.fit(X, Y, X_val=100 * X_VAL, y_val=100 * Y_VAL)
    np.testing.assert_array_equal(model.predict(X), alone)
    assert np.isfinite(model.learning_curve_.validation).all()


def test_the_users_rows_are_matched_by_name_and_value():
    table, signal = mixed(500)
    y = np.where(signal > 0, "up", "down")
    own = table[300:].iloc[:, ::-1].replace({"colour": {"red": "new"}, "town": {"town 1": "new"}})
    model = classifier(calibration=None).fit(table[:300], y[:300], X_val=own, y_val=y[300:])
    best = model.learning_curve_.validation.min()
    assert best == pytest.approx(metrics.log_loss(y[300:], model.predict_proba(own)), rel=1e-5)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"X_val": X_VAL}, "both X_val and y_val"),
        ({"sample_weight_val": Y_VAL}, "both X_val and y_val"),
        ({"X_val": X_VAL[:, :2], "y_val": Y_VAL > 0}, "X_val.*2 features"),
        ({"X_val": X_VAL[:0], "y_val": []}, "X_val.*0 sample"),
        ({"X_val": X_VAL, "y_val": [7] * 200}, "y_val.*never saw: 7"),
    ],
)
def test_faulty_validation_rows_are_explained(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        classifier().fit(X, Y > 0, **arguments)


def test_a_slice_chooses_the_rounds_and_then_every_row_is_used():
    model = regressor(n_estimators=300, n_iter_no_change=5, validation_fraction=0.25).fit(X, Y)
    curve = model.learning_curve_
    assert model.n_estimators_ == curve.best_round == curve.validation.argmin() + 1 < 100
    assert_same(model, regressor(n_estimators=model.n_estimators_).fit(X, Y), X)


def rows_seen(groups=None, **parameters):
    """Return the sets of rows that a fit's loss is called on. The target numbers the rows."""
    seen = set()

    def spy(y, raw):
        seen.add(frozenset(y.astype(int).tolist()))
        return raw - y, 1

    regressor(loss=spy, n_estimators=3, **parameters).fit(X, np.arange(300), groups=groups)
    return seen


def test_validation_fraction_is_the_fraction_held_out():
    assert sorted(map(len, rows_seen(validation_fraction=0.3))) == [90, 210, 300]
    assert list(map(len, rows_seen(early_stopping=False))) == [300]


@pytest.mark.parametrize("fraction", ["auto", 0.3])
def test_every_hold_out_keeps_groups_whole(fraction):
    groups = np.random.default_rng(0).integers(40, size=300)
    parts = rows_seen(groups, early_stopping=True, validation_fraction=fraction)
    assert len(parts) >= 3
    for rows in map(sorted, parts):
        assert np.flatnonzero(np.isin(groups, groups[rows])).tolist() == rows


def test_when_nothing_can_be_held_out_only_an_explicit_wish_is_an_error():
    groups = np.zeros(len(X))
    assert weald.GradientBoostingRegressor().fit(X, Y, groups=groups).score(X, Y) > 0.5
    with pytest.raises(ValueError, match="early_stopping has no rows"):
        regressor(early_stopping=True).fit(X, Y, groups=groups)


def test_a_class_of_one_row_stays_in_training():
    y = np.r_[2, Y[1:] > 0]
    model = weald.GradientBoostingClassifier(random_state=0).fit(X, y)
    assert model.learning_curve_.validation.max() < 1
    assert model.predict_proba(X)[0, 2] > 1e-3


@pytest.mark.parametrize("cuts", [None, [0], [-1, 1]], ids=["regression", "binary", "softmax"])
def test_each_stage_is_the_model_of_that_many_rounds(cuts):
    table, signal = mixed()
    make, y = (regressor, signal) if cuts is None else (classifier, np.digitize(signal, cuts))
    model, shorter = (
        make(n_estimators=n, subsample=0.7, leaf_type="affine", reg_lambda=1.0).fit(table, y)
        for n in (6, 4)
    )
    methods = ["predict"] if cuts is None else ["predict", "predict_proba", "decision_function"]
    for method in methods:
        stages = list(getattr(model, f"staged_{method}")(table))
        assert len(stages) == 6
        np.testing.assert_array_equal(stages[3], getattr(shorter, method)(table))
        np.testing.assert_array_equal(stages[5], getattr(model, method)(table))


def test_the_last_stage_of_a_calibrated_classifier_is_its_prediction():
    model = classifier(early_stopping=False, n_estimators=50)
    model.fit(X, Y > 0, X_val=X_VAL, y_val=Y_VAL > 0)
    np.testing.assert_array_equal(list(model.staged_predict_proba(X))[-1], model.predict_proba(X))


def squared(y, raw):
    return raw - y, 1


@pytest.mark.parametrize("loss", [*LOSSES, squared, "log_loss"])
def test_a_warm_start_equals_one_longer_fit(loss):
    table, signal = mixed()
    make, y = regressor, positive(signal)
    if loss == "log_loss":
        make, y = classifier, np.digitize(signal, [-1, 1])
    shared = {"loss": loss, "subsample": 0.7, "max_features": 0.6, "reg_lambda": 1.0}
    whole = make(**shared, n_estimators=9).fit(table, y)
    model = make(**shared, warm_start=True)
    for n_estimators in 3, 3, 4, 9:
        model.set_params(n_estimators=n_estimators).fit(table, y)
    np.testing.assert_allclose(answer(model, table), answer(whole, table), atol=1e-6)
    if not callable(loss):  # A function's loss is known only as a change within one fit.
        np.testing.assert_allclose(model.train_score_, whole.train_score_, rtol=1e-5)
    np.testing.assert_allclose(model.feature_importances_, whole.feature_importances_, atol=1e-4)


def test_a_loaded_model_goes_on_as_the_original_would(tmp_path):
    model = regressor(goss=(0.3, 0.3), n_estimators=5, random_state=None).fit(X, Y)
    pair = [
        one.set_params(warm_start=True, n_estimators=9).fit(X, Y)
        for one in (reloaded(model, tmp_path), model)
    ]
    assert_same(*pair, X)


def test_a_warm_start_keeps_the_old_rounds_and_learns_from_new_rows():
    table, y = mixed()
    new, new_y = mixed(seed=1)
    new["town"] = new["town"].replace("town 3", "new town")
    model = regressor(warm_start=True, n_estimators=5).fit(table, y)
    before = model.predict(new)
    model.set_params(n_estimators=25, learning_rate=0.2).fit(new.iloc[:, ::-1], new_y + 10)
    np.testing.assert_array_equal(list(model.staged_predict(new))[4], before)
    assert model.score(new, new_y + 10) > 0.8


def test_a_warm_start_keeps_what_auto_came_to():
    model = weald.GradientBoostingRegressor(random_state=0).fit(X, Y)
    expected = model.params_ | {"n_estimators": model.n_estimators_ + 5}
    model.set_params(warm_start=True, n_estimators=expected["n_estimators"]).fit(X, Y)
    assert model.params_ == expected


@pytest.mark.parametrize("own_rows", [{}, OWN_ROWS], ids=["slice", "own rows"])
def test_a_warm_start_goes_on_stopping_early(own_rows):
    shared = {"warm_start": True, "n_iter_no_change": 8, "learning_rate": 0.1}
    whole = regressor(**shared, n_estimators=300).fit(X, Y, **own_rows)
    model = regressor(**shared, n_estimators=5).fit(X, Y, **own_rows)
    model.set_params(n_estimators=300).fit(X, Y, **own_rows)
    assert 5 < model.n_estimators_ == whole.n_estimators_ < 300
    np.testing.assert_allclose(*(m.learning_curve_.validation for m in (model, whole)), rtol=1e-5)
    model.fit(X, Y, **own_rows)  # No further round is better, so none is kept.
    np.testing.assert_allclose(model.predict(X), whole.predict(X), atol=1e-5)
    assert model.learning_curve_.best_round == model.n_estimators_


def test_a_warm_start_leaves_out_a_class_of_weight_zero_again():
    y = np.digitize(Y, [-1, 1])
    model = classifier(warm_start=True, n_estimators=2).fit(X, y, y > 0)
    assert model.set_params(n_estimators=4).fit(X, y, y > 0).n_estimators_ == 4


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"n_estimators": 3}, "at least the 20 rounds"),
        ({"n_estimators": 30, "loss": "poisson"}, "another link"),
        ({"n_estimators": 30, "early_stopping": True}, "already fitted on"),
    ],
)
def test_an_impossible_warm_start_is_explained_and_loses_nothing(change, cause):
    model = regressor(warm_start=True).fit(X, positive(Y))
    with pytest.raises(ValueError, match=cause):
        model.set_params(**change).fit(X, positive(Y))
    assert_same(model, regressor().fit(X, positive(Y)), X)


def pressing_ctrl_c(at_call):
    """Return the squared loss, which sends this process SIGINT in one of its calls."""
    calls = itertools.count(1)

    def loss(y, raw):
        if next(calls) == at_call:
            signals.raise_signal(signals.SIGINT)
        return raw - y, 1

    return loss


class TestCtrlC:
    def test_the_rounds_so_far_are_kept_and_can_be_resumed(self):
        model = regressor(loss=pressing_ctrl_c(30), n_estimators=50)
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, Y)
        assert 0 < model.n_estimators_ < 30
        assert_same(model, regressor(loss=squared, n_estimators=model.n_estimators_).fit(X, Y), X)
        model.set_params(warm_start=True).fit(X, Y)
        np.testing.assert_allclose(
            model.predict(X), regressor(n_estimators=50).fit(X, Y).predict(X), 0, 1e-4
        )

    def test_before_the_first_round_the_estimator_stays_unfitted(self):
        model = regressor(loss=pressing_ctrl_c(1))
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, Y)
        assert not hasattr(model, "model_")

    @pytest.mark.parametrize("n_jobs", [1, 2])
    @pytest.mark.parametrize("share", [0.5, 0.999])
    def test_while_settings_are_chosen_or_in_the_refit(self, share, n_jobs, tmp_path):
        calls = []
        model = weald.GradientBoostingRegressor(n_iter_no_change=5, random_state=0, n_jobs=n_jobs)
        model.set_params(loss=lambda y, raw: calls.append(0) or squared(y, raw)).fit(X, Y)
        model = weald.GradientBoostingRegressor(**model.get_params())
        with pytest.raises(KeyboardInterrupt):
            model.set_params(loss=pressing_ctrl_c(int(share * len(calls)))).fit(X, Y)
        assert model.score(X_VAL, Y_VAL) > 0.4
        assert len(model.train_score_) == model.n_estimators_
        assert_same(model, reloaded(model.set_params(loss="squared_error"), tmp_path), X)


def test_a_warm_start_obeys_a_new_depth():
    X, y = numbers()
    model = weald.GradientBoostingRegressor(n_estimators=2, max_depth=1, warm_start=True).fit(X, y)
    assert model.set_params(n_estimators=4, max_depth=3).fit(X, y).params_["max_leaf_nodes"] == 8


@pytest.mark.parametrize("idle", [{"alpha": 0.5}, {"power": 1.1}, {"n_iter_no_change": 3}])
def test_a_parameter_that_is_set_in_vain_is_named(idle):
    with pytest.warns(UserWarning, match=f"{next(iter(idle))} has no effect"):
        weald.GradientBoostingRegressor(n_estimators=2, early_stopping=False, **idle).fit(
            *numbers()
        )
