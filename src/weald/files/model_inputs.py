"""Read a table file for a fitted model, with each column as the type that it had in training."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from weald.files.column_reader import ColumnType
from weald.files.reading import TableFile, read_file
from weald.tables.names import quote_list
from weald.tables.reading.parsing.options import MISSING, ReadOptions
from weald.tables.reading.scalars import Kind
from weald.tables.schema import Schema

_COLUMN_TYPES: dict[int, ColumnType] = {
    Kind.NUMBER: "number",
    Kind.DATETIME: "datetime",
    Kind.DURATION: "duration",
}


def read_for(
    schema: Schema,
    path: Path,
    options: ReadOptions,
    *,
    targets: Collection[str] | None = (),
    ignore: Collection[str] = (),
    infer_others: bool = False,
) -> TableFile:
    """Read a file with the schema's columns as the kinds that they had in training.

    Any `targets` are read as numbers, or bounds. The rest is as in `read_file`.
    """
    kinds = {
        schema.label(j): _column_type(schema, j, options)
        for j in np.flatnonzero(~schema.is_dropped).tolist()
    }
    others: dict[str, ColumnType] = dict.fromkeys(targets or (), "number")
    file = read_file(
        path, options, kinds=others | kinds, ignore=ignore, infer_others=infer_others,
        targets=targets, trained=schema.file_options,
    )  # fmt: skip
    if absent := [name for name in kinds if name not in file.frame]:
        raise ValueError(f"{path} lacks columns that the model needs: {quote_list(absent)}")
    return file


def _column_type(schema: Schema, j: int, options: ReadOptions) -> ColumnType:
    """Return the type as which to read a file's column, for column j of the schema."""
    if j in schema.notations and schema.notations[j].patterns and not options.date_format:
        return "text"  # The schema knows its order of day and month.
    if not schema.is_categorical[j]:
        return _COLUMN_TYPES[schema.kinds[j]] if np.isfinite(schema.low[j]) else "text"
    is_hashed = j in schema.vocabularies and j not in schema.free_text
    if is_hashed or not MISSING.isdisjoint(schema.levels[j]):
        return "verbatim"
    types = {str} if j in schema.vocabularies else set(map(type, schema.levels[j]))
    return "boolean" if types == {bool} else "text" if str in types else "number"
