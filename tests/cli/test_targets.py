"""Weights, exposure, support, censored values, survival times and gaps, in every command."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import weald

STOPPING = "--set", "early_stopping=true"


@pytest.fixture
def table():
    """Simulated rows, with a target of each kind."""
    rng = np.random.default_rng(0)
    x, years = rng.uniform(size=(2, 200)).round(3) + np.c_[[0, 0.5]]
    life, followed = np.exp(2 + 2 * x + 0.3 * rng.normal(size=200)), rng.uniform(10, 60, 200)
    columns = {
        "x": x,
        "years": years.round(3),
        "claims": rng.poisson(3 * x * years),
        "time": np.minimum(life, followed).round(2),
        "died": (life < followed).astype(int),
    }
    return pd.DataFrame(columns)


def csv(table, *columns):
    return table[["x", *columns]].to_csv(index=False)


def assert_is_the_librarys(X, y, weights=None, **parameters):
    expected = weald.GradientBoostingRegressor(n_estimators=20, random_state=0, **parameters)
    expected.fit(X, y, weights)
    np.testing.assert_array_equal(weald.load("model.weald").predict(X), expected.predict(X))


def test_a_weight_is_no_input(fit, run, table):
    assert fit(csv(table, "years", "time"), "time", "--weight", "years").status == 0
    assert_is_the_librarys(table[["x"]], table["time"], table["years"])
    Path("new.csv").write_text("x\n0.5\n")
    assert len(run("predict", "model.weald", "new.csv").table) == 1


def test_the_printed_scores_are_weighted(fit, table):
    is_light = table.index % 2 == 0
    table = table.assign(w=np.where(is_light, 1e-9, 1), y=np.where(is_light, 100, table["x"]))
    out = fit(csv(table, "w", "y"), "y", "--weight", "w").out
    model, baseline = map(float, re.search(r"RMSE +(\S+) +(\S+)", out).groups())
    assert model < baseline < 0.4


def test_an_exposure_multiplies_the_prediction(fit, run, table):
    table["claims"] = table["claims"].clip(0, 1)  # Still a number, and no class.
    out = fit(csv(table, "years", "claims"), "claims", "--exposure", "years").out
    assert re.search("years +exposure", out)
    assert_is_the_librarys(table[["x", "years"]], table["claims"], exposure="years")
    Path("new.csv").write_text("x,years\n0.5,1\n0.5,2\n")
    one, two = run("predict", "model.weald", "new.csv").table["predicted_claims"].map(float)
    assert two == pytest.approx(2 * one)
    for command in "predict", "explain":
        Path("new.csv").write_text("x,years\n0.5,1\n\n0.5,-2\n")
        assert "the first is on line 4." in run(command, "model.weald", "new.csv").mistake
        Path("new.csv").write_text("x\n0.5\n")
        assert "needs: 'years'" in run(command, "model.weald", "new.csv").mistake


@pytest.mark.parametrize(
    ("name", "no", "yes", "arguments"),
    [
        ("died", "0", "1", []),
        ("cens", "0.0", "1.0", []),
        ("e", "FALSE", "True", []),
        ("e", "no", "Yes", []),
        ("e", "N", "Y", []),
        ("status", "Alive", "Dead", []),
        ("status", "1", "2", ["--event-value", "2"]),
        ("censored", "yes", "no", ["--event-value", "No"]),
    ],
)
def test_an_event_column_makes_survival_times(fit, table, name, no, yes, arguments):
    written = table.assign(**{name: np.where(table["died"], yes, no)})
    outcome = fit(csv(written, "time", name), "time", "--event", name, *arguments)
    n_events = table["died"].sum()
    assert f"time: {n_events} exact, {200 - n_events} censored above a limit\n" in outcome.out
    y = weald.censored(table["time"], table["time"].where(table["died"] == 1, np.inf))
    assert_is_the_librarys(table[["x"]], y)


@pytest.mark.parametrize(
    ("name", "values"), [("status", "12"), ("e", "012"), ("e", "AB"), ("is_censored", "01")]
)
def test_it_asks_which_value_is_the_event(fit, table, name, values):
    table[name] = np.resize(list(values), len(table))
    assert "as in --event-value" in fit(csv(table, "time", name), "time", "--event", name).mistake


def test_every_command_takes_a_model_of_censored_values(fit, run, table):
    table["y"] = table["time"].where(table["time"] > 12, "<12").where(table["time"] < 35, ">35")
    outcome = fit(csv(table, "y"), "y", *STOPPING)
    assert re.search(r"y: \d+ exact, \d+ censored below a limit, \d+ censored above", outcome.out)
    assert_is_the_librarys(table[["x"]], weald.read_table("train.csv")["y"], early_stopping=True)

    outcome = run("predict", "model.weald", "train.csv", "--interval", 0.9, "--above", 20)
    assert "predicts the true value" in outcome.err
    assert outcome.table["y"].tolist() == table["y"].map(str).tolist()
    survival = weald.load("model.weald").predict_dist(table[["x"]]).sf(20)
    np.testing.assert_array_equal(outcome.table["probability_y_above_20"].map(float), survival)
    assert len(run("explain", "model.weald", "train.csv").table) == len(table)
    assert float(run("design", "model.weald", "--want", "y=20").table["lower_y"][0]) > 0
    table.loc[100:, "y"] = None
    Path("sheet.csv").write_text(csv(table, "y"))
    arguments = "--maximize", "y", "--candidates", "sheet.csv", "-o", "next.parquet"
    assert run("suggest", "model.weald", *arguments).status == 0
    assert not pd.read_parquet("next.parquet")["x"].isin(table["x"][:100]).any()


@pytest.mark.parametrize("kind", [["auto", "--set", "effort=fast"], ["soft-tree"]])
def test_other_kinds_of_model_give_survival_probabilities(run, table, kind):
    Path("t.csv").write_text(csv(table, "time", "died"))
    outcome = run("fit", "t.csv", "--target", "time", "--event", "died", "--model", *kind)
    assert "concordance" in outcome.out
    assert "RMSE" not in outcome.out
    Path("new.csv").write_text("x\n0.1\n0.8\n")  # The true medians are 9 and 37.
    early, late = run("predict", "t.weald", "new.csv", "--above", 18).table.iloc[:, -1].map(float)
    assert early < 0.2 < 0.8 < late


def test_intervals_in_parquet_are_a_censored_target(fit, run, table):
    y = weald.censored(table["time"], table["time"].where(table["died"] == 1, np.inf))
    table[["x"]].assign(time=y).to_parquet("t.parquet")
    assert fit(Path("t.parquet"), "time").status == 0
    assert_is_the_librarys(table[["x"]], y)
    for name in "out.csv", "out.xlsx", "out.parquet":
        assert run("predict", "model.weald", "t.parquet", "-o", name).status == 0


@pytest.mark.parametrize(
    ("values", "arguments"),
    [(["<=50K", ">50K"], []), (["<5", ">5"], []), (["1", "2", ">2"], ["--task", "classification"])],
)
def test_bands_are_classes(fit, table, values, arguments):
    assert fit(csv(table.assign(y=np.resize(values, 200)), "y"), "y", *arguments).status == 0
    assert list(weald.load("model.weald").classes_) == values


def test_a_row_teaches_the_targets_that_it_has(fit, table):
    table.loc[:29, "time"], table.loc[20:59, "years"] = np.nan, np.nan
    outcome = fit(csv(table, "time", "years"), "time", "--target", "years")
    assert "left out 10 rows with no target" in outcome.err
    assert "time: 170 exact, 20 missing\n  years: 160 exact, 30 missing\n" in outcome.out
    assert "nan" not in outcome.out
    kept = table.drop(range(20, 30))
    assert_is_the_librarys(kept[["x"]], kept[["time", "years"]])


@pytest.mark.parametrize(
    ("given", "support", "words"),
    [
        ([], "count", "a whole number of at least 0 (inferred; --support"),
        (["0:100"], (0, 100), "a number from 0 to 100 (as declared)"),
        (["-1:"], (-1, np.inf), "a number of at least -1"),
        (["claims=real"], "real", "a number (as declared)"),
        (["0:20:1"], (0, 20, 1), "a whole number from 0 to 20"),
    ],
)
def test_the_support_is_inferred_or_declared(fit, table, given, support, words):
    outcome = fit(
        csv(table, "claims"), "claims", *(x for text in given for x in ("--support", text))
    )
    assert f"Support of claims: {words}" in outcome.out
    assert weald.load("model.weald").support_ == support


def test_written_intervals_hold_only_possible_values(fit, run, table):
    supports = "--support", "0:60", "--support", "claims=count"
    fit(csv(table, "claims", "time"), "claims", "--target", "time", *supports, *STOPPING)
    assert weald.load("model.weald").support_ == {"claims": "count", "time": (0, 60)}
    predicted = run("predict", "model.weald", "train.csv", "--interval", 0.999).table
    designed = run("design", "model.weald", "--want", "time=20", "--interval", 0.999).table
    for written in predicted, designed:
        assert written[["lower_claims", "upper_claims"]].map(str.isdigit).all(axis=None)
        assert written["lower_time"].map(float).min() >= 0
        assert written["upper_time"].map(float).max() <= 60


@pytest.mark.parametrize(("suffix", "place"), [(".csv", "line 12"), (".xlsx", "row 12")])
@pytest.mark.parametrize(
    ("column", "value", "arguments", "cause"),
    [
        ("time", 101, ["--support", "0:100"], "is not a number from 0 to 100"),
        ("time", ">101", ["--support", "0:100"], "is not a number from 0 to 100"),
        ("time", -1, ["--event", "died"], "The time 'time' is negative"),
        ("died", None, ["--event", "died"], "The event 'died' is missing"),
        ("years", -1, ["--weight", "years"], "weight 'years' is negative"),
        ("years", None, ["--weight", "years"], "weight 'years' is missing"),
        ("years", -1, ["--exposure", "years"], "exposure 'years' is negative"),
    ],
)
def test_a_bad_row_has_the_files_number(fit, table, suffix, place, column, value, arguments, cause):
    table = table.head(30).astype(object)
    table.loc[3, "time"], table.loc[8, column] = None, value
    if suffix == ".csv":
        Path("t.csv").write_text(f"A title\n\n{table.to_csv(index=False)}")
    else:
        table.to_excel("t.xlsx", index=False, startrow=2)
    mistake = fit(Path(f"t{suffix}"), "time", *arguments).mistake
    assert cause in mistake
    assert f"in 1 of 29 rows; the first is on {place}." in mistake


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--support", "100:0"], "--support takes count, real"),
        (["--support", "5"], "--support takes count, real"),
        (["--support", "x=0:"], "'x' is not a target"),
        (["--support", "0:", "--support", "real"], "given twice"),
        (["--support", "0:", "--set", "support=real"], "leave one out"),
        (["--support", "0:", "--task", "classification"], "--support is for numbers"),
        (["--weight", "time"], "the target 'time' cannot also be given to --weight"),
        (["--weight", "yaers"], "--weight: There is no column 'yaers'"),
        (["--exposure", "years", "--drop", "years"], "cannot also be given to --drop"),
        (["--exposure", "years", "--model", "forest"], "cannot take --exposure: use --model"),
        (["--event", "died", "--model", "tree"], "additive, soft-tree or soft-forest"),
        (["--event", "died", "--target", "years"], "--event takes one --target"),
        (["--event", "died", "--event-value", "2"], "has no '2', only '0'"),
        (["--event-value", "1"], "add --event"),
    ],
)
def test_a_mistake_gets_one_line(run, table, arguments, cause):
    table.to_csv("t.csv", index=False)
    assert (
        cause in run("fit", "t.csv", "--target", "time", "--model", "boosting", *arguments).mistake
    )


@pytest.mark.parametrize(
    ("cells", "arguments"),
    [
        (["<0.1,1", "<0.2,1"], []),
        (["<5,1", "<10,1"], ["--task", "regression"]),
        (["5,0", "10,0"], ["--event", "e"]),
    ],
)
def test_a_target_needs_an_exact_value(fit, cells, arguments):
    mistake = fit("x,y,e\n" + "".join(f"{k},{x}\n" for k, x in enumerate(cells)), "y", *arguments)
    assert "on line 2. With no exact value at all" in mistake.mistake


def test_a_class_cannot_be_exceeded(fit, run, table):
    fit(csv(table, "died"), "died")
    assert (
        "--above is for numbers" in run("predict", "model.weald", "train.csv", "--above", 1).mistake
    )
