"""`Offset`: a column of X that enters a prediction directly, as an offset or an exposure."""

from typing import NamedTuple, Self

import numpy as np

from weald.runtime.arrays import F64
from weald.runtime.state import State, require
from weald.tables.bad_rows import refuse_rows
from weald.tables.table import Table


class Offset(NamedTuple):
    """A column that is added to the raw sums or, if it `is_exposure`, multiplies the mean.

    Attributes:
        name: the column's label, for messages.
        mean: in training, that of what it adds on the link's scale. SHAP values start from there.
    """

    column: int
    name: str
    is_exposure: bool
    mean: float

    def values(self, table: Table) -> F64:
        """Return the column, after checking that every row has a valid value."""
        values, noun = table.column(self.column), "exposure" if self.is_exposure else "offset"
        problems = {
            "missing or infinite": ~np.isfinite(values),
            "negative": self.is_exposure & (values < 0),
        }
        for problem, bad in problems.items():
            if bad.any():
                problem = f"The {noun} {self.name!r} is {problem}"
                refuse_rows(table.mask_of(bad), problem, "Correct those rows, or leave them out.")
        return values

    def terms(self, table: Table) -> F64:
        """Return what each row's value adds on the link's scale: for an exposure, its log."""
        with np.errstate(divide="ignore"):
            return np.log(self.values(table)) if self.is_exposure else self.values(table)

    @classmethod
    def from_state(cls, state: State) -> Self:
        column, is_exposure, mean = state["column"], state["is_exposure"], float(state["mean"])
        valid = type(column) is int and column >= 0 and type(is_exposure) is bool
        require(valid and np.isfinite(mean), "its offset is invalid")
        return cls(column, str(state["name"]), is_exposure, mean)
