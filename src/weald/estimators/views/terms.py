"""Present an additive model's terms as tables, in the user's own names, levels and times."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from weald.models.model import Model
from weald.runtime.arrays import F64, I64, Array
from weald.tables.frames import as_frame
from weald.tables.reading.scalars import Kind
from weald.training.additive.terms import Term

if TYPE_CHECKING:
    import pandas as pd


class Entries(NamedTuple):
    """What a table lists along one axis: a category's codes or a number's upper edges, and NaN.

    `column` is None for a derived number. `cells` has each entry's place in the `Term`.
    """

    name: str
    column: int | None
    values: F64
    cells: I64


class TermView(NamedTuple):
    """A term's entries, with their effects and the half-widths of their 90% bands."""

    axes: list[Entries]
    effects: Array
    margins: Array
    cover: Array


def view_terms(model: Model[Any], terms: Sequence[Term]) -> dict[str, TermView]:
    """Return the terms by name, the largest first. Missing is listed if training had any."""
    views, factor = dict[str, TermView](), model.output.factor
    names = model.feature_map.names(model.schema.labels)
    encoded = model.feature_map.encoded
    for k in np.flatnonzero(np.bincount(encoded)[encoded] == 1):
        names[model.schema.n_columns + k] = names[encoded[k]]
    unit = max((np.abs(term.effects).max() for term in terms), default=0.0) or 1.0
    for term in sorted(terms, key=lambda term: -term.variance(unit)):
        axes = [_entries(model, term, a, names) for a in range(len(term.features))]
        cells, name = np.ix_(*(x.cells for x in axes)), " & ".join(names[j] for j in term.features)
        cover = term.cover[cells]
        if any(x.column not in (j, None) for x, j in zip(axes, term.features, strict=True)):
            cover = cover * np.nan  # Several levels share a cell.
        while name in views:
            name += "'"
        views[name] = TermView(
            axes, factor * term.effects[cells], factor * term.margins[cells], cover
        )
    return views


def term_tables(model: Model[Any], terms: Sequence[Term]) -> "dict[str, pd.DataFrame]":
    import pandas as pd

    target, tables = model.target, {}
    outputs = pd.Index(target.labels if target.classes is None else target.classes, name="output")
    for name, (axes, effects, margins, cover) in view_terms(model, terms).items():
        levels = [_index(model, x) for x in axes] + [outputs] * (effects.shape[-1] > 1)
        columns = {"effect": effects, "low": effects - margins, "high": effects + margins}
        columns["cover"] = np.broadcast_to(cover[..., None], effects.shape)
        index = pd.MultiIndex.from_product(levels) if levels[1:] else levels[0]
        tables[name] = pd.DataFrame({key: x.ravel() for key, x in columns.items()}, index)
    return tables


def _entries(model: Model[Any], term: Term, a: int, names: list[str]) -> Entries:
    feature_map = model.feature_map
    schema = model.schema
    feature = term.features[a]
    edges = term.edges[a]
    column = int(feature_map.column_of_feature[feature])
    values = edges
    cells = np.arange(len(edges) + 1)
    is_listed = feature < schema.n_columns + len(feature_map.encoded)
    if is_listed and schema.is_categorical[column]:
        values = np.arange(float(schema.n_levels[column]))
        if feature != column:
            statistics = feature_map.by_level(feature)
            cells = np.where(np.isnan(statistics), len(edges), edges.searchsorted(statistics))
        cells = np.delete(cells, -2)
    has_missing = schema.has_missing[column] if is_listed else term.cover.take(-1, a).any()
    listed = slice(len(values) + int(has_missing))
    name = names[column if is_listed else feature]
    return Entries(
        name, column if is_listed else None, np.append(values, np.nan)[listed], cells[listed]
    )


def _index(model: Model[Any], entries: Entries) -> "pd.Index":
    """Return the entries as levels or as intervals. Those of times end at the training range."""
    import pandas as pd

    schema, (name, j, values, _) = model.schema, entries
    if j is not None and schema.is_categorical[j]:
        return pd.Index(
            [*schema.levels[j], None][: len(values)], object, name=name, tupleize_cols=False
        )
    ends: Any = np.array(
        [np.where(np.isnan(values), np.nan, np.append(-np.inf, values[:-1])), values]
    )
    if j is not None and schema.kinds[j] != Kind.NUMBER:
        own, times = schema.take(np.array([j])), ends.clip(schema.low[j] - 1, schema.high[j])
        ends = [as_frame(own, x[:, None], np.zeros(1, bool)).iloc[:, 0] for x in times]
    return pd.IntervalIndex.from_arrays(*ends, name=name)
