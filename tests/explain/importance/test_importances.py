import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import sklearn.inspection
from families import mixed, numbers

import weald

X, SIGNAL = mixed()


@pytest.fixture(scope="module")
def model():
    return weald.GradientBoostingRegressor(n_estimators=30, random_state=0).fit(X, SIGNAL)


def shuffle(model, table=X, y=SIGNAL, *groups, **options):
    return weald.permutation_importance(model, table, y, *groups, **{"random_state": 0} | options)


def test_it_agrees_with_scikit_learn_within_the_spread_of_the_repeats(model):
    options = {"n_repeats": 15, "scoring": "neg_mean_absolute_error", "sample_weight": X["count"]}
    ours = shuffle(model, **options)
    theirs = sklearn.inspection.permutation_importance(model, X, SIGNAL, random_state=0, **options)
    assert ours.importances.shape == (5, 15)
    assert (
        np.abs(ours.importances_mean - theirs.importances_mean) < 1.5 * ours.importances_std
    ).all()


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda x: x.iloc[:, ::-1].assign(extra=1),
        pd.DataFrame.to_numpy,
    ],
)
def test_any_table_gives_the_same_and_reaches_the_scorer_as_its_own_type(model, convert):
    table = convert(X)

    def scorer(estimator, shuffled, y):
        assert type(shuffled) is type(table)
        return estimator.score(shuffled, y)

    np.testing.assert_array_equal(
        shuffle(model, table, scoring=scorer).importances, shuffle(model).importances
    )
    pd.testing.assert_frame_equal(X, mixed()[0])


def test_sparse_and_read_only_rows_give_the_same():
    table, y = numbers()
    table.flags.writeable = False
    tree = weald.DecisionTreeRegressor(max_depth=2).fit(table, y)
    found = shuffle(tree, table, y).importances
    np.testing.assert_array_equal(
        shuffle(tree, scipy.sparse.csc_matrix(table), y).importances, found
    )
    assert not found[tree.feature_importances_ == 0].any()


def test_a_group_moves_as_one_and_other_columns_stand_alone(model):
    def scorer(estimator, shuffled, y):
        pairs = set(zip(shuffled["colour"], shuffled["town"], strict=True))
        assert pairs == set(zip(X["colour"], X["town"], strict=True))
        return estimator.score(shuffled, y)

    found = shuffle(model, X, SIGNAL, {"place": ["colour", 3]}, scoring=scorer)
    assert found.feature_names == ["place", "size", "count", "flag"]
    assert found.groups[0] == ["colour", "town"]
    assert shuffle(model, X, SIGNAL, [["size", "flag"]]).feature_names[0] == "size + flag"


def test_auto_joins_correlated_columns_whatever_their_kind():
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 600))
    table = pd.DataFrame({
        "a": a, "b": b, "cubed": -(a**3), "sign of b": np.where(b > 0, "up", "down"), "c": c,
        "id": list(map(str, range(600))), "constant": 1.0, "empty": np.nan,
    })  # fmt: skip
    forest = weald.RandomForestRegressor(10, max_features=0.5, random_state=0).fit(table, a + b)
    joined, alone = (
        shuffle(forest, table, a + b, x).to_frame()["importance"] for x in ("auto", None)
    )
    assert set(joined.index) == {"a + cubed", "b + sign of b", "c", "id", "constant", "empty"}
    assert joined["a + cubed"] > alone["a"] + alone["cubed"]


def test_several_targets_are_matched_by_name():
    y = pd.DataFrame({"a": SIGNAL > 0, "b": X["colour"]})
    tree = weald.DecisionTreeClassifier().fit(X, y)
    found = shuffle(tree, X, y[["b", "a"]])
    assert found.baseline_score == 1
    assert found.to_frame().index[0] == "colour"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"feature_groups": "all"}, "feature_groups must be"),
        ({"feature_groups": [["sise"]]}, "Cannot read feature_groups: .*Did you mean 'size'"),
        ({"feature_groups": [[]]}, "a group is empty"),
        ({"n_repeats": 0}, "n_repeats must be"),
        ({"scoring": ["r2"]}, "scoring must be"),
        ({"table": X[:1], "y": SIGNAL[:1]}, "at least two rows"),
    ],
)
def test_bad_arguments_are_named(model, options, cause):
    with pytest.raises(ValueError, match=cause):
        shuffle(model, **options)
