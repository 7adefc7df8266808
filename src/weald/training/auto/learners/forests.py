"""The learners of Auto's forests of hard trees."""

import math
from dataclasses import replace

from weald.models.model import Model
from weald.models.output import Tempering
from weald.runtime.progress import ProgressFn
from weald.tables.examples import Examples
from weald.training.auto.learners.base import MOST_ROWS, Learner, count_features
from weald.training.cart import settings as cart
from weald.training.cart.forest.fitting import ForestFit
from weald.training.cart.forest.quantile_leaves import with_quantile_leaves

_MOST_QUANTILE_ROWS = 50_000
_MOST_LEAVES, _MOST_LEAF_VALUES = 50_000, 400_000  # Of one extra tree.


class ExtraTrees(Learner):
    """Fully grown extra trees, unless the table is so large that they would not fit in memory."""

    name = "extra_trees"
    takes_constraints = serves_later = True

    @property
    def suits_task(self) -> bool:
        return super().suits_task and not (
            self.task.is_constrained and self.task.target.n_outputs > 1
        )

    @property
    def is_required(self) -> bool:
        """A regressor's residual model reads the trees' leaves, unless they hold rates."""
        return not (self.task.target.classifies or self.task.has_exposure)

    def fit(self, train: Examples, fold: int | None, n_threads: int, report: ProgressFn) -> Model:
        schema, target = self.task.schema, self.task.target
        task = cart.Task(schema=schema, target=target, seed=self._seed(fold), n_threads=n_threads)
        task = replace(task, monotonic_cst=self.task.monotonic_cst)
        model = ForestFit(task, plan := self._settings(len(train)), train, None).run(report)[0]
        if target.classifies:  # That no tree votes for a class does not rule it out.
            return model.with_output(tempering=Tempering(1.0, 0.3 / plan.n_trees))
        return model

    def _settings(self, n_rows: int) -> cart.ForestSettings:
        n_columns, target = count_features(self.task.schema), self.task.target
        n_drawn = min(n_rows, MOST_ROWS)
        most_leaves = min(_MOST_LEAVES, _MOST_LEAF_VALUES // target.n_columns)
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
