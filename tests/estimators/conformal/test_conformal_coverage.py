"""The guarantee with weights and groups, and on the rows where "aps" is unsure. All simulated."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from families import mixed, reloaded
from hypothesis import given, settings
from hypothesis import strategies as st
from mapie.classification import SplitConformalClassifier
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import weald
from weald.estimators.conformal.quantile import conformal_quantile, score_weights


class Mean(RegressorMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        self.mean_ = np.average(y, weights=sample_weight)
        return self

    def predict(self, X, return_std=False):
        mean = np.full(len(X), self.mean_)
        return (mean, np.ones(len(X))) if return_std else mean


class Given(ClassifierMixin, BaseEstimator):
    """Its inputs are its probabilities, whatever the weights."""

    def __init__(self, class_weight=None):
        self.class_weight = class_weight

    def fit(self, X, y, sample_weight=None):
        self.classes_ = np.arange(X.shape[1])
        return self

    def predict_proba(self, X):
        return X


def regressor(method, seed):
    if method == "frozen":
        return weald.ConformalRegressor(FrozenEstimator(Mean().fit(None, [0])))
    cv = {"cv+": 4, "oob": 10}.get(method)
    return weald.ConformalRegressor(Mean(), method=method, cv=cv, random_state=seed, n_jobs=1)


def covered(model, y, weights=None):
    """Return the share inside the interval, and whether that is finite."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*cannot guarantee")
        (lower,), (upper,) = model.predict_interval(np.zeros((1, 1)))
    return np.average((lower <= y) & (y <= upper), weights=weights), np.isfinite(upper)


def classes(rng, n_rows, logits):
    shares = np.exp(logits + rng.normal(size=(n_rows, 1)) * rng.normal(size=(n_rows, len(logits))))
    shares /= shares.sum(axis=1, keepdims=True)
    return shares, (np.log(shares) + rng.gumbel(size=shares.shape)).argmax(axis=1)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.integers(-5, 5), st.integers(1, 4), st.integers(0, 9)), min_size=1),
    st.sampled_from([0.31, 0.57, 0.83]),
)
def test_on_any_table_each_group_is_covered_by_the_others_at_the_level(rows, level):
    """The groups are exchangeable, so the guarantee is a mean over which of them is new."""
    scores, weights, groups = np.array(rows).T
    hits = np.empty(len(rows))
    for group in np.unique(groups):
        held = np.flatnonzero(groups != group)
        bound = conformal_quantile(scores[held], score_weights(weights, groups, held), level)
        hits[groups == group] = scores[groups == group] <= bound
    assert np.average(hits, weights=weights / np.bincount(groups)[groups]) >= level - 1e-9


@pytest.mark.parametrize("method", ["split", "cqr", "cv+", "oob", "frozen"])
def test_the_level_is_a_fraction_of_weights_that_grow_with_the_noise(method):
    found = []
    for rng in map(np.random.default_rng, range(60)):
        noise = rng.lognormal(size=2100)
        y = noise * rng.normal(size=2100)
        model = regressor(method, 0).fit(np.zeros((100, 1)), y[:100], noise[:100])
        found.append(covered(model, y[100:], noise[100:]))
    coverage, finite = np.mean(found, axis=0)
    assert 0.9 < coverage < 0.96
    assert finite > 0.8


@pytest.mark.parametrize("method", ["split", "cv+", "jackknife+", "oob", "frozen"])
def test_a_row_of_a_new_group_is_covered_though_groups_are_few_and_large(method):
    found = []
    for rng in map(np.random.default_rng, range(40)):
        groups = np.arange(14).repeat(rng.integers(3, 60, 14))
        y = rng.normal(size=14)[groups] + rng.normal(0, 0.1, len(groups))
        model = regressor(method, 0).fit(np.zeros((len(y), 1)), y, groups=groups)
        found.append(covered(model, rng.normal(0, np.hypot(1, 0.1), 2000)))
    coverage, finite = np.mean(found, axis=0)
    assert 0.9 < coverage < 0.97
    assert finite == 1


@pytest.mark.parametrize("method", ["lac", "aps"])
def test_sets_cover_both_the_rows_and_the_weight_of_the_classes(method):
    found = []
    for rng in map(np.random.default_rng, range(60)):
        X, y = classes(rng, 2200, [2, 1, 0])
        for class_weight in {2: 8}, {0: 8}:
            model = weald.ConformalClassifier(
                Given(), method=method, class_weight=class_weight, random_state=0, n_jobs=1
            )
            hits = model.fit(X[:200], y[:200]).predict_set(X[200:])[np.arange(2000), y[200:]]
            weights = np.where(np.isin(y[200:], list(class_weight)), 8, 1)
            found.append([hits.mean(), np.average(hits, weights=weights)])
    for shares in np.reshape(found, (-1, 2, 2)).mean(axis=0):
        assert 0.9 < shares.min() < 0.95


def test_heavy_rows_are_scored_out_of_bag_too():
    rng = np.random.default_rng(0)
    forest, weights = weald.RandomForestRegressor(10), np.where(np.arange(200) < 15, 50.0, 1)
    model = weald.ConformalRegressor(forest, method="oob", random_state=0)
    assert model.fit(rng.normal(size=(200, 1)), np.arange(200), weights).n_calibration_rows_ == 200


@pytest.mark.parametrize(
    "options", [{"groups": np.arange(90) % 5}, {"sample_weight": np.r_[1e3, np.ones(89)]}]
)
def test_a_warning_names_few_groups_or_uneven_weights(options):
    model = regressor("frozen", 0).fit(np.zeros((90, 1)), np.arange(90), **options)
    with pytest.warns(UserWarning, match="groups are too few or their weights too uneven"):
        assert np.ravel(model.predict_interval(np.zeros((1, 1)))).tolist() == [0, np.inf]


def test_aps_covers_unsure_rows_as_it_does_sure_ones_and_agrees_with_mapie():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12000, 5)) * rng.choice([0.5, 8], (12000, 1))
    y = (X + rng.gumbel(size=X.shape)).argmax(axis=1)
    fitted, new = LogisticRegression().fit(X[:2000], y[:2000]), X[6000:]
    rows, is_unsure = (X[2000:6000], y[2000:6000]), fitted.predict_proba(new).max(axis=1) < 0.5
    model = weald.ConformalClassifier(FrozenEstimator(fitted), method="aps", random_state=0)
    sets = model.fit(*rows).predict_set(new)
    peer = SplitConformalClassifier(fitted, 0.9, "aps", random_state=0).conformalize(*rows)
    theirs = peer.predict_set(new, {"include_last_label": "randomized"})[1][:, :, 0]
    for some in is_unsure, ~is_unsure:
        assert sets[np.arange(6000), y[6000:]][some].mean() == pytest.approx(0.9, abs=0.02)
        assert sets[some].mean() == pytest.approx(theirs[some].mean(), abs=0.025)  # 3 errors.
    assert np.abs(sets.sum(axis=1) - theirs.sum(axis=1)).max() == 1
    ordered = np.take_along_axis(sets, np.argsort(-fitted.predict_proba(new)), axis=1)
    assert (ordered[:, 1:] <= ordered[:, :-1]).all()


def test_an_aps_set_is_the_same_in_any_batch_order_table_or_file(tmp_path):
    table, signal = mixed()
    stump = weald.DecisionTreeClassifier(max_depth=1)
    model = weald.ConformalClassifier(stump, method="aps", random_state=0)
    sets = model.fit(table, np.digitize(signal, [-1, 1])).predict_set(table, 0.7)
    assert len(np.unique(sets, axis=0)) > 2  # More than its leaves.
    np.testing.assert_array_equal(model.predict_set(table.iloc[::-1, ::-1], 0.7), sets[::-1])
    for rows in pl.from_pandas(table[5:9]), table[5:9].to_dict("records"):
        np.testing.assert_array_equal(model.predict_set(rows, 0.7), sets[5:9])
    np.testing.assert_array_equal(reloaded(model, tmp_path).predict_set(table, 0.7), sets)
    assert model.predict_set(table[:0]).shape == (0, 3)


def test_so_it_is_around_scikit_learns_estimators():
    rng = np.random.default_rng(0)
    counts, y = rng.poisson(1, (200, 6)), rng.integers(3, size=200)
    model = weald.ConformalClassifier(LogisticRegression(), method="aps", random_state=0)
    sets = model.fit(counts, y).predict_set(counts, 0.5)
    for rows in counts[::-1] * 1.0, scipy.sparse.csr_array(counts[::-1]), counts[::-1].tolist():
        np.testing.assert_array_equal(model.predict_set(rows, 0.5), sets[::-1])
    texts = [" ".join(f"w{count}" for count in row) for row in counts]
    pipeline = make_pipeline(CountVectorizer(), LogisticRegression())
    for estimator in pipeline, GridSearchCV(pipeline, {}, cv=2):
        sets = model.set_params(estimator=estimator).fit(texts, y).predict_set(texts, 0.5)
        assert 1 < sets.sum(axis=1).mean() < 2
        np.testing.assert_array_equal(model.predict_set(pd.Series(texts)[7:], 0.5), sets[7:])
