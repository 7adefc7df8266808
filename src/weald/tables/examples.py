"""Rows to learn from: their features, targets, weights and groups, kept in step."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from weald.runtime.arrays import F64, I64, Array, Mask
from weald.runtime.state import require
from weald.tables.names import listed
from weald.tables.schema import Schema
from weald.tables.sources import open_table
from weald.tables.table import Table
from weald.tables.targets import Target, refuse_rows
from weald.tables.weights import read_groups, read_weights, weigh_classes


@dataclass(frozen=True)
class Examples:
    """`y` is as `Target` reads it: (n_rows, n_outputs), but a vector for one output's classes."""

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

    @property
    def counted(self) -> Mask:
        """Which rows of the user's table these are."""
        counted = np.zeros(Table(self.table.data).n_rows, bool)
        counted[... if self.table.rows is None else self.table.rows] = True
        return counted

    def take(self, rows: Array) -> "Examples":
        weights = None if self.weights is None else self.weights[rows]
        groups = None if self.groups is None else self.groups[rows]
        return Examples(self.table.take(rows), self.y[rows], weights, groups)

    def refuse(self, bad: Mask, problem: str, remedy: str) -> None:
        """Like `refuse_rows`, counting in the user's table, from which these rows were taken."""
        if self.table.rows is not None:
            bad = np.isin(np.arange(Table(self.table.data).n_rows), self.table.rows[bad])
        refuse_rows(bad, problem, remedy)


def learn_examples(
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any,
    *,
    classify: bool,
    class_weight: Any,
    categorical_features: Any,
    several: bool = False,
) -> tuple[Schema, Target, Examples]:
    """Read the arguments of `fit`. Rows of weight 0 are left out, and leave no trace.

    `several` lets a classifier have several outputs.
    """
    n_rows = open_table(X).n_rows
    require(n_rows, "X has 0 sample(s), while a minimum of 1 is required.")
    weights = read_weights(sample_weight, n_rows)
    target, values = Target.learn(y, n_rows, classify, _counted(weights), several)
    weights = weigh_classes(class_weight, target, values, weights)
    schema, table = Schema.learn(X, categorical_features, _counted(weights))
    return schema, target, _without_weightless(table, values, weights, groups)


def read_examples(
    schema: Schema,
    target: Target,
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any,
    class_weight: Any,
) -> Examples:
    """Read further rows by a schema and a target that are already learnt."""
    table = schema.read(X)
    require(table.n_rows, "X has 0 sample(s), while a minimum of 1 is required.")
    weights = read_weights(sample_weight, table.n_rows)
    values = target.read(y, table.n_rows, _counted(weights))
    weights = weigh_classes(class_weight, target, values, weights)
    return _without_weightless(table, values, weights, groups)


def read_validation(
    schema: Schema,
    target: Target,
    X: Any,
    y: Any,
    sample_weight: Any,
    class_weight: Any,
    check: Callable[[Examples], object] = lambda examples: None,
) -> Examples | None:
    """Read `fit`'s `X_val`, `y_val` and `sample_weight_val`, if any is given."""
    if X is None and y is None and sample_weight is None:
        return None
    require(X is not None and y is not None, "Validation rows need both X_val and y_val.")
    try:
        check(examples := read_examples(schema, target, X, y, sample_weight, None, class_weight))
    except ValueError as error:
        raise ValueError(f"In X_val, y_val or sample_weight_val: {error}") from error
    return examples


def warn_of_new_levels(schema: Schema, table: Table) -> None:
    """For a warm start, which keeps the levels that it has."""
    new = [
        schema.label(j)
        for j, known in schema.levels.items()
        if (table.column(j) == len(known)).any()
    ]
    if new:
        warnings.warn(
            f"The first fit never saw some levels of {listed(new)}. A warm start cannot tell "
            "those apart, and takes them all as one.",
            stacklevel=3,
        )


def _counted(weights: F64 | None) -> I64 | None:
    """Return the rows of positive weight, or None if that is all of them."""
    return None if weights is None or weights.all() else np.flatnonzero(weights)


def _without_weightless(table: Table, y: Array, weights: F64 | None, groups: Any) -> Examples:
    examples, rows = (
        Examples(table, y, weights, read_groups(groups, table.n_rows)),
        _counted(weights),
    )
    return examples if rows is None else examples.take(rows)
