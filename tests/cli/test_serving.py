"""JSON Lines, other libraries' model files, and classifiers with a threshold."""

import io
import json
from pathlib import Path
from zipfile import ZipFile

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV

import weald


def test_json_lines_give_what_csv_does(run, fit, penguins_csv, monkeypatch):
    table = pd.read_csv(penguins_csv).assign(tag="=1+1")
    records = (row.dropna().to_json() for _, row in table.iterrows())
    Path("rows.jsonl").write_text("\r\n".join(records) + "\r\n\r\n", "utf-8-sig")
    assert fit(Path("rows.jsonl"), "body_mass_g", "--drop", "tag").status == 0
    run("predict", "model.weald", "rows.jsonl", "-o", "out.jsonl")
    found = pd.read_json("out.jsonl", lines=True, precise_float=True)
    pd.testing.assert_frame_equal(found[list(table)], table, check_dtype=False)
    expected = run("predict", "model.weald", penguins_csv).table["predicted_body_mass_g"]
    assert found["predicted_body_mass_g"].tolist() == list(map(float, expected))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path("rows.jsonl").read_bytes())))
    assert run("predict", "model.weald", "-").out == Path("out.jsonl").read_text("utf-8")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"x": 1}\n{"x": ', "line 2"),
        ('[{"x": 1}]', "no object"),
        ('{"x": 1, "x": 2}', "a key twice"),
        ('{"x": 1}\n\n{"x": "one"}', "line 3"),
        ("", "lacks columns|no rows"),
    ],
)
def test_a_bad_line_is_named(run, fit, text, words):
    fit("x,y\n" + "".join(f"{k}.5,{k}\n" for k in range(9)), "y")
    Path("rows.jsonl").write_text(text)
    assert any(x in run("predict", "model.weald", "rows.jsonl").mistake for x in words.split("|"))


def test_commands_take_a_file_of_lightgbm(run, penguins_csv):
    table = pd.read_csv(penguins_csv).dropna().rename(columns={"island": "home island"})
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
    X, y = table.drop(columns="body_mass_g"), table["body_mass_g"]
    source = lightgbm.LGBMRegressor(n_estimators=30, verbose=-1).fit(X[::2], y[::2])
    source.booster_.save_model("m.txt")
    table[1::2].to_csv("held.csv", index=False)
    for command in "predict", "explain":
        found = run(command, "m.txt", "held.csv").table["predicted_y"].astype(float)
        np.testing.assert_allclose(found, source.predict(X[1::2]))
    assert run("design", "m.txt", "--maximize", "y", "--starts", 1).status == 0
    assert "weald convert" in run("predict", "m.txt", "held.csv", "--interval", 0.9).mistake
    assert run("convert", "m.txt", "--table", "held.csv", "--target", "body_mass_g").status == 0
    rows = run("predict", "m.weald", "held.csv", "--interval", 0.9).table
    ends = rows[["lower_body_mass_g", "body_mass_g", "upper_body_mass_g"]].astype(float)
    assert 0.85 < (ends.diff(axis=1).min(axis=1) >= 0).mean() < 0.99


@pytest.mark.parametrize("is_tuned", [True, False])
def test_a_threshold_is_saved_with_the_version(run, penguins_csv, is_tuned):
    X = pd.read_csv(penguins_csv).dropna()
    y, booster = X.pop("sex"), weald.GradientBoostingClassifier(n_estimators=5)
    fixed = FixedThresholdClassifier(booster, threshold=0.6, pos_label="female")
    model = TunedThresholdClassifierCV(booster, scoring="f1_macro", cv=2) if is_tuned else fixed
    weald.save(model.fit(X, y), "m.weald")
    X.to_csv("rows.csv", index=False)
    assert (model.predict(X) != model.estimator_.predict(X)).any()
    assert weald.load("m.weald").predict(X).tolist() == model.predict(X).tolist()
    for command in "predict", "explain":
        assert (
            run(command, "m.weald", "rows.csv").table["predicted_sex"].tolist()
            == model.predict(X).tolist()
        )
    with ZipFile("m.weald") as archive:
        assert json.loads(archive.read("model.json"))["weald_version"] == weald.__version__


def test_json_values_pass_through_as_they_are(run, fit):
    fit("x,y\n" + "".join(f"{k}.5,{k}\n" for k in range(9)), "y")
    rows = [
        {"x": 1, "id": 2**64 - 1, "a": "", "b": [1, 2]},
        {"x": 2.5, "id": 7, "a": 1, "b": "007"},
    ]
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    run("predict", "model.weald", "rows.jsonl", "-o", "out.jsonl")
    for given, line in zip(rows, Path("out.jsonl").read_text().splitlines(), strict=True):
        assert line.startswith(json.dumps(given)[:-1] + ', "predicted_y": ')
    assert str(2**64 - 1) in run("predict", "model.weald", "rows.jsonl").out
