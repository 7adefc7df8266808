import io
import sys
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from weald.files import ReadOptions, read_file, write_table

SAVERS = {".csv": "to_csv", ".parquet": "to_parquet", ".xlsx": "to_excel"}


@pytest.fixture
def saved(tmp_path):
    def saved(frame, suffix, *, index=False, kinds=None, **options):
        path = tmp_path / f"table{suffix}"
        getattr(frame, SAVERS[suffix])(path, index=index)
        return read_file(path, ReadOptions(**options), kinds=kinds)

    return saved


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


@pytest.mark.parametrize("suffix", [".parquet", ".xlsx"])
def test_formats_agree(saved, penguins, suffix):
    frame = pd.read_csv(io.StringIO(penguins))
    frame["day"] = pd.date_range("2024-01-01", periods=len(frame), unit="us")
    frame["big"] = (frame.body_mass_g > 4000).astype("boolean").mask(frame.sex.isna())
    assert_frame_equal(saved(frame, suffix).frame, saved(frame, ".csv").frame)


@pytest.mark.parametrize("suffix", SAVERS)
def test_levels_match_in_every_format(saved, suffix):
    frame = pd.DataFrame(
        {
            "gaps": [7, None],
            "whole": [7, 8],
            "half": [7.5, 7],
            "flag": [True, False],
            "day": [datetime(2024, 1, 2)] * 2,
        }
    )
    table = saved(frame, suffix, kinds=dict.fromkeys(frame, "text")).frame
    assert table.iloc[0].tolist() == ["7", "7", "7.5", "True", "2024-01-02"]
    assert table.half[1] == "7"
    assert pd.isna(table.gaps[1])


@pytest.mark.parametrize("suffix", SAVERS)
def test_missing_numbers_in_every_format(saved, suffix):
    table = saved(pd.DataFrame({"a": [1, -999], "b": [1, 2]}), suffix, missing=["-999"])
    assert table.frame.a.isna().tolist() == [False, True]


def test_parquet_types(saved):
    frame = pd.DataFrame(
        {
            "code": ["20", "60"],
            "level": pd.Categorical(["1.5", "x"]),
            "price": ["1,5", "2"],
            "exact": [Decimal("1.234"), Decimal("0.100")],
            "day": [date(2024, 1, 2)] * 2,
            "wait": pd.to_timedelta([1, 2], unit="h"),
            "small": pd.array([1, None], dtype="Int8"),
            "none": [None, None],
        }
    )
    row = saved(frame, ".parquet").frame.iloc[0].tolist()
    assert row[:7] == ["20", "1.5", 1.5, 1.234, datetime(2024, 1, 2), pd.Timedelta(hours=1), 1]
    assert pd.isna(row[7])


def test_nested_columns_can_only_be_passed_through(saved):
    frame = pd.DataFrame({"a": [1, 2], "tags": [[1], [2, 3]]})
    with pytest.raises(ValueError, match=r"'tags'.*drop="):
        saved(frame, ".parquet")
    assert saved(frame, ".parquet", kinds={"a": "number"}).frame.tags.tolist() == [[1], [2, 3]]


def test_a_stored_index_is_not_lost(saved):
    frame = pd.DataFrame({"a": [1, 2]}, index=["x", "y"])
    assert saved(frame.rename_axis("id"), ".parquet", index=True).frame.id.tolist() == ["x", "y"]
    assert "left out column 1" in saved(frame, ".parquet", index=True).notes[0]
    assert saved(frame, ".parquet", index=True, kinds={}).frame["column 1"].tolist() == ["x", "y"]


def test_the_table_is_found_in_a_workbook(read):
    rows = [["Report"], [], [None, "a", "b"], [None, 1.234, "x"], [], [None, "2,5", 7]]
    content = workbook(Notes=[["Read me"]], Data=rows, Other=[["c", "d"], [1, 2]])
    table = read(content, name="t.xlsx")
    assert table.frame.to_dict("list") == {"a": [1.234, 2.5], "b": ["x", "7"]}
    assert "sheet 'Data'" in table.notes[0]
    assert list(read(content, name="t.xlsx", sheet="Other").frame) == ["c", "d"]
    with pytest.raises(ValueError, match="'Notes', 'Data', 'Other'"):
        read(content, name="t.xlsx", sheet="None")


def test_workbook_rows_are_cited_and_totals_skipped(read):
    rows = [["a", "b", "c"], [1, 2, 1], [2, 3, 2], [3, 4, "oops"], ["Total", 9]]
    with pytest.raises(ValueError, match="'oops' on row 4"):
        read(workbook(Data=rows), name="t.xlsx")
    assert read(workbook(Data=rows), name="t.xlsx", missing=["oops"]).frame.a.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("t.parquet", {"header_row": 1}, "--header-row does not apply"),
        ("t.xlsx", {"separator": ";"}, "--separator does not apply"),
        ("t.parquet", {}, "not a Parquet file"),
        ("t.xlsx", {}, "not an Excel workbook"),
        ("t.xls", {}, "save it as"),
    ],
)
def test_wrong_formats(read, name, options, message):
    with pytest.raises(ValueError, match=message):
        read("a,b\n1,2\n", name=name, **options)


def test_excel_without_the_extra(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(ValueError, match=r"weald\[excel\]"):
        read("", name="t.xlsx")


def test_parquet_keeps_what_pandas_meant(saved, capsys):
    frame = pd.DataFrame(
        {
            "region": ["NA", "EU", None],
            "zone": pd.Categorical([10, 20, None]),
            "month": pd.period_range("2020-01", periods=3, freq="M"),
        }
    )
    table = saved(frame, ".parquet")
    assert table.frame.iloc[0].tolist() == ["NA", "10", datetime(2020, 1, 1)]
    assert table.frame.iloc[2].isna().tolist() == [True, True, False]
    write_table(table.original, None)
    assert capsys.readouterr().out.splitlines()[1] == "NA,10,2020-01"
    indexed = saved(frame.set_index("month"), ".parquet", index=True)
    assert indexed.frame.month[0] == datetime(2020, 1, 1)
