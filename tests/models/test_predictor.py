"""Both predictors against a walk in plain Python, on random ensembles."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from random_ensembles import N_OUTPUTS, random_rows, random_trees
from scipy import sparse

import weald
from weald.models.hard.binned import BinnedTrees
from weald.models.hard.predictor import Predictor
from weald.tables.features.feature_map import Features
from weald.tables.table import Table


def slow_term(trees, i, row):
    x = np.clip(row[trees.term_feature[i]], trees.term_low[i], trees.term_high[i])
    return np.nan_to_num(trees.term_slope[i] * (x - trees.term_centre[i]))


def slow_predict(trees, X):
    sums, reached = np.tile(trees.baseline, (len(X), 1)), np.zeros((len(X), len(trees)), int)
    for r, row in enumerate(X.tolist()):
        for t, root in enumerate(trees.roots[:-1]):
            node = root
            while (j := trees.feature[node]) >= 0:
                if terms := trees.terms(node):
                    goes_left = (
                        sum(slow_term(trees, i, row) for i in terms) <= trees.threshold[node]
                    )
                elif np.isnan(row[j]):
                    goes_left = trees.missing_left[node]
                elif trees.n_levels[j]:
                    goes_left = trees.level_left[trees.set_start[node] + int(row[j])]
                else:
                    goes_left = row[j] <= trees.threshold[node]
                node = root + trees.left[node] + (not goes_left)
            value = trees.value[node].copy()
            for i in trees.terms(node):
                value[trees.term_output[i]] += slow_term(trees, i, row)
            sums[r, trees.tree_output[t] : trees.tree_output[t] + len(value)] += value
            reached[r, t] = node - root
    return sums, reached


def features_of(X):
    return Features(Table(X), np.empty((X.shape[0], 0)))


@settings(deadline=None, derandomize=True, max_examples=60)
@given(
    seed=st.integers(0, 2**32),
    n_levels=st.lists(st.sampled_from([0, 0, 2, 30, 62, 63]), max_size=3),
    n_trees=st.integers(0, 12),
    most_splits=st.sampled_from([1, 10, 127, 300]),
    leaves=st.tuples(
        st.sampled_from([1, 1, 2, 3]), st.booleans(), st.sampled_from([False, False, True])
    ),
    n_rows=st.sampled_from([1, 5, 130, 300, 1100]),
)
def test_every_route_gives_the_plain_walk(seed, n_levels, n_trees, most_splits, leaves, n_rows):
    rng, n_levels = np.random.default_rng(seed), np.array([0, *n_levels])
    trees = random_trees(rng, n_levels, n_trees, most_splits, *leaves)
    X = random_rows(rng, n_levels, n_rows)
    expected, reached = slow_predict(trees, X)
    predictor = Predictor(trees)
    if not predictor._needs_oblique_kernel:
        predictor._binned = BinnedTrees.of(trees)  # Whether or not it pays.
    found = predictor.predict(features_of(X), 2)
    np.testing.assert_allclose(found, expected, atol=1e-12)
    np.testing.assert_array_equal(predictor.predict(features_of(sparse.csr_array(X)), 1), found)
    np.testing.assert_array_equal(predictor.predict_block(X[:1]), found[:1])
    np.testing.assert_array_equal(predictor.apply(features_of(X), 2), reached)
    if n_trees and leaves[0] == N_OUTPUTS:
        each = predictor.evaluate(features_of(X), reached + trees.roots[:-1])
        np.testing.assert_allclose(each.sum(axis=1) + trees.baseline, expected, atol=1e-12)
    if n_trees:
        np.testing.assert_array_equal([*predictor.staged(features_of(X), 1)][-1], found)


@pytest.mark.parametrize("affine", [False, True])
def test_binning_gives_the_bits_of_walking_with_more_thresholds_than_a_byte_holds(affine):
    rng, n_levels = np.random.default_rng(0), np.array([0, 5])
    trees = random_trees(rng, n_levels, 60, 100, 1, affine)
    assert BinnedTrees.of(trees).pays
    assert len(np.unique(trees.threshold[trees.feature == 0])) > 512
    X, predictor = random_rows(rng, n_levels, 9000), Predictor(trees)
    walked = np.vstack([predictor.predict_block(rows) for rows in np.split(X, 300)])
    np.testing.assert_array_equal(predictor.predict(features_of(X), 3), walked)


@pytest.mark.parametrize("n_levels", [[0], [0, 1], [0, 70]])
def test_neighbours_that_make_the_same_test_are_run_together(n_levels):
    rng, n_levels = np.random.default_rng(0), np.array(n_levels)
    trees = random_trees(rng, n_levels, 60, 40, 1, False)
    two_thresholds = 1.0 * (rng.random(len(trees.left)) < 0.3)
    trees = replace(trees, threshold=two_thresholds, missing_left=trees.left < 0)
    X, predictor = random_rows(rng, n_levels, 200), Predictor(trees)
    predictor._binned = BinnedTrees.of(trees)
    assert predictor._binned.tests["n_alike"].max() > 1
    np.testing.assert_array_equal(predictor.apply(features_of(X), 1), slow_predict(trees, X)[1])


@pytest.mark.parametrize("width", [1, 3])
def test_a_forest_of_large_trees_is_binned_at_the_top_and_walked_below(width):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(2500, 3)), rng.normal(size=(2500, width))
    X[rng.random(X.shape) < 0.05] = np.nan
    forest = weald.RandomForestRegressor(4, calibration=None, random_state=0).fit(X, Y)
    predictor = forest.model_.member
    assert not predictor._binned.is_whole.any()
    expected, reached = slow_predict(predictor.trees, X)
    np.testing.assert_array_equal(predictor.apply(features_of(X), 1), reached)
    np.testing.assert_allclose(predictor.predict(features_of(X), 1), expected / 4, atol=1e-12)
