"""The interval likelihood's kernel, against SciPy's distributions and finite differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from weald.training.boosting.losses.intervals import ERROR_DISTRIBUTIONS, interval_loss
from weald.training.boosting.records import GRADIENT

PEERS = stats.norm(), stats.logistic(), stats.gumbel_l(np.euler_gamma)
each_distribution = pytest.mark.parametrize("number", range(3), ids=ERROR_DISTRIBUTIONS)


def evaluate(number, low, high, scale=1.0):
    gradients, by_scale = np.empty(1, GRADIENT), np.empty((1, 2))
    arrays = np.array([[low, high]], float), np.zeros(1), np.ones(1, np.float32)
    return interval_loss(*arrays, gradients, by_scale, scale, number), *gradients[0], *by_scale[0]


@each_distribution
@given(end=st.floats(-3, 2), width=st.sampled_from([0, 0.1, 1.5, np.inf, -np.inf]))
def test_the_loss_and_its_derivatives_are_right(number, end, width):
    peer, (low, high), scale, step = PEERS[number], sorted([end, end + width]), 1.5, 1e-3

    def loss(score=0.0, log_ratio=0.0):
        own = scale * np.exp(log_ratio)
        a, b = (low - score) / own, (high - score) / own
        return -np.log(peer.cdf(b) - peer.cdf(a) if width else peer.pdf(a) / own)

    def derivatives(before, after):
        return (after - before) / (2 * step), (after + before - 2 * loss()) / step**2

    g, h = derivatives(loss(-step), loss(step))
    h = max(h * scale**2, abs(g) * scale / 3 * (number > 0))
    slope, curvature = derivatives(loss(0, -step), loss(0, step))
    expected = loss(), g * scale**2, h, slope, abs(curvature)
    np.testing.assert_allclose(evaluate(number, low, high, scale), expected, atol=1e-4)


@each_distribution
@pytest.mark.parametrize("width", [0, 1e-9, 0.01, 1, np.inf])
@pytest.mark.parametrize("side", [-1, 1])
def test_far_in_a_tail_the_loss_keeps_rising_and_pulls_back(number, width, side):
    distances = np.array([5, 9, 24, 26, 40, 1e3, 1e8])
    found = np.array([evaluate(number, *sorted([side * x, side * (x + width)])) for x in distances])
    assert np.isfinite(found).all()
    assert (np.diff(found[:, 0]) > 0).all()
    steps = -side * found[:, 1] / found[:, 2]
    assert ((steps > 0.3) & (steps < 26)).all()


@each_distribution
def test_a_bound_that_surely_holds_costs_nothing(number):
    for ends in (-np.inf, np.inf), (-1e9, np.inf), (-np.inf, 1e9):
        np.testing.assert_allclose(evaluate(number, *ends), 0, atol=1e-12)
