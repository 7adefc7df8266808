"""Features as ranks among their distinct values, which keeps all that an exact split can use."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from weald.runtime.arrays import F64, I64, U32, U32x2
from weald.runtime.threads import parallel_map
from weald.tables.encoding import Features

MISSING_RANK = 0


class Ranks(NamedTuple):
    """Rank r of feature k stands for `values[first_value[k] + r]`. A level's rank is its code + 1.

    A dense table's ranks are in `dense` (n_features, n_rows). In a sparse one, that is empty, and
    feature k is `zero[k]` but for entries `entry_start[k]` to `entry_start[k + 1]`, sorted by row.
    """

    dense: U32x2
    zero: I64
    entry_start: I64
    entry_row: U32
    entry_rank: U32
    first_value: I64
    values: F64


def rank_features(features: Features, n_levels: I64, n_threads: int) -> Ranks:
    if features.table.sparse is not None:
        return _rank_sparse(features.to_sparse().tocsc(), n_levels)
    dense = np.empty((len(n_levels), features.n_rows), np.uint32)

    def rank(k: int) -> F64:
        dense[k], values = rank_values(features.column(k), n_levels[k])
        return values

    no_entries = np.empty(0, np.int64), np.empty(0, np.int64), *np.empty((2, 0), np.uint32)
    return Ranks(dense, *no_entries, *_join(parallel_map(rank, range(len(n_levels)), n_threads)))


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
    return Ranks(np.empty((0, 0), np.uint32), zero, starts, rows, entry_rank, *_join(tables))


def _join(tables: Sequence[F64]) -> tuple[I64, F64]:
    return np.cumsum([0, *map(len, tables)], dtype=np.int64), np.concatenate(tables)
