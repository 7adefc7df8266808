"""Settings that have broken other tree libraries, in every estimator that has them."""

import numpy as np
import pytest
from families import (
    WRAPPERS,
    answer,
    assert_same,
    every_estimator_with,
    level,
    numbers,
    over,
    reloaded,
)
from sklearn.frozen import FrozenEstimator

import weald

X, SIGNAL = numbers(150, noise=1)


@every_estimator_with("oob_score")
def test_rows_that_are_never_out_of_bag_get_nan_and_no_score(family):
    y, model = family.target(SIGNAL), family(n_estimators=2, bootstrap=True, oob_score=True)
    with pytest.warns(UserWarning, match="in every tree's bag"):
        model.fit(X, y)
    seen = np.isin(np.arange(len(X)), np.intersect1d(*model.estimators_samples_))
    found = model.oob_decision_function_ if family.classifies else model.oob_prediction_[:, None]
    np.testing.assert_array_equal(np.isnan(found[:, 0]), seen)
    found, y = found[~seen], y[~seen]
    expected = np.mean(found.argmax(axis=1) == y), 1 - np.mean((found[:, 0] - y) ** 2) / y.var()
    assert model.oob_score_ == pytest.approx(expected[not family.classifies])


@every_estimator_with("early_stopping")
def test_after_early_stopping_everything_uses_the_best_round(family, tmp_path):
    y, settings = family.target(SIGNAL), {"learning_rate": 1.0, "calibration": None}
    model = family(n_estimators=60, n_iter_no_change=5, **settings)
    model.fit(X[:100], y[:100], X_val=X[100:], y_val=y[100:])
    assert model.n_estimators_ < len(model.learning_curve_.validation)
    plain = family(**model.params_, calibration=None).fit(X[:100], y[:100])
    for twin in model, reloaded(model, tmp_path):
        assert_same(plain, twin, X)
        np.testing.assert_array_equal(*(weald.shap_values(m, X[:5]).values for m in (plain, twin)))


@every_estimator_with("monotonic_cst")
def test_a_monotone_constraint_holds_on_a_fine_grid_when_leaves_are_medians(family):
    known = family().get_params()
    medians = {name: "absolute_error" for name in ("loss", "criterion") if name in known}
    settings = {} if family.classifies or family.is_blend else medians
    settings |= {"leaf_type": "constant"} if settings and "leaf_type" in known else {}
    model = family(monotonic_cst=[1, 1, 0, 0], **settings).fit(X, family.target(SIGNAL))
    for column in 0, 1:
        rows = X[:10].repeat(300, axis=0)
        rows[:, column] = np.tile(np.linspace(-3, 3, 300), 10)
        steps = np.diff(level(model, rows).reshape(10, 300))
        assert steps.min() >= -1e-12
        assert column or steps.max() > 0


@every_estimator_with("goss")
@pytest.mark.parametrize(("n_rows", "rates"), [(3, (0.1, 0.1)), (150, (0.95, 0.01))])
def test_goss_on_few_rows_or_with_uneven_rates_is_stable(family, n_rows, rates):
    signal = SIGNAL[:n_rows] - SIGNAL[:n_rows].mean()
    model = family(goss=rates).fit(X[:n_rows], family.target(signal))
    assert np.isfinite(answer(model, X)).all()
    assert np.isfinite(model.train_score_).all()
    assert n_rows == 3 or model.train_score_[-1] < 0.8 * model.train_score_[0]


@over(WRAPPERS)
def test_six_calibration_rows_promise_nothing_at_90_percent_and_say_so(family):
    y = family.target(SIGNAL)
    frozen = FrozenEstimator(family().fit(X[6:], y[6:]).estimator_)
    model = family(estimator=frozen).fit(X[:6], y[:6])
    with pytest.warns(UserWarning, match=r"infinite|every class"):
        found = model.predict_set(X) if family.classifies else np.isinf(model.predict_interval(X))
    assert found.all()
