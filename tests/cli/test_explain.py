from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import weald


def sums(table, suffix=""):
    parts = table.filter(regex=f"^(base|contribution_.*){suffix}$")
    return parts.astype(float).sum(axis=1)


def test_rows_keep_their_cells_and_the_contributions_add_up(fit, run, penguins_csv):
    fit(penguins_csv, "body_mass_g")
    table = run("explain", "model.weald", penguins_csv).table
    original = pd.read_csv(penguins_csv, dtype=str, keep_default_na=False)
    pd.testing.assert_frame_equal(table[list(original)], original)
    np.testing.assert_allclose(sums(table), table["predicted_body_mass_g"].astype(float))
    found = weald.shap_values(weald.load("model.weald"), pd.read_csv(penguins_csv)).to_frame()
    np.testing.assert_allclose(table["contribution_sex"].astype(float), found["sex"])


def test_each_target_has_its_own_columns(fit, run, penguins_csv):
    fit(penguins_csv, "body_mass_g", "--target", "year")
    table = run("explain", "model.weald", penguins_csv).table
    np.testing.assert_allclose(sums(table, "_to_year"), table["predicted_year"].astype(float))


@pytest.mark.parametrize("model", ["boosting", "forest"])
@pytest.mark.parametrize("label", [None, "female"])
def test_of_two_classes_the_second_is_explained_unless_asked(fit, run, penguins_csv, model, label):
    fit(penguins_csv, "sex", "--model", model)
    table = run("explain", "model.weald", penguins_csv, *["--class", label] * bool(label)).table
    expected = run("predict", "model.weald", penguins_csv).table[f"probability_{label or 'male'}"]
    assert set(table["explained_sex"]) == {label or "male"}
    found = expit(sums(table)) if table["units"][0] == "log-odds" else sums(table)
    np.testing.assert_allclose(found, expected.astype(float), atol=1e-12)


def test_of_more_classes_each_row_s_likeliest_is(fit, run, penguins_csv):
    fit(penguins_csv, "species", "--model", "forest")
    table = run("explain", "model.weald", penguins_csv).table
    probabilities = run("predict", "model.weald", penguins_csv).table.filter(like="probability_")
    assert table["explained_species"].equals(table["predicted_species"])
    np.testing.assert_allclose(sums(table), probabilities.astype(float).max(axis=1))


def test_a_background_sets_the_base_and_permutations_the_method(run, penguins_csv):
    few = penguins_csv.with_name("new-penguins.csv")
    run(
        "fit",
        penguins_csv,
        "--target",
        "year",
        "--drop",
        "species",
        "--model",
        "soft-tree",
        "--set",
        "n_epochs=5",
    )
    outcome = run("explain", "penguins.weald", few, "--background", few, "--permutations", 2)
    table = outcome.table[["base", "predicted_year"]].astype(float)
    assert table["base"][0] == pytest.approx(table["predicted_year"].mean(), abs=1e-9)
    assert "are sampled" in outcome.err
    assert "are exact" in run("explain", "penguins.weald", few).err


def test_mistakes_get_one_line(fit, run, penguins_csv):
    fit(penguins_csv, "species")
    explain = "explain", "model.weald", penguins_csv
    assert "the classes are 'Adelie'" in run(*explain, "--class", "Emperor").mistake
    assert "--permutations takes" in run(*explain, "--permutations", 0).mistake
    Path("rows.csv").write_text("a\n1\n")
    assert "rows.csv lacks columns" in run(*explain, "--background", "rows.csv").mistake
    assert "overwrite" in run(*explain, "--background", "rows.csv", "-o", "rows.csv").mistake


def test_fit_writes_a_report_with_the_scores_that_it_prints(fit, penguins_csv):
    assert "must end in .html" in fit(penguins_csv, "sex", "--report", "train.csv").mistake
    assert "no folder" in fit(penguins_csv, "sex", "--report", "absent/page.html").mistake
    assert not Path("model.weald").exists()
    outcome = fit(penguins_csv, "sex", "--report", "page.html")
    accuracy = next(line for line in outcome.out.splitlines() if "accuracy" in line).split()[1]
    assert f"<b>{accuracy}</b>" in Path("page.html").read_text("utf-8")
    assert outcome.out.endswith("Wrote the report to page.html.\n")
    assert "The true value is" not in Path("page.html").read_text("utf-8")


def test_fit_shows_rows_in_its_report_when_asked(fit, penguins_csv):
    assert "add --report" in fit(penguins_csv, "sex", "--show-rows").mistake
    fit(penguins_csv, "sex", "--report", "page.html", "--show-rows")
    assert "The true value is" in Path("page.html").read_text("utf-8")
