"""Fit the recipe of a generated feature to training rows. No row's feature sees its own target."""

from dataclasses import replace

import numpy as np

from weald.runtime.arrays import F64, I64, Array, F64x2
from weald.runtime.streams import stream
from weald.tables.examples import Examples
from weald.tables.features.feature_map import Transform
from weald.tables.features.generated import (
    RELATIVE,
    STATISTICS,
    Arithmetic,
    Axis,
    Generated,
    GroupStatistic,
    Recipe,
    group_keys,
)
from weald.tables.table import Table
from weald.training.features.target_encoding import learn_target_statistics

_SHUFFLED_ROWS = 500
_MIN_OWNERS = 3  # Rows, or groups of the user's. The statistic of fewer would disclose one.


def learn_generated(
    recipe: Recipe, train: Examples, n_levels: I64, targets: Array, weights: Array, folds: Array
) -> tuple[Transform, F64x2]:
    """Return the transform, and the training rows' features. `targets` is (n_targets, n_rows)."""
    transform, features = _learn(recipe, train, n_levels, targets, weights, folds)
    return replace(transform, shares=_shares(transform, train.table)), features


def _shares(transform: Generated, table: Table) -> F64:
    """Return how far the feature's ranks move when each column is shuffled, in fractions."""
    rows, columns = stream(0).permutation(table.n_rows)[:_SHUFFLED_ROWS], transform.recipe.columns
    block = np.column_stack(list(map(table.take(rows).column, columns)))
    narrow = replace(
        transform, recipe=transform.recipe._replace(columns=tuple(range(len(columns))))
    )
    plain, shuffled = narrow.transform(Table(block))[:, 0], np.roll(block, 1, axis=0)
    moved = (
        narrow.transform(Table(np.where(x, shuffled, block)))[:, 0] for x in np.eye(len(columns))
    )
    rank = np.sort(plain).searchsorted
    sizes = np.array([np.abs(rank(x) - rank(plain)).sum() + 1.0 for x in moved])
    return np.asarray(sizes / sizes.sum())


def _learn(
    recipe: Recipe, train: Examples, n_levels: I64, targets: Array, weights: Array, folds: Array
) -> tuple[Generated, F64x2]:
    table, (operation, columns) = train.table, recipe
    if operation not in STATISTICS:
        return (formula := Arithmetic(recipe)), formula.transform(table)
    grouping = columns[operation in RELATIVE :]
    axes = tuple(axis_of(table.column(j), n_levels[j]) for j in grouping)
    transform = frequent_groups(recipe, axes, train)
    kept, n_kept = transform.groups(table), len(transform.keys)

    if operation == "mean":
        rows, sizes = Table(kept[:, None] * 1.0), np.array([n_kept])
        means, features = learn_target_statistics(
            rows, sizes, [0], targets, weights, folds, train.shard
        )
        values = means.statistics.reshape(len(targets), -1).T[:-1].copy()
        return replace(transform, values=values), features
    if operation == "count":  # A new row is not among the rows that were counted.
        values = np.append(np.bincount(kept, minlength=n_kept)[:n_kept], 0.0)
        n_owners, n_own = _count_owners(kept, train)
        others = np.where(n_owners[kept] > _MIN_OWNERS, values[kept] - n_own, 0.0).clip(0)
        return replace(transform, values=values[:, None]), others[:, None]
    transform = replace(
        transform, values=group_means(table.column(columns[0]), kept, n_kept + 1)[:, None]
    )
    transform.values[-1] = np.nan
    return transform, transform.transform(table)


def frequent_groups(recipe: Recipe, axes: tuple[Axis, ...], train: Examples) -> GroupStatistic:
    """Return a statistic, as yet without values, of the groups that have enough rows to keep.

    A category's rare levels share a code. Crossed with another column, they form no group.
    """
    columns = map(train.table.column, recipe.columns[-len(axes) :])
    slots = [axis.slots(x) for axis, x in zip(axes, columns, strict=True)]
    keys, group = np.unique(group_keys(axes, slots), return_inverse=True)
    is_kept = _count_owners(group, train)[0] >= _MIN_OWNERS
    for axis, own in zip(axes, slots, strict=True):
        if axis.n_levels and len(axes) > 1:
            is_kept[group[own == axis.n_levels]] = False
    return GroupStatistic(recipe, axes, keys[is_kept], np.empty((0, 1)))


def _count_owners(group: I64, train: Examples) -> tuple[I64, I64]:
    """Return each group's number of owners, and for each row how many there its owner has."""
    size, owners = group.max() + 1, np.arange(len(train)) if train.groups is None else train.groups
    pairs, pair, n_own = np.unique(owners * size + group, return_inverse=True, return_counts=True)
    return np.bincount(pairs % size), n_own[pair]


def axis_of(values: F64, n_levels: int) -> Axis:
    """Divide a category by its levels, and a number between its distinct values."""
    distinct = np.unique(values[np.isfinite(values)] / 2) if not n_levels else np.empty(0)
    return Axis(int(n_levels), distinct[1:] + distinct[:-1])


def group_means(values: F64, groups: I64, n_groups: int) -> F64:
    """Return each group's mean, or NaN if it has too few values."""
    known = np.isfinite(values)
    counts = np.bincount(groups[known], minlength=n_groups)
    means = np.bincount(groups[known], values[known] / counts[groups[known]], n_groups)
    return np.where(counts >= _MIN_OWNERS, means, np.nan)
