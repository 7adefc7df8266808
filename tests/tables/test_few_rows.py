"""The quick reader of a request's rows, against the general one."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import weald
from weald.tables.few_rows import FewRowsReader
from weald.tables.unseen import read_new_rows

TABLE = pd.DataFrame(
    {
        "size": np.arange(60) / 7,
        "colour": ["red", "green", "NA"] * 20,
        "code": pd.Categorical([7, 1, 2.5] * 20),
        "flag": [True, False] * 30,
        "name": [f"id{k}" for k in range(60)],
    }
)
SCHEMA = weald.DecisionTreeRegressor(max_depth=1).fit(TABLE, TABLE["size"]).model_.schema
USUAL = TABLE.iloc[1].to_dict()
CELLS = st.sampled_from(
    [None, np.nan, 1, 1.0, True, False, 0, 7, 2.5, np.float32(2.5), "red", "Red ", "NA", "", "2.5",
     "blue", 1e9, np.inf, 10**400, pd.NA, pd.NaT, [1], b"red", np.int64(7), 1j]
)  # fmt: skip
RECORDS = st.dictionaries(st.sampled_from([*TABLE, "other"]), CELLS, max_size=2).map(USUAL.__or__)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(RECORDS, min_size=1, max_size=2))
def test_whatever_it_reads_is_what_the_general_reader_gives_without_a_warning(records):
    if (block := FewRowsReader(SCHEMA).read(records)) is not None:
        with warnings.catch_warnings(action="error"):
            np.testing.assert_array_equal(block, read_new_rows(SCHEMA, records).block())


@pytest.mark.parametrize("changes", [{}, {"size": None}, {"colour": np.nan}, {"other": "x"}])
def test_it_reads_ordinary_records(changes):
    assert FewRowsReader(SCHEMA).read([USUAL | changes]).shape == (1, 5)
