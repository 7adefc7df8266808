import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import weald
from weald.design.pareto import non_dominated

X = pd.DataFrame(np.random.default_rng(0).random((500, 2)), columns=["a", "b"])
Y = pd.DataFrame({"gain": X["a"], "cost": X["a"] ** 2 + X["b"]})


@pytest.fixture(scope="module")
def model():
    return weald.SoftForestRegressor(n_estimators=3, depth=2, n_epochs=200, random_state=0).fit(
        X, Y
    )


@settings(max_examples=60, deadline=None, derandomize=True)
@given(arrays(int, st.tuples(st.integers(1, 20), st.integers(2, 4)), elements=st.integers(0, 4)))
def test_the_front_is_what_nothing_beats(costs):
    unbeaten = {tuple(x) for x in costs if not any((y <= x).all() and (y < x).any() for y in costs)}
    assert sorted(map(tuple, costs[non_dominated(costs)])) == sorted(unbeaten)


def test_it_spans_the_true_front(model):
    front = weald.pareto_front(model, maximize=["gain"], minimize=["cost"], n=12, random_state=0)
    assert len(front) == 12
    assert front["b"].max() < 0.05
    assert front["mean_gain"].is_monotonic_decreasing
    assert np.abs(np.diff([1, *front["a"], 0])).max() < 0.25


def test_a_requirement_cuts_it(model):
    goals = {"maximize": "gain", "minimize": "a", "random_state": 0}
    front = weald.pareto_front(model, require={"cost": weald.at_most(0.5)}, **goals)
    assert (front["a"] ** 2 + front["b"]).max() < 0.5
    with pytest.warns(UserWarning, match="No inputs"):
        assert weald.pareto_front(model, require={"cost": weald.at_most(1e-9)}, **goals).empty
    with pytest.raises(ValueError, match="two goals"):
        weald.pareto_front(model, maximize="gain")
