import numpy as np
import pytest

from weald.tables.sharding.shard import Shard
from weald.training.boosting.grower.sampling import Sampler
from weald.training.boosting.records import GRADIENT
from weald.training.boosting.settings import BoosterSettings


def sample(g, sampler, tree_number=0):
    gradients = np.ones(len(g), GRADIENT)
    gradients["g"] = g
    order, by_tree = np.empty(len(g) + 3, np.uint32), np.ones(10, bool)
    sampler.draw(order, by_tree, gradients, 0, tree_number)
    inside, outside = np.split(order.astype(int), [sampler.n_sampled])
    assert sorted(order) == list(range(len(order)))
    assert (np.diff(inside) > 0).all()
    assert (np.diff(outside) > 0).all()
    return inside, by_tree, gradients


def test_every_row_and_feature_is_equally_likely():
    sampler = Sampler(Shard.whole(40), BoosterSettings(subsample=0.25, colsample_bytree=0.3))
    rows, features = np.zeros(40), np.zeros(10)
    for tree_number in range(4000):
        inside, by_tree, _ = sample(np.ones(40), sampler, tree_number)
        assert (len(inside), by_tree.sum()) == (10, 3)
        rows[inside] += 1
        features += by_tree
    np.testing.assert_allclose(rows / 4000, 0.25, atol=0.03)
    np.testing.assert_allclose(features / 4000, 0.3, atol=0.03)


@pytest.mark.parametrize("decimals", [0, 6])
def test_goss_keeps_the_largest_gradients_and_weights_up_the_drawn(decimals):
    g = np.random.default_rng(0).normal(size=1000).round(decimals).astype(np.float32)
    inside, _, gradients = sample(g, Sampler(Shard.whole(1000), BoosterSettings(goss=(0.2, 0.1))))
    factors = gradients["h"][inside]
    assert sorted(factors) == [1] * 200 + [8] * 100
    np.testing.assert_array_equal(np.sort(abs(g[inside[factors == 1]])), np.sort(abs(g))[-200:])
    np.testing.assert_array_equal(gradients["g"][inside], g[inside] * factors)
