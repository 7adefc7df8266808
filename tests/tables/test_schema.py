"""Columns are matched by name and levels by value, whichever library brings them."""

import datetime as dt
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from weald.export.archive import read_archive, write_archive
from weald.tables import schema as schema_module
from weald.tables.reading.scalars import Kind
from weald.tables.schema import Schema

NAN = np.nan


def one(column):
    """Make a table of one column, in that column's library."""
    if isinstance(column, np.ndarray):
        return column[:, None]
    if isinstance(column, pd.Series | pl.Series):
        return column.to_frame("c")
    return [[cell] for cell in column] if isinstance(column, list) else pa.table({"c": column})


def dense(table):
    return table.block(slice(0, table.n_rows))


def assert_all_read_as(expected, column, reference, kind, features=None):
    """Learning from `column` and from `reference` are interchangeable."""
    schema, table = Schema.learn(one(column), features)
    other, _ = Schema.learn(one(reference), features)
    assert schema.kinds.tolist() == [kind]
    assert schema.levels == other.levels
    for read in (table, other.read(one(column)), schema.read(one(reference))):
        assert_array_equal(read.column(0), expected)


TEXT = ["é", None, "a", "é"]
NUMBERS = [3, None, 1, 3]
FLAGS = [True, None, False, True]


@pytest.mark.parametrize(
    "column",
    [
        ["é", NAN, "a", "é"],
        np.array(["é", pd.NA, np.str_("a"), "é".encode()], object),
        np.ma.masked_equal(np.array(["é", "?", "a", "é"]), "?"),
        np.array(TEXT, np.dtypes.StringDType(na_object=None)),
        *(pd.Series(TEXT, dtype=t) for t in [None, object, "string[python]", "string[pyarrow]"]),
        pd.Series(TEXT, dtype=pd.CategoricalDtype(["unused", 7, "é", "a"])),
        *(pl.Series(TEXT, dtype=t) for t in [pl.String, pl.Categorical, pl.Object]),
        pl.Series(TEXT, dtype=pl.Enum(["z", "é", "a"])),
        pa.array(TEXT, pa.string_view()),
        pa.DictionaryArray.from_arrays([2, 1, 3, 2], ["z", None, "é", "a"]),
        pa.chunked_array([pa.array(part).dictionary_encode() for part in (TEXT[:2], TEXT[2:])]),
    ],
)
def test_text(column):
    assert_all_read_as([1, NAN, 0, 1], column, TEXT, Kind.CATEGORY)


@pytest.mark.parametrize(
    "column",
    [
        [Decimal("3.0"), Decimal("NaN"), np.int8(1), 3.0],
        [3, pd.NA, 1, 3],
        np.array(NUMBERS, np.float32),
        np.ma.masked_equal([3, 9, 1, 3], 9),
        *(pd.Series(NUMBERS, dtype=t) for t in [object, "Int64", "Float32", "int8[pyarrow]"]),
        pd.Series(NUMBERS, dtype=pd.CategoricalDtype([3, 2, 1])),
        *(pl.Series(NUMBERS).cast(t) for t in [pl.UInt8, pl.Int128, pl.Decimal(9, 2), pl.Float64]),
        pa.chunked_array([NUMBERS[:2], NUMBERS[2:]]),
    ],
)
def test_numbers(column):
    assert_all_read_as([3, NAN, 1, 3], column, NUMBERS, Kind.NUMBER, features=[])
    assert_all_read_as([1, NAN, 0, 1], column, NUMBERS, Kind.CATEGORY, features=[0])


@pytest.mark.parametrize(
    "column", [FLAGS, pd.Series(FLAGS, dtype="boolean"), pl.Series(FLAGS), pa.array(FLAGS)]
)
def test_booleans(column):
    assert_all_read_as([1, NAN, 0, 1], column, FLAGS, Kind.CATEGORY)
    assert_all_read_as([1, NAN, 0, 1], column, FLAGS, Kind.NUMBER, features=[])
    assert_array_equal(Schema.learn(one(column))[0].read([[0.0], [1.0]]).column(0), [0, 1])


INSTANT = dt.datetime(2024, 3, 1, 12, 0, 0, 123_000)
TIMES = [INSTANT, None, dt.datetime(1969, 12, 31)]
ZONED = pd.Series(TIMES).dt.tz_localize("UTC").dt.tz_convert(dt.timezone(dt.timedelta(hours=9)))


@pytest.mark.parametrize(
    "column",
    [
        [INSTANT, pd.NaT, dt.date(1969, 12, 31)],
        [INSTANT.isoformat(), "NaT", np.datetime64("1969-12-31")],
        *(np.array(TIMES, f"M8[{unit}]") for unit in ["ms", "us", "ns"]),
        pd.Series(TIMES, dtype="M8[ns]"),
        pd.Series(TIMES, dtype="category"),
    ],
)
def test_datetimes(column):
    assert_all_read_as([1709294400.123, NAN, -86400], column, TIMES, Kind.DATETIME)
    assert_array_equal(Schema.learn(one(TIMES), [0])[0].read(one(column)).column(0), [1, NAN, 0])


@pytest.mark.parametrize(
    "column",
    [
        [ZONED[0].to_pydatetime(), None, "1969-12-31T00:00Z"],
        ["2024-03-01 13:00:00.123+01:00", "", "1969-12-31T02:00+02:00"],
        ZONED.astype(object),
        ZONED.astype("category"),
        pl.Series(TIMES).dt.cast_time_unit("ms").dt.replace_time_zone("UTC"),
        pa.array(ZONED),
        pa.array(ZONED).dictionary_encode(),
    ],
)
def test_zoned_times_are_instants_and_never_meet_naive_ones(column):
    assert_all_read_as([1709294400.123, NAN, -86400], column, ZONED, Kind.DATETIME)
    with pytest.raises(ValueError, match="those in training had none"):
        Schema.learn(one(TIMES))[0].read(one(column))
    with pytest.raises(ValueError, match="have no zone, but those in training were in"):
        Schema.learn(one(column))[0].read(one(TIMES))


@pytest.mark.parametrize("wrap", [list, pd.Series, pl.Series, pa.array])
def test_dates_and_durations(wrap):
    dates, spans = [dt.date(1970, 1, 3), None], [dt.timedelta(seconds=-1.5), None]
    assert_all_read_as([172800, NAN], wrap(dates), np.array(dates, "M8[s]"), Kind.DATETIME)
    assert_all_read_as([-1.5, NAN], wrap(spans), np.array(spans, "m8[ns]"), Kind.DURATION)


@settings(derandomize=True, deadline=None)
@given(st.integers(-(9 * 10**12), 9 * 10**12))
def test_the_time_unit_never_changes_a_bit(milliseconds):
    instant = np.array([[milliseconds]], "M8[ms]")
    schema, table = Schema.learn(instant)
    for other in (instant.astype("M8[us]"), instant.astype("M8[ns]"), instant.astype(object)):
        assert schema.read(other).column(0) == table.column(0)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(
    *[st.lists(st.none() | st.text("abé,", min_size=1, max_size=2), min_size=1, max_size=12)] * 2
)
@pytest.mark.parametrize("wrap", [list, pd.Series, pl.Series, pa.array])
def test_codes_match_a_plain_loop(wrap, training, later):
    levels = sorted(set(training) - {None})
    schema, _ = Schema.learn(one(wrap(training)), [0])
    expected = [NAN if x is None or not levels else [*levels, x].index(x) for x in later]
    assert schema.levels == {0: tuple(levels)}
    assert_array_equal(schema.read(one(wrap(later))).column(0), expected)


@pytest.mark.parametrize("wrap", [list, lambda x: pd.Series(x, dtype="Int64"), pl.Series])
def test_large_identifiers_stay_apart(wrap):
    schema, _ = Schema.learn(one(wrap([2**60, 2**60 + 1, None])), [0])
    assert schema.levels[0] == (2**60, 2**60 + 1)


def test_intervals_are_levels_in_their_order():
    schema, _ = Schema.learn(pd.DataFrame({"a": pd.cut([50, 1, 5], [0, 2, 10, 99])}))
    assert schema.levels == {0: ("(0, 2]", "(10, 99]", "(2, 10]")}
    assert schema.ranks([True])[0].tolist() == [0, 2, 1]


@pytest.fixture
def frame():
    when = pd.to_datetime(["2024-01-01", None, "2024-01-03"])
    return pd.DataFrame(
        {"size": [1.5, NAN, 3], 'a,"<$é': list("xyx"), "ok": [True, False, True], "when": when}
    )


def test_every_library_and_order_reads_the_same(frame):
    schema, table = Schema.learn(frame)
    assert schema.names == tuple(frame.columns)
    assert schema.n_levels.tolist() == [0, 2, 2, 0]
    assert schema.is_categorical.tolist() == [False, True, True, False]
    assert not schema.all_numeric
    shuffled = frame.iloc[:, ::-1].assign(extra=[[1], [2], []])
    arrow = pa.table(shuffled)
    positional = frame.to_numpy()
    for X in (shuffled, pl.from_pandas(shuffled), arrow, arrow.to_batches()[0], positional):
        assert_array_equal(dense(schema.read(X)), dense(table))
        assert dense(schema.read(X[:0])).shape == (0, 4)
    assert_array_equal(dense(schema.read(pd.DataFrame(positional))), dense(table))


def test_absent_and_duplicated_columns(frame):
    schema, _ = Schema.learn(frame)
    with pytest.raises(ValueError, match=r"lacks columns.*'ok'"):
        schema.read(frame.rename(columns={"ok": "fine"}))
    with pytest.raises(ValueError, match="X has 3 features, but weald is expecting 4 features"):
        schema.read(frame.to_numpy()[:, :3])
    for twice in (frame[["ok", "ok"]], pa.table([[1], [2]], names=["ok", "ok"])):
        for call in (schema.read, Schema.learn):
            with pytest.raises(ValueError, match="'ok'"):
                call(twice)


@pytest.mark.parametrize(
    "names", [[0, 1], [1, 0], [("a", 1), ("a", 2)], [0.5, NAN], pd.date_range("2024", periods=2)]
)
def test_names_need_not_be_text(names, tmp_path):
    X = pd.DataFrame([[10, 20]], columns=pd.Index(names))
    write_archive(Schema.learn(X)[0].to_state(), tmp_path / "s")
    schema = Schema.from_state(read_archive(tmp_path / "s"))
    assert_array_equal(dense(schema.read(X.iloc[:, ::-1])), [[10, 20]])
    assert schema.position(names[1]) == 1


def test_position_and_label(frame):
    schema, unnamed = Schema.learn(frame)[0], Schema.learn([[1, 2]])[0]
    assert [schema.position("ok"), schema.position(np.int64(3))] == [2, 3]
    assert [schema.label(0), unnamed.label(1), unnamed.names] == ["size", "x1", None]
    for owner, column, message in [
        (schema, "sise", "Did you mean 'size'"),
        (schema, -1, "positions are 0 to 3"),
        (unnamed, "a", "no names"),
    ]:
        with pytest.raises(ValueError, match=message):
            owner.position(column)


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        (None, [1, 2, 3]),
        ("from_dtype", [1, 2, 3]),
        ([], [1]),
        (["n"], [0, 1]),
        (np.array([3, 0]), [0, 1, 3]),
        (np.array([False, False, True, False]), [1, 2]),
    ],
)
def test_categorical_features(features, expected):
    X = pd.DataFrame({"n": [5], "text": ["a"], "flag": [True], "code": pd.Categorical([7])})
    assert list(Schema.learn(X, features)[0].levels) == expected


@pytest.mark.parametrize("features", ["size", 1, ["nope"], [9], [True], [0.5]])
def test_bad_categorical_features(frame, features):
    with pytest.raises(ValueError, match="categorical_features"):
        Schema.learn(frame, features)


def test_string_arrays_mix_numbers_and_text():
    X = np.array([[1.5, "a", "07"], ["", "b", "7"]])
    schema, table = Schema.learn(X, [2])
    assert schema.levels == {1: ("a", "b"), 2: ("07", "7")}
    assert_array_equal(dense(table), [[1.5, 0, 0], [NAN, 1, 1]])
    assert_array_equal(dense(schema.read(X)), dense(table))


def test_rows_that_do_not_count_leave_no_trace():
    X = [[1, "b"], [1e30, "a"], [0.5, "z"], [2, "c"]]
    schema, table = Schema.learn(X, rows=np.array([0, 3]))
    np.testing.assert_equal(schema.to_state(), Schema.learn([X[0], X[3]])[0].to_state())
    assert_array_equal(table.column(1), [0, 2, 2, 1])


EMPTY = [[None], np.array([NAN]), pd.Series([pd.NaT]), pl.Series([None]), pa.nulls(1, pa.string())]


@pytest.mark.parametrize("empty", EMPTY)
@pytest.mark.parametrize("value", [1.5, "a", INSTANT])
def test_an_empty_column_goes_with_any_other(empty, value):
    assert_array_equal(Schema.learn([[value]])[0].read(one(empty)).column(0), [NAN])
    assert Schema.learn(one(empty))[0].read([[value]]).n_rows == 1


@pytest.mark.parametrize(
    ("training", "later", "message"),
    [
        (pd.Series([1.5]), ["1", "ten"], "'ten', which is not a number"),
        (pd.Series([1.5]), ["1,500"], "'1,500', which may have decimals or thousands"),
        (pd.Series([1.5]), [1, INSTANT], "datetimes, where numbers belong"),
        (pd.Series(["a"]), np.array([1]), "holds 1, but .* such as 'a'"),
        (pd.Series([1], dtype="category"), ["a"], "holds 'a', but .* such as 1"),
        (pd.Series([True]), ["maybe"], "another type"),
        (pd.Series([INSTANT]), np.array([1.7e9]), "numbers, such as 1700000000.0, where datetimes"),
        (pd.Series([INSTANT]), ["1700000000"], "'1700000000', which is not a datetime"),
        (pd.Series([INSTANT]), ["01/02/2024"], "'01/02/2024', which may be %d/%m/%Y or %m/%d/%Y"),
        (pd.Series(["13/01/2024"]), ["01/13/2024"], "not a datetime like %d/%m/%Y"),
        (pd.Series([INSTANT]), ["2024-01-01", "2024-01-01T00:00Z"], "has no UTC offset"),
        (pd.Series([dt.timedelta(1)]), ["90"], "'90', which is not a duration"),
    ],
)
def test_another_type_is_never_misread(training, later, message):
    schema, _ = Schema.learn(one(training))
    with pytest.raises(ValueError, match=f"column 'c'.*{message}"):
        schema.read(one(later))


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (np.ones(3), ValueError, "Reshape your data"),
        (pd.Series([1]), ValueError, "Reshape your data"),
        (np.ones((2, 2, 2)), ValueError, "Expected a 2D"),
        (np.ones((0, 3)), ValueError, r"0 sample\(s\)"),
        (np.ones((9, 0)), ValueError, r"0 feature\(s\) \(shape=\(9, 0\)\) while a minimum of 1"),
        ([[1j]], ValueError, "Complex data not supported"),
        (pd.DataFrame([1j]), ValueError, "Complex data not supported"),
        (np.array([[{}], [1.0]]), TypeError, "argument must be .* string.* number.*'dict'"),
        ([[object()]], TypeError, "not 'object'"),
        (pl.DataFrame({"c": [[1]]}), TypeError, "column 'c'.*'list'"),
        ([[10**400]], ValueError, "column 'x0'.*too large"),
        (pl.LazyFrame({"c": [1]}), TypeError, "collected"),
    ],
)
def test_bad_tables(X, error, message):
    with pytest.raises(error, match=message):
        Schema.learn(X)


def test_too_many_levels(monkeypatch):
    monkeypatch.setattr(schema_module, "MAX_LEVELS", 2)
    with pytest.raises(ValueError, match=r"'x0'.* 3 levels and the limit is 2; drop it"):
        Schema.learn(one(list("abc")))


def test_state_survives_a_file(frame, tmp_path):
    frame["size"] = pd.Categorical([np.inf, 0.1, 2])
    schema, table = Schema.learn(frame)
    write_archive(schema.to_state(), tmp_path / "s")
    loaded = Schema.from_state(read_archive(tmp_path / "s"))
    assert repr(loaded) == repr(schema)
    assert_array_equal(dense(loaded.read(frame)), dense(table))


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("kinds", np.full(4, 9, np.uint8), "kinds"),
        ("kinds", np.zeros(4), "dtype"),
        ("low", np.zeros(3), "shape"),
        ("is_integer", None, "missing"),
        ("names", ["a"], "4 names"),
        ("names", ["a"] * 4, "duplicated"),
        ("levels", [["x"]], "levels"),
        ("levels", [["x", "x"], []], "levels"),
        ("levels", [[[]], []], "levels"),
    ],
)
def test_damaged_state(frame, key, value, message):
    with pytest.raises(ValueError, match=message):
        Schema.from_state(Schema.learn(frame)[0].to_state() | {key: value})


def test_arrays_need_no_frame_library():
    code = """
import sys, sklearn.base
before = set(sys.modules)
from weald.tables import schema, weights
from weald.tables.targets import target
from weald.tables.holdout import random_splits as splitting
schema.Schema.learn([[1, "a"]]), target.Target.learn(["a"], 1, True)
print({"pandas", "polars", "pyarrow"} & set(sys.modules) - before)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
