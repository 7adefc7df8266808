"""A booster's exported intervals, against `predict_dist`."""

import numpy as np
import pandas as pd
import pytest
from families import mixed
from onnx_running import run

import weald

X, SIGNAL = mixed(400)
X = X.assign(years=np.random.default_rng(0).uniform(0.1, 1, 400))
DAYS = X.assign(day=pd.date_range("2024-01-01", periods=400))
rng = np.random.default_rng(1)
FAR = X[:12].assign(
    count=[*range(-20, 50, 7), np.nan, 3], colour="mauve", years=np.geomspace(1e-4, 2, 12)
)
CASES = {
    "plain": ({}, X, SIGNAL),
    "two outputs": ({}, X, np.c_[SIGNAL, 1e4 * X["count"] + 3e3 * rng.normal(size=400)]),
    "skewed": ({}, X, np.exp(SIGNAL / 2 + rng.normal(0, 0.7, 400))),
    "bounded": ({}, X, (50 + 40 * SIGNAL).clip(0, 100)),
    "exposure": ({"exposure": "years"}, X, rng.poisson(X["years"] * np.exp(SIGNAL / 3))),
    "censored": (
        {},
        X,
        weald.censored(
            np.minimum(np.exp(SIGNAL), 9), np.where(SIGNAL > 2.2, np.inf, np.exp(SIGNAL))
        ),
    ),
    "later rows": ({}, DAYS, SIGNAL + np.arange(400) / 50),
    "quantiles": (None, X, SIGNAL),
    "quantiles at a bound": (None, X, SIGNAL.clip(0)),
}


@pytest.mark.filterwarnings("ignore::weald.UnseenValueWarning")
@pytest.mark.parametrize("case", CASES)
def test_they_are_those_of_the_distribution(case):
    options, table, y = CASES[case]
    cls = weald.QuantileBoostingRegressor if options is None else weald.GradientBoostingRegressor
    model = cls(
        n_estimators=30, early_stopping=True, max_leaf_nodes=8, random_state=0, **options or {}
    )
    rows = pd.concat([X[:30], FAR])
    rows = rows.assign(day=pd.date_range("2023-11-01", periods=42, freq="15D"))[list(table)]
    exported = weald.to_onnx(model.fit(table, y), levels=[0.5, 0.95])
    found = dict(zip((x.name for x in exported.graph.output), run(exported, rows), strict=True))
    dist = model.predict_dist(rows)
    np.testing.assert_allclose(found["prediction"], model.predict(rows), rtol=1e-9)
    for k, level in enumerate([0.5, 0.95]):
        lower, upper = dist.interval(level)
        for name, expected in ("lower", lower), ("upper", upper):
            assert (np.abs(found[name][:, k] - expected) <= 1e-4 * (upper - lower) + 1e-9).all()


def test_other_models_are_refused():
    with pytest.raises(ValueError, match="Only a booster"):
        weald.to_onnx(weald.DecisionTreeRegressor().fit(X, SIGNAL), levels=0.9)
    with pytest.raises(ValueError, match="Call calibrate"):
        weald.to_onnx(weald.GradientBoostingRegressor(n_estimators=2).fit(X, SIGNAL), levels=0.9)
