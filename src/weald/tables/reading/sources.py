"""Open an array, data frame, sparse matrix or list of records as lazily read, named columns."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import scipy.sparse

from weald.runtime.arrays import Array
from weald.runtime.state import require
from weald.tables.names import Names, quote_list, read_names
from weald.tables.reading.columns import Column, is_column
from weald.tables.reading.parsing.options import ATTRIBUTE, ReadOptions
from weald.tables.table import Sparse, canonical_sparse

_ARRAY_SHAPES = "X.reshape(-1, 1) is one column, and X.reshape(1, -1)"
_SERIES_SHAPES = "X.to_frame() is one column, and [X]"


class Source(NamedTuple):
    """The columns of a table, as its library holds them."""

    n_rows: int
    n_columns: int
    names: Names | None
    column: Callable[[int], Column]
    matrix: Array | Sparse | None = None
    """All the columns at once, if they are one dense or sparse matrix of numbers."""
    all_text: bool = False
    """True for a NumPy string array, in which numbers too can only be text."""
    file_options: ReadOptions = ReadOptions()
    """The options with which `read_table` read the file, if the table came from one."""


def is_dask(data: object) -> bool:
    return hasattr(type(data), "__dask_graph__")


def refuse_dask(data: object, what: str) -> None:
    """Raise for a Dask collection, whose rows may be ordered unlike those of a table in memory."""
    if is_dask(data):
        raise TypeError(f"Here {what} cannot be a Dask collection: compute it together with X.")


def open_table(X: Any) -> Source:
    """Open a two-dimensional array, a data frame, a sparse matrix or a list of records.

    A `Source` is returned as it is.
    """
    if (source := X if isinstance(X, Source) else _open_frame(X)) is not None:
        return source
    if _are_records(X):
        return _open_records(X)
    if isinstance(X, Mapping) and not scipy.sparse.issparse(X):
        raise ValueError(
            "Expected a table, got a dict. Pass [row] for one row, or pd.DataFrame(columns)."
        )
    values = X if scipy.sparse.issparse(X) else _to_array(X)
    require(values.dtype.kind != "c", "Complex data not supported.")
    if values.ndim == 1 and values.dtype.names:
        fields = values.dtype.names
        return Source(len(values), len(fields), fields, lambda j: values[fields[j]])
    if values.ndim != 2:
        raise ValueError(
            f"Expected a 2D array or a table, got {type(X).__name__} of shape {values.shape}. "
            f"Reshape your data: {_SERIES_SHAPES if _is_record(X) else _ARRAY_SHAPES} is one row."
        )
    return _open_sparse(values) if scipy.sparse.issparse(values) else _open_array(values)


def records_to_frame(X: Any) -> Any:
    """Turn a list of records into a DataFrame, to keep their names. Return any other X as is."""
    if not _are_records(X):
        return X
    import pandas as pd

    source = _open_records(X)
    columns = pd.DataFrame({j: source.column(j) for j in range(source.n_columns)})
    return columns.infer_objects().set_axis(list(source.names or ()), axis="columns")


def as_indexable(data: Any) -> Any:
    """Return one or more columns as a table or an array, with their names and values intact."""
    if isinstance(data, Mapping) and not scipy.sparse.issparse(data):
        import pandas as pd

        columns = {name: pd.Series(x).reset_index(drop=True) for name, x in data.items()}
        if len(set(map(len, columns.values()))) > 1:
            raise ValueError(f"The columns {quote_list(list(columns))} differ in length.")
        return pd.DataFrame(columns)
    data = records_to_frame(data)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return as_indexable({name: data[name] for name in data.dtype.names})
    return data if hasattr(data, "shape") else _to_array(data)


def open_per_row(data: Any, n_rows: int, what: str) -> tuple[Names | None, list[Column], int]:
    """Open an argument with a row for each row of X. Return its names, columns and `ndim`."""
    names: Names | None = None
    refuse_dask(data, what)
    if scipy.sparse.issparse(data):
        raise ValueError(f"{what} must be dense, not sparse: pass {what}.toarray().")
    data = data if is_column(data) else as_indexable(data)
    if is_column(data):
        name = getattr(data, "name", None)
        names = None if name is None or name == "" else read_names([name])
        length, columns, ndim = len(data), [data], 1
    elif (frame := _open_frame(data)) is not None:
        names, length, ndim = frame.names, frame.n_rows, 2
        columns = [frame.column(j) for j in range(frame.n_columns)]
    else:
        values = _to_array(data)
        ndim = values.ndim
        require(ndim in (1, 2), f"{what} should be a 1d array, but has shape {values.shape}.")
        length, columns = len(values), [values] if ndim == 1 else list(values.T)
    if length != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows and {what} has {length}."
        )
    require(columns, f"{what} has no columns. Give it at least one.")
    return names, columns, ndim


def open_column(data: Any, n_rows: int, what: str) -> Column:
    """Open one value for each row of X."""
    _, columns, _ = open_per_row(data, n_rows, what)
    require(len(columns) == 1, f"{what} must be one column, but has {len(columns)}.")
    return columns[0]


def _open_frame(X: Any) -> Source | None:
    """Open a data frame of any library, or return None if X is not one."""
    if isinstance(X, np.ndarray | list):
        return None
    if nw.dependencies.is_pandas_dataframe(X):  # Its labels and object columns may be anything.
        series = [column for _, column in X.items()]
        names = read_names(X.columns.to_numpy(object))
        source = Source(len(X), len(series), names, series.__getitem__)
        if ATTRIBUTE in X.attrs:
            return source._replace(file_options=ReadOptions.from_state(X.attrs[ATTRIBUTE]))
        return source
    if hasattr(X, "column_names") and hasattr(X, "__arrow_c_array__"):  # An Arrow record batch.
        X = nw.from_arrow(X, backend="pyarrow")
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("Here a lazy table must be collected first, by .collect() or .compute().")
    if not isinstance(frame, nw.DataFrame):
        return None
    labels, names = frame.columns, read_names(frame.columns)
    return Source(*frame.shape, names, lambda j: frame.get_column(labels[j]).to_native())


def _are_records(X: object) -> bool:
    return isinstance(X, list | tuple) and any(map(_is_record, X))


def _is_record(row: object) -> bool:
    if type(row) in (list, tuple):
        return False
    is_named_tuple = hasattr(type(row), "_asdict")
    return is_named_tuple or isinstance(row, Mapping) or nw.dependencies.is_pandas_series(row)


def _open_records(rows: Sequence[Any]) -> Source:
    """Open rows that name their cells. All need the same names, as an odd one may be a typo."""
    if not all(map(_is_record, rows)):
        raise ValueError("Some rows name their cells, as a dict or a Series does, and some do not.")
    named = (row._asdict() if hasattr(type(row), "_asdict") else row for row in rows)
    records = [dict(zip(read_names(x.keys()), dict(x).values(), strict=True)) for x in named]
    for i, record in enumerate(records):
        if odd := record.keys() ^ records[0].keys():
            raise ValueError(
                f"Of rows 0 and {i}, only one has {quote_list(sorted(odd, key=str))}. Every row "
                "needs the same names; give None for a missing value."
            )
    names = tuple(records[0])
    return Source(
        len(records), len(names), names,
        lambda j: np.fromiter((record[names[j]] for record in records), object),
    )  # fmt: skip


def _to_array(data: Any) -> Array:
    """Return a NumPy array that keeps any mask, and keeps numbers beside text as numbers."""
    if np.ma.is_masked(data):
        return np.ma.MaskedArray(np.asarray(data), data.mask)
    values = np.asarray(data)
    if values.dtype.kind in "US" and isinstance(data, list | tuple):
        cells = np.array(data, object)
        if values.ndim > 1 or len(set(map(type, cells))) > 1:  # NumPy turned numbers into text.
            return cells
    return values


def _open_array(values: Array) -> Source:
    numeric = values.dtype.kind in "iuf" and not np.ma.isMaskedArray(values)
    n_rows, n_columns = values.shape
    matrix, all_text = values if numeric else None, values.dtype.kind in "UST"
    return Source(n_rows, n_columns, None, values.T.__getitem__, matrix, all_text)


def _open_sparse(values: Sparse) -> Source:
    matrix = canonical_sparse(values)
    by_column = functools.cache(matrix.tocsc)
    n_rows, n_columns = matrix.shape
    return Source(n_rows, n_columns, None, lambda j: by_column()[:, [j]].toarray()[:, 0], matrix)
