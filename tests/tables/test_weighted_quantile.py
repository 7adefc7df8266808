import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from weald.tables.weighted_quantile import weighted_quantile


@given(st.integers(0, 2**32), st.integers(1, 40), st.floats(0, 1), st.booleans())
def test_it_is_numpys_inverted_cdf(seed, n, level, are_equal):
    rng = np.random.default_rng(seed)
    values, weights = rng.normal(size=(3, n)).round(1), rng.integers(1, 2 if are_equal else 9, n)
    expected = np.quantile(values, level, axis=1, weights=weights, method="inverted_cdf")
    np.testing.assert_array_equal(weighted_quantile(values, weights, level), expected)


def test_each_row_can_have_its_own_level():
    values = np.tile(np.arange(10.0), (3, 1))
    assert weighted_quantile(values, np.ones(10), [-0.1, 0.5, 1.1]).tolist() == [0, 4, 9]
