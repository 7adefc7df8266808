"""Stated probabilities, judged by the function that the rows were simulated from."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import weald

NOISE = 0.15


def truth(X):
    return pd.DataFrame({"y": np.minimum(2 * X["a"], 1) + X["b"] * X["c"], "z": X["a"] + X["d"]})


def fit(n_rows, seed, cls=weald.GradientBoostingRegressor):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.random((n_rows, 4)), columns=list("abcd"))
    return cls(random_state=seed).fit(X, truth(X) + rng.normal(0, NOISE, (n_rows, 2)))


def cheapest(model, target):
    cost = dict.fromkeys("abc", 1)
    return weald.inverse_design(model, target, minimize=cost, n_starts=8, random_state=0)


def test_the_cheapest_design_truly_passes():
    found = [cheapest(fit(200, seed), {"y": weald.at_least(0.8)}) for seed in range(4)]
    X = pd.concat([x.x for x in found])
    assert all(x.feasible for x in found)
    assert norm.sf(0.8, truth(X)["y"], NOISE).mean() > 0.87
    assert (X[list("abc")].sum(axis=1) < 1.7).all()  # The true least is 0.5, and the most 3.


def test_several_ranges_have_one_joint_probability():
    found = cheapest(fit(400, 0), {"y": weald.at_least(0.7), "z": weald.at_most(1.1)})
    best = found.candidates.iloc[0]
    assert found.feasible
    assert 0.9 <= best["probability"] <= min(best["probability_y"], best["probability_z"])
    assert best["probability"] == pytest.approx(best["probability_y"] * best["probability_z"], 0.02)
    assert norm.cdf((truth(found.x) - [0.7, 1.1]) * [1, -1] / NOISE).prod() > 0.87


def test_a_request_that_the_data_cannot_support_names_an_experiment():
    with pytest.warns(UserWarning, match="cannot support.*help most is a = "):
        found = cheapest(fit(25, 0), {"y": weald.at_least(1.7)})
    assert not found.feasible
    assert truth(found.next_experiment)["y"][0] > 1
    assert "would help most" in repr(found)
