"""Trees whose rows lack some outputs, against slow sums over the rows that have each."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, special

import weald
from weald.tables.weighted_quantile import weighted_quantile

REGRESSION = ["squared_error", "absolute_error", "poisson"]
CRITERIA = [*REGRESSION, "gini", "entropy"]
quick = settings(deadline=None, derandomize=True, max_examples=30)


def make(criterion, **parameters):
    cls = weald.DecisionTreeRegressor if criterion in REGRESSION else weald.DecisionTreeClassifier
    return cls(criterion=criterion, random_state=0, calibration=None, **parameters)


def with_gaps(seed, criterion, n_rows=60):
    """Return X, y and weights. Output 1 is missing by the inputs, and output 2 mostly missing."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3)) * (rng.random((n_rows, 3)) < 0.7)
    y = X + rng.normal(size=X.shape)
    y = np.exp(y / 3) if criterion in REGRESSION else np.digitize(y, [-0.5, 0.5]).astype(float)
    y[X[:, 0] > 0, 1], y[rng.random(n_rows) < 0.7, 2] = np.nan, np.nan
    y[(X[:, 0] <= 0) & (rng.random(n_rows) < 0.3), 0] = np.nan
    return X, y, rng.uniform(0.5, 2, n_rows)


def centre(criterion, y, weights):
    if criterion == "absolute_error":
        return weighted_quantile(y, weights, 0.5)
    return np.average(y, weights=weights)


def impurity(criterion, Y, weights, rows):
    """Return that of some rows. Each output's weights are scaled to add up to all rows' weight."""
    total = 0.0
    for column in Y.T:
        known = ~np.isnan(column)
        y, w = column[known & rows], weights[known & rows] * weights.sum() / weights[known].sum()
        if not len(y):
            continue
        if criterion in REGRESSION:
            c = centre(criterion, y, w)
            losses = {"squared_error": (y - c) ** 2, "absolute_error": abs(y - c)}
            total += w @ losses.get(criterion, y * np.log(y / c))
        else:
            p = np.bincount(y.astype(int), w) / w.sum()
            total += w.sum() * (1 - p @ p if criterion == "gini" else special.entr(p).sum())
    return total


def impurity_after(criterion, y, weights, left):
    return sum(impurity(criterion, y, weights, side) for side in (left, ~left))


@quick
@given(st.integers(0, 999), st.sampled_from(CRITERIA), st.booleans())
def test_the_split_is_the_best_of_all(seed, criterion, is_sparse):
    X, y, weights = with_gaps(seed, criterion)
    tree = make(criterion, max_depth=1).fit(sparse.csr_array(X) if is_sparse else X, y, weights)
    cuts = (x <= value for x in X.T for value in np.unique(x)[:-1])
    best = min(impurity_after(criterion, y, weights, left) for left in cuts)
    assert impurity_after(criterion, y, weights, tree.apply(X) == 1) == pytest.approx(best)
    unit = y.shape[1] * (np.log(2) if criterion == "entropy" else 1)
    reported = tree.tree_.impurity * tree.tree_.weighted_n_node_samples * unit
    np.testing.assert_allclose(reported[0], impurity(criterion, y, weights, True))


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
def test_levels_are_ordered_by_the_rows_that_have_the_output(criterion):
    rng = np.random.default_rng(0)
    codes = np.arange(1000) % 10
    y = np.c_[5 + rng.normal(size=10)[codes], np.ones(1000)]
    y[rng.random(1000) < rng.uniform(0, 0.9, 10)[codes], 0] = np.nan
    X, ones = pd.DataFrame({"level": pd.Categorical(codes)}), np.ones(1000)
    subsets = (np.array([*x, False])[codes] for x in itertools.product([False, True], repeat=9))
    best = min(impurity_after(criterion, y, ones, left) for left in subsets)
    left = make(criterion, max_depth=1).fit(X, y).apply(X) == 1
    assert impurity_after(criterion, y, ones, left) == pytest.approx(best)


@quick
@given(
    seed=st.integers(0, 999),
    criterion=st.sampled_from(REGRESSION),
    options=st.fixed_dictionaries(
        {},
        optional={
            "splitter": st.just("random"),
            "split_type": st.just("oblique"),
            "max_leaf_nodes": st.just(12),
            "min_samples_leaf": st.just(3),
            "ccp_alpha": st.sampled_from([0.001, "cv"]),
        },
    ),
)
def test_a_leaf_has_the_value_of_the_nearest_node_with_the_output(seed, criterion, options):
    X, y, weights = with_gaps(seed, criterion)
    tree = make(criterion, **options).fit(X, y, weights)
    paths, found = tree.decision_path(X).toarray() > 0, tree.predict(X)
    for row, k in np.ndindex(y.shape):
        have = paths[:, paths[row]].T & ~np.isnan(y[:, k])
        rows = have[have.any(axis=1)][-1]
        assert found[row, k] == pytest.approx(centre(criterion, y[rows, k], weights[rows]))


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_sparse_table_gives_the_same_tree(criterion, splitter):
    X, y, weights = with_gaps(0, criterion, 300)
    model = make(criterion, splitter=splitter, min_samples_leaf=4)
    found = [model.fit(x, y, weights).tree_.value for x in (X, sparse.csr_array(X))]
    np.testing.assert_allclose(*found, atol=1e-12)


def test_an_affine_leaf_fits_each_output_on_its_own_rows():
    X, gappy, _ = with_gaps(0, "squared_error", 400)
    y = X @ np.random.default_rng(0).normal(size=(3, 3)) + np.c_[9 * (X[:, 1] > 0), 0 * X[:, :2]]
    tree = make("squared_error", leaf_type="affine").fit(X, y + 0 * gappy)
    clear = abs(X[:, 1] - 0.01) > 0.0099  # The rows that place the threshold may be gaps.
    np.testing.assert_allclose(tree.predict(X[clear]), y[clear], atol=1e-6)


def test_gaps_shrink_neither_a_leafs_variances_nor_its_correlations():
    rng = np.random.default_rng(0)
    truth = np.array([[1, 1.6, -0.5], [1.6, 4, -0.4], [-0.5, -0.4, 1]])
    X, y = np.zeros((6000, 1)), rng.multivariate_normal(np.zeros(3), truth, 6000)
    y[:, 1:][rng.random((6000, 2)) < [0.5, 0.8]] = np.nan
    for calibration in None, "auto":
        tree = make("squared_error").set_params(calibration=calibration).fit(X, y)
        found = tree.predict_full_cov(X[:1])[1].total[0]
        np.testing.assert_allclose(found, truth, rtol=0.15, atol=0.1)


def test_pairs_that_contradict_each_other_give_a_valid_covariance():
    e, gap = np.linspace(-1, 1, 20), np.full(20, np.nan)
    y = np.r_[np.c_[e, e, gap], np.c_[gap, e, e], np.c_[e, gap, -e]]
    found = make("squared_error").fit(np.zeros((60, 1)), y).predict_full_cov([[0]])[1].total[0]
    np.testing.assert_allclose(found.diagonal(), np.nanvar(y, axis=0), rtol=1e-6)
    assert np.linalg.eigvalsh(found).min() >= 0


def test_a_leaf_without_an_output_inherits_its_variance():
    X, noise = np.arange(200.0)[:, None] // 100, np.random.default_rng(0).normal(size=(200, 2))
    y = noise + X * [5, 0]
    y[100:, 1] = np.nan
    deviations = make("squared_error").fit(X, y).predict([[1]], return_std=True)[1]
    np.testing.assert_allclose(deviations[0], [noise[100:, 0].std(), noise[:100, 1].std()], 1e-6)
