"""A table's numeric columns, clipped, as inputs to linear leaves, oblique splits and RuleFit."""

from typing import NamedTuple

import numpy as np

from weald.runtime.arrays import F64, I64, F64x2
from weald.tables.features.embedding import fences
from weald.tables.table import Table

# So that a sparse table is never made dense, all but its densest columns need this fraction of
# rows that are not zero.
_MIN_DENSITY, _N_DENSEST = 0.05, 64


class NumericColumns(NamedTuple):
    """Numeric columns, clipped to `low` and `high` so that no outlier decides a coefficient."""

    values: F64x2  # (n_numeric, n_rows)
    column: I64  # Each one's index in the table.
    low: F64
    high: F64


def numeric_columns(table: Table, n_levels: I64) -> NumericColumns:
    """Return the numeric columns that vary, but for any so large or small as to overflow."""
    if table.sparse is None:
        counts = np.array([np.count_nonzero(table.column(j)) for j in range(table.n_columns)])
    else:
        counts = np.bincount(table.sparse.indices, minlength=table.n_columns)
    counts *= n_levels == 0
    eligible = counts >= _MIN_DENSITY * table.n_rows
    eligible[np.argsort(-counts, kind="stable")[:_N_DENSEST]] = True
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
    return NumericColumns(values[: len(found)], column.astype(np.int64), lows, highs)
