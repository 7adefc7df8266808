import numpy as np
import pytest
from families import FAMILIES, numbers, over, reloaded
from hypothesis import given
from hypothesis import strategies as st

import weald
from weald.tables.inliers import inlier_range

RNG = np.random.default_rng(0)
SPREAD = np.linspace(100, 500, 200)


@pytest.mark.parametrize(
    ("usual", "outliers"),
    [
        (SPREAD, [1e9]),
        (SPREAD, [-9999] * 40),
        (SPREAD, [-9999, -9999, 1e5, 1e9, 1e308]),
        (SPREAD[::30], [1e9]),
        (np.arange(500) % 5, [99]),
        (np.r_[np.zeros(490), 1:11], [1e9]),
        (np.r_[np.zeros(490), np.ones(10)], [-9999]),
        (np.full(100, 25.0), [-9999]),
        (np.repeat([0.001, 0.1, 1, 10, 1000], 3), []),
        (np.repeat([0, 5000], [95, 5]), []),
        (np.r_[np.zeros(99), 1], []),
        (np.r_[RNG.normal(0, 1, 180), RNG.normal(1000, 1, 20)], []),
        (RNG.lognormal(0, 2, 1000), []),
        ([3.0], []),
    ],
)
def test_only_outliers_are_left_out(usual, outliers):
    assert inlier_range(np.sort(np.r_[usual, outliers].astype(float))) == (min(usual), max(usual))


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=60))
def test_most_values_are_inliers(values):
    values = np.sort(values)
    low, high = inlier_range(values)
    assert {low, high} <= set(values)
    assert np.count_nonzero((values < low) | (values > high)) <= 0.3 * len(values)


def spoilt(n_rows, outliers):
    X, y = numbers(n_rows)
    X[: len(outliers), 0] = outliers
    return X, y


_WIDENING = "AutoRegressor", "GradientBoostingRegressor", "SoftForestRegressor"


@pytest.mark.filterwarnings("ignore::weald.UnseenValueWarning")
@over([family for family in FAMILIES if family.name in _WIDENING])
@pytest.mark.parametrize(("n_rows", "outliers"), [(60, [1e9]), (200, [1e9] + [-9999] * 12)])
def test_intervals_and_novelty_grow_on_the_side_of_an_outlier(family, n_rows, outliers, tmp_path):
    model = reloaded(family.holding_out().fit(*spoilt(n_rows, outliers)), tmp_path)
    rows = np.outer([0, -30, 30], [1, 0, 0, 0])
    usual, *far = model.predict(rows, return_std=True)[1]
    assert min(far) > 10 * usual
    usual, *far = weald.novelty(model, rows)
    assert usual < 2 < 10 < min(far)


def test_a_sentinel_that_training_often_had_is_not_off_the_data():
    X, y = spoilt(300, [-9999] * 30)
    model = weald.GradientBoostingRegressor(random_state=0).fit(X, y)
    assert np.median(weald.novelty(model, X[:30])) < 2
    assert np.median(model.predict(X[:30], return_std=True)[1]) < 2 * y.std()


@pytest.mark.filterwarnings("ignore:The best inputs are unlike")
def test_design_stays_within_the_inliers_unless_told_otherwise():
    X, y = spoilt(200, [1e9])
    model = weald.GradientBoostingRegressor(n_estimators=10).fit(X, y)
    options = {"maximize": "x0", "n_starts": 2, "random_state": 0}
    assert np.ravel(weald.inverse_design(model, **options).x)[0] == pytest.approx(
        X[1:, 0].max(), 1e-3
    )
    found = weald.inverse_design(model, bounds={0: (None, 50)}, max_novelty=np.inf, **options)
    assert np.ravel(found.x)[0] == pytest.approx(50)
