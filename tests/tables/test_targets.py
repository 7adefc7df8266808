"""Targets come back as they went in, and bad ones are refused with the cause."""

import datetime as dt
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.exceptions import DataConversionWarning

from weald.export.archive import read_archive, write_archive
from weald.tables.targets.target import Target

DAYS = [dt.date(2024, 1, day) for day in (9, 2, 9)]


@pytest.mark.parametrize(
    "y",
    [
        list("bab"),
        [True, False, True],
        [2.0, -1.0, 2.0],
        DAYS,
        [dt.time(9), dt.time(2), dt.time(9)],
        [dt.timedelta(10), dt.timedelta(9), dt.timedelta(10)],
        [Decimal(9), Decimal(2), Decimal(9)],
        *(np.array([9, 2, 9], dtype) for dtype in ["u1", "i8", "f4", "O", "S1", "M8[ns]", "m8[s]"]),
        np.array([b"b", b"a", b"b"], object),
        np.array(["a", 1, "a"], object),
        pd.Series(list("bab")),
        pd.Series([2**60 + 1, 2**60, 2**60 + 1], dtype="Int64"),
        pd.Series([True, False, True], dtype="boolean"),
        pd.Categorical([9, 2, 9], categories=[9, 5, 2]),
        pd.Series(pd.to_datetime(DAYS, utc=True)),
        pd.cut([15, 5, 15], [2, 10, 20]),
        pl.Series(list("bab"), dtype=pl.Categorical),
        pl.Series(DAYS),
        pa.array([9, 2, 9], pa.int16()),
    ],
)
def test_classes_keep_their_values_and_dtype(y, tmp_path):
    target, (codes, _) = Target.learn(y, 3, classify=True)
    assert (codes.tolist(), codes.dtype) == ([1, 0, 1], np.int8)
    write_archive(target.to_state(), tmp_path / "t")
    for copy in (target, Target.from_state(read_archive(tmp_path / "t"))):
        assert_array_equal(copy.classes[codes], np.asarray(y), strict=True)
        assert_array_equal(copy.read(y, 3), codes, strict=True)


@pytest.mark.parametrize(("n_classes", "dtype"), [(1, np.int8), (128, np.int8), (129, np.int16)])
def test_long_targets_match_numpy(n_classes, dtype):
    y = np.sort(np.random.default_rng(0).integers(n_classes, size=150_000) * 3)[::-1]
    target, (codes, _) = Target.learn(y, len(y), classify=True)
    classes, expected = np.unique(y, return_inverse=True)
    assert_array_equal(target.classes, classes)
    assert_array_equal(codes, expected.astype(dtype), strict=True)


def test_classes_come_from_the_rows_that_count():
    target, (codes, _) = Target.learn(list("acbc"), 4, classify=True, rows=np.array([1, 2]))
    assert (target.classes.tolist(), codes.tolist()) == (["b", "c"], [-1, 1, 0, 1])
    with pytest.raises(ValueError, match=r"never saw: 'a'.*'b', 'c'"):
        target.read(list("ab"), 2)


def test_a_column_vector_of_classes_warns():
    with pytest.warns(DataConversionWarning, match="^A column-vector y was passed when a 1d"):
        target, (codes, _) = Target.learn(pd.DataFrame({"kind": [1, 0]}), 2, classify=True)
    assert (target.names, codes.tolist()) == (("kind",), [1, 0])


@pytest.mark.parametrize(
    ("y", "names"),
    [
        ([True, False], None),
        (np.array([[1.0], [0]]), None),
        ([Decimal(1), 0], None),
        (pd.Series([1, 0], dtype="Int8", name="t"), ("t",)),
        (pl.Series([1, 0]), None),
        (pa.table({"t": [1, 0]}), ("t",)),
    ],
)
def test_regression_targets(y, names):
    target, (values, _) = Target.learn(y, 2, classify=False)
    assert (target.names, target.n_outputs, target.classes) == (names, 1, None)
    assert_array_equal(values, np.array([[1.0], [0]]), strict=True)
    assert not np.shares_memory(values, np.asarray(y))


def test_outputs_are_matched_by_name():
    y = pd.DataFrame({"a": [1], "b": [2]})
    target = Target.from_state(Target.learn(y, 1, classify=False)[0].to_state())
    assert target.read(y[["b", "a"]], 1).tolist() == target.read([[1, 2]], 1).tolist() == [[1, 2]]
    with pytest.raises(ValueError, match="1 outputs, but the model was fitted on 2"):
        target.read(y["a"], 1)


@pytest.mark.parametrize("classify", [False, True])
@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y to be passed, but the target y is None"),
        ([1, np.nan, np.inf], "in 2 of 3 rows; the first is row 1"),
        ([1, None, -np.inf], "in 2 of 3 rows; the first is row 1"),
        (pd.Series([1, 2, None], dtype="Int64"), "in 1 of 3 rows; the first is row 2"),
        (pl.Series([None, 1, 2]), "in 1 of 3 rows; the first is row 0"),
        ([1, 2], "X has 3 rows and y has 2"),
        ([1j, 2, 3], "Complex data not supported"),
        (np.ones((3, 1, 1)), "shape"),
        (np.ones((3, 0)), "no columns"),
        (sp.eye_array(3), "dense"),
    ],
)
def test_bad_targets(y, message, classify):
    with pytest.raises(ValueError, match=message):
        Target.learn(y, 3, classify)


@pytest.mark.parametrize(
    ("y", "classify", "message"),
    [
        ([1, "high"], False, "regression target.*'high'"),
        (DAYS, False, "holds datetimes"),
        (["a", np.nan], True, "missing"),
        ([1, 0.5], True, "Unknown label type: continuous.*regressor"),
        (np.arange(1001), True, "1,001 classes and the limit is 1,000"),
        (np.eye(2), True, "has 2 columns"),
    ],
)
def test_targets_of_the_wrong_task(y, classify, message):
    with pytest.raises(ValueError, match=message):
        Target.learn(y, len(y), classify)


def test_a_label_that_could_not_be_saved_is_refused_at_once():
    with pytest.raises(TypeError, match="UUID cannot be a class label; convert y to text"):
        Target.learn([uuid.UUID(int=1)], 1, classify=True)


@pytest.mark.parametrize(
    "damage",
    [
        {"n_outputs": 0},
        {"n_outputs": 2},
        {"names": ["a", "b"]},
        *({"classes": bad} for bad in ["ab", [], [1, 1.0], [["eval", "1"]], [None], np.eye(2)]),
    ],
)
def test_damaged_state(damage):
    with pytest.raises(ValueError, match=r"class|output|names"):
        Target.from_state(Target.learn([0, 1], 2, classify=True)[0].to_state() | damage)
