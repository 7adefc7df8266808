"""The experiments that are already done, and so are not suggested again."""

import warnings
from typing import Any

import numpy as np

from weald.runtime.arrays import F64, F64x2, Mask
from weald.tables.columns import naming, read_numbers
from weald.tables.schema import Schema
from weald.tables.sources import open_table


def read_done(schema: Schema, output: Any, candidates: Any, measured: Any) -> tuple[F64x2, F64]:
    """Return their inputs, and any results.

    People keep one sheet of all experiments, and fill in the output as they go. Candidates that
    all have one are rather a finished study, replayed: their results must stay unseen.
    """
    inputs, results = [np.empty((0, schema.n_columns))], [np.empty(0)]
    for what, table in ("measured", measured), ("candidates", candidates):
        if table is None:
            continue
        with naming(what):
            values = _read_results(table, output)
            is_known = slice(None) if values is None else ~np.isnan(values)
            if what == "measured" or (values is not None and np.isnan(values).any()):
                inputs.append(schema.read(table).block(slice(None))[is_known])
                results.append(np.empty(0) if values is None else values[is_known])
            elif values is not None and len(values) and measured is None:
                warnings.warn(
                    f"Every candidate has a value of {output!r}, which is not used. Give as "
                    "measured any that must not be picked.",
                    stacklevel=3,
                )
    return np.concatenate(inputs), np.concatenate(results)


def are_new(points: F64x2, done: F64x2) -> Mask:
    if not len(done):
        return np.ones(len(points), bool)
    seen = set(map(bytes, _canonical(done)))
    return np.array([bytes(point) not in seen for point in _canonical(points)], bool)


def _read_results(table: Any, output: Any) -> F64 | None:
    source = open_table(table)
    if source.names is None or output not in source.names:
        return None
    with naming(f"column {output!r}"):
        return read_numbers(source.column(source.names.index(output))).values


def _canonical(points: F64x2) -> F64x2:
    """Let a number equal itself after a trip through a text file, which may cost its last bits."""
    fractions, exponents = np.frexp(points)
    rounded: F64x2 = np.ldexp(fractions.round(13), exponents) + 0.0
    rounded[np.isnan(points)] = np.nan  # With the same bits.
    return rounded
