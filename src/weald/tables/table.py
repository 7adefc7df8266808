"""`Table`: the user's X as rows of numbers, dense or sparse, held without a copy."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse

from weald.runtime.arrays import F64, Array, F64x2, Mask
from weald.tables.text.vocabulary import Corpus

Sparse: TypeAlias = Any
"""A SciPy sparse array."""

_MAX_COPIED_VALUES = 2**25


class Texts(NamedTuple):
    """A text column: for each row of a table's `data` its place in the corpus, or -1 for none."""

    numbers: Array
    corpus: Corpus


class Table:
    """Rows of numbers, converted to float64 a block or a column at a time.

    A category is its level's code, and a level unseen in training is the number of levels.
    Missing is NaN, and datetimes and durations are seconds.

    `data` is a matrix, a list of columns (both of any real dtype) or a canonical sparse matrix.
    `rows` selects from it. A column of free text is a category that also has `texts`.
    """

    def __init__(
        self,
        data: Array | list[Array] | Sparse,
        rows: Array | None = None,
        texts: Mapping[int, Texts] | None = None,
    ) -> None:
        self.data, self.rows, self.texts = data, rows, texts or {}
        shape = (len(data[0]), len(data)) if isinstance(data, list) else data.shape
        self.n_rows: int = shape[0] if rows is None else len(rows)
        self.n_columns: int = shape[1]

    def take(self, rows: Array) -> "Table":
        """Return the table of the rows at these positions. No values are copied."""
        return Table(self.data, rows if self.rows is None else self.rows[rows], self.texts)

    def mask_of(self, chosen: Mask) -> Mask:
        """Turn a mask of these rows into a mask of the rows of the user's table."""
        mask = np.zeros(Table(self.data).n_rows, bool)
        mask[... if self.rows is None else self.rows] = chosen
        return mask

    def detached(self) -> "Table":
        """Return a copy that later changes to the user's data cannot affect, unless it is huge."""
        parts = self.data if isinstance(self.data, list) else [self.data]
        if sum(part.size for part in parts) > _MAX_COPIED_VALUES:
            return self
        copies = [part.copy() for part in parts]
        return Table(copies if isinstance(self.data, list) else copies[0], self.rows, self.texts)

    def block(self, rows: slice = slice(None)) -> F64x2:
        """Return a slice of the rows, by default all, as a C-contiguous matrix.

        The result is read-only if it is a view of the user's array.
        """
        index = rows if self.rows is None else self.rows[rows]
        if isinstance(self.data, list):
            block = np.empty((len(range(self.n_rows)[rows]), self.n_columns))
            for j, column in enumerate(self.data):
                block[:, j] = column[index]
        elif isinstance(self.data, np.ndarray):
            block = np.require(self.data[index], np.float64, ["C", "ALIGNED"])
            block.flags.writeable = block.flags.owndata
        else:
            block = self.data[index].toarray()
        return block

    def column(self, j: int) -> F64:
        """Return a fresh copy of one column."""
        if isinstance(self.data, list | np.ndarray):
            values = self.data[j] if isinstance(self.data, list) else self.data[:, j]
            return np.array(values if self.rows is None else values[self.rows], np.float64)
        return np.asarray(self._by_column[:, [j]].toarray()[:, 0])

    def text_numbers(self, j: int) -> Array:
        """Return the place of each row's text in its column's corpus, or -1 if it has none."""
        numbers = self.texts[j].numbers
        return numbers if self.rows is None else numbers[self.rows]

    def with_columns(self, columns: dict[int, Array]) -> "Table":
        """Return the table with these columns, which have a value for each row of `data`."""
        return Table(replace_columns(self.data, columns).data, self.rows, self.texts)

    @cached_property
    def sparse(self) -> Sparse | None:
        """The table in the form of `canonical_sparse`, or None if it is dense."""
        if isinstance(self.data, list | np.ndarray):
            return None
        return self.data if self.rows is None else self.data[self.rows]

    @cached_property
    def _by_column(self) -> Sparse:
        return scipy.sparse.csc_array(self.sparse)


def canonical_sparse(matrix: Sparse) -> Sparse:
    """Return a float64 `csr_array` with sorted indices, no duplicates and no stored zeros.

    It shares its arrays with `matrix` where they are already right, so they may be read-only.
    """
    rows = scipy.sparse.csr_array(matrix)
    parts = np.asarray(rows.data, np.float64), rows.indices, rows.indptr
    result = scipy.sparse.csr_array(tuple(map(np.ascontiguousarray, parts)), shape=rows.shape)
    result.check_format()  # Kernels will trust the indices.
    if not (result.has_canonical_format and result.data.all()):
        result = result.copy()
        result.sum_duplicates()
        result.eliminate_zeros()
    return result


def replace_columns(matrix: Array | list[Array] | Sparse, columns: dict[int, Array]) -> Table:
    """Return a table of `matrix`, a `Table`'s data, with the given columns replaced."""
    if not columns:
        return Table(matrix)
    if isinstance(matrix, list | np.ndarray):
        by_column = matrix if isinstance(matrix, list) else matrix.T
        return Table([columns.get(j, column) for j, column in enumerate(by_column)])
    order = np.arange(matrix.shape[1])
    order[list(columns)] = matrix.shape[1] + np.arange(len(columns))
    extra = [scipy.sparse.csr_array(column[:, None]) for column in columns.values()]
    return Table(canonical_sparse(scipy.sparse.hstack([matrix, *extra], format="csr")[:, order]))
