"""Generated features, against pandas."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from weald.tables.examples import Examples
from weald.tables.features.generated import Recipe
from weald.tables.table import Table
from weald.training.features.generating import learn_generated

N_LEVELS = np.array([6, 0, 0])


def simulate(seed, n_rows=120):
    rng = np.random.default_rng(seed)
    columns = {
        "kind": rng.integers(0, 6, n_rows) * 1.0,
        "dose": rng.choice([0.5, 1, 2, 4, np.nan], n_rows),
        "size": rng.lognormal(size=n_rows),
    }
    return pd.DataFrame(columns), rng.normal(size=n_rows)


def learn(recipe, X, y, groups=None):
    rows = Examples(Table(X.to_numpy()), y[:, None], groups=groups)
    return learn_generated(recipe, rows, N_LEVELS, y[None], np.ones(len(y)), np.arange(len(y)) % 5)


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.integers(0, 1000))
def test_counts_and_ratios_are_those_of_groups_of_three_or_more(seed):
    X, y = simulate(seed)
    by_cell, table = X.groupby(["kind", "dose"], dropna=False)["size"], Table(X.to_numpy())
    counts, means = by_cell.transform("size"), by_cell.transform("mean")
    counted, without_own = learn(Recipe("count", (0, 1)), X, y)
    np.testing.assert_array_equal(counted.transform(table)[:, 0], counts.where(counts > 2, 0))
    np.testing.assert_array_equal(without_own[:, 0], (counts - 1).where(counts > 3, 0))
    ratios = learn(Recipe("ratio", (2, 0, 1)), X, y)[0].transform(table)[:, 0]
    np.testing.assert_allclose(ratios, (X["size"] / means).where(counts > 2))


def test_a_cross_never_sees_its_own_rows_target():
    X, y = simulate(0)
    is_changed = np.arange(len(y)) % 5 == 1
    before, after = (learn(Recipe("mean", (0, 1)), X, y + x * is_changed)[1] for x in (0, 50))
    np.testing.assert_allclose(before[is_changed], after[is_changed], atol=1e-9)
    assert np.abs(before - after)[~is_changed].mean() > 3


def test_a_cell_of_one_group_keeps_no_statistic():
    X, y = simulate(0)
    assert not len(learn(Recipe("mean", (0,)), X, y, X["kind"].to_numpy(int))[0].keys)


def test_a_formula_is_named_and_credits_the_column_that_moves_it():
    X, y = simulate(0)
    X["dose"] = 100 + X["dose"].fillna(1) / 100
    formula, values = learn(Recipe("-/", (2, 1, 1)), X, y)
    np.testing.assert_allclose(values[:, 0], (X["size"] - X["dose"]) / X["dose"])
    assert formula.names(list(X)) == ["(size - dose) / dose"]
    assert learn(Recipe("-", (2, 1)), X, y)[0].shares[0] == pytest.approx(1, abs=0.06)
