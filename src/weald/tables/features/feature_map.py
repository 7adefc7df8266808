"""`FeatureMap`: from a table's columns to the features that a model reads.

Feature j is column j. Derived features follow the last column. Target statistics come first, in the
order of their columns: each stands in for a category, among whose features it counts as one column.
Any other derived feature is additional, and counts as a column of its own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from scipy import sparse

from weald.runtime.arrays import F64, I64, Array, F64x2, Mask
from weald.runtime.registry import Registered, Registry, tagged_state
from weald.runtime.state import State
from weald.runtime.threads import blocks, parallel_map
from weald.tables.table import Table

MAX_SET_LEVELS = 32
"""In an ensemble, a category with more is split by target statistics: sets would overfit."""


@dataclass(frozen=True)
class Features:
    """A table's columns, followed by its `derived` features, (n_rows, n_derived)."""

    table: Table
    derived: F64x2

    @classmethod
    def of(cls, table: Table) -> Self:
        """Return the columns alone."""
        return cls(table, np.empty((table.n_rows, 0)))

    @property
    def n_rows(self) -> int:
        return self.table.n_rows

    def take(self, rows: Array) -> "Features":
        return Features(self.table.take(rows), self.derived[rows])

    def at(self, columns: I64, values: F64) -> "Features":
        """Return the features with some columns set to these values. Derived ones stay."""
        block = self.table.block().copy()
        block[:, columns] = values
        return Features(Table(block), self.derived)

    def detached(self) -> "Features":
        """Return features that later changes to the user's table leave alone."""
        return Features(self.table.detached(), self.derived)

    def block(self, rows: slice) -> F64x2:
        block = self.table.block(rows)
        return np.hstack([block, self.derived[rows]]) if self.derived.shape[1] else block

    def column(self, feature: int) -> F64:
        extra = feature - self.table.n_columns
        return self.table.column(feature) if extra < 0 else self.derived[:, extra].copy()

    def columns(self, features: I64) -> F64x2:
        if self.n_rows == 1:
            return self.block(slice(None))[:, features]
        columns = [self.column(feature) for feature in features.tolist()]
        return np.array(columns).reshape(len(features), self.n_rows).T

    def map_blocks(self, work: Callable[["Features"], Array], size: int, n_threads: int) -> Array:
        """Join what `work` makes of each block of about `size` rows, even if there are none."""
        parts = blocks(self.n_rows, max(size, 1)) or [slice(0, 0)]
        return np.concatenate(parallel_map(lambda x: work(self.take(np.r_[x])), parts, n_threads))

    def to_sparse(self) -> Any:
        """Return all features as a sparse array."""
        columns = self.table.sparse
        if columns is None:
            columns = sparse.csr_array(self.table.block(slice(0, self.n_rows)))
        return sparse.hstack([columns, sparse.csr_array(self.derived)], format="csr")


class Transform(Registered, Protocol):
    """A fitted way to derive numeric features from a table's columns."""

    encodes_levels: ClassVar[bool] = False
    """Whether each feature is a function of one category's level, and stands in for it."""

    replaces_sources: ClassVar[bool] = False
    """Whether models are to read its additional features alone, and not their source columns."""

    @property
    def sources(self) -> Sequence[tuple[int, ...]]:
        """For each feature, the columns that it is computed from."""

    def names(self, columns: Sequence[str]) -> list[str]:
        """Return a readable name for each feature, given those of the table's columns."""

    def transform(self, table: Table) -> F64x2:
        """Return the features, (n_rows, len(sources)). NaN is missing."""

    def source_shares(self) -> F64 | None:
        """Return how a feature's sources share its credit. With None they share it equally."""
        return None

    def take(self, columns: I64) -> Self | None:
        """Return the transform for a table of these columns, or None if no feature is left."""

    @classmethod
    def from_state(cls, state: State, n_levels: I64) -> Self:
        """Check and undo `to_state`. `n_levels` has each column's, which is 0 for a number."""


TRANSFORMS = Registry[Transform]()


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """The columns, which have these numbers of levels, and then each transform's features."""

    n_levels: I64
    transforms: tuple[Transform, ...] = ()

    @cached_property
    def sources(self) -> list[tuple[int, ...]]:
        """For each derived feature, the columns that it is computed from."""
        return [columns for transform in self.transforms for columns in transform.sources]

    @cached_property
    def encoded(self) -> I64:
        """For each derived feature that encodes a category, that category's column."""
        return np.array([x[0] for t in self.transforms if t.encodes_levels for x in t.sources], int)

    @cached_property
    def replaced(self) -> I64:
        """The columns that models read only through additional features."""
        own = [j for t in self.transforms if t.replaces_sources for x in t.sources for j in x]
        return np.unique(np.array(own, np.int64))

    @cached_property
    def column_of_feature(self) -> I64:
        """Each feature's first source column."""
        return np.array([*range(len(self.n_levels)), *(x[0] for x in self.sources)], np.int64)

    @cached_property
    def feature_levels(self) -> I64:
        """Each feature's number of levels, which is 0 unless it is a category."""
        return np.pad(self.n_levels, (0, len(self.sources)))

    @cached_property
    def mixed(self) -> I64:
        """The features that have several sources."""
        return len(self.n_levels) + np.flatnonzero([len(x) > 1 for x in self.sources])

    @cached_property
    def players(self) -> I64:
        """Each feature's player in SHAP values: its column or, if it is `mixed`, itself."""
        players = self.column_of_feature.copy()
        players[self.mixed] = self.mixed
        return players

    def shares_of(self, players: I64) -> tuple[I64, F64x2 | None]:
        """Return the columns that ascending players stand for, and each player's shares of those.

        There are no shares if the players are columns already.
        """
        if not len(players) or players[-1] < len(self.n_levels):
            return players, None
        shares = np.array([self.sum_by_column(np.arange(len(self.players)) == x) for x in players])
        columns = np.flatnonzero(shares.any(axis=0))
        return columns, shares[:, columns]

    def additional(self, allowed: Mask) -> I64:
        """Return the additional features all of whose source columns are allowed."""
        first = len(self.encoded)
        usable = [allowed[list(columns)].all() for columns in self.sources[first:]]
        return len(self.n_levels) + first + np.flatnonzero(usable)

    def encode(self, table: Table) -> Features:
        if not self.transforms:
            return Features.of(table)
        return Features(table, np.hstack([x.transform(table) for x in self.transforms]))

    def names(self, columns: Sequence[str]) -> list[str]:
        """Return a readable name for each feature, given those of the columns."""
        return [*columns, *(name for x in self.transforms for name in x.names(columns))]

    def locate(self, feature: int) -> tuple[Transform, int]:
        """Return a derived feature's transform, and its position among that one's features."""
        places = [(x, k) for x in self.transforms for k in range(len(x.sources))]
        return places[feature - len(self.n_levels)]

    def chain_to_columns(self, block: F64x2, derivatives: Array) -> Array:
        """Turn derivatives by a block's features, on the last axis, into those by its columns.

        A derived feature's slope is a forward difference, and 0 where the feature jumps.
        """
        n_columns = len(self.n_levels)
        by_column = derivatives[..., :n_columns].copy()
        numeric = {j for x in self.sources for j in x if not self.n_levels[j]}
        for j in sorted(numeric - {*self.replaced}):
            moved = block[:, :n_columns].copy()
            moved[:, j] += (steps := 1e-11 * np.maximum(np.abs(moved[:, j]), 1e9))
            changes = self.encode(Table(moved)).derived - block[:, n_columns:]
            changes = np.where(self.features_of(j)[n_columns:], np.nan_to_num(changes), 0.0)
            slopes = np.where(np.abs(changes) < 0.01, changes, 0.0) / np.fmax(steps, 1e-2)[:, None]
            by_column[..., j] += np.einsum("r...f,rf->r...", derivatives[..., n_columns:], slopes)
        return by_column

    def by_level(self, feature: int) -> F64:
        """Return the values of a feature whose source is a category: one for each level, then for
        an unseen level and for a missing value."""
        column = self.column_of_feature[feature]
        codes = np.r_[: self.n_levels[column] + 1, np.nan]
        columns = [np.nan * codes] * len(self.n_levels)
        columns[column] = codes
        return self.encode(Table(columns)).column(feature)

    def sum_by_column(self, amounts: Array) -> F64:
        """Credit each feature's amount to its source columns, by `Transform.source_shares`."""
        totals = np.array(amounts[: len(self.n_levels)], np.float64)
        shares = (x.source_shares() for x in self.transforms for _ in x.sources)
        for amount, columns, own in zip(amounts[len(totals) :], self.sources, shares, strict=True):
            totals[list(columns)] += amount / len(columns) if own is None else amount * own
        return totals

    def columns_of(self, features: I64) -> Mask:
        """Mark the columns that any of these features is computed from."""
        return self.sum_by_column(np.bincount(features, minlength=len(self.feature_levels))) > 0

    def features_of(self, column: int) -> Mask:
        """Mark the features that are computed from a column."""
        derived = np.array([column in columns for columns in self.sources], bool)
        return np.append(np.arange(len(self.n_levels)) == column, derived)

    def take(self, columns: I64) -> tuple[Self, I64]:
        """Return the map for a table of these ascending columns, and the features that it keeps."""
        derived = np.flatnonzero([np.isin(own, columns).all() for own in self.sources])
        taken = (x.take(columns) for x in self.transforms)
        narrow = type(self)(self.n_levels[columns], tuple(x for x in taken if x is not None))
        return narrow, np.r_[columns, len(self.n_levels) + derived]

    def to_state(self) -> list[State]:
        return list(map(tagged_state, self.transforms))

    @classmethod
    def from_state(cls, states: list[State], n_levels: I64) -> Self:
        return cls(n_levels, tuple(TRANSFORMS.class_of(x).from_state(x, n_levels) for x in states))
