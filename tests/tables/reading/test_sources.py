import numpy as np
import pandas as pd
import pytest

from weald.tables.schema import Schema

FRAME = pd.DataFrame({
    "size": [1.5, np.nan, 3.0],
    "kind": ["a", "b", None],
    "is_new": [True, False, True],
    "day": pd.to_datetime(["2024-01-01", None, "2024-03-01"]),
})  # fmt: skip
SCHEMA, TABLE = Schema.learn(FRAME)


@pytest.mark.parametrize(
    "rows",
    [
        FRAME.to_dict("records"),
        [row[::-1] for _, row in FRAME.iterrows()],
        list(FRAME.iloc[:, ::-1].itertuples()),
    ],
    ids=["dicts", "reversed series", "named tuples"],
)
def test_rows_that_name_their_cells_are_read_by_name(rows):
    np.testing.assert_array_equal(SCHEMA.read(rows).block(slice(None)), TABLE.block(slice(None)))


@pytest.mark.parametrize(
    ("X", "words"),
    [
        (FRAME.iloc[0].to_dict(), r"Pass \[row\]"),
        (FRAME.iloc[0], r"\[X\] is one row"),
        ([FRAME.iloc[0], list(FRAME.iloc[1])], "some do not"),
        ([{"size": 1.0}, {"Size": 1.0}], "only one has 'Size', 'size'"),
        ([{"size": 1.0}], "lacks columns"),
        ([pd.Series([1, 2], ["size", "size"])], "duplicated"),
    ],
)
def test_the_remedy_for_other_rows_is_named(X, words):
    with pytest.raises(ValueError, match=words):
        SCHEMA.read(X)
