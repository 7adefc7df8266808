"""Encode a category's levels by cross-fitted target means or, under a constraint, by rank."""

from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np

from weald.runtime.arrays import F64, I64, Array, F64x2
from weald.tables.features.target_statistics import TargetStatistics, slots_of
from weald.tables.sharding.exact_sum import ExactSum
from weald.tables.sharding.shard import Shard
from weald.tables.table import Table


def learn_target_statistics(
    table: Table,
    n_levels: I64,
    columns: Sequence[int],
    targets: Array,
    weights: Array,
    folds: Array,
    shard: Shard,
) -> tuple[TargetStatistics, F64x2]:
    """Learn a statistic for each of `columns` and each row of `targets` (n_targets, n_rows).

    Also return the training rows' statistics, each computed from the other folds. A target
    that is NaN counts toward no statistic.
    """
    n_folds = int(shard.comm.max(folds.max(initial=0))) + 1
    out_of_fold = np.empty((table.n_rows, len(columns), len(targets)))
    by_level: list[list[F64]] = [[] for _ in columns]
    all_rows = ExactSum(weights, shard)
    for t, target in enumerate(targets):
        y, counts = target.astype(np.float64), all_rows
        if shard.comm.max((gaps := np.isnan(y)).any()):
            y[gaps], counts = 0.0, ExactSum(weights * ~gaps, shard)
        terms = [counts, ExactSum(weights * y, shard), ExactSum(weights * y * y, shard)]
        for c, column in enumerate(columns):
            size = n_levels[column] + 2
            cells = folds.astype(np.int64) * size + slots_of(table.column(column), n_levels[column])
            sums = [x.bincount(cells, n_folds * size).reshape(-1, n_folds, size) for x in terms]
            overall = [x.sum(axis=1, keepdims=True) for x in sums]  # The same for any folds.
            others = [(whole - x).sum(axis=0) for whole, x in zip(overall, sums, strict=True)]
            out_of_fold[:, c, t] = np.ravel(list(map(_smooth, *others)))[cells]
            weight, *totals = (whole.sum(axis=(0, 1)) for whole in overall)
            seen = weight if counts is all_rows else all_rows.bincount(cells % size, size).sum(0)
            by_level[c].append(np.where(seen > 0, _smooth(weight, *totals), np.nan))
    source = np.repeat(np.array(columns, np.int64), len(targets))
    statistics = TargetStatistics(
        n_levels, source, np.concatenate([np.empty(0), *chain(*by_level)])
    )
    return statistics, out_of_fold.reshape(table.n_rows, len(source))


def encode_ranks(
    statistics: TargetStatistics, features: F64x2, table: Table, ranks: Mapping[int, I64]
) -> None:
    """Overwrite some columns' statistics, and the rows' `features`, with their levels' ranks."""
    for s, column in enumerate(statistics.source.tolist()):
        if column in ranks:
            statistics.by_level(s)[:] = by_level = np.r_[ranks[column], np.nan, np.nan]
            features[:, s] = by_level[slots_of(table.column(column), len(ranks[column]))]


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
