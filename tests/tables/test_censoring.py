import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import weald
from weald.tables.schema import Schema
from weald.tables.targets.censoring import read_ends
from weald.tables.targets.target import Target

INF, NAN = np.inf, np.nan
NUMBERS = st.floats(-1e12, 1e12) | st.integers(-1000, 1000)
SIGNS = st.sampled_from(["", "<", "<=", "≤ ", " < ", "\uff1c", ">", ">= ", "≥", "⩾\xa0"])
AS_TEXT = {
    "list": list,
    "NumPy": np.array,
    "pandas": pd.Series,
    "category": lambda cells: pd.Series(cells, dtype="category"),
    "Polars": pl.Series,
    "Arrow": pa.array,
    "chunks": lambda cells: pa.chunked_array([cells[:1], cells[1:]], pa.string()),
}
AS_MIXTURE = {
    "list": list,
    "tuple": tuple,
    "rows": lambda cells: [[x] for x in cells],
    "pandas": lambda cells: pd.Series(cells, dtype=object),
    "Polars": lambda cells: pl.Series(cells, dtype=pl.Object),
}
quick = settings(max_examples=25, deadline=None, derandomize=True)


def ends_of(y):
    """The two ends of each output, as a fit reads them."""
    values, bounds = Target.learn(y, len(y), classify=False)[1]
    return np.stack([values, values], 2) if bounds is None else bounds


def meaning(sign, value):
    is_below, is_above = (bool(set(sign) & set(x)) for x in ("<≤\uff1c", ">≥⩾"))
    return -INF if is_below else value, INF if is_above else value


@quick
@given(st.lists(st.tuples(SIGNS, NUMBERS), min_size=1, max_size=8))
def test_text_means_the_same_as_censored_from_every_library(cells):
    expected = np.array([meaning(*cell) for cell in cells], float)
    np.testing.assert_array_equal(ends_of(weald.censored(*expected.T))[:, 0], expected)
    for wrap in AS_TEXT.values():
        y = wrap([f"{sign}{value}" for sign, value in cells])
        np.testing.assert_array_equal(ends_of(y)[:, 0], expected)
    for wrap in AS_MIXTURE.values():
        y = wrap([f"{sign}{value}" if sign else value for sign, value in cells])
        np.testing.assert_array_equal(ends_of(y)[:, 0], expected)


@quick
@given(st.lists(st.tuples(NUMBERS, NUMBERS).map(sorted), min_size=2, max_size=8), st.randoms())
def test_intervals_survive_indexing_and_conversion(pairs, random):
    ends = np.array(pairs, float)
    y = weald.censored(pd.Series(ends[:, 0], name="t"), ends[:, 1])
    rows = random.sample(range(len(y)), len(y) - 1)
    some = y.iloc[rows]
    for form in (
        some,
        some.array,
        list(some),
        some.to_frame(),
        pa.array(some),
        some.astype("category"),
    ):
        np.testing.assert_array_equal(ends_of(form)[:, 0], ends[rows])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["≤ 0,05", "1,5", 2.5], [[-INF, 0.05], [1.5, 1.5], [2.5, 2.5]]),
        (["<= 1,200", "1,350.5"], [[-INF, 1200], [1350.5, 1350.5]]),
        (["<5%", "12%"], [[-INF, 0.05], [0.12, 0.12]]),
        ([">\u22123", Decimal("1.5"), True], [[-3, INF], [1.5, 1.5], [1, 1]]),
        ([pd.Interval(1, 2), "<1e-3", 4], [[1, 2], [-INF, 0.001], [4, 4]]),
        (["", "NA", "<NA>", None, pd.NA, NAN], [[NAN, NAN]] * 6),
    ],
)
def test_numbers_are_read_as_people_write_them(cells, expected):
    np.testing.assert_array_equal(read_ends(np.array(cells, object), "y"), expected)


def test_an_excluded_end_matters_for_whole_numbers():
    cells = np.array(["<5", "<=5", ">5", "≥5", "<4.5", 3, None, pd.Interval(0, 5)], object)
    expected = [[-INF, 4], [-INF, 5], [6, INF], [5, INF], [-INF, 4], [3, 3], [NAN, NAN], [1, 5]]
    np.testing.assert_array_equal(read_ends(cells, "y", is_whole=True), expected)
    bands = pd.arrays.IntervalArray.from_breaks([0, 5, 10], closed="left")
    np.testing.assert_array_equal(read_ends(bands, "y", is_whole=True), [[0, 4], [5, 9]])


def test_each_of_several_outputs_is_exact_censored_or_missing():
    y = pd.DataFrame({"a": ["<1", None, 2.0], "b": [3.0, 4.0, NAN]})
    expected = [[[-INF, 1], [3, 3]], [[-INF, INF], [4, 4]], [[2, 2], [-INF, INF]]]
    np.testing.assert_array_equal(ends_of(y), expected)
    low, high = (pd.DataFrame(np.array(expected)[:, :, k], columns=["a", "b"]) for k in (0, 1))
    assert list(weald.censored(low, high)) == ["a", "b"]
    np.testing.assert_array_equal(ends_of(weald.censored(low, high)), expected)


@pytest.mark.parametrize("cell", ["<LOD", "n.d.", "<", "<<1", "1<2", "<0.05 mg", dt.date.min])
def test_text_with_no_limit_is_told_what_to_write(cell):
    with pytest.raises(ValueError, match=f"'{cell}'.* the first is row 2, .*as in '<0.05'"):
        ends_of([1.5, "<1", cell])


def test_a_comma_that_reads_both_ways_is_refused():
    with pytest.raises(ValueError, match="'1,200', which may have decimals or thousands"):
        ends_of([1350.5, "<1,200"])


@pytest.mark.parametrize(
    ("low", "high", "message"),
    [
        ([1, 3], [2, 2], "low end is above its high end in 1 of 2 rows; the first is row 1"),
        ([1, NAN], [2, 2], "Only one end of y is NaN"),
        ([1, 2], None, "An open end is infinite"),
        ([1, INF], INF, "y is infinite"),
        (1, 2, "must have a row for each row"),
        ([1, 2], [[1], [2]], r"shapes differ: \(2,\) and \(2, 1\)"),
        (pd.to_timedelta([1, 2], "D"), INF, "durations; convert them"),
        (["a", "b"], INF, "Cannot read low: it holds text"),
        (pd.Series([1, 2]), pd.Series([3, 4], [1, 0]), "indexes differ"),
        (pd.DataFrame({"a": [1], "b": [1]}), pd.DataFrame({"b": [2], "a": [3]}), "orders"),
    ],
)
def test_censored_refuses_ends_that_make_no_interval(low, high, message):
    with pytest.raises(ValueError, match=message):
        weald.censored(low, high)


@pytest.mark.parametrize("wrap", [list, pl.Series, pa.array, lambda x: pd.array(x, "Int64")])
def test_censored_takes_the_numbers_of_any_library(wrap):
    y = weald.censored(wrap([1, None, 3]), wrap([1, None, 4]))
    np.testing.assert_array_equal(read_ends(y, "y"), [[1, 1], [NAN, NAN], [3, 4]])


@pytest.mark.parametrize("convert", [float, str])
def test_an_input_with_many_bounds_is_refused_and_not_taken_for_levels(convert):
    cells = [*map(convert, range(20, 40)), *(f"<{k}" for k in range(9))]
    with pytest.raises(ValueError, match=r"'<0', which is not a number; only a target can be"):
        Schema.learn(pd.DataFrame({"x": cells, "z": 0.5}))


def test_bands_stay_levels():
    schema, _ = Schema.learn(pd.DataFrame({"a": ["<50K", ">50K"] * 6, "b": ["1", "2", ">2"] * 4}))
    assert schema.levels == {0: ("<50K", ">50K"), 1: ("1", "2", ">2")}


def test_the_probability_of_a_count_below_a_limit_leaves_out_the_limit():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 1)), rng.poisson(4, 200)
    dist = weald.DecisionTreeRegressor(max_depth=1).fit(X, y).predict_dist(X[:2])
    np.testing.assert_allclose(np.exp(dist.logpdf(["<5", "<=5"])), dist.cdf([4, 5]))
    np.testing.assert_allclose(np.exp(dist.logpdf([">5", ">=5"])), dist.sf([5, 4]))


def test_a_count_below_a_limit_is_fitted_without_the_limit():
    rng = np.random.default_rng(0)
    X, counts, weights = rng.normal(size=(200, 1)), rng.poisson(6, 200), np.arange(200) % 3
    model = weald.GradientBoostingRegressor(n_estimators=5, support="count", random_state=0)
    strict, inclusive, wider = (
        model.fit(X, [cell if k < 5 else k for k in counts], weights).predict(X)
        for cell in ("<5", "<=4", "<=5")
    )
    np.testing.assert_array_equal(strict, inclusive)
    assert strict.mean() < wider.mean()
