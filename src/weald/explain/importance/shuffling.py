"""Permute the rows of some columns of a user's table, keeping the table's type."""

from typing import Any

import narwhals as nw
import numpy as np
import scipy.sparse

from weald.runtime.arrays import I64


def permute_columns(X: Any, columns: list[int], order: I64) -> Any:
    """Return a copy of X in which row i of these columns holds what row `order[i]` did."""
    if nw.dependencies.is_pandas_dataframe(X):
        frame = X.copy(deep=False)
        for j in columns:
            frame.isetitem(j, X.iloc[order, j].set_axis(X.index))
        return frame
    if scipy.sparse.issparse(X):
        matrix, positions = scipy.sparse.csr_array(X), np.arange(X.shape[1])
        positions[columns] = X.shape[1] + np.arange(len(columns))
        joined = scipy.sparse.hstack([matrix, matrix[:, columns][order]], format="csr")
        return type(X)(joined[:, positions])
    if hasattr(X, "set_column") and hasattr(X, "column_names"):  # An Arrow table or record batch.
        for j in columns:
            X = X.set_column(j, X.field(j), X.column(j).take(order))
        return X
    if isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame):
        return frame.with_columns(*(frame[:, j][order] for j in columns)).to_native()
    array = np.array(X, object if isinstance(X, list | tuple) else None, subok=True)
    for j in columns:
        column = array[array.dtype.names[j]] if array.dtype.names else array[:, j]
        column[:] = column[order]
    return array
