"""Affine leaves in trees and forests."""

import re

import numpy as np
import pandas as pd
import pytest
from families import mixed, numbers
from hypothesis import given, settings
from hypothesis import strategies as st
from shapley_reference import cover_game, shapley

import weald


def tree(**parameters):
    return weald.DecisionTreeRegressor(leaf_type="affine", random_state=0, **parameters)


def two_planes(n_rows=600, noise=0.0, seed=0):
    """Each side has the same mean, so only a search for the linear fit finds the cut."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, 3))
    return X, np.where(X[:, 0] <= 0.3, 2 * X[:, 1], -3 * X[:, 2]) + rng.normal(0, noise, n_rows)


def least_squares(X, y, weights):
    design, roots = np.column_stack([np.ones(len(X)), X]), np.sqrt(weights)
    return design @ np.linalg.lstsq(design * roots[:, None], y * roots)[0]


def test_two_planes_take_two_leaves():
    X, y = two_planes()
    model = tree().fit(X, y)
    assert model.get_n_leaves() == 2
    assert (model.tree_.feature[0], round(model.tree_.threshold[0], 1)) == (0, 0.3)
    np.testing.assert_allclose(model.predict(X), y, atol=1e-6)


@settings(deadline=None, derandomize=True, max_examples=20)
@given(seed=st.integers(0, 2**32), weighted=st.booleans())
def test_without_smoothing_a_leaf_is_least_squares(seed, weighted):
    X, y = two_planes(200, 0.01, seed)
    y, weights = (
        y + X.sum(axis=1) * 7,
        np.random.default_rng(seed).uniform(1, 1 + 5 * weighted, 200),
    )
    model = tree(max_leaf_nodes=2, smoothing=0, min_samples_leaf=20).fit(X, y, weights)
    for leaf in np.unique(leaves := model.apply(X)):
        here = leaves == leaf
        expected = least_squares(X[here], y[here], weights[here])
        np.testing.assert_allclose(model.predict(X[here]), expected, atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_the_split_is_nearly_the_best_of_all_for_two_regressions(seed):
    X, y = numbers(150, 3, seed)

    def error(left):
        return sum(
            ((y[s] - least_squares(X[s], y[s], np.ones(s.sum()))) ** 2).sum() for s in (left, ~left)
        )

    best = min(error(x <= cut) for x in X.T for cut in np.sort(x)[14:-15])
    model = tree(max_leaf_nodes=2, min_samples_leaf=15).fit(X, y)
    assert error(model.apply(X) == 1) < 1.05 * best


def test_smoothing_pulls_the_leaves_toward_one_plane():
    X, y = two_planes(noise=0.5)
    found = [tree(max_leaf_nodes=2, smoothing=k).fit(X, y).predict(X) for k in (0, 300, 1e4)]
    gaps = [np.std(x - least_squares(X, x, np.ones(len(X)))) for x in found]
    assert gaps[0] > 1.2 * gaps[1] > 5 * gaps[2]


def test_smoothing_warns_where_leaves_are_constant():
    with pytest.warns(UserWarning, match="smoothing has no effect"):
        weald.RandomForestRegressor(2, smoothing=3).fit(*numbers(30))


@pytest.mark.parametrize(
    ("parameters", "n_outputs", "words"),
    [
        ({"criterion": "absolute_error"}, 1, "least squares"),
        ({"monotonic_cst": [1, 0, 0, 0]}, 1, "monotonic_cst"),
        ({}, 16, "15 outputs"),
    ],
)
def test_what_cannot_work_is_refused(parameters, n_outputs, words):
    X, y = numbers(30)
    with pytest.raises(ValueError, match=words):
        tree(**parameters).fit(X, np.tile(y, (n_outputs, 1)).T)


@pytest.mark.parametrize("forest", [weald.RandomForestRegressor, weald.ExtraTreesRegressor])
def test_a_forest_gains_on_a_smooth_target_and_is_calibrated(forest):
    (X, y), (new, truth) = numbers(600), numbers(1500, seed=1)
    plain, affine = (
        forest(20, leaf_type=x, random_state=0).fit(X, y) for x in ("constant", "affine")
    )
    assert np.std(affine.predict(new) - truth) < 0.8 * np.std(plain.predict(new) - truth)
    dist = affine.predict_dist(new)
    lower, upper = dist.interval(0.9)
    assert 0.85 < np.mean((lower <= truth) & (truth <= upper)) < 0.96
    np.testing.assert_allclose(dist.mean(), affine.predict(new), atol=1e-9)


def test_out_of_bag_predictions_and_members_have_their_slopes():
    X, y = numbers(120)
    model = weald.RandomForestRegressor(30, leaf_type="affine", oob_score=True, random_state=0).fit(
        X, y
    )
    each = np.array([member.predict(X) for member in model])
    unseen = np.array(
        [np.bincount(rows, minlength=len(X)) == 0 for rows in model.estimators_samples_]
    )
    np.testing.assert_allclose(model.oob_prediction_, (each * unseen).sum(0) / unseen.sum(0))


def test_a_leafs_variance_is_about_its_plane():
    X, y = two_planes(3000, noise=0.1)
    std = tree(max_leaf_nodes=2, calibration=None).fit(X, y).predict(X, return_std=True)[1]
    np.testing.assert_allclose(std, 0.1, rtol=0.1)


def test_cross_validation_prunes_by_the_planes():
    X, y = two_planes(2000, noise=0.5)
    X, y = (
        X[:, :2],
        y * (X[:, 0] <= 0.3) + 50 * X[:, 0] + np.random.default_rng(1).normal(size=2000),
    )
    full, pruned = (
        weald.RandomForestRegressor(
            1, leaf_type="affine", bootstrap=False, ccp_alpha=alpha, random_state=0
        ).fit(X, y)[0]
        for alpha in (0.0, "cv")
    )
    assert 2 <= pruned.get_n_leaves() <= 4 < full.get_n_leaves() / 5


def test_noise_about_a_plane_gets_hardly_any_splits():
    X = np.random.default_rng(0).normal(size=(1000, 11))
    assert tree().fit(X[:, 1:], X[:, 0] + X[:, 1]).get_n_leaves() <= 2


def test_of_many_columns_the_telling_ones_get_the_slopes():
    X = np.random.default_rng(0).normal(size=(500, 60))
    model = tree().fit(X, 3 * X[:, 41] - X[:, 57])
    assert weald.export_text(model).endswith("3 * x41 - 1 * x57\n")
    np.testing.assert_allclose(model.feature_importances_[[41, 57]], [0.9, 0.1], atol=0.03)


def test_the_printed_equations_give_the_predictions():
    X, y = two_planes(noise=0.2)
    X = pd.DataFrame(X + np.array([0, 1e9, 5]), columns=list("abc"))
    model, far = tree(max_leaf_nodes=4).fit(X, y), X.assign(c=X["c"] + 9)
    for rows, limits in (X, False), (far, True):
        found = np.full(len(X), np.nan)
        for line in weald.export_rules(model, show_limits=limits).splitlines():
            condition, equation = re.fullmatch(r"if (.+) then (.+)  \[.+", line).groups()
            here = rows.eval(condition)
            found[here] = eval(equation, {"clip": np.clip, **rows[here]})
        np.testing.assert_allclose(found, model.predict(rows), atol=1e-3)


@pytest.mark.parametrize("has_background", [False, True])
def test_shap_values_of_several_outputs(has_background):
    X, signal = mixed(200)
    Y = np.column_stack([signal, X["count"] * X["flag"] - 2 * X["size"].fillna(0)])
    model = tree(max_leaf_nodes=6).fit(X, Y)
    found = weald.shap_values(model, X[:3], X[:40] if has_background else None)
    np.testing.assert_allclose(found.base_values + found.values.sum(axis=1), model.predict(X[:3]))
    if not has_background:
        expected = shapley(cover_game(model.model_, X[:1]), X.shape[1])
        np.testing.assert_allclose(found.values[0], expected, atol=1e-10)


def test_a_column_that_is_nearly_all_zero_gets_its_slope():
    X, _ = numbers()
    X[12:, 3] = 0
    assert tree().fit(X, X[:, 0] + 5 * X[:, 3]).get_n_leaves() == 1
