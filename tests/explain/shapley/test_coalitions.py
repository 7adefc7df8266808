"""Enumerated and sampled values, for soft models and Auto."""

import numpy as np
import pytest
from families import mixed, numbers
from shapley_reference import background_game, interactions, shapley

import weald
from weald.explain.shapley.coalitions import CoalitionExplainer, _antithetic_permutations


@pytest.mark.parametrize(
    "model",
    [
        weald.SoftTreeRegressor(depth=2, n_epochs=20, leaf_type="affine"),
        weald.SoftForestClassifier(n_estimators=2, depth=2, n_epochs=20),
        weald.AutoRegressor(effort="fast", cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_few_columns_are_enumerated(model):
    X, signal = mixed(120)
    classifies = hasattr(model, "predict_proba")
    model.set_params(random_state=0).fit(X, np.digitize(signal, [-1, 1]) if classifies else signal)
    row, background = X[:1], X[50:58]
    game = background_game(model.predict_proba if classifies else model.predict, row, background)
    values = weald.shap_values(model, row, background)
    assert values.exact
    np.testing.assert_allclose(values.values[0], shapley(game, 5).squeeze(), atol=1e-10)
    pairs = weald.shap_interaction_values(model, row, background).values[0]
    np.testing.assert_allclose(pairs, interactions(game, 5).squeeze(), atol=1e-10)


def explain(function, n_permutations, pairs, p=9):
    """Return the sampled values for a row of ones against one of zeros, and the truth."""

    def predict(points):
        return function(points.T)[:, None]

    explainer = CoalitionExplainer(
        predict, np.ones(p, bool), np.zeros((1, p)), n_permutations, pairs, 0
    )
    found = explainer.explain(np.ones((1, p)), 0)[0, ..., 0]
    assert not explainer.is_exact
    exact = interactions if pairs else shapley
    return found, exact(lambda x: predict(x[None] * 1.0)[0], p)[..., 0]


def test_one_pair_of_orders_is_exact_for_effects_of_two_columns():
    np.testing.assert_allclose(
        *explain(lambda x: x[0] + 3 * x[1] * x[2] - x[2] * x[8], 2, False), atol=1e-12
    )


def test_one_pair_of_coalitions_is_exact_for_interactions_within_effects_of_three():
    found, truth = explain(lambda x: x[0] * x[1] + 2 * x[1] * x[2] * x[5], 2, True)
    apart = ~np.eye(9, dtype=bool)
    np.testing.assert_allclose(found[apart], truth[apart], atol=1e-12)


def test_many_orders_come_close_to_the_shapley_values():
    def function(x):
        return np.sin(x[..., :5].sum(axis=-1)) + x[..., 2:].prod(axis=-1)

    plan = _antithetic_permutations(7, 10_000, np.random.default_rng(0))
    truth = shapley(lambda x: function(x[None]), 7)[:, 0]
    np.testing.assert_allclose(plan.weights @ function(plan.coalitions), truth, atol=0.02)


@pytest.fixture(scope="module")
def wide():
    X, y = numbers(300, 11)
    return weald.SoftTreeRegressor(depth=3, n_epochs=40, random_state=0).fit(X, y), X


def test_many_columns_are_sampled_and_still_add_up(wide):
    model, X = wide
    sampled = weald.shap_values(model, X[:3], random_state=0)
    exact = weald.shap_values(model, X[:3], n_permutations=2**14)
    assert (sampled.exact, exact.exact) == (False, True)
    np.testing.assert_allclose(sampled.base_values + sampled.values.sum(1), model.predict(X[:3]))
    assert np.std(sampled.values - exact.values) < 0.05 * exact.values.std()
    pairs = weald.shap_interaction_values(model, X[:3], random_state=0)
    np.testing.assert_allclose(pairs.values.sum(axis=2), sampled.values, atol=1e-12)
    np.testing.assert_allclose(pairs.values, pairs.values.swapaxes(1, 2), atol=1e-12)


def test_the_seed_decides_and_threads_and_other_rows_do_not(wide):
    model, X = wide
    first = weald.shap_values(model.set_params(n_jobs=1), X[:9], random_state=1).values
    again = weald.shap_values(model.set_params(n_jobs=3), X[4:5], random_state=1).values
    np.testing.assert_array_equal(again, first[4:5])
    assert (weald.shap_values(model, X[:9], random_state=2).values != first).any()


def test_the_kept_rows_stand_for_training_and_are_saved(wide, tmp_path):
    model, X = wide
    weald.save(model, tmp_path / "model.weald")
    found, loaded = (
        weald.shap_values(x, X[:1], random_state=0)
        for x in (model, weald.load(tmp_path / "model.weald"))
    )
    np.testing.assert_array_equal(found.values, loaded.values)
    assert abs(found.base_values[0] - model.predict(X).mean()) < 0.1 * model.predict(X).std()


def test_a_column_that_agrees_with_the_background_gets_nothing(wide):
    model, X = wide
    background = X[1:5].copy()
    background[:, 3:] = X[0, 3:]
    found = weald.shap_values(model, X[:1], background)
    assert found.exact
    assert found.values[0, :3].all()
    assert not found.values[0, 3:].any()
