"""Both predictors against a walk in plain Python, on random ensembles."""

from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from weald.models.predictor import Predictor
from weald.models.sweeping import Sweep
from weald.models.trees import TreeEnsemble
from weald.tables.encoding import Features
from weald.tables.table import Table

N_OUTPUTS = 3
GRID = np.r_[-np.inf, np.arange(-400, 400) / 100, np.inf]
INTEGERS = ("tree_size", "tree_output", "feature", "left", "n_terms", "term_feature", "term_output")


def random_trees(rng, n_levels, n_trees, most_splits, width, affine, oblique=False):
    parts = defaultdict(list)
    for _ in range(n_trees):
        left = [0]
        for _ in range(rng.integers(most_splits + 1)):
            left[rng.choice(np.flatnonzero(np.array(left) == 0))] = len(left)
            left += [0, 0]
        parts["tree_size"].append(len(left))
        parts["tree_output"].append(width * rng.integers(N_OUTPUTS // width))
        parts["left"] += left
    left = np.array(parts["left"], int)
    feature = np.where(left, rng.integers(len(n_levels), size=len(left)), -1)
    may_have_terms = np.where(left, oblique & (n_levels[feature] == 0), affine)
    n_terms = rng.integers(3, size=len(left)) * may_have_terms
    sets = n_levels[feature[feature >= 0]]
    state = parts | {
        "feature": feature,
        "n_terms": n_terms,
        "averaged": False,
        "baseline": rng.normal(size=N_OUTPUTS),
        "threshold": rng.choice(GRID, len(left)),
        "missing_left": rng.random(len(left)) < 0.5,
        "cover": np.ones(len(left)),
        "gain": np.ones(len(left)),
        "value": rng.normal(size=(len(left), width)),
        "level_left": rng.random((sets + (sets > 0)).sum()) < 0.5,
        "term_feature": rng.choice(np.flatnonzero(n_levels == 0), n_terms.sum()),
        "term_output": rng.integers(width, size=n_terms.sum()),
        "term_gain": np.zeros(n_terms.sum()),
        "term_slope": rng.normal(size=n_terms.sum()),
        "term_centre": rng.uniform(-1, 1, n_terms.sum()),
        "term_low": rng.uniform(-3, -1, n_terms.sum()),
        "term_high": rng.uniform(1, 3, n_terms.sum()),
    }
    state |= {name: np.array(state[name], np.int32) for name in INTEGERS}
    return TreeEnsemble.from_state(state, n_levels, N_OUTPUTS)


def random_rows(rng, n_levels, n_rows):
    """Values on the thresholds and on either side of them, unseen levels, zeros and gaps."""
    shape = n_rows, len(n_levels)
    numbers = rng.choice(GRID, shape)
    numbers = np.nextafter(numbers, numbers + rng.integers(-1, 2, shape))
    X = np.where(n_levels, rng.integers(n_levels + 1, size=shape), numbers)
    return X * rng.choice([1, 1, 1, 1, np.nan], shape)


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
    n_rows=st.sampled_from([1, 5, 70, 300]),
)
def test_every_route_gives_the_plain_walk(seed, n_levels, n_trees, most_splits, leaves, n_rows):
    rng, n_levels = np.random.default_rng(seed), np.array([0, *n_levels])
    trees = random_trees(rng, n_levels, n_trees, most_splits, *leaves)
    X = random_rows(rng, n_levels, n_rows)
    expected, reached = slow_predict(trees, X)
    predictor = Predictor(trees)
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
def test_sweeping_gives_the_bits_of_walking_with_more_thresholds_than_a_byte_holds(affine):
    rng, n_levels = np.random.default_rng(0), np.array([0, 5])
    trees = random_trees(rng, n_levels, 60, 100, 1, affine)
    assert Sweep.suits(trees)
    assert len(np.unique(trees.threshold[trees.feature == 0])) > 512
    X, predictor = random_rows(rng, n_levels, 9000), Predictor(trees)
    walked = np.vstack([predictor.predict_block(rows) for rows in np.split(X, 300)])
    np.testing.assert_array_equal(predictor.predict(features_of(X), 3), walked)
