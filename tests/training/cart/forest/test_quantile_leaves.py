"""A forest's leaves become quantiles of their rows."""

import numpy as np
import pytest

import weald
from weald.tables.examples import Examples
from weald.tables.table import Table
from weald.training.cart.forest.quantile_leaves import with_quantile_leaves


@pytest.mark.parametrize("is_weighted", [False, True])
def test_each_tree_has_its_own_level_of_each_leafs_observed_targets(is_weighted):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 3)), rng.poisson(3, (200, 2)).astype(float)
    y[::7, 1], weights = np.nan, rng.uniform(0.1, 2, 200) if is_weighted else np.ones(200)
    forest = weald.RandomForestRegressor(5, min_samples_leaf=9, random_state=0).fit(X, y)
    model = with_quantile_leaves(forest.model_, Examples(Table(X), y, weights), 1)
    found, leaves = model.spread(model.read(X)).leaves, forest.apply(X)
    for row, k, t in np.ndindex(20, 2, 5):
        same = (leaves[:, t] == leaves[row, t]) & ~np.isnan(y[:, k])
        options = {"weights": weights[same], "method": "inverted_cdf"}
        assert found[row, k, t] == np.quantile(y[same, k], (t + 0.5) / 5, **options)
