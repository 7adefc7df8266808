"""Concordance against its quadratic definition."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from weald.estimators.concordance import concordance

SMALL = st.integers(0, 9).map(float)
WIDTHS = st.sampled_from([0, 0, 0, 1.5, np.inf])
ROWS = st.lists(
    st.tuples(SMALL, WIDTHS, WIDTHS, SMALL, st.sampled_from([0, 0.3, 1, 7])), min_size=1
)


def by_definition(low, high, predicted, weights):
    pairs = (high[:, None] < low) * np.outer(weights, weights)
    right = (predicted[:, None] < predicted) + (predicted[:, None] == predicted) / 2
    return (pairs * right).sum() / pairs.sum() if pairs.any() else np.nan


@given(ROWS)
def test_it_is_the_weighted_fraction_of_comparable_pairs_in_order(rows):
    value, below, above, predicted, weights = np.array(rows).T
    arguments = value - below, value + above, predicted, weights
    assert concordance(*arguments) == pytest.approx(by_definition(*arguments), nan_ok=True)


def test_many_distinct_predictions_and_huge_weights():
    rng = np.random.default_rng(0)
    low, weights = rng.exponential(size=1500), rng.lognormal(0, 2, 1500)
    arguments = low, np.where(rng.random(1500) < 0.4, low, np.inf), low + rng.normal(size=1500)
    assert concordance(*arguments, 1e200 * weights) == pytest.approx(
        by_definition(*arguments, weights), rel=1e-10
    )
    assert concordance(*arguments) == by_definition(*arguments, np.ones(1500))


def test_an_event_and_a_censoring_at_the_same_time_are_not_comparable():
    assert np.isnan(concordance(np.array([3.0, 3]), np.array([3, np.inf]), np.array([1.0, 2])))
