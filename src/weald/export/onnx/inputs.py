"""The ONNX graph from a model's inputs to its features, which mirrors `Schema` and `FeatureMap`."""

from collections.abc import Callable, Collection
from typing import Any, cast

import numpy as np

from weald.export.onnx.graph import Graph, Tensor, as_texts, concatenate
from weald.export.onnx.tracing import trace
from weald.runtime.state import require
from weald.tables.features.calendar import DAY, Calendar, DaysBetween, utc_offsets
from weald.tables.features.feature_map import FeatureMap
from weald.tables.features.generated import RELATIVE, Arithmetic, GroupStatistic, group_keys
from weald.tables.features.indicators import Indicators
from weald.tables.features.target_statistics import TargetStatistics
from weald.tables.names import quote_list
from weald.tables.reading.levels import plain_text
from weald.tables.reading.parsing.options import MISSING
from weald.tables.reading.scalars import Kind, Level
from weald.tables.schema import Schema

_ZONE_YEARS, _ZONE_STEP = (-2_208_988_800, 4_102_444_800), 1800.0  # From 1900 to 2100, in seconds.
_MOST_RESPELT = 1000  # Levels of a column. Respellings take up to 15 times their room.


def input_names(schema: Schema, outputs: Collection[str]) -> list[str]:
    """Return the name of the input that holds each column."""
    if schema.all_numeric:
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
    require(
        schema.free_text or not schema.vocabularies,
        "ONNX cannot hash the categories of a model from CatBoost. Refit with weald.",
    )
    require(
        not schema.vocabularies,
        f"The free text in {quote_list(list(map(schema.label, schema.vocabularies)))} cannot be "
        "exported to ONNX. Fit with text_features=None, which takes it as categories.",
    )
    if schema.all_numeric:
        return graph.input(names[0], float, schema.n_columns)
    columns = []
    for j, name in enumerate(names):
        is_text = _is_text(schema, j)
        column = graph.input(name, object if is_text else float, 1)
        if j in schema.levels:
            try:
                keys = _text_keys(schema, j, missing_text) if is_text else _number_keys(schema, j)
            except ValueError as error:
                raise ValueError(f"Cannot export column {schema.label(j)!r}: {error}.") from None
            column = _codes(column, keys, schema, j)
        columns.append(column)
    return concatenate(columns, 1)


def encode(feature_map: FeatureMap, table: Tensor) -> Tensor:
    """Return the table followed by its derived features, (N, n_features)."""
    derived = []
    for transform in feature_map.transforms:
        kind = transform.kind
        require(kind in TRANSFORMS, f"Features of the kind {kind!r} cannot be exported to ONNX.")
        derived.append(TRANSFORMS[kind](transform, table))
    return concatenate([table, *derived], 1) if derived else table


def _target_statistics(transform: TargetStatistics, table: Tensor) -> Tensor:
    codes = table.columns(transform.source)
    slots = codes.op("IsNaN").where(transform.n_levels[transform.source] + 1.0, codes)
    return (slots.cast(np.int64) + transform.starts).look_up(transform.statistics)


def _calendar(transform: Calendar, table: Tensor) -> Tensor:
    """Add the zone's offset, by counting how many of its changes each time is past."""
    seconds, times = table.columns([transform.column]), np.arange(*_ZONE_YEARS, _ZONE_STEP)
    offsets = utc_offsets(transform.zone, times)
    changes = np.flatnonzero(np.diff(offsets)) + 1
    n_past = seconds.op("GreaterOrEqual", np.r_[times[changes], np.inf]).cast(np.int64)
    clock = seconds + n_past.sum(1, keepdims=True).look_up(offsets[np.r_[0, changes, -1]])
    return concatenate([x.tensor for x in transform.of_clock(trace(clock, 1))], 1)


def _days_between(transform: DaysBetween, table: Tensor) -> Tensor:
    first, second = map(table.columns, transform.pairs.T)
    return (second - first) / DAY


def _arithmetic(transform: Arithmetic, table: Tensor) -> Tensor:
    columns = [trace(table.columns([j]), 1) for j in transform.recipe.columns]
    return cast(Tensor, transform.of_columns(columns).tensor)


def _group_statistic(transform: GroupStatistic, table: Tensor) -> Tensor:
    slots = []
    for axis, j in zip(transform.axes, transform.grouping, strict=True):
        x = table.columns([j])
        own = (
            x
            if axis.n_levels
            else x.op("Greater", np.r_[axis.edges, np.inf]).cast(float).sum(1, True)
        )
        slots.append(trace(x.op("IsNaN").where(axis.size - 1.0, own), 1))
    n_keys, width = len(transform.keys), transform.values.shape[1]
    groups = group_keys(transform.axes, slots).tensor.op(
        "LabelEncoder",
        keys_tensor=np.r_[transform.keys, -1.0],
        values_tensor=np.arange(n_keys + 1.0),
        default_tensor=np.array([float(n_keys)]),
    )
    values: Tensor = groups.cast(np.int64).look_up(transform.values).reshape(width)
    if (operator := RELATIVE.get(transform.recipe.operation)) is None:
        return values
    first = table.columns(transform.recipe.columns[:1])
    return first / values if operator == "/" else first - values


def _indicators(transform: Indicators, table: Tensor) -> Tensor:
    return cast(
        Tensor,
        transform.of_values(trace(table.columns(transform.column), len(transform.column))).tensor,
    )


TRANSFORMS: dict[str, Callable[[Any, Tensor], Tensor]] = {
    TargetStatistics.kind: _target_statistics,
    Indicators.kind: _indicators,
    Calendar.kind: _calendar,
    DaysBetween.kind: _days_between,
    Arithmetic.kind: _arithmetic,
    GroupStatistic.kind: _group_statistic,
}


def _is_text(schema: Schema, j: int) -> bool:
    """Tell whether a column has a text level, which sorts last, or had no level in training."""
    return j in schema.levels and all(isinstance(x, str) for x in schema.levels[j][-1:])


def _text_keys(schema: Schema, j: int, missing: str) -> dict[Level, float]:
    """Return the codes of the levels and of their common respellings, which ONNX cannot derive."""
    levels = [level for level in schema.levels[j] if isinstance(level, str)]
    require(
        len(levels) == schema.n_levels[j],
        "its levels mix numbers with text, which no ONNX tensor can; convert it to text and refit",
    )
    require(
        missing not in levels,
        f"{missing!r} is one of its levels, so it cannot also mean a missing value; pass "
        "another missing_text",
    )
    words = [*as_texts(levels), "", " ", *sorted(MISSING)]
    for plain in map(plain_text, levels if len(levels) <= _MOST_RESPELT else ()):
        for word in (plain, plain.lower(), plain.upper(), plain.title(), plain.capitalize()):
            words += [word, f"{word} ", f" {word}"]
    codes = schema.read_column(j, np.array(words, object)).tolist()
    return dict(zip(words, codes, strict=True)) | {as_texts([missing])[0]: np.nan}


def _number_keys(schema: Schema, j: int) -> dict[Level, float]:
    for level in schema.levels[j]:
        require(float(level) == level, f"float64 cannot hold {level}; convert it to text and refit")
    return {level: code for code, level in enumerate(schema.levels[j])} | {np.nan: np.nan}


def _codes(column: Tensor, codes: dict[Level, float], schema: Schema, j: int) -> Tensor:
    """Look the values up. Any other is a new level or, in a column that is left out, missing."""
    keys: dict[str, Any] = (
        {"keys_strings": list(codes)}
        if _is_text(schema, j)
        else {"keys_tensor": np.array(list(codes), np.float64)}
    )
    return column.op(
        "LabelEncoder",
        **keys,
        values_tensor=np.array(list(codes.values()), np.float64),
        default_tensor=np.array([schema.n_levels[j] or np.nan], np.float64),
    )
