"""Contours, Pareto fronts, and bands on effect curves."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import weald
from weald import plot
from weald.design.slices import Slice

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.dirichlet([1, 1, 1], 600), columns=list("pqr"))
Y = pd.DataFrame({"gain": 10 * X["p"], "dirt": 5 * X["p"] ** 2 + X["q"]})
Y += rng.normal(size=Y.shape) * (0.1 + X[["p"]].to_numpy() / 2)


@pytest.fixture(scope="module")
def model():
    return weald.GradientBoostingRegressor(random_state=0).fit(X, Y)


def test_the_last_part_of_a_mixture_follows_the_two_that_vary(model):
    grid = Slice.of(model.model_, [0, 1], 20, None, None)
    np.testing.assert_allclose(grid.points[grid.is_possible].sum(axis=1), 1, atol=1e-5)
    assert 0.45 < grid.is_possible.mean() < 0.65


def test_the_hatched_region_meets_the_request(model):
    target = {"gain": weald.at_least(3), "dirt": weald.at_most(4)}
    ax = plot.contour(model, None, ["p", "q"], target, ax=Figure().subplots())
    p, q = ax.collections[-1].get_paths()[0].vertices.T
    assert 0.3 < p.min() < 0.45
    assert 0.6 < p.max() < 0.89
    assert (p + q).max() < 1.02


def test_a_front_is_drawn_as_it_was_found(model):
    front = weald.pareto_front(model, maximize="gain", minimize="dirt", n=9, random_state=0)
    ax = plot.pareto(front, measured=Y, ax=Figure().subplots())
    np.testing.assert_allclose(ax.collections[-1].get_offsets(), front[["mean_gain", "mean_dirt"]])
    assert ax.get_ylabel() == "dirt, lower is better"
    with pytest.raises(ValueError, match="pareto_front returned"):
        plot.pareto(X)


def test_a_curves_band_is_the_rows_mean_interval(model):
    found = weald.partial_dependence(model, X[:20], "p", grid_resolution=4, level=0.8)
    ends = [model.predict_dist(X[:20].assign(p=x)).interval(0.8) for x in found.grid]
    np.testing.assert_allclose([found.lower, found.upper], np.mean(ends, axis=2).swapaxes(0, 1))
    legend = plot.partial_dependence(found, ax=Figure().subplots()).get_legend()
    assert legend.get_texts()[-1].get_text() == "80% interval"
