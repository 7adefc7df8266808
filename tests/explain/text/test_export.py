"""Trees and rules as text."""

import re

import numpy as np
import pandas as pd
import pytest
from families import mixed

import weald


def test_a_tree_prints_in_the_users_words():
    X = pd.DataFrame({"größe, <m>": [1, 1, 2, 2, 2, 2, 2, np.nan], "kind": [*"ababbcca"]})
    model = weald.DecisionTreeClassifier(random_state=0).fit(X, [*"ssmllmms"])
    assert weald.export_text(model).splitlines() == [
        "|--- größe, <m> <= 1.5 or missing",
        "|   |--- class: s",
        "|--- größe, <m> > 1.5",
        "|   |--- kind is b",
        "|   |   |--- class: l",
        "|   |--- kind is not b",
        "|   |   |--- class: m",
    ]
    options = {
        "class_names": [*"LMS"],
        "max_depth": 1,
        "spacing": 1,
        "decimals": 2,
        "show_weights": True,
    }
    assert weald.export_text(model, ["x", "y"], **options).splitlines() == [
        "|- x <= 1.50 or missing",
        "| |- weights: [0.00, 0.00, 3.00] class: S",
        "|- x > 1.50",
        "| |- ...",
    ]
    with pytest.raises(ValueError, match="feature_names must be a list of 2"):
        weald.export_text(model, ["x"])


def test_dates_print_as_dates():
    X = pd.DataFrame({"day": pd.to_datetime(["2024-01-16", "2024-01-17"])})
    assert "day <= 2024-01-16 12:00:00" in weald.export_text(
        weald.DecisionTreeRegressor().fit(X, [0, 1])
    )


def test_the_worked_confidence_and_its_lift():
    X, y = np.repeat([0, 1], [34, 66])[:, None], np.repeat(["yes", "no"], [31, 69])
    rules = weald.export_rules(weald.DecisionTreeClassifier().fit(X, y), ["x"])
    assert rules.splitlines()[1] == "if x <= 0.5 then yes  [cover 34, confidence 0.889, lift 2.87]"
    assert rules.to_frame().loc[1, ["conditions", "prediction", "cover"]].tolist() == [
        "x <= 0.5",
        "yes",
        34,
    ]


def passes(condition, X):
    """Read a condition as a person would."""
    words, or_missing = condition.removesuffix(" or missing"), condition.endswith(" or missing")
    x = X[next(word for word in words.split() if word in X)]
    if words.endswith("missing"):
        return x.notna() if " not " in words else x.isna()
    if found := re.fullmatch(r"\w+ (?:is not|is|not in|in) \{?(.*?)\}?", words):
        inside = x.astype(str).isin(found[1].split(", ")) != (" not " in words)
    else:
        inside = X.eval(words, engine="python", local_dict={"inf": np.inf})
    return inside.where(x.notna(), or_missing)


@pytest.mark.parametrize(
    "cls", [weald.DecisionTreeRegressor, weald.ExtraTreeRegressor, weald.RandomForestRegressor]
)
def test_each_rule_selects_the_rows_of_its_leaf(cls):
    (X, y), new = mixed(), mixed(seed=1)[0]
    X.loc[::7, "colour"] = X.loc[::11, "town"] = new.loc[::5, "colour"] = new.loc[::6, "town"] = (
        None
    )
    new.loc[::9, ["colour", "town"]] = "unseen"
    model = cls(max_leaf_nodes=25, random_state=0).fit(X, y)
    tree = model[0] if hasattr(model, "estimators_") else model
    view = tree.tree_
    on_thresholds = view.threshold[(view.feature == 0) & np.isfinite(view.threshold)]
    new.loc[: len(on_thresholds) - 1, "size"] = on_thresholds
    rules, leaves = weald.export_rules(tree).rules, tree.apply(new)
    assert sum(rule.cover for rule in rules) == view.n_node_samples[0]
    for rule in rules:
        assert len(rule.conditions) <= X.shape[1]
        chosen = np.all([passes(condition, new) for condition in rule.conditions], axis=0)
        np.testing.assert_array_equal(chosen, leaves == rule.leaf, str(rule))
        np.testing.assert_array_equal(tree.predict(new[chosen]), rule.prediction)


def test_a_single_leaf_is_one_rule_and_a_booster_has_none():
    assert (
        weald.export_rules(weald.DecisionTreeRegressor().fit([[0], [1]], [2, 2]))
        == "if true then 2  [cover 2]\n"
    )
    with pytest.raises(TypeError, match="export_text"):
        weald.export_rules(weald.GradientBoostingRegressor().fit([[0], [1]], [2, 3]))
