"""A user's rows, kept so that they can be shown beside their explanations."""

import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from weald.runtime.arrays import I64
from weald.tables.frames import as_frame
from weald.tables.schema import Schema
from weald.tables.table import Table

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Inputs:
    """`schema` also knows the levels that training never saw. `index` is pandas', or positions."""

    schema: Schema
    table: Table
    index: Any

    @classmethod
    def of(cls, schema: Schema, X: Any, table: Table) -> Self:
        """`table` is X as `schema` read it."""
        if any((table.column(j) == len(known)).any() for j, known in schema.levels.items()):
            schema = schema.extended_to(X)
            table = schema.read(X)
        is_pandas = isinstance(X, getattr(sys.modules.get("pandas"), "DataFrame", ()))
        return cls(schema, table.detached(), X.index if is_pandas else np.arange(table.n_rows))

    def take(self, rows: I64) -> Self:
        return type(self)(self.schema, self.table.take(rows), self.index[rows])

    def to_frame(self) -> "pd.DataFrame":
        frame = as_frame(self.schema, self.table.block(slice(None)), self.schema.is_integer)
        return frame.set_axis(self.index)
