"""From a graph's inputs to the features that models read: what `Schema` and `Encoder` do."""

from collections.abc import Collection
from typing import Any

import numpy as np

from weald.export.onnx.graph import Graph, Tensor, as_texts, concatenate
from weald.runtime.arrays import Array
from weald.runtime.state import require
from weald.tables.encoding import Encoder
from weald.tables.scalars import Kind, Level
from weald.tables.schema import Schema


def input_names(schema: Schema, outputs: Collection[str]) -> list[str]:
    """Return the name of the input that holds each column."""
    if schema.plain:
        return ["X"] * schema.n_columns
    own = [x if isinstance(x, str) else "" for x in schema.names or [""] * schema.n_columns]
    taken, names = {*own, *outputs}, []
    for j, name in enumerate(own):
        if not name or name in outputs:
            name = name or f"x{j}"
            while name in taken:
                name += "_"
        names.append(name)
    return names


def describe_columns(schema: Schema, names: list[str]) -> list[dict[str, Any]]:
    return [
        {"name": schema.label(j), "input": name, "kind": Kind(schema.kinds[j]).name.lower()}
        | ({"levels": schema.levels[j]} if _is_text(schema, j) else {})
        for j, name in enumerate(names)
    ]


def read_table(graph: Graph, schema: Schema, names: list[str], missing_text: str) -> Tensor:
    """Declare the inputs, and return their matrix of numbers and codes, (N, n_columns)."""
    if schema.plain:
        return graph.input(names[0], float, schema.n_columns)
    columns = []
    for j, name in enumerate(names):
        is_text = _is_text(schema, j)
        column = graph.input(name, object if is_text else float, 1)
        if (levels := schema.levels.get(j)) is not None:
            try:
                keys = _text_keys(levels, missing_text) if is_text else _number_keys(levels)
            except ValueError as error:
                raise ValueError(f"Cannot export column {schema.label(j)!r}: {error}.") from None
            column = _codes(column, keys)
        columns.append(column)
    return concatenate(columns, 1)


def encode(encoder: Encoder, table: Tensor) -> Tensor:
    """Return the table followed by its target statistics, (N, n_features)."""
    if not len(encoder.source):
        return table
    sizes, codes = encoder.n_levels[encoder.source] + 2, table.columns(encoder.source)
    slots = codes.op("IsNaN").where(sizes - 1.0, codes).cast(np.int64)
    return concatenate([table, (slots + (sizes.cumsum() - sizes)).look_up(encoder.statistics)], 1)


def _is_text(schema: Schema, j: int) -> bool:
    """Text is sorted last. A category that was empty in training is taken to be of text."""
    return j in schema.levels and all(isinstance(x, str) for x in schema.levels[j][-1:])


def _text_keys(levels: tuple[Level, ...], missing: str) -> Array:
    require(
        all(isinstance(level, str) for level in levels),
        "its levels mix numbers with text, which no ONNX tensor can; convert it to text and refit",
    )
    require(
        missing not in levels,
        f"{missing!r} is one of its levels, so it cannot also mean a missing value; pass "
        "another missing_text",
    )
    return as_texts([*map(str, levels), missing])


def _number_keys(levels: tuple[Level, ...]) -> Array:
    for level in levels:
        require(float(level) == level, f"float64 cannot hold {level}; convert it to text and refit")
    return np.array([*levels, np.nan], np.float64)


def _codes(column: Tensor, keys: Array) -> Tensor:
    """The keys are the levels, and then what stands for a missing value."""
    n_levels = len(keys) - 1
    return column.op(
        "LabelEncoder",
        **({"keys_strings": keys.tolist()} if keys.dtype == object else {"keys_tensor": keys}),
        values_tensor=np.r_[:n_levels, np.nan],
        default_tensor=np.array([n_levels], np.float64),
    )
