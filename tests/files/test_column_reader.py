import math

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

T, D = pd.Timestamp, pd.Timedelta
quick = settings(
    max_examples=30,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,5", "2"], [1.5, 2]),
        (["1.234,5", "1.234"], [1234.5, 1234]),
        (["1,234.5", "1,234"], [1234.5, 1234]),
        (["0.125", "1.234"], [0.125, 1.234]),
        (["1\xa0234,5", "1'000"], [1234.5, 1000]),
        (["12,34,567", "5"], [1234567, 5]),
        (["$1,200.50", "-$3", "($4)", "5"], [1200.5, -3, -4, 5]),
        (["12.3%", "7 %"], [0.123, 0.07]),
        (["\u22123", "4-", "+5", "\uff16"], [-3, -4, 5, 6]),
        (["1e3", ".5", "-inf"], [1000, 0.5, -math.inf]),
        (["9007199254740993", ""], [9007199254740993, None]),
        (["1", "NA", "#N/A", "None", "?", "#DIV/0!"], [1, *[None] * 5]),
        (["a", "None", "NA", "", "?"], ["a", "None", None, None, "?"]),
        (["e\u0301", "a\xa0b"], ["é", "a b"]),
        (["1Story", "2Story", "1.5Fin"], ["1Story", "2Story", "1.5Fin"]),
        (["1.2.3", "1.10.0"], ["1.2.3", "1.10.0"]),
        (["TRUE", "false", ""], [True, False, None]),
        (["2024-01-02", "2024-01-03T10:30", ""], [T("2024-01-02"), T("2024-01-03 10:30"), None]),
        (["2024-01-02T10:00+02:00"], [T("2024-01-02 08:00Z")]),
        (["01/02/2024", "13/02/2024 9:05"], [T("2024-02-01"), T("2024-02-13 09:05")]),
        (["1/2/2024", "2/13/2024 1:05 PM"], [T("2024-01-02"), T("2024-02-13 13:05")]),
        (["2 May 2024", "2099-12-31"], [T("2024-05-02"), T("2099-12-31")]),
        (["1 days 02:00:00"], [pd.Timedelta(hours=26)]),
        (["1 days", "-2 days", "0 days"], [D(days=1), D(days=-2), D(0)]),
        (["1 day, 2:00:00", "P1DT2H", "1d 2h", "26:00:00", "26 hours"], [D(hours=26)] * 5),
        (["-1 days +23:00:00", "P-1DT23H0M0S", "-01:00:00", "-60 min"], [D(hours=-1)] * 4),
        (["12:30", "9:05", "1:30 PM"], [D(minutes=750), D(minutes=545), D(minutes=810)]),
        (["1:10", "1:20"], ["1:10", "1:20"]),
        (["2D", "3D"], ["2D", "3D"]),
        ([" $-   ", " $1,200.50 ", " $(3.00)", "$ -", "$-??"], [0, 1200.5, -3, 0, 0]),
        ([" -   € ", "1.200,50 €", "€ \u2013"], [0, 1200.5, 0]),
        (["CHF -", "CHF 2"], [0, 2]),
        (["-   kr", "2,50 kr"], [0, 2.5]),
        (
            ["2020-01-15", "2020/01/20", "17 Feb 2020", "Monday, March 2nd, 2020", "13.04.2020"],
            [T("2020-01-15"), T("2020-01-20"), T("2020-02-17"), T("2020-03-02"), T("2020-04-13")],
        ),
        (["2024-04", "Apr 2024", "2024Q2", "04/2024", "2024-W14"], [T("2024-04-01")] * 5),
        (["Tue, 2 Jan 2024 10:00:00 GMT", "2024/1/2 11:00 +0100"], [T("2024-01-02 10:00Z")] * 2),
        (["20-45-77", "40-00-01"], ["20-45-77", "40-00-01"]),
    ],
)
def test_cells_are_read(column, cells, values):
    assert column(*cells) == values


@pytest.mark.parametrize(
    ("cells", "message", "options", "values"),
    [
        (["1.234"], "'1.234' on line 2.*--decimal", {"decimal": "."}, [1.234]),
        (["1,234"], "'1,234' on line 2.*--decimal", {"thousands": ","}, [1234]),
        (["1", "2", "n.d."], "'n.d.' on line 4.*--missing", {"missing": ["n.d."]}, [1, 2, None]),
        (["1", "2", "3+"], "--categorical x", {"categorical": ["x"]}, ["1", "2", "3+"]),
        (["-"] * 3 + ["1", "2"], "--missing", {"missing": ["-"]}, [None] * 3 + [1, 2]),
        (["01/02/2024"], "line 2.*--date-format", {"date_format": "%d/%m/%Y"}, [T("2024-02-01")]),
    ],
)
def test_the_named_option_mends_it(column, cells, message, options, values):
    with pytest.raises(ValueError, match=f"column 'x'.*{message}"):
        column(*cells)
    assert column(*cells, **options) == values


@pytest.mark.parametrize(
    ("cells", "culprit"),
    [
        (["1.5", "2.5", "3,5"], "3,5"),
        (["5%", "0.07"], "0.07"),
        (["$5", "€6"], "€6"),
        (["5 kg", "6 kg", "700 g"], "5 kg"),
        (["5 kg", "6 kg"], "5 kg"),
        (["5kg", "6kg", "7kg"], "5kg"),
        (["2024-01-02", "2024-02-30"], "2024-02-30"),
        (["2024-01-02", "2024-01-03", "soon"], "soon"),
        (["2024-01-02T10:00Z", "2024-01-03T10:00"], "2024-01-03T10:00"),
        (["02/13/2024", "01.02.2024"], "01.02.2024"),
    ],
)
def test_a_cell_that_disagrees_is_named(column, cells, culprit):
    with pytest.raises(ValueError, match=f"'{culprit}' on line {cells.index(culprit) + 2}"):
        column(*cells)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("x,y\n1.234,1\n", 1.234),
        ("x;y\n1.234;2,5\n", 1234),
        ("x;y\n1.234;2.5\n", 1.234),
        ('x,y\n"1,234",2.5\n', 1234),
    ],
)
def test_the_rest_of_the_file_settles_the_mark(read, text, value):
    assert read(text).frame["x"][0] == value
    assert read(text, kinds={"x": "number"}).frame["x"][0] == value


def test_missing_words(column):
    assert column("-999.0", "1.5", missing=["-999"]) == [None, 1.5]
    assert column("NA", "EU", "", missing=[""]) == ["NA", "EU", None]


def test_digits_are_dates_only_when_asked(column):
    assert column("20240102") == [20240102]
    assert column("20240102", date_format="%Y%m%d") == [T("2024-01-02")]
    assert column("199911", date_format="%Y%m%d") == [199911]


@pytest.mark.parametrize(
    ("kind", "cells", "values"),
    [
        ("text", ["007", "7", "7.0", "1.10"], ["007", "7", "7", "1.10"]),
        ("boolean", ["1", "No"], [True, False]),
        ("duration", ["01:30:00"], [pd.Timedelta(minutes=90)]),
        *[(kind, [""], [None]) for kind in ("number", "text", "boolean", "datetime", "duration")],
    ],
)
def test_the_wanted_kind_is_obeyed(column, kind, cells, values):
    assert column(*cells, kind=kind) == values


@pytest.mark.parametrize(
    ("kind", "cell"), [("number", "a"), ("boolean", "2"), ("datetime", "45293"), ("duration", "5")]
)
def test_a_cell_of_another_kind_is_refused(column, kind, cell):
    with pytest.raises(ValueError, match=f"'{cell}' on line 2") as caught:
        column(cell, kind=kind)
    assert "--categorical" not in str(caught.value)


def test_other_columns_stay_as_typed(read):
    text = "x,id\n1,007\n2,12345678901234567890\n3,NA\n4,1.50\n5,oops\n"
    typed = ["007", "12345678901234567890", "NA", "1.50", "oops"]
    assert read(text, kinds={"x": "number"}).frame["id"].tolist() == typed
    assert read(text, ignore=["id"]).frame["id"].tolist() == typed


def test_names_take_the_callers_spelling(read):
    assert read("a ,b\n1,2\n", kinds={"a ": "number"}).frame["a "].tolist() == [1]


@quick
@given(
    st.lists(st.floats(allow_nan=False), min_size=1, max_size=20),
    st.sampled_from([",.", ".,", " ,", "'."]),
)
def test_floats_come_back_exactly_in_any_style(column, values, marks):
    cells = [f"{value:,}".translate(str.maketrans(",.", marks)) for value in [1234.5, *values]]
    assert column(*cells)[1:] == values


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["USD 1.50", "2 USD"], [1.5, 2]),
        (["R$ 1,50", "R$ 2"], [1.5, 2]),
        (["CHF 1'200.50"], [1200.5]),
        (["'1.5", "'2"], [1.5, 2]),
    ],
)
def test_currencies_and_apostrophes_are_read(column, cells, values):
    assert column(*cells) == values


@pytest.mark.parametrize(
    ("cells", "culprit"),
    [
        (["1,234.5", "n.d."] * 3, "n.d."),
        (["-"] * 12 + ["1.5"] * 3, "-"),
        (["<0.1", "<0.2", "<0.5", "<1", "1.2", "3.4", "5.1"], "<0.1"),
        (["1.2K", "3M", "500"], "1.2K"),
        (["THB 1.50", "THB 2.50"], "THB 1.50"),
        (["USD 1", "EUR 2"], "EUR 2"),
        (["$1", "R$ 2"], "R. 2"),
    ],
)
def test_numbers_in_disguise_are_not_levels(column, cells, culprit):
    with pytest.raises(ValueError, match=f"column 'x' has '{culprit}'"):
        column(*cells)


@pytest.mark.parametrize(
    "cells", [["A1", "B2"], ["Room 12", "Room 14"], ["<=50K", ">50K"], ["<30", ">30", "NO"]]
)
def test_names_with_digits_are_levels(column, cells):
    assert column(*cells) == cells


@pytest.mark.parametrize("text", ["x,y\n1.5,1\n-,2\nn.d.,3\n", "x,y\n7,1\n-,2\n"])
def test_text_among_numbers_is_noted(read, text):
    (note,) = read(text).notes
    assert "column 'x' has '-' on line 3" in note
    assert "--missing" in note


def test_a_dash_is_zero_only_with_the_padding_of_the_accounting_format(column):
    cells = " 1,200.50 ", " -   ", " (3.00)", ""
    assert column(*cells) == column(*cells, kind="number") == [1200.5, 0, -3, None]
    assert column(*cells, missing=["-"]) == [1200.5, None, -3, None]
    for unclear in ("1.5", "-", "2"), ("1.5 ", "-   ", "2   "):
        with pytest.raises(ValueError, match="write 0 if it means zero, pass --missing - if"):
            column(*unclear)
