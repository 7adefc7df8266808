"""A campaign from one sheet: `weald plan`, and then `weald suggest SHEET`."""

import re
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from openpyxl.worksheet.table import Table

FACTORS = "heat=60:160", "ligand=a,b,=c", "hours=6,12,24", "p=0:1", "q=0:1:0.25"
PLAN = [word for x in FACTORS for word in ("--factor", x)] + ["--constraint", "p + q = 1"]
ROWS = 'Größe;ligand;gain;notes\r\n1,5;a;3,25;fine\r\n2,5;b;<1;\r\n4,0;a;5,5;"a; b"\r\n3,1;b;;'


@pytest.fixture
def book(run):
    """A planned workbook, with five results and all that people add."""
    assert run("plan", *PLAN, "--response", "gain", "-n", 6, "-o", "s.xlsx").status == 0
    book = openpyxl.load_workbook("s.xlsx")
    sheet = book["experiments"]
    sheet["G1"], sheet["G3"], sheet["I9"] = "notes", "spilt", "a remark at the side"
    for line in range(2, 7):
        sheet[f"F{line}"] = sheet[f"A{line}"].value / 10 + line % 2
    sheet["A7"].number_format, sheet["A2"].comment = "0.00", Comment("warm", "lab")
    sheet.add_table(Table(displayName="runs", ref="A1:G7"))
    (chart := BarChart()).add_data(Reference(sheet, 6, 2, 6, 7))
    sheet.add_chart(chart, "K2")
    book.create_sheet("sums")["A1"] = "=SUM(experiments!F:F)"
    book.save("s.xlsx")
    return book


def parts(path):
    with ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_a_workbook_gains_possible_rows_and_loses_nothing(run, book):
    before, outcome = parts("s.xlsx"), run("suggest", "s.xlsx", "--maximize", "gain", "-n", 3)
    assert "5 experiments with results, and 1 to come" in outcome.err
    changed = {Path(name).stem for name, x in parts("s.xlsx").items() if x != before.pop(name)}
    assert (changed, before) == ({"sheet1", "table1", "workbook"}, {})
    sheet = openpyxl.load_workbook("s.xlsx")["experiments"]
    for cell in (x for row in book["experiments"] for x in row if x.value is not None):
        assert sheet[cell.coordinate].value == cell.value
    assert (sheet.tables["runs"].ref, sheet["A10"].number_format) == ("A1:G10", "0.00")
    assert "f" not in {cell.data_type for cell in sheet["B"]}
    new = pd.read_excel("s.xlsx")[6:]
    np.testing.assert_array_equal(new["heat"], outcome.table["heat"].astype(float))
    assert new.eval("60 <= heat <= 160 and p + q == 1 and hours in (6, 12, 24)").all()
    assert new["gain"].isna().all()
    again = run("suggest", "s.xlsx", "--maximize", "gain", "--fix", "ligand==c", "-o", "t.xlsx")
    assert "and 4 to come" in again.err
    assert set(pd.read_excel("t.xlsx")["ligand"][9:]) == {"=c"}
    assert len(pd.read_excel("s.xlsx")) == 9


def test_an_edited_plan_holds_and_remarks_move_down(run, book):
    book["plan"].insert_rows(1)
    book["plan"]["A1"], book["experiments"]["A8"] = "What we vary", "Note: run 3 foamed over"
    book["experiments"]["I9"] = None
    book.save("s.xlsx")
    assert (
        run("suggest", "s.xlsx", "--maximize", "gain", "--bound", "hours=10:30", "-n", 3).status
        == 0
    )
    table = pd.read_excel("s.xlsx")
    assert table["heat"][9] == "Note: run 3 foamed over"
    assert table[6:9].eval("p + q == 1 and hours in (12, 24)").all()


def test_a_formula_that_waits_for_its_measurement_is_no_result(run):
    book = openpyxl.Workbook()
    for row in [
        ["heat", "gain", "mass"],
        *([60 + 9 * k, f"=C{k + 2}*10", k + 1] for k in range(5)),
    ]:
        book.active.append(row)
    book.active["C6"] = None
    book.save("raw.xlsx")
    with ZipFile("s.xlsx", "w") as archive:  # With the values that a spreadsheet saves.
        for name, part in parts("raw.xlsx").items():
            for value in (10, 20, 30, 40, 0) if "sheet1" in name else ():
                part = re.sub(rb"<v ?/>|<v></v>", b"<v>%d</v>" % value, part, count=1)
            archive.writestr(name, part)
    assert (
        "4 experiments with results, and 1 to" in run("suggest", "s.xlsx", "--maximize", "gain").err
    )


def test_percentages_labels_and_a_note_in_a_text_file(run):
    rows = "".join(f"{9 - k},{k}%,{k * k % 7}\n" for k in range(1, 7))
    Path("s.csv").write_text(f"Run no.,salt,gain\n{rows}Note: all at 20 C\n")
    assert run("suggest", "s.csv", "--maximize", "gain", "-n", 1).status == 0
    assert re.fullmatch(r",[\d.]+%,\nNote: all at 20 C\n", Path("s.csv").read_text().split(rows)[1])


def test_one_sheet_may_list_every_experiment(run):
    Path("s.csv").write_text(text := "heat,gain\n60,12\n80,40\n100,\n120,61\n140,\n")
    rows = run("suggest", "s.csv", "--maximize", "gain", "--candidates", "s.csv", "-n", 2).table
    assert (set(rows["heat"]), Path("s.csv").read_text()) == ({"100", "140"}, text)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
def test_a_text_file_keeps_its_bytes_and_its_dialect(run, encoding):
    Path("s.csv").write_bytes(before := ROWS.encode(encoding))
    batch = run("suggest", "s.csv", "--maximize", "gain", "-n", 2).table
    assert Path("s.csv").read_bytes().startswith(before)
    table = pd.read_csv("s.csv", sep=";", decimal=",", encoding=encoding)
    assert table["Größe"][4:].tolist() == batch["Größe"].astype(float).tolist()
    assert table["Größe"].between(1.5, 4).all()
    assert Path("s.csv").read_bytes().decode(encoding).count("\r\n") == 7


def test_without_a_plan_the_rows_show_what_is_possible(run):
    run("plan", *PLAN, "-o", "s.csv")
    table = pd.read_csv("s.csv").assign(gain=[1, 2] + [None] * 10, dirt=[3, 5] + [None] * 10)
    table.rename_axis("run").to_csv("s.csv")
    outcome = run("suggest", "s.csv", "--maximize", "gain", "--minimize", "dirt", "-n", 3)
    assert "left out 'run'" in outcome.err
    new = pd.read_csv("s.csv")[12:]
    np.testing.assert_allclose(new["p"] + new["q"], [1, 1, 1])
    assert set(new["hours"]) <= {6, 12, 24}


def test_candidates_are_planned_and_suggested_from(run):
    pd.DataFrame({"x": np.arange(30) * 7 % 30, "kind": list("ab") * 15}).to_csv(
        "all.csv", index=False
    )
    run("plan", "--candidates", "all.csv", "-n", 6, "-o", "s.csv")
    pd.read_csv("s.csv").eval("gain = x").eval("dirt = x").to_csv("s.csv", index=False)
    options = "--candidates", "all.csv", "--require", "dirt<=20", "-n", 2
    assert run("suggest", "s.csv", "--maximize", "gain", *options).status == 0
    rows = pd.read_csv("s.csv")
    assert len(rows.merge(pd.read_csv("all.csv")).drop_duplicates("x")) == 8
    assert 10 < rows["x"][6] < 24


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["plan"], "give --factor"),
        (["plan", "--factor", "a=0,5:1,5"], "two ways"),
        (["plan", "--factor", "a=1:x"], "not a number"),
        (["plan", "--factor", "a=0:1", "--constraint", "a >= 2"], "contradicts itself"),
        (["plan", "--factor", "a=0:1", "-o", "s.xlsx"], "may hold results"),
        (["suggest", "s.xlsx", "--maximize", "yield"], "no column 'yield'"),
        (["suggest", "s.xlsx", "--maximize", "heat"], "is a factor"),
        (["suggest", "s.xlsx", "--maximize", "notes"], "'spilt'"),
        (["suggest", "s.xlsx", "--maximize", "gain", "--require", "gain=3"], "takes ranges"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(run, book, options, words):
    before = parts("s.xlsx")
    assert words in run(*options).mistake
    assert parts("s.xlsx") == before


def test_explain_says_what_would_change_a_class(run, fit, penguins_csv):
    fit(penguins_csv, "species")
    table = pd.read_csv(penguins_csv).dropna().groupby("species").head(1)
    table.to_csv("rows.csv", index=False)
    rows = run("explain", "model.weald", "rows.csv", "--to", "Chinstrap", "--fix", "sex").table
    assert rows["species"].tolist() == table["species"].tolist()
    assert set(rows["reached"]) == {"True"}
    assert ((rows["changes"] == "") == (rows["species"] == "Chinstrap")).all()
    assert "new_sex" not in rows
    assert "need --to" in run("explain", "model.weald", "rows.csv", "--fix", "island").mistake
