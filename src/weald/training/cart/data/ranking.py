"""Features as ranks among their distinct values, which keeps all that an exact split can use."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from weald.runtime.arrays import F64, I64, U32, Mask, U32x2
from weald.runtime.threads import blocks, parallel_map
from weald.tables.features.feature_map import Features
from weald.training.cart.data.float_keys import round_up

MISSING_RANK = 0


class Ranks(NamedTuple):
    """Rank r of feature k stands for `values[first_value[k] + r]`. A level's rank is its code + 1.

    A dense table's ranks are in `dense` (n_features, n_rows). Where thresholds are to be drawn at
    random, a number `is_rounded` and has `keys` as well; see `rounding`. `by_row` is the transpose,
    of the keys where there are any.

    In a sparse table those are empty, and feature k is `zero[k]` but for entries `entry_start[k]`
    to `entry_start[k + 1]`, sorted by row.
    """

    first_value: I64
    values: F64
    is_rounded: Mask
    is_lossy: Mask  # Whether the keys lost anything.
    dense: U32x2 = np.empty((0, 0), np.uint32)
    keys: U32x2 = np.empty((0, 0), np.uint32)
    by_row: U32x2 = np.empty((0, 0), np.uint32)
    zero: I64 = np.empty(0, np.int64)
    entry_start: I64 = np.empty(0, np.int64)
    entry_row: U32 = np.empty(0, np.uint32)
    entry_rank: U32 = np.empty(0, np.uint32)


def rank_features(features: Features, n_levels: I64, rounded: bool, n_threads: int) -> Ranks:
    if features.table.sparse is not None:
        return _rank_sparse(features.to_sparse().tocsc(), n_levels)
    dense = np.empty((len(n_levels), features.n_rows), np.uint32)
    is_lossy = np.zeros(len(n_levels), bool)
    keys = np.empty_like(dense) if rounded else dense
    by_row = np.empty(dense.shape[::-1], np.uint32)

    def rank(k: int) -> F64:
        column = features.column(k)
        is_lossy[k] = round_up(column, keys[k])
        plain = n_levels[k] or is_lossy[k]
        dense[k], values = (
            rank_values(column, n_levels[k]) if plain else _rank_keys(column, keys[k])
        )
        if n_levels[k]:
            keys[k] = dense[k]
        return values

    def transpose(rows: slice) -> None:
        by_row[rows] = keys[:, rows].T

    tables = parallel_map(rank, range(len(n_levels)), n_threads)
    parallel_map(transpose, blocks(features.n_rows, 2**12), n_threads)
    return Ranks(*_join(tables), (n_levels == 0) & rounded, is_lossy, dense, keys, by_row)


def _rank_keys(column: F64, keys: U32) -> tuple[U32, F64]:
    """Like `rank_values`, but sorts words of a key above a row, which is faster than argsort."""
    words = np.sort(keys.astype(np.uint64) << 32 | np.arange(len(keys), dtype=np.uint64))
    order = (words & 0xFFFFFFFF).view(np.int64)
    is_new = np.diff(words >> 32, prepend=np.uint64(0)) > 0
    ranks = np.empty(len(keys), np.uint32)
    ranks[order] = is_new.cumsum(dtype=np.uint32)
    return ranks, np.append(np.nan, column[order[is_new]] + 0.0)


def rank_values(column: F64, n_levels: int = 0) -> tuple[U32, F64]:
    """Return each value's rank, and each rank's value. A category has a rank for unseen levels."""
    if n_levels:
        ranks, values = column + 1, np.arange(n_levels + 1.0)
    else:
        values, ranks = np.unique(column, return_inverse=True)
        ranks, values = ranks + 1, values[~np.isnan(values)] + 0.0  # Which makes -0 into 0.
    ranks[np.isnan(column)] = MISSING_RANK
    return ranks.astype(np.uint32), np.append(np.nan, values)


def _rank_sparse(matrix: Any, n_levels: I64) -> Ranks:
    n_rows, starts = matrix.shape[0], matrix.indptr.astype(np.int64)
    zero, entry_rank = np.ones(len(n_levels), np.int64), np.empty(matrix.nnz, np.uint32)
    tables = [np.array([np.nan, 0.0])] * len(n_levels)
    for k in np.flatnonzero(np.diff(starts) | n_levels):
        stored = matrix.data[starts[k] : starts[k + 1]]
        ranks, tables[k] = rank_values(
            np.append(stored, [0.0][: n_rows - len(stored)]), n_levels[k]
        )
        entry_rank[starts[k] : starts[k + 1]], zero[k] = ranks[: len(stored)], ranks[-1]
    rows = matrix.indices.astype(np.uint32)
    entries = {"zero": zero, "entry_start": starts, "entry_row": rows, "entry_rank": entry_rank}
    return Ranks(*_join(tables), *np.zeros((2, len(n_levels)), bool), **entries)


def _join(tables: Sequence[F64]) -> tuple[I64, F64]:
    return np.cumsum([0, *map(len, tables)], dtype=np.int64), np.concatenate(tables)
