import io
import tracemalloc
import zipfile
from datetime import datetime, timedelta

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from openpyxl.styles import Font
from openpyxl.utils.datetime import MAC_EPOCH
from openpyxl.worksheet.formula import ArrayFormula

from weald.tables.reading.parsing.messages import WarningNote

NAME = "t.xlsx"
FORMULAS = [["a", "b"], [1, "=A2*2"], [2, "=A3*2"]]


def workbook(rows, *merged, edit=None, xml=()):
    """Return a workbook's bytes. `xml` has replacements, for what other programs write."""
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merged_cells.add(cells)  # This keeps what lies under them.
    if edit:
        edit(book.active)
    book.save(saved := io.BytesIO())
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(stream := io.BytesIO(), "w") as new:
        for name in old.namelist():
            text = old.read(name).decode().replace("<v />", "<v></v>").replace("<v/>", "<v></v>")
            for before, after in xml:
                text = text.replace(before, after)
            new.writestr(name, text)
    return stream.getvalue()


@pytest.fixture
def table(read):
    def table(*arguments, edit=None, xml=(), **options):
        frame = read(workbook(*arguments, edit=edit, xml=xml), name=NAME, **options).frame
        return frame.astype(object).where(frame.notna(), None).to_dict("list")

    return table


@pytest.mark.parametrize("value", ["<v></v>", "", "<v>0</v>"], ids=["empty", "absent", "zero"])
def test_a_formula_with_no_value_stops_only_a_column_in_use(table, value):
    xml = [("<v></v>", value)]
    for options in {}, {"kinds": {"b": "number"}}, {"kinds": {"b": "text"}}:
        with pytest.raises(ValueError, match=r"column 'b' .* cell B2 .* recalculate it and save"):
            table(FORMULAS, xml=xml, **options)
    for options in {"ignore": ["b"]}, {"kinds": {"a": "number"}}:
        found = table([*FORMULAS, [None, "=A4*2"]], xml=xml, **options)
        assert found == {"a": [1, 2], "b": [None, None]}


def test_saved_values_are_read(table):
    calculated = ('fullCalcOnLoad="1"', "")
    assert table(FORMULAS, xml=[("<v></v>", "<v>0</v>"), calculated])["b"] == [0, 0]
    some = [("A2*2</f><v></v>", "A2*2</f><v>2</v>"), ("<v></v>", "<v>0</v>")]
    assert table(FORMULAS, xml=some)["b"] == [2, 0]
    blank = [some[0], ('r="B3"', 'r="B3" t="str"')]
    assert table(FORMULAS, xml=blank)["b"] == [2, None]


def test_formulas_outside_the_data(table):
    rows = [["=TODAY()"], ["a", "b"], ["x", 1], ["y", 2], ["Total", "=SUM(B3:B4)"]]
    assert table(rows) == {"a": ["x", "y"], "b": [1, 2]}
    rows = [["a", "b", "c"], ["x", 1, 3], ["y", 2, 4], ["Total", None, "=SUM(C2:C3)"]]
    assert table(rows, "A4:B4")["c"] == [3, 4]
    with pytest.raises(ValueError, match="header has a formula in cell C1"):
        table([["a", "b", "=A1"], [1, 2, 3]])
    with pytest.raises(ValueError, match=r"column 'c' .* cell C2"):
        table([["a", "b", "c"], [1, ArrayFormula("B2:C3", "=A2:A3")], [2]], ignore=["b"])


def test_a_merged_value_is_in_all_its_cells(table):
    rows = [["batch", "x", "y"], ["A", 1, 2], ["unseen", 3], [7, 4, 5], [None, None, 6], [None, 8]]
    assert table(rows, "A2:A3", "B3:C3", "A4:A5", "B4:B5") == {
        "batch": ["A", "A", "7", "7", None],
        "x": [1, 3, 4, 4, 8],
        "y": [2, 3, 5, 6, None],
    }


@settings(
    max_examples=15,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(st.tuples(st.integers(1, 3), st.booleans()), min_size=1, max_size=6))
def test_merging_equal_cells_changes_nothing(table, blocks):
    rows, merged = [["id", "a", "b"]], []
    for value, (height, is_wide) in enumerate(blocks):
        top = len(rows) + 1
        rows += [[f"r{top + k}", value, value if is_wide else k] for k in range(height)]
        merged.append(f"B{top}:{'C' if is_wide else 'B'}{len(rows)}")
    assert table(rows, *merged) == table(rows)


def test_merges_that_only_make_room(table):
    rows = [["name", None, "x"], ["a", None, 1], [], ["b", None, 2]]
    assert table(rows, "A1:B1", "A2:B3", "C2:C3", "A4:B4") == {"name": ["a", "b"], "x": [1, 2]}


@pytest.mark.parametrize("options", [{}, {"ignore": ["Z"]}, {"kinds": {"slump": "number"}}])
@pytest.mark.parametrize(
    ("lower", "names"),
    [
        (["early", "late"], ["early", "late"]),
        ([7, 28], ["Strength 7", "Strength 28"]),
        (["early", "late", "mm"], ["early", "late"]),
    ],
)
def test_merged_titles_and_headings(table, lower, names, options):
    rows = [["Trials of May"], ["batch", "Strength", None, "slump"], [None, *lower]]
    rows += [["First week"], [1, 2, 3, 4], [5, 6, 7, 8]]
    merged = ["A1:D1", "A2:A3", "B2:C2", "A4:D4"] + ["D2:D3"] * (len(lower) == 2)
    columns = zip(["batch", *names, "slump"], [[1, 5], [2, 6], [3, 7], [4, 8]], strict=True)
    assert table(rows, *merged, **options) == dict(columns)


def test_one_name_over_two_columns_is_refused(table):
    with pytest.raises(ValueError, match="two columns are named 'y'"):
        table([["x", "y"], [1, 2, 3], [4, 5, 6]], "B1:C1")


@pytest.mark.parametrize("far", ["XFD1", "A1048576", "XFD1048576"])
def test_far_styles_and_merges_cost_nothing(table, far):
    rows = [["batch", "x"], *(["A", x] for x in range(300))]

    def style(sheet):
        sheet[far].font = Font(bold=True)

    huge = '</sheetData><mergeCells><mergeCell ref="A2:A1048576"/><mergeCell ref="D1:XFD99999"/>'
    expected = table(rows)
    tracemalloc.start()
    found = table(rows, edit=style, xml=[("</sheetData>", f"{huge}</mergeCells>")])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == expected
    assert peak < 5e6


def test_hidden_cells_are_read_and_pointed_out(read):
    def hide(sheet):
        sheet.row_dimensions[3].hidden = sheet.column_dimensions["B"].hidden = True

    file = read(workbook([["a", "b"], [1, 2], [3, 4]], edit=hide), name=NAME)
    assert file.frame.to_dict("list") == {"a": [1, 3], "b": [2, 4]}
    assert [note for note in file.notes if isinstance(note, WarningNote)] == [
        "read row 3 too, though hidden or filtered out",
        "read 'b' too, though hidden",
    ]


@pytest.mark.parametrize("epoch", [None, MAC_EPOCH])
def test_formatted_values(table, epoch):
    def edit(sheet):
        sheet.parent.epoch = epoch or sheet.parent.epoch
        sheet["C2"].number_format = "0%"

    row = [datetime(2024, 1, 2), timedelta(hours=30), 0.155]
    found = table([["day", "wait", "share"], row, ["#N/A", "#REF!", "#DIV/0!"]], edit=edit)
    assert list(found.values()) == [[value, None] for value in row]


def test_the_sheet_with_the_known_names_is_chosen(table):
    def add(sheet):
        other = sheet.parent.create_sheet("Data")
        other.append(["x", "y"])
        other.append([1, 2])

    assert table([["a", "b"], [3, 4]], edit=add) == {"a": [3], "b": [4]}
    assert table([["a", "b"], [3, 4]], edit=add, kinds={"y": "number"})["y"] == [2]
    assert table([["Author", "me"], ["Lab", "ours"]], edit=add)["y"] == [2]
