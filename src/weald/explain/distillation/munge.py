"""Made-up rows near real ones, in the kind of table that the user gave.

Each takes some cells from a real row and the rest from a near neighbour, as in MUNGE. So it has
only levels, whole numbers and gaps that occur. A fractional number moves along the line between
the two, or a little beyond.
"""

from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from weald.runtime.arrays import F64, I64, Array
from weald.runtime.threads import blocks
from weald.tables.features.embedding import Embedding
from weald.tables.features.feature_map import Features
from weald.tables.reading.sources import open_table
from weald.tables.schema import Schema
from weald.tables.summary.nearest import nearest
from weald.tables.table import Table

_MOST_COLUMNS = 128  # That nearness is judged by.
_BLOCK_ROWS = 256
_DEVIATION = 0.5  # Of a number's move, as a share of the way to the neighbour's.


def pair_rows(schema: Schema, table: Table, own: I64, among: I64, rng: np.random.Generator) -> I64:
    """Return for each of the rows `own` its nearest in a random few of those `among`."""
    columns = np.sort(rng.permutation(schema.n_columns)[:_MOST_COLUMNS])
    block = Features.of(table.take(among)).columns(columns).copy()
    features, levels = Features.of(Table(block)), schema.n_levels[columns]
    points = Embedding.learn(features, levels, range(len(columns)), np.ones(len(block))).apply(
        block
    )
    places, partners = among.searchsorted(own), np.empty_like(own)
    n_offered = int(np.clip(len(among) // 8, min(len(among), 8), 256))
    for part in blocks(len(own), _BLOCK_ROWS):
        offered = np.sort(rng.choice(len(among), n_offered, replace=False))
        itself = np.where(np.isin(places[part], offered), offered.searchsorted(places[part]), -1)
        partners[part] = among[offered[nearest(points[places[part]], points[offered], itself)[0]]]
    return partners


def mix_rows(X: Any, schema: Schema, own: I64, partners: I64, rng: np.random.Generator) -> Any:
    """Return a row for each pair. A row that is its own partner comes out as it is.

    A column that has rare levels is not mixed, so that they stay as rare among the pairs' owners.
    """
    if sparse.issparse(X):
        return _mix_sparse(sparse.csr_array(X), own, partners, rng)

    def sources(j: int) -> I64:
        return np.where((rng.random(len(own)) < 0.5) | (schema.unseen_rate[j] > 0), own, partners)

    def moved(j: int, column: Array) -> Array:
        start, way = column[sources(j)], _way(column[own], column[partners])
        width = schema.high[j] / 2 - schema.low[j] / 2
        decimals = 3 - int(np.clip(np.log10(width), -200, 200)) if width > 0 else 0
        shifted = np.round(start + rng.normal(0, _DEVIATION, len(own)) * way, decimals)
        inside = shifted.clip(schema.low[j], schema.high[j])
        return np.asarray(np.where((way != 0) & np.isfinite(start), inside, start), column.dtype)

    moves = ~schema.is_categorical & ~schema.is_integer
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        mixed = X[own]
        for j, name in enumerate(X.dtype.names or range(X.shape[1])):
            place: Any = name if X.dtype.names else (slice(None), j)
            column = X[place]
            mixed[place] = (
                moved(j, column) if moves[j] and column.dtype.kind == "f" else column[sources(j)]
            )
        return mixed
    parts = []
    for j, series in enumerate(frame.iter_columns()):
        part = nw.maybe_reset_index(series[sources(j)].to_frame())
        if moves[j] and series.dtype.is_float():
            values = moved(j, series.to_numpy())
            everywhere = np.arange(len(own))
            part = (
                part.get_column(series.name).scatter(everywhere, values).fill_nan(None).to_frame()
            )
        parts.append(part)
    return nw.concat(parts, how="horizontal").to_native()


def without_left_out(X: Any, schema: Schema) -> Any:
    """Return the table with nothing but gaps in the columns that the schema leaves out."""
    if not schema.is_dropped.any() or sparse.issparse(X):
        return X
    import pandas as pd

    source = open_table(X)
    columns = {
        j: np.full(source.n_rows, np.nan) if schema.is_dropped[j] else source.column(j)
        for j in range(source.n_columns)
    }
    series = {j: x.to_pandas() if hasattr(x, "to_pandas") else x for j, x in columns.items()}
    frame = pd.DataFrame(series)
    return frame.set_axis(list(source.names), axis="columns") if source.names else frame.to_numpy()


def _way(start: F64, end: F64) -> F64:
    with np.errstate(invalid="ignore", over="ignore"):
        return np.asarray(np.nan_to_num(end - start, posinf=0.0, neginf=0.0))


def _mix_sparse(X: Any, own: I64, partners: I64, rng: np.random.Generator) -> Any:
    """Cells are only swapped, so that zeros stay zeros."""
    by_row, by_column = (rng.random(n) for n in (len(own), X.shape[1]))
    halves = []
    for is_own, rows in (True, own), (False, partners):
        cells = X[rows].tocoo()
        kept = ((by_row[cells.row] + by_column[cells.col]) % 1 < 0.5) == is_own
        places = cells.row[kept], cells.col[kept]
        halves.append(sparse.csr_array((cells.data[kept], places), shape=cells.shape))
    return halves[0] + halves[1]
