import numpy as np
import pytest

from weald import GradientBoostingRegressor
from weald.training.boosting.grower.affine import PENALTY_PER_L2


@pytest.mark.parametrize("reg_lambda", [0.0, 2.0])
def test_each_leaf_is_a_ridge_regression_on_its_paths_columns(reg_lambda):
    rng = np.random.default_rng(0)
    X = rng.normal([0, 1e4, 0, 0], [1, 50, 1e-3, 1], (3000, 4))
    y = np.abs(X[:, 0]) + X[:, 1] / 50 + 1e3 * X[:, 2] * X[:, 0] + rng.normal(size=3000)
    X[rng.random(3000) < 0.1, 1] = np.nan
    model = GradientBoostingRegressor(
        n_estimators=1, learning_rate=1, max_leaf_nodes=8, leaf_type="affine", reg_lambda=reg_lambda
    )
    predictions, leaves = model.fit(X, y).predict(X), model.apply(X)[:, 0]
    trees = model.model_.member.trees
    paths = {0: set()}
    for node in np.flatnonzero(trees.feature >= 0):
        left = trees.left[node]
        paths[left] = paths[left + 1] = paths[node] | {trees.feature[node]}
    for leaf in np.unique(leaves):
        rows = leaves == leaf
        x, residuals, n = X[rows][:, list(paths[leaf])], y[rows] - y.mean(), rows.sum()
        x = np.nan_to_num(x - np.nanmean(x, axis=0))
        x /= x.std(axis=0)
        penalty = (PENALTY_PER_L2 * reg_lambda + x.shape[1] ** 2 / n) * np.eye(x.shape[1])
        slopes = np.linalg.solve(x.T @ x + penalty, x.T @ residuals)
        expected = y.mean() + residuals.sum() / (n + reg_lambda) + x @ slopes
        np.testing.assert_allclose(predictions[rows], expected, atol=1e-4)
