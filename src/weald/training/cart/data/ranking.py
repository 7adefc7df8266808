"""Presorting for the exact split search: each feature's values are replaced by their ranks.

A value's rank among the distinct values keeps all that an exact split can use.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from weald.runtime.arrays import F64, I64, U32
from weald.runtime.threads import blocks, parallel_map
from weald.tables.features.feature_map import Features
from weald.training.cart.data.float_keys import fill_keys
from weald.training.cart.state import MISSING_RANK, Ranks


def rank_features(features: Features, n_levels: I64, with_keys: bool, n_threads: int) -> Ranks:
    """Rank every feature. `with_keys` also gives a dense table's numeric features their keys."""
    if features.table.sparse is not None:
        return _rank_sparse(features.to_sparse().tocsc(), n_levels)
    dense = np.empty((len(n_levels), features.n_rows), np.uint32)
    is_lossy = np.zeros(len(n_levels), bool)
    keys = np.empty_like(dense) if with_keys else dense
    by_row = np.empty(dense.shape[::-1], np.uint32)

    def rank(k: int) -> F64:
        column = features.column(k)
        is_lossy[k] = fill_keys(column, keys[k])
        if n_levels[k] or is_lossy[k]:
            dense[k], values = rank_values(column, n_levels[k])
        else:
            dense[k], values = _rank_by_keys(column, keys[k])
        if n_levels[k]:
            keys[k] = dense[k]
        return values

    def transpose(rows: slice) -> None:
        by_row[rows] = keys[:, rows].T

    distinct = parallel_map(rank, range(len(n_levels)), n_threads)
    parallel_map(transpose, blocks(features.n_rows, 2**12), n_threads)
    return Ranks(*_join(distinct), (n_levels == 0) & with_keys, is_lossy, dense, keys, by_row)


def rank_values(column: F64, n_levels: int = 0) -> tuple[U32, F64]:
    """Return each value's rank, and each rank's value. A category has a rank for unseen levels."""
    if n_levels:
        ranks, values = column + 1, np.arange(n_levels + 1.0)
    else:
        values, ranks = np.unique(column, return_inverse=True)
        ranks, values = ranks + 1, values[~np.isnan(values)] + 0.0  # Which makes -0 into 0.
    ranks[np.isnan(column)] = MISSING_RANK
    return ranks.astype(np.uint32), np.append(np.nan, values)


def _rank_by_keys(column: F64, keys: U32) -> tuple[U32, F64]:
    """Return what `rank_values` does, by sorting `key << 32 | row`. That is faster than argsort."""
    words = np.sort(keys.astype(np.uint64) << 32 | np.arange(len(keys), dtype=np.uint64))
    order = (words & 0xFFFFFFFF).view(np.int64)
    is_new = np.diff(words >> 32, prepend=np.uint64(0)) > 0
    ranks = np.empty(len(keys), np.uint32)
    ranks[order] = is_new.cumsum(dtype=np.uint32)
    return ranks, np.append(np.nan, column[order[is_new]] + 0.0)


def _rank_sparse(matrix: Any, n_levels: I64) -> Ranks:
    """Rank the stored entries of each column of a CSC matrix, and its implicit zero."""
    n_rows, starts = matrix.shape[0], matrix.indptr.astype(np.int64)
    zero, entry_rank = np.ones(len(n_levels), np.int64), np.empty(matrix.nnz, np.uint32)
    distinct = [np.array([np.nan, 0.0])] * len(n_levels)
    for k in np.flatnonzero(np.diff(starts) | n_levels):
        stored = matrix.data[starts[k] : starts[k + 1]]
        with_zero = np.append(stored, [0.0][: n_rows - len(stored)])
        ranks, distinct[k] = rank_values(with_zero, n_levels[k])
        entry_rank[starts[k] : starts[k + 1]], zero[k] = ranks[: len(stored)], ranks[-1]
    rows = matrix.indices.astype(np.uint32)
    entries = {"zero": zero, "entry_start": starts, "entry_row": rows, "entry_rank": entry_rank}
    return Ranks(*_join(distinct), *np.zeros((2, len(n_levels)), bool), **entries)


def _join(parts: Sequence[F64]) -> tuple[I64, F64]:
    """Return where each part starts in their concatenation, and the concatenation."""
    return np.cumsum([0, *map(len, parts)], dtype=np.int64), np.concatenate(parts)
