"""Edges, binned columns and packed rows, each against a plain NumPy version."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from weald.tables.features.bin_edges import find_edges
from weald.tables.features.feature_map import Features
from weald.tables.schema import Schema
from weald.tables.sharding.shard import Shard
from weald.training.boosting.data.binning import bin_columns, learn_bins
from weald.training.boosting.data.bundling import CODES_PER_BYTE, pack_rows
from weald.training.boosting.settings import LearningTask


def binned(X, max_bins=255):
    schema, table = Schema.learn(X)
    features = Features(table, np.empty((table.n_rows, 0)))
    task = LearningTask(schema=schema, make_loss=None, seed=0, n_threads=2, max_bins=max_bins)
    bins = learn_bins(features, task, [], Shard.whole(features.n_rows))
    columns = bin_columns([features], bins, 2)
    return bins, columns, pack_rows(columns, bins, 2)


def slow_bins(X, bins):
    found = np.zeros((len(X), len(bins)), int)
    for k, j in enumerate(bins.feature):
        edges = bins.upper[bins.first_bin[k] + 1 : bins.first_bin[k + 1]]
        found[:, k] = np.where(np.isnan(X[:, j]), 0, 1 + (X[:, j, None] > edges).sum(axis=1))
    return found


def unpack(rows, bins):
    """Recover every feature's bin from the packed rows."""
    found = np.tile(bins.zero_bin, (len(rows.packed), 1))
    for r, row in enumerate(rows.packed):
        codes = list(np.arange(len(row)) * CODES_PER_BYTE + row)
        if len(rows.listed):
            codes += list(rows.listed[rows.list_start[r] : rows.list_start[r + 1]])
        b = np.array(codes, int)[:, None] - rows.first_code
        _, k = places = np.nonzero((b >= 0) & (b < bins.n_bins))
        assert len(set(k)) == len(k)
        found[r, k] = b[places]
    return found


@settings(deadline=None, derandomize=True, max_examples=60)
@given(arrays(float, st.tuples(st.integers(1, 80), st.integers(1, 4))), st.integers(2, 255))
def test_any_floats_fall_in_the_bins_that_the_edges_say(X, max_bins):
    bins, columns, rows = binned(X, max_bins)
    expected = slow_bins(X, bins)
    np.testing.assert_array_equal(columns.dense.T, expected)
    np.testing.assert_array_equal(unpack(rows, bins), expected)
    assert (bins.n_bins <= max_bins + 1).all()


def test_few_values_get_a_bin_each_however_close():
    values = np.array([-np.inf, -1e308, 1.0, np.nextafter(1, 2), 20240101, 20240102, 1e308, np.inf])
    _, columns, _ = binned(values[:, None])
    assert columns.dense[0].tolist() == list(range(1, 9))


def test_bins_hold_equal_counts_beside_a_common_value():
    values, counts = np.arange(1001.0), np.r_[9000, np.ones(1000, int)]
    sizes = np.bincount(np.searchsorted(find_edges(values, counts, 100), values), counts)
    assert sizes[0] == 9000
    assert len(sizes) > 90
    assert sizes[1:].max() <= 12


@pytest.mark.parametrize("density", [0.002, 0.03, 0.3])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_bundling_loses_nothing(density, form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 60)) * (rng.random((1500, 60)) < density)
    X[rng.random(X.shape) < density / 10] = np.nan
    bins, _, rows = binned(form(X))
    np.testing.assert_array_equal(unpack(rows, bins), slow_bins(X, bins))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_one_hot_columns_share_a_byte(form):
    X = np.eye(40)[np.random.default_rng(0).integers(40, size=4000)]
    bins, _, rows = binned(form(X))
    assert (len(bins), rows.packed.shape[1], len(rows.listed)) == (40, 1, 0)
