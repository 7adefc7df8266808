"""Binning for histograms: choosing bin edges, and storing each feature as a column of bytes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from weald.runtime.arrays import F64, I64, U8, U32, Array, Mask, U8x2, aligned_zeros
from weald.runtime.threads import blocks, parallel_map
from weald.tables.features.bin_edges import BIN_SCRATCH, MAX_BINS, assign_bins, find_edges
from weald.tables.features.feature_map import Features
from weald.tables.sharding.shard import Shard
from weald.training.boosting.settings import LearningTask

MOSTLY_ZERO = 1 / 16
"""A feature that is non-zero in no more than this fraction of rows is stored sparsely."""

ROWS_PER_THREAD = 8192
"""A pass over fewer rows does not repay waking a thread."""

_MAX_BUNDLED_BINS = MAX_BINS - 1  # A bundle's byte keeps one value for "all zero".
_BLOCK_VALUES = 2**17


class BinnedColumns(NamedTuple):
    """The bin of each feature in each row.

    Feature k is `dense[position[k]]`. Where `position[k]` is -1, it is `zero_bin[k]` but for
    entries `entry_start[k]` to `entry_start[k + 1]`, which are sorted by row.
    """

    dense: U8x2
    position: I64
    zero_bin: I64
    entry_start: I64
    entry_row: U32
    entry_bin: U8


@dataclass(frozen=True)
class Bins:
    """The bin edges of the features worth splitting, which are numbered from 0.

    Attributes:
        feature: each feature's index in the feature map.
        categorical: whether the feature's bins are levels, and so have no order.
        zero_bin: the bin of zero if the feature is mostly zero, else -1.
        first_bin: where each feature's bins start in `upper`, and lastly the number of bins.
        upper: each bin's largest value; NaN for the missing bin.
    """

    feature: I64
    categorical: Mask
    zero_bin: I64
    first_bin: I64
    upper: F64

    def __len__(self) -> int:
        return len(self.feature)

    @cached_property
    def n_bins(self) -> I64:
        return np.diff(self.first_bin)

    @cached_property
    def max_categorical_bins(self) -> int:
        """The most bins of any categorical feature; if there is none, 1, for the missing bin."""
        return int(self.n_bins[self.categorical].max(initial=1))

    def locate(self, k: int, values: F64) -> U8:
        """Return the bin of each value of feature k. Missing values go in bin 0."""
        edges = self.upper[self.first_bin[k] + 1 : self.first_bin[k + 1]]
        return np.where(np.isnan(values), 0, 1 + np.searchsorted(edges, values)).astype(np.uint8)


def learn_bins(features: Features, task: LearningTask, skipped: list[int], shard: Shard) -> Bins:
    """Choose each feature's bin edges from its quantiles in a sample of rows.

    Constant features are left out, and so are the `skipped` ones. These must include each
    categorical feature that has no room for a bin per level, one for unseen levels and one for
    missing values.
    """
    schema, n_rows, n_derived = task.schema, shard.n_rows, features.derived.shape[1]
    if features.table.sparse is None and len(sample := shard.sample_positions) < n_rows:
        n_rows, features = len(sample), features.take(shard.find(sample)[1])
    n_levels = np.append(schema.n_levels, np.zeros(n_derived, np.int64))
    wanted = np.isin(np.arange(len(n_levels)), skipped, invert=True)
    matrix = None if features.table.sparse is None else features.to_sparse().tocsc()
    if matrix is not None:
        wanted &= np.diff(matrix.indptr) > 0

    def find_cuts(j: int) -> tuple[F64, int] | None:
        if n_levels[j]:
            return np.append(np.arange(n_levels[j]) + 0.5, np.inf), -1
        column = features.column(j) if matrix is None else _entries(matrix, j)[1]
        # The sample may lack a rare value, but the schema has seen the extremes.
        extremes = [schema.low[j], schema.high[j]] if j < schema.n_columns else []
        return _numeric_edges(shard.comm.concatenate(column), n_rows, extremes, task.max_bins)

    candidates = np.flatnonzero(wanted).tolist()
    n_threads = (
        task.n_threads if matrix is None and shard.is_whole and n_rows > ROWS_PER_THREAD else 1
    )
    cuts = parallel_map(find_cuts, candidates, n_threads)
    kept = {j: found for j, found in zip(candidates, cuts, strict=True) if found is not None}
    feature = np.array(list(kept), np.int64)
    upper = [np.append(np.nan, edges) for edges, _ in kept.values()]
    return Bins(
        feature=feature,
        categorical=n_levels[feature] > 0,
        zero_bin=np.array([zero_bin for _, zero_bin in kept.values()], np.int64),
        first_bin=np.cumsum([0, *map(len, upper)], dtype=np.int64),
        upper=np.concatenate([np.empty(0), *upper]),
    )


def _numeric_edges(
    stored: F64, n_rows: int, extremes: list[float], max_bins: int
) -> tuple[F64, int] | None:
    """Return the edges and the zero bin (or -1) of a numeric column, or None if it is constant.

    The column has `n_rows` values, and those that are not `stored` are zero.
    """
    nonzero = stored[stored != 0]
    density, missing = len(nonzero) / n_rows, np.isnan(nonzero)
    zero = [0.0] if density < 1 else []
    present = np.concatenate([nonzero[~missing], zero, [x for x in extremes if np.isfinite(x)]])
    values, counts = np.unique(present, return_counts=True)
    if len(values) + missing.any() < 2:
        return None
    counts[values == 0] += n_rows - len(nonzero)
    if density > MOSTLY_ZERO:
        return find_edges(values, counts, max_bins), -1
    # Scanning bins would cost more than summing rows, so few entries get few bins.
    n_bins = max(8, int(_MAX_BUNDLED_BINS * density / MOSTLY_ZERO))
    edges = find_edges(values, counts, min(n_bins, max_bins))
    return edges, 1 + int(np.searchsorted(edges, 0.0))


def bin_columns(parts: Sequence[Features], bins: Bins, n_threads: int) -> BinnedColumns:
    """Bin the rows of several tables, stacked. The storage is sparse if the first table is."""
    if parts[0].table.sparse is not None:
        return _bin_sparse(sparse.vstack([part.to_sparse() for part in parts]).tocsc(), bins)
    offsets = np.cumsum([0] + [part.n_rows for part in parts]).tolist()
    dense = np.empty((len(bins), offsets[-1]), np.uint8)
    size = max(_BLOCK_VALUES // parts[0].table.n_columns, 1)

    def fill(job: tuple[int, slice]) -> None:
        part, rows = job
        block, offset = parts[part].block(rows), offsets[part] + rows.start
        scratch = aligned_zeros(BIN_SCRATCH)
        assign_bins(block, bins.feature, bins.first_bin, bins.upper, dense, offset, scratch)

    jobs = [(i, rows) for i, part in enumerate(parts) for rows in blocks(part.n_rows, size)]
    parallel_map(fill, jobs, n_threads)
    no_entries = np.zeros(len(bins) + 1, np.int64), np.empty(0, np.uint32), np.empty(0, np.uint8)
    return BinnedColumns(dense, np.arange(len(bins)), bins.zero_bin, *no_entries)


def _bin_sparse(matrix: Any, bins: Bins) -> BinnedColumns:
    """Bin a CSC matrix. Only the features that are mostly zero stay sparse."""
    is_dense = bins.zero_bin < 0
    position = np.where(is_dense, np.cumsum(is_dense) - 1, -1)
    dense = np.empty((is_dense.sum(), matrix.shape[0]), np.uint8)
    entry_start = np.cumsum([0, *np.diff(matrix.indptr)[bins.feature] * ~is_dense], dtype=np.int64)
    entry_row, entry_bin = np.empty(entry_start[-1], np.uint32), np.empty(entry_start[-1], np.uint8)
    for k, feature in enumerate(bins.feature):
        rows, values = _entries(matrix, feature)
        if is_dense[k]:
            dense[position[k]] = bins.locate(k, np.zeros(1))
            dense[position[k], rows] = bins.locate(k, values)
        else:
            entries = slice(entry_start[k], entry_start[k + 1])
            entry_row[entries], entry_bin[entries] = rows, bins.locate(k, values)
    return BinnedColumns(dense, position, bins.zero_bin, entry_start, entry_row, entry_bin)


def _entries(matrix: Any, column: int) -> tuple[Array, F64]:
    """Return the rows and the values stored in one column of a CSC matrix."""
    entries = slice(matrix.indptr[column], matrix.indptr[column + 1])
    return matrix.indices[entries], matrix.data[entries]


def nonzero_entries(columns: BinnedColumns, k: int) -> tuple[Array, U8]:
    """Return the rows where a mostly zero feature is outside its zero bin, and their bins."""
    if columns.position[k] >= 0:
        column = columns.dense[columns.position[k]]
        rows = np.flatnonzero(column != columns.zero_bin[k])
        return rows, column[rows]
    entries = slice(columns.entry_start[k], columns.entry_start[k + 1])
    outside = columns.entry_bin[entries] != columns.zero_bin[k]
    return columns.entry_row[entries][outside], columns.entry_bin[entries][outside]
