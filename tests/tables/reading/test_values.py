"""Text is read by its column's kind, in training and afterwards."""

import datetime as dt
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import weald
from weald.tables.frames import as_frame
from weald.tables.reading.scalars import Kind
from weald.tables.schema import Schema

NAN, DAY = np.nan, 86_400
pytestmark = pytest.mark.filterwarnings("error")


def table(cells):
    return (
        pa.table({"c": cells})
        if isinstance(cells, pa.Array)
        else (
            cells.to_frame("c") if hasattr(cells, "to_frame") else [{"c": cell} for cell in cells]
        )
    )


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["1970-01-02", "1970/01/03", "4 Jan 1970", "", "NA"], "DATETIME", [1, 2, 3, NAN, NAN]),
        (["02/01/1970", "14/01/1970 12:00"], "DATETIME", [1, 13.5]),
        (["Fri Jan  2 06:00:00 1970", "03JAN1970:12:00:00"], "DATETIME", [1.25, 2.5]),
        (["Fri Jan 02 07:00:00 +0100 1970", "02/Jan/1970:05:00:00 -0700"], "DATETIME", [1.25, 1.5]),
        (
            ["1970-01-02 1:00 AM EST", "1970-01-02T13:00+01:00[Europe/Rome]"],
            "DATETIME",
            [1.25, 1.5],
        ),
        (["1970-01-02T06", "31-Jan-70"], "DATETIME", [1.25, 30]),
        (["1970-01", "1970-02"], "DATETIME", [0, 31]),
        (pd.Series(["1970-01-02", None], dtype="category"), "DATETIME", [1, NAN]),
        (pd.Series(pd.PeriodIndex(["1970-02", None], freq="M")), "DATETIME", [31, NAN]),
        (pd.Series([pd.Period("1970-01-06", "W")]).astype(str), "DATETIME", [4]),
        (pa.array(pd.PeriodIndex(["1970-02", None], freq="M").array), "DATETIME", [31, NAN]),
        (["06:00", "6:00 pm"], "DURATION", [0.25, 0.75]),
        ([dt.time(6), None], "DURATION", [0.25, NAN]),
        (pl.Series([dt.time(6), None]), "DURATION", [0.25, NAN]),
        (pa.array([dt.time(6), None], pa.time32("s")), "DURATION", [0.25, NAN]),
        (["1 days", "P2DT12H", "NaT"], "DURATION", [1, 2.5, NAN]),
        ([2, "n/a", 1.5, "12 "], "NUMBER", [2, NAN, 1.5, 12]),
        (["29.85", " ", "1,234.5"], "NUMBER", [29.85, NAN, 1234.5]),
        (["1.234,5", "2"], "NUMBER", [1234.5, 2]),
        (["$1,200.50", " $-  "], "NUMBER", [1200.5, 0]),
        (["12%", "1e1%"], "NUMBER", [0.12, 0.1]),
        (["130", "?", "95"], "NUMBER", [130, NAN, 95]),
    ],
)
def test_what_means_a_time_or_a_number_is_one(cells, kind, values):
    schema, learnt = Schema.learn(table(cells))
    assert schema.kinds.tolist() == [Kind[kind]]
    for found in learnt, schema.read(table(cells)):
        assert_array_equal(found.column(0) / (1 if kind == "NUMBER" else DAY), values)
    assert Schema.learn(table(cells), ["c"])[0].is_categorical.all()


@pytest.mark.parametrize(
    "cells",
    [
        ["02134", "94110"],
        ["94110", "10001", "N/A"],
        ["7", "1200", "nan"],
        ["1.1", "1.10", "1.2"],
        ["0.5", "1.0", "control"],
        ["1", "2", "3+"],
        ["1:10", "1:20"],
        ["36 months", "60 months"],
        ["May", "June"],
        ["2010-11", "2011-12", "2012-13"],
        ["008.45", "250.01"],
        pd.Series(["10-10-10", "20-10-10", "12-12-12"], dtype="category"),
        pd.Series(["2024-01-02", "2024-02-01", "baseline"], dtype="category"),
        pd.Series(["1d", "2h"], dtype="category"),
        pd.Series(["0.5", "1.5"], dtype="category"),
    ],
)
def test_codes_and_names_stay_levels(cells):
    assert Schema.learn(table(cells))[0].levels == {0: tuple(sorted(cells))}


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "03/04/2024"], "'01/02/2024', which may be"),
        (["2024-01-02", "2024-01-03", "soon"], "'soon', which is not a datetime"),
        (["31/01/55", "15/02/88"], "'31/01/55', which may be in 1955 or 2055"),
        (["31-Jan-61"], "may be in 1961 or 2061"),
        (["2024-01-02 10:00 IST"], "IST, that may be any of several"),
        (["2024-01-02T10:00Z", "2024-01-03T10:00"], "has no UTC offset"),
        ([*np.arange(12) / 2, "n.d."], "'n.d.', which is not a number"),
        ([*map(str, np.arange(12) / 4), "<0.1"], "'<0.1', which is not a number"),
        (["1,234", "12,500"], "may have decimals or thousands"),
    ],
)
def test_what_is_unclear_is_named(cells, message):
    with pytest.raises(ValueError, match=f"column 'c'.*{message}.*categorical_features"):
        Schema.learn(table(cells))


def test_a_few_numbers_and_a_word_are_levels_with_a_warning():
    with pytest.warns(UserWarning, match="'c' mixes numbers with text, such as '3.'"):
        assert Schema.learn(table([1, 2, "3+"]))[0].levels == {0: (1, 2, "3+")}


def test_a_table_that_is_all_text_is_read_as_a_file_is():
    rows = [{"x": "1,5", "n": "10", "big": "1.234", "zip": "02134"}]
    schema, found = Schema.learn(rows)
    assert found.block(slice(None)).tolist() == [[1.5, 10, 1234, 0]]
    assert schema.levels == {3: ("02134",)}


def test_what_training_settled_serves_later_rows():
    schema, _ = Schema.learn([{"day": "14/01/1970", "x": "1.234,5"}])
    schema = Schema.from_state(schema.to_state())
    found = schema.read([{"day": "02/01/1970", "x": "1.234"}, {"day": "1970-01-03", "x": 1.5}])
    assert found.block(slice(None)).tolist() == [[DAY, 1234], [2 * DAY, 1.5]]


def test_times_come_back_in_their_zone():
    X = pd.DataFrame({"t": pd.date_range("2024-03-30", periods=3, tz="Europe/Berlin", unit="us")})
    schema, found = Schema.learn(X)
    pd.testing.assert_frame_equal(as_frame(schema, found.block(slice(None)), schema.is_integer), X)
    assert "+01:00" in weald.export_text(weald.DecisionTreeRegressor().fit(X, [0, 1, 1]))


def test_records_from_json_get_the_predictions_of_typed_rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "day": pd.date_range("2024-01-01", periods=60),
            "n": np.where(rng.random(60) < 0.2, NAN, rng.integers(20, size=60)),
            "flag": rng.random(60) < 0.5,
            "wait": pd.to_timedelta(rng.integers(9, size=60), "h"),
            "code": pd.Categorical(rng.integers(3, size=60)),
        }
    )
    model = weald.DecisionTreeRegressor().fit(X, rng.normal(size=60))
    records = X.to_dict("records")
    as_text = [{name: str(cell).lower() for name, cell in row.items()} for row in records]
    as_json = json.loads(X.to_json(orient="records", date_format="iso"))
    for rows in as_text, as_json:
        assert_array_equal(model.predict(rows), model.predict(X))
