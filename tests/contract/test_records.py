"""Every function of a model and X reads rows that name their cells as it does their DataFrame."""

import numpy as np
import pandas as pd
import pytest

import weald

X = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=["a", "b", "c"])
Y = (3 * X["a"] + X["b"]).rename("y")
TREE = weald.DecisionTreeRegressor(max_depth=3, random_state=0)
ANSWERS = {
    "fit": lambda m, x: type(m)(max_depth=1).fit(x, Y).predict(X),
    "shap_values": lambda m, x: weald.shap_values(m, x, x).values,
    "importance": lambda m, x: (
        weald.permutation_importance(m, x, Y, random_state=0).to_frame().sort_index()
    ),
    "partial_dependence": lambda m, x: weald.partial_dependence(m, x, "a").average,
    "novelty": weald.novelty,
    "distill": lambda m, x: weald.distill(m, x, random_state=0).predict(X),
    "suggest": lambda m, x: weald.suggest(m, maximize="y", candidates=x)[["a", "b", "mean"]],
    "conformal": lambda m, x: weald.ConformalRegressor(m, random_state=0).fit(x, Y).predict(X),
    "tune": lambda m, x: weald.tune(m, x, Y, 1, cv=2, random_state=0, verbose=False).predict(X),
}


@pytest.mark.parametrize("name", ANSWERS)
def test_records_in_another_order(name):
    model, turned = TREE.fit(X, Y), X.iloc[:, ::-1]
    expected = ANSWERS[name](model, turned)
    series = [row for _, row in turned.iterrows()]
    for rows in turned.to_dict("records"), series, list(turned.itertuples(index=False)):
        np.testing.assert_allclose(ANSWERS[name](model, rows), expected)
