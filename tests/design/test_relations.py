"""Searches keep to what every training row obeys, and to discrete settings."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import weald

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.dirichlet([2, 2, 2], 400), columns=list("pqr")).assign(
    line=rng.choice(["dry", "wet"], 400), rate=rng.uniform(1, 3, 400), hours=rng.uniform(2, 9, 400)
)
X["rinse"] = np.where(X["line"] == "dry", "none", rng.choice(["cold", "hot"], 400))
X["dose"] = X["rate"] * X["hours"]
Y = 5 * X["p"] + X["q"] + (X["line"] == "dry") + (X["rinse"] == "hot") + X["dose"] / 9 - X["rate"]


def fit(X, y):
    return weald.GradientBoostingRegressor(n_estimators=60, random_state=0).fit(X, y)


@pytest.fixture(scope="module")
def model():
    return fit(X, Y)


def best(model, **options):
    options = {"maximize": "y", "max_novelty": np.inf, "n_starts": 4, "random_state": 0} | options
    return weald.inverse_design(model, **options)


def assert_possible(rows):
    np.testing.assert_allclose(rows[list("pqr")].sum(axis=1), 1, atol=1e-9)
    np.testing.assert_allclose(rows["dose"], rows["rate"] * rows["hours"], rtol=1e-6)
    assert ((rows["line"] == "dry") == (rows["rinse"] == "none")).all()


def test_every_search_keeps_sums_products_and_pairs_and_says_so(model, tmp_path):
    weald.save(model, tmp_path / "m.weald")
    found = best(weald.load(tmp_path / "m.weald"))
    assert_possible(found.candidates)
    assert len(found.notes) == 3
    assert "p + q + r = 1." in repr(found)
    assert_possible(weald.suggest(model, maximize="y", n=3, random_state=0))
    assert_possible(weald.pareto_front(model, maximize="y", minimize="p", n=5, random_state=0))


def test_they_can_be_lifted(model):
    found = best(model, maximize={"p": 1, "q": 1}, relations=False)
    assert found.candidates["cost"][0] > 1.5
    assert not found.notes


def test_a_request_against_them_is_an_error_with_the_remedy(model):
    with pytest.raises(ValueError, match=r"p \+ q \+ r = 1.*relations=False"):
        best(model, fixed={"p": 0.7}, bounds={"q": (0.5, 0.6)})


def test_an_order_of_two_columns_is_kept():
    ends = pd.DataFrame(np.sort(rng.uniform(0, 10, (300, 2))), columns=["low", "high"])
    found = best(fit(ends, ends["low"] - ends["high"]), maximize={"low": 1, "high": -1})
    assert found.notes == ("As in the training rows, high is at least low.",)
    assert found.x["low"][0] == pytest.approx(found.x["high"][0], abs=0.05)


def test_answers_beside_thresholds_have_few_digits():
    table = pd.DataFrame(rng.uniform(100, 500, (300, 6))).round(1)
    found = best(fit(table, np.sin(table / 40).sum(axis=1)).set_params(n_jobs=1)).candidates
    assert found[table.columns].equals(found[table.columns].round(3))


def test_parts_that_were_rounded_still_sum_to_their_whole():
    parts = (100 * X[list("pqr")]).round(1)
    assert best(fit(parts, Y)).x.sum(axis=1)[0] == pytest.approx(100)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(3, 300), st.integers(2, 8), st.integers(0, 99))
def test_independent_columns_have_none(n_rows, n_columns, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.random((n_rows, n_columns)))
    table[n_columns] = rng.choice(list("abc"), n_rows)
    tree = weald.DecisionTreeRegressor(max_depth=1, calibration=None).fit(table, table[0])
    relations = tree.model_.summary.relations
    assert (relations.equations, len(relations.excluded)) == ((), 0)


def test_settings_are_kept_and_print_as_they_were_typed(model):
    bounds = {"p": weald.steps(0, 0.7, 0.1), "hours": weald.one_of(2.5, 3.5, 8.25)}
    rows = best(model, bounds=bounds).candidates
    assert_possible(rows)
    assert set(map(repr, rows["p"])) <= {f"0.{k}" for k in range(8)}
    assert set(rows["hours"]) <= {2.5, 3.5, 8.25}
    assert rows[["q", "r", "rate", "dose"]].map(repr).map(len).max(axis=None) < 10


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: weald.one_of(), "each value"),
        (lambda: weald.one_of([1, 2]), r"one_of\(\*values"),
        (lambda: weald.steps(0, 1, 0), "above 0"),
        (lambda: weald.steps(2, 1, 1), "lower end"),
        (lambda: weald.steps(0, 1, 1e-9), "over 100,000 steps"),
    ],
)
def test_bad_settings_are_named(make, words):
    with pytest.raises(ValueError, match=words):
        make()
