"""Read one column of NumPy, pandas, Polars or Arrow, either as numbers or as coded labels.

A column is a NumPy vector, a pandas Series or array, a Polars Series or an Arrow array. No such
library is imported here: whoever holds one of its objects has already done so.
"""

import itertools
import sys
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import narwhals as nw
import numpy as np
from numpy.typing import DTypeLike

from weald.runtime.arrays import Array, Mask
from weald.runtime.state import require
from weald.runtime.threads import blocks
from weald.tables.reading import scalars
from weald.tables.reading.scalars import Kind, kind_of

Column: TypeAlias = Any

_BLOCK = 1 << 16
_FEW = 1_000
_PLAIN_NUMBERS = {float, int, np.float64, np.float32, np.int64, np.int32, type(None)}


class Numbers(NamedTuple):
    """A column as quantities, in any real dtype. Missing is NaN, and times are seconds."""

    kind: Kind
    values: Array


class Labels(NamedTuple):
    """A column as positions in `distinct`, the values that occur in it. Missing is -1."""

    codes: Array
    distinct: Array

    def to_rows(self, values: Sequence[Any] | Array, missing: float, dtype: DTypeLike) -> Array:
        """Return a value for each row, given one for each distinct label and one for missing."""
        table = np.empty(len(values) + 1, dtype)
        table[:-1], table[-1] = values, missing
        return np.asarray(table[self.codes])

    def counts(self, rows: Array | None) -> Array:
        """Count each distinct label in some rows; None is all."""
        codes = self.codes if rows is None else self.codes[rows]
        counts = np.zeros(len(self.distinct) + 1, np.int64)
        for part in blocks(len(codes), max(_BLOCK, len(counts))):
            counts += np.bincount(codes[part].astype(np.intp) + 1, minlength=len(counts))
        return counts[1:]

    def occurring(self, rows: Array | None) -> Array:
        """Return the distinct labels of some rows; None is all."""
        return self.distinct if rows is None else self.distinct[self.counts(rows) > 0]

    def keep(self, kept: Mask) -> "Labels":
        """Return the column with only these of its distinct labels. The others are missing."""
        if kept.all():
            return self
        renumbered = np.where(kept, np.cumsum(kept) - 1, -1)
        return Labels(self.to_rows(renumbered, -1, self.codes.dtype), self.distinct[kept])

    def examples(self) -> dict[Kind, Any]:
        """Return a label of each kind that occurs."""
        return {kind_of(label): label for label in {type(x): x for x in self.distinct}.values()}


def code_dtype(n_codes: int) -> np.dtype[Any]:
    """Return the smallest signed integer dtype for the codes -1 to `n_codes - 1`."""
    return np.min_scalar_type(-max(n_codes, 1))


@contextmanager
def error_context(what: str) -> Iterator[None]:
    """Prefix "Cannot read `what`" to a ValueError or TypeError raised in the block."""
    try:
        yield
    except (ValueError, TypeError, OverflowError) as error:
        family = TypeError if isinstance(error, TypeError) else ValueError
        stop = "" if str(error).endswith((".", "?")) else "."
        raise family(f"Cannot read {what}: {error}{stop}") from error


def is_column(data: object) -> bool:
    """Tell whether `data` is a column of pandas, Polars or Arrow."""
    return _is_pandas(data) or _is_arrow(data) or nw.dependencies.is_polars_series(data)


def is_category_dtype(column: Column) -> bool:
    """Tell whether the column's library marks it as categorical."""
    dtype = getattr(column, "dtype", None) or getattr(column, "type", None)
    dtype = getattr(dtype, "pyarrow_dtype", dtype)
    return type(dtype).__name__ in {"CategoricalDtype", "Categorical", "Enum", "DictionaryType"}


def column_zone(column: Column) -> str:
    """Name the time zone that the column's dtype has, or return ""."""
    dtype = getattr(column, "dtype", None) or getattr(column, "type", None)
    dtype = getattr(dtype, "pyarrow_dtype", dtype)
    dtype = getattr(dtype, "value_type", dtype)
    return scalars.name_zone([getattr(dtype, "tz", None) or getattr(dtype, "time_zone", None)])


def declared_order(column: Column) -> list[Any]:
    """Return the values of an ordered category or of intervals, ascending, or else none."""
    if type(getattr(column, "dtype", None)).__name__ == "Enum":
        return list(column.dtype.categories)
    column = _unwrap(column)
    if _is_arrow(column):
        if not getattr(column.type, "ordered", False):
            return []
        chunks = getattr(column, "chunks", [column])
        return [value for chunk in chunks for value in chunk.dictionary.to_pylist()]
    if getattr(column, "ordered", False):
        return list(column.categories)
    return sorted(column.dropna().unique()) if hasattr(column, "closed") else []


def read_numbers(column: Column) -> Numbers:
    """Read a column as numbers, datetimes or durations. Text, or a mixture, is an error."""
    return typed_numbers(column) or _labels_to_numbers(read_labels(column))


def read_real_numbers(column: Column, what: str) -> Array:
    """Read a column that must hold numbers, and not times. `what` names it in an error."""
    with error_context(what):
        kind, values = read_numbers(column)
        require(kind is Kind.NUMBER, f"it holds {kind.name.lower()}s; convert them to numbers")
    return values


def typed_numbers(column: Column) -> Numbers | None:
    """Read a column whose type says that it holds numbers or times, uncopied where possible."""
    values = _to_vector(_unwrap(column))
    if values is None:
        return None
    if values.dtype == object and set(map(type, values)) <= _PLAIN_NUMBERS:
        values = values.astype(np.float64)
    if values.dtype.kind in "Mm":
        kind = Kind.DATETIME if values.dtype.kind == "M" else Kind.DURATION
        return Numbers(kind, scalars.seconds(values))
    return Numbers(Kind.NUMBER, values) if values.dtype.kind in "iuf" else None


def _labels_to_numbers(labels: Labels) -> Numbers:
    """Convert labels that are all numbers, all datetimes or all durations. Text is an error."""
    examples = labels.examples()
    if Kind.CATEGORY in examples:
        texts = (str(label) for label in labels.distinct if kind_of(label) is Kind.CATEGORY)
        raise ValueError(f"it holds text, such as {next(texts)!r}, where numbers or times belong")
    if len(examples) > 1:
        raise ValueError(f"it mixes values such as {' and '.join(map(str, examples.values()))}")
    values = labels.to_rows(list(map(scalars.to_number, labels.distinct)), np.nan, np.float64)
    return Numbers(next(iter(examples), Kind.NUMBER), values)


def read_labels(column: Column) -> Labels:
    """Find the distinct values of any column, exactly and in their own dtype."""
    column = _unwrap(column)
    if isinstance(column, np.ma.MaskedArray):
        found = read_labels(column.compressed())
        codes = np.full(len(column), -1, found.codes.dtype)
        codes[~np.ma.getmaskarray(column)] = found.codes
        return Labels(codes, found.distinct)
    if isinstance(column, np.ndarray):
        labels = _by_sorting(column) if column.dtype.kind in "biufMm" else _by_hashing(column)
    elif _is_arrow(column):
        labels = _from_arrow(column)
    else:
        codes, distinct = column.factorize()
        labels = Labels(codes, np.asarray(distinct))
    return labels.keep(~_find_missing(labels.distinct))


def _is_pandas(data: object) -> bool:
    pd = sys.modules.get("pandas")
    return pd is not None and isinstance(data, pd.Series | pd.api.extensions.ExtensionArray)


def _is_arrow(data: object) -> bool:
    pa = sys.modules.get("pyarrow")
    return pa is not None and isinstance(data, pa.Array | pa.ChunkedArray)


def _unwrap(column: Column) -> Column:
    """Reduce a column to a NumPy vector, an Arrow array or one of pandas' own arrays."""
    if _is_arrow(column) and getattr(column.type, "extension_name", "").startswith("pandas."):
        return column.to_pandas().array  # Periods or intervals, which Arrow holds as bare numbers.
    if isinstance(column, np.ndarray) or _is_arrow(column):
        return column
    if nw.dependencies.is_polars_series(column):
        if type(column.dtype).__name__ in {"Object", "Int128", "UInt128"}:  # Arrow lacks these.
            return np.fromiter(column, object)
        return column.to_arrow()
    if isinstance(column.dtype, np.dtype):
        return column.to_numpy()
    values: Any = getattr(column, "array", column)
    in_arrow = isinstance(values, sys.modules["pandas"].arrays.ArrowExtensionArray)
    return _unwrap(values.__arrow_array__()) if in_arrow else values


def _to_vector(column: Column) -> Array | None:
    """Return an unwrapped column as a plain NumPy vector, or None if it cannot be numbers."""
    values: Array | None = None
    if isinstance(column, np.ma.MaskedArray):
        if column.dtype.kind in "iuf":
            values = np.ma.filled(column.astype(np.float64), np.nan)
    elif isinstance(column, np.ndarray):
        values = column
    elif _is_arrow(column):
        types = sys.modules["pyarrow"].types
        if types.is_primitive(column.type) and not types.is_boolean(column.type):
            values = column.to_numpy(zero_copy_only=False)
    elif column.dtype.kind in "iuf":
        values = column.to_numpy(np.float64, na_value=np.nan)
    elif hasattr(column, "tz_convert"):
        values = column.tz_convert(None).to_numpy() if column.tz else column.to_numpy()
    return values


def _by_sorting(values: Array) -> Labels:
    """Factorise a numeric vector by sorting.

    With few labels it works in blocks, so that ten million rows need little more memory than their
    codes.
    """
    if len(values) <= _BLOCK or len(_distinct(values[:_BLOCK])) > _FEW:
        distinct, codes = np.unique(values, return_inverse=True)
        return Labels(codes, distinct)
    parts = blocks(len(values), _BLOCK)
    distinct = np.unique(np.concatenate([_distinct(values[rows]) for rows in parts]))
    codes = np.empty(len(values), code_dtype(len(distinct)))
    for rows in parts:
        codes[rows] = np.searchsorted(distinct, values[rows])
    return Labels(codes, distinct)


def _distinct(values: Array) -> Array:
    ordered = np.sort(values)
    return np.asarray(ordered[np.append(True, ordered[1:] != ordered[:-1])])


def _by_hashing(values: Array) -> Labels:
    """Factorise a vector of text or objects with a dict."""
    code_of: dict[Hashable, int] = defaultdict(itertools.count().__next__)
    codes = np.empty(len(values), np.int32)
    try:
        for rows in blocks(len(values), _BLOCK):
            codes[rows] = np.fromiter(map(code_of.__getitem__, values[rows].tolist()), np.int32)
    except TypeError:
        unhashable = next((x for x in values if not isinstance(x, Hashable)), ())
        raise scalars.unreadable(unhashable) from None
    return Labels(codes, np.fromiter(code_of, object).astype(values.dtype))


def _from_arrow(column: Column) -> Labels:
    """Factorise an Arrow array by dictionary encoding."""
    pa = sys.modules["pyarrow"]
    if not len(column):  # Older releases of Arrow cannot join no chunks.
        return _by_hashing(np.empty(0, object))
    try:
        if pa.types.is_dictionary(column.type):  # Its dictionaries may hold values that no row has.
            column = column.cast(column.type.value_type)
        encoded = column.dictionary_encode()
    except pa.ArrowNotImplementedError:
        return _by_hashing(np.fromiter(column.to_pylist(), object))
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    codes = encoded.indices.fill_null(-1) if encoded.null_count else encoded.indices
    return Labels(codes.to_numpy(), encoded.dictionary.to_numpy(zero_copy_only=False))


def _find_missing(values: Array) -> Mask:
    if values.dtype.kind in "OT":
        return np.array([type(x) is not str and scalars.is_missing(x) for x in values], bool)
    return np.asarray(values != values)
