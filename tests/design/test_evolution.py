"""Design by the search that needs no gradient: hard models, ranges, costs and functions."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import weald
from weald.design.goals import read_goal

NOISE = 0.3
MODELS = {
    "forest": weald.RandomForestRegressor(30, min_samples_leaf=3),
    "booster": weald.GradientBoostingRegressor(),
    "quantiles": weald.QuantileBoostingRegressor(n_estimators=150),
    "auto": weald.AutoRegressor(effort="fast"),
    "soft": weald.SoftForestRegressor(n_estimators=4, depth=2, n_epochs=200),
}


def truth(table):
    return 6 * table["a"] + 4 * table["b"] + 2 * (table["kind"] == "good") + table["n"] / 10


def simulate(n_rows=1500):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((n_rows, 3)), columns=list("abc"))
    X["n"], X["kind"] = rng.integers(0, 10, n_rows), rng.choice(["good", "bad", "worse"], n_rows)
    return X, (truth(X) + rng.normal(0, NOISE, n_rows)).rename("y")


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return MODELS[request.param].set_params(random_state=0).fit(*simulate())


@pytest.fixture(scope="module")
def booster():
    return weald.GradientBoostingRegressor(random_state=0).fit(*simulate())


def design(model, *target, **options):
    return weald.inverse_design(model, *target, **{"n_starts": 8, "random_state": 0} | options)


def test_a_value_is_reached_by_the_true_function(model):
    found = design(model, 7.0, fixed={"n": 3}, bounds={"kind": ["bad", "worse"]})
    assert found.feasible
    assert abs(truth(found.x)[0] - 7) < 3 * NOISE
    assert (found.candidates["n"] == 3).all()
    assert set(found.candidates["kind"]) <= {"bad", "worse"}


def test_the_cheapest_inputs_that_meet_a_range(model):
    found = design(model, {"y": weald.at_least(9, 0.9)}, minimize="a", bounds={"b": (0, 0.8)})
    least = (9 + stats.norm.ppf(0.9) * NOISE - 4 * 0.8 - 2 - 0.9) / 6
    assert found.feasible
    assert least < found.x["a"][0] < least + 0.3  # So it truly passes nine times in ten.
    chances = found.candidates["probability"]
    assert chances.between(0.9, model.predict_dist(found.candidates).sf(9) + 1e-9).all()
    assert found.candidates["a"].is_monotonic_increasing


def test_it_does_as_well_as_trying_a_whole_grid(booster):
    a, b = np.meshgrid(*[np.linspace(0.01, 0.99, 150)] * 2)
    fixed = {"c": 0.5, "n": 4, "kind": "bad"}
    grid = pd.DataFrame({"a": a.ravel(), "b": b.ravel(), **fixed})
    wanted, cost = weald.between(5, 7, 0.8), lambda x: x["a"] ** 2 + x["b"] ** 2
    scores = read_goal(booster.model_, wanted, 1).evaluate(booster.model_.schema.read(grid).block())
    best = cost(grid)[scores.shortfall == 0].min()
    found = design(booster, wanted, minimize=cost, fixed=fixed)
    assert found.candidates["cost"][0] == cost(found.x)[0] < best + 0.005


def test_functions_sums_and_whole_numbers_hold_together(booster):
    constraints = [
        (lambda x: x["a"] * x["b"], 0.2, 0.2),
        ({"a": 1, "b": 1, "c": 1}, 1.3, 1.3),
        (lambda x: x["n"] * (x["kind"] == "good"), None, 4),
    ]
    found = design(booster, maximize="y", constraints=constraints)
    rows = found.candidates
    assert found.feasible
    np.testing.assert_allclose(rows["a"] * rows["b"], 0.2, atol=1e-6)
    np.testing.assert_allclose(rows[list("abc")].sum(axis=1), 1.3)
    assert (rows["kind"][0], rows["n"].dtype) == ("good", np.int64)
    assert rows["n"][0] <= 4
    assert rows["a"][0] > 0.9


def test_a_value_with_a_cost_stays_the_one_predicted(booster):
    found = design(booster, 6.0, minimize={"a": 3, "b": 1})
    assert booster.predict_dist(found.x).cdf(6.0)[0] == pytest.approx(0.5, abs=0.101)
    assert found.x["a"][0] < 0.05


def test_max_novelty_keeps_it_among_the_rows():
    rng = np.random.default_rng(0)
    X = rng.random((600, 1)) + rng.normal(0, 0.03, (600, 2))
    model = weald.ExtraTreesRegressor(20, random_state=0).fit(X, X.sum(axis=1))
    with pytest.warns(UserWarning, match="unlike those in training"):
        design(model, maximize={0: 1, 1: -1}, max_novelty=None)
    found = design(model, maximize={0: 1, 1: -1})
    assert found.candidates["novelty"][0] <= model.model_.summary.trusted_novelty
    assert design(model, maximize={0: 1, 1: -1}, max_novelty=np.inf).candidates["cost"][0] > 1
    found = design(model, maximize={0: 1, 1: -1}, max_novelty=2)
    assert 1.9 < weald.novelty(model, found.x)[0] <= 2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"target": weald.at_least(1e4)}, "at least 10000 a probability of"),
        ({"target": weald.at_most(0, 0.6), "minimize": "a"}, "not 0.6"),
        ({"target": 7, "constraints": [(lambda x: x["a"], 2, 3)]}, r"constraints\[0\] the value"),
        ({"target": 7, "max_novelty": 1e-3, "fixed": {"a": 0}}, "have novelty"),
    ],
)
@pytest.mark.filterwarnings("ignore:The best inputs are unlike")
def test_what_cannot_be_met_is_said(booster, options, words):
    with pytest.warns(UserWarning, match=f"out of reach.*{words}"):
        assert not design(booster, **options).feasible


def test_a_value_of_one_output_and_a_range_of_another():
    X, y = simulate(800)
    Y = pd.DataFrame({"y": y, "z": 10 * X["c"] + np.random.default_rng(1).normal(0, 0.2, 800)})
    model = weald.GradientBoostingRegressor(random_state=0).fit(X, Y)
    found = design(model, {"y": 6.0, "z": weald.at_most(4)}, maximize="c")
    assert abs(truth(found.x)[0] - 6) < 3 * NOISE
    assert 0.3 < found.x["c"][0] < 0.4


@pytest.mark.parametrize("cls", [weald.RandomForestClassifier, weald.GradientBoostingClassifier])
def test_a_class_with_a_probability_and_a_cost(cls):
    X, y = simulate(800)
    model = cls(random_state=0).fit(X, np.where(y > 9, "high", "low"))
    assert model.predict(design(model, "high").x) == "high"
    found = design(model, weald.in_class("high", 0.8), minimize="a")
    assert model.predict_proba(found.x)[0, 0] > found.candidates["probability"][0] >= 0.8
    assert found.x["a"][0] < 0.7


def test_one_tree_and_a_booster_with_no_noise():
    X, y = simulate(400)
    tree = weald.DecisionTreeRegressor(max_leaf_nodes=20, random_state=0).fit(X, y)
    assert tree.predict(design(tree, maximize="y").x) == tree.predict(X).max()
    plain = weald.GradientBoostingRegressor(n_estimators=30).fit(X, y)
    assert plain.predict(design(plain, minimize="y").x) <= plain.predict(X).min()
    with pytest.raises(ValueError, match="calibrate"):
        design(plain, 5.0)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "Give a target"),
        ({"minimize": "a", "maximize": "b"}, "not both"),
        ({"minimize": "kind"}, "is a category"),
        ({"minimize": "price"}, "no column 'price'.*outputs are 'y'"),
        ({"minimize": lambda x: x["kind"].map({"Good": 1})}, "NaN or infinite"),
        ({"minimize": lambda x: 3.0}, "a number for each row"),
        ({"target": weald.in_class("a")}, "for a classifier"),
        ({"target": 5, "max_novelty": 0}, "max_novelty must be"),
    ],
)
def test_a_mistake_is_named(booster, options, words):
    with pytest.raises(ValueError, match=words):
        design(booster, **options)


def test_a_position_that_could_be_an_outputs_is_pointed_out(booster):
    with pytest.warns(UserWarning, match="'a' for that, or 'y' for the output"):
        assert design(booster, maximize=0).x["a"][0] > 0.99


def test_a_range_is_checked_as_it_is_made():
    for make, words in [
        (lambda: weald.at_least(50, 90), "probability must be"),
        (lambda: weald.at_most(np.nan), "finite"),
        (lambda: weald.between(3, 2), "lower end"),
    ]:
        with pytest.raises(ValueError, match=words):
            make()
