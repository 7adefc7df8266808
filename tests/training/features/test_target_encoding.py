import numpy as np

from weald.tables.sharding.shard import Shard
from weald.tables.table import Table
from weald.training.features.target_encoding import learn_target_statistics

N_LEVELS = 50


def learn(codes, y):
    folds = np.arange(len(y)) % 5
    table = Table(codes[:, None].astype(float))
    return learn_target_statistics(
        table, np.array([N_LEVELS]), [0], y[None], np.ones(len(y)), folds, Shard.whole(len(y))
    )


def test_a_rows_statistic_never_sees_its_own_target():
    rng = np.random.default_rng(0)
    codes, y = rng.integers(N_LEVELS, size=500), rng.normal(size=500)
    before = learn(codes, y)[1][:, 0]
    y[7] += 100
    after = learn(codes, y)[1][:, 0]
    assert after[7] == before[7]
    assert (after != before).any()


def test_means_are_shrunk_as_far_as_the_levels_are_alike():
    rng = np.random.default_rng(0)
    codes, noise = np.arange(1000) % N_LEVELS, rng.normal(size=1000)
    effects = rng.normal(0, 5, N_LEVELS)
    strong = learn(codes, effects[codes] + noise)[0].statistics[:N_LEVELS]
    absent = learn(codes, noise)[0].statistics[:N_LEVELS]
    assert np.polyfit(effects, strong, 1)[0] > 0.9
    assert absent.std() < 0.3 * (np.bincount(codes, noise) / 20).std()


def test_what_training_never_saw_is_missing():
    statistics, _ = learn(np.arange(200) % N_LEVELS, np.arange(200.0))
    new = statistics.transform(Table(np.array([[3.0], [N_LEVELS], [np.nan]])))
    assert np.isnan(new[:, 0]).tolist() == [False, True, True]


def test_a_gap_counts_toward_no_statistic():
    rng = np.random.default_rng(0)
    codes = rng.integers(N_LEVELS, size=1000)
    y, known = codes % 3 + rng.normal(size=1000), (np.arange(1000) // 5 % 2 == 0) & (codes > 0)
    with_gaps = learn(codes, np.where(known, y, np.nan))[0].statistics
    alone = learn(codes[known], y[known])[0].statistics
    np.testing.assert_allclose(with_gaps[1:], alone[1:])
    np.testing.assert_allclose(with_gaps[0], y[known].mean())
