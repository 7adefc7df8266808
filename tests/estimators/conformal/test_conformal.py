"""Conformal intervals and sets: each method, the wrapped estimator, and what is saved."""

import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from families import mixed, numbers
from hypothesis import given, settings
from hypothesis import strategies as st
from mapie import classification, regression
from mapie.subsample import Subsample
from sklearn import ensemble
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import BayesianRidge, LogisticRegression, QuantileRegressor, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, LeaveOneOut, RepeatedKFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import weald
from weald.estimators.conformal import bootstrap
from weald.estimators.conformal.quantile import conformal_quantile, score_weights
from weald.export.archive import read_archive, write_archive

METHODS = ["split", "cqr", "cv+", "jackknife+", "oob"]
X, Y = numbers(199, noise=1)
NEW = numbers(40, seed=1)[0]
CLASSES = np.digitize(Y, [-1.5, 0, 1.5])


def conformal(estimator, method="split", **settings):
    return weald.ConformalRegressor(estimator, method=method, random_state=0, n_jobs=1, **settings)


def tree():
    return weald.DecisionTreeRegressor(min_samples_leaf=5, random_state=0)


def theirs(intervals):
    return intervals[1][:, :, 0].T


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.integers(-5, 5), min_size=1, max_size=30), st.integers(1, 99))
def test_the_rank_is_the_textbook_one_with_equal_weights_or_none(values, percent):
    n, k = len(values), math.ceil((len(values) + 1) * percent / 100 - 1e-12)
    expected = [*sorted(values), np.inf][k - 1]
    for given_weights in None, np.full(n, 0.3):
        weights = score_weights(given_weights, np.arange(n), np.arange(n))
        assert conformal_quantile(np.array(values, float), weights, percent / 100) == expected


@pytest.mark.parametrize("level", [0.8, 0.9])
def test_split_agrees_with_mapie(level):
    fitted = Ridge().fit(*numbers(seed=2))
    peer = regression.SplitConformalRegressor(fitted, level).conformalize(X, Y)
    found = conformal(FrozenEstimator(fitted)).fit(X, Y).predict_interval(NEW, level)
    np.testing.assert_allclose(found, theirs(peer.predict_interval(NEW)))


@pytest.mark.parametrize(
    ("method", "cv", "their_cv"), [("cv+", KFold(5), KFold(5)), ("jackknife+", None, LeaveOneOut())]
)
def test_the_plus_methods_agree_with_mapie(method, cv, their_cv):
    peer = regression.CrossConformalRegressor(Ridge(), 0.9, cv=their_cv).fit_conformalize(X, Y)
    found = conformal(Ridge(), method, cv=cv).fit(X, Y).predict_interval(NEW)
    np.testing.assert_allclose(found, theirs(peer.predict_interval(NEW)))


def test_oob_agrees_with_mapie_on_the_same_resamples(monkeypatch):
    resampling = Subsample(25, random_state=0)
    monkeypatch.setattr(bootstrap, "resample", lambda *_: [x for x, _ in resampling.split(X)])
    peer = regression.JackknifeAfterBootstrapRegressor(Ridge(), 0.9, resampling=resampling)
    found = conformal(Ridge(), "oob", cv=25).fit(X, Y).predict_interval(NEW)
    np.testing.assert_allclose(found, theirs(peer.fit_conformalize(X, Y).predict_interval(NEW)))


def test_cqr_agrees_with_mapie():
    (train, target), template = numbers(seed=2, noise=1), QuantileRegressor(alpha=0)
    peer = regression.ConformalizedQuantileRegressor(template, 0.9).fit(train, target)
    expected = theirs(peer.conformalize(X, Y).predict_interval(NEW, symmetric_correction=True))
    model = conformal(template, "cqr", cv=[(np.arange(300), 300 + np.arange(199))])
    found = model.fit(np.r_[train, X], np.r_[target, Y]).predict_interval(NEW)
    np.testing.assert_allclose(found, expected, atol=0.02)  # It interpolates between ranks.


def test_lac_agrees_with_mapie():
    fitted = LogisticRegression().fit(X[:100], CLASSES[:100])
    peer = classification.SplitConformalClassifier(fitted, 0.9).conformalize(X[100:], CLASSES[100:])
    model = weald.ConformalClassifier(FrozenEstimator(fitted)).fit(X[100:], CLASSES[100:])
    assert np.mean(model.predict_set(NEW) == peer.predict_set(NEW)[1][:, :, 0]) > 0.98


@pytest.mark.parametrize("method", METHODS)
def test_simulated_coverage_on_either_side_or_both(method):
    hits = {"both": [], "lower": [], "upper": []}
    for seed in range(25):
        rng = np.random.default_rng(seed)
        inputs = rng.normal(size=(260, 3))
        y = inputs[:, 0] + rng.exponential(size=260) * (1 + np.abs(inputs[:, 1]))
        model = conformal(BayesianRidge(), method, cv=12 if method == "oob" else None)
        n = 40 if method == "jackknife+" else 60
        model.fit(inputs[:n], y[:n])
        for side, found in hits.items():
            lower, upper = model.predict_interval(inputs[60:], 0.8, side)
            assert np.isinf(lower).all() == (side == "upper")
            assert np.isinf(upper).all() == (side == "lower")
            found.append(np.mean((lower <= y[60:]) & (y[60:] <= upper)))
    for found in hits.values():
        assert 0.765 < np.mean(found) < 0.87


@pytest.mark.parametrize("method", ["lac", "aps"])
@pytest.mark.parametrize("cv", [None, 4])
def test_simulated_coverage_of_sets(method, cv):
    found = []
    for inputs, signal in (numbers(400, seed=seed, noise=2) for seed in range(25)):
        y = np.digitize(signal, [-2, -0.7, 0.7, 2])
        model = weald.ConformalClassifier(
            LogisticRegression(), method=method, cv=cv, random_state=0
        )
        sets = model.fit(inputs[:160], y[:160]).predict_set(inputs[160:], 0.8)
        found.append(sets[np.arange(240), y[160:]].mean())
    assert 0.775 < np.mean(found) < 0.85


@pytest.mark.parametrize(
    ("estimator", "method"),
    [
        (weald.RandomForestRegressor(30, min_samples_leaf=10), "split"),
        (weald.RandomForestRegressor(30, min_samples_leaf=10), "cqr"),
        (weald.QuantileBoostingRegressor([0.05, 0.95], n_estimators=60), "cqr"),
        (make_pipeline(StandardScaler(), weald.SoftTreeRegressor(depth=2, n_epochs=80)), "cqr"),
        (ensemble.HistGradientBoostingRegressor(loss="quantile", max_iter=30), "cqr"),
    ],
)
def test_the_split_methods_adapt_their_width(estimator, method):
    inputs, _ = numbers(3000)
    y = np.random.default_rng(1).normal(size=3000) * np.where(inputs[:, 0] > 0, 3, 0.3)
    model = conformal(estimator, method).fit(inputs[:1500], y[:1500])
    (lower, upper), right = model.predict_interval(inputs[1500:]), inputs[1500:, 0] > 0
    assert 0.86 < np.mean((lower <= y[1500:]) & (y[1500:] <= upper)) < 0.94
    assert np.median((upper - lower)[right]) > 3 * np.median((upper - lower)[~right])


@pytest.mark.parametrize("cls", [weald.RandomForestRegressor, ensemble.RandomForestRegressor])
def test_a_bagged_forest_needs_no_refit(cls):
    model = conformal(cls(40, oob_score=True), "oob").fit(X, Y)
    forest, (lower, upper) = model.estimator_, model.predict_interval(NEW)
    errors, each = np.abs(Y - forest.oob_prediction_), np.array([t.predict(NEW) for t in forest])
    unseen = np.array([[i not in bag for bag in forest.estimators_samples_] for i in range(len(X))])
    means = unseen @ each / unseen.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(upper, np.sort(means + errors[:, None], axis=0)[179])
    np.testing.assert_allclose(lower, np.sort(means - errors[:, None], axis=0)[-180])


@pytest.mark.parametrize("method", ["split", "cv+", "jackknife+", "oob"])
def test_groups_keep_replicates_from_narrowing_the_interval(method):
    groups, memory = np.arange(300) // 6, KNeighborsRegressor(1)
    model = conformal(memory, method).fit(X[groups], Y[groups], groups=groups)
    lower, upper = model.predict_interval(X[50:])
    assert np.mean((lower <= Y[50:]) & (Y[50:] <= upper)) > 0.75
    leaky = conformal(memory).fit(X[groups], Y[groups], groups=range(300))
    assert not np.ptp(leaky.predict_interval(X), axis=0).any()


def test_six_rows_give_an_infinite_interval_and_a_warning():
    model = conformal(FrozenEstimator(Ridge().fit(X, Y))).fit(NEW[:6], Y[:6])
    with pytest.warns(UserWarning, match="6 calibration row.*at least 9"):
        lower, upper = model.predict_interval(NEW)
    assert (lower == -np.inf).all()
    assert (upper == np.inf).all()
    assert np.isfinite(model.predict_interval(NEW, 0.8)).all()
    sets = weald.ConformalClassifier(FrozenEstimator(LogisticRegression().fit(X, CLASSES)))
    with pytest.warns(UserWarning, match="every class"):
        assert sets.fit(X[:6], np.zeros(6, int)).predict_set(NEW).sum() == 4 * len(NEW)


@pytest.mark.parametrize("method", ["split", "cv+", "oob"])
def test_weights_are_relative_and_zero_leaves_a_row_out(method):
    weights = np.arange(len(X)) % 3
    found = conformal(tree(), method).fit(X, np.where(weights, Y, 1e9), weights)
    kept = weights > 0
    expected = conformal(tree(), method).fit(X[kept], Y[kept], 4 * weights[kept])
    np.testing.assert_allclose(found.predict_interval(NEW), expected.predict_interval(NEW))


@pytest.mark.parametrize("method", [*METHODS, "frozen"])
def test_it_is_saved_whole_with_text_gaps_and_two_outputs(method, tmp_path):
    table, y = mixed(20 if method == "jackknife+" else 60)  # That fits a copy for each row.
    y, frozen = pd.DataFrame({"a": y, "b": -y}), method == "frozen"
    model = conformal(FrozenEstimator(tree().fit(table, y)) if frozen else tree())
    model.set_params(method="split" if frozen else method).fit(pl.from_pandas(table), y)
    weald.save(model, tmp_path / "m.weald")
    expected = model.predict_interval(table)
    assert np.shape(expected) == (2, len(table), 2)
    for twin in weald.load(tmp_path / "m.weald"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(twin.predict_interval(table), expected)
        np.testing.assert_array_equal(twin.fit(table, y).predict_interval(table), expected)


def test_a_foreign_estimator_travels_only_by_pickle(tmp_path):
    with pytest.raises(TypeError, match="Ridge; use pickle"):
        weald.save(conformal(Ridge()).fit(X, Y), tmp_path / "m.weald")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("method", ["cv+", "oob"])
def test_an_edited_file_is_refused(method, tmp_path):
    weald.save(conformal(tree(), method, cv=3).fit(X, Y), path := tmp_path / "m.weald")
    state = read_archive(path)
    edits = [{"wrapped": []}, {"wrapped": state["wrapped"][:2]}]
    for key, value in {
        "method": "cqr",
        "scores": np.zeros(3),
        "scored_by": np.full(199, 7),
    }.items():
        edits.append({"record": state["record"] | {key: value}})
    for edit in edits:
        write_archive(state | edit, path)
        with pytest.raises(ValueError, match="Cannot read"):
            weald.load(path)


def test_shared_parameters_are_handed_on_and_threads_change_nothing():
    table, y = mixed(90)
    model = conformal(weald.ExtraTreesRegressor(5), "cv+", cv=3, categorical_features=["count"])
    expected = model.set_params(calibration=None).fit(table, y).predict_interval(table)
    assert (model.estimator_.categorical_features, model.estimator_.calibration) == (
        ["count"],
        None,
    )
    found = model.set_params(n_jobs=2).fit(table, y).predict_interval(table)
    np.testing.assert_array_equal(found, expected)


def test_n_jobs_reaches_the_fitted_copies_but_not_the_users_own_model():
    model = conformal(make_pipeline(StandardScaler(), tree()), cv=2).fit(X, Y)
    assert [copy[-1].n_jobs for copy in model.set_params(n_jobs=3)._copies] == [3, 3, 3]
    model = conformal(FrozenEstimator(own := tree().fit(X, Y))).fit(X, Y).set_params(n_jobs=3)
    assert (model.estimator_.n_jobs, own.n_jobs) == (3, None)


def test_the_stored_scores_tell_nothing_of_the_rows_order_or_exact_weights():
    model, order = conformal(FrozenEstimator(tree().fit(X, Y))), np.argsort(X[:, 3])
    y, weights = Y.round(), np.linspace(1, 4, len(X))
    first = model.fit(X, y, weights)._to_state()["record"]
    second = model.fit(X[order], y[order], weights[order])._to_state()["record"]
    for name in "scores", "weights", "scored_by":
        np.testing.assert_allclose(first[name], second[name], rtol=1e-12)
    assert len(np.unique(first["weights"])) < 11


def test_nor_does_the_order_of_the_jackknifes_copies():
    model, y = conformal(DummyRegressor(), "jackknife+"), (9 * Y[:20]).round()  # Sums are exact.
    first, second = ([x.constant_ for x in model.fit(X[:20], z)._copies] for z in (y, y[::-1]))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("estimator", [Ridge(), weald.RandomForestRegressor(30)])
def test_the_seed_alone_does_not_tell_which_row_a_bootstrap_score_is_of(estimator, monkeypatch):
    drawn, left_out = [], bootstrap.left_out
    monkeypatch.setattr(bootstrap, "left_out", lambda *x: drawn.append(left_out(*x)) or drawn[-1])
    for y in Y, Y, Y + 1:
        conformal(estimator, "oob").fit(X, y)
    assert (drawn[0] == drawn[1]).all()
    assert not (drawn[0] == drawn[2]).all(axis=1).any()


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (conformal(FrozenEstimator(Ridge().fit(X, Y)), "cv+"), "cannot be frozen"),
        (conformal(FrozenEstimator(Ridge().fit(X, Y)), cv=3), "cv=None"),
        (conformal(Ridge(), cv=RepeatedKFold()), "more than once"),
        (conformal(FrozenEstimator(tree())), "not fitted"),
        (conformal(Ridge(), "cqr"), "needs quantiles"),
        (conformal(Ridge(), "jackknife+", cv=3), "cv=None"),
        (conformal(Ridge(), "oob", cv=0.2), "number of resamples"),
        (conformal(Ridge(), categorical_features=[0]), "cannot be given categorical_features"),
        (conformal(LogisticRegression()), "estimator must be"),
        (weald.ConformalClassifier(LinearSVC()), "no probabilities"),
    ],
)
def test_a_mistake_is_named(model, words):
    with pytest.raises(ValueError, match=words):
        model.fit(X, CLASSES)


def test_a_bad_level_or_side_is_named():
    model = conformal(Ridge()).fit(X, Y)
    with pytest.raises(ValueError, match="level must be"):
        model.predict_interval(NEW, 90)
    with pytest.raises(ValueError, match="side must be"):
        model.predict_interval(NEW, side="left")


def test_a_frozen_model_reads_y_by_its_own_outputs():
    y = pd.DataFrame({"a": Y, "b": 100 - Y})
    model = conformal(FrozenEstimator(tree().fit(X[:100], y[:100])))
    expected = model.fit(X[100:], y[100:]).predict_interval(NEW)
    np.testing.assert_array_equal(
        model.fit(X[100:], y[100:][["b", "a"]]).predict_interval(NEW), expected
    )
    for fitted in tree().fit(X, y), Ridge().fit(X, y):
        with pytest.raises(ValueError, match="output"):
            conformal(FrozenEstimator(fitted)).fit(X, Y)


def test_weights_and_groups_reach_a_search():
    search = GridSearchCV(Ridge(), {"alpha": [1]}, cv=GroupKFold(2))
    data = X, Y, np.linspace(1, 9, 199), np.arange(199) // 5
    found, expected = (conformal(x).fit(*data).predict_interval(NEW) for x in (search, Ridge()))
    np.testing.assert_allclose(found, expected)
