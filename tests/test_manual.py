"""The manual's code runs, and prints what the manual says.

A page is one session in an empty folder with the examples: its blocks run in order.
"""

import re
import shlex
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from markdown_it import MarkdownIt
from sklearn import ensemble, tree

import weald
from weald.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/*.md"))]
NUMBER = re.compile(r"\d+\.\d+")


def blocks_of(page):
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    return [token for token in tokens if token.type == "fence"]


def run_python(page, block, names):
    padded = "\n" * (block.map[0] + 1) + block.content  # A traceback then shows the page's line.
    exec(compile(padded, page, "exec"), names)


def run_commands(block):
    for line in block.content.replace("\\\n", " ").splitlines():
        if line.startswith("weald "):
            assert main(shlex.split(line, comments=True)[1:]) == 0, line


def assert_alike(printed, shown):
    """A fit's last digits may depend on the processor."""
    assert NUMBER.sub("#", printed).split() == NUMBER.sub("#", shown).split()
    numbers = [np.array(NUMBER.findall(text), float) for text in (printed, shown)]
    np.testing.assert_allclose(*numbers, rtol=0.01)


def case_of(page):
    marks = [pytest.mark.slow] * (page == ROOT / "README.md")  # It fits Auto at its defaults.
    return pytest.param(page, id=page.relative_to(ROOT).as_posix(), marks=marks)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("page", [case_of(page) for page in PAGES if blocks_of(page)])
def test_a_page_runs(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names, printed = {}, ""
    for block in blocks_of(page):
        assert block.info in {"python", "sh", "text", "dockerfile"}
        if block.info == "python":
            run_python(page, block, names)
        elif block.info == "sh":
            run_commands(block)
        elif block.info == "text":
            assert_alike(printed, block.content)
        printed = capsys.readouterr().out
    plt.close("all")


def test_the_readme_links_every_page():
    linked = re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text(encoding="utf-8"))
    assert set(linked) == {page.name for page in ROOT.glob("docs/*.md")}


@pytest.mark.parametrize("role", ["Regressor", "Classifier"])
@pytest.mark.parametrize(
    "family", ["DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees", "Bagging"]
)
def test_trees_and_forests_have_scikit_learns_defaults(family, role):
    theirs = getattr(tree if family.endswith("Tree") else ensemble, family + role)().get_params()
    ours = getattr(weald, family + role)().get_params()
    assert {name: ours[name] for name in theirs} == theirs


@pytest.mark.parametrize(
    ("recipe", "peer"),
    [
        ("like_lightgbm", ensemble.HistGradientBoostingRegressor),
        ("like_scikit_learn", ensemble.GradientBoostingRegressor),
    ],
)
def test_a_recipe_grows_scikit_learns_trees(recipe, peer):
    page, names = ROOT / "docs/migrating.md", {}
    run_python(page, next(block for block in blocks_of(page) if recipe in block.content), names)
    rng = np.random.default_rng(0)
    X = rng.integers(0, 12, (2000, 4)).astype(float)
    y = np.sin(X[:, 0]) * X[:, 1] + X[:, 2] + rng.normal(size=len(X))
    ours, theirs = (model.fit(X, y).predict(X) for model in (names[recipe], peer()))
    np.testing.assert_allclose(ours, theirs, atol=1e-4)
