"""Fitting a forest on a table too large for one worker: each grows trees on its own shard.

The manual calls this a forest on patches. Sorted rows are first shuffled among the workers.
"""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.runtime.arrays import I64, Array
from weald.runtime.progress import ProgressFn
from weald.runtime.streams import stream
from weald.tables.examples import Examples
from weald.tables.sharding.shard import Shard
from weald.tables.summary.sample import BACKGROUND_ROWS
from weald.tables.summary.training_summary import TrainingSummary
from weald.tables.table import Table
from weald.training.calibration.calibrate import calibrate
from weald.training.calibration.settings import Calibration
from weald.training.cart.data.dataset import Dataset
from weald.training.cart.forest.bags import Bags
from weald.training.cart.forest.collector import concatenate
from weald.training.cart.forest.fitting import as_model, can_calibrate, column_masks
from weald.training.cart.forest.held_out import MAX_CALIBRATION_ROWS, calibration_sample
from weald.training.cart.forest.history import NO_BAG, History
from weald.training.cart.forest.parallel import TreeBatch, grow_trees
from weald.training.cart.settings import FOLDS_STREAM, SHUFFLE_STREAM, ForestSettings, Task
from weald.training.held_out import (
    gather_sample,
)

_MAX_HELD = 0.1  # As a fraction of the rows.
_BLOCK_VALUES = 2**22
_MIN_DIVERGENCE = 0.05  # That of a class whose frequency varies by a fifth between partitions.


def fit_distributed(
    task: Task, plan: ForestSettings, rows: Examples, report: ProgressFn
) -> tuple[Model[HardTrees], History]:
    """Fit the forest, and return it on the first worker. A few held-out rows calibrate it."""
    train, held = _hold_out(task, plan, rows)
    if _partitions_differ(rows):
        train = _shuffle(train, task.seed)
    data, comm = Dataset(task, plan.tree, train, None), rows.shard.comm
    own, gains = [], np.zeros(task.schema.n_columns)
    alpha = data.as_gain(float(plan.tree.ccp_alpha))
    if numbers := _own_trees(data, plan.n_trees):
        bags = Bags.of(train, plan.sampling, task.seed)
        own = grow_trees(data, alpha, plan.sampling, bags, [TreeBatch(numbers)], report)
        gains = len(numbers) * as_model(data, plan, own[0]).importances()
    n_background = BACKGROUND_ROWS * plan.tree.is_oblique
    summary = TrainingSummary.learn(task.schema, rows, lambda: comm.sum(gains), n_background)

    grown = concatenate([part for parts in comm.gather(own) for part in parts])
    model = replace(as_model(data, plan, grown), summary=summary)
    if held is not None:
        settings = Calibration(n_trained=model.n_training_rows, n_threads=task.n_threads)
        model = calibrate(model, [calibration_sample(model, held)], settings)
    return model, History(
        grown.n_rows, grown.impurity, data.impurity_unit, alpha, bags=(),
        bags_of_tree=np.full(plan.n_trees, NO_BAG, np.int32),
        columns=column_masks(task, plan), checksum=0,
    )  # fmt: skip


def _hold_out(task: Task, plan: ForestSettings, rows: Examples) -> tuple[Examples, Examples | None]:
    """Return the rows to train on, and those to calibrate on, if any."""
    fraction, rng = (
        min(MAX_CALIBRATION_ROWS / rows.shard.n_rows, _MAX_HELD),
        stream(task.seed, FOLDS_STREAM),
    )
    if can_calibrate(task, plan):
        for train, held in rows.split_by([rows.holdout.split(fraction, rng)]):
            if rows.shard.comm.max(task.target.known(train.y).any(axis=0)).all():
                return train, gather_sample(held)
    return rows, None


def _own_trees(data: Dataset, n_trees: int) -> range:
    """Return the numbers of this worker's trees, which are in proportion to its rows' weight."""
    comm = data.examples.shard.comm
    weights = np.array(comm.allgather(data.weights.sum()))
    ends = np.rint(n_trees * np.append(0, weights.cumsum()) / weights.sum()).astype(int)
    if (unseen := weights[np.diff(ends) == 0].sum() / weights.sum()) > 0.01:
        warnings.warn(
            f"No tree sees {unseen:.0%} of the rows, as each sees only one worker's. Raise "
            "n_estimators.",
            stacklevel=2,
        )
    return range(ends[comm.rank], ends[comm.rank + 1])


def _shuffle(rows: Examples, seed: int) -> Examples:
    """Redistribute the rows at random, about as many to each worker as it had, block by block."""
    comm, n_values = rows.shard.comm, rows.shard.n_rows * rows.table.n_columns
    p = np.array(comm.allgather(len(rows))) / rows.shard.n_rows
    owners = stream(seed, SHUFFLE_STREAM, comm.rank).choice(comm.size, len(rows), p=p)
    received = []
    for block in np.array_split(np.arange(len(rows)), 1 + n_values // _BLOCK_VALUES):
        some = rows.take(block)
        sent = some.table.block(slice(None)), some.y, some.weights, some.groups
        for owner, parts in comm.allgather((owners[block], sent)):
            received.append([None if x is None else x[owner == comm.rank] for x in parts])
    joined: list[Any] = [
        x[0] if x[0] is None else np.concatenate(x) for x in zip(*received, strict=True)
    ]
    matrix, y, weights, groups = joined
    shard = Shard(comm, np.array(comm.allgather(len(y))), np.array([comm.rank]))
    return Examples(Table(matrix), y, weights, groups, shard)


def _partitions_differ(rows: Examples) -> bool:
    """Return whether any class's frequency differs between the partitions, by a G-test."""
    shard, partitions = rows.shard, rows.shard.partitions()
    for column in np.atleast_2d(rows.y.T):
        classes = _as_classes(column, rows)
        counts = np.zeros((len(shard.sizes), 1 + shard.comm.max(classes.max(initial=0))))
        np.add.at(counts, (partitions, classes), 1)
        counts = shard.comm.sum(counts)
        totals = counts.sum(axis=0)
        g = 2 * special.rel_entr(counts, np.outer(shard.sizes / shard.n_rows, totals)).sum(axis=0)
        dof = max(np.count_nonzero(shard.sizes) - 1, 1)
        if ((g > special.chdtri(dof, 1e-7)) & (g - dof > _MIN_DIVERGENCE * totals)).any():
            return True
    return False


def _as_classes(column: Array, rows: Examples) -> I64:
    """Return a class code or the decile of each target, from 1 up, with 0 for a gap."""
    if column.dtype.kind != "f":
        return np.maximum(column.astype(np.int64) + 1, 0)
    known = ~np.isnan(column)
    deciles = np.quantile(rows.shard.where(known).sample(column[known]), np.arange(1, 10) / 10)
    return np.asarray((1 + deciles.searchsorted(column)) * known)
