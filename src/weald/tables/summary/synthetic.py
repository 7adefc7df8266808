"""Generate synthetic rows that are distributed like a table's rows and reveal none of them."""

import numpy as np

from weald.runtime.arrays import F64, I64, F64x2
from weald.runtime.streams import stream
from weald.tables.examples import Examples
from weald.tables.hashing import hash_rows
from weald.tables.schema import Schema

MIN_DISTINCT_ROWS = 3
"""For privacy, any value that a model or a report shows summarises at least this many rows."""

_GRID_POINTS = 32
_NEIGHBOURS = (8, 8, 16, 16, 32, 32, 64, 128, 512, None, None, None)  # For each attempt at a row.
_BY_CHANCE = 0.25


def synthetic_rows(schema: Schema, rows: Examples, points: F64x2, count: int) -> F64x2:
    """Return `count` synthetic rows, whose targets would be distributed like those of `rows`.

    Each synthetic row takes every value from a different one of a few neighbouring rows, after
    `coarsen`. Rows are neighbours if their `points` and their targets are near. A result that
    equals a real row is drawn again from more neighbours, and in the end from all the rows.
    """
    block, rng = rows.table.block(), stream(0)
    coarse = coarsen(schema, block)
    hashes, donors, counts = np.unique(hash_rows(block), return_index=True, return_counts=True)
    forbidden, donors = hash_rows(coarse), np.sort(donors)
    if np.isin(hash_rows(rng.permuted(coarse, axis=0)), forbidden).mean() >= _BY_CHANCE:
        # So few rows are possible that they repeat by nature, and only a rare row reveals anything.
        forbidden, donors = hashes[counts < MIN_DISTINCT_ROWS], np.arange(len(block))
    points = _with_target(points, rows)
    found, columns = np.empty((count, block.shape[1])), np.arange(block.shape[1])
    by_axis = points[donors].T.copy()
    for row, anchor in zip(found, _anchor_rows(rows, count), strict=True):
        by_distance = donors[_argsort(((by_axis - points[anchor, :, None]) ** 2).sum(axis=0))]
        for n_neighbours in _NEIGHBOURS:
            chosen = np.resize(rng.permutation(by_distance[:n_neighbours]), len(columns))
            row[:] = coarse[rng.permutation(chosen), columns]
            if hash_rows(row[None])[0] not in forbidden:
                break
    return found


def coarsen(schema: Schema, block: F64x2) -> F64x2:
    """Return a copy with only values that are common, or that are means of several others.

    Other numbers become the mean of their quantile bin, and rare levels the commonest level.
    """
    repeats = min(len(block) / len(np.unique(hash_rows(block))), 4)
    coarse, min_count = block.copy(), MIN_DISTINCT_ROWS * repeats
    for j, column in enumerate(coarse.T):
        known = ~np.isnan(column) if schema.is_categorical[j] else np.isfinite(column)
        values, inverse, counts = np.unique(column[known], return_inverse=True, return_counts=True)
        if schema.is_categorical[j]:
            commonest = values[counts.argmax()] if counts.max(initial=0) >= min_count else np.nan
            values[counts < min_count] = commonest
        elif (rare := counts < max(min_count, len(block) / _GRID_POINTS)).any():
            means = _bin_means(values[rare], counts[rare])
            values[rare] = means.round() if schema.is_integer[j] else means
        column[known] = values[inverse]
    return coarse


def _argsort(squares: F64) -> I64:
    """Argsort non-negative floats with the index in each key's low bits, to beat a stable sort."""
    size = 1 << len(squares).bit_length()
    return np.asarray(np.sort(squares.view(np.int64) & -size | np.arange(len(squares))) % size)


def _bin_means(values: F64, counts: I64) -> F64:
    """Return for each of some ascending, distinct values the weighted mean of its bin."""
    n_bins = np.clip(len(values) // MIN_DISTINCT_ROWS, 1, _GRID_POINTS)
    bins = np.arange(len(values)) * n_bins // len(values)
    return np.asarray(np.bincount(bins, counts / np.bincount(bins, counts)[bins] * values)[bins])


def _with_target(points: F64x2, rows: Examples) -> F64x2:
    """Append the first target's rank or class to the points, scaled to match their spread."""
    y = rows.y.reshape(len(rows), -1)[:, 0]
    target = np.sort(y).searchsorted(y) / len(y) * np.sqrt(12) if y.dtype.kind == "f" else 2.0 * y
    return np.column_stack([points, target * np.sqrt(points.var(axis=0).sum())])


def _anchor_rows(rows: Examples, count: int) -> I64:
    """Pick `count` representative rows, at even steps of weight along the first target."""
    order = rows.y.reshape(len(rows), -1)[:, 0].argsort(kind="stable")
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights / rows.weights.max()
    below = weights[order].cumsum()
    return np.asarray(order[below.searchsorted((np.arange(count) + 0.5) / count * below[-1])])
