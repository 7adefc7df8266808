"""`exact=True` and `to_pyomo`, against trying every point."""

import itertools

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import weald

GRID = pd.DataFrame(
    itertools.product(range(8), range(8), [0.5, 1.5, 4.0], "uvw"), columns=[*"abck"]
)
BOUNDS = {"a": (0, 7), "b": (0, 7), "c": weald.one_of(0.5, 1.5, 4.0)}
MODELS = [
    weald.GradientBoostingRegressor(n_estimators=8, max_leaf_nodes=6, leaf_type="constant"),
    weald.GradientBoostingRegressor(n_estimators=3, max_leaf_nodes=3, leaf_type="affine"),
    weald.GradientBoostingRegressor(n_estimators=5, max_leaf_nodes=6, loss="poisson"),
    weald.RandomForestRegressor(4, max_leaf_nodes=12),
    weald.DecisionTreeRegressor(max_depth=3, split_type="oblique", leaf_type="affine"),
]


def simulate(seed):
    rng = np.random.default_rng(seed)
    X = GRID.sample(300, random_state=seed)
    wave = np.sin(X[[*"abc"]] @ rng.normal(size=(3, 3))).sum(axis=1)
    return X, (6 + wave + X["a"] / 4 * (X["k"] == "v") + rng.normal(0, 0.1, 300)).rename("y")


def exactly(model, *target, **options):
    options = {"bounds": BOUNDS, "exact": True, "n_starts": 1, "random_state": 0} | options
    return weald.inverse_design(model, *target, **options)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.sampled_from(MODELS), st.integers(0, 999), st.integers(3, 14), st.booleans())
@pytest.mark.filterwarnings("ignore:The best inputs are unlike|At the best inputs")
def test_it_finds_the_best_of_all_points(model, seed, budget, is_up):
    model.set_params(random_state=seed).fit(*simulate(seed))
    way, sign = ("maximize", 1) if is_up else ("minimize", -1)
    found = exactly(model, constraints=[({"a": 1, "b": 2, "c": 1}, None, budget)], **{way: "y"})
    best = (sign * model.predict(GRID.query(f"a + 2 * b + c <= {budget}"))).max()
    assert sign * model.predict(found.x)[0] == pytest.approx(best)
    assert found.gap == 0


def test_the_cheapest_point_of_a_class():
    X, y = simulate(0)
    model = weald.GradientBoostingClassifier(n_estimators=10, learning_rate=0.5, max_leaf_nodes=8)
    model.set_params(random_state=0).fit(X, pd.qcut(y, 3, labels=False))
    found = exactly(model, 2, minimize={"a": -1, "b": 3, "c": 1})
    assert found.gap == 0
    assert found.candidates["cost"][0] == GRID[model.predict(GRID) == 2].eval("3 * b - a + c").min()


def test_real_columns_land_on_the_right_side_of_each_threshold():
    X = np.random.default_rng(0).random((300, 2))
    model = weald.RandomForestRegressor(5, max_leaf_nodes=20, random_state=0)
    trees = model.fit(X, np.sin(9 * X).sum(axis=1)).model_.member.trees
    cuts = ([*trees.threshold[trees.feature == j] - 1e-7, X[:, j].max()] for j in (0, 1))
    found = exactly(model, maximize="y", bounds=None)
    assert model.predict(found.x)[0] == pytest.approx(
        model.predict([*itertools.product(*cuts)]).max()
    )


def test_at_its_time_limit_it_gives_the_best_so_far_and_a_true_gap():
    model = weald.RandomForestRegressor(20, random_state=0).fit(*simulate(0))
    found = exactly(model, maximize="y", time_limit=1e-3)
    assert 0 < found.gap < np.inf
    assert model.predict(found.x)[0] * (1 + found.gap) >= model.predict(GRID).max()


def test_a_large_program_is_solved_in_another_process(monkeypatch):
    monkeypatch.setattr("weald.design.search.program._QUICK_ROWS", 30)
    model = MODELS[3].set_params(random_state=0).fit(*simulate(0))
    found = exactly(model, maximize="y")
    assert (model.predict(found.x)[0], found.gap) == (pytest.approx(model.predict(GRID).max()), 0)


def test_what_it_cannot_prove_is_refused_with_the_remedy(monkeypatch):
    X, y = simulate(0)
    forest = weald.RandomForestRegressor(3, random_state=0).fit(X, y)
    with pytest.raises(ValueError, match=r"weald\.harden"):
        exactly(weald.SoftTreeRegressor(n_epochs=2).fit(X, y), maximize="y")
    with pytest.raises(ValueError, match="no function"):
        exactly(forest, maximize=lambda x: x["a"])
    monkeypatch.setattr("weald.design.exact.solving.MAX_LEAVES", 100)
    with pytest.raises(ValueError, match=r"too many.*fewer or smaller trees"):
        exactly(forest, maximize="y")


@pytest.mark.parametrize("model", [MODELS[0], MODELS[4]], ids=["booster", "oblique"])
def test_a_users_own_problem_holds_a_hard_model(model):
    model.set_params(random_state=0).fit(*simulate(0))
    problem = pyo.ConcreteModel()
    problem.trees = block = weald.to_pyomo(model, bounds=BOUNDS)
    problem.rule = pyo.Constraint(expr=block.inputs["a"] + 9 * block.levels["k", "v"] <= 11)
    problem.goal = pyo.Objective(
        expr=block.outputs["y"] - block.inputs["b"] / 9, sense=pyo.maximize
    )
    pyo.SolverFactory("appsi_highs").solve(problem)
    allowed = GRID.query("a <= 2 or k != 'v'")
    best = (model.predict(allowed) - allowed["b"] / 9).max()
    assert pyo.value(problem.goal) == pytest.approx(best, abs=1e-3)


@pytest.mark.parametrize("cls", [weald.SoftForestRegressor, weald.SoftForestClassifier])
def test_a_soft_model_becomes_smooth_expressions(cls):
    X, y = simulate(0)
    model = cls(n_estimators=2, depth=2, n_epochs=20, random_state=0).fit(X, y.round().clip(5, 7))
    block = weald.to_pyomo(model, integer=[])
    expected = getattr(model, "predict_proba", model.predict)(X[:4]).reshape(4, -1)
    for row, wanted in zip(X.to_dict("records"), expected, strict=False):
        block.levels.set_values({key: int(key[1] == row["k"]) for key in block.levels})
        block.inputs.set_values({name: row[name] for name in "abc"})
        np.testing.assert_allclose([pyo.value(x) for x in block.outputs.values()], wanted, 1e-5)
