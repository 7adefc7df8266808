"""The gain ratio, pessimistic pruning, selection by a test, and rotation."""

import numpy as np
import pandas as pd
import pytest
from families import numbers
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, stats

import weald


def entropy(y):
    return stats.entropy(np.bincount(y)) if len(y) else 0.0


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999))
def test_the_gain_ratio_chooses_among_columns_of_at_least_the_mean_gain(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.random((150, 6)) < rng.uniform(0.05, 0.5, 6), rng.integers(0, 3, 150)
    gains = np.array(
        [entropy(y) - x.mean() * entropy(y[x]) - (~x).mean() * entropy(y[~x]) for x in X.T]
    )
    ratios = np.where(gains >= gains.mean(), gains / [entropy(1 * x) for x in X.T], 0)
    tree = weald.DecisionTreeClassifier(criterion="gain_ratio", max_depth=1).fit(1.0 * X, y)
    assert ratios[tree.tree_.feature[0]] == pytest.approx(ratios.max())


@pytest.mark.parametrize("seed", range(3))
def test_pessimistic_pruning_is_c45s(seed):
    X, y = numbers(400, seed=seed, noise=2)
    whole = weald.DecisionTreeClassifier(random_state=0).fit(X, y > 0).tree_

    def prune(i):
        n = whole.n_node_samples[i]
        errors = round(n * (1 - whole.value[i].max()))
        own = n * stats.binomtest(errors, n, alternative="less").proportion_ci(0.75).high, 1
        if whole.children_left[i] < 0:
            return own
        return min(
            own, tuple(np.add(prune(whole.children_left[i]), prune(whole.children_right[i])))
        )

    pruned = weald.DecisionTreeClassifier(pruning="pessimistic", random_state=0).fit(X, y > 0)
    assert pruned.get_n_leaves() == prune(0)[1] < whole.n_leaves


def test_pessimistic_pruning_of_a_regressor_drops_noise_and_keeps_steps():
    X, _ = numbers(500)
    y = 3.0 * (X[:, 0] > 0) + X[:, 3]
    plain, pruned = (
        weald.DecisionTreeRegressor(pruning=x).fit(X[:, :2], y) for x in (None, "pessimistic")
    )
    assert 2 <= pruned.get_n_leaves() < 0.8 * plain.get_n_leaves()


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_the_test_picks_noise_columns_evenly_and_rarely(n_classes):
    rng, n, chosen, n_split = np.random.default_rng(0), 150, [], 0
    cls = weald.DecisionTreeClassifier if n_classes else weald.DecisionTreeRegressor
    options = {
        "max_depth": 1,
        "categorical_features": [3, 4],
        "calibration": None,
        "random_state": 0,
    }
    for _ in range(200):
        X = np.c_[rng.integers(0, [2, 5, 10**6, 3, 12], (n, 5))].astype(float)
        y = rng.integers(0, n_classes, n) if n_classes else rng.normal(size=n)
        chosen.append(
            cls(split_selection="test", significance=1, **options).fit(X, y).tree_.feature[0]
        )
        n_split += cls(split_selection="test", **options).fit(X, y).get_depth()
    assert stats.chisquare(np.bincount(chosen, minlength=5)).pvalue > 0.005
    assert n_split < 20


@pytest.mark.parametrize("is_class", [False, True])
def test_rare_levels_do_not_look_significant_for_a_skewed_target(is_class):
    rng, n_split = np.random.default_rng(0), 0
    cls = weald.DecisionTreeClassifier if is_class else weald.DecisionTreeRegressor
    options = {"split_selection": "test", "categorical_features": [0], "calibration": None}
    for _ in range(200):
        y = rng.random(300) < 0.05 if is_class else rng.lognormal(size=300)
        n_split += cls(max_depth=1, **options).fit(rng.geometric(0.25, (300, 1)), y).get_depth()
    assert n_split < 17


@pytest.mark.parametrize("seed", range(5))
def test_the_test_is_the_analysis_of_variance(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"level": rng.choice(list("abcd"), 80)})
    y = rng.normal(size=80) + 0.4 * (X["level"] == "a")
    p = stats.f_oneway(*(own for _, own in y.groupby(X["level"]))).pvalue
    for level, depth in (0.9 * p, 0), (min(1.1 * p, 1), 1):
        tree = weald.DecisionTreeRegressor(split_selection="test", significance=level, max_depth=1)
        assert tree.fit(X, y).get_depth() == depth


def test_the_test_sees_a_bend_and_missing_values_in_a_sparse_table_too():
    X, _ = numbers(400)
    X[::4, 1], X[np.abs(X) < 0.3] = np.nan, 0
    y = (np.abs(X[:, 0]) > 1) | np.isnan(X[:, 1])
    options = {"split_selection": "test", "criterion": "gain_ratio", "pruning": "pessimistic"}
    for rows in X, sparse.csr_array(X):
        tree = weald.DecisionTreeClassifier(**options).fit(rows, y)
        assert (tree.score(rows, y), tree.get_n_leaves()) == (1, 4)


@pytest.mark.parametrize("cls", [weald.RandomForestClassifier, weald.ExtraTreesClassifier])
def test_a_rotation_forest_follows_a_slanted_boundary(cls):
    X = np.random.default_rng(0).normal(size=(2300, 3)) @ [[1, 1, 0], [0.3, -0.3, 0], [0, 0, 1]]
    y = X[:, 0] > X[:, 1]
    X *= [1, 1000, 1]
    plain, rotated = (
        cls(30, split_type=x, random_state=0).fit(X[:300], y[:300]) for x in ("axis", "rotated")
    )
    assert 1 - rotated.score(X[300:], y[300:]) < 0.5 * (1 - plain.score(X[300:], y[300:]))
    assert rotated.feature_importances_[2] < 0.2


def test_a_rotated_tree_sends_its_training_rows_where_it_grew_them():
    X, y = numbers(300, 7)
    X[:, 4], X[::7, 5] = X[:, 4].round(), np.nan
    for rows in X, sparse.csr_array(X):
        tree = weald.DecisionTreeRegressor(split_type="rotated", random_state=0).fit(rows, y)
        assert_allclose(tree.predict(rows), y)
        assert set(tree.model_.member.trees.term_feature) == {0, 1, 2, 3, 4, 6}


@pytest.mark.parametrize(
    "parameters",
    [
        {"split_selection": "test", "split_type": "oblique"},
        {"split_type": "rotated", "leaf_type": "affine"},
        {"pruning": "pessimistic", "ccp_alpha": "cv"},
    ],
)
def test_settings_that_contradict_each_other_are_refused(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        weald.DecisionTreeRegressor(**parameters).fit(*numbers())
