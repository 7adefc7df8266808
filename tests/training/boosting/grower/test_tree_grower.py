"""The grower against a slow one that tries every split in floating point, and scikit-learn."""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import ensemble

from weald import GradientBoostingClassifier, GradientBoostingRegressor


def one_tree(X, y, weights=None, **parameters):
    model = GradientBoostingRegressor(n_estimators=1, learning_rate=1.0, **parameters)
    return model.fit(X, y, weights)


def all_splits(X):
    """Yield every way to split the rows: by a threshold with missing values on either side."""
    for x in X.T:
        for threshold in np.unique(x[~np.isnan(x)]):
            yield x <= threshold
            yield ~(x > threshold)


@dataclass
class SlowGrower:
    g: np.ndarray
    h: np.ndarray
    reg_alpha: float = 0.0
    reg_lambda: float = 1.0
    min_samples_leaf: int = 1
    min_split_gain: float = 0.0
    min_child_weight: float = 1e-3

    def value(self, rows):
        total = self.g[rows].sum()
        shrunk = np.sign(total) * max(abs(total) - self.reg_alpha, 0)
        return -shrunk / (self.h[rows].sum() + self.reg_lambda)

    def score(self, rows):
        return self.value(rows) ** 2 * (self.h[rows].sum() + self.reg_lambda)

    def gain(self, rows, left):
        sides = rows & left, rows & ~left
        for side in sides:
            if side.sum() < self.min_samples_leaf or self.h[side].sum() < self.min_child_weight:
                return 0.0
        gain = sum(map(self.score, sides)) - self.score(rows)
        return gain if gain > self.min_split_gain else 0.0

    def grow(self, splits, policy, max_leaves):
        leaves = [np.ones(len(self.g), bool)]
        for _ in range(int(np.log2(max_leaves)) if policy == "symmetric" else max_leaves):
            gains = np.array([[self.gain(rows, left) for left in splits] for rows in leaves])
            if policy == "symmetric":
                gains[:, np.arange(len(splits)) != gains.sum(axis=0).argmax()] = 0
            best = gains.max(axis=1)
            if not best.any():
                break
            room = min(1 if policy == "best_first" else max_leaves, max_leaves - len(leaves))
            for i in np.argsort(-best)[: min(room, np.count_nonzero(best))]:
                left = splits[gains[i].argmax()]
                leaves.append(leaves[i] & ~left)
                leaves[i] = leaves[i] & left
        return sum(self.value(rows) * rows for rows in leaves)


def slow_tree(splits, y, weights, policy, max_leaves, **params):
    weights = weights / np.minimum(weights, np.sort(weights)[int(0.95 * (len(y) - 1))]).mean()
    mean = np.average(y, weights=weights)
    return mean + SlowGrower(weights * (mean - y), weights, **params).grow(
        splits, policy, max_leaves
    )


@settings(deadline=None, derandomize=True, max_examples=90)
@given(
    seed=st.integers(0, 2**32),
    policy=st.sampled_from(["best_first", "depthwise", "symmetric"]),
    max_leaves=st.sampled_from([2, 4, 8]),
    weighted=st.booleans(),
    steps=st.sampled_from([1, 6, 25]),
    params=st.fixed_dictionaries(
        {
            "reg_alpha": st.sampled_from([0.0, 3.0]),
            "reg_lambda": st.sampled_from([0.0, 1.0, 20.0]),
            "min_samples_leaf": st.sampled_from([1, 15, 60]),
            "min_split_gain": st.sampled_from([0.0, 25.0]),
            "min_child_weight": st.sampled_from([1e-3, 20.5]),
        }
    ),
)
def test_the_grower_grows_the_slow_growers_tree(seed, policy, max_leaves, weighted, steps, params):
    rng = np.random.default_rng(seed)
    X = rng.integers(-3 * steps, 3 * steps + 1, (200, 3)) / steps
    y = X[:, 0] * X[:, 1] + np.abs(X[:, 2]) + rng.normal(size=200)
    X[rng.random(200) < 0.2, 0] = np.nan
    weights = rng.uniform(0.5, 2, 200) if weighted else np.ones(200)
    model = one_tree(X, y, weights, grow_policy=policy, max_leaf_nodes=max_leaves, **params)
    expected = slow_tree(list(all_splits(X)), y, weights, policy, max_leaves, **params)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_a_categorical_split_is_the_best_of_all_sets_of_levels(seed):
    rng = np.random.default_rng(seed)
    codes = rng.integers(7, size=300)
    y, levels = rng.normal(size=7)[codes] + rng.normal(size=300), np.array([*"abcdef", None])
    sets = [np.array(left)[codes] for left in itertools.product([False, True], repeat=7)]
    X, params = pd.DataFrame({"kind": levels[codes]}), {"reg_lambda": 0.0, "min_samples_leaf": 1}
    expected = slow_tree(sets, y, np.ones(300), "best_first", 4, **params)
    found = one_tree(X, y, max_leaf_nodes=4, **params).predict(X)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_bundled_and_listed_columns_give_the_slow_growers_tree(form):
    rng = np.random.default_rng(0)
    X = rng.integers(-1, 3, (6000, 30)) * (rng.random((6000, 30)) < rng.uniform(0.003, 0.1, 30))
    X, ones = X.astype(float), np.ones(6000)
    y = X @ rng.normal(size=30) + rng.normal(size=6000)
    expected = slow_tree(list(all_splits(X)), y, ones, "best_first", 6, min_samples_leaf=20)
    found = one_tree(form(X), y, max_leaf_nodes=6).predict(X)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(("outlier", "weight"), [(1e6, 1), (0, 1e6)])
def test_one_extreme_row_does_not_hide_the_others(outlier, weight):
    rng = np.random.default_rng(0)
    X, weights = rng.integers(4, size=(9000, 3)).astype(float), np.ones(9000)
    y = X[:, 0] * X[:, 1] + rng.normal(size=9000)
    X[0, 2], y[0], weights[0] = 9, y[0] + outlier, weight
    params = {"reg_lambda": 0.0, "min_samples_leaf": 1}
    expected = slow_tree(list(all_splits(X)), y, weights, "best_first", 6, **params)
    found = one_tree(X, y, weights, max_leaf_nodes=6, clip_outliers=False, **params).predict(X)
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-4)


@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize("n_columns", [1, 6, 45])
def test_many_rounds_on_many_rows_match_scikit_learn(n_columns, n_threads):
    rng = np.random.default_rng(n_columns)
    X = rng.integers(12, size=(70_000, n_columns)).astype(float)
    y = np.sin(X[:, 0]) + X[:, -1] * X[:, n_columns // 2] / 30 > rng.logistic(size=len(X))
    shape = {"max_leaf_nodes": 7, "min_samples_leaf": 20, "early_stopping": False}
    reference = ensemble.HistGradientBoostingClassifier(max_iter=4, l2_regularization=1.0, **shape)
    model = GradientBoostingClassifier(n_estimators=4, reg_lambda=1.0, n_jobs=n_threads, **shape)
    expected = reference.fit(X, y).decision_function(X)
    np.testing.assert_allclose(model.fit(X, y).decision_function(X), expected, atol=1e-5)


@pytest.mark.parametrize("policy", ["best_first", "depthwise", "symmetric"])
def test_leaves_have_their_least_rows_and_cover_counts_them(policy):
    X = np.random.default_rng(0).normal(size=(30_000, 4))
    model = one_tree(X, X[:, 0] ** 3, grow_policy=policy, max_leaf_nodes=64, min_samples_leaf=137)
    trees = model.model_.member.trees
    counts = np.bincount(model.apply(X)[:, 0], minlength=len(trees.cover))[trees.feature < 0]
    assert counts.min() >= 137
    np.testing.assert_array_equal(counts, trees.cover[trees.feature < 0])
