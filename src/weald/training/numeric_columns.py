"""The columns that can take a slope."""

from typing import NamedTuple

import numpy as np

from weald.runtime.arrays import F64, I64, F64x2
from weald.tables.features.embedding import fences
from weald.tables.table import Table

# So that a sparse table is never made dense, all but its densest columns need this share of rows
# that are not zero.
_LEAST_SHARE, _ALWAYS = 0.05, 64


class Numbers(NamedTuple):
    """Numeric columns, clipped to `low` and `high`, so that no outlier decides a slope."""

    values: F64x2  # (n_numbers, n_rows)
    column: I64
    low: F64
    high: F64


def gather_numbers(table: Table, n_levels: I64) -> Numbers:
    """Leave out what is constant, or so large or small that it could overflow."""
    if table.sparse is None:
        counts = np.array([np.count_nonzero(table.column(j)) for j in range(table.n_columns)])
    else:
        counts = np.bincount(table.sparse.indices, minlength=table.n_columns)
    counts *= n_levels == 0
    eligible = counts >= _LEAST_SHARE * table.n_rows
    eligible[np.argsort(-counts, kind="stable")[:_ALWAYS]] = True
    eligible &= counts > 0
    values, found = np.empty((eligible.sum(), table.n_rows)), list[tuple[float, ...]]()
    for j in np.flatnonzero(eligible).tolist():
        x = table.column(j)
        finite = np.sort(x[np.isfinite(x)])
        if not len(finite) or finite[0] == finite[-1]:
            continue
        unit, low, high = fences(finite)
        if 1e-100 < unit < 1e100:
            values[len(found)] = x.clip(low * unit, high * unit)
            found.append((j, low * unit, high * unit))
    column, lows, highs = np.array(found).reshape(-1, 3).T.copy()
    return Numbers(values[: len(found)], column.astype(np.int64), lows, highs)
