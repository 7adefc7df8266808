"""Find the experiments that are already done, so that `suggest` does not repeat them."""

import warnings
from typing import Any

import numpy as np

from weald.runtime.arrays import F64, I64, F64x2, Mask
from weald.tables.reading.columns import error_context
from weald.tables.reading.sources import open_table
from weald.tables.schema import Schema
from weald.tables.targets.censoring import read_ends

_TOLERANCE = 1e-8  # Of a column's range, as a spreadsheet drops a number's last digits.
_FINISHED = (
    "Every candidate has a value of {!r}, which is not used. Give as measured any that must not "
    "be picked."
)


def read_observed(
    schema: Schema, output: Any, candidates: Any, measured: Any
) -> tuple[F64x2, F64x2]:
    """Return the inputs of the experiments that are done, and both ends of their results, or NaN.

    People keep one sheet of all experiments and fill in the output as they go, so a row with a
    result is done. There are two exceptions. If no `measured` row has a result, all are under way,
    and count as done. If every candidate has a result, a finished study is being replayed, so no
    candidate counts and the results stay unseen.
    """
    inputs, results = [np.empty((0, schema.n_columns))], [np.empty((0, 2))]
    for what, table in ("measured", measured), ("candidates", candidates):
        if table is None:
            continue
        with error_context(what):
            values = _read_results(table, output)
            is_done = ~np.isnan(values[:, 0])
            if what == "measured" and not is_done.any():
                is_done = ~is_done
            elif what == "candidates" and is_done.any() and is_done.all():
                is_done = ~is_done
                if measured is None:
                    warnings.warn(_FINISHED.format(output), stacklevel=3)
            if is_done.any() or what == "measured":
                inputs.append(schema.read(table).block()[is_done])
                results.append(values[is_done])
    return np.concatenate(inputs), np.concatenate(results)


def are_new(points: F64x2, observed: F64x2) -> Mask:
    """Mark the points that equal none of the `observed` points, to within rounding."""
    if not len(observed):
        return np.ones(len(points), bool)
    rows = np.column_stack([_label_equal_values(column) for column in np.r_[points, observed].T])
    seen = set(map(bytes, rows[len(points) :]))
    return np.array([bytes(row) not in seen for row in rows[: len(points)]], bool)


def _read_results(table: Any, output: Any) -> F64x2:
    source, ends = open_table(table), np.array(np.nan)
    if source.names is not None and output in source.names:
        ends = read_ends(source.column(source.names.index(output)), f"column {output!r}")
    return np.broadcast_to(ends, (source.n_rows, 2))


def _label_equal_values(column: F64) -> I64:
    """Label each value with an integer, which nearly equal values have in common."""
    values, inverse = np.unique(column / 2, return_inverse=True)  # Halves cannot overflow.
    finite = values[np.isfinite(values)]
    tolerance = _TOLERANCE * np.ptp(finite) + 1e-14 * np.abs(finite).max() if len(finite) else 0.0
    return np.asarray(np.r_[0, np.cumsum(~(np.diff(values) <= tolerance))][inverse])
