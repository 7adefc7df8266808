import numpy as np
import pandas as pd
import pytest
from families import mixed

import weald
from weald.reporting import checks
from weald.reporting.evaluation import Evaluation
from weald.reporting.scores import main_scores

X, SIGNAL = mixed(400)
RNG = np.random.default_rng(1)


def about(column, y=SIGNAL, name="extra"):
    table = X.assign(**{name: column})
    kind = weald.DecisionTreeRegressor if y.dtype.kind == "f" else weald.DecisionTreeClassifier
    model = kind(max_depth=4).fit(table[:300], y[:300]).model_
    truth = model.target.read(y[300:], 100)
    others = checks.check_columns(model, model.schema.read(table[300:]), truth)
    return " ".join([*checks.check_dropped_columns(model), *others])


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("extra", [f"sample {i}" for i in range(400)]),
        ("extra", RNG.permutation(400) + 1000),
        ("customerID", RNG.integers(0, 10**9, 400)),
    ],
)
def test_an_id_is_pointed_out(name, column):
    assert f"“{name}” looks like an id" in about(column, name=name)


@pytest.mark.parametrize(
    "column", [RNG.integers(0, 10**6, 400), RNG.random(400), SIGNAL + RNG.normal(0, 1, 400)]
)
def test_prices_measurements_and_good_predictors_are_not(column):
    assert about(column, name="paid") == ""


@pytest.mark.parametrize(
    ("column", "y"),
    [
        (np.exp(SIGNAL), SIGNAL),
        (np.where(SIGNAL > 0, "yes", "no"), SIGNAL > 0),
        (np.where(SIGNAL > 0, RNG.random(400), np.nan), SIGNAL > 0),
        (SIGNAL, SIGNAL > 0),
    ],
)
def test_a_leak_is_pointed_out(column, y):
    assert "“extra” may be a leak" in about(column, y)


def test_rare_and_new_classes_are_pointed_out():
    model = (
        weald.DecisionTreeClassifier().fit(X, np.where(np.arange(400) < 3, "rare", "usual")).model_
    )
    rare, new = checks.check_classes(model, np.r_[-1, 0, 0, np.ones(50, int)])
    assert "“rare” (2)." in rare
    assert "In 1 row" in new


def test_a_useless_or_overconfident_model_is_pointed_out():
    tree = weald.DecisionTreeRegressor(calibration=None).fit(X[:380], RNG.normal(size=380))
    evaluation = Evaluation.on_new_rows(tree, X[380:], RNG.normal(size=20))
    few, useless, sure = checks.check_scores(evaluation, main_scores(evaluation, tree))
    assert "only 20 held-out rows" in few
    assert "no better than a constant" in useless
    assert "surer than it should be" in sure


@pytest.mark.parametrize(("start", "share"), [(0, 1), (4000, 0.5), (5000, 0)])
def test_a_model_knows_what_fraction_of_some_rows_it_saw(start, share):
    table = pd.DataFrame(RNG.normal(size=(7000, 3))).mask(RNG.random((7000, 3)) < 0.1)
    y = RNG.normal(size=(7000, 1))
    model, rows = (
        weald.DecisionTreeRegressor(max_depth=1).fit(table[:5000], y[:5000]).model_,
        slice(start, start + 2000),
    )
    read = model.schema.read(table[rows].astype(np.float32))
    assert model.summary.sample.fraction_seen(read, y[rows]) == pytest.approx(share, abs=0.1)
