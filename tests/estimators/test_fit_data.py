"""`FitData` splits a censored y of any form."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import weald
from weald.estimators.wrapping.fitting import FitData

LOW, HIGH = np.array([-np.inf, 2, 3, 4, 5]), np.array([1, 2, 3, np.inf, 5])
TEXT = ["<1", "2", "3", ">4", "5"]
FORMS = {
    "intervals": weald.censored(LOW, HIGH),
    "series": weald.censored(pd.Series(LOW, list("edcba")), HIGH),
    "frame": weald.censored(LOW[:, None], HIGH[:, None]),
    "objects": np.asarray(weald.censored(LOW, HIGH)),
    "mixed list": ["<1", 2, 3.0, ">4", 5],
    "text": np.array(TEXT),
    "categories": pd.Categorical(TEXT),
    "dict": {"a": weald.censored(LOW, HIGH)},
    "polars": pl.Series(TEXT),
    "arrow": pa.array(TEXT),
}


@pytest.mark.parametrize("form", FORMS)
def test_rows_of_a_censored_y_keep_their_ends(form):
    rows = FitData.read(np.arange(5.0)[:, None], FORMS[form], [1, 0, 1, 1, 1], None, False)
    ends = np.c_[LOW, HIGH][[0, 2, 3, 4], None]
    assert_array_equal(rows.bounds, ends)
    assert_array_equal(rows.truth[:, 0], [np.nan, 3, np.nan, 5])
    assert_array_equal(rows.target.observe(rows.targets(np.array([2, 1])), 2).bounds, ends[[2, 1]])
    assert_array_equal(rows.target.read(rows.targets(np.array([3, 1])), 2), [[5], [3]])


def test_censored_rows_of_no_weight_leave_no_bounds():
    assert FitData.read(np.eye(5), TEXT, [0, 1, 1, 0, 1], None, False).bounds is None
