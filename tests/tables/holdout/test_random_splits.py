"""Folds and hold-outs are even, stratified and repeatable, and keep groups whole."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal

from weald.tables.holdout.random_splits import assign_folds, hold_out

quick = settings(derandomize=True, deadline=None, max_examples=200)
pairs = st.lists(st.tuples(st.integers(-1, 3), st.integers(0, 9)), min_size=1, max_size=30)


def is_whole(parts, groups):
    return len(set(zip(groups, parts, strict=True))) == len(set(groups))


@quick
@given(pairs, st.integers(2, 6), st.integers(0, 99))
def test_folds(rows, n_folds, seed):
    strata, groups = np.array(rows).T
    folds = assign_folds(len(rows), n_folds, default_rng(seed), strata)
    for part in (folds, *(folds[strata == stratum] for stratum in set(strata))):
        assert np.ptp(np.bincount(part, minlength=n_folds)) <= 1
    folds = assign_folds(len(rows), n_folds, default_rng(seed), strata, groups)
    assert is_whole(folds, groups)
    assert set(folds) == set(range(min(n_folds, len(set(groups)))))


@quick
@given(pairs, st.floats(0.01, 0.99), st.integers(0, 99), st.booleans())
def test_hold_out(rows, fraction, seed, grouped):
    strata, groups = np.array(rows).T
    units = groups if grouped else np.arange(len(rows))
    held = hold_out(len(rows), fraction, default_rng(seed), strata, groups if grouped else None)
    assert is_whole(held, units)
    assert set(strata[~held]) == set(strata)
    assert held.any() == any(set(strata[units != unit]) == set(strata) for unit in units)


@pytest.mark.parametrize("n_groups", [None, 100, 3000])
def test_sizes_and_class_proportions(n_groups):
    rng = default_rng(0)
    if n_groups:
        groups = np.arange(n_groups).repeat(5 + 500 // np.arange(20, n_groups + 20))
        strata = (groups % 5 == 0).astype(int)
    else:
        groups, strata = None, (rng.random(5000) < 0.2).astype(int)
    folds = assign_folds(len(strata), 5, rng, strata, groups)
    held = hold_out(len(strata), 0.3, rng, strata, groups)
    assert_allclose(np.bincount(folds) / len(folds), 0.2, atol=0.01)
    assert_allclose(np.bincount(folds, strata) / strata.sum(), 0.2, atol=0.02)
    assert held.mean() == pytest.approx(0.3, abs=0.02)
    assert held[strata == 1].mean() == pytest.approx(0.3, abs=0.1 if n_groups == 100 else 0.03)


@pytest.mark.parametrize("seed", range(5))
def test_a_giant_group_gets_a_fold_of_its_own_and_is_not_held_out(seed):
    groups = np.maximum(np.arange(-1000, 1000), 0)
    folds = assign_folds(2000, 5, default_rng(seed), groups=groups)
    assert_allclose(sorted(np.bincount(folds)), [250, 250, 250, 250, 1001], atol=1)
    assert hold_out(2000, 0.1, default_rng(seed), groups=groups).sum() == 200


@pytest.mark.parametrize("groups", [None, np.arange(100) // 2])
@pytest.mark.parametrize(("split", "size"), [(assign_folds, 3), (hold_out, 0.3)])
def test_the_seed_decides(split, size, groups):
    first, again, other = (split(100, size, default_rng(s), groups=groups) for s in (0, 0, 1))
    assert_array_equal(first, again)
    assert (first != other).any()
