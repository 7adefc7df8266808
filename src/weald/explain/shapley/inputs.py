"""Keep the rows that SHAP values explain, so that tables and plots can show their values."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from weald.runtime.arrays import I64
from weald.tables.frames import as_frame
from weald.tables.schema import Schema
from weald.tables.table import Table


@dataclass(frozen=True)
class Inputs:
    """A copy of the user's rows.

    Attributes:
        schema: the model's, extended by any levels that training never saw.
        index: a pandas table's own index, or else the rows' positions.
    """

    schema: Schema
    table: Table
    index: Any

    @classmethod
    def of(cls, schema: Schema, X: Any, table: Table) -> Self:
        """Keep X, which `schema` has read as `table`."""
        has_unseen = ((table.column(j) == len(known)).any() for j, known in schema.levels.items())
        if table.texts or any(has_unseen):
            schema = schema.extended_to(X)
            table = schema.read(X)
        index = X.index if isinstance(X, pd.DataFrame) else np.arange(table.n_rows)
        return cls(schema, table.detached(), index)

    def take(self, rows: I64) -> Self:
        return type(self)(self.schema, self.table.take(rows), self.index[rows])

    def to_frame(self) -> pd.DataFrame:
        frame = as_frame(self.schema, self.table.block(), self.schema.is_integer)
        return frame.set_axis(self.index)
