"""Generated features: arithmetic of columns, and statistics of the groups that columns form."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from weald.runtime.arrays import F64, I64, F64x2
from weald.runtime.state import State, array, require
from weald.tables.features.feature_map import TRANSFORMS, FeatureMap, Transform
from weald.tables.table import Table

OPERATORS: dict[str, Any] = {"/": np.divide, "-": np.subtract, "*": np.multiply, "+": np.add}
STATISTICS = "mean", "count", "ratio", "difference"
RELATIVE = {"ratio": "/", "difference": "-"}
"""The statistics that compare a number with its group's mean, and their operators."""


class Recipe(NamedTuple):
    """A generated feature, before it is fitted to any rows.

    `operation` is one of `STATISTICS` or, such as "/-", an operator for each column but the first.
    A relative statistic compares the first column within the groups of the others.
    """

    operation: str
    columns: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Generated(Transform):
    """A transform that follows a recipe. `shares` is each column's part in its variation."""

    recipe: Recipe
    shares: F64 = field(default_factory=partial(np.empty, 0), kw_only=True)

    def source_shares(self) -> F64 | None:
        return self.shares if len(self.shares) else None

    def to_state(self) -> State:
        operation, columns = self.recipe
        return {
            "operation": operation,
            "columns": np.array(columns, np.int64),
            "shares": self.shares,
        }

    def take(self, columns: I64) -> Self | None:
        if not np.isin(self.recipe.columns, columns).all():
            return None
        kept = tuple(np.searchsorted(columns, self.recipe.columns).tolist())
        return replace(self, recipe=self.recipe._replace(columns=kept))


@TRANSFORMS.register
@dataclass(frozen=True, eq=False)
class Arithmetic(Generated):
    """Two or three columns of numbers, combined from left to right."""

    kind = "arithmetic"

    @property
    def sources(self) -> list[tuple[int, ...]]:
        return [self.recipe.columns]

    def names(self, columns: Sequence[str]) -> list[str]:
        name, *others = (columns[j] for j in self.recipe.columns)
        for k, (operator, other) in enumerate(zip(self.recipe.operation, others, strict=True)):
            name = f"({name}) {operator} {other}" if k else f"{name} {operator} {other}"
        return [name]

    def transform(self, table: Table) -> F64x2:
        return np.asarray(self.of_columns(list(map(table.column, self.recipe.columns)))[:, None])

    def of_columns(self, columns: Sequence[Any]) -> Any:
        """ONNX export traces this."""
        value, *others = columns
        with np.errstate(all="ignore"):
            for operator, other in zip(self.recipe.operation, others, strict=True):
                value = OPERATORS[operator](value, other)
        return value

    @classmethod
    def from_state(cls, state: State, n_levels: I64) -> Self:
        recipe, shares = _read_recipe(state, n_levels)
        operation, columns = recipe
        valid = len(operation) == len(columns) - 1 and set(operation) <= set(OPERATORS)
        require(valid, "a formula is invalid")
        return cls(recipe, shares=shares)


class Axis(NamedTuple):
    """How a column divides rows: a category by its `n_levels`, and a number at its `edges`."""

    n_levels: int
    edges: F64

    @property
    def size(self) -> int:
        """The number of its slots. The last is for a missing value."""
        return self.n_levels + len(self.edges) + 2

    def slots(self, values: F64) -> F64:
        slots = values if self.n_levels else self.edges.searchsorted(values)
        return np.where(np.isnan(values), self.size - 1.0, slots)


def group_keys(axes: Sequence[Axis], slots: Sequence[Any]) -> Any:
    """Return a whole float for each combination of slots. ONNX export traces this."""
    keys = slots[0]
    for axis, own in zip(axes[1:], slots[1:], strict=True):
        keys = keys * float(axis.size) + own
    return keys


@TRANSFORMS.register
@dataclass(frozen=True, eq=False)
class GroupStatistic(Generated):
    """Looks a row's group up among the ascending `keys`. Any other gets the last of the `values`.

    Those are the mean of each target, the number of rows, or the mean of the first column.
    """

    kind = "group_statistic"

    axes: tuple[Axis, ...]
    keys: F64
    values: F64x2

    @property
    def sources(self) -> list[tuple[int, ...]]:
        return [self.recipe.columns] * self.values.shape[1]

    @property
    def grouping(self) -> tuple[int, ...]:
        return self.recipe.columns[-len(self.axes) :]

    def names(self, columns: Sequence[str]) -> list[str]:
        (statistic, (first, *_)), n = self.recipe, self.values.shape[1]
        by = " and ".join(columns[j] for j in self.grouping)
        if statistic in RELATIVE:
            return [f"{columns[first]} {RELATIVE[statistic]} its mean by {by}"]
        return [f"{statistic}{f' {k}' * (n > 1)} by {by}" for k in range(n)]

    def groups(self, table: Table) -> I64:
        """Return the position of each row's key, or the number of keys."""
        slots = [x.slots(table.column(j)) for x, j in zip(self.axes, self.grouping, strict=True)]
        places = self.keys.searchsorted(keys := group_keys(self.axes, slots))
        return np.where(np.append(self.keys, -1.0)[places] == keys, places, len(self.keys))

    def transform(self, table: Table) -> F64x2:
        values = self.values[self.groups(table)]
        if (operator := RELATIVE.get(self.recipe.operation)) is None:
            return values
        with np.errstate(all="ignore"):
            return np.asarray(
                OPERATORS[operator](table.column(self.recipe.columns[0])[:, None], values)
            )

    def to_state(self) -> State:
        arrays = {"edges": [x.edges for x in self.axes], "keys": self.keys, "values": self.values}
        return super().to_state() | arrays

    @classmethod
    def from_state(cls, state: State, n_levels: I64) -> Self:
        recipe, shares = _read_recipe(state, n_levels)
        statistic, columns = recipe
        grouping, keys = columns[statistic in RELATIVE :], array(state, "keys", np.float64, (None,))
        edges = [array({"edges": x}, "edges", np.float64, (None,)) for x in state["edges"]]
        width = None if statistic == "mean" else 1
        values = array(state, "values", np.float64, (len(keys) + 1, width))
        valid = statistic in STATISTICS and 0 < len(grouping) == len(edges)
        require(valid and (np.diff(keys) > 0).all(), "a group's statistic is invalid")
        axes = (Axis(int(n_levels[j]), x) for j, x in zip(grouping, edges, strict=True))
        return cls(recipe, tuple(axes), keys, values, shares=shares)


def recipes_of(feature_map: FeatureMap) -> tuple[Recipe, ...]:
    return tuple(x.recipe for x in feature_map.transforms if isinstance(x, Generated))


def _read_recipe(state: State, n_levels: I64) -> tuple[Recipe, F64]:
    columns = array(state, "columns", np.int64, (None,))
    valid = len(columns) and ((columns >= 0) & (columns < len(n_levels))).all()
    require(valid, "a generated feature has no column")
    shares = array(state, "shares", np.float64, columns.shape)
    require((shares > 0).all() and np.isclose(shares.sum(), 1), "a feature's shares are invalid")
    return Recipe(str(state["operation"]), tuple(columns.tolist())), shares
