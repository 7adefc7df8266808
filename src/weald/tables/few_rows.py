"""`FewRowsReader`: read the few, ordinary rows of a request without the general reader's cost."""

from types import NoneType
from typing import Any

import numpy as np

from weald.runtime.arrays import Const, F64x2
from weald.runtime.compiling import kernel
from weald.tables.reading.scalars import Kind
from weald.tables.schema import Schema
from weald.tables.unseen import warn_of_names

FEW_ROWS = 64

_NUMBERS = {float, int, NoneType, np.float64, np.float32, np.int64, np.int32}
_LEVELS = _NUMBERS | {str, bool}


class FewRowsReader:
    """Reads a matrix of floats, or dicts of plain numbers and of levels as training spelt them."""

    def __init__(self, schema: Schema) -> None:
        self._schema, self._limits = schema, np.ascontiguousarray(schema.limits)
        self._row_shape = (schema.n_columns,) if schema.all_numeric else None
        self._dropped = np.flatnonzero(schema.is_dropped).tolist()
        self._codes = {
            j: dict(zip(levels, range(len(levels)), strict=True)) | {None: np.nan}
            for j, levels in schema.levels.items()
            if levels
        }
        is_plain = np.isin(schema.kinds, [Kind.NUMBER, Kind.CATEGORY]).all()
        self._names = schema.names if is_plain and not schema.vocabularies else None

    def read(self, X: Any) -> F64x2 | None:
        """Return what `read_new_rows` would, or None if there is anything to parse or to doubt."""
        if type(X) is np.ndarray and X.shape[1:] == self._row_shape and X.dtype.kind == "f":
            if len(X) >= FEW_ROWS or _exceeds(block := X.astype(np.float64, "C"), self._limits):
                return None
            if self._schema.names is not None:
                warn_of_names(self._schema, None)
            return block
        if type(X) is not list or not (0 < len(X) < FEW_ROWS and self._names):
            return None
        try:
            block = np.array([self._read_record(x, X[0]) for x in X], np.float64)
        except (LookupError, TypeError, OverflowError):
            return None
        return None if _exceeds(block, self._limits) else block

    def _read_record(self, record: Any, first: Any) -> list[Any]:
        """Return the record's numbers and codes. Raise if it is not an ordinary one."""
        if type(record) is not dict or (record is not first and record.keys() != first.keys()):
            raise TypeError
        assert self._names is not None
        cells = list(map(record.__getitem__, self._names))
        for j in self._dropped:
            cells[j] = None
        for j, codes in self._codes.items():
            if type(cell := cells[j]) not in _LEVELS:
                raise TypeError
            cells[j] = codes[cell] if cell == cell else None
        if not _NUMBERS.issuperset(map(type, cells)):
            raise TypeError
        return cells


@kernel
def _exceeds(block: Const[F64x2], limits: Const[F64x2]) -> bool:
    """Tell whether any value is outside its column's `limits`, (2, n_columns)."""
    found = False
    for i in range(len(block)):
        for j in range(block.shape[1]):
            found |= (block[i, j] < limits[0, j]) | (block[i, j] > limits[1, j])
    return found
