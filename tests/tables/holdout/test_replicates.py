import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from threaded_workers import own_rows, run_on_workers

from weald.tables.examples import learn_examples


def groups_of(X, groups=None, weights=None):
    y = np.arange(X.shape[0], dtype=float)
    options = {"classify": False, "class_weight": None, "categorical_features": None}
    return learn_examples(X, y, weights, groups, **options)[2].groups


def same_partition(a, b):
    return len(set(a)) == len(set(b)) == len(set(zip(a, b, strict=True)))


def measured(n_rows=200, n_columns=4):
    return np.random.default_rng(0).normal(size=(n_rows, n_columns)).round(2)


def grid(*sizes):
    return np.array(list(itertools.product(*map(range, sizes))), float)


RNG = np.random.default_rng(1)
REPLICATED = {
    "twice": (measured(), np.full(200, 2)),
    "twenty times": (measured(40), np.full(40, 20)),
    "a quarter of them": (measured(), np.where(np.arange(200) < 50, 3, 1)),
    "unevenly": (measured(), RNG.integers(1, 8, 200)),
    "resampled": (measured(), RNG.poisson(1.0, 200)),
    "a few oversampled": (
        measured(),
        np.where(np.arange(200) < 10, RNG.poisson(19, 200), 1),
    ),
    "one column": (RNG.random((100, 1)), np.full(100, 3)),
    "a few runs": (measured(8), np.full(8, 3)),
    "part of a grid": (RNG.permutation(grid(4, 5, 10))[:150], np.full(150, 3)),
}
STORES = RNG.normal(size=(30, 3))
NATURAL = {
    "no repeats": measured(),
    "a few repeats": measured()[np.r_[:200, :20]],
    "few values": RNG.integers(0, 4, (1000, 4)),
    "columns that go together": RNG.binomial(8, RNG.beta(1, 4, (1000, 1)), (1000, 4)),
    "a whole grid, balanced": grid(3, 4, 5).repeat(4, axis=0),
    "a few doses": np.array([[0.1], [0.3], [1], [3], [10], [30]]).repeat(6, axis=0),
    "one-hot, balanced": np.eye(30).repeat(5, axis=0),
    "sales of the same stores": STORES[RNG.integers(0, 30, 900)],
    "named stores, balanced": pd.DataFrame(STORES.repeat(20, axis=0)).assign(
        name=[f"store {i // 20}" for i in range(600)]
    ),
    "constant": np.ones((50, 2)),
}


@pytest.mark.parametrize("case", REPLICATED)
def test_repeats_that_chance_cannot_explain_are_groups(case):
    X, counts = REPLICATED[case]
    origin = np.random.default_rng(0).permutation(np.arange(len(X)).repeat(counts))
    assert same_partition(groups_of(X[origin]), origin)


@pytest.mark.parametrize("case", NATURAL)
def test_rows_that_repeat_by_nature_are_not(case):
    assert groups_of(NATURAL[case]) is None


@pytest.mark.parametrize(
    "ids",
    [1 + np.arange(600), 1000 + 10 * np.arange(600), RNG.permutation(800)[:600]],
    ids=["consecutive", "in tens", "after a split"],
)
def test_a_column_that_numbers_the_rows_does_not_hide_replicates(ids):
    origin = np.arange(200).repeat(3)
    assert same_partition(groups_of(np.c_[measured()[origin], ids]), origin)


def test_whole_numbers_that_differ_by_chance_are_inputs():
    incomes = np.random.default_rng(0).integers(10**6, size=600)
    assert groups_of(np.c_[measured().repeat(3, axis=0), incomes]) is None


@pytest.mark.parametrize("name", ["replicate", "Rep #", "trial_no"])
def test_nor_does_one_that_counts_the_replicates(name):
    origin = np.arange(200).repeat(3)
    X = pd.DataFrame(measured()[origin], columns=list("abcd"))
    assert same_partition(groups_of(X.assign(**{name: [1, 2, 3] * 200})), origin)
    assert groups_of(X.assign(dose=[1, 2, 3] * 200)) is None


def test_groups_that_are_given_are_kept():
    assert same_partition(groups_of(measured().repeat(3, axis=0), np.arange(600)), range(600))


def test_rows_of_weight_zero_are_no_replicates():
    assert groups_of(np.tile(measured(), (3, 1)), weights=np.arange(600) < 200) is None


def test_a_large_table_is_judged_by_a_sample_and_grouped_whole():
    groups = groups_of(np.tile(np.random.default_rng(0).random((30_000, 2)), (2, 1)))
    np.testing.assert_array_equal(groups[:30_000], groups[30_000:])
    assert len(np.unique(groups)) > 29_000


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(2, 5))
def test_missing_values_signed_zeros_and_sparse_storage_make_no_difference(seed, times):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.random(40), rng.choice([0.0, np.nan, 1.0, np.inf], (40, 3))].repeat(times, axis=0)
    groups = groups_of(X)
    assert same_partition(groups, np.arange(40).repeat(times))
    signed = np.where((X == 0) | np.isnan(X), X * rng.choice([-1, 1], X.shape), X)
    np.testing.assert_array_equal(groups_of(signed), groups)
    np.testing.assert_array_equal(groups_of(sparse.csr_array(X)), groups)


def test_workers_find_the_replicates_behind_an_id():
    origin = np.tile(np.arange(200), 3)
    X = np.c_[measured()[origin], 10 * np.arange(600)]
    parts = run_on_workers(
        3, lambda x: groups_of_part(own_rows(x, [250, 0, 350], [0, 1, 2], X=X, y=X[:, 0]))
    )
    assert same_partition(np.concatenate(parts), origin)


def groups_of_part(own):
    options = {"classify": False, "class_weight": None, "categorical_features": None}
    return learn_examples(own["X"], own["y"], None, None, **options)[2].groups
