from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import weald
from weald.design.allowance import Allowance
from weald.design.goals import read_goal
from weald.distributions.warp import Warp

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.random((300, 2)), columns=["heat", "years"])
Y = pd.DataFrame(
    {
        "yield": (130 * X["heat"] + 8 * rng.normal(size=300)).clip(0, 100),
        "faults": rng.poisson(8 * X["heat"] ** 3),
    }
)
pytestmark = pytest.mark.filterwarnings("ignore:The best inputs are unlike")


def forest(y, **options):
    return weald.RandomForestRegressor(10, min_samples_leaf=8, random_state=0, **options).fit(X, y)


@pytest.fixture(scope="module")
def model():
    return forest(Y)


def design(model, target=None, **options):
    return weald.inverse_design(model, target, n_starts=4, random_state=0, **options)


@pytest.mark.parametrize(
    "target",
    [
        {"yield": 118},
        {"yield": weald.at_least(100.5)},
        {"faults": 2.5},
        {"faults": weald.at_most(-1)},
        {"faults": weald.between(2.2, 2.8)},
    ],
)
def test_an_impossible_goal_is_refused(model, target):
    with pytest.raises(ValueError, match=r"cannot be .*: it is a .*number .*inferred"):
        design(model, target)


@pytest.mark.parametrize(
    ("name", "wanted", "values"),
    [
        ("yield", weald.at_least(100, 0.5), [100]),
        ("faults", weald.at_most(0), [0]),
        ("faults", weald.at_least(3, 0.5), range(3, 60)),
        ("faults", weald.between(1, 2, 0.3), [1, 2]),
    ],
)
def test_a_range_includes_its_ends(model, name, wanted, values, monkeypatch):
    monkeypatch.setattr(Allowance, "shifts", lambda self, deviations, *rest: 0 * deviations)
    found = design(model, {name: wanted})
    dist = model.predict_dist(found.x).marginal(name)
    assert found.feasible
    assert_allclose(found.candidates["probability"][0], sum(np.exp(dist.logpdf(x)) for x in values))


def test_with_a_cost_a_value_at_an_atom_need_only_be_the_median(model):
    found = design(model, {"faults": 0}, maximize="heat")
    assert found.feasible
    assert 0.4 <= model.predict_dist(found.x).marginal("faults").cdf(0) < 0.9


def test_a_value_beside_a_dominant_atom_is_out_of_reach():
    shares = forest(Y["yield"] / 1e4, support=(0, 0.01))
    rare = shares.predict_dist(X[:1].assign(heat=0.98, years=0.5)).quantile(0.01)[0]
    with pytest.warns(UserWarning, match="out of reach"):
        assert not design(shares, rare, fixed={"heat": 0.98, "years": 0.5}).feasible


def test_the_gradient_serves_only_where_it_is_the_likelihood():
    y = pd.DataFrame({"amount": 3 + X["heat"] + rng.random(300), "faults": Y["faults"] + 9})
    soft = weald.SoftTreeRegressor(depth=2, n_epochs=5, calibration=None).fit(X, y).model_
    goal, points = read_goal(soft, {"amount": 4}, 1), X.to_numpy()
    assert goal.has_gradient
    assert_allclose(goal.score(points)[0], goal.evaluate(points).log_likelihood)
    assert not any(read_goal(soft, x, 1).has_gradient for x in ({"amount": 0}, {"faults": 10}))
    warped = replace(soft.noise, warp=Warp.logarithm(np.ones(2), np.ones(2)))
    assert not read_goal(replace(soft, noise=warped), {"amount": 4}, 1).has_gradient


def test_suggest_expects_nothing_beyond_a_bound(model):
    batch = weald.suggest(model, maximize="yield", best=97, candidates=X)
    assert (batch["mean"] <= 100).all()
    assert 2.5 < batch["expected_improvement"].sum() <= 3 + 1e-9


@pytest.mark.parametrize(("way", "heat"), [({"maximize": "yield"}, 1), ({"minimize": "faults"}, 0)])
def test_at_the_bound_suggest_picks_what_is_likeliest_to_reach_it(model, way, heat):
    with pytest.warns(UserWarning, match="has reached its bound"):
        batch = weald.suggest(model, n=3, candidates=X, **way)
    assert (batch["expected_improvement"] == 0).all()
    assert (batch["heat"] - heat).abs().max() < 0.4


def test_a_sheet_may_have_gaps_and_censored_results(model):
    sheet = X[:6].assign(faults=["<90", ">50", None, "", "3", None])
    batch = weald.suggest(model, maximize="faults", n=3, candidates=sheet)
    assert sorted(batch.index) == [2, 3, 5]
    assert (batch["expected_improvement"] < 1e-6).all()  # None is likely to beat 50.


def test_an_exposure_is_an_input_like_any_other():
    model = weald.GradientBoostingRegressor(loss="poisson", exposure="years", random_state=0)
    model.fit(X, np.random.default_rng(1).poisson(9 * X["heat"] * X["years"]))
    assert design(model, maximize="y").x["years"][0] > 0.95
    plans = X[:5].assign(heat=0.9, years=[0.1, np.nan, 0.9, 0.5, 0.2])
    with pytest.warns(UserWarning, match="Passed over 1"):
        assert weald.suggest(model, maximize="y", best=5, n=1, candidates=plans).index == [2]
