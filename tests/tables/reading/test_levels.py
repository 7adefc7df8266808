"""Values that a person would call equal are one level, unless training told them apart."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import weald
from weald.tables.reading.levels import LevelIndex, merge_spellings
from weald.tables.schema import Schema
from weald.tables.targets.target import Target
from weald.tables.weights import read_groups


@pytest.mark.parametrize(
    ("level", "value"),
    [
        *(
            ("Two year", x)
            for x in ("two year", " TWO  YEAR ", "Two\xa0year", "\ufeffTwo year\u200b")
        ),
        ("Caf\xe9", "cafe\u0301"),
        ("A1", "\uff21\uff11"),
        ("Men's", "men\u2019s"),
        ("Straße", "STRASSE"),
        *((a, b) for a in (7, "7", "7.0") for b in (7, 7.0, "7", "7.0", " 7", "7.00")),
        *((a, b) for a in (True, "true", "TRUE", 1) for b in (True, "True", "true ", 1)),
        ("02134", 2134),
        (0.1, np.float32(0.1)),
        ("2024-01-11", "2024-01-11T00:00:00.000"),
    ],
)
def test_a_value_finds_its_level(level, value):
    assert LevelIndex(["other", level]).find(value) == 1


@pytest.mark.parametrize(
    ("levels", "value", "code"),
    [
        (["CO", "Co"], "Co ", 1),
        (["CO", "Co"], "co", -1),
        (["007", "7"], 7, 1),
        (["007", "7"], "07", -1),
        (["1.1", "1.10"], "1.10", 1),
        (["102"], "10²", -1),
        (["No", "Yes"], True, 1),
        (["No", "No internet", "Yes"], 1, -1),
    ],
)
def test_what_differs_stays_apart(levels, value, code):
    assert LevelIndex(levels).find(value) == code


@pytest.mark.parametrize(
    ("counts", "levels"),
    [
        ({"Two year": 900, "two year ": 20, "TWO YEAR": 1}, ("Two year",)),
        ({"Male": 4, "male": 1}, ("Male",)),
        ({"a ": 50, "a": 60, 7: 5, "7": 6, "7.0": 1, True: 9, "TRUE": 9}, (True, "7", "a")),
        ({"A": 300, "a": 100}, ("A", "a")),
        ({"AA": 900, "Aa": 95, "aa": 5}, ("AA", "Aa", "aa")),
        ({"007": 1, "7": 500, "1.10": 1, "1.1": 500}, ("007", "1.1", "1.10", "7")),
    ],
)
def test_typos_merge_in_training(counts, levels):
    assert merge_spellings(counts) == levels


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.text("aA 07.\xa0", max_size=3), min_size=1, max_size=30))
def test_every_row_of_training_has_a_level_in_any_order(cells):
    schema, table = Schema.learn([[cell] for cell in cells], [0])
    assert schema.levels == Schema.learn([[cell] for cell in reversed(cells)], [0])[0].levels
    is_blank = [not cell.strip() for cell in cells]
    assert (~(table.column(0) < schema.n_levels[0])).tolist() == is_blank


def test_classes_follow_the_rule():
    y = ["Yes"] * 9 + ["No"] * 9 + ["yes "]
    target, (codes, _) = Target.learn(y, len(y), True)
    assert (target.classes.tolist(), codes[-1]) == (["No", "Yes"], 1)
    assert target.read(["NO", "yes"], 2).tolist() == [0, 1]
    X = np.zeros((len(y), 1))
    model = weald.DecisionTreeClassifier(class_weight={"no": 10}).fit(X, y)
    assert model.predict(X[:1]) == ["No"]


def test_groups_follow_the_rule():
    groups = np.array(["P1", "P1", "p1 ", 7, "7", "a", "A"], object)
    assert read_groups(groups, 7).tolist() == [0, 0, 0, 1, 1, 2, 3]


def test_design_and_dependence_follow_the_rule():
    X = pd.DataFrame({"term": ["One year", "Two year"] * 30, "day": "2024-01-01", "x": range(60)})
    X.loc[30:, "day"] = "2024-03-01"
    model = weald.RandomForestRegressor(10, random_state=0).fit(X, X.x + 9.0 * (X.index % 2))
    found = weald.inverse_design(
        model, 40, fixed={"term": "two year "}, bounds={"day": ("2024-02-01", None)}, random_state=0
    )
    assert set(found.candidates["term"]) == {"Two year"}
    assert found.candidates["day"].min() >= pd.Timestamp("2024-02-01")
    loose = weald.partial_dependence(
        model, X, "term", custom_values={"term": ["ONE YEAR", "two year"]}
    )
    assert loose.average.tolist() == weald.partial_dependence(model, X, "term").average.tolist()
