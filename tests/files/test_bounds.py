import numpy as np
import pandas as pd
import pytest

import weald
from weald.files import ReadOptions, read_file
from weald.tables.targets.censoring import read_ends

INF, NAN = np.inf, np.nan


@pytest.fixture
def save(tmp_path):
    """Save cells as the column y, beside others. Only a workbook can mix numbers and text."""

    def save(cells, suffix=".csv", **others):
        path = tmp_path / f"table{suffix}"
        table = pd.DataFrame({"id": "r", **others, "y": cells})
        if suffix == ".xlsx":
            table.to_excel(path, index=False)
        elif suffix == ".parquet":
            table.to_parquet(path)
        else:
            table.to_csv(path, sep=";", index=False)
        return path

    return save


def as_target(path, **options):
    return read_file(path, ReadOptions(**options), targets=["y"]).frame["y"]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["<0.05", "0.3", None, ">120"], [[-INF, 0.05], [0.3, 0.3], [NAN, NAN], [120, INF]]),
        (["≤ 0,05", "1.200", "≥\xa03"], [[-INF, 0.05], [1200, 1200], [3, INF]]),
        (["<= 1,200", "1,350.5"], [[-INF, 1200], [1350.5, 1350.5]]),
        (["<5", "<2", "7", "12"], [[-INF, 5], [-INF, 2], [7, 7], [12, 12]]),
        (["< 5%", "<1%", "12%"], [[-INF, 0.05], [-INF, 0.01], [0.12, 0.12]]),
        (["'<1e-7", "> -2", "3"], [[-INF, 1e-7], [-2, INF], [3, 3]]),
    ],
)
def test_bounds_are_read_in_the_files_number_format(save, suffix, cells, expected):
    path = save(cells, suffix)
    for y in as_target(path), weald.read_table(path)["y"]:
        np.testing.assert_array_equal(read_ends(y, "y"), expected)


def test_a_workbook_mixes_typed_numbers_with_bounds(save):
    assert weald.read_table(save([1.234, "≤0,5", 7], ".xlsx"))["y"].tolist() == [1.234, "<=0.5", 7]


def test_a_limit_that_reads_both_ways_follows_the_file_or_the_option(save):
    cells = ["<1.200", "1500"]
    with pytest.raises(ValueError, match=r"'<1\.200' on line 2, which may have decimals or"):
        as_target(save(cells))
    assert as_target(save(cells), decimal=".")[0] == "<1.2"
    assert as_target(save(cells, x=["0,5", "1"]))[0] == "<1200"
    assert weald.read_table(save(["<0,5", "2"], x=["1.200", "1"]))["x"][0] == 1200


def test_a_missing_code_is_not_a_limit(save):
    y = as_target(save(["<0", "0", "n.d.", "2.5"]), missing=["0", "n.d."])
    np.testing.assert_array_equal(read_ends(y, "y")[:, 1], [0, NAN, NAN, 2.5])


def test_a_parquet_category_of_numbers_and_bounds_is_a_censored_target(save):
    path = save(pd.Categorical(["<0.1", "0.3"]), ".parquet")
    for y in as_target(path), weald.read_table(path)["y"]:
        np.testing.assert_array_equal(read_ends(y, "y"), [[-INF, 0.1], [0.3, 0.3]])
    assert as_target(path).dtype == object


def test_intervals_in_parquet_are_kept(save):
    y = weald.censored([1, 2, NAN, -INF], [1, INF, NAN, 3])
    path = save(y, ".parquet")
    assert as_target(path).array.equals(y)
    assert weald.read_table(path)["y"].array.equals(y)
    in_arrow = pd.read_parquet(path, dtype_backend="pyarrow")["y"]
    np.testing.assert_array_equal(read_ends(in_arrow, "y"), read_ends(y, "y"))


@pytest.mark.parametrize("word", ["<LOD", "n.d.", "BDL", "not detected", "> ULOQ"])
def test_a_word_with_no_limit_is_told_what_to_write(save, word):
    with pytest.raises(ValueError, match=f"'{word}' on line 4.*write the limit, as in <0.05, pass"):
        as_target(save(["0.3", "<0.1", word, "1.5"]))
    with pytest.raises(ValueError, match=r"on line 2.*write the limit"):
        as_target(save([word, "ND"] * 9 + ["0.3", "0.4"]))


def test_an_input_cannot_be_a_bound(save):
    path = save([1, 2, 3], x=["0.3", "<0.1", "1.5"])
    with pytest.raises(ValueError, match=r"'<0.1' on line 3.*only a target can be a bound"):
        as_target(path)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize(
    "cells",
    [
        ["<=50K", ">50K"],
        ["<30", ">30", "NO"],
        ["<5", ">=5"],
        ["<$5,000", ">$5,000"],
        ["0", "trace"],
    ],
)
@pytest.mark.filterwarnings("ignore:.*among numbers")
def test_bands_stay_classes(save, suffix, cells):
    path = save(cells, suffix)
    for y in as_target(path), weald.read_table(path)["y"]:
        assert (y.dtype, y.tolist()) == ("category", cells)
