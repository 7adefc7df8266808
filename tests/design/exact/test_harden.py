import numpy as np
import pytest
from families import assert_same, mixed, reloaded

import weald

X, Y = mixed(1200)
X, Y = X.drop(columns="town"), Y - 2 * (X["town"].str[5:].astype(int) % 2) + abs(X["count"] - 2)
TRAIN, TEST = slice(800), slice(800, None)


@pytest.fixture(scope="module", params=["Regressor", "Classifier"])
def pair(request):
    y = Y.median() < Y if request.param == "Classifier" else Y
    soft = getattr(weald, f"SoftTree{request.param}")(depth=3, n_epochs=100, random_state=0)
    soft.fit(X[TRAIN], y[TRAIN])
    return soft, weald.harden(soft, X[TRAIN], y[TRAIN], random_state=0), y


def test_it_loses_little(pair):
    soft, hard, y = pair
    assert type(hard).__name__ == type(soft).__name__.replace("Soft", "Decision")
    assert hard.get_depth() <= 3
    assert hard.score(X[TEST], y[TEST]) > soft.score(X[TEST], y[TEST]) - 0.03
    assert 0.85 < hard.fidelity_ <= 1
    if not hasattr(hard, "classes_"):
        lower, upper = hard.predict_dist(X[TEST]).interval(0.9)
        assert 0.84 < np.mean((lower <= y[TEST]) & (y[TEST] <= upper)) < 0.97


def test_it_is_an_ordinary_tree(pair, tmp_path):
    hard = pair[1]
    assert_same(hard, reloaded(hard, tmp_path), X)
    assert "[colour is green]" in weald.export_text(hard)
    assert hard.feature_importances_.sum() == pytest.approx(1)
    if not hasattr(hard, "classes_"):
        values = weald.shap_values(hard, X[:9])
        np.testing.assert_allclose(values.base_values + values.values.sum(1), hard.predict(X[:9]))
        found = weald.inverse_design(hard, maximize="y", exact=True, n_starts=2, random_state=0)
        assert found.gap < 1e-4
        assert hard.predict(found.x)[0] >= hard.predict(X.dropna()[:600]).max() - 1e-6


def test_another_model_is_refused():
    with pytest.raises(TypeError, match=r"one soft tree.*weald\.distill"):
        weald.harden(weald.DecisionTreeRegressor(max_depth=1).fit(X, Y), X, Y)
