import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.spatial.distance import pdist

import weald

GRID = pd.DataFrame(
    itertools.product("abcdefgh", "uvwxyz", range(20, 120, 20)), columns=["ligand", "base", "heat"]
).rename(index="run {}".format)
_RNG = np.random.default_rng(0)
YIELD = (
    GRID["ligand"].map(dict(zip("abcdefgh", _RNG.normal(0, 10, 8), strict=True)))
    + GRID["base"].map(dict(zip("uvwxyz", _RNG.normal(0, 10, 6), strict=True)))
    - (GRID["heat"] - 80) ** 2 / 100
).rename("yield")
DONE = GRID.sample(30, random_state=0)


def fit(rows):
    return weald.ExtraTreesRegressor(30, random_state=0).fit(rows, YIELD[rows.index])


@pytest.fixture(scope="module")
def model():
    return fit(DONE)


def test_the_batch_keeps_the_index_skips_the_measured_and_starts_with_the_best(model):
    batch = weald.suggest(model, maximize="yield", candidates=GRID, measured=DONE.iloc[:, ::-1])
    rest = GRID.drop(DONE.index)
    assert list(batch) == [*GRID, "mean", "std", "expected_improvement"]
    assert len(set(batch.index) & set(rest.index)) == 8
    pd.testing.assert_frame_equal(batch[list(GRID)], GRID.loc[batch.index])
    assert YIELD[batch.index[0]] > YIELD.quantile(0.9)
    assert batch["expected_improvement"].is_monotonic_decreasing
    np.testing.assert_allclose(batch["mean"], model.predict(batch))


def test_one_sheet_serves_as_the_plan_and_the_record(model):
    sheet = GRID.assign(**{"yield": YIELD[DONE.index]})
    expected = weald.suggest(model, maximize="yield", candidates=GRID, measured=DONE)
    for tables in {"candidates": sheet}, {"candidates": GRID, "measured": sheet}:
        batch = weald.suggest(model, maximize="yield", **tables)
        pd.testing.assert_frame_equal(batch[list(expected)], expected)


def test_a_batch_under_way_is_not_picked_again(model):
    options = {"maximize": "yield", "candidates": GRID.assign(**{"yield": YIELD[DONE.index]})}
    first = weald.suggest(model, **options)
    second = weald.suggest(model, measured=first, **options)
    assert len({*first.index, *second.index, *DONE.index}) == 8 + 8 + len(DONE)


def test_measured_rows_are_known_after_losing_digits():
    X = np.random.default_rng(0).normal(size=(60, 8))
    model = weald.ExtraTreesRegressor(5, random_state=0).fit(X, X[:, 0])
    measured = np.char.mod("%.10g", X[5:]).astype(float)
    with pytest.warns(UserWarning, match="55 are measured"):
        batch = weald.suggest(model, maximize=0, candidates=X, measured=measured)
    assert sorted(batch.index) == [0, 1, 2, 3, 4]


def test_the_results_of_a_finished_study_stay_unseen(model):
    study = GRID.assign(**{"yield": YIELD})
    expected = weald.suggest(model, maximize="yield", candidates=GRID)
    with pytest.warns(UserWarning, match="Every candidate has a value of 'yield'"):
        batch = weald.suggest(model, maximize="yield", candidates=study)
    pd.testing.assert_frame_equal(batch[list(expected)], expected)


def test_a_few_batches_find_the_best_of_240():
    rows = GRID[YIELD.quantile(0.8) > YIELD].sample(16, random_state=1)
    for _ in range(5):
        batch = weald.suggest(fit(rows), maximize="yield", n=6, candidates=GRID, measured=rows)
        rows = GRID.loc[[*rows.index, *batch.index]]
    assert YIELD.idxmax() in rows.index


def test_minimize_and_the_value_to_beat(model):
    def first(**options):
        return weald.suggest(model, minimize="yield", n=1, candidates=GRID, **options).iloc[0]

    assert first()["mean"] < YIELD.quantile(0.1)
    assert first(best=1000)["expected_improvement"] == pytest.approx(
        1000 - first(best=1000)["mean"], abs=5
    )
    assert first(best=-500)["expected_improvement"] < 1e-9


@pytest.mark.parametrize("cls", [weald.ExtraTreesRegressor, weald.GradientBoostingRegressor])
def test_new_levels_are_less_sure_and_are_told_apart(cls):
    rows = GRID[GRID["ligand"] < "f"]
    model = cls(random_state=0).fit(rows, YIELD[rows.index])
    table = GRID[(GRID["base"] == "u") & (GRID["heat"] == 80)]
    batch = weald.suggest(model, maximize=0, n=7, candidates=table, measured=table[-1:])
    assert set(batch["ligand"]) == set("abcdefg")
    is_new = batch["ligand"] >= "f"
    assert batch["std"][is_new].min() > 1.5 * batch["std"][~is_new].max()


def test_only_candidates_that_obey_the_request_are_picked(model):
    options = {"fixed": {"base": "v"}, "bounds": {"ligand": ["a", "b"], "heat": (None, 60)}}
    with pytest.warns(UserWarning, match="Only 4 new and distinct"):
        batch = weald.suggest(
            model, maximize="yield", candidates=pl.from_pandas(pd.concat([GRID, GRID])), **options,
            constraints=[(lambda x: x["heat"], 30, None)],
        )  # fmt: skip
    found = GRID.iloc[batch.index % len(GRID)]
    assert sorted(found.itertuples(index=False)) == list(itertools.product("ab", "v", [40, 60]))


def test_a_candidate_with_a_gap_is_passed_over(model):
    table = GRID[:9].assign(heat=[np.nan, *GRID["heat"][1:9]])
    with pytest.warns(UserWarning, match="Passed over 1 .* 'heat'"):
        assert "run 0" not in weald.suggest(model, maximize="yield", candidates=table).index


def test_no_candidates_give_an_empty_batch(model):
    with pytest.warns(UserWarning, match="Only 0"):
        assert weald.suggest(model, maximize="yield", candidates=GRID[:0]).shape == (0, 6)


def test_from_bounds_it_makes_up_a_varied_batch_that_obeys_them():
    rng = np.random.default_rng(0)
    X = rng.dirichlet([1, 1, 1], 60)
    y = -((X - [0.5, 0.3, 0.2]) ** 2).sum(axis=1) + rng.normal(0, 0.01, 60)
    model = weald.GradientBoostingRegressor(random_state=0).fit(X, y)
    options = {"bounds": {0: (0.2, 0.8)}, "constraints": [({0: 1, 1: 1, 2: 1}, 1, 1)]}
    batch, again = (weald.suggest(model, maximize=0, random_state=0, **options) for _ in range(2))
    pd.testing.assert_frame_equal(batch, again)
    points = batch[[0, 1, 2]].to_numpy()
    np.testing.assert_allclose(points.sum(axis=1), 1)
    assert batch[0].between(0.2, 0.8).all()
    assert pdist(points).min() > 0.02
    assert np.abs(points[0] - [0.5, 0.3, 0.2]).max() < 0.25


def test_it_seeks_what_is_unknown_and_not_what_is_noisy():
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(0, 0.3, 150), rng.uniform(0.3, 0.6, 30), 1.0]
    table = pd.DataFrame({"x": x, "y": rng.normal(0, np.where(x < 0.3, 3, 0.2)) + 2 * (x > 0.3)})
    model = weald.AutoRegressor(effort="fast", random_state=0).fit(table[["x"]], table["y"])
    assert np.divide(*model.predict_dist(pd.DataFrame({"x": [0.15, 0.5]})).std()) > 2
    for measured in table, None:
        batch = weald.suggest(model, maximize="y", n=4, measured=measured, random_state=0)
        assert (batch["x"] > 0.3).all()


@pytest.mark.parametrize("cls", [weald.AutoRegressor, weald.GradientBoostingRegressor])
@pytest.mark.parametrize("n_rows", [1, 2, 5])
def test_it_works_from_one_row_on(cls, n_rows):
    rows = DONE[:n_rows]
    model = cls(random_state=0).fit(rows, YIELD[rows.index])
    batch = weald.suggest(model, maximize="yield", n=4, candidates=GRID, measured=rows)
    assert len({*batch.index} - {*rows.index}) == 4
    assert (batch["std"] > 0).all()
    bounds = {"ligand": list("abc"), "base": list("uv"), "heat": weald.steps(20, 100, 20)}
    batch = weald.suggest(model, maximize="yield", n=4, bounds=bounds, random_state=0)
    assert len(batch[list(GRID)].drop_duplicates().merge(GRID)) == 4


@pytest.fixture(scope="module")
def trade_off():
    X = pd.DataFrame(np.random.default_rng(0).random((30, 2)), columns=["a", "b"])
    Y = pd.DataFrame({"gain": X["a"], "cost": X["a"] ** 2 + X["b"], "dirt": X["a"] - X["b"] / 9})
    return weald.AutoRegressor(effort="fast", random_state=0).fit(X, Y), X.join(Y)


def test_several_goals_spread_the_batch_along_the_front(trade_off):
    model, done = trade_off
    batch = weald.suggest(model, maximize="gain", minimize=["cost"], measured=done, random_state=0)
    assert {"mean_gain", "std_cost"} < {*batch}
    assert batch["b"].median() < 0.1
    assert np.ptp(batch["a"]) > 0.5


def test_a_requirement_holds_the_batch_back(trade_off):
    model, done = trade_off
    options = {"maximize": "gain", "n": 2, "measured": done, "random_state": 0}
    batch = weald.suggest(model, require={"dirt": weald.at_most(0.5)}, **options)
    assert (batch["a"] - batch["b"] / 9).between(0.35, 0.55).all()
    assert weald.suggest(model, **options)["a"][0] > 0.9
    with pytest.warns(UserWarning, match="No experiment is likely to give dirt at least 50"):
        weald.suggest(model, require={"dirt": weald.at_least(50)}, **options)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "Name the output"),
        ({"maximize": "yeld"}, "Did you mean 'yield'"),
        ({"minimize": "heat"}, "is an input"),
        ({"maximize": 0, "n": 0}, "n must be"),
        ({"maximize": 0, "best": np.nan}, "best must be"),
        ({"maximize": 0, "candidates": GRID[["base"]]}, "candidates.*lacks.*'ligand'"),
        ({"maximize": 0, "measured": GRID[["base"]]}, "measured.*lacks.*'ligand'"),
    ],
)
def test_a_mistake_is_named(model, options, words):
    with pytest.raises(ValueError, match=words):
        weald.suggest(model, **options)
