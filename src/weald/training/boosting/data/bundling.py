"""The binned table row by row, as histograms read it, with exclusive feature bundling.

Mostly zero features that are seldom non-zero together share one byte of the row. Nothing is lost:
an entry that finds its byte taken, or whose feature fits no bundle, goes in a list beside the row.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import sparse

from weald.runtime.arrays import I64, U8, U32, Array, U8x2
from weald.runtime.threads import blocks, parallel_map
from weald.training.boosting.data.binning import MOSTLY_ZERO, Bins, Columns, nonzero_entries

CODES_PER_BYTE = 264
"""256 and a cache line, so that the bytes' first codes do not compete for one cache set."""

_OPEN_BUNDLES = 8
_MAX_CONFLICTS = 1 / 64


class Rows(NamedTuple):
    """Bin b of feature k has the code `first_code[k] + b`. Zero bins are left out.

    Row r has the code `s * CODES_PER_BYTE + packed[r, s]` for each s, and the codes
    `listed[list_start[r]:list_start[r + 1]]`. `list_start` is empty if `listed` is.
    """

    packed: U8x2
    list_start: I64
    listed: U32
    first_code: I64
    n_codes: int


@dataclass
class _Bundle:
    """One byte of every row. Its value 0 means that all members are zero there."""

    values: U8
    offsets: dict[int, int] = field(default_factory=dict)
    conflicts: dict[int, tuple[Array, U8]] = field(default_factory=dict)
    n_values: int = 1
    n_filled: int = 0

    def accepts(self, rows: Array, n_bins: int, tolerance: float) -> bool:
        if self.n_values + n_bins > 256:
            return False
        return int(np.count_nonzero(self.values[rows])) <= tolerance * len(rows)

    def add(self, k: int, rows: Array, bins: U8, n_bins: int) -> None:
        free = self.values[rows] == 0
        self.values[rows[free]] = bins[free] + self.n_values
        self.offsets[k], self.conflicts[k] = self.n_values, (rows[~free], bins[~free])
        self.n_values += n_bins
        self.n_filled += int(free.sum())


def pack_rows(columns: Columns, bins: Bins, n_threads: int) -> Rows:
    """Rearrange binned columns into rows."""
    n_rows = columns.dense.shape[1]
    alone = np.flatnonzero(bins.zero_bin < 0)
    bundles = _bundle(columns, bins, np.flatnonzero(bins.zero_bin >= 0))

    first_code = np.full(len(bins), -1)
    first_code[alone] = np.arange(len(alone)) * CODES_PER_BYTE
    packed = np.empty((n_rows, len(alone) + len(bundles)), np.uint8)

    def transpose(rows: slice) -> None:
        packed[rows, : len(alone)] = columns.dense[columns.position[alone], rows].T

    parallel_map(transpose, blocks(n_rows, 2**14), n_threads)
    listed: dict[int, tuple[Array, U8]] = {}
    for byte, bundle in enumerate(bundles, len(alone)):
        packed[:, byte] = bundle.values
        listed |= bundle.conflicts
        for k, offset in bundle.offsets.items():
            first_code[k] = byte * CODES_PER_BYTE + offset

    n_codes = packed.shape[1] * CODES_PER_BYTE
    for k in np.flatnonzero(first_code < 0).tolist():
        first_code[k], listed[k] = n_codes, nonzero_entries(columns, k)
        n_codes += int(bins.n_bins[k])
    return Rows(packed, *_list_by_row(listed, first_code, (n_rows, n_codes)), first_code, n_codes)


def _bundle(columns: Columns, bins: Bins, features: I64) -> list[_Bundle]:
    """Put each feature in the first of a few open bundles that takes it.

    A sparse table lists the features of a bundle that stays too empty to be worth a byte. A dense
    one could afford a byte for each, so it keeps every bundle and needs no lists.
    """
    n_rows = columns.dense.shape[1]
    is_sparse = len(columns.entry_row) > 0
    tolerance, least = (_MAX_CONFLICTS, MOSTLY_ZERO * n_rows) if is_sparse else (0.0, 0.0)
    bundles: list[_Bundle] = []
    for k in features.tolist():
        rows, row_bins = nonzero_entries(columns, k)
        n_bins = int(bins.n_bins[k])
        home = next(
            (b for b in bundles[-_OPEN_BUNDLES:] if b.accepts(rows, n_bins, tolerance)), None
        )
        if home is None:
            if len(bundles) >= _OPEN_BUNDLES and bundles[-_OPEN_BUNDLES].n_filled < least:
                del bundles[-_OPEN_BUNDLES]
            bundles.append(home := _Bundle(np.zeros(n_rows, np.uint8)))
        home.add(k, rows, row_bins, n_bins)
    return [bundle for bundle in bundles if bundle.n_filled >= least]


def _list_by_row(
    entries: dict[int, tuple[Array, U8]], first_code: I64, shape: tuple[int, int]
) -> tuple[I64, U32]:
    if not any(len(rows) for rows, _ in entries.values()):
        return np.empty(0, np.int64), np.empty(0, np.uint32)
    rows = np.concatenate([rows for rows, _ in entries.values()], dtype=np.int32)
    codes = np.concatenate([b + np.int32(first_code[k]) for k, (_, b) in entries.items()])
    matrix = sparse.csr_array((np.ones(len(rows), bool), (rows, codes)), shape)
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32)
