"""Find each column's minimum and maximum, and whether it has fractions or missing values."""

from typing import NamedTuple

import numpy as np

from weald.runtime.arrays import F64, Array, Mask
from weald.runtime.communicator import Communicator
from weald.runtime.threads import blocks
from weald.tables.table import Sparse, Table

_CELLS = 1 << 15  # A block and its running results fit in the second-level cache.


class Ranges(NamedTuple):
    """Per column: the finite range, or NaN; whether all values are integers; whether any is NaN."""

    low: F64
    high: F64
    is_integer: Mask
    has_missing: Mask


def find_ranges(table: Table) -> Ranges:
    """Return the ranges of a table's columns, dense or sparse."""
    if not table.n_rows:
        low, high = np.full((2, table.n_columns), np.nan)
        return Ranges(low, high, np.ones(len(low), bool), np.zeros(len(low), bool))
    if table.sparse is not None:
        return _of_sparse(table.sparse)
    if isinstance(table.data, list):
        parts = [_of_dense(column[:, None], table.rows) for column in table.data]
        low, high, is_integer, has_missing = map(np.concatenate, zip(*parts, strict=True))
    else:
        low, high, is_integer, has_missing = _of_dense(table.data, table.rows)
    for j in np.flatnonzero(np.isinf(low) | np.isinf(high)).tolist():
        column = table.column(j)
        column[np.isinf(column)] = np.nan
        low[j], high[j] = np.fmin.reduce(column), np.fmax.reduce(column)
    return Ranges(low, high, is_integer, has_missing)


def find_global_ranges(table: Table, comm: Communicator) -> Ranges:
    """Return the ranges over the rows of all workers. Collective."""
    return comm.allreduce(find_ranges(table), _join_ranges)


def _join_ranges(parts: list[Ranges]) -> Ranges:
    """Return the ranges of several tables, one below the other."""
    low, high, is_integer, has_missing = zip(*parts, strict=True)
    low, high = np.fmin.reduce(low), np.fmax.reduce(high)
    return Ranges(low, high, np.all(is_integer, 0), np.any(has_missing, 0))


def _of_dense(matrix: Array, rows: Array | None) -> Ranges:
    """Return the ranges of some rows of a matrix, including any infinities.

    Blocks are folded onto each other cell by cell, as reducing short rows would not vectorise.
    """
    parts = blocks(len(matrix if rows is None else rows), max(_CELLS // matrix.shape[1], 1))
    pieces = (matrix[part if rows is None else rows[part]] for part in parts)
    first = next(pieces)
    low, high, fractional = first.copy("K"), first.copy("K"), np.floor(first) < first
    missing = np.isnan(first)
    undecided = matrix.dtype.kind == "f" and not fractional.any(axis=0).all()
    for piece in pieces:
        top = slice(len(piece))
        np.fmin(low[top], piece, out=low[top])
        np.fmax(high[top], piece, out=high[top])
        missing[top] |= np.isnan(piece)
        if undecided:
            fractional[top] |= np.floor(piece) < piece
    low, high = np.fmin.reduce(low).astype(np.float64), np.fmax.reduce(high).astype(np.float64)
    return Ranges(low, high, np.logical_not(fractional.any(axis=0)), np.logical_or.reduce(missing))


def _of_sparse(matrix: Sparse) -> Ranges:
    n_rows, n_columns = matrix.shape
    low = np.where(np.bincount(matrix.indices, minlength=n_columns) < n_rows, 0.0, np.nan)
    high, is_integer = low.copy(), np.ones(n_columns, bool)
    for part in blocks(matrix.nnz, _CELLS):
        finite = np.isfinite(matrix.data[part])
        columns, values = matrix.indices[part][finite], matrix.data[part][finite]
        np.fmin.at(low, columns, values)
        np.fmax.at(high, columns, values)
        is_integer[columns[np.floor(values) < values]] = False
    has_missing = np.bincount(matrix.indices[np.isnan(matrix.data)], minlength=n_columns) > 0
    return Ranges(low, high, is_integer, has_missing)
