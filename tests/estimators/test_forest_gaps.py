"""What forests and RuleFit do besides growing trees, when some rows lack some outputs."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from families import numbers
from sklearn.metrics import accuracy_score, r2_score
from threaded_workers import fit_on_workers

import weald
from weald.tables.targets.target import GAP, Target
from weald.tables.weights import weigh_classes


def table(n_rows=400, seed=0):
    X, signal = numbers(n_rows, seed=seed)
    whole = np.c_[signal, 100 + X[:, 1] + np.random.default_rng(seed + 9).normal(0, 0.3, n_rows)]
    return (
        X,
        whole,
        np.where(np.c_[np.arange(n_rows) % 4 == 1, np.arange(n_rows) % 4 > 1], np.nan, whole),
    )


def test_out_of_bag_every_output_is_predicted_and_the_known_ones_scored():
    X, _, y = table()
    forest = weald.RandomForestRegressor(30, oob_score=True, random_state=0).fit(X, y)
    assert np.isfinite(forest.oob_prediction_).all()
    unexplained = np.nanmean((forest.oob_prediction_ - y) ** 2, axis=0) / np.nanvar(y, axis=0)
    assert forest.oob_score_ == pytest.approx(1 - unexplained.mean())
    forest.set_params(oob_score=r2_score).fit(X, y)
    assert forest.oob_score_ == pytest.approx(1 - unexplained.mean())


def test_labels_may_be_none_and_are_not_scored():
    X, whole, y = table()
    labels = pd.DataFrame(np.where(whole > [0, 100], "high", "low"), dtype=object)
    labels = labels.where(~np.isnan(y), None)
    forest = weald.RandomForestClassifier(
        30, oob_score=True, calibration="auto", class_weight="balanced_subsample", random_state=0
    ).fit(X, labels)
    assert [list(classes) for classes in forest.classes_] == [["high", "low"]] * 2
    predicted = np.where(np.array(forest.oob_decision_function_)[..., 0].T >= 0.5, "high", "low")
    right = ((labels == predicted) | labels.isna()).all(axis=1)
    assert forest.oob_score_ == pytest.approx(right.mean())
    assert forest.oob_score_ > 0.75
    assert forest.score(X, labels) > 0.95
    forest.set_params(oob_score=accuracy_score).fit(X, labels)
    by_output = (labels == predicted).sum() / labels.count()
    assert forest.oob_score_ == pytest.approx(by_output.mean())


def test_a_missing_label_leaves_its_rows_weight_alone():
    target, (codes, _) = Target.learn([[0, 0], [0, 0], [1, 1], [1, None]], 4, True, None, True)
    assert codes[3, 1] == GAP
    np.testing.assert_allclose(weigh_classes("balanced", target, codes, None), [0.75, 0.75, 1.5, 1])


@pytest.mark.parametrize(
    "make",
    [
        partial(weald.RandomForestRegressor, 60),
        partial(weald.RandomForestRegressor, 8, leaf_type="affine"),
        partial(weald.RuleFitRegressor, weald.DecisionTreeRegressor(max_depth=2)),
    ],
)
def test_an_output_that_one_row_has_is_that_value_everywhere(make):
    X, y, _ = table(40)
    y[1:, 1] = np.nan
    means, deviations = make(random_state=0).fit(X, y).predict(X, return_std=True)
    np.testing.assert_allclose(means[:, 1], y[0, 1])
    assert np.isfinite(deviations).all()


def test_a_warm_start_adds_the_trees_of_one_fit_and_needs_every_output():
    X, whole, y = table()
    make = partial(weald.ExtraTreesRegressor, warm_start=True, random_state=0)
    forest = make(3).fit(X, y).set_params(n_estimators=6).fit(X, y)
    np.testing.assert_array_equal(forest.predict(X / 2), make(6).fit(X, y).predict(X / 2))
    for method in forest.fit, forest.calibrate:
        with pytest.raises(ValueError, match=r"y \('y1'\) is missing in every row"):
            method(X, whole * [1, np.nan])


def test_a_rare_output_gets_as_many_rows_to_calibrate_on(monkeypatch):
    monkeypatch.setattr("weald.training.cart.forest.held_out.MAX_CALIBRATION_ROWS", 50)
    X, y, _ = table(1000)
    y[np.arange(1000) % 10 > 0, 1] = np.nan
    forest = weald.RandomForestRegressor(60, max_depth=2, random_state=0).fit(X, y)
    assert 85 < forest.model_.noise.n_held_out <= 100


@pytest.mark.parametrize("kind", [weald.RandomForestRegressor, weald.RandomForestClassifier])
def test_shards_share_an_output_that_only_one_of_them_has(kind):
    (X, y, _), (new, truth, _) = table(1200), table(500, 1)
    if kind is weald.RandomForestClassifier:
        y, truth = (1.0 * (x > [0, 100]) for x in (y, truth))
    y[400:, 1] = np.nan
    found = fit_on_workers(kind(18, random_state=0), [400, 0, 400, 400], [0, 3, 2, 1], X, y)
    whole = kind(18, random_state=0).fit(X, y)
    error, least = (np.mean((x.predict(new) - truth)[:, 1] ** 2) for x in (found, whole))
    assert error < least + 0.15 * truth[:, 1].var()


def test_the_report_scores_each_output_on_its_own_labels(tmp_path):
    X, whole, y = table(200)
    labels = np.where(np.isnan(y), np.nan, whole > [0, 100])
    tree = weald.DecisionTreeClassifier(max_depth=3, random_state=0).fit(X[:100], labels[:100])
    weald.report(tree, X[100:], labels[100:], path=tmp_path / "report.html")
    page, known = (tmp_path / "report.html").read_text(), ~np.isnan(y[100:, 1])
    accuracy = (tree.predict(X[100:]) == labels[100:])[known, 1].mean()
    assert f"{accuracy:#.4g}" in page
    assert "never saw" not in page
