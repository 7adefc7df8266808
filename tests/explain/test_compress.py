"""`compress`: a model within a budget of leaves, nearly as good as the whole."""

import itertools
from functools import cache

import numpy as np
import pandas as pd
import pytest
from column_cases import daily, split_in_time
from families import assert_same, mixed, numbers, reloaded
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from onnx_running import assert_matches
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import log_loss, root_mean_squared_error

import weald
from weald.training.compression import backfitting

(X, Y), (NEW, NEW_Y) = mixed(800), mixed(2000, seed=1)


def compress(model, *arguments, **options):
    return weald.compress(model, *arguments, random_state=0, **options)


@cache
def forest():
    return weald.RandomForestRegressor(random_state=0).fit(X, Y)


def test_a_twentieth_of_a_forest_is_about_as_good_and_is_an_ordinary_model(tmp_path):
    budget = int((forest().model_.member.trees.feature < 0).sum() // 20)
    small = compress(forest(), X, Y, budget)
    assert 0.95 * budget < small.n_leaves_ <= budget
    errors = [root_mean_squared_error(NEW_Y, x.predict(NEW)) for x in (small, forest())]
    assert errors[0] < 1.03 * errors[1]
    low, high = small.predict_dist(NEW).interval(0.9)
    assert 0.87 < np.mean((low <= NEW_Y) & (high >= NEW_Y)) < 0.97
    shap = weald.shap_values(small, NEW[:5])
    assert_allclose(shap.base_values + shap.values.sum(axis=1), small.predict(NEW[:5]))
    assert_same(small, reloaded(small, tmp_path), NEW)
    assert_matches(small, NEW[:50])


@pytest.mark.parametrize("max_leaves", [2, 3, 17, 200])
def test_the_budget_holds(max_leaves):
    small = compress(forest(), X, max_leaves=max_leaves)
    assert max_leaves // 2 <= small.n_leaves_ <= max_leaves
    assert small.score(NEW, NEW_Y) > 0.1


@pytest.mark.parametrize("cls", [weald.RandomForestClassifier, weald.GradientBoostingClassifier])
@pytest.mark.parametrize("cuts", [[0], [-1, 1]])
def test_classes_keep_their_labels_and_their_log_loss(cls, cuts, tmp_path):
    y, new_y = (np.array(list("cab"))[np.digitize(x, cuts)] for x in (Y, NEW_Y))
    model = cls(n_estimators=60, random_state=0).fit(X, y)
    small = reloaded(compress(model, X, y, 400), tmp_path)
    assert list(small.classes_) == list(model.classes_)
    losses = [log_loss(new_y, x.predict_proba(NEW)) for x in (small, model)]
    assert losses[0] < 1.1 * losses[1]


def test_an_exposure_still_multiplies_the_mean():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=2000), "years": rng.uniform(0.5, 3, 2000)})
    counts = rng.poisson(rows["years"] * np.exp(rows["x"] / 2))
    model = weald.GradientBoostingRegressor(exposure="years", n_estimators=60).fit(rows, counts)
    small = compress(model, rows, counts, 30)
    assert small.predict(rows).sum() == pytest.approx(counts.sum(), rel=0.03)
    assert_allclose(small.predict(rows.assign(years=2)), 2 * small.predict(rows.assign(years=1)))


def test_a_converted_forest_a_sparse_table_and_several_outputs():
    rows, y = numbers(500)
    rows, y = sparse.csr_array(np.maximum(rows, 0)), np.c_[y, 1e4 * rows[:, 3]]
    model = weald.convert(
        RandomForestRegressor(10, min_samples_leaf=5, random_state=0).fit(rows, y)
    )
    small = compress(model, rows, max_leaves=200)
    assert small.score(rows, model.predict(rows)) > 0.9


def test_intervals_for_later_rows_are_as_wide_as_the_models():
    rows, y, later, _ = split_in_time(*daily(500))
    model = weald.RandomForestRegressor(30, random_state=0).fit(rows, y)
    widths = [
        np.ptp(x.predict_dist(later).interval(0.9), axis=0).mean()
        for x in (compress(model, rows, y, 300), model)
    ]
    assert 0.85 < widths[0] / widths[1] < 1.4


def test_a_booster_within_the_budget_is_kept_as_it_is():
    model = weald.GradientBoostingRegressor(n_estimators=3, random_state=0).fit(X, Y)
    assert_same(model, compress(model, X, Y), NEW)


def test_what_compression_would_break_is_refused():
    rows, y = numbers()
    with pytest.raises(ValueError, match="cannot keep monotonic_cst"):
        compress(weald.RandomForestRegressor(3, monotonic_cst={0: 1}).fit(rows, y), rows)
    with pytest.warns(UserWarning, match="y has no effect"):
        compress(
            weald.GradientBoostingRegressor(loss="quantile", n_estimators=3).fit(rows, y), rows, y
        )
    with pytest.raises(ValueError, match="one output only"):
        compress(weald.RandomForestClassifier(3).fit(rows, rows > 0), rows)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([0.1, 2.0, 20.0]))
def test_one_refit_is_the_best_of_all_prunings(seed, penalty):
    rows, y = numbers(80, seed=seed)
    tree = weald.DecisionTreeRegressor(max_depth=3, calibration=None).fit(rows, y)
    trees, paths = tree.model_.member.trees, tree.decision_path(rows).toarray()
    targets = y + np.random.default_rng(seed).normal(size=80)
    fit = backfitting.Backfitting(
        trees, tree.apply(rows).astype(np.int32)[None], targets[:, None], np.ones((80, 1))
    )
    sums = (targets - targets.mean()) @ paths
    scores = sums**2 / (paths.sum(axis=0) + fit.rows.ridge) - penalty

    def prunings(node):
        left = trees.left[node]
        below = itertools.product(prunings(left), prunings(left + 1)) if left else []
        return [[node]] * bool(node) + [a + b for a, b in below]

    best = max([[], *prunings(0)], key=lambda x: scores[x].sum() if x else -penalty)
    assert fit._sweep(penalty) == len(best)
    values = paths[:, best] @ (sums / (paths.sum(axis=0) + fit.rows.ridge))[best]
    assert_allclose(fit.value[tree.apply(rows), 0], values, atol=1e-12)
    assert_allclose(fit.rows.residuals[:, 0], targets - fit.baseline - values, atol=1e-12)
