"""Both kernels against the definition of Shapley values, and against the shap package."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from families import mixed, numbers
from hypothesis import given, settings
from hypothesis import strategies as st
from shapley_reference import background_game, cover_game, interactions, shapley

import weald
from weald.models.hard.member import HardTrees
from weald.models.hard.treeshap import explainer

X, SIGNAL = mixed()
THREE = np.digitize(SIGNAL, [-1, 1])
TWO_OUTPUTS = np.c_[SIGNAL, X["count"] * 10.0]
BOOSTED = {"n_estimators": 3, "min_samples_leaf": 4, "max_leaf_nodes": 10}

CASES = {
    "booster": (weald.GradientBoostingRegressor(**BOOSTED), SIGNAL),
    "affine": (weald.GradientBoostingRegressor(leaf_type="affine", **BOOSTED), TWO_OUTPUTS),
    "softmax": (weald.GradientBoostingClassifier(leaf_type="affine", **BOOSTED), THREE),
    "forest": (weald.RandomForestRegressor(2, max_leaf_nodes=25), TWO_OUTPUTS),
    "classes": (weald.ExtraTreesClassifier(2, max_leaf_nodes=40), THREE),
}


def odd_rows():
    """Return rows with a gap, a new level, a missing level and infinities."""
    rows = X[:4].astype({"town": object, "colour": object})
    rows.loc[0, "size"], rows.loc[1, "size"], rows.loc[2, "size"] = np.nan, np.inf, -np.inf
    rows.loc[1, "town"], rows.loc[2, "colour"], rows.loc[3, "colour"] = "nowhere", "pink", None
    return rows


@pytest.fixture(scope="module", params=CASES)
def fitted(request):
    estimator, y = CASES[request.param]
    return estimator.set_params(random_state=0).fit(X, y)


def test_values_and_interactions_by_cover_are_the_shapley_values(fitted):
    rows = odd_rows()
    values, pairs = weald.shap_values(fitted, rows), weald.shap_interaction_values(fitted, rows)
    for r in range(len(rows)):
        game = cover_game(fitted.model_, rows[r : r + 1])
        np.testing.assert_allclose(values.values[r], shapley(game, 5).squeeze(), atol=1e-11)
        np.testing.assert_allclose(pairs.values[r], interactions(game, 5).squeeze(), atol=1e-11)
        np.testing.assert_allclose(values.base_values[r], game(np.zeros(5, bool)), atol=1e-11)


def test_values_and_interactions_against_a_background_are_the_shapley_values(fitted):
    rows, background = odd_rows(), pd.concat([X[100:190], odd_rows()])
    values = weald.shap_values(fitted, rows, background)
    pairs = weald.shap_interaction_values(fitted, rows, background)
    assert values.exact
    assert pairs.exact
    for r in (0, 1):
        game = background_game(lambda x: fitted.model_.raw(x, 1), rows[r : r + 1], background)
        np.testing.assert_allclose(values.values[r], shapley(game, 5).squeeze(), atol=1e-11)
        np.testing.assert_allclose(pairs.values[r], interactions(game, 5).squeeze(), atol=1e-11)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 4), st.integers(2, 12), st.booleans())
def test_random_trees_have_the_shapley_values(seed, n_columns, n_leaves, affine):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.integers(0, 5, (60, n_columns)) * 1.0).add_prefix("x")
    table = table.mask(rng.random(table.shape) < 0.1)
    model = weald.GradientBoostingRegressor(
        n_estimators=2, max_leaf_nodes=n_leaves, min_samples_leaf=1,
        leaf_type="affine" if affine else "constant",
    ).fit(table, rng.normal(size=60))  # fmt: skip
    row, background = table[:1] + 0.5 * (seed % 2), table[1:9]
    for others, game in [
        (None, cover_game(model.model_, row)),
        (background, background_game(model.predict, row, background)),
    ]:
        found = weald.shap_values(model, row, others).values[0]
        np.testing.assert_allclose(found, shapley(game, n_columns)[:, 0], atol=1e-12)


def as_shap_model(tree):
    nodes = tree.tree_
    arrays = {
        "children_left": nodes.children_left,
        "children_right": nodes.children_right,
        "children_default": nodes.children_left,
        "features": nodes.feature,
        "thresholds": nodes.threshold,
        "values": nodes.value[:, :, 0],
        "node_sample_weight": nodes.weighted_n_node_samples,
    }
    return {"trees": [{name: np.array(x) for name, x in arrays.items()}]}


def test_a_full_tree_agrees_with_the_shap_package():
    shap = pytest.importorskip("shap")
    table, y = numbers(1500, 14)
    table = table.round(2)
    tree, rows, background = weald.DecisionTreeRegressor().fit(table, y), table[:40], table[-100:]
    theirs = shap.TreeExplainer(as_shap_model(tree))
    np.testing.assert_allclose(
        weald.shap_values(tree, rows).values, theirs.shap_values(rows), atol=1e-9
    )
    pairs = weald.shap_interaction_values(tree, rows[:3]).values
    np.testing.assert_allclose(pairs, theirs.shap_interaction_values(rows[:3]), atol=1e-9)
    rows, background = (x + 0.001 for x in (rows, background))  # shap compares these in float32.
    theirs = shap.TreeExplainer(as_shap_model(tree), background)
    found = weald.shap_values(tree, rows, background).values
    np.testing.assert_allclose(found, theirs.shap_values(rows), atol=1e-5)


@pytest.fixture(scope="module")
def chain():
    """A tree of depth 200 that is 1 if all of 200 columns are, and else 0."""
    table = np.vstack([np.ones((1, 200)), 1 - np.eye(200)])
    tree = weald.DecisionTreeRegressor(calibration=None).fit(table, np.arange(201) == 0)
    assert tree.get_depth() == 200
    return tree, table


def test_at_depth_200_values_by_cover_match_the_integral(chain):
    from scipy.integrate import quad

    tree, table = chain
    columns, rows = tree.tree_.feature[tree.tree_.feature >= 0], table[[0, 77]]
    z = np.arange(200, 0, -1) / np.arange(201, 1, -1)
    for passes, found in zip(rows[:, columns], weald.shap_values(tree, rows).values, strict=True):
        for i in (0, 100, 199):
            others = np.delete([passes, z], i, axis=1)
            area = quad(lambda t, o=others: np.prod(t * o[0] + (1 - t) * o[1]), 0, 1, epsabs=1e-14)
            assert found[columns[i]] == pytest.approx((passes[i] - z[i]) * area[0], abs=1e-13)


def test_at_depth_200_a_background_gives_each_missing_column_its_share(chain):
    tree, table = chain
    background = np.vstack([np.zeros(200), table[1:3], np.arange(200) < 130])
    found = weald.shap_values(tree, table[:1], background).values[0]
    np.testing.assert_allclose(found, np.mean([(1 - x) / (1 - x).sum() for x in background], 0))
    pairs = weald.shap_interaction_values(tree, table[:2])
    np.testing.assert_allclose(pairs.values.sum((1, 2)) + pairs.base_values, [1, 0], atol=1e-12)


@pytest.mark.parametrize("background", [None, X[:150]])
def test_blocks_threads_and_other_rows_change_no_value(background, monkeypatch):
    model = weald.RandomForestRegressor(6, random_state=0, n_jobs=1).fit(X, SIGNAL)
    whole = weald.shap_values(model, X, background).values
    np.testing.assert_array_equal(
        weald.shap_values(model, X[37:38], background).values, whole[37:38]
    )
    for method in "_PATH_DEPENDENT", "_INTERVENTIONAL":
        monkeypatch.setattr(explainer, f"{method}_ROWS", 40)
        monkeypatch.setattr(explainer, f"{method}_EDGES", 40)
    in_parts = weald.shap_values(model, X, background).values
    np.testing.assert_allclose(in_parts, whole, atol=1e-12)
    for n_jobs in 2, 5:
        found = weald.shap_values(model.set_params(n_jobs=n_jobs), X, background).values
        np.testing.assert_array_equal(found, in_parts)


@pytest.mark.parametrize("with_background", [False, True])
def test_a_value_at_a_threshold_takes_the_branch_that_predict_does(with_background):
    table = np.array([[20240101.0], [20240102.0], [np.nan], [np.inf]])
    tree = weald.DecisionTreeRegressor().fit(table, [0, 1, 5, 9])
    cut = 20240101.5
    rows = np.r_[table, np.array([[np.nextafter(cut, 0), cut, np.nextafter(cut, np.inf)]]).T]
    found = weald.shap_values(tree, rows, table if with_background else None)
    np.testing.assert_allclose(
        found.base_values + found.values[:, 0], tree.predict(rows), atol=1e-14
    )


def test_single_leaves_empty_nodes_and_unreached_ones_stay_additive():
    table, y = numbers()
    model = weald.GradientBoostingRegressor(n_estimators=40, learning_rate=1, min_split_gain=3)
    trees = model.fit(table, y).model_.member.trees
    assert trees.tree_size.min() == 1 < trees.tree_size.max()
    cover = np.where(np.arange(len(trees.cover)) % 3, trees.cover, 0.0)
    model.model_ = replace(model.model_, member=HardTrees(replace(trees, cover=cover)))
    for background in None, table[:1]:
        found = weald.shap_values(model, table, background)
        np.testing.assert_allclose(found.base_values + found.values.sum(1), model.predict(table))


def test_sparse_rows_give_the_values_of_dense_ones_and_unused_columns_none():
    table, y = numbers(200, 60)
    table[np.abs(table) < 1] = 0
    model = weald.GradientBoostingRegressor(n_estimators=3, max_leaf_nodes=4).fit(table, y)
    sparse = scipy.sparse.csr_array(table)
    for dense_background, background in (None, None), (table[:20], sparse[:20]):
        found = weald.shap_values(model, sparse, background).values
        np.testing.assert_array_equal(
            found, weald.shap_values(model, table, dense_background).values
        )
        assert not found[:, model.feature_importances_ == 0].any()
