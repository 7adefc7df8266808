"""Hash each row to a uniform random number, for the randomised class sets of "aps".

Only the row's values and a seed decide the number, so a row gets the same one in any batch, order
or kind of table.
"""

import numbers
import zlib
from typing import Any

import numpy as np
import scipy.sparse

from weald.estimators.base.estimator import Estimator
from weald.estimators.wrapping.pipelines import last_step, transformed
from weald.runtime.arrays import F64, Array
from weald.runtime.streams import uniform
from weald.tables.table import Table, canonical_sparse


def row_draws(fitted: Any, X: Any, seed: int) -> F64:
    """Hash the inputs, as the estimator's last step sees them, to numbers in [0, 1)."""
    table = _as_numbers(last_step(fitted)[1], transformed(fitted, X))
    factors = np.random.PCG64(seed).random_raw(table.n_columns + 1) | np.uint64(1)
    keys = np.full(table.n_rows, factors[-1])
    if scipy.sparse.issparse(table.data):
        cells = scipy.sparse.coo_array(table.data)
        np.add.at(keys, cells.row, _bits(cells.data) * factors[cells.col])
    else:
        for j in range(table.n_columns):
            keys += _bits(table.column(j)) * factors[j]
    return np.asarray(uniform(keys, 0))  # type: ignore[arg-type]


def _as_numbers(last: Any, X: Any) -> Table:
    """Convert X to numbers, by the schema of a weald estimator or else cell by cell."""
    if isinstance(last, Estimator):
        return last.model_.schema.read(X)
    if scipy.sparse.issparse(X):
        return Table(canonical_sparse(X))
    if hasattr(X, "columns") and hasattr(last, "feature_names_in_"):
        X = X[list(last.feature_names_in_)]
    cells = np.asarray(X)
    if cells.dtype.kind not in "biuf":
        cells = np.vectorize(_as_number, [float])(np.asarray(X, object))
    return Table(cells.reshape(len(cells), -1))


def _as_number(cell: object) -> Any:
    is_number = cell is None or isinstance(cell, numbers.Real)
    return cell if is_number else zlib.crc32(repr(cell).encode())


def _bits(values: Array) -> Array:
    """Return the values' bits as float32, since a transformer's last bits can vary by batch.

    Zero gives 0, so that a sparse table hashes like a dense one.
    """
    with np.errstate(over="ignore"):
        rounded = np.where(np.isnan(values), np.inf, values).astype(np.float32) + np.float32(0)
    return rounded.view(np.uint32).astype(np.uint64)
