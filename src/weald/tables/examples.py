"""Rows to learn from: their features, targets, weights and groups, kept in step."""

from dataclasses import dataclass

from weald.runtime.arrays import F64, I64, Array
from weald.tables.table import Table


@dataclass(frozen=True)
class Examples:
    """`y` is as `Target` reads it: class codes (n_rows,) or numbers (n_rows, n_outputs)."""

    table: Table
    y: Array
    weights: F64 | None = None
    groups: I64 | None = None

    def __len__(self) -> int:
        return self.table.n_rows

    @property
    def strata(self) -> Array | None:
        """What a hold-out should keep in proportion: the classes, if there are any."""
        return self.y if self.y.ndim == 1 else None

    def take(self, rows: Array) -> "Examples":
        weights = None if self.weights is None else self.weights[rows]
        groups = None if self.groups is None else self.groups[rows]
        return Examples(self.table.take(rows), self.y[rows], weights, groups)
