"""Parsing the arguments of `Mixture`'s methods: target values, outputs, row indices and levels."""

from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np

from weald.runtime.arrays import F64, I64, F64x2, F64x3, Mask
from weald.runtime.state import require
from weald.tables.bad_rows import refuse_rows
from weald.tables.names import Names, find_positions, match_names, quote_list
from weald.tables.reading.columns import error_context
from weald.tables.reading.sources import open_per_row, records_to_frame
from weald.tables.targets.censoring import read_ends


class RowCountError(ValueError):
    """An argument holds neither one value for all the rows nor one for each row."""

    def __init__(self, message: str, argument: str = "") -> None:
        super().__init__(message)
        self.argument = argument


def read_values(y: Any, n_rows: int, n_outputs: int, names: Names | None, what: str) -> F64x2:
    """Return a copy of y, broadcast to (n_rows, n_outputs), with NaN for missing values.

    `names` are the outputs' names, and `what` names the argument in messages.
    """
    low, high = read_intervals(y, n_rows, np.zeros(n_outputs, bool), names, what)
    refuse_rows(
        (low < high).any(axis=1), f"{what} is censored", "Only logpdf and condition take that."
    )
    return np.asarray(low)


def read_intervals(y: Any, n_rows: int, is_whole: Mask, names: Names | None, what: str) -> F64x3:
    """Like `read_values`, with a first axis for the two ends of values that may be censored.

    `is_whole` tells for each output whether it takes only whole numbers.
    """
    n_outputs = len(is_whole)
    require(y is not None, f"{what} must hold numbers, but is None.")
    if isinstance(y, Mapping):
        import pandas as pd

        y = pd.DataFrame(
            dict(zip(y, np.broadcast_arrays(*map(np.atleast_1d, y.values())), strict=True))
        )
    if n_outputs > 1 and nw.dependencies.is_pandas_series(y) and set(names or ()) & set(y.index):
        y = [y]
    y = records_to_frame(y)
    if np.shape(y) == (n_outputs,) and n_outputs > 1:  # One value for each output.
        y = y.to_frame().T if nw.dependencies.is_pandas_series(y) else np.asarray(y)[None]
    shape = np.shape(y)
    if shape == ():
        y = np.full((1, n_outputs), y)
    is_one_row = shape == () or (n_outputs > 1 and len(shape) == 2 and shape[0] == 1)
    wanted = f"({n_rows},)" if n_outputs == 1 else f"({n_rows}, {n_outputs}) or (1, {n_outputs})"
    mismatch = f"{what} must be one number or have shape {wanted}, but has shape {shape}."
    if not is_one_row and shape[0] != n_rows:
        raise RowCountError(mismatch, what)
    require(len(shape) <= 2, mismatch)
    given, columns, _ = open_per_row(y, 1 if is_one_row else n_rows, what)
    if len(columns) > 1 and (positions := match_names(names, given, what)):
        columns = [columns[j] for j in positions]
    require(len(columns) == n_outputs, mismatch)
    ends = np.empty((2, len(columns[0]), n_outputs))
    for j, column in enumerate(columns):
        ends[:, :, j] = read_ends(column, what, is_whole[j]).T
    return np.broadcast_to(ends, (2, n_rows, n_outputs))


def find_outputs(outputs: Any, n_outputs: int, names: Names | None) -> I64:
    """Return the positions of one output or of several. A tuple may be one name or a list."""
    positions = find_positions(names, n_outputs, outputs)
    require(len(set(positions)) == len(positions), f"{outputs!r} has a repeated output; drop it.")
    return np.array(positions, np.int64)


def find_rows(rows: Any, n_rows: int, others: str) -> I64:
    """Return the row numbers that an index selects. `others` says how to select anything else."""
    if isinstance(rows, slice):
        return np.arange(*rows.indices(n_rows))
    index = np.asarray(rows)
    if index.dtype == bool:
        if index.shape != (n_rows,):
            raise IndexError(f"A mask must have shape ({n_rows},), not {index.shape}.")
        return np.flatnonzero(index)
    if isinstance(rows, tuple) or index.ndim > 1 or (index.size and index.dtype.kind not in "iu"):
        raise IndexError(
            f"Choose rows by an integer, a slice, a mask or a vector of integers, and {others}."
        )
    index = index.ravel()
    if len(outside := index[(index < -n_rows) | (index >= n_rows)]):
        raise IndexError(f"Row {outside[0]} is out of range: there are {n_rows} rows.")
    return index.astype(np.int64) % max(n_rows, 1)


def read_levels(levels: Any, what: str) -> F64:
    """Return one probability as an array of no axes, or several as a vector."""
    with error_context(what):
        values = np.array(levels, np.float64)
    require(values.ndim <= 1, f"{what} must be one number or a list, not of shape {values.shape}.")
    outside = values[~((values >= 0) & (values <= 1))].tolist()
    require(not outside, f"{what} must be between 0 and 1, not {quote_list(outside)}.")
    return values
