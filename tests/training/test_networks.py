"""The learners of networks, against finite differences and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from families import numbers
from scipy import optimize
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import LogisticRegression, Ridge

from weald.tables.examples import learn_examples
from weald.training.networks import additive, gaussian_process, level_effects, perceptron
from weald.training.networks.dataset import NetworkData

X, Y = numbers(120, 3)


def prepared(y, n_ramps):
    options = {"class_weight": None, "categorical_features": None}
    schema, target, rows = learn_examples(X, y, None, None, classify=y.dtype == bool, **options)
    return NetworkData(schema, target, rows, 0, n_ramps), rows.table


def test_the_additive_model_is_a_ridge_or_logistic_regression():
    data, table = prepared(Y, 4)
    found = list(additive.fit_path(data))[4].predict(table, 1)[:, 0]
    np.testing.assert_allclose(found, Ridge(10).fit(data.inputs, Y).predict(data.inputs), atol=1e-3)
    data, table = prepared(Y > 0, 4)
    peer = LogisticRegression(C=2 / 10, tol=1e-8).fit(data.inputs, Y > 0)  # Two logits share it.
    found = list(additive.fit_path(data))[4].predict(table, 1)
    np.testing.assert_allclose(found, peer.predict_proba(data.inputs), atol=2e-3)


def test_level_effects_are_a_ridge_regression_on_levels_and_their_crosses():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.choice(list("abcd"), 400), "b": rng.choice(list("uvw"), 400)})
    cross = table["a"] + table["b"]
    y = rng.normal(size=12)[pd.factorize(cross)[0]] + rng.normal(size=400)
    options = {"classify": False, "class_weight": None, "categorical_features": None}
    schema, target, rows = learn_examples(table, y, None, None, **options)
    *_, last = level_effects.fit_path(NetworkData(schema, target, rows, 0, 0), rows)
    design = np.c_[pd.get_dummies(table), pd.get_dummies(cross) / 2]
    expected = Ridge(2).fit(design, y).predict(design)
    np.testing.assert_allclose(last.predict(rows.table, 1)[:, 0], expected, atol=0.01)


@pytest.mark.parametrize("y", [Y, Y > 0], ids=["numbers", "classes"])
def test_the_perceptrons_gradient_is_that_of_its_models_loss(y):
    (data, table), rng, rows = prepared(y, 3), np.random.default_rng(0), np.arange(120)
    sizes = [data.inputs.shape[1], 5, 4, data.targets.shape[1]]
    now, gradient = (perceptron._Parameters(sizes) for _ in range(2))
    now.flat[:], direction = rng.normal(0, 0.5, (2, len(now.flat)))
    masks = [np.ones((120, n), np.float32) for n in sizes[1:3]]
    perceptron._backpropagate(now, gradient, data, data.inputs.astype(np.float32), rows, masks)

    def loss(step):
        now.flat += step * direction
        layers = [now.layers[0] * np.r_[1, now.scales][:, None], *now.layers[1:]]
        found = data.model(layers).predict(table, 1)
        now.flat -= step * direction
        centre, scale = data.soft.scaler
        return data.loss(np.log(found) if y.dtype == bool else (found - centre) / scale) / 120

    assert (loss(2e-3) - loss(-2e-3)) / 4e-3 == pytest.approx(gradient.flat @ direction, rel=0.01)


def test_a_perceptron_learns_an_interaction():
    data, table = prepared(y := X[:, 0] * X[:, 1], 4)
    settings = perceptron.Settings(hidden=(32, 32))
    *_, last = perceptron.fit_path(data, settings, 400, 60, np.random.default_rng(0))
    assert np.std(last.predict(table, 1)[:, 0] - y) < 0.35 * y.std()


def test_the_marginal_likelihood_is_scikit_learns_and_has_its_gradient():
    logs, rest = np.log([1.0, 2.0, 3.0, 1.5, 0.2]), (X, Y[:, None], np.ones(120), np.arange(3))
    value, gradient = gaussian_process.negative_log_likelihood(logs, *rest)
    kernel = 1.5 * kernels.Matern([1.0, 2.0, 3.0], nu=2.5)
    peer = GaussianProcessRegressor(kernel, alpha=0.20001, optimizer=None).fit(X, Y)
    assert value + 60 * np.log(2 * np.pi) == pytest.approx(-peer.log_marginal_likelihood())
    slopes = optimize.approx_fprime(
        logs, lambda x: gaussian_process.negative_log_likelihood(x, *rest)[0], 1e-6
    )
    np.testing.assert_allclose(gradient, slopes, rtol=1e-3)


def test_inducing_points_give_nearly_the_exact_posterior_mean():
    data, table = prepared(Y, 0)
    lengths, signal, noise = gaussian_process.fit_kernel(
        data.embedded, data.targets, np.ones(120), np.arange(3)
    )
    peer = GaussianProcessRegressor(
        kernels.Matern(lengths, nu=2.5), alpha=noise / signal, optimizer=None
    )
    exact = peer.fit(data.embedded, Y - Y.mean()).predict(data.embedded) + Y.mean()
    found = gaussian_process.fit(data, 400, np.random.default_rng(0)).predict(table, 1)[:, 0]
    assert np.std(found - exact) < 0.03 * Y.std()
