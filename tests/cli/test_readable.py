"""The readable models on the command line: `fit --model`, `show` and `compress`."""

import pandas as pd
import pytest

import weald


@pytest.fixture
def fit_as(run, penguins_csv):
    def fit_as(kind, target, *settings):
        settings = [word for x in settings for word in ("--set", x)]
        return run(
            "fit", penguins_csv, "--target", target, "--model", kind, "-o", "m.weald", *settings
        )

    return fit_as


@pytest.mark.parametrize(
    ("kind", "target", "setting", "start"),
    [
        ("additive", "species", "learning_rate=0.5", "Each class's score is the sum"),
        ("optimal-tree", "species", "max_depth=2", "|--- "),
        ("mars", "body_mass_g", "max_terms=5", "body_mass_g = "),
    ],
)
def test_a_fitted_model_is_shown(run, fit_as, kind, target, setting, start):
    assert fit_as(kind, target, setting).status == 0
    shown = run("show", "m.weald").out
    assert shown == weald.export_text(weald.load("m.weald"))
    assert shown.startswith(start)


def test_an_additive_models_table_has_a_column_for_each_class(run, fit_as):
    fit_as("additive", "species", "learning_rate=0.5")
    assert run("show", "m.weald", "-o", "rules.csv").status == 0
    table = pd.read_csv("rules.csv")
    assert table["weight_Gentoo"][0] == pytest.approx(weald.load("m.weald").intercept_[2])


def test_mars_gives_a_formula_and_refuses_classes(run, fit_as):
    assert "use --model additive" in fit_as("mars", "species").mistake
    fit_as("mars", "body_mass_g")
    assert run("show", "m.weald", "--formula").out.strip() == weald.export_formula(
        weald.load("m.weald")
    )
    assert "'species' from A2" in run("show", "m.weald", "--formula").err
    assert "cells lacks" in run("show", "m.weald", "--formula", "--cell", "sex=Z9").mistake
    assert "MARS has an equation" in run("show", "m.weald", "-o", "rules.csv").mistake


def test_a_forest_is_compressed(run, fit_as, penguins_csv):
    fit_as("forest", "species", "n_estimators=20")
    assert (
        "predicts 'species'" in run("compress", "m.weald", penguins_csv, "--target", "sex").mistake
    )
    assert (
        run("compress", "m.weald", penguins_csv, "--target", "species", "--max-leaves", 30).status
        == 0
    )
    small, table = weald.load("m-small.weald"), weald.read_table(penguins_csv)
    assert small.n_leaves_ <= 30
    assert small.score(table.drop(columns="species"), table["species"]) > 0.97
    assert (
        "overwrite the input" in run("compress", "m.weald", penguins_csv, "-o", "m.weald").mistake
    )
