import numpy as np
import pandas as pd
import pytest
from families import numbers
from scipy import sparse
from scipy.spatial.distance import cdist

import weald
from weald.tables.summary.nearest import nearest


def stump(X):
    return weald.DecisionTreeRegressor(max_depth=1, calibration=None).fit(X, np.arange(X.shape[0]))


@pytest.mark.parametrize("shape", [(30, 1), (30, 20), (500, 2), (20_000, 8)])
def test_it_is_about_one_whatever_the_tables_size_units_or_repeats(shape):
    rng = np.random.default_rng(0)
    units = 10.0 ** rng.integers(-100, 100, shape[1])
    model = stump(rng.normal(size=shape).repeat(3, axis=0) * units)
    assert 0.6 < np.median(weald.novelty(model, rng.normal(size=(2000, shape[1])) * units)) < 1.6


def test_it_rises_without_end_and_sees_a_hole_within_the_ranges():
    angles = np.random.default_rng(0).uniform(0, 7, 1000)
    model = stump(np.column_stack([np.sin(angles), np.cos(angles)]))
    found = weald.novelty(model, [[0, 1], [0, 0], [0, 3], [0, 100], [0, 1e4], [0, np.inf]])
    assert found[0] < 3 < 10 < found[1]
    assert (np.diff(found) > 0).all()


def test_a_wide_table_is_summarised_by_its_important_columns():
    X = sparse.random_array((500, 3000), density=0.01, rng=0).tolil()
    X[:, 2900] = np.arange(500)[:, None] / 500
    model, far = stump(X.tocsr()), X[:1].toarray()
    far[0, 2900] = 50
    assert weald.novelty(model, X.tocsr()).max() < weald.novelty(model, far)[0]
    assert model.model_.summary.centres.shape[1] == 256


def test_the_summary_is_no_copy_of_the_table():
    X, _ = numbers(60)
    assert len(stump(X).model_.summary.centres) <= 20


def test_tables_with_nothing_to_measure():
    for value in 1.0, np.nan, "a":
        X = pd.DataFrame({"x": [value] * 5})
        assert not weald.novelty(stump(X), X).any()


def test_any_change_to_what_was_constant_is_strange():
    X, _ = numbers()
    model = stump(X * [1, 1, 1, 0] + 300)
    assert weald.novelty(model, X * [1, 1, 1, 1e-3] + 300).min() >= 3


def test_nearest_agrees_with_a_plain_search():
    rng = np.random.default_rng(0)
    points, centres, own = (
        rng.normal(size=(200, 5)),
        rng.normal(size=(37, 5)),
        rng.integers(0, 37, 200),
    )
    squares = cdist(points, centres, "sqeuclidean")
    np.testing.assert_allclose(nearest(points, centres), [squares.argmin(1), squares.min(1)])
    squares[np.arange(200), own] = np.inf
    np.testing.assert_allclose(nearest(points, centres, own), [squares.argmin(1), squares.min(1)])
