"""Choosing the method for a model, and sharing its work among threads."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from weald.explain.outputs import explained_outputs, used_columns
from weald.explain.shapley.coalitions import Games
from weald.models.hard.treeshap.edge_list import ExplainedTrees
from weald.models.hard.treeshap.interventional import interventional_shap
from weald.models.hard.treeshap.path_dependent import path_dependent_shap
from weald.models.links import Link
from weald.models.model import Model
from weald.runtime.arrays import F64, I64, Array, F64x2
from weald.runtime.lanes import WIDTH
from weald.runtime.progress import ProgressFn
from weald.runtime.threads import blocks, cancellable_map, parallel_map
from weald.tables.features.feature_map import Features
from weald.tables.table import Table

_BLOCK_VALUES = 2**21
_INTEGRATED_ROWS, _INTEGRATED_EDGES = 256, 2**15
_MATCHED_ROWS, _MATCHED_EDGES = 4096, 2**11
_PLAYED_ROWS = 256
_UNITS = {
    Link.IDENTITY: "target",
    Link.LOG: "log of the target",
    Link.LOGISTIC: "log-odds",
    Link.SOFTMAX: "logits",
    Link.SHARES: "probability",
}


class Found(NamedTuple):
    values: Array  # (n_rows, [n_columns,] n_columns, n_outputs)
    base: F64
    units: str
    exact: bool


@dataclass(frozen=True)
class Job:
    """With `pairs`, the diagonal of the result holds each column's whole value."""

    model: Model
    table: Table
    pairs: bool
    n_threads: int
    report: ProgressFn

    def by_cover(self) -> Found:
        forest, features = self._forest(), self.model.feature_map.encode(self.table)
        edge_lists, base = forest.edge_lists(_INTEGRATED_EDGES)
        parts = [
            path_dependent_shap(x, len(forest.columns), forest.n_outputs, self.pairs)
            for x in edge_lists
        ]
        read = partial(_used_features, features, forest.features)
        values = self._add_up(read, parts, forest.columns, _INTEGRATED_ROWS, forest.scale)
        return Found(values, base, self._raw_units(), True)

    def by_pattern(self, background: Table) -> Found:
        model, forest, n_others = self.model, self._forest(), background.n_rows
        features, others = (
            model.feature_map.encode(self.table),
            model.feature_map.encode(background),
        )
        edge_lists, shape = (
            forest.edge_lists(_MATCHED_EDGES)[0],
            (len(forest.columns), forest.n_outputs),
        )
        some = [_used_features(others, forest.features, x) for x in blocks(n_others, _MATCHED_ROWS)]
        parts = [interventional_shap(tour, block, *shape) for tour in edge_lists for block in some]
        read = partial(_used_features, features, forest.features)
        values = self._add_up(read, parts, forest.columns, _MATCHED_ROWS, forest.scale / n_others)
        base = model.sum(others, self.n_threads)[:, _raw_outputs(model)].mean(axis=0)
        return Found(values, base, self._raw_units(), True)

    def by_coalition(self, background: Table, n_orders: int | None, seed: int) -> Found:
        """Hard trees are asked for the same sums as the other two methods explain."""
        model, n_others = self.model, background.n_rows

        def answer(points: F64x2) -> F64x2:
            if model.is_hard:
                return model.sum(model.feature_map.encode(Table(points)), 1)[:, _raw_outputs(model)]
            return model.answer(Table(points), 1)[:, explained_outputs(model)]

        others = background.block(slice(None))
        games = Games(answer, used_columns(model), others, n_orders, self.pairs, seed)
        parts = [partial(games.play, b=b) for b in range(n_others)]
        columns = np.arange(self.table.n_columns)
        values = self._add_up(self.table.block, parts, columns, _PLAYED_ROWS, 1 / n_others)
        units = "probability" if model.target.classifies else "target"
        units = self._raw_units() if model.is_hard else units
        return Found(values, games.base.mean(axis=0), units, games.were_exact)

    def _add_up(
        self,
        read: Callable[[slice], Any],
        parts: Sequence[Callable[[Any], Array]],
        columns: I64,
        most_rows: int,
        scale: float,
    ) -> Array:
        """Sum what each part finds for the `columns` of each block of rows.

        Threads share the blocks or, if those are few, the parts. Either way a row's parts are
        added in the same order, so the result has the same bits.
        """
        n_rows, n_axes, outputs = self.table.n_rows, 1 + self.pairs, explained_outputs(self.model)
        n_outputs = outputs.stop - outputs.start
        values = np.zeros((n_rows, *[self.table.n_columns] * n_axes, n_outputs))
        row_size = max(len(columns) ** n_axes * n_outputs, self.table.n_columns)
        some = blocks(n_rows, min(most_rows, max(_BLOCK_VALUES // row_size, WIDTH)))
        by_part = len(some) < 4 * self.n_threads and len(some) < len(parts)
        n_inner, done = self.n_threads if by_part else 1, itertools.count(1)
        places: Any = (slice(None), *np.ix_(*[columns] * n_axes))
        waves = blocks(len(parts), 4 * n_inner)

        def fill(rows: slice, listen: Callable[[], None]) -> None:
            block, total = read(rows), np.zeros(())
            for wave in waves:
                for found in parallel_map(
                    lambda part: _heed(part, block, listen), parts[wave], n_inner
                ):
                    total = total + found
                self.report("Explaining", next(done), len(some) * len(waves), "")
            values[rows][places] = scale * total

        cancellable_map(fill, some if len(columns) else [], self.n_threads // n_inner)
        return values

    def _forest(self) -> ExplainedTrees:
        model = self.model
        column_of_feature = model.feature_map.column_of_feature
        return ExplainedTrees(model.trees, column_of_feature, _raw_outputs(model), model.weights[0])

    def _raw_units(self) -> str:
        return "uncalibrated " * (self.model.tempering is not None) + _UNITS[self.model.link]


def _heed(part: Callable[[Any], Array], block: Any, listen: Callable[[], None]) -> Array:
    listen()
    return part(block)


def _raw_outputs(model: Model) -> slice:
    """Return the outputs of a hard model's sum that its explained answers are made of."""
    if model.levels is not None:
        first = int(np.searchsorted(model.levels, 0.5)) * model.target.n_outputs
        return slice(first, first + model.target.n_outputs)
    return slice(0, 1) if model.link is Link.LOGISTIC else explained_outputs(model)


def _used_features(features: Features, used: I64, rows: slice) -> F64x2:
    return np.ascontiguousarray(features.block(rows)[:, used].T)
