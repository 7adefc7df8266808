"""Fitted target encoding: a number for each level of a category, such as its mean target."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from weald.runtime.arrays import F64, I64, Array, F64x2
from weald.runtime.state import State, array, require
from weald.tables.features.feature_map import TRANSFORMS, Transform
from weald.tables.table import Table


@TRANSFORMS.register
@dataclass(frozen=True, eq=False)
class TargetStatistics(Transform):
    """Feature s looks up the level of column `source[s]` in its own part of `statistics`.

    A part holds a value for each level, then one for an unseen level and one for a missing value.
    What training never saw is NaN, which a tree sends to its heavier side.
    """

    kind = "target_statistics"
    encodes_levels = True

    n_levels: I64  # Per column.
    source: I64
    statistics: F64

    @property
    def sources(self) -> list[tuple[int, ...]]:
        return [(column,) for column in self.source.tolist()]

    @cached_property
    def starts(self) -> I64:
        """Where each feature's part of `statistics` starts."""
        sizes = self.n_levels[self.source] + 2
        return np.asarray(np.cumsum(sizes) - sizes)

    def by_level(self, s: int) -> F64:
        """Return a view of one feature's part."""
        return self.statistics[self.starts[s] :][: self.n_levels[self.source[s]] + 2]

    def names(self, columns: Sequence[str]) -> list[str]:
        names = []
        for s, column in enumerate(self.source.tolist()):
            siblings = np.flatnonzero(self.source == column)
            number = f" {s - siblings[0]}" if len(siblings) > 1 else ""
            names.append(f"mean{number} by {columns[column]}")
        return names

    def transform(self, table: Table) -> F64x2:
        features = np.empty((table.n_rows, len(self.source)))
        for column in set(self.source.tolist()):
            own, slots = (
                self.source == column,
                slots_of(table.column(column), self.n_levels[column]),
            )
            features[:, own] = self.statistics[slots[:, None] + self.starts[own]]
        return features

    def take(self, columns: I64) -> Self:
        kept = np.flatnonzero(np.isin(self.source, columns))
        statistics = np.concatenate([np.empty(0), *map(self.by_level, kept.tolist())])
        source = np.searchsorted(columns, self.source[kept])
        return type(self)(self.n_levels[columns], source, statistics)

    def to_state(self) -> State:
        return {"source": self.source, "statistics": self.statistics}

    @classmethod
    def from_state(cls, state: State, n_levels: I64) -> Self:
        source = array(state, "source", np.int64, (None,))
        require(((source >= 0) & (source < len(n_levels))).all(), "a statistic has no column")
        require((n_levels[source] > 0).all(), "a statistic's column is not a category")
        size = int((n_levels[source] + 2).sum())
        return cls(n_levels, source, array(state, "statistics", np.float64, (size,)))


def slots_of(codes: Array, n_levels: int) -> I64:
    """Return where each of a category's codes lies in a part of the statistics."""
    return np.where(np.isnan(codes), n_levels + 1, codes).astype(np.int64)
