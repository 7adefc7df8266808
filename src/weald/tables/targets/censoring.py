"""Censored targets: `weald.censored`, and reading a column whose values may be only bounds."""

import re
from typing import Any

import numpy as np

from weald.runtime.arrays import F64x2, F64x3, Mask
from weald.runtime.state import require
from weald.tables.bad_rows import refuse_rows
from weald.tables.reading.columns import (
    Column,
    error_context,
    read_labels,
    read_real_numbers,
    typed_numbers,
)
from weald.tables.reading.sources import is_dask

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_CELL = re.compile(rf"\s*(?:(?P<sign>[<>≤≥])=?)?\s*(?P<number>{_NUMBER})\s*", re.IGNORECASE)


def censored(low: Any, high: Any) -> Any:
    """Return a target that is known only to lie between `low` and `high`, row by row.

    Equal ends are an exact value, and an infinite end is open. So survival times are
    `censored(time, np.where(died, time, np.inf))`. Text such as "<0.05" or ">120" in y means the
    same as an open end.

    Parameters
    ----------
    low, high : one number per row, one column per output, or one number for all
        Where both are NaN, that output of the row was not observed.

    Returns
    -------
    y : a pandas array of intervals, or a DataFrame of them for several outputs
        If `low` or `high` is a Series, so is y, with its index and name. It can be split and
        indexed like any y, or kept as a column of a DataFrame.
    """
    import pandas as pd

    require(
        not (is_dask(low) or is_dask(high)),
        "censored takes no Dask collection. Call it on each partition, with map_partitions.",
    )
    framed = [x for x in (low, high) if isinstance(x, pd.Series | pd.DataFrame)]
    with error_context("low and high"):
        require(
            all(x.index.equals(framed[0].index) for x in framed),
            "their indexes differ; put their rows in the same order",
        )
        ends = np.stack(np.broadcast_arrays(*(np.asarray(x, np.float64) for x in (low, high))), -1)
        require(ends.ndim in (2, 3), "they must have a row for each row of X")
    by_output = ends.reshape(len(ends), -1, 2) if len(ends) else np.empty((0, 1, 2))
    check_ends(by_output)
    columns = [pd.arrays.IntervalArray.from_arrays(*x.T, "both") for x in by_output.swapaxes(0, 1)]
    index = framed[0].index if framed else None
    if ends.ndim == 2:
        return pd.Series(columns[0], index, name=framed[0].name) if framed else columns[0]
    frame = pd.DataFrame(dict(enumerate(columns)), index)
    return frame.set_axis(framed[0].columns, axis=1) if framed else frame


def check_ends(ends: Any) -> None:
    """Refuse intervals, (n_rows, n_outputs, 2), that hold no number."""
    low, high = np.moveaxis(ends, -1, 0)
    problems = {
        "Only one end of y is NaN": (np.isnan(low) != np.isnan(high), "An open end is infinite."),
        "y's low end is above its high end": (low > high, "Check the order of the ends."),
        "y is infinite": ((low == np.inf) | (high == -np.inf), "Leave those rows out."),
    }
    for problem, (bad, remedy) in problems.items():
        refuse_rows(bad.any(axis=1), problem, remedy)


def censored_rows(bounds: F64x3) -> Mask:
    """Mark the rows in which some output is neither exact nor unobserved."""
    is_censored = (bounds[:, :, 0] < bounds[:, :, 1]) & np.isfinite(bounds).any(axis=2)
    return np.asarray(is_censored.any(axis=1))


def read_ends(column: Column, what: str) -> F64x2:
    """Return each row's value, (n_rows, 1), or if some are censored its two ends, (n_rows, 2)."""
    intervals: Any = getattr(column, "array", column)
    if hasattr(intervals, "closed") and intervals.left.dtype.kind in "iuf":
        return np.column_stack([intervals.left, intervals.right]).astype(np.float64)
    with error_context(what):
        labels = None if typed_numbers(column) else read_labels(column)
    if labels is None or not any(map(_is_written_out, labels.distinct)):
        return read_real_numbers(column, what)[:, None]
    low, high = np.array(list(map(_ends_of, labels.distinct))).T
    ends = np.column_stack([labels.to_rows(x, np.nan, np.float64) for x in (low, high)])
    unreadable = labels.to_rows(np.isnan(low), False, bool)
    if unreadable.any():
        cell = labels.distinct[labels.codes[unreadable.argmax()]]
        refuse_rows(
            unreadable, f"y is neither a number nor a bound, such as {cell!r},", "Correct it."
        )
    return ends


def _is_written_out(cell: Any) -> bool:
    """Tell an interval, or text for a bound or a number. Some folds of such text have no bound."""
    if isinstance(cell, str):
        return cell.lstrip()[:1] in set("<>≤≥") or bool(_CELL.fullmatch(cell))
    return hasattr(cell, "closed")


def _ends_of(cell: Any) -> tuple[float, float]:
    """Return the ends of a number, a `pd.Interval` or text such as "<0.05"; NaN for any other."""
    if hasattr(cell, "closed"):
        return float(cell.left), float(cell.right)
    if (found := _CELL.fullmatch(str(cell))) is None:
        return np.nan, np.nan
    value, sign = float(found["number"]), found["sign"]
    return -np.inf if sign in ("<", "≤") else value, np.inf if sign in (">", "≥") else value
