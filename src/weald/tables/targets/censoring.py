"""Censored targets: `weald.censored`, and reading a column whose values may be only bounds."""

from typing import Any

import numpy as np

from weald.runtime.arrays import Array, F64x2, F64x3, Mask
from weald.runtime.communicator import LOCAL, Communicator
from weald.runtime.state import require
from weald.tables.bad_rows import refuse_rows
from weald.tables.reading.columns import (
    Column,
    Labels,
    error_context,
    read_labels,
    read_real_numbers,
    typed_numbers,
)
from weald.tables.reading.parsing.bounds import split_sign
from weald.tables.reading.scalars import Kind, kind_of
from weald.tables.reading.sources import is_dask, open_per_row
from weald.tables.reading.values import Notation, read_words, to_word


def censored(low: Any, high: Any) -> Any:
    """Return a target that is known only to lie between `low` and `high`, row by row.

    Equal ends are an exact value, and an infinite end is open. So survival times are
    `censored(time, np.where(died, time, np.inf))`. Text such as "<0.05" or ">120" in y means the
    same as an open end. So for a whole-numbered target, `censored(5, np.inf)` means 6 or more.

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
    sides = _read_side(low, "low"), _read_side(high, "high")
    with error_context("low and high"):
        shapes = {side.shape for side in sides} - {()}
        require(shapes, "one of them must have a row for each row of X")
        require(len(shapes) == 1, f"their shapes differ: {sides[0].shape} and {sides[1].shape}")
        require(
            all(x.index.equals(framed[0].index) for x in framed),
            "their indexes differ; put their rows in the same order",
        )
        if len(labels := [list(x.columns) for x in framed if x.ndim == 2]) == 2:
            is_shuffled = labels[0] != labels[1] and set(labels[0]) == set(labels[1])
            require(not is_shuffled, "their columns are in different orders; use one order")
    ends = np.stack(np.broadcast_arrays(*sides), -1, dtype=np.float64)
    by_output = ends.reshape(len(ends), -1, 2) if len(ends) else np.empty((0, 1, 2))
    check_ends(by_output)
    columns = [pd.arrays.IntervalArray.from_arrays(*x.T, "both") for x in by_output.swapaxes(0, 1)]
    index = framed[0].index if framed else None
    if ends.ndim == 2:
        return pd.Series(columns[0], index, name=framed[0].name) if framed else columns[0]
    frame = pd.DataFrame(dict(enumerate(columns)), index)
    return frame.set_axis(framed[0].columns, axis=1) if framed else frame


def closed_intervals(low: Any, high: Any) -> Any:
    """Like `censored`, for ends that are included even where the other end is infinite."""
    return censored(
        np.where(np.isinf(high), np.nextafter(low, -np.inf), low),
        np.where(np.isinf(low), np.nextafter(high, np.inf), high),
    )


def _read_side(given: Any, what: str) -> Array:
    """Read one argument of `censored` as numbers, in its own shape."""
    if np.ndim(given) == 0:
        return read_real_numbers(np.atleast_1d(given), what).reshape(())
    _, columns, ndim = open_per_row(given, len(given), what)
    values = np.column_stack([read_real_numbers(column, what) for column in columns])
    return values if ndim == 2 else values[:, 0]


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


def log_ends(ends: F64x3, comm: Communicator = LOCAL) -> F64x3:
    """Return the logs of low and high ends, (2, n_rows, n_outputs). Collective.

    A 0 has no log, so it is taken as somewhere below the least positive value.
    """
    least = -comm.max(-ends.min(axis=(0, 1), where=ends > 0, initial=np.inf))
    with np.errstate(divide="ignore"):
        return np.asarray(np.log([ends[0].clip(0), np.maximum(ends[1], least)]))


def read_ends(column: Column, what: str, is_whole: bool = False) -> F64x2:
    """Return each row's value, (n_rows, 1), or if it may be censored its two ends, (n_rows, 2).

    Only where the values `is_whole` does it matter that an end is excluded: "<5" is then at most 4.
    """
    intervals: Any = getattr(column, "array", column)
    if hasattr(intervals, "closed") and intervals.left.dtype.kind in "iuf":
        low, high, excludes_low, excludes_high = _describe_interval(intervals)
    else:
        with error_context(what):
            labels = None if typed_numbers(column) else read_labels(column)
            has_text = labels is not None and Kind.CATEGORY in labels.examples()
        if labels is None or not has_text:
            return read_real_numbers(column, what)[:, None]
        with error_context(what):
            low, high, excludes_low, excludes_high = _read_cells(labels)
    if is_whole:
        low = np.where(excludes_low, np.floor(low) + 1, low)
        high = np.where(excludes_high, np.ceil(high) - 1, high)
    return np.stack([low, high], axis=1, dtype=np.float64)


def _describe_interval(x: Any) -> tuple[Any, Any, Any, Any]:
    """Return the ends of a pandas interval, or of an array of them, and if each is excluded.

    The finite end of a half-line is excluded, as a survivor outlived the time that was recorded.
    """
    return x.left, x.right, x.open_left | np.isinf(x.right), x.open_right | np.isinf(x.left)


def _read_cells(labels: Labels) -> F64x2:
    """Like `_describe_interval`, for a column of numbers, intervals and text. It is (4, n_rows)."""
    found, words = np.full((len(labels.distinct) + 1, 4), np.nan), {}  # The last is for code -1.
    for i, cell in enumerate(labels.distinct):
        if hasattr(cell, "closed"):
            found[i] = _describe_interval(cell)
        elif kind_of(cell) is Kind.NUMBER:
            found[i] = cell, cell, False, False
        elif (word := to_word(cell)) is not None:
            words[i] = split_sign(word)
    limits, _ = read_words([rest for _, rest in words.values()], Kind.NUMBER, Notation())
    for (i, (sign, _)), x in zip(words.items(), limits, strict=True):
        found[i] = (
            -np.inf if "<" in sign else x,
            np.inf if ">" in sign else x,
            sign == ">",
            sign == "<",
        )
    if (unreadable := np.isin(labels.codes, np.array(list(words))[np.isnan(limits)])).any():
        cell = str(labels.distinct[labels.codes[unreadable.argmax()]])
        refuse_rows(
            unreadable,
            f"it holds text, such as {cell!r}, that is neither a number nor a bound,",
            "Write a limit with its number, as in '<0.05'. For classes, use a classifier.",
        )
    return found[labels.codes].T
