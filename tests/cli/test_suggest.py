from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import weald


@pytest.fixture
def plate(run):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"ligand": list("abcd") * 10, "heat": np.arange(40) * 2.5})
    table["well"] = [f"{i:03}" for i in range(40)]
    table.to_csv("all.csv", index=False, sep=";", decimal=",")
    done = table[:15].assign(gain=table["heat"][:15] + rng.normal(size=15))
    done.to_csv("done.csv", index=False)
    assert (
        run("fit", "done.csv", "--target", "gain", "--drop", "well", "--model", "forest").status
        == 0
    )
    return table


def test_it_picks_the_librarys_batch_with_the_files_own_cells(run, plate):
    options = "--candidates", "all.csv", "--measured", "done.csv", "-n", 4
    rows = run("suggest", "done.weald", "--maximize", "gain", *options).table
    model, done = weald.load("done.weald"), pd.read_csv("done.csv")
    batch = weald.suggest(model, maximize="gain", n=4, candidates=plate, measured=done)
    assert list(rows) == list(batch)
    assert list(rows["well"]) == list(batch["well"])
    np.testing.assert_allclose(rows["std"].astype(float), batch["std"])


def test_one_sheet_is_enough(run, plate):
    plate.assign(gain=pd.read_csv("done.csv")["gain"]).to_csv("sheet.csv", index=False)
    command = "suggest", "done.weald", "--maximize", "gain", "--candidates"
    expected = run(*command, "all.csv", "--measured", "done.csv").table
    for more in [], ["--measured", "sheet.csv"]:
        rows = run(*command, "sheet.csv", *more).table
        assert rows[["well", "mean"]].equals(expected[["well", "mean"]])


def test_an_empty_batch_is_a_failure_with_its_cause(run, plate):
    tables = "--candidates", "done.csv", "--measured", "done.csv"
    outcome = run("suggest", "done.weald", "--maximize", "gain", *tables)
    assert outcome.status == 1
    assert "15 are measured already" in outcome.err


def test_without_candidates_it_makes_them_up(run, plate):
    options = "--fix", "ligand=b", "--bound", "heat=10:20", "-o", "next.csv"
    assert "8 experiments" in run("suggest", "done.weald", "--minimize", "gain", *options).err
    rows = pd.read_csv("next.csv")
    assert (rows["heat"].between(10, 20) & (rows["ligand"] == "b")).all()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([], "give --maximize or --minimize"),
        (["--maximize", "gian"], "did you mean 'gain'"),
        (["--maximize", "gain", "--decimal", ","], "need --candidates"),
        (["--maximize", "gain", "--candidates", "thin.csv"], "lacks columns"),
        (["--maximize", "gain", "--measured", "done.csv", "-o", "done.csv"], "overwrite"),
    ],
)
def test_a_mistake_gets_one_line(run, plate, options, words):
    Path("thin.csv").write_text("ligand\na\n")
    assert words in run("suggest", "done.weald", *options).mistake
