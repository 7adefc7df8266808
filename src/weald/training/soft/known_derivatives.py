"""Reading the `dydx` argument of `fit`: known derivatives of the targets by the columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from weald.runtime.arrays import F64x2, F64x3
from weald.runtime.state import require
from weald.tables.bad_rows import refuse_rows
from weald.tables.examples import Examples
from weald.tables.names import match_names, read_names
from weald.tables.reading.columns import error_context, read_numbers
from weald.tables.reading.sources import open_per_row
from weald.tables.schema import Schema
from weald.tables.targets.target import Target


def read_derivatives(dydx: Any, schema: Schema, target: Target, train: Examples) -> F64x3:
    """Return (n_rows, n_outputs, n_columns) for the rows of nonzero weight, NaN where unknown.

    For one output `dydx` is a table, whose columns are matched by name if they have names. For
    several outputs it may be a dict of such tables.
    """
    counted, d, p = train.row_mask, target.n_outputs, schema.n_columns
    if d > 1 and isinstance(dydx, Mapping):
        tables, names = list(dydx.values()), target.names or tuple(range(d))
        order = match_names(names, read_names(dydx), "dydx") or range(len(tables))
        values = np.stack([_read_table(tables[k], schema, len(counted)) for k in order], axis=1)
    elif d == 1 and (isinstance(dydx, Mapping) or np.ndim(dydx) in (1, 2)):
        values = _read_table(dydx, schema, len(counted))[:, None]
    else:
        with error_context("dydx"):
            values = np.array(dydx, np.float64)
    wanted = (len(counted), p) if d == 1 else (len(counted), d, p)
    require(
        values.shape == (len(counted), d, p),
        f"dydx must have shape {wanted}, a derivative by each column, not {np.shape(dydx)}.",
    )
    refuse_rows(np.isinf(values).any(axis=(1, 2)) & counted, "dydx is infinite", "Use NaN there.")
    values = values[counted]
    for j in np.flatnonzero(schema.has_missing).tolist():
        values[np.isnan(train.table.column(j)), :, j] = np.nan
    return values


def _read_table(dydx: Any, schema: Schema, n_rows: int) -> F64x2:
    """Return one output's derivatives, with the columns in the schema's order."""
    names, columns, _ = open_per_row(dydx, n_rows, "dydx")
    positions = match_names(schema.names, names, "dydx") if len(columns) > 1 else None
    with error_context("dydx"):
        numbers = [read_numbers(columns[j]).values for j in positions or range(len(columns))]
    return np.array(numbers, np.float64).T
