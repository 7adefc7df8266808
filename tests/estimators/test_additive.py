"""Additive models: their terms are the model, find the truth, and keep the booster's promises."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from families import mixed, numbers
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.isotonic import isotonic_regression

import weald
from weald.models.hard.predictor import Predictor
from weald.tables.features.feature_map import Features
from weald.tables.table import Table
from weald.training.additive import sweep
from weald.training.additive.terms import Term
from weald.training.boosting.records import GRADIENT


def regressor(**parameters):
    return weald.AdditiveRegressor(**{"random_state": 0, "calibration": None} | parameters)


@cache
def on_numbers():
    X, y = numbers(2000, 6)
    return regressor().fit(pd.DataFrame(X, columns=list("abcdef")), y)


def by_hand(model, row):
    """Add up a row's effects, as a person would from the tables."""
    total = model.intercept_
    for table in model.terms_.values():
        applies = np.ones(len(table), bool)
        for name in table.index.names:
            entries = table.index.get_level_values(name)
            if pd.isna(row[name]):
                applies &= entries.isna()
            else:
                is_range = isinstance(entries, pd.IntervalIndex)
                applies &= entries.contains(row[name]) if is_range else entries == row[name]
        (effect,) = table["effect"][applies]
        total += effect
    return total


@pytest.mark.parametrize("classifies", [False, True])
def test_the_tables_add_up_to_the_prediction(classifies):
    X, y = mixed()
    cls = weald.AdditiveClassifier if classifies else weald.AdditiveRegressor
    pairs = [("size", "colour"), ("town", "flag"), ("size", "count")]
    model = cls(interactions=pairs, random_state=0).fit(X, y > 0 if classifies else y)
    rows = pd.concat([X[:6], X[X["size"].isna()][:2]])
    expected = model.decision_function(rows) if classifies else model.predict(rows)
    assert_allclose([by_hand(model, row) for _, row in rows.iterrows()], expected, atol=1e-9)
    assert len(model.terms_) == 8


def test_it_finds_the_curves_and_the_pair():
    terms = on_numbers().terms_
    assert list(terms)[:3] == ["a", "a & c", "b"]
    x = np.linspace(-1.5, 1.5, 13)
    assert_allclose(terms["b"].loc[x, "effect"], np.sin(2 * x), atol=0.15)
    assert_allclose(terms["a"].loc[x, "effect"], 2 * x, atol=0.25)
    assert terms["f"]["effect"].std() < 0.03


def test_each_term_is_centred_and_a_curve_takes_what_its_column_does_alone():
    assert all(abs((x["effect"] * x["cover"]).sum()) < 1e-9 for x in on_numbers().terms_.values())
    X, _ = numbers(3000, 3)
    X[:, 1] = (X[:, 0] + X[:, 1]) / np.sqrt(2)
    terms = regressor(interactions=[(0, 1)]).fit(X, (X[:, 0] + 3) * X[:, 1]).terms_
    pair = terms["x0 & x1"]
    for k in 0, 1:
        left = (pair["effect"] * pair["cover"]).groupby(level=k, observed=True).sum().abs().sum()
        assert left < 0.2


def test_without_pairs_shap_values_are_the_effects():
    X, y = numbers()
    model = regressor(interactions=0).fit(X, y)
    found = weald.shap_values(model, X[:5])
    assert_allclose(found.values[:, 1], model.terms_["x1"].loc[X[:5, 1], "effect"], atol=1e-8)
    assert_allclose(found.base_values, model.intercept_)


def test_the_bands_hold_the_true_curve_about_as_often_as_they_say():
    x, held = np.linspace(-1.2, 1.2, 9), []
    for seed in range(12):
        X = (rng := np.random.default_rng(seed)).normal(size=(500, 2))
        y = np.sin(X[:, 0]) + X[:, 1] + rng.normal(size=500)
        curve = regressor(interactions=0).fit(X, y).terms_["x0"].loc[x]
        truth = np.sin(x) - np.sin(X[:, 0]).mean()
        held.append((curve["low"] <= truth) & (truth <= curve["high"]))
    assert 0.8 < np.mean(held) < 0.99


def test_a_monotonic_curve_rises_and_is_in_no_pair():
    X, y = numbers(600)
    model = regressor(monotonic_cst={1: 1, 0: 1}).fit(X, y)
    assert (np.diff(model.terms_["x1"]["effect"]) >= 0).all()
    assert np.ptp(model.terms_["x1"]["effect"]) > 0.5
    assert not any("x0 &" in name or "x1 &" in name for name in model.terms_)
    with pytest.raises(ValueError, match="can be in no pair"):
        regressor(monotonic_cst={0: 1}, interactions=[(0, 2)]).fit(X, y)


def test_an_exposure_multiplies_the_rate():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(-1, 1, 3000), "years": rng.uniform(0.1, 5, 3000)})
    model = regressor(exposure="years").fit(X, rng.poisson(X["years"] * np.exp(X["x"])))
    assert list(model.terms_) == ["x"]
    rows = pd.DataFrame({"x": [-0.5, 0.5, 0.5], "years": [1, 1, 4]})
    assert_allclose(model.predict(rows), rows["years"] * np.exp(rows["x"]), rtol=0.1)
    assert weald.export_text(model).startswith("The log of the prediction is log(years) plus")


@pytest.mark.parametrize("level", [0.1, 0.9])
def test_the_quantile_loss_finds_a_quantile(level):
    X, y = numbers(3000, noise=1)
    model = regressor(loss="quantile", alpha=level).fit(X[:1500], y[:1500])
    assert np.mean(y[1500:] < model.predict(X[1500:])) == pytest.approx(level, abs=0.04)


def test_it_learns_beyond_a_detection_limit():
    X, _ = numbers(1500)
    y = X[:, 0] + X[:, 1] + 0.5 * X[:, 2]
    seen = weald.censored(np.where(y < 0, -np.inf, y), np.maximum(y, 0))
    found = regressor(interactions=0).fit(X[:, :2], seen).predict([[-0.5, -0.5], [1, 1]])
    assert_allclose(found, [-1, 2], atol=0.3)


def test_several_classes_get_a_table_each():
    X, y = mixed()
    model = weald.AdditiveClassifier(random_state=0).fit(
        X, np.array(list("abc"))[np.digitize(y, [-1, 1])]
    )
    assert model.terms_["colour"].index.names == ["colour", "output"]
    assert model.terms_["colour"].loc[("green", "c"), "effect"] > 0
    assert model.intercept_.shape == (3,)


def test_times_are_listed_and_drawn_as_times():
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=300, tz="Europe/Oslo")})
    model = regressor(time=None).fit(days, np.arange(300) / 100 + (days["day"].dt.weekday > 4))
    assert model.terms_["day"].index.contains(days["day"][0]).sum() == 1
    assert len(weald.plot.terms(model)) == min(len(model.terms_), 9)


def test_the_plot_shows_the_effects_on_one_scale():
    first, pair, second = weald.plot.terms(on_numbers(), ["a", "a & c", "b"])
    assert_allclose(second.patches[1].get_data().values, on_numbers().terms_["b"]["effect"])
    assert first.get_ylim() == second.get_ylim()
    assert pair.collections[0].get_array().size == len(on_numbers().terms_["a & c"])
    with pytest.raises(ValueError, match="room for one term"):
        weald.plot.terms(on_numbers(), ["a", "b"], ax=Figure().subplots())


@pytest.mark.parametrize("bad", [[("x0",)], [(0, 0)], ["ab"], [(0, 9)]])
def test_bad_pairs_are_refused(bad):
    with pytest.raises(ValueError, match="interactions"):
        regressor(interactions=bad).fit(*numbers())


def test_too_many_columns_are_refused():
    with pytest.raises(ValueError, match="up to 2,000 columns"):
        regressor().fit(*numbers(20, 2001))


@settings(deadline=None, derandomize=True)
@given(st.integers(1, 9), st.integers(1, 5), st.integers(0, 99))
def test_a_terms_tree_looks_its_table_up(n_edges, n_levels, seed):
    rng = np.random.default_rng(seed)
    edges = (
        np.append(np.arange(n_edges - 1.0), np.inf),
        np.append(np.arange(n_levels) + 0.5, np.inf),
    )
    effects = rng.normal(size=(n_edges + 1, n_levels + 2, 2))
    term = Term((0, 1), edges, rng.random(effects.shape[:2]), effects, effects)
    x, levels = np.r_[np.arange(n_edges), np.nan], np.r_[: n_levels + 1, np.nan]
    rows = np.stack(np.meshgrid(x, levels, indexing="ij"), -1).reshape(-1, 2)
    tree = term.as_tree(np.array([0, n_levels]), 1.0, np.ones(2))
    assert_allclose(Predictor(tree).predict(Features.of(Table(rows)), 1), effects.reshape(-1, 2))


@settings(deadline=None, derandomize=True)
@given(st.integers(2, 30), st.sampled_from([-1, 1]), st.integers(0, 99))
def test_a_monotonic_step_is_the_isotonic_regression_of_the_free_one(n_cells, direction, seed):
    rng = np.random.default_rng(seed)
    cells = np.r_[:n_cells, rng.integers(0, n_cells, 100)].astype(np.uint16)
    g, tables = rng.normal(size=len(cells)), {}
    for own in 0, direction:
        shape, is_ordered = np.array([[1, n_cells + 1]]), np.ones((1, 2), bool)
        grids = sweep.Grids(
            cells[None], np.array([0, n_cells + 1]), shape, is_ordered, np.array([own])
        )
        gradients, scores = np.array([(x, 1) for x in g], GRADIENT), np.zeros(len(cells))
        tables[own], scratch = np.zeros(n_cells + 1), np.empty((sweep.SCRATCH_ROWS, n_cells + 1))
        pace = sweep.Pace(1.0, 1, 2.0, np.inf, 1.0 * len(cells))
        sweep.sweep(grids, np.array([0]), tables[own], scores, gradients, pace, seed, scratch)
        assert_allclose(scores, tables[own][cells])
        assert_allclose(gradients["g"], g + scores / 2, atol=1e-5)
    expected = isotonic_regression(
        tables[0][:-1], sample_weight=np.bincount(cells), increasing=direction > 0
    )
    assert_allclose(tables[direction][:-1], expected, atol=1e-5)
