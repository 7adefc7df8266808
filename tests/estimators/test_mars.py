"""MARS: its passes against least squares, and its equation against its predictions."""

import numpy as np
import pandas as pd
import pytest
from families import mixed, numbers
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import make_friedman1

import weald
from weald.tables.examples import learn_examples
from weald.training.mars import backward, forward
from weald.training.mars.inputs import Inputs

BOUND = "Where y is below 5, take it as 5.\n"


def mars(**parameters):
    return weald.MARSRegressor(**{"calibration": None, "random_state": 0} | parameters)


def squared_error(columns, y):
    columns = np.transpose(columns)
    return np.sum((y - columns @ np.linalg.lstsq(columns, y)[0]) ** 2)


def evaluate(formula, cells):
    """Evaluate a formula as a spreadsheet would. An empty cell is ""."""
    functions = {
        "MAX": max, "MIN": min, "TRUE": True, "FALSE": False, "EXACT": lambda a, b: a == b,
        "OR": lambda *x: any(x), "AND": lambda *x: all(x), "NOT": lambda x: not x,
        "IF": lambda test, a, b: a if test else b, "NA": lambda: np.nan,
        "ISNUMBER": lambda x: not isinstance(x, str),
    }  # fmt: skip
    code = formula[1:]
    return eval(code.replace("=", "==").replace("<>", "!="), functions | cells)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 999))
def test_each_candidates_gain_is_that_of_least_squares(seed):
    X, y = numbers(120, 3, seed)
    X[:, 1] = X[:, 1].round()
    schema, _, rows = learn_examples(
        X, y, None, None, classify=False, class_weight=None, categorical_features=None
    )
    roots = np.random.default_rng(seed).uniform(0.5, 1, len(y))
    search = forward.ForwardPass(Inputs(schema, rows, y[:, None], 0), y, roots, 2)
    search.run(5, lambda *_: None)
    before = squared_error(search.columns, y * roots)
    for parent in search.parents:
        gains = forward._gains(
            parent, search._products(parent.values[None] * search.residuals)[0], 0.0
        )
        for j, k in np.argwhere(parent.is_allowed)[::3]:
            pair = [
                parent.values * np.maximum(s * (search.x[j] - search.knots[j, k]), 0)
                for s in (1, -1)
            ]
            expected = before - squared_error(search.columns + pair, y * roots)
            assert gains[j, k] == pytest.approx(expected, abs=1e-6 * before)


@settings(deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(1, 7))
def test_pruning_drops_the_least_useful_term_each_time_and_keeps_the_best_set(seed, max_terms):
    rng = np.random.default_rng(seed)
    columns = np.vstack([np.ones(60), rng.normal(size=(6, 60))])
    y, sets = rng.normal(0, 0.6, 7) @ columns + rng.normal(size=60), [list(range(7))]
    while len(sets[-1]) > 1:
        smaller = ([x for x in sets[-1] if x != dropped] for dropped in sets[-1][1:])
        sets.append(min(smaller, key=lambda x: squared_error(columns[x], y)))
    expected = min(
        sets[-max_terms:],
        key=lambda x: squared_error(columns[x], y) / (1 - (3.5 * len(x) - 2.5) / 60) ** 2,
    )
    kept, coefficients = backward.prune_terms(columns, y, 60, max_terms)
    assert kept.tolist() == expected
    assert_allclose(coefficients, np.linalg.lstsq(columns[kept].T, y)[0])


def test_it_recovers_an_equation():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 10, (600, 3)), columns=["a", "b", "noise"])
    y = pd.Series(5 + 2 * np.maximum(X["a"] - 4, 0) * np.maximum(7 - X["b"], 0), name="y")
    assert (
        weald.export_text(mars().fit(X, y))
        == "y = 5\n    + 2 * MAX(0, a - 4) * MAX(0, 7 - b)\n" + BOUND
    )


def test_it_fits_friedmans_function_and_leaves_the_noise_columns_out():
    (X, y), (new, truth) = (
        make_friedman1(1000, noise=1, random_state=0),
        make_friedman1(2000, random_state=1),
    )
    model = weald.MARSRegressor(random_state=0).fit(X, y)
    assert np.std(model.predict(new) - truth) < 0.45
    assert model.feature_importances_[5:].sum() < 0.005
    low, high = model.predict_dist(new).interval(0.9)
    noisy = truth + np.random.default_rng(0).normal(size=len(new))
    assert np.mean((low < noisy) & (noisy < high)) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("degree", [1, 3])
def test_the_limits_hold(degree):
    X, _ = numbers(500)
    model = mars(max_terms=6, max_degree=degree).fit(X, np.prod(X[:, :3] + 2, axis=1))
    assert model.n_terms_ <= 6
    assert model.model_.member.factors.shape[1] == degree


def test_few_groups_do_not_hide_what_varies_within_them():
    X, y = numbers(400)
    assert mars().fit(X, y, groups=np.arange(400) % 6).score(*numbers(seed=1)) > 0.9


def test_groups_that_share_their_inputs_and_noise_earn_few_terms():
    X, _ = numbers(20, 6)
    rows, y = X.repeat(20, axis=0), np.random.default_rng(1).normal(size=20).repeat(20)
    assert mars().fit(rows, y, groups=np.arange(400) // 20).n_terms_ <= 4


def test_no_term_rests_on_a_few_rows():
    X, y = numbers(500)
    X[:, 3], y[:2] = np.arange(500) >= 2, y[:2] + 6
    model = mars().fit(X, y)
    terms = np.c_[np.ones(500), model.apply(X)]
    assert (np.linalg.qr(terms)[0] ** 2).sum(axis=1)[:2].max() < 0.3


def test_predictions_keep_to_the_bounds_and_a_large_constant_keeps_its_digits():
    X = numbers()[0][:, :2]
    counts = np.random.default_rng(0).poisson(np.exp(X[:, 0] + X[:, 1]))
    assert mars().fit(X, counts).predict(numbers(2000, 3, seed=1)[0][:, :2]).min() == 0
    x = np.arange(100.0)[:, None] % 11
    assert "10000123.4" in weald.export_text(mars().fit(x, 10_000_123.4 + 2 * x[:, 0]))


def test_the_formula_gives_the_predictions():
    X, y = mixed(600)
    X = X.drop(columns="town")
    X.loc[::9, "colour"], y = None, y + 3 * (np.arange(600) % 9 == 0) + X["count"] * X["flag"]
    model, rows = mars().fit(X, y), X[:40].copy()
    rows.loc[2, "size"] = 1e9
    rows = rows.astype(object)
    rows.loc[3, ["count", "flag"]] = None
    formula = weald.export_formula(model)
    cells = (
        dict(zip(["A2", "B2", "C2", "D2"], x, strict=True))
        for x in rows.where(rows.notna(), "").to_numpy()
    )
    with pytest.warns(weald.UnseenValueWarning):
        assert_allclose([evaluate(formula, x) for x in cells], model.predict(rows), atol=1e-10)
    assert np.isnan(evaluate(formula, {"A2": 0, "B2": 1, "C2": "Red ", "D2": True}))
    assert all(x in formula for x in ("A2", "B2", "C2", "D2"))
    assert "Where size is missing, take it as" in weald.export_text(model)


def test_a_level_stays_text_in_a_formula():
    X = pd.DataFrame({"c": ['a", 1)+CALL("', "b", "c"] * 30})
    formula = weald.export_formula(mars().fit(X, X["c"].str.len()), {"c": "Z9"})
    assert 'EXACT(Z9, "a"", 1)+CALL(""")' in formula


def test_a_formula_is_refused_where_it_would_be_wrong():
    X, y = mixed()
    with pytest.raises(ValueError, match="cannot read 'town'"):
        weald.export_formula(mars().fit(X, y))
    with pytest.raises(ValueError, match="cells lacks the column 'size'"):
        weald.export_formula(mars().fit(X[["size", "count"]], y), {"count": "A1"})
