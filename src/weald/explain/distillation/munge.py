"""Make synthetic rows near real ones by MUNGE, in the type of table that the user gave.

Each takes some cells from a real row and the rest from a near neighbour. So it has only levels,
integers and missing values that occur. A fractional number moves along the line between the two
rows, or a little beyond.
"""

from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from weald.runtime.arrays import F64, I64, Array
from weald.runtime.threads import blocks
from weald.tables.features.embedding import Embedding
from weald.tables.features.feature_map import Features
from weald.tables.reading.sources import open_table
from weald.tables.schema import Schema
from weald.tables.summary.nearest import nearest
from weald.tables.table import Table, Texts, canonical_sparse

_MAX_COLUMNS = 128  # Distances are measured on a random choice of so many.
_BLOCK_ROWS = 256
_DEVIATION = 0.5  # Of a number's move, as a fraction of its distance from the neighbour's.


def pair_rows(schema: Schema, table: Table, own: I64, among: I64, rng: np.random.Generator) -> I64:
    """Return a neighbour for each of the rows `own`: its nearest in a random sample of `among`."""
    columns = np.sort(rng.permutation(schema.n_columns)[:_MAX_COLUMNS])
    block = Features.of(table.take(among)).columns(columns).copy()
    features, levels = Features.of(Table(block)), schema.n_levels[columns]
    embedding = Embedding.learn(features, levels, range(len(columns)), np.ones(len(block)))
    points = embedding.apply(block)
    positions, neighbours = among.searchsorted(own), np.empty_like(own)
    n_sampled = int(np.clip(len(among) // 8, min(len(among), 8), 256))
    for part in blocks(len(own), _BLOCK_ROWS):
        sample = np.sort(rng.choice(len(among), n_sampled, replace=False))
        rows = positions[part]
        itself = np.where(np.isin(rows, sample), sample.searchsorted(rows), -1)
        neighbours[part] = among[sample[nearest(points[rows], points[sample], itself)[0]]]
    return neighbours


def mix_rows(X: Any, schema: Schema, own: I64, neighbours: I64, rng: np.random.Generator) -> Any:
    """Return a mixed row for each pair of rows. A row that is its own neighbour is unchanged.

    A column with rare levels is not mixed, so that those levels stay as rare among the rows `own`.
    """
    if sparse.issparse(X):
        return _mix_sparse(sparse.csr_array(X), own, neighbours, rng)

    def sources(j: int) -> I64:
        return np.where((rng.random(len(own)) < 0.5) | (schema.unseen_rate[j] > 0), own, neighbours)

    def moved(j: int, column: Array) -> Array:
        start, distance = column[sources(j)], _difference(column[own], column[neighbours])
        width = schema.high[j] / 2 - schema.low[j] / 2
        decimals = 3 - int(np.clip(np.log10(width), -200, 200)) if width > 0 else 0
        shifted = np.round(start + rng.normal(0, _DEVIATION, len(own)) * distance, decimals)
        inside = shifted.clip(schema.low[j], schema.high[j])
        can_move = (distance != 0) & np.isfinite(start)
        return np.asarray(np.where(can_move, inside, start), column.dtype)

    moves = ~schema.is_categorical & ~schema.is_integer
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        mixed = X[own]
        for j, name in enumerate(X.dtype.names or range(X.shape[1])):
            index: Any = name if X.dtype.names else (slice(None), j)
            column = X[index]
            is_moved = moves[j] and column.dtype.kind == "f"
            mixed[index] = moved(j, column) if is_moved else column[sources(j)]
        return mixed
    parts = []
    for j, series in enumerate(frame.iter_columns()):
        part = nw.maybe_reset_index(series[sources(j)].to_frame())
        if moves[j] and series.dtype.is_float():
            values, rows = moved(j, series.to_numpy()), np.arange(len(own))
            part = part.get_column(series.name).scatter(rows, values).fill_nan(None).to_frame()
        parts.append(part)
    return nw.concat(parts, how="horizontal").to_native()


def mix_table(
    schema: Schema, table: Table, real: I64, drawn: I64, rng: np.random.Generator
) -> Table:
    """Return a table's `real` rows, which ascend, and then a mixed row for each that is `drawn`."""
    own, neighbours = np.r_[real, drawn], np.r_[real, pair_rows(schema, table, drawn, real, rng)]
    rows = table.take(real)
    texts = {j: Texts(table.text_numbers(j)[own], x.corpus) for j, x in table.texts.items()}
    places = np.searchsorted(real, [own, neighbours])
    if rows.sparse is None:
        return Table(mix_rows(rows.block(), schema, places[0], places[1], rng), None, texts)
    return Table(canonical_sparse(mix_rows(rows.sparse, schema, places[0], places[1], rng)))


def blank_dropped_columns(X: Any, schema: Schema, texts: list[int]) -> Any:
    """Return the table with only missing values in the dropped columns, but for the `texts`."""
    is_blank = schema.is_dropped & ~np.isin(np.arange(schema.n_columns), texts)
    if not is_blank.any() or sparse.issparse(X):
        return X

    source = open_table(X)
    columns = {
        j: np.full(source.n_rows, np.nan) if is_blank[j] else source.column(j)
        for j in range(source.n_columns)
    }
    series = {j: x.to_pandas() if hasattr(x, "to_pandas") else x for j, x in columns.items()}
    frame = pd.DataFrame(series)
    return frame.set_axis(list(source.names), axis="columns") if source.names else frame.to_numpy()


def _difference(start: F64, end: F64) -> F64:
    """Return end - start, or 0 where that is not finite."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.asarray(np.nan_to_num(end - start, posinf=0.0, neginf=0.0))


def _mix_sparse(X: Any, own: I64, neighbours: I64, rng: np.random.Generator) -> Any:
    """Like `mix_rows` for a sparse matrix. Cells are only swapped, so that zeros stay zeros."""
    by_row, by_column = (rng.random(n) for n in (len(own), X.shape[1]))
    halves = []
    for is_own, rows in (True, own), (False, neighbours):
        cells = X[rows].tocoo()
        kept = ((by_row[cells.row] + by_column[cells.col]) % 1 < 0.5) == is_own
        positions = cells.row[kept], cells.col[kept]
        halves.append(sparse.csr_array((cells.data[kept], positions), shape=cells.shape))
    return halves[0] + halves[1]
