"""The synthetic background, and the centres of clusters, stand for rows and are none of them."""

import numpy as np
import pandas as pd
import pytest
from families import mixed, numbers
from hypothesis import given, settings
from hypothesis import strategies as st

import weald
from weald.tables.examples import learn_examples
from weald.tables.hashing import digest
from weald.tables.summary.training_summary import TrainingSummary, _cluster
from weald.tables.table import Table

RNG = np.random.default_rng(0)


def summarised(X, y):
    options = {"classify": False, "class_weight": None, "categorical_features": None}
    schema, _, train = learn_examples(X, y, None, None, **options)
    return train.table.block(slice(None)), TrainingSummary.learn(schema, train, None, 64)


@pytest.mark.parametrize(
    "X",
    [
        RNG.normal(size=(4, 3)),
        RNG.normal(size=(30, 1)),
        RNG.normal(size=(12, 5)).repeat(20, axis=0),
        RNG.integers(0, 4, (500, 8)),
        RNG.integers(0, 2, (40, 10)).repeat(3, axis=0),
        pd.DataFrame(RNG.choice(list("abcde"), (300, 6))),
        mixed(50)[0],
    ],
    ids=["tiny", "one column", "repeats", "whole", "repeated flags", "text", "mixed"],
)
def test_no_background_row_is_a_training_row(X):
    block, summary = summarised(X, RNG.normal(size=len(X)))
    background = summary.sample.background
    assert background.shape == (64, block.shape[1])
    assert not np.isclose(background[:, None], block, equal_nan=True).all(axis=2).any()


def test_it_has_the_tables_levels_missing_values_and_correlations():
    X, y = mixed(1000)
    block, summary = summarised(X.assign(twin=X["count"] + RNG.normal(0, 0.3, 1000)), y)
    background = summary.sample.background
    assert np.isin(background[:, 1:5], block[:, 1:5]).all()
    assert 0 < np.isnan(background[:, 0]).mean() < 0.25
    assert np.corrcoef(background[:, 1], background[:, 5])[0, 1] > 0.7


def test_where_rows_repeat_by_nature_it_keeps_their_frequencies():
    X = (RNG.random((2000, 2)) < [0.2, 0.7]) * 1.0
    background = summarised(X, X @ [1, 2])[1].sample.background
    np.testing.assert_allclose(background.mean(axis=0), [0.2, 0.7], atol=0.04)


def test_shap_values_are_nearly_those_against_the_real_rows():
    X, y = numbers(400)
    model = weald.RandomForestRegressor(5, split_type="oblique", random_state=0).fit(X, y)
    found, real = (weald.shap_values(model, X[:20], rows) for rows in (None, X))
    assert np.linalg.norm(found.values - real.values) < 0.2 * np.linalg.norm(real.values)
    assert found.base_values[0] == pytest.approx(model.predict(X).mean(), abs=0.1 * y.std())


@settings(max_examples=30)
@given(st.integers(3, 200), st.integers(0, 100))
def test_each_centre_is_the_mean_of_at_least_three_points(n_points, seed):
    spread = np.random.default_rng(seed).standard_cauchy((n_points, 2))
    centres = _cluster(np.c_[spread, 1e-6 * np.eye(n_points)])[0]
    members = centres[:, 2:] > 0
    assert members.sum(axis=1).min() >= 3
    assert (members.sum(axis=0) == 1).all()


def test_a_digest_tells_a_table_in_any_order_from_any_other():
    X, y = RNG.integers(0, 2, (100, 3)), RNG.integers(0, 2, 100)
    order = RNG.permutation(100)
    assert digest(Table(X), y) == digest(Table(X[order].astype(np.float32)), y[order])
    assert digest(Table(X), y) not in {digest(Table(X), y[order]), digest(Table(X[1:]), y[1:])}
