"""Convert encoded rows back to a DataFrame with the user's column names, levels and times."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from weald.runtime.arrays import F64, Array, F64x2, Mask
from weald.runtime.state import require
from weald.tables.reading.scalars import Kind
from weald.tables.schema import Schema

if TYPE_CHECKING:
    import pandas as pd


def as_frame(schema: Schema, points: F64x2, is_integer: Mask) -> "pd.DataFrame":
    """Decode rows of numbers into a DataFrame.

    A column that `is_integer` marks gets an integer dtype if all its values are integers.
    """
    import pandas as pd

    def column(j: int) -> Any:
        values, kind = points[:, j], schema.kinds[j]
        if kind == Kind.CATEGORY:
            levels = schema.levels[j]
            return [levels[int(code)] if code < len(levels) else None for code in values]
        if kind != Kind.NUMBER:
            times = (values * 1e6).round().astype("M8[us]" if kind == Kind.DATETIME else "m8[us]")
            zone = schema.zone(j)
            return pd.DatetimeIndex(times, tz="UTC").tz_convert(zone) if zone else times
        as_int = is_integer[j] and ((values == values.round()) & (np.abs(values) < 2**53)).all()
        return values.astype(np.int64) if as_int else values

    frame = pd.DataFrame({j: column(j) for j in range(schema.n_columns)})
    return frame.set_axis(list(schema.names), axis="columns") if schema.names else frame


def add_columns(frame: "pd.DataFrame", columns: Iterable[tuple[str, Array]]) -> None:
    """Add columns to a frame in place. A name that is already taken gets the suffix "_new"."""
    for name, values in columns:
        while name in frame:
            name += "_new"
        frame[name] = values


def wrap_frame_function(
    schema: Schema, function: Callable[[Any], Any], what: str
) -> Callable[[F64x2], F64]:
    """Wrap a user's function of a DataFrame so that it takes encoded rows.

    The function gets every numeric column as floats. `what` names it in an error.
    """

    def evaluate(points: F64x2) -> F64:
        result = function(as_frame(schema, points, np.zeros(schema.n_columns, bool)))
        values = np.asarray(result, np.float64)
        require(
            values.shape in ((len(points),), (len(points), 1)),
            f"{what} is given a DataFrame of candidates, and must return a number for each row. "
            f"For {len(points)} rows it returned the shape {values.shape}.",
        )
        return values.ravel()

    return evaluate
