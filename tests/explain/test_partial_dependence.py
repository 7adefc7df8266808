import numpy as np
import pandas as pd
import pytest
import sklearn.inspection
from families import numbers

import weald

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "whole": RNG.integers(0, 1000, 2000),
        "gappy": np.where(RNG.random(2000) < 0.3, np.nan, RNG.normal(size=2000)),
        "mostly_zero": np.where(RNG.random(2000) < 0.97, 0, RNG.exponential(size=2000)),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(0, 400, 2000), "D"),
        "level": RNG.choice(list("abc"), 2000),
        "flag": RNG.random(2000) < 0.5,
        "empty": np.nan,
    }
)
Y = pd.DataFrame(
    {
        "u": X["whole"] / 300 + X["gappy"].fillna(2) + X["day"].dt.month * X["flag"],
        "v": X["mostly_zero"] + (X["level"] == "b"),
    }
)


@pytest.fixture(scope="module")
def model():
    return weald.RandomForestRegressor(3, max_depth=8, random_state=0).fit(X, Y)


@pytest.mark.parametrize("name", X.columns[:-1])
def test_the_grid_is_usable_and_is_what_was_evaluated(model, name):
    found = weald.partial_dependence(model, X, name, grid_resolution=8)
    assert found.grid.dtype.kind == X[name].to_numpy().dtype.kind
    assert len(set(found.grid)) == min(8, X[name].nunique())
    assert pd.Series(found.grid).between(X[name].min(), X[name].max()).all()
    expected = [model.predict(X.assign(**{name: x})).mean(axis=0) for x in found.grid]
    np.testing.assert_allclose(found.average, expected)


def test_two_columns_agree_with_scikit_learn():
    table, signal = numbers()
    table[:, 1] = table[:, 0] + 0.1 * table[:, 1]
    forest = weald.RandomForestClassifier(5).fit(table, np.digitize(signal, [-1, 1]))
    weights = np.arange(len(table)) % 3
    ours = weald.partial_dependence(forest, table, (1, 0), grid_resolution=4, sample_weight=weights)
    theirs = sklearn.inspection.partial_dependence(
        forest,
        table,
        (1, 0),
        custom_values={1: ours.grid[0], 0: ours.grid[1]},
        sample_weight=weights,
    )
    np.testing.assert_allclose(ours.average, np.moveaxis(theirs["average"], 0, -1))
    assert ours.individual.shape == (300, 4, 4, 3)
    assert ours.to_frame().iloc[6].tolist() == [
        ours.grid[0][1],
        ours.grid[1][2],
        *ours.average[1, 2],
    ]


def test_a_grid_of_your_own_may_hold_a_gap_or_a_new_level(model):
    grids = {"gappy": [np.nan, 0.0], "level": ["b", "z"]}
    with pytest.warns(UserWarning, match="never saw 'z' in column 'level'"):
        found = weald.partial_dependence(
            model, X[:50], list(grids), custom_values=grids, kind="average"
        )
    assert found.individual is None
    expected = model.predict(X[:50].assign(gappy=np.nan, level="z")).mean(axis=0)
    np.testing.assert_allclose(found.average[0, 1], expected)
    assert list(found.to_frame()) == ["gappy", "level", "u", "v"]


def test_percentiles_set_the_ends_and_one_row_gets_training_s_range(model):
    assert weald.partial_dependence(model, X, 0, percentiles=(0.4, 0.6)).grid[
        [0, -1]
    ] == pytest.approx([400, 600], abs=30)
    assert weald.partial_dependence(model, X[:1], 0).grid[[0, -1]].tolist() == [
        X["whole"].min(),
        X["whole"].max(),
    ]


@pytest.mark.parametrize(
    ("features", "options", "cause"),
    [
        ("empty", {}, "'empty' has no values"),
        ([0, 1, 2], {}, "one column or two"),
        (["whole", 0], {}, "one column or two"),
        ("hole", {}, "Did you mean 'whole'"),
        (0, {"grid_resolution": 1}, "grid_resolution must be"),
        (0, {"percentiles": (5, 95)}, "percentiles must be"),
        (0, {"kind": "mean"}, "kind must be"),
        (0, {"custom_values": {"level": ["a"]}}, "not in features"),
        (0, {"custom_values": {0: 3}}, "needs a list"),
    ],
)
def test_bad_arguments_are_named(model, features, options, cause):
    with pytest.raises(ValueError, match=cause):
        weald.partial_dependence(model, X, features, **options)
