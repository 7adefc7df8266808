"""Forests of many outputs serve each, keep their covariances, and take memory in proportion."""

import tracemalloc

import numpy as np
import pytest
from families import numbers, reloaded
from hypothesis import given, settings
from hypothesis import strategies as st

import weald


@pytest.mark.parametrize(
    "model",
    [
        weald.RandomForestRegressor(60),
        weald.RandomForestRegressor(60, min_samples_leaf=3),
        weald.ExtraTreesRegressor(20),
        weald.SoftForestRegressor(n_estimators=8, depth=3, n_epochs=1),
    ],
    ids=["full", "small leaves", "on the side", "soft"],
)
def test_memory_does_not_grow_with_the_square_of_the_outputs(model, tmp_path):
    X, signal = numbers(200)
    Y = signal[:, None] + np.random.default_rng(0).normal(size=(200, 64))
    model.set_params(random_state=0, n_jobs=1).fit(X[:30], Y[:30, :2])  # Compile.
    tracemalloc.start()
    try:
        model = reloaded(model.fit(X, Y), tmp_path).calibrate(X, Y)
        assert model.predict(X[:9], return_std=True)[1].shape == (9, 64)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100e6


@pytest.mark.parametrize(
    "model",
    [
        weald.RandomForestRegressor(10),
        weald.ExtraTreesRegressor(10),
        weald.BaggingRegressor(weald.DecisionTreeRegressor(leaf_type="affine", ccp_alpha="cv"), 3),
    ],
    ids=["forest", "extra trees", "affine"],
)
def test_an_output_in_small_units_is_learnt_as_well_as_the_others(model):
    X = numbers(1200)[0]
    Y, units = np.c_[X[:, 0] + X[:, 1], X[:, 2] + np.abs(X[:, 3])], np.array([1.0, 2.0**-12])
    same, mixed = (
        model.set_params(random_state=0).fit(X[:600], Y[:600] * u).predict(X[600:], True) / u
        for u in (np.ones(2), units)
    )
    errors = [np.abs(found[0] - Y[600:]).mean(axis=0) for found in (same, mixed)]
    assert (errors[1] < 1.3 * errors[0]).all()
    np.testing.assert_allclose(mixed[1].mean(axis=0), same[1].mean(axis=0), rtol=0.3)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 12), st.integers(1, 6), st.integers(0, 99))
def test_a_leaf_s_factors_give_the_covariance_of_its_rows(n_rows, d, seed):
    rng = np.random.default_rng(seed)
    Y, weights = rng.integers(0, 3, (n_rows, d)) * 10.0 ** np.arange(d), rng.random(n_rows) + 0.1
    X = np.zeros((n_rows, 1))
    tree = weald.DecisionTreeRegressor(calibration=None, support="real").fit(X, Y, weights)
    expected = np.cov(Y.T, aweights=weights, bias=True).reshape(d, d)
    units = np.outer(*[10.0 ** np.arange(d)] * 2)
    found = tree.predict_full_cov(X[:1])[1].total[0]
    np.testing.assert_allclose(found / units, expected / units, atol=1e-9)
