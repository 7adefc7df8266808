"""Every estimator is one of scikit-learn's."""

import numpy as np
import pytest
from families import (
    ESTIMATORS,
    assert_same,
    every_estimator,
    fitted,
    mixed,
    numbers,
)
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import weald

AS_REPEATS = [
    estimator_checks.check_sample_weight_equivalence_on_dense_data,
    estimator_checks.check_sample_weight_equivalence_on_sparse_data,
]
_DRAWN = (
    "Rows are drawn, or held out, one by one: a repeated row has more chances than a heavy one."
)
_RELATIVE = "Weights are relative, so where a penalty or a row count applies they are not repeats."
_PASSING = {
    "AutoRegressor",
    "DecisionTreeRegressor",
    "ExtraTreeRegressor",
    "ExtraTreesRegressor",
    "MARSRegressor",
    "OptimalTreeRegressor",
    "RuleFitRegressor",
}


def checked(family):
    """The check of class weights needs leaves that are not pure, and cannot reach a template."""
    if family.cls is weald.BaggingClassifier:
        tree = weald.DecisionTreeClassifier(min_weight_fraction_leaf=0.01)
        return family.holding_out(estimator=tree)
    return family.holding_out()


def excuses(estimator):
    if getattr(estimator, "split_type", None) == "oblique":
        reason = _RELATIVE
    elif type(estimator).__name__ in _PASSING:
        return {}
    else:
        reason = _DRAWN
    return {check.__name__: reason for check in AS_REPEATS}


@estimator_checks.parametrize_with_checks(
    list(map(checked, ESTIMATORS)), expected_failed_checks=excuses, xfail_strict=True
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


_PLAIN_BOOSTER = {
    "n_estimators": 5, "early_stopping": False, "subsample": 1.0, "max_features": None,
    "split_noise": 0, "min_samples_leaf": 1, "min_child_weight": 0, "reg_lambda": 0,
    "leaf_type": "constant", "max_leaf_nodes": 2,
}  # fmt: skip


@pytest.mark.parametrize(
    "estimator",
    [
        weald.DecisionTreeClassifier(),
        weald.ExtraTreeClassifier(),
        weald.ExtraTreesClassifier(5),
        weald.RandomForestRegressor(5, bootstrap=False),
        weald.RandomForestClassifier(5, bootstrap=False),
        weald.BaggingRegressor(bootstrap=False),
        weald.BaggingClassifier(bootstrap=False),
        weald.GradientBoostingRegressor(**_PLAIN_BOOSTER),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
@pytest.mark.parametrize("check", AS_REPEATS)
def test_without_the_causes_of_those_excuses_weights_are_repeats(estimator, check):
    check(type(estimator).__name__, estimator)


def test_so_they_are_for_a_boosted_classifier_but_for_rounding():
    """Weighted gradients are held in float32, which moves answers by more than the check's 1e-9."""
    X, signal = numbers(200)
    y, counts = np.digitize(signal, [-1, 1]), np.arange(200) % 5
    weighted, repeated = (weald.GradientBoostingClassifier(**_PLAIN_BOOSTER) for _ in range(2))
    weighted.fit(X, y, counts)
    repeated.fit(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-6)


@every_estimator
def test_in_a_pipeline(family):
    X, signal = numbers()
    y, weights = family.target(signal), np.linspace(1, 3, len(X))
    pipeline = make_pipeline(StandardScaler(), family())
    pipeline.fit(X, y, **{f"{pipeline.steps[-1][0]}__sample_weight": weights})
    scaled = StandardScaler().fit_transform(X)
    assert_same(pipeline, family().fit(scaled, y, weights), X, scaled)


@every_estimator
def test_in_a_grid_search_on_one_process_or_two(family):
    X, signal = mixed(400)  # In half of these, most towns have enough rows to be kept.
    grid = {"categorical_features": [None, ["count"]]}
    model = family.smooth() if family.is_wrapper else family()  # Then it too learns from all rows.
    serial, parallel = (
        GridSearchCV(model, grid, cv=2, n_jobs=n_jobs, error_score="raise") for n_jobs in (1, 2)
    )
    for search in serial, parallel:
        search.fit(X, family.target(signal))
    assert serial.best_score_ > (0.3 if family.is_one_tree else 0.6)
    scores = [search.cv_results_["mean_test_score"] for search in (serial, parallel)]
    np.testing.assert_array_equal(*scores)


@every_estimator
def test_a_clone_is_unfitted_and_refits_alike(family):
    X, signal = mixed()
    twin = clone(model := fitted(family))
    assert repr(twin.get_params()) == repr(family.holding_out().get_params())
    with pytest.raises(NotFittedError):
        twin.predict(X)
    assert_same(model, twin.fit(X, family.target(signal)), X)
