"""Randomised ranks are uniform under the right distribution, whatever is observed of it."""

import numpy as np
import pytest
from scipy.stats import kstest

from weald.distributions.bounded import BoundedMixture
from weald.distributions.coverage import LEVELS, coverage, randomised_ranks
from weald.distributions.mixture import Components, Mixture
from weald.tables.targets.support import Support

N = 4000
SUPPORTS = {"real": (-np.inf, np.inf, False), "count": (0, np.inf, True), "share": (0, 1, False)}


def normals(means, deviation, support):
    block = Components(np.ones((N, 1)), means[..., None], np.full((N, 1, 1, 1), deviation**2))
    return BoundedMixture.around(
        Mixture.of(block, np.ones(1), 1), Support.of([(*support, True)]), None
    )


@pytest.mark.parametrize("censored", [False, True])
@pytest.mark.parametrize("support", SUPPORTS.values(), ids=SUPPORTS)
def test_ranks_are_uniform_only_under_the_right_distribution(support, censored):
    rng = np.random.default_rng(0)
    means = rng.normal(0.5, 0.5, (N, 1))
    low = high = normals(means, 1.0, support).sample(1, 1)
    if censored:
        first, last = rng.uniform(-0.5, 0.3, (N, 1)), rng.uniform(0.7, 2, (N, 1))
        low, high = (
            np.where(low < first, -np.inf, np.minimum(low, last)),
            np.where(high > last, np.inf, np.maximum(high, first)),
        )
    right, narrow = (
        randomised_ranks(normals(means, x, support), low, high, rng) for x in (1.0, 0.5)
    )
    assert kstest(right[:, 0], "uniform").pvalue > 0.01
    assert np.abs(coverage(right)[:, 0] - LEVELS).max() < 0.03
    assert coverage(narrow)[4, 0] < 0.44


def test_a_gap_has_no_rank_and_is_not_counted():
    low, high, is_gap = np.zeros((N, 1)), np.zeros((N, 1)), np.arange(N) % 2 == 1
    low[is_gap], high[is_gap] = -np.inf, np.inf
    dist = normals(np.zeros((N, 1)), 1.0, SUPPORTS["real"])
    ranks = randomised_ranks(dist, low, high, np.random.default_rng(0))
    assert (np.isnan(ranks[:, 0]) == is_gap).all()
    assert (coverage(ranks) == 1).all()
