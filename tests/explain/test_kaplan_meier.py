"""Survival curves with no model, against SciPy's and against known distributions."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from weald.explain.kaplan_meier import kaplan_meier


@given(st.lists(st.tuples(st.integers(0, 8), st.booleans()), min_size=1))
def test_right_censored_values_match_scipy(rows):
    times, survived = np.array(rows, float).T
    at = np.arange(-1, times.max() + 0.1, 0.5)
    curve = stats.ecdf(stats.CensoredData.right_censored(times, survived > 0)).sf
    found = kaplan_meier(times, np.where(survived, np.inf, times), at)
    assert_allclose(found, curve.evaluate(at), atol=1e-12)


def test_left_censored_values_mirror_right_censored_ones():
    rng = np.random.default_rng(0)
    values, limits, at = rng.normal(size=300), rng.normal(-1, 1, 300), np.linspace(-1, 2, 20)
    low, high = np.where(values < limits, -np.inf, values), np.maximum(values, limits)
    assert_allclose(kaplan_meier(low, high, at), 1 - kaplan_meier(-high, -low, -at), atol=1e-5)


def test_ranges_recover_the_distribution():
    rng = np.random.default_rng(0)
    shifts, at = rng.integers(0, 4, 4000) / 4, np.arange(-1.5, 2, 0.25)
    low = np.floor(rng.normal(size=4000) - shifts) + shifts
    assert_allclose(kaplan_meier(low, low + 1, at), stats.norm.sf(at), atol=0.035)


def test_it_is_unknown_below_a_detection_limit_and_after_the_last_survivor():
    low, high = np.array([-np.inf, 2, 3, 4]), np.array([1, 2, 3, np.inf])
    found = kaplan_meier(low, high, np.array([0.5, 1, 2.5, 4, 4.5]))
    assert_allclose(found, [np.nan, 0.75, 0.5, 0.25, np.nan])
