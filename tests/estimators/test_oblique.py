"""Oblique splits in trees and forests."""

import numpy as np
import pandas as pd
import pytest
from families import numbers
from hypothesis import given, settings
from hypothesis import strategies as st

import weald


def rotated(n_rows=500, n_columns=2, seed=0):
    """Return columns in very different units, and each row's distance from a tilted plane."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    slopes = rng.uniform(0.5, 1.5, n_columns) * rng.choice([-1, 1], n_columns)
    return X * 1e3 ** np.arange(n_columns), X @ slopes - 0.3


def classifier(**parameters):
    return weald.DecisionTreeClassifier(split_type="oblique", random_state=0, **parameters)


@settings(deadline=None, derandomize=True, max_examples=25)
@given(
    seed=st.integers(0, 2**32),
    n_columns=st.integers(2, 6),
    criterion=st.sampled_from(["gini", "entropy"]),
)
def test_a_rotated_boundary_takes_one_split(seed, n_columns, criterion):
    X, side = rotated(400, n_columns, seed)
    model = classifier(criterion=criterion).fit(X, side > 0)
    assert (model.get_n_leaves(), model.score(X, side > 0)) == (2, 1)


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson"])
def test_every_criterion_finds_a_tilted_step(criterion):
    X, side = rotated()
    model = weald.DecisionTreeRegressor(split_type="oblique", criterion=criterion, max_depth=1)
    assert model.fit(X, 1.0 + (side > 0)).score(X, 1.0 + (side > 0)) == 1


def test_planes_and_hyperplanes_together_find_a_tilted_fold():
    X, side = rotated(1000)
    model = weald.DecisionTreeRegressor(split_type="oblique", leaf_type="affine", max_depth=1)
    assert model.fit(X, np.abs(side)).score(X, np.abs(side)) > 0.995


@settings(deadline=None, derandomize=True, max_examples=30)
@given(
    seed=st.integers(0, 2**32),
    splitter=st.sampled_from(["best", "random"]),
    least=st.integers(1, 9),
)
def test_rows_take_the_branches_that_they_took_in_training(seed, splitter, least):
    rng = np.random.default_rng(seed)
    X = rng.integers(4, size=(200, 5)) * 0.1 + 1e6
    y = X[:, :3].sum(axis=1) + rng.normal(0, 0.05, len(X))
    X = np.where(rng.random(X.shape) < 0.05, rng.choice([np.nan, np.inf], X.shape), X)
    model = weald.DecisionTreeRegressor(
        split_type="oblique", splitter=splitter, min_samples_leaf=least, random_state=0
    )
    counts = model.fit(X, y).decision_path(X).sum(axis=0)
    np.testing.assert_array_equal(np.ravel(counts), model.tree_.n_node_samples)
    assert model.tree_.n_node_samples.min() >= least


def test_an_axis_split_that_is_as_good_is_kept():
    X, _ = numbers()
    assert weald.export_text(classifier().fit(X, X[:, 2] > 0)) == weald.export_text(
        weald.DecisionTreeClassifier().fit(X, X[:, 2] > 0)
    )


def test_of_many_columns_the_telling_ones_join_the_split():
    X = np.random.default_rng(0).normal(size=(2000, 50))
    model = classifier(max_depth=1).fit(X, X[:, 30] + X[:, 44] > 0)
    assert model.score(X, X[:, 30] + X[:, 44] > 0) == 1
    np.testing.assert_allclose(model.feature_importances_[[30, 44]], 0.5, atol=0.05)


@pytest.mark.parametrize("forest", [weald.RandomForestClassifier, weald.ExtraTreesClassifier])
def test_a_forest_of_projections_makes_fewer_errors(forest):
    X, side = rotated(4500, 4)
    plain, oblique = (
        1
        - forest(30, split_type=x, max_features=None, random_state=0)
        .fit(X[:500], side[:500] > 0)
        .score(X[500:], side[500:] > 0)
        for x in ("axis", "oblique")
    )
    assert oblique < 0.8 * plain


def test_bagging_keeps_each_tree_to_its_own_columns(tmp_path):
    X, side = rotated(200, 5)
    model = weald.BaggingClassifier(classifier(), 5, max_features=3, random_state=0).fit(
        X, side > 0
    )
    weald.save(model, tmp_path / "m.weald")
    members = zip(weald.load(tmp_path / "m.weald"), model.estimators_features_, strict=True)
    each = [member.predict_proba(X[:, columns]) for member, columns in members]
    np.testing.assert_allclose(np.mean(each, axis=0), model.predict_proba(X))


def test_a_monotone_constraint_holds():
    X, y = numbers(500)
    model = weald.RandomForestRegressor(
        5, split_type="oblique", monotonic_cst=[0, 1, 0, 0], random_state=0
    ).fit(X, y)
    assert model.model_.member.trees.is_oblique
    assert (np.diff(weald.partial_dependence(model, X[:50], [1]).individual) >= -1e-12).all()


def test_the_printed_sums_take_the_branches_of_predict():
    X, side = rotated(300, 3)
    X = pd.DataFrame(X + np.array([1e9, 0, 0]), columns=list("abc"))
    model = classifier(max_leaf_nodes=4).fit(X, np.digitize(side, [-1, 0, 1]))
    for rule in weald.export_rules(model).rules:
        np.testing.assert_array_equal(
            X.eval(" and ".join(rule.conditions)), model.apply(X) == rule.leaf
        )


def test_shap_values_are_those_against_the_kept_rows():
    X, side = rotated(300, 3)
    model = classifier().fit(X, side > 0)
    found = weald.shap_values(model, X[:1])
    background, row = model.model_.summary.sample.background, X[0]

    def worth(known):
        return model.predict_proba(np.where(known, row, background))[:, 1].mean()

    gain = [worth([1, b, c]) - worth([0, b, c]) for b in (0, 1) for c in (0, 1)]
    assert found.values[0, 0] == pytest.approx(np.average(gain, weights=[2, 1, 1, 2]))
    assert not weald.shap_values(model, X[:1], n_permutations=2, random_state=0).exact


def test_more_bins_than_rows():
    X, side = rotated(3000, 3)
    model = weald.RandomForestRegressor(
        2,
        max_depth=1,
        split_type="oblique",
        leaf_type="affine",
        max_bins=10**4,
        bootstrap=False,
        random_state=0,
    )
    assert model.fit(X, np.abs(side)).score(X, np.abs(side)) > 0.3
