"""The encoder: from a table's columns to the features that trees split on.

Feature j is column j. Each category with many levels adds further features after the last
column: the smoothed mean of each target within the row's level. So does one under a monotone
constraint: the level's rank in its order.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from types import MappingProxyType
from typing import Any, Self

import numpy as np
from scipy import sparse

from weald.runtime.arrays import F64, I64, Array, F64x2
from weald.runtime.state import State, array, require
from weald.tables.examples import Examples
from weald.tables.sharding.exact_sum import ExactSum
from weald.tables.sharding.shard import Shard
from weald.tables.table import Table

MAX_SET_LEVELS = 32
"""In an ensemble, a category with more is split by target statistics: sets would overfit."""

_FOLDS = 5


@dataclass(frozen=True)
class Features:
    """A table's columns, followed by its target statistics (n_rows, n_statistics)."""

    table: Table
    statistics: F64x2

    @property
    def n_rows(self) -> int:
        return self.table.n_rows

    def take(self, rows: Array) -> "Features":
        return Features(self.table.take(rows), self.statistics[rows])

    def detached(self) -> "Features":
        return Features(self.table.detached(), self.statistics)

    def block(self, rows: slice) -> F64x2:
        block = self.table.block(rows)
        return np.hstack([block, self.statistics[rows]]) if self.statistics.shape[1] else block

    def column(self, feature: int) -> F64:
        extra = feature - self.table.n_columns
        return self.table.column(feature) if extra < 0 else self.statistics[:, extra].copy()

    def columns(self, features: I64) -> F64x2:
        columns = [self.column(feature) for feature in features.tolist()]
        return np.array(columns).reshape(len(features), self.n_rows).T

    def to_sparse(self) -> Any:
        """Return all features as a sparse array."""
        columns = self.table.sparse
        if columns is None:
            columns = sparse.csr_array(self.table.block(slice(0, self.n_rows)))
        return sparse.hstack([columns, sparse.csr_array(self.statistics)], format="csr")


@dataclass(frozen=True)
class FeatureMap:
    """Statistic s looks up column `source[s]` in its own stretch of `statistics`.

    A stretch holds one value per level, then one for an unseen level and one for a missing value.
    What training never saw is NaN, which a tree sends to its heavier side.
    """

    n_levels: Array
    source: I64
    statistics: F64

    @classmethod
    def plain(cls, n_levels: Array) -> Self:
        """Return the encoder that adds no features."""
        return cls(n_levels, np.empty(0, np.int64), np.empty(0))

    @cached_property
    def feature_levels(self) -> I64:
        """Each feature's number of levels, which is 0 unless it is a category."""
        return np.concatenate([self.n_levels, np.zeros_like(self.source)])

    @cached_property
    def column_of_feature(self) -> I64:
        return np.concatenate([np.arange(len(self.n_levels)), self.source])

    @cached_property
    def _starts(self) -> I64:
        sizes = self.n_levels[self.source] + 2
        return np.asarray(np.cumsum(sizes) - sizes)

    def encode(self, table: Table) -> Features:
        statistics = np.empty((table.n_rows, len(self.source)))
        for column in set(self.source.tolist()):
            slots, mine = _slots(table.column(column), self.n_levels[column]), self.source == column
            statistics[:, mine] = self.statistics[slots[:, None] + self._starts[mine]]
        return Features(table, statistics)

    def stretch(self, s: int) -> F64:
        return self.statistics[self._starts[s] :][: self.n_levels[self.source[s]] + 2]

    def take(self, columns: I64) -> Self:
        """Return the encoder of some of the columns, which are ascending."""
        kept = np.flatnonzero(np.isin(self.source, columns))
        statistics = np.concatenate([np.empty(0), *map(self.stretch, kept.tolist())])
        return type(self)(
            self.n_levels[columns], np.searchsorted(columns, self.source[kept]), statistics
        )

    def to_state(self) -> State:
        return {"source": self.source, "statistics": self.statistics}

    @classmethod
    def from_state(cls, state: State, n_levels: Array) -> Self:
        source = array(state, "source", np.int64, (None,))
        require(((source >= 0) & (source < len(n_levels))).all(), "a statistic has no column")
        require((n_levels[source] > 0).all(), "a statistic's column is not a category")
        size = int((n_levels[source] + 2).sum())
        return cls(n_levels, source, array(state, "statistics", np.float64, (size,)))


def encode_for_training(
    train: Examples,
    n_levels: Array,
    max_set_levels: int | Array,
    make_targets: Callable[[], Array],
    weights: Array,
    rng: np.random.Generator,
    earlier: FeatureMap | None,
    ranks: Mapping[int, I64] = MappingProxyType({}),
) -> tuple[FeatureMap, Features]:
    """Learn statistics for the categories of many levels, or keep those of an `earlier` fit.

    A category that has `ranks` gets those as its statistics, so that every split keeps its order.
    """
    many = sorted({*np.flatnonzero(n_levels > max_set_levels).tolist(), *ranks})
    targets, folds = np.empty((0, 0)), np.empty(0)
    if many:
        targets, folds = make_targets(), train.holdout.unstratified_folds(_FOLDS, rng)
    feature_map, features = learn_encoder(
        train.table, n_levels, many, targets, weights, folds, train.shard
    )
    for s in np.flatnonzero(np.isin(feature_map.source, list(ranks))).tolist():
        column, stretch = int(feature_map.source[s]), feature_map.stretch(s)
        stretch[:] = np.r_[ranks[column], np.nan, np.nan]
        features.statistics[:, s] = stretch[_slots(train.table.column(column), n_levels[column])]
        if earlier is not None:
            had_ranks = np.array_equal(earlier.source, feature_map.source) and np.array_equal(
                earlier.stretch(s), stretch, equal_nan=True
            )
            require(had_ranks, "A warm start cannot add monotonic_cst on a category. Fit anew.")
    if earlier is None:
        return feature_map, features
    # Earlier trees need the earlier statistics. If these are the same, so are the rows.
    same = np.array_equal(earlier.statistics, feature_map.statistics, equal_nan=True)
    return earlier, features if same else earlier.encode(train.table)


def learn_encoder(
    table: Table,
    n_levels: Array,
    columns: Sequence[int],
    targets: Array,
    weights: Array,
    folds: Array,
    shard: Shard,
) -> tuple[FeatureMap, Features]:
    """Learn a statistic for each of `columns` and each row of `targets` (n_targets, n_rows).

    The features returned are for training: each row's statistics come from the other folds, so
    that they never see its own target.
    """
    n_folds = int(shard.comm.max(folds.max(initial=0))) + 1
    out_of_fold = np.empty((table.n_rows, len(columns), len(targets)))
    stretches: list[list[F64]] = [[] for _ in columns]
    weighed = [ExactSum(weights, shard)] if columns else []
    for t, target in enumerate(targets):
        y = target.astype(np.float64)
        terms = [*weighed, ExactSum(weights * y, shard), ExactSum(weights * y * y, shard)]
        for c, column in enumerate(columns):
            size = n_levels[column] + 2
            cells = folds.astype(np.int64) * size + _slots(table.column(column), n_levels[column])
            sums = [x.bincount(cells, n_folds * size).reshape(-1, n_folds, size) for x in terms]
            overall = [x.sum(axis=1, keepdims=True) for x in sums]  # The same for any folds.
            others = [(whole - x).sum(axis=0) for whole, x in zip(overall, sums, strict=True)]
            out_of_fold[:, c, t] = np.ravel(list(map(_smooth, *others)))[cells]
            weight, *totals = (whole.sum(axis=(0, 1)) for whole in overall)
            stretches[c].append(np.where(weight > 0, _smooth(weight, *totals), np.nan))
    source = np.repeat(np.array(columns, np.int64), len(targets))
    feature_map = FeatureMap(n_levels, source, np.concatenate([np.empty(0), *chain(*stretches)]))
    return feature_map, Features(table, out_of_fold.reshape(table.n_rows, len(source)))


def _slots(codes: Array, n_levels: int) -> I64:
    return np.where(np.isnan(codes), n_levels + 1, codes).astype(np.int64)


def _smooth(weight: F64, total: F64, squares: F64) -> F64:
    """Shrink each level's mean toward the overall mean, as a random-effects model would.

    The prior weighs as many rows as the variance within levels over that between them, which
    are estimated as in a one-way analysis of variance.
    """
    seen, n = weight > 0, weight.sum()
    if not seen.any():
        return np.zeros_like(total)
    mean = total.sum() / n
    explained = (total[seen] ** 2 / weight[seen]).sum()
    within = max(squares.sum() - explained, 0.0) / max(n - seen.sum(), 1.0)
    excess = explained - n * mean**2 - (seen.sum() - 1) * within
    between = excess / max(n - (weight**2).sum() / n, 1.0)
    prior = np.clip(within / between, 1e-3, 100.0) if between > 0 else 100.0
    smoothed: F64 = (total + prior * mean) / (weight + prior)
    return smoothed
