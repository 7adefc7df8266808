"""Rows that are not data, and rows that only look so, in text files and workbooks alike."""

import csv
import io
import re

import numpy as np
import openpyxl
import pytest
from pandas.testing import assert_frame_equal

from weald.tables.reading.parsing.messages import WarningNote

HEADER = "site,mass,dose\n"
NORTH, SOUTH = "north,10,1.5\nnorth,20,2.5\n", "south,40,0.5\nsouth,75,3\n"


@pytest.fixture(params=["t.csv", "t.xlsx"])
def table(request, read):
    def table(text, **options):
        if request.param == "t.csv":
            return read(text, **options)
        book = openpyxl.Workbook()
        for row in csv.reader(io.StringIO(text)):
            book.active.append([float(x) if re.fullmatch(r"\d+\.?\d*", x) else x for x in row])
        book.save(stream := io.BytesIO())
        return read(stream.getvalue(), name="t.xlsx", **options)

    return table


def cautions(file):
    return " ".join(note for note in file.notes if isinstance(note, WarningNote))


@pytest.mark.parametrize(
    "units",
    [
        ",kg,mg/L", "Units,kg/m³,°C", "-,[g],(wt%)", ",m,s", ",-,-", "text,$,%", "NA,N/mm2,",
        "where,MPa,mg KOH/g", ",(lots),(1-5)", ",кг,мг", ",days,m s-1",
    ],
)  # fmt: skip
def test_units_are_skipped_and_noted(table, units):
    found = table(f"{HEADER}{units}\n{NORTH}{SOUTH}")
    assert_frame_equal(found.frame, table(HEADER + NORTH + SOUTH).frame)
    assert re.fullmatch("skipped the units on (line|row) 2", cautions(found))


def test_units_above_one_row_to_predict(table):
    found = table(f"{HEADER},kg,mL\nnorth,10,\n", kinds={"mass": "number"}, header_row=1)
    assert found.frame.mass.tolist() == [10]


def test_joined_files_with_units(table):
    top = HEADER + ",m,s\n"
    assert_frame_equal(table(top + NORTH + top + SOUTH).frame, table(HEADER + NORTH + SOUTH).frame)


@pytest.mark.parametrize(
    "row", ["north,NA,N/A", "east,,", "m,NA,", ",NA,nan", "east,inf,inf", "kg,?,", "east,5,NA"]
)
def test_a_first_row_of_missing_values_is_data(table, row):
    found = table(f"{HEADER}{row}\n{NORTH}{SOUTH}")
    assert (len(found.frame), cautions(found)) == (5, "")


@pytest.mark.parametrize(
    "row", ["east,-,-", "north,M,T", ",n.d.,<LOD", "S1,nm,ns", "east,failed,pending", "east,5,kg"]
)
def test_a_first_row_of_flags_is_never_skipped(table, row):
    with pytest.raises(ValueError, match=r"on (line|row) 2, which is not a number"):
        table(f"{HEADER}{row}\n{NORTH}{SOUTH}")


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("site,Size,\n,mass,dose\n", ["site", "mass", "dose"]),
        ("site,Size,\n,mass,dose\n,kg,mL\n", ["site", "mass", "dose"]),
        ("site,Size,Size\n,mass,dose\n", ["site", "mass", "dose"]),
        ("Before,,After\nsite,mass,mass\n", ["site", "Before mass", "After mass"]),
        ("Where,Size,\nsite,mass,dose\n", ["site", "mass", "dose"]),
    ],
)
def test_a_header_of_two_rows(table, header, names):
    expected = table(HEADER + NORTH + SOUTH).frame.set_axis(names, axis="columns")
    assert_frame_equal(
        table(header + NORTH + SOUTH, kinds={"site": "text"}).frame[["site"]], expected[["site"]]
    )
    assert_frame_equal(table(header + NORTH + SOUTH).frame, expected)


@pytest.mark.parametrize(
    ("middle", "end", "note"),
    [
        ("# moved the scales\n", "", "comment"),
        ("# wet, windy, cold, dark\n", "#end,,\n", "comment"),
        ("#north,30,2\n", "", "comment"),
        ("Subtotal,30,4\n", "Subtotal,115,3.5\nGrand total,145,7.5\n", "totals"),
        ("north Total,30,2\n", "south Total,115,1.75\n", "totals"),
        ("", ",145,7.5\n", "totals"),
        ("", "Mean,36.3,1.88\nSD,28.7,1.1\nn,4,4\n", "totals"),
        ("", "Total,145,\n\nSource: the lab's book,,\n", "footnote"),
        ("", "\nWeighed on dry days\nby two people\n", "footnote"),
    ],
)
def test_other_rows_are_skipped_and_noted(table, middle, end, note):
    found = table(HEADER + NORTH + middle + SOUTH + end)
    assert_frame_equal(found.frame, table(HEADER + NORTH + SOUTH).frame)
    assert f"skipped the {note}" in cautions(found)


@pytest.mark.parametrize(
    "row",
    [
        "#1 pit,5,5",
        "# 7,5,5",
        "# of pits,5,5",
        "#N/A,,",
        "Total,30,9",
        "mean,15,7",
        "sum,7,7",
        "max,20,2.5",
        "east,,",
    ],
)
def test_data_that_looks_like_them_is_kept(table, row):
    assert len(table(f"{HEADER}{NORTH}{row}\n{SOUTH}").frame) == 5


@pytest.mark.parametrize("row", [",145,3", "east,145,7.5", ",145,"])
def test_a_last_row_that_may_be_chance_is_kept(table, row):
    assert len(table(f"{HEADER}{NORTH}{SOUTH}{row}\n").frame) == 5


def test_a_column_of_tags_has_no_comments(table):
    assert len(table("colour,n\n#f00,1\n#0f0,\n#00f,3\n").frame) == 3


@pytest.mark.parametrize(
    "labels",
    [
        ["Total hip", "Total knee", "Partial knee"],
        ["Total", "Partial", "Minor"],
        ["good", "average", "below average", "poor"],
        [f"{word} {i}" for i in range(300) for word in ("I mean it", "a total loss", "fine", "ok")],
    ],
)
def test_levels_that_add_up_by_chance_are_kept(table, labels):
    rng = np.random.default_rng(0)
    rows = (f"{label},{rng.integers(1, 4)}\n" for label in rng.choice(labels, 200))
    assert len(table("kind,n\n" + "".join(rows)).frame) == 200


def test_a_total_of_one_row_needs_another_of_several(table):
    assert len(table("firm,listed\nShell,1\nTotal,1\nBP,0\nEni,1\n").frame) == 4
    found = table(f"{HEADER}east,5,5\nTotal,5,5\n{NORTH}Total,30,4\n")
    assert found.frame.mass.tolist() == [5, 10, 20]
