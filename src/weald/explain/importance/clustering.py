"""Cluster a table's correlated columns, so that permutation importance shuffles them together."""

import itertools

import numpy as np
from scipy.stats import rankdata

from weald.explain.predictions import sample_rows
from weald.runtime.arrays import F64, I64, F64x2
from weald.tables.schema import Schema
from weald.tables.table import Table

MIN_ASSOCIATION = 0.7
"""Two clusters join if their columns have at least this association on average."""

_MAX_ROWS = 3000
_MAX_LEVELS = 30  # A category's rarer levels count as one.
_BINS = 10


def correlated_columns(schema: Schema, table: Table) -> list[list[int]]:
    """Cluster all the columns by average linkage. Clusters are in order of their first column."""
    from scipy.cluster import hierarchy  # Slow to import.

    if table.n_columns == 1:
        return [[0]]
    rows = sample_rows(table.n_rows, _MAX_ROWS)
    distances = 1 - associations(schema, table.take(rows).block())
    tree = hierarchy.linkage(distances[np.triu_indices(table.n_columns, 1)], "average")
    labels = hierarchy.fcluster(tree, 1 - MIN_ASSOCIATION, "distance")
    return [np.flatnonzero(labels == label).tolist() for label in dict.fromkeys(labels)]


def associations(schema: Schema, block: F64x2) -> F64x2:
    """Return each pair's absolute Spearman correlation or, if one is a category, Cramér's V."""

    ranks = np.asarray(rankdata(block, axis=0, nan_policy="omit"))
    n_known = (~np.isnan(block)).sum(axis=0)
    centred = np.nan_to_num(ranks - (n_known + 1) / 2)
    centred /= np.maximum(np.linalg.norm(centred, axis=0), 1e-100)
    matrix: F64x2 = np.abs(centred.T @ centred)
    if schema.levels:
        bins = np.nan_to_num(ranks * _BINS // (n_known + 1), nan=_BINS)
        codes = [_frequency_codes(x) for x in np.where(schema.is_categorical, block, bins).T]
        for i, j in itertools.product(schema.levels, range(schema.n_columns)):
            matrix[i, j] = matrix[j, i] = _cramers_v(codes[i], codes[j])
    return matrix.clip(0, 1)


def _frequency_codes(column: F64) -> I64:
    """Code a column's values by frequency, commonest first, with one code for all rare values."""
    _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
    return np.asarray(np.minimum(np.argsort(-counts, kind="stable").argsort(), _MAX_LEVELS)[codes])


def _cramers_v(a: I64, b: I64) -> float:
    """Return Cramér's V of two columns of codes, with Bergsma's correction for chance."""
    n, r, c = len(a), int(a.max()) + 1, int(b.max()) + 1
    counts = np.bincount(a * c + b, minlength=r * c).reshape(r, c)
    phi = (counts**2 / np.outer(counts.sum(axis=1), counts.sum(axis=0))).sum() - 1
    most = min(k - 1 - (k - 1) ** 2 / (n - 1) for k in (r, c))
    return float(np.sqrt(max(phi - (r - 1) * (c - 1) / (n - 1), 0) / most)) if most > 0 else 0.0
