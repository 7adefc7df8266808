import csv

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from weald.files import ReadOptions, check_writable, read_file, write_table

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1"]


@pytest.mark.parametrize("suffix", [".csv", ".TSV", ".parquet", ".xlsx"])
def test_round_trip_is_exact(tmp_path, suffix):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=60) * 10.0 ** rng.integers(-30, 30, 60),
            "n": pd.array([3750, None, -1] * 20, dtype="Int64"),
            "text": pd.Categorical(['a,"b"', "é\nü", None] * 20),
            "flag": [True, False] * 30,
            "when": pd.date_range("2024-01-01", periods=60, freq="h", unit="us"),
        }
    )
    write_table(frame, path := tmp_path / f"out{suffix}")
    back = read_file(path, ReadOptions()).frame
    assert_frame_equal(back, frame, check_exact=True)


def test_standard_output(capsys):
    frame = pd.DataFrame({"mass": [3750, np.nan], "x": [-1.5, 2.0], "id": ["-5", "007"]})
    write_table(frame, None)
    assert capsys.readouterr().out == "mass,x,id\n3750,-1.5,-5\n,2.0,007\n"


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_text_is_no_formula_in_csv(tmp_path, dtype):
    frame = pd.DataFrame({"=name": [*FORMULAS, "a\r=1"]}, dtype=dtype)
    write_table(frame, path := tmp_path / "out.csv")
    with path.open(newline="") as stream:
        cells = [cell for (cell,) in csv.reader(stream)]
    assert cells == [*("'" + text for text in ["=name", *FORMULAS]), "a\n=1"]


def test_text_is_no_formula_in_excel(tmp_path):
    write_table(pd.DataFrame({"=name": FORMULAS, "n": -1.5}), path := tmp_path / "out.xlsx")
    text, numbers = openpyxl.load_workbook(path).active.columns
    assert [(cell.value, cell.data_type) for cell in text] == [
        (word, "s") for word in ["=name", *FORMULAS]
    ]
    assert {cell.value for cell in numbers[1:]} == {-1.5}


@pytest.mark.parametrize("suffix", [".parquet", ".xlsx"])
def test_unread_columns_are_numbers_only_if_nothing_is_lost(read, tmp_path, suffix):
    table = read("n,id,long,version\n-5,007,12345678901234567890,1.1\n2.5,8,1,1.10\n", kinds={})
    write_table(table.frame, path := tmp_path / f"out{suffix}")
    back = pd.read_parquet(path) if suffix == ".parquet" else pd.read_excel(path, dtype=object)
    assert back.iloc[0].tolist() == [-5, "007", "12345678901234567890", "1.1"]


def test_a_failure_leaves_the_old_file(tmp_path):
    (path := tmp_path / "out.xlsx").write_text("old")
    with pytest.raises(ValueError, match="cannot hold"):
        write_table(pd.DataFrame({"a": ["fine", "\x1b"]}), path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_paths_are_checked_first(tmp_path):
    with pytest.raises(ValueError, match=r"\.csv, \.tsv, \.parquet, \.jsonl, \.ndjson, \.xlsx"):
        check_writable(tmp_path / "out.json")
    with pytest.raises(FileNotFoundError, match="no folder"):
        check_writable(tmp_path / "absent" / "out.csv")


def test_escaped_text_is_read_back(tmp_path):
    frame = pd.DataFrame({"=test": ["+ve", "-ve", "@home", "=A1", "'tis"]})
    write_table(frame, path := tmp_path / "out.csv")
    assert read_file(path, ReadOptions()).frame.to_dict("list") == frame.to_dict("list")
