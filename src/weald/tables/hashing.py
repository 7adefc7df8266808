"""Hash rows, targets and whole tables, to find repeated rows and to recognise training data."""

import zlib

import numpy as np

from weald.runtime.arrays import I64, Array
from weald.runtime.communicator import LOCAL, Communicator
from weald.runtime.threads import blocks
from weald.tables.table import Table

_ODD = np.uint64(0x9E3779B97F4A7C15)
_BLOCK_ROWS, _BLOCK_VALUES = 2**14, 2**18


def hash_rows(*parts: Array) -> I64:
    """Hash each row of some columns or matrices, side by side.

    Values count as float32, so that a table that passed through that type is still recognised.
    """
    with np.errstate(over="ignore"):
        values = np.column_stack(parts).astype(np.float32).astype(np.float64)
    return np.asarray(_mix(values, _factors(values.shape[1])).sum(axis=1).view(np.int64))


def hash_table(table: Table, columns: I64) -> Array:
    """Hash each row's exact values in these columns. A sparse table is never made dense."""
    factors = np.zeros(table.n_columns, np.uint64)
    factors[columns] = _factors(len(columns))
    if (matrix := table.sparse) is not None:
        totals = np.r_[np.uint64(0), _mix(matrix.data, factors[matrix.indices]).cumsum()]
        return np.asarray(np.diff(totals[matrix.indptr]))
    hashes = np.empty(table.n_rows, np.uint64)
    for rows in blocks(table.n_rows, max(_BLOCK_VALUES // table.n_columns, 1)):
        hashes[rows] = _mix(table.block(rows), factors).sum(axis=1)
    return hashes


def _factors(n_columns: int) -> Array:
    """Return a different odd 64-bit multiplier for each column."""
    return (2 * np.arange(n_columns, dtype=np.uint64) + np.uint64(1)) * _ODD


def _mix(values: Array, factors: Array) -> Array:
    """Return 64 bits for each float64 and its column's factor. A zero of either sign gives 0."""
    bits = np.where(np.isnan(values), np.nan, values + 0.0).view(np.uint64)
    bits = (bits ^ (bits >> np.uint64(32))) * factors
    bits = (bits ^ (bits >> np.uint64(29))) * _ODD
    return np.asarray(bits ^ (bits >> np.uint64(32)))


def checksum(y: Array) -> int:
    """Return a 32-bit checksum of the targets, which depends on their order."""
    return zlib.crc32(hash_rows(y).astype("<i8").tobytes())


def digest(table: Table, y: Array, comm: Communicator = LOCAL) -> int:
    """Return a 32-bit hash of a table that ignores row order and reveals no row. Collective.

    For speed, only the targets and the first, the middle and the last column count.
    """
    chosen = [0, table.n_columns // 2, table.n_columns - 1]
    if table.sparse is not None:
        table, chosen = Table(table.sparse[:, chosen].toarray()), [0, 1, 2]
    total = 0
    for rows in blocks(table.n_rows, _BLOCK_ROWS):
        part = table.take(np.arange(rows.start, rows.stop))
        hashes = hash_rows(*map(part.column, chosen), y[rows])
        total += int(((hashes >> 32) ** 2 >> 16).sum() % 2**32)  # Squared, so that columns mix.
    return int(comm.sum(total)) % 2**32
