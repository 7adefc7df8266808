"""What weights do to trees and forests: the rows drawn, the rare class's recall, and the file."""

import copy
import pickle

import numpy as np
import pytest
from families import assert_same, numbers, reloaded

import weald

X, SIGNAL = numbers(7000, noise=1)
RARE = np.quantile(SIGNAL, 0.95) < SIGNAL
TRAIN, NEW = slice(2000), slice(2000, None)


def recall(model, output=None):
    found = model.predict(X[NEW])
    return (found if output is None else found[:, output])[RARE[NEW]].mean()


@pytest.mark.parametrize(
    ("cls", "parameters", "class_weight", "groups"),
    [
        (weald.RandomForestClassifier, {}, "balanced", None),
        (weald.RandomForestClassifier, {}, {True: 10}, None),
        (weald.RandomForestClassifier, {}, "balanced_subsample", None),
        (weald.RandomForestClassifier, {}, "balanced", np.arange(2000) // 8),
        (weald.RandomForestClassifier, {"bootstrap": False}, "balanced", None),
        (weald.RandomForestClassifier, {"calibration": "auto"}, "balanced", None),
        (weald.ExtraTreesClassifier, {}, "balanced", None),
        (weald.ExtraTreesClassifier, {"bootstrap": True, "max_samples": 0.5}, "balanced", None),
        (weald.BaggingClassifier, {}, "balanced", None),
        (weald.BaggingClassifier, {"bootstrap": False, "max_samples": 0.5}, "balanced", None),
        (weald.DecisionTreeClassifier, {}, "balanced", None),
        (weald.ExtraTreeClassifier, {}, "balanced", None),
    ],
)
def test_class_weight_raises_the_rare_class_s_recall(cls, parameters, class_weight, groups):
    size = {"n_estimators": 25} if hasattr(cls, "estimators_") else {}
    plain, weighted = (
        cls(class_weight=weights, random_state=0, **size, **parameters).fit(
            X[TRAIN], RARE[TRAIN], groups=groups
        )
        for weights in (None, class_weight)
    )
    assert recall(weighted) > recall(plain) + 0.03


@pytest.mark.parametrize("cls", [weald.RandomForestClassifier, weald.ExtraTreesClassifier])
def test_so_it_does_for_one_of_several_outputs_and_as_sample_weight(cls):
    y, model = np.c_[X[:, 3] > 0, RARE][TRAIN], cls(25, random_state=0)
    plain = recall(model.fit(X[TRAIN], y), 1)
    assert recall(model.fit(X[TRAIN], y, np.where(y[:, 1], 19.0, 1.0)), 1) > plain + 0.1
    assert recall(model.set_params(class_weight="balanced").fit(X[TRAIN], y), 1) > plain + 0.1


def test_a_tree_still_fits_every_row_under_other_weights_and_of_a_tiny_table():
    weights = np.random.default_rng(0).lognormal(size=2000)
    tree = weald.DecisionTreeClassifier(random_state=0)
    assert tree.fit(X[TRAIN], RARE[TRAIN], weights).score(X[TRAIN], RARE[TRAIN]) == 1
    y = np.arange(12) % 2
    assert tree.set_params(class_weight={1: 100}).fit(X[:12], y).score(X[:12], y) == 1


@pytest.mark.parametrize("groups", [None, np.arange(300) // 3])
def test_rows_are_drawn_by_weight_and_the_heaviest_is_still_out_of_bag(groups):
    weights = np.repeat([0.0, 1.0, 2.0, 5.0, 22.0], [30, 90, 90, 75, 15])
    model = weald.BaggingRegressor(
        weald.DecisionTreeRegressor(max_depth=1), 400, oob_score=True, random_state=0
    ).fit(X[:300], SIGNAL[:300], weights, groups)
    counts = np.array([np.bincount(rows, minlength=300) for rows in model.estimators_samples_])
    assert (counts.sum(axis=1) == 270).all()
    for weight in np.unique(weights):
        expected = 270 * weight / weights.sum()
        assert counts[:, weights == weight].mean() == pytest.approx(expected, rel=0.06)
    assert (counts[:, -15:] == 0).mean() == pytest.approx(0.2, abs=0.03)
    assert np.isfinite(model.oob_prediction_).all()
    tree, rows = model[0], model.estimators_samples_[0]
    np.testing.assert_allclose(
        tree.predict(X), model.estimator.fit(X[rows], SIGNAL[rows]).predict(X)
    )


def test_heavy_rows_tip_a_forest_of_full_trees():
    y = np.arange(2000) % 2 * 2.0 - 1
    model = weald.RandomForestRegressor(20, calibration=None, random_state=0)
    assert model.fit(X[TRAIN], y, np.where(y > 0, 9, 1)).predict(X[NEW]).mean() > 0.5


def test_one_huge_weight_leaves_draws_for_the_other_rows():
    model, weights = weald.RandomForestRegressor(20, random_state=0), np.r_[1e6, np.ones(499)]
    plain = model.fit(X[:500], SIGNAL[:500]).score(X[NEW], SIGNAL[NEW])
    assert model.fit(X[:500], SIGNAL[:500], weights).score(X[NEW], SIGNAL[NEW]) > plain - 0.04
    assert min(len(set(rows)) for rows in model.estimators_samples_) > 280


def test_a_stored_forest_keeps_no_weights_and_still_starts_warm(tmp_path):
    rows = X[:300], SIGNAL[:300], np.linspace(1, 9, 300)
    first, whole = (
        weald.RandomForestRegressor(n, warm_start=True, random_state=0).fit(*rows) for n in (3, 6)
    )
    np.testing.assert_array_equal(
        copy.deepcopy(first).estimators_samples_, first.estimators_samples_
    )
    for stored in reloaded(first, tmp_path), pickle.loads(pickle.dumps(first)):
        assert stored._history.bags[0].probabilities is None
        with pytest.raises(AttributeError, match="does not keep the weights"):
            _ = stored.estimators_samples_
        assert_same(stored.set_params(n_estimators=6).fit(*rows), whole, X)
        np.testing.assert_array_equal(stored.estimators_samples_, whole.estimators_samples_)
    whole.set_params(n_estimators=7).fit(*rows[:2], rows[2][::-1])
    np.testing.assert_array_equal(whole.estimators_samples_[:3], first.estimators_samples_)


def test_intervals_from_out_of_bag_cover_under_weights():
    weights = np.random.default_rng(0).lognormal(size=1000)
    forest = weald.RandomForestRegressor(random_state=0)
    conformal = weald.ConformalRegressor(forest, method="oob").fit(X[:1000], SIGNAL[:1000], weights)
    for lower, upper in (
        conformal.predict_interval(X[-1000:], 0.9),
        conformal.estimator_.predict_dist(X[-1000:]).interval(0.9),
    ):
        assert 0.86 < np.mean((lower < SIGNAL[-1000:]) & (SIGNAL[-1000:] < upper)) < 0.95
