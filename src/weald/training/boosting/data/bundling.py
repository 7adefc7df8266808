"""Exclusive feature bundling, and the row-major layout of the bins for building histograms.

Mostly zero features that are seldom non-zero together share one byte of the row. Nothing is lost:
an entry that finds its byte taken, or whose feature fits no bundle, goes in a list beside the row.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import sparse

from weald.runtime.arrays import I64, U8, U32, Array, U8x2
from weald.runtime.threads import blocks, parallel_map
from weald.training.boosting.data.binning import MOSTLY_ZERO, BinnedColumns, Bins, nonzero_entries

CODES_PER_BYTE = 264
"""256 and a cache line, so that the bytes' first codes do not compete for one cache set."""

_OPEN_BUNDLES = 8  # A feature is tried in this many of the latest bundles.
_MAX_CONFLICTS = 1 / 64  # The fraction of a feature's entries that may find their byte taken.


class PackedRows(NamedTuple):
    """The binned table, row by row, as codes that index a histogram's accumulators.

    Bin b of feature k has the code `first_code[k] + b`; zero bins are left out. Row r has the code
    `s * CODES_PER_BYTE + packed[r, s]` for each s, and the codes
    `listed[list_start[r]:list_start[r + 1]]`. `list_start` is empty if `listed` is.
    """

    packed: U8x2
    list_start: I64
    listed: U32
    first_code: I64
    n_codes: int


@dataclass
class _Bundle:
    """Features that share one byte of every row. The value 0 means that all are zero there."""

    values: U8
    offsets: dict[int, int] = field(default_factory=dict)
    conflicts: dict[int, tuple[Array, U8]] = field(default_factory=dict)
    n_values: int = 1
    n_filled: int = 0

    def accepts(self, rows: Array, n_bins: int, tolerance: float) -> bool:
        """Return whether the byte has room for a feature's bins, and few of its rows are taken."""
        if self.n_values + n_bins > 256:
            return False
        return int(np.count_nonzero(self.values[rows])) <= tolerance * len(rows)

    def add(self, k: int, rows: Array, bins: U8, n_bins: int) -> None:
        """Add feature k's non-zero entries. An entry whose row is taken goes to `conflicts`."""
        free = self.values[rows] == 0
        self.values[rows[free]] = bins[free] + self.n_values
        self.offsets[k], self.conflicts[k] = self.n_values, (rows[~free], bins[~free])
        self.n_values += n_bins
        self.n_filled += int(free.sum())


def pack_rows(columns: BinnedColumns, bins: Bins, n_threads: int) -> PackedRows:
    """Rearrange binned columns into rows, bundling the features that are mostly zero."""
    n_rows = columns.dense.shape[1]
    unbundled = np.flatnonzero(bins.zero_bin < 0)
    bundles = _bundle(columns, bins, np.flatnonzero(bins.zero_bin >= 0))

    first_code = np.full(len(bins), -1)
    first_code[unbundled] = np.arange(len(unbundled)) * CODES_PER_BYTE
    packed = np.empty((n_rows, len(unbundled) + len(bundles)), np.uint8)

    def transpose(rows: slice) -> None:
        packed[rows, : len(unbundled)] = columns.dense[columns.position[unbundled], rows].T

    parallel_map(transpose, blocks(n_rows, 2**14), n_threads)
    listed: dict[int, tuple[Array, U8]] = {}
    for byte, bundle in enumerate(bundles, len(unbundled)):
        packed[:, byte] = bundle.values
        listed |= bundle.conflicts
        for k, offset in bundle.offsets.items():
            first_code[k] = byte * CODES_PER_BYTE + offset

    n_codes = packed.shape[1] * CODES_PER_BYTE
    for k in np.flatnonzero(first_code < 0).tolist():
        first_code[k], listed[k] = n_codes, nonzero_entries(columns, k)
        n_codes += int(bins.n_bins[k])
    list_start, codes = _list_by_row(listed, first_code, (n_rows, n_codes))
    return PackedRows(packed, list_start, codes, first_code, n_codes)


def _bundle(columns: BinnedColumns, bins: Bins, features: I64) -> list[_Bundle]:
    """Put each feature in the first of a few open bundles that accepts it.

    A sparse table drops a bundle that is too empty to be worth a byte, and lists its features.
    A dense table could afford a byte for each feature, so it keeps every bundle and needs no lists.
    """
    n_rows = columns.dense.shape[1]
    is_sparse = len(columns.entry_row) > 0
    tolerance, min_filled = (_MAX_CONFLICTS, MOSTLY_ZERO * n_rows) if is_sparse else (0.0, 0.0)
    bundles: list[_Bundle] = []
    for k in features.tolist():
        rows, row_bins = nonzero_entries(columns, k)
        n_bins = int(bins.n_bins[k])
        accepting = (b for b in bundles[-_OPEN_BUNDLES:] if b.accepts(rows, n_bins, tolerance))
        if (bundle := next(accepting, None)) is None:
            if len(bundles) >= _OPEN_BUNDLES and bundles[-_OPEN_BUNDLES].n_filled < min_filled:
                del bundles[-_OPEN_BUNDLES]
            bundles.append(bundle := _Bundle(np.zeros(n_rows, np.uint8)))
        bundle.add(k, rows, row_bins, n_bins)
    return [bundle for bundle in bundles if bundle.n_filled >= min_filled]


def _list_by_row(
    entries: dict[int, tuple[Array, U8]], first_code: I64, shape: tuple[int, int]
) -> tuple[I64, U32]:
    """Return `list_start` and `listed` of `PackedRows`, from each feature's rows and bins."""
    if not any(len(rows) for rows, _ in entries.values()):
        return np.empty(0, np.int64), np.empty(0, np.uint32)
    rows = np.concatenate([rows for rows, _ in entries.values()], dtype=np.int32)
    codes = np.concatenate([b + np.int32(first_code[k]) for k, (_, b) in entries.items()])
    matrix = sparse.csr_array((np.ones(len(rows), bool), (rows, codes)), shape)
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32)
