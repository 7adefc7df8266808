import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from awkward import CHINESE, CLASSES, IMAGE, LONG, MONEY, SCRIPT, awkward
from families import numbers, reloaded
from sklearn.frozen import FrozenEstimator

import weald
from weald.reporting import pictures
from weald.reporting.training_overlap import are_new

X, Y, KIND = awkward(300)
NEW, NEW_Y, NEW_KIND = awkward(150, seed=1)

# Added to a copy of the page that has no security policy, so that only escaping protects it.
PROBE = """<script>addEventListener("load", () => {
  const svg = x => new DOMParser().parseFromString(new TextDecoder().decode(
    Uint8Array.from(atob(x.src.split(",")[1]), c => c.charCodeAt(0))), "image/svg+xml");
  const images = [...document.images], root = document.documentElement;
  document.body.textContent = JSON.stringify({
    title: document.title, text: document.body.innerText, scripts: document.scripts.length,
    widths: images.map(x => x.naturalWidth), overflow: root.scrollWidth - root.clientWidth,
    fetched: performance.getEntriesByType("resource").map(x => x.name),
    drawn: images.flatMap(x => [...svg(x).querySelectorAll("text")].map(x => x.textContent)),
  });
})</script>"""


def in_chromium(path):
    browser = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if browser is None:
        pytest.skip("Chromium is not installed.")
    page = re.sub('<meta http-equiv="Content-Security-Policy".*?>', "", path.read_text("utf-8"))
    (probed := path.with_name("probed.html")).write_text(page + PROBE, "utf-8")
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    flags = ["--headless", "--no-first-run", *(f"--disable-{x}" for x in quiet), "--dump-dom"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *flags, f"--user-data-dir={path.parent / 'profile'}", probed.as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
    return json.loads(html.unescape(re.search("<body>(.*)</body>", dom.stdout, re.DOTALL)[1]))


@pytest.mark.parametrize(("show_rows", "n_pictures"), [(False, 12), (True, 14)])
def test_in_a_browser_markup_stays_text_and_every_picture_loads(tmp_path, show_rows, n_pictures):
    model = weald.GradientBoostingClassifier(n_estimators=30, random_state=0).fit(X, KIND)
    page = weald.report(model, NEW, NEW_KIND, tmp_path / "report.html", show_rows=show_rows)
    found = in_chromium(page)
    assert (found["title"], found["scripts"]) == ("A model of </title>", 1)
    assert (found["fetched"], found["overflow"]) == ([], 0)
    assert len(found["widths"]) == n_pictures
    assert min(found["widths"]) > 300
    for name in SCRIPT, IMAGE, MONEY, LONG, CHINESE, *CLASSES:
        assert name in found["text"]
    assert {MONEY, CHINESE, *CLASSES} <= set(found["drawn"])


@pytest.fixture
def words(tmp_path, monkeypatch):
    """Return a report's text. Its pictures are made, but for speed not rendered."""
    monkeypatch.setattr(pictures.Figure, "savefig", lambda *_, **__: None)

    def words(*arguments, **options):
        page = weald.report(*arguments, tmp_path / "report.html", **options).read_text("utf-8")
        return " ".join(html.unescape(re.sub("<[^>]*>", " ", page.partition("<body>")[2])).split())

    return words


def score(text, name):
    return [float(x) for x in re.search(rf"{name} (\S+) (\S+)", text).groups()]


def forest():
    return weald.RandomForestRegressor(30, random_state=0)


def test_new_rows_are_scored_beside_a_constant(words):
    model = forest().fit(X, Y)
    text = words(model, NEW, NEW_Y, title="Trial <7>")
    lower, upper = model.predict_dist(NEW).interval(0.9)
    errors = model.predict(NEW) - NEW_Y
    assert text.startswith("Trial <7> RandomForestRegressor (n_estimators=30, random_state=0)")
    assert "150 rows that are taken as new" in text
    assert "None of the checks" in text
    assert score(text, "RMSE") == pytest.approx([np.sqrt(np.mean(errors**2)), np.std(NEW_Y)], 1e-3)
    assert score(text, "inside the 90% interval")[0] == pytest.approx(
        NEW_Y.between(lower, upper).mean(), 1e-3
    )


def test_training_rows_are_never_scored_as_held_out(words):
    tree = weald.DecisionTreeRegressor(random_state=0).fit(X, Y)
    text = words(tree, X[::-1], Y[::-1], sample_weight=np.arange(300) < 250)
    assert "A copy of the model was fitted to 200 rows, and measured on the other 50" in text
    assert score(text, "RMSE")[0] > 1
    assert score(words(tree, X, Y, held_out=True), "RMSE")[0] < 1e-9


def test_rounded_training_rows_are_known_and_repeated_new_ones_are_not():
    rng = np.random.default_rng(0)
    table, y = rng.normal(size=(800, 4)), rng.normal(size=800)
    model = weald.DecisionTreeRegressor().fit(table[:400], y[:400]).model_
    assert not are_new(model, table[:400].round(4), y[:400].round(4))[0]
    assert are_new(model, table[400:], y[400:]) == (True, [])
    table, y = rng.integers(0, [2, 3, 60], (1000, 3)), rng.integers(0, 2, 1000)
    model = weald.DecisionTreeClassifier().fit(table[:800], y[:800]).model_
    assert are_new(model, table[800:], y[800:])[0]
    assert are_new(model, table[:800], y[:800]) == are_new(model, table, y) == (False, [])


@pytest.mark.parametrize("kind", ["Regressor", "Classifier"])
def test_a_loaded_model_is_not_fooled_by_a_part_or_an_edited_copy_of_its_table(kind, tmp_path):
    table, y = numbers(600, noise=1.0)
    y = y if kind == "Regressor" else y > 0
    forest = getattr(weald, f"RandomForest{kind}")(30, random_state=0).fit(table[:400], y[:400])
    model = reloaded(forest, tmp_path).model_
    assert are_new(model, table[399::-1], y[399::-1]) == (False, [])
    for rows, digits in (slice(200), 20), (slice(600), 20), (slice(100), 2):
        is_new, (remark,) = are_new(model, table[rows].round(digits), y[rows])
        assert not is_new
        assert "taken as training rows" in remark
    assert "far smaller" in are_new(forest.model_, table[:100].round(2), y[:100])[1][0]
    is_new, (remark,) = are_new(model, table[400:], y[400:])
    assert is_new
    assert "cannot recognise single rows" in remark


def test_groups_that_nothing_is_fitted_with_get_a_warning(words):
    with pytest.warns(UserWarning, match="groups has no effect"):
        words(weald.DecisionTreeRegressor(max_depth=1).fit(X, Y), NEW, NEW_Y, groups=NEW_KIND)


def test_auto_is_scored_on_its_folds_even_after_loading(words, tmp_path):
    auto = weald.AutoRegressor(effort="fast", cv=2, random_state=0).fit(X[:100], Y[:100])
    weald.save(auto, tmp_path / "auto.weald")
    text = words(weald.load(tmp_path / "auto.weald"), X[:100], Y[:100])
    assert "cross-validation on 100 training rows" in text
    assert score(text, "RMSE")[0] == pytest.approx(auto.held_out_score_, 1e-3)
    assert score(text, "inside the 90% interval")[0] > 0.8
    assert "A copy of the model" in words(auto, X[99::-1], Y[99::-1])


def test_several_targets_get_their_own_scores_and_pictures(words):
    y = pd.DataFrame({"kind": KIND, "big": Y > 4})
    text = words(weald.RandomForestClassifier(5, time=None, random_state=0).fit(X, y), X, y)
    assert (text.count("log loss"), text.count("ROC"), text.count("middling")) == (2, 1, 2)


def test_a_model_without_intervals_and_one_without_held_out_rows_say_so(words):
    booster = weald.GradientBoostingRegressor(n_estimators=5, time=None)
    assert "no held-out intervals" in words(booster.fit(X, Y), NEW, NEW_Y)
    text = words(booster, X, Y, groups=np.zeros(300))
    assert "too few rows, or groups" in text
    assert "RMSE" not in text


def test_what_cannot_be_reported_is_refused_and_an_old_page_kept(tmp_path):
    model, path = forest().fit(X, Y), tmp_path / "report.html"
    path.write_text("old")
    conformal = weald.ConformalRegressor(FrozenEstimator(model)).fit(NEW, NEW_Y)
    with pytest.raises(ValueError, match="Pass rows that it never saw"):
        weald.report(conformal, X, Y, path)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        weald.report(model, X, NEW_Y, path)
    with pytest.raises(FileNotFoundError, match="there is no folder"):
        weald.report(model, X, Y, tmp_path / "absent" / "report.html")
    assert path.read_text() == "old"
