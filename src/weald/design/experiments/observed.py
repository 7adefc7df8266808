"""Find the experiments that are already done, so that `suggest` does not repeat them."""

import warnings
from typing import Any

import numpy as np

from weald.runtime.arrays import F64, I64, F64x2, F64x3, Mask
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
    schema: Schema, outputs: dict[int, Any], n_outputs: int, candidates: Any, measured: Any
) -> tuple[F64x2, F64x3]:
    """Return the inputs of the experiments done, and the ends of their results, (n, d, 2).

    `outputs` has the name of each output to look for. A table with some results counts only its
    rows that have one. Candidates that all have one are a finished study, whose results are unused.
    """
    inputs, results = [np.empty((0, schema.n_columns))], [np.empty((0, n_outputs, 2))]
    for what, table in ("measured", measured), ("candidates", candidates):
        if table is None:
            continue
        with error_context(what):
            source = open_table(table)
            values = np.full((source.n_rows, n_outputs, 2), np.nan)
            for k, name in outputs.items():
                if source.names is not None and name in source.names:
                    values[:, k] = read_ends(
                        source.column(source.names.index(name)), f"column {name!r}"
                    )
            has_value = ~np.isnan(values[:, :, 0])
            if what == "candidates" and len(values):  # Such a column is known beforehand, or spent.
                is_full = has_value.all(axis=0)
                if is_full.any() and not has_value[:, ~is_full].any() and measured is None:
                    warnings.warn(_FINISHED.format(outputs[int(is_full.argmax())]), stacklevel=3)
                has_value &= ~is_full
            is_done = has_value.any(axis=1) | (what == "measured" and not has_value.any())
            if is_done.any() or what == "measured":
                inputs.append(schema.read(table).block()[is_done])
                results.append(values[is_done])
    points, ends = np.concatenate(inputs), np.concatenate(results)
    if len(inputs) > 2:  # A row may be in both tables.
        is_kept = np.r_[np.ones(len(inputs[1]), bool), are_new(inputs[2], inputs[1])]
        points, ends = points[is_kept], ends[is_kept]
    order = np.lexsort(points.T)
    return points[order], ends[order]


def are_new(points: F64x2, observed: F64x2) -> Mask:
    """Mark the points that equal none of the `observed` points, to within rounding."""
    if not len(observed):
        return np.ones(len(points), bool)
    rows = np.column_stack([_label_equal_values(column) for column in np.r_[points, observed].T])
    seen = set(map(bytes, rows[len(points) :]))
    return np.array([bytes(row) not in seen for row in rows[: len(points)]], bool)


def _label_equal_values(column: F64) -> I64:
    """Label each value with an integer, which nearly equal values have in common."""
    values, inverse = np.unique(column / 2, return_inverse=True)  # Halves cannot overflow.
    finite = values[np.isfinite(values)]
    tolerance = _TOLERANCE * np.ptp(finite) + 1e-14 * np.abs(finite).max() if len(finite) else 0.0
    return np.asarray(np.r_[0, np.cumsum(~(np.diff(values) <= tolerance))][inverse])
