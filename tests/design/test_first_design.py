import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

import weald


def test_points_lie_farther_apart_than_by_chance_in_each_column_too():
    rows = weald.first_design(dict.fromkeys("abc", (0, 1)), 20, random_state=0)
    by_chance = [pdist(x).min() for x in np.random.default_rng(0).random((200, 20, 3))]
    assert pdist(rows).min() > np.quantile(by_chance, 0.99)
    assert np.diff(np.sort(rows, axis=0), axis=0).max() < 0.17


def test_levels_and_settings_are_balanced():
    space = {"heat": (60, 160), "ligand": list("abc"), "hours": weald.one_of(6, 12, 24, 48)}
    rows = weald.first_design(space | {"dry": [True, False]}, n=12, random_state=0)
    assert rows["heat"].between(60, 160).all()
    assert rows["ligand"].value_counts().to_dict() == dict.fromkeys("abc", 4)
    assert rows["hours"].value_counts().to_dict() == dict.fromkeys([6, 12, 24, 48], 3)
    assert rows["dry"].sum() == 6


def test_a_mixture_obeys_its_constraints_with_few_digits():
    space = {"p": (0.1, 0.8), "q": (0, 1), "r": weald.steps(0, 0.5, 0.05)}
    constraints = [(dict.fromkeys("pqr", 1), 1, 1), (lambda x: x["p"] * x["q"], None, 0.15)]
    rows = weald.first_design(space, 10, constraints=constraints, random_state=0)
    np.testing.assert_allclose(rows.sum(axis=1), 1, atol=1e-12)
    assert (rows["p"].between(0.1, 0.8) & (rows["p"] * rows["q"] <= 0.15)).all()
    assert rows.equals(rows.round(5))
    assert pdist(rows).min() > 0.1


def test_a_small_space_is_repeated_evenly():
    rows = weald.first_design({"a": weald.one_of(0, 1), "b": ["x", "y"]}, 8, random_state=0)
    assert rows.value_counts().tolist() == [2] * 4


def test_candidates_keep_their_index():
    table = pd.DataFrame(itertools.product("abcd", "xyz", range(5))).rename(index="run {}".format)
    rows = weald.first_design(candidates=table, n=12, random_state=0)
    assert rows.equals(table.loc[rows.index])
    assert (set(rows[0].value_counts()), set(rows[1].value_counts())) == ({3}, {4})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "a space or candidates"),
        ({"space": {}}, "no factor"),
        ({"space": {"a": 3}}, "factor 'a'"),
        ({"space": {"a": [1, 2]}}, "a range or two settings"),
        ({"space": {"a": (2, 1)}}, "lower end"),
        ({"space": {"a": (0, 1)}, "constraints": [({"a": 1}, 2, 3)]}, "contradicts itself"),
        ({"candidates": np.eye(3)}, "Only 3 candidate"),
    ],
)
def test_a_mistake_is_named(options, words):
    with pytest.raises(ValueError, match=words):
        weald.first_design(**options)
