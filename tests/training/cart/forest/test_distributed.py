"""Forests whose trees are divided among workers: on copies of the table, or on shards of it."""

import pickle
import warnings
from copy import deepcopy

import numpy as np
import pytest
from families import mixed, numbers
from threaded_workers import assert_same_model, fit_on_workers, run_on_workers

import weald
from weald.tables.sharding.shard import ReplicatedInput


def fit_on_copies(model, size, X, y):
    return run_on_workers(size, lambda comm: deepcopy(model).fit(ReplicatedInput(X, comm), y))[0]


@pytest.mark.parametrize(
    "model",
    [
        weald.RandomForestRegressor(60, oob_score=True),
        weald.RandomForestRegressor(5, leaf_type="affine", max_depth=3, ccp_alpha="cv"),
        weald.ExtraTreesClassifier(7, calibration="auto", split_type="oblique"),
        weald.BaggingRegressor(n_estimators=2, max_features=0.6),
    ],
    ids=repr,
)
def test_workers_with_copies_grow_the_forest_of_one_machine(model):
    X, y = mixed()
    y, model = y > 0 if hasattr(model, "class_weight") else y, model.set_params(random_state=0)
    found = fit_on_copies(model, 3, X, y)
    assert_same_model(found, model.fit(X, y))
    np.testing.assert_equal(found._history.to_state(), model._history.to_state())


@pytest.mark.parametrize("n_trees", [4, 5, 9])
def test_workers_with_copies_go_on_with_a_warm_start(n_trees):
    X, y = mixed()
    model = weald.RandomForestRegressor(4, warm_start=True).fit(X, y)
    model.set_params(n_estimators=n_trees)
    assert_same_model(fit_on_copies(model, 3, X, y), model.fit(X, y))


@pytest.mark.parametrize("options", [{}, {"leaf_type": "affine", "split_type": "oblique"}])
def test_a_forest_of_shards_predicts_well_and_is_calibrated(options):
    (X, y), (new, truth) = mixed(4000), mixed(2000, seed=1)
    model = weald.RandomForestRegressor(24, min_samples_leaf=3, random_state=0, **options)
    weights = np.arange(4000) >= 1000  # The second worker is left with no rows.
    with warnings.catch_warnings(action="error"):
        found = fit_on_workers(model, [1000, 2000, 0, 1000], [1, 0, 3, 2], X, y, weights)
    assert found.score(new, truth) > 0.9
    lower, upper = found.predict_dist(new).interval(0.9)
    assert 0.85 < np.mean((lower <= truth) & (truth <= upper)) < 0.95
    drawn = np.array([tree.tree_.weighted_n_node_samples[0] for tree in found])
    assert (np.count_nonzero(drawn > 1500), np.count_nonzero(drawn < 1000)) == (16, 8)
    assert_same_model(pickle.loads(pickle.dumps(found)), found)
    assert not hasattr(found, "estimators_samples_")
    assert weald.shap_values(found, new[:2]).values.shape == (2, 5)


@pytest.mark.parametrize("kind", [weald.RandomForestRegressor, weald.RandomForestClassifier])
def test_shards_of_a_sorted_table_are_as_good_as_those_of_a_shuffled_one(kind, monkeypatch):
    monkeypatch.setattr("weald.training.cart.forest.distributed._BLOCK_VALUES", 2000)
    (X, y), (new, truth) = mixed(1500), mixed(1000, seed=1)
    order, sizes, owners = np.argsort(np.asarray(y)), [700, 0, 300, 500], [0, 3, 2, 1]
    y, truth, weights = np.digitize(y, [-1, 1]), np.digitize(truth, [-1, 1]), 1 + order % 2
    shuffled, ordered = (
        fit_on_workers(kind(18, random_state=0), sizes, owners, *rows).score(new, truth)
        for rows in ((X, y, weights), (X.iloc[order], y[order], weights[order]))
    )
    assert ordered > shuffled - 0.03 > 0.7


def test_a_forest_of_shards_warns_of_rows_that_no_tree_sees():
    with pytest.warns(UserWarning, match="No tree sees 3.% of the rows"):
        fit_on_workers(
            weald.ExtraTreesClassifier(2), [99] * 3, [0, 1, 2], numbers(297)[0], [0, 1, 2] * 99
        )


@pytest.mark.parametrize("option", [{"oob_score": True}, {"warm_start": True}, {"ccp_alpha": "cv"}])
def test_what_needs_the_whole_table_is_refused_by_name(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))}.* needs the whole table"):
        fit_on_workers(weald.RandomForestRegressor(**option), [150, 150], [0, 1], *numbers())
