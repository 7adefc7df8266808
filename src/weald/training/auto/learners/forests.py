"""The learners of Auto's forests of hard trees."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.models.output import Tempering
from weald.runtime.progress import ProgressFn
from weald.tables.examples import Examples
from weald.training.auto.blending import score
from weald.training.auto.learners.base import MOST_ROWS, Baseline, Learner, Split, count_features
from weald.training.auto.settings import Task
from weald.training.cart import settings as cart
from weald.training.cart.forest.fitting import ForestFit
from weald.training.cart.forest.quantile_leaves import with_quantile_leaves
from weald.training.held_out import weights_of

_MOST_QUANTILE_ROWS = 50_000
_MOST_LEAVES, _MOST_LEAF_VALUES = 8_000, 400_000  # Of one extra tree.
_PURE_ROWS = 20_000, 50_000  # Leaves are pure up to the first, and up to the second if that pays.
_TRIED_TREES, _NEARLY = 24, 1.08
_GAIN_BITS, _VALUE_BITS = 4, 12


class ExtraTrees(Learner):
    """Extra trees. On a large table they are fully grown only if they then rival the booster."""

    name = "extra_trees"
    takes_constraints = serves_later = True

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.is_pure = task.n_rows <= _PURE_ROWS[1]

    @property
    def suits_task(self) -> bool:
        return super().suits_task and not (
            self.task.is_constrained and self.task.target.n_outputs > 1
        )

    @property
    def is_required(self) -> bool:
        """A regressor's residual model reads the trees' leaves, unless they hold rates."""
        return not (self.task.target.classifies or self.task.has_exposure)

    def tune(self, splits: Sequence[Split], baseline: Baseline | None, report: ProgressFn) -> bool:
        is_open = self.is_pure and self.task.n_rows > _PURE_ROWS[0] and self.task.offset is None
        if baseline is None or not is_open:
            return True
        train, held = map(self._as_it_learns, splits[0])
        few = replace(self._settings(len(train)), n_trees=_TRIED_TREES)
        found = self._grow(few, train, 0, self.task.n_threads, report).predict(
            held.table, self.task.n_threads
        )
        self.is_pure = score(found, held.y, weights_of(held)) < _NEARLY * baseline.score
        return True

    def fit(self, train: Examples, fold: int | None, n_threads: int, report: ProgressFn) -> Model:
        return self._grow(self._settings(len(train)), train, fold, n_threads, report)

    def finish(self, model: Model, train: Examples) -> Model:
        """Round what need not be exact, to shrink the file. A pure leaf's value must be."""
        trees = cast(HardTrees, model.member).trees
        fractions, exponents = np.frexp(trees.gain)
        trees = replace(
            trees, gain=np.ldexp(np.ceil(fractions * 2**_GAIN_BITS), exponents - _GAIN_BITS)
        )
        if not self.is_pure and not self.task.target.classifies:
            ends = np.quantile(trees.value[trees.feature < 0][:10_000], [0.1, 0.9], axis=0)
            steps = np.ldexp(1.0, np.frexp(ends[1] - ends[0])[1] - _VALUE_BITS)
            rounded = np.round(trees.value / steps) * steps
            trees = replace(trees, value=np.where(ends[0] < ends[1], rounded, trees.value))
        return replace(model, member=HardTrees(trees))

    def _grow(
        self,
        plan: cart.ForestSettings,
        train: Examples,
        fold: int | None,
        n_threads: int,
        report: ProgressFn,
    ) -> Model:
        schema, target = self.task.schema, self.task.target
        task = cart.Task(schema=schema, target=target, seed=self._seed(fold), n_threads=n_threads)
        task = replace(task, monotonic_cst=self.task.monotonic_cst)
        model = ForestFit(task, plan, train, None).run(report)[0]
        if target.classifies:  # That no tree votes for a class does not rule it out.
            return model.with_output(tempering=Tempering(1.0, 0.3 / plan.n_trees))
        return model

    def _settings(self, n_rows: int) -> cart.ForestSettings:
        n_columns, target = count_features(self.task.schema), self.task.target
        n_drawn = min(n_rows, MOST_ROWS)
        most_leaves = min(
            n_drawn if self.is_pure else _MOST_LEAVES, _MOST_LEAF_VALUES // target.n_columns
        )
        tree = cart.TreeSettings(
            criterion="gini" if target.classifies else "squared_error",
            splitter="random",
            min_samples_split=2 * math.ceil(n_drawn / most_leaves),
            max_features=min(n_columns, max(round(3 * math.sqrt(n_columns)), 1)),
            scale_outputs=True,
        )
        sampling = cart.Sampling(max_samples=n_drawn if n_drawn < n_rows else None)
        return cart.ForestSettings(tree=tree, sampling=sampling, n_trees=self.task.effort.n_trees)


class QuantileForest(ExtraTrees):
    """A random forest with large leaves, whose values show a noisy target's atoms and heaps."""

    name = "quantile_forest"
    takes_constraints = False

    @property
    def suits_task(self) -> bool:
        return super().suits_task and self.task.target.has_atoms and self.task.offset is None

    def fit(self, train: Examples, fold: int | None, n_threads: int, report: ProgressFn) -> Model:
        train = self._sample(train, _MOST_QUANTILE_ROWS)
        return with_quantile_leaves(super().fit(train, fold, n_threads, report), train, n_threads)

    def tune(self, splits: Sequence[Split], baseline: Baseline | None, report: ProgressFn) -> bool:
        self.is_pure = True  # Its leaves hold real targets.
        return True

    def _settings(self, n_rows: int) -> cart.ForestSettings:
        tree = cart.TreeSettings(
            min_samples_leaf=round(n_rows ** (1 / 3)),
            max_features=0.4,
            in_forest=True,
            scale_outputs=True,
        )
        return cart.ForestSettings(
            tree=tree, sampling=cart.Sampling(bootstrap=True), n_trees=self.task.effort.n_trees
        )
