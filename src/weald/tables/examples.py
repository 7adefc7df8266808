"""`Examples`: training rows with their targets, weights and groups, read from `fit`'s arguments."""

import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from weald.runtime.arrays import F32, F64, I64, Array, F64x2, F64x3, Mask
from weald.runtime.communicator import Communicator
from weald.runtime.state import require
from weald.tables.bad_rows import refuse_rows
from weald.tables.features.calendar import find_cycles
from weald.tables.holdout.plan import HoldOutPlan
from weald.tables.holdout.replicates import find_replicates
from weald.tables.names import quote_list
from weald.tables.rare_levels import pool_rare_levels
from weald.tables.reading.scalars import Kind
from weald.tables.reading.sources import open_table
from weald.tables.schema import Schema
from weald.tables.sharding.shard import Shard, ShardedInput
from weald.tables.table import Table
from weald.tables.targets.censoring import censored_rows
from weald.tables.targets.target import Target
from weald.tables.text_columns import learn_vocabularies
from weald.tables.unseen import learn_limits, warn_of_names
from weald.tables.weights import read_groups, read_weights, weigh_classes


@dataclass(frozen=True)
class Examples:
    """Rows of a table, each with its target, weight and group.

    `y` and `bounds` are as in `Observations`, where a gap or a censored value is NaN in `y`. On
    a cluster these are one worker's rows, and `cluster_shard` places them in the whole table.
    `Shard` explains what a collective method is.
    """

    table: Table
    y: Array
    weights: F64 | None = None
    groups: I64 | None = None
    cluster_shard: Shard | None = None
    bounds: F64x3 | None = None

    def __len__(self) -> int:
        return self.table.n_rows

    @cached_property
    def shard(self) -> Shard:
        """The place of these rows in the whole table, on a cluster or on one machine."""
        return self.cluster_shard or Shard.whole(len(self))

    @cached_property
    def holdout(self) -> HoldOutPlan:
        """The plan for holding out some of these rows."""
        return HoldOutPlan(self.shard, self.y if self.y.ndim == 1 else None, self.groups)

    @property
    def row_mask(self) -> Mask:
        """A mask over the user's table that is True for these rows."""
        return self.table.mask_of(np.ones(len(self), bool))

    @property
    def intervals(self) -> tuple[F64x2, F64x2]:
        """The low and the high end of each of a regressor's targets. A gap's are both infinite."""
        return intervals_of(self.y, self.bounds)

    def filled(self) -> "Examples":
        """Return the rows with a rough stand-in in `y` for each inexact target. Collective.

        That is an interval's middle or its one finite end, and for a gap the output's median.
        """
        if self.y.dtype.kind != "f" or not self.shard.comm.max(np.isnan(self.y).any()):
            return self
        low, high = self.intervals
        y = np.where(np.isnan(self.y), midpoints(low, high), self.y)
        sample = self.shard.gather(self.shard.sample_positions, y.__getitem__)
        known = (x[~np.isnan(x)] for x in sample.T)
        medians = [np.median(x) if len(x) else 0.0 for x in known]
        return replace(self, y=np.where(np.isnan(y), medians, y), bounds=np.stack([low, high], 2))

    def relative_weights(self) -> F32:
        """Return the weights, scaled so that a typical row has weight 1.

        The scale ignores the heaviest rows, so that one huge weight does not change what a penalty
        means.
        """
        if self.weights is None:
            return np.ones(len(self), np.float32)
        sample = self.shard.sample(self.weights)
        high = np.quantile(sample, 0.95, method="lower")
        relative = self.weights / high / np.minimum(sample / high, 1).mean()
        return np.asarray(np.clip(relative, 1e-18, 1e18), np.float32)

    def take(self, rows: Array) -> "Examples":
        """Return the local rows at these indices, as a table of their own."""
        weights = None if self.weights is None else self.weights[rows]
        groups = None if self.groups is None else self.groups[rows]
        bounds = None if self.bounds is None else self.bounds[rows]
        return Examples(self.table.take(rows), self.y[rows], weights, groups, bounds=bounds)

    def where(self, kept: Mask) -> "Examples":
        """Return the rows in a mask, still as a shard of the workers' table. Collective."""
        cluster_shard = self.cluster_shard and self.cluster_shard.where(kept)
        return replace(self.take(np.flatnonzero(kept)), cluster_shard=cluster_shard)

    def split_by(self, masks: list[Mask]) -> list[tuple["Examples", "Examples"]]:
        """Return a (train, held-out) pair for each hold-out mask that leaves rows on both sides."""
        pairs = [(self.where(~held), self.where(held)) for held in masks]
        return [pair for pair in pairs if all(side.shard.n_rows for side in pair)]

    def gather(self, positions: I64) -> "Examples":
        """Return, on every worker, the rows at these positions of the whole table. Collective."""
        if self.cluster_shard is None:
            return self.take(positions)
        gather = partial(self.cluster_shard.gather, positions)
        weights, groups, bounds = (
            None if x is None else gather(x.__getitem__)
            for x in (self.weights, self.groups, self.bounds)
        )
        table = Table(gather(lambda rows: self.table.take(rows).block()))
        return Examples(table, gather(self.y.__getitem__), weights, groups, bounds=bounds)

    def refuse_rows(self, bad: Mask, problem: str, remedy: str) -> None:
        """Raise if any row is `bad`, and number the rows as the user's table does."""
        refuse_rows(self.table.mask_of(bad), problem, remedy)

    def refuse_negative(self) -> None:
        """Raise for a target that a model of log y cannot take."""
        remedy = "The model is of the log of y, as the first training rows were all positive."
        self.refuse_rows(self.intervals[1].min(axis=1) < 0, "y is negative", remedy)


def intervals_of(y: F64x2, bounds: F64x3 | None) -> tuple[F64x2, F64x2]:
    """Return the low and the high ends of `Observations`."""
    if bounds is not None:
        return bounds[:, :, 0], bounds[:, :, 1]
    if not (gaps := np.isnan(y)).any():
        return y, y
    return np.where(gaps, -np.inf, y), np.where(gaps, np.inf, y)


def midpoints(low: Array, high: Array) -> Array:
    """Return each interval's middle, or its one finite end, or for a gap NaN."""
    first, last = (np.where(np.isinf(x), np.nan, x) for x in (low, high))
    return np.asarray(np.fmin(first, last) / 2 + np.fmax(first, last) / 2)


def learn_examples(
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any,
    *,
    classify: bool,
    class_weight: Any,
    categorical_features: Any,
    multi_output: bool = False,
    constrained: Callable[[Schema], Collection[int]] = lambda schema: (),
    find_text: Callable[[Schema, Examples, Collection[int]], dict[int, float]] = lambda *_: {},
) -> tuple[Schema, Target, Examples]:
    """Learn a schema and a target from the arguments of `fit`, and return them with the rows.

    Rows of weight 0 are left out, and affect nothing that is learnt. `multi_output` lets a
    classifier have several outputs. The `constrained` columns keep their rare levels, since a
    monotonic constraint must hold for every level. `find_text` returns the columns of free text,
    each with its ridge penalty.
    """
    X, cluster_shard = X if isinstance(X, ShardedInput) else (X, None)
    n_rows = open_table(X).n_rows
    comm = _require_rows(cluster_shard, n_rows)
    weights = read_weights(sample_weight, n_rows, comm=comm)
    target, (values, bounds) = Target.learn(
        y, n_rows, classify, _weighted_rows(weights), multi_output, comm
    )
    weights = weigh_classes(class_weight, target, values, weights, cluster_shard)
    schema, table = Schema.learn(X, categorical_features, _weighted_rows(weights), comm)
    codes = read_groups(groups, n_rows, comm)
    train = _drop_and_group(schema, Examples(table, values, weights, codes, cluster_shard, bounds))
    penalties = find_text(schema, train, exempt := constrained(schema))
    schema, table = learn_vocabularies(schema, train.table, train.groups, penalties)
    schema, table = pool_rare_levels(schema, table, train.groups, exempt, comm)
    schema, train = learn_limits(schema, table, train.shard), replace(train, table=table)
    return _learn_cycles(schema, train), target, train


def _learn_cycles(schema: Schema, train: Examples) -> Schema:
    """Return the schema with the parts of the calendar that each time shows. Collective."""
    columns = np.flatnonzero(schema.kinds == Kind.DATETIME).tolist()
    if not columns:
        return schema
    gather = partial(train.shard.gather, train.shard.sample_positions)
    y = gather(train.y.__getitem__)
    y = y.reshape(len(y), -1).astype(np.float64)  # Classes count by their codes.
    times = {j: gather(train.table.column(j).__getitem__) for j in columns}
    return replace(schema, cycles={j: find_cycles(x, schema.zone(j), y) for j, x in times.items()})


def read_examples(
    schema: Schema,
    target: Target,
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any,
    class_weight: Any,
) -> Examples:
    """Read validation or warm-start rows with a schema and a target that are already learnt."""
    X, cluster_shard = X if isinstance(X, ShardedInput) else (X, None)
    source = open_table(X)
    table = schema.read(X if schema.absent_is_missing else source)
    warn_of_names(schema, source.names)
    comm = _require_rows(cluster_shard, table.n_rows)
    weights = read_weights(sample_weight, table.n_rows, comm=comm)
    values, bounds = target.observe(y, table.n_rows, _weighted_rows(weights))
    weights = weigh_classes(class_weight, target, values, weights, cluster_shard)
    codes = read_groups(groups, table.n_rows, comm)
    return _drop_and_group(schema, Examples(table, values, weights, codes, cluster_shard, bounds))


def warn_of_new_levels(schema: Schema, train: Examples) -> None:
    """Warn if a warm start's rows have new levels, since the schema keeps its first levels."""
    new = [
        schema.label(j)
        for j, known in schema.levels.items()
        if not (schema.unseen_rate[j] or j in schema.vocabularies)
        and train.shard.comm.max((train.table.column(j) == len(known)).any())
    ]
    if new:
        warnings.warn(
            f"The first fit never saw some levels of {quote_list(new)}. A warm start cannot tell "
            "new levels apart, and takes them all as one. Fit from scratch to learn each.",
            stacklevel=4,
        )


def _require_rows(cluster_shard: Shard | None, n_rows: int) -> Communicator:
    """Raise if the whole table is empty, and return the workers' communicator."""
    shard = cluster_shard or Shard.whole(n_rows)
    require(shard.n_rows, "X has 0 sample(s), while a minimum of 1 is required.")
    return shard.comm


def _weighted_rows(weights: F64 | None) -> I64 | None:
    """Return the rows of positive weight, or None if that is all of them."""
    return None if weights is None or weights.all() else np.flatnonzero(weights)


def _drop_and_group(schema: Schema, rows: Examples) -> Examples:
    """Leave out the rows of weight 0 and, unless groups were given, group any replicates."""
    if rows.weights is not None and rows.shard.comm.max(not rows.weights.all()):
        rows = rows.where(rows.weights > 0)
    if rows.y.dtype.kind == "f":  # Either every worker has bounds, or none has.
        is_censored = rows.bounds is not None and censored_rows(rows.bounds).any()
        rows = replace(
            rows, bounds=np.stack(rows.intervals, 2) if rows.shard.comm.max(is_censored) else None
        )
    if rows.groups is not None:
        return rows
    return replace(rows, groups=find_replicates(schema, rows.table, rows.shard))
