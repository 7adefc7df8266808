"""The hashed matrix of texts and its ridge regressions, against dense ones."""

import numpy as np
from column_cases import titles
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from weald.tables.examples import learn_examples
from weald.tables.text.tokens import TextMatrix
from weald.training.features.text_ridge import fit_ridge, learn_text_features


def weighted(texts):
    hashed = TextMatrix.of(texts)
    kept = np.unique((hashed.tokens @ hashed.buckets).indices)
    return hashed.weighted(kept, np.ones(len(kept)))


def test_the_ridge_is_scikit_learns():
    X, y = titles(150)
    matrix, weights = weighted(X["title"]), np.random.default_rng(0).uniform(0.5, 2, 150)
    mean, found = fit_ridge(matrix, weights[:, None], (weights * y)[:, None], 1.0)
    dense = (matrix.tokens @ matrix.buckets).toarray()
    peer = Ridge(1.0, fit_intercept=False).fit(dense, y - mean, weights)
    np.testing.assert_allclose(mean, np.average(y, weights=weights))
    np.testing.assert_allclose(matrix.times(found)[:, 0], peer.predict(dense), atol=0.02)


def test_case_accents_and_punctuation_do_not_matter():
    matrix = weighted(["Café au-lait!", "cafe AU lait", "tea"])
    first, second, third = (matrix.tokens @ matrix.buckets).toarray()
    np.testing.assert_allclose(first, second)
    assert first @ third == 0


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.text(max_size=30), min_size=1, max_size=6))
def test_a_text_hashes_alike_whatever_stands_beside_it(texts):
    together, alone = TextMatrix.of(texts), TextMatrix.of(texts[-1:])
    difference = (together.tokens @ together.buckets)[[-1]] - alone.tokens @ alone.buckets
    assert np.abs(difference.data).max(initial=0) < 1e-12


def test_no_feature_of_a_row_sees_its_own_target():
    X, y = titles(120)
    options = {"classify": False, "class_weight": None, "categorical_features": None}
    schema, _, rows = learn_examples(X, y, None, None, **options, find_text=lambda *_: {0: 1.0})
    folds = np.arange(120) % 5

    def features(y):
        return learn_text_features(rows.table, 0, schema.n_levels[0], y[None], np.ones(120), folds)

    before, after = features(y)[1], features(y + 100 * (folds == 2))[1]
    np.testing.assert_allclose(before[folds == 2], after[folds == 2], atol=1e-4)
    assert np.abs(before - after)[folds != 2, 0].mean() > 5
