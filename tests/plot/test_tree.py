import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from awkward import CLASSES, MONEY, SCRIPT, awkward
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.colors import to_hex

import weald
from weald import plot
from weald.plot.trees.cards import Card
from weald.plot.trees.layout import arrange, width_of

X, Y, KIND = awkward()


def cards(ax):
    return [patch for patch in ax.patches if patch.get_gid() == "node"]


def notes(shown):
    return [
        int(text.split()[0])
        for text in shown
        if text.split()[1:2] in (["rows"], ["row"], ["rows;"])
    ]


def as_card(shape):
    return Card([], "", None, None, 1, 0, children=[as_card(child) for child in shape])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.recursive(st.just(()), lambda below: st.tuples(below, below), max_leaves=40))
def test_cards_never_overlap_and_keep_their_order(shape):
    root = as_card(shape)
    width = arrange(root)
    for _, level in itertools.groupby(sorted(root.walk(), key=lambda x: x[1]), lambda x: x[1]):
        ends = [card.x + side * width_of(card) / 2 for card, _ in level for side in (-1, 1)]
        assert (np.diff([-1e-9, *ends, width + 1e-9]) > 0).all()


@pytest.mark.parametrize("kind", ["Regressor", "Classifier"])
def test_every_node_shows_its_rows_and_all_text_stays_on_its_card(kind, texts):
    y = Y if kind == "Regressor" else KIND
    tree = getattr(weald, f"DecisionTree{kind}")(max_leaf_nodes=9, random_state=0).fit(X, y)
    ax = plot.tree(tree, X, y)
    shown = texts(ax)
    assert sorted(notes(shown)) == sorted(tree.tree_.n_node_samples)
    assert len(cards(ax)) == len(ax.child_axes) == 17
    assert any(MONEY in text for text in shown)
    assert kind == "Regressor" or set(CLASSES) <= set(shown)
    for box in (card.get_window_extent() for card in cards(ax)):
        for extent in (text.get_window_extent() for text in ax.texts):
            if box.contains(*extent.get_points().mean(axis=0)):
                assert box.x0 <= extent.x0 < extent.x1 <= box.x1


@pytest.mark.parametrize("row", [5, X[5:6], X.iloc[5]], ids=["position", "table", "series"])
def test_a_row_s_path_is_highlighted(row):
    tree = weald.DecisionTreeRegressor(max_leaf_nodes=5, random_state=0).fit(X, Y)
    ax = plot.tree(tree, X, Y, row=row)
    lit = [x for x in cards(ax) if to_hex(x.get_edgecolor()) == "#222222"]
    assert len(lit) == tree.decision_path(X[5:6]).sum()
    inside = [x.get_text() for x in ax.texts if lit[-1].get_bbox().contains(*x.xy)]
    assert f"{tree.predict(X[5:6])[0]:.4g}" in inside


def test_a_deep_tree_is_cut_at_a_stated_depth(texts):
    tree = weald.DecisionTreeRegressor(random_state=0).fit(X, Y)
    for options, depth in ({}, 3), ({"max_depth": 1}, 1), ({"max_depth": 0}, 0):
        ax = plot.tree(tree, **options)
        assert f"Cut at depth {depth} of {tree.get_depth()}." in texts(ax)
        assert len(cards(ax)) == 2 ** (depth + 1) - 1
    with pytest.raises(ValueError, match="the limit is 128"):
        plot.tree(tree, max_depth=99)


def test_nodes_that_five_new_rows_miss_are_marked(texts):
    tree, (rows, _, kind) = weald.DecisionTreeClassifier(max_depth=3).fit(X, KIND), awkward(5, 1)
    ax = plot.tree(tree, rows.assign(**{SCRIPT: "new"}), kind.replace(kind[0], "new"), row=0)
    n_empty = len(cards(ax)) - len(ax.child_axes)
    assert (
        texts(ax).count("no rows")
        == n_empty
        == sum(x.get_linestyle() == "--" for x in cards(ax))
        > 0
    )


def test_a_member_of_an_ensemble_is_drawn_to_fit_given_axes(texts):
    booster = weald.GradientBoostingClassifier(n_estimators=2, max_leaf_nodes=3).fit(X, KIND)
    ax = plt.subplots(1, 2, figsize=(6, 3))[1][0]
    assert plot.tree(booster, X, KIND, index=-1, ax=ax) is ax
    assert f"Tree 5 of 6, for the score of {booster.classes_[2]}" in " ".join(texts(ax))
    assert all(
        ax.bbox.contains(*corner) for x in cards(ax) for corner in x.get_window_extent().corners()
    )


def test_a_soft_tree_shows_its_gates_and_how_a_row_is_shared(texts):
    y = pd.DataFrame({"a": -Y, "b": Y + 100})
    soft = weald.SoftTreeRegressor(depth=2, n_epochs=20, gamma_max=1.0, random_state=0).fit(X, y)
    shown = texts(plot.tree(soft, X, y, row=0, output="b"))
    paths = soft.path_probabilities(X)
    assert "A soft tree for b" in shown
    assert shown.count("low") == 3
    for size, own in zip(paths.mean(axis=0), paths[0], strict=True):
        assert (
            any(x.startswith(f"{size:.0%}; this row {own:.0%}") for x in shown)
            or min(size, own) < 0.1
        )


def test_each_member_of_auto_can_be_drawn(texts):
    auto = weald.AutoRegressor(effort="fast", cv=2, random_state=0).fit(X, Y)
    kept = auto.members_.index[auto.members_["weight"] > 0]
    for member in kept.difference(["additive", "gaussian_process"]):
        shown = " ".join(texts(plot.tree(auto, member=member, max_depth=1)))
        assert ("adds" in shown, "Soft tree" in shown) == (
            member in ("boosting", "generated_features"),
            member == "soft_forest",
        )
    with pytest.raises(ValueError, match="member must be None or 'boosting', 'extra_trees'"):
        plot.tree(auto, member="forest")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"index": 1}, "index must be"),
        ({"max_depth": -1}, "max_depth must be"),
        ({"row": 0}, "row 0 is not among"),
        ({"row": X[:2]}, "one row"),
        ({"y": Y}, "X is required when y is given"),
        ({"member": "boosting"}, "member is for Auto"),
    ],
)
def test_bad_arguments_are_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        plot.tree(weald.DecisionTreeRegressor(max_depth=1).fit(X, Y), **options)
