import pickle

import numpy as np
import pytest
import sklearn
from families import assert_same, reloaded
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx_running import assert_matches
from sklearn.metrics import ndcg_score
from sklearn.model_selection import GroupKFold, cross_val_score

import weald
from weald.training.boosting.losses.ranking import Queries, add_lambdas, rank
from weald.training.boosting.records import GRADIENT, RowState


def simulate(n_queries, seed=0):
    """Relevance is by rank within a query, whose level of the first column differs widely."""
    rng = np.random.default_rng(seed)
    query, X = rng.integers(0, n_queries, 12 * n_queries), rng.normal(size=(12 * n_queries, 4))
    y = np.digitize(X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(0, 0.3, len(X)), [0, 1, 2])
    return X, y, np.char.add("q", query.astype(str))


X, Y, QUERY = simulate(120)
NEW = simulate(60, seed=1)


@pytest.fixture(scope="module")
def model():
    return weald.GradientBoostingRanker(random_state=0).fit(X, Y, groups=QUERY)


def test_it_ranks_new_queries_and_scores_as_scikit_learn_does(model):
    rows, y, query = NEW
    each = [query == q for q in np.unique(query[y > 0])]
    expected = np.mean(
        [ndcg_score([2.0 ** y[r] - 1], [model.predict(rows[r])], k=10) for r in each]
    )
    assert model.score(rows, y, groups=query) == pytest.approx(expected)
    assert expected > 0.93
    assert model.learning_curve_.train[-1] == pytest.approx(model.score(X, Y, groups=QUERY), 1e-3)


def test_it_is_an_ordinary_model(model, tmp_path):
    assert_same(model, reloaded(model, tmp_path), X)
    assert_same(model, pickle.loads(pickle.dumps(model)), X)
    assert_matches(model, X[:50])
    values = weald.shap_values(model, X[:5])
    np.testing.assert_allclose(values.base_values + values.values.sum(axis=1), model.predict(X[:5]))
    np.testing.assert_allclose([*model.staged_predict(X)][-1], model.predict(X))


def test_threads_change_no_bit():
    rows, y, query = simulate(4000)
    fits = (weald.GradientBoostingRanker(n_estimators=3, random_state=0, n_jobs=k) for k in (1, 3))
    assert_same(*(x.fit(rows, y, groups=query) for x in fits), X)


def test_rows_that_come_sorted_by_relevance_flatter_nothing():
    order = np.argsort(-Y)
    model = weald.GradientBoostingRanker(n_estimators=1).fit(0 * X, Y[order], groups=QUERY[order])
    assert model.score(X, Y[order], groups=QUERY[order]) == pytest.approx(
        model.score(X, Y, groups=QUERY)
    )
    assert model.score(X, Y, groups=QUERY) < 0.75


def test_early_stopping_watches_ndcg():
    model = weald.GradientBoostingRanker(
        learning_rate=0.3, n_iter_no_change=5, top_k=3, random_state=0
    )
    model.fit(X, Y, groups=QUERY, X_val=NEW[0], y_val=NEW[1], groups_val=NEW[2])
    assert model.score(*NEW[:2], groups=NEW[2]) == pytest.approx(
        model.learning_curve_.validation.max()
    )
    assert len(model.learning_curve_.validation) == model.n_estimators_ + 5


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(2, 50), st.integers(1, 12), st.integers(0, 99))
def test_the_gradients_are_those_of_swapping_each_pair(n, top_k, seed):
    rng = np.random.default_rng(seed)
    y, scores = rng.integers(0, 4, n), rng.normal(size=n)
    queries, ones = Queries.of(y, np.zeros(n, int), np.ones(n), top_k), np.ones(n, np.float32)
    state = RowState(ones[None], ones, scores[None], np.empty((1, n), GRADIENT))
    rank(queries, scores, 0, 1)
    add_lambdas(queries, state, 0, 1, np.empty((5, n)))

    place, gains, (g, h) = (-scores).argsort().argsort(), 2.0**y - 1, np.zeros((2, n))
    ideal, total = np.sort(gains)[::-1][:top_k] @ queries.discounts[:top_k], 0.0
    for i, j in np.argwhere((y[:, None] > y) & (np.minimum.outer(place, place) < 3 * top_k)):
        change = (gains[i] - gains[j]) * np.ptp(1 / np.log2(place[[i, j]] + 2)) / ideal
        change, wrong = (
            change / (0.01 + abs(scores[i] - scores[j])),
            1 / (1 + np.exp(scores[i] - scores[j])),
        )
        g[[i, j]] += change * wrong * np.array([-1, 1])
        h[[i, j]] += change * wrong * (1 - wrong)
        total += 2 * change * wrong
    factor = np.log2(1 + total) / (total or 1)
    np.testing.assert_allclose(state.gradients[0].tolist(), factor * np.c_[g, h], atol=1e-6)


@pytest.mark.parametrize(
    ("y", "options", "words"),
    [
        (Y, {}, "groups is required"),
        (Y - 1, {"groups": QUERY}, "not from 0 to 31"),
        (0 * Y, {"groups": QUERY}, "no query has a relevant"),
        (np.c_[Y, Y], {"groups": QUERY}, "one column"),
        (Y, {"groups": QUERY, "X_val": X, "y_val": Y}, "groups_val"),
        (Y, {"group": [12] * 120}, "use groups"),
    ],
)
def test_a_mistake_is_named(y, options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        weald.GradientBoostingRanker().fit(X, y, **options)


def test_tune_scores_by_ndcg():
    small = weald.GradientBoostingRanker(n_estimators=10)
    tuned = weald.tune(small, X, Y, 2, cv=2, groups=QUERY, random_state=0, verbose=False)
    assert tuned.best_score_ == pytest.approx(tuned.score(*NEW[:2], groups=NEW[2]), abs=0.06)


def test_what_would_take_a_score_for_the_relevance_is_refused(model):
    with pytest.raises(ValueError, match="needs its queries"):
        weald.permutation_importance(model, X, Y)
    found = weald.permutation_importance(
        model, X, Y, scoring=lambda model, X, y: model.score(X, y, groups=QUERY), n_repeats=1
    )
    assert found.to_frame().index[0] == "x0"
    with pytest.raises(ValueError, match="must be None or a weald regressor"):
        weald.RuleFitRegressor(model).fit(X, Y, groups=QUERY)


def test_queries_of_one_row_are_refused():
    with pytest.raises(ValueError, match="Each query has one row"):
        weald.GradientBoostingRanker().fit(X, Y, groups=range(len(X)))


def test_cross_validation_routes_the_queries():
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_val_score(
            weald.GradientBoostingRanker(n_estimators=9),
            X,
            Y,
            cv=GroupKFold(2),
            params={"groups": QUERY},
        )
    assert scores.min() > 0.8
