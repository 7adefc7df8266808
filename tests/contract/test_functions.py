"""Every explanation, of every estimator."""

import numpy as np
import pytest
from families import FAMILIES, answer, mixed
from scipy.special import expit
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

import weald

X, SIGNAL = mixed(160)


@pytest.fixture(scope="module", params=FAMILIES, ids=lambda family: family.cls.__name__)
def model(request):
    return request.param().fit(X, request.param.target(SIGNAL))


def explained(model, rows):
    found = answer(model, rows)
    return found[:, 1] if found.ndim == 2 else found


@pytest.mark.parametrize("background", [None, X[-6:]], ids=["own", "given"])
def test_the_base_and_the_values_add_up_to_the_answer(model, background):
    rows = X[:3].assign(town=["town 1", "nowhere", None])
    found = weald.shap_values(model, rows, background)
    total = found.base_values + found.values.sum(axis=1)
    assert found.exact
    assert found.values.shape == (3, 5)
    np.testing.assert_allclose(
        expit(total) if found.units == "log-odds" else total, explained(model, rows), atol=1e-9
    )
    pairs = weald.shap_interaction_values(model, rows, background)
    np.testing.assert_allclose(pairs.values.sum(axis=1), found.values, atol=1e-9)


def test_no_rows_give_no_values(model):
    found = weald.shap_values(model, X[:0])
    assert (found.values.shape, found.to_frame().shape) == ((0, 5), (0, 5))


def test_partial_dependence_is_the_mean_with_a_column_overwritten(model):
    for name in "size", "colour":
        found = weald.partial_dependence(model, X[:30], name, grid_resolution=4)
        curves = np.transpose([explained(model, X[:30].assign(**{name: x})) for x in found.grid])
        np.testing.assert_allclose(found.individual, curves, atol=1e-12)
        np.testing.assert_allclose(found.average, curves.mean(axis=0), atol=1e-12)


def test_importances_have_the_columns_names(model):
    y = SIGNAL > 0 if hasattr(model, "classes_") else SIGNAL
    shuffled = weald.permutation_importance(model, X, y, n_repeats=2, random_state=0)
    assert shuffled.baseline_score == model.score(X, y)
    assert shuffled.to_frame().loc["colour", "importance"] > 0
    gains = weald.impurity_importance(model).to_frame()["importance"]
    np.testing.assert_array_equal(gains[X.columns], model.feature_importances_)


@pytest.mark.parametrize(
    "family", [x for x in FAMILIES if not x.is_blend], ids=lambda x: x.cls.__name__
)
def test_a_constant_target_is_owed_to_no_column(family):
    constant = family().fit(X[:40], np.ones(40, int))
    for background in None, X[:5]:
        np.testing.assert_allclose(
            weald.shap_values(constant, X[:2], background).values, np.zeros((2, 5)), atol=1e-6
        )


def test_a_conformal_estimator_is_explained_by_the_one_inside():
    conformal = weald.ConformalRegressor(weald.RandomForestRegressor(3)).fit(X, SIGNAL)
    found = weald.shap_values(conformal, X)
    np.testing.assert_allclose(found.base_values + found.values.sum(axis=1), conformal.predict(X))
    assert weald.permutation_importance(conformal, X, SIGNAL).importances_mean.max() > 0
    assert weald.export_text(conformal) == weald.export_text(conformal.estimator_)


@pytest.mark.parametrize(
    "explain",
    [
        lambda model: weald.shap_values(model, X),
        lambda model: weald.permutation_importance(model, X, SIGNAL),
        lambda model: weald.partial_dependence(model, X, "size"),
        lambda model: weald.plot.tree(model),
        lambda model: weald.report(model, X, SIGNAL, "unwritten.html"),
    ],
)
def test_an_unfitted_or_foreign_model_is_refused(explain):
    with pytest.raises(NotFittedError):
        explain(weald.RandomForestRegressor())
    with pytest.raises(TypeError, match="not a Ridge"):
        explain(Ridge())
