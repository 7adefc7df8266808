"""`Booster`: the boosting loop. Each round adds a tree per output and updates the gradients."""

from functools import partial
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np

from weald.runtime.arrays import F64, F64x2
from weald.runtime.threads import parallel_map
from weald.training.boosting.dart import Drop, draw_drop, final_rates, sum_rounds
from weald.training.boosting.data.dataset import Dataset
from weald.training.boosting.grower.tree_grower import TreeGrower
from weald.training.boosting.records import GRADIENT, PackedTree, RowState
from weald.training.boosting.settings import BindMetric, BoosterSettings, Metric
from weald.training.held_out import shuffled_sample

_CELLS_PER_THREAD = 150_000  # Rows times features. With fewer, another thread costs time.
_MAX_ROWS_SIDE_BY_SIDE = 200_000  # Above this, a grower per thread takes too much memory.
_METRIC_ROWS = 5000  # Of the training rows, on which a metric is measured.


class Round(NamedTuple):
    """One round's trees, one per output, with the mean losses after they were added.

    With a metric, `validation_loss` is how far that is from its best. `shown` has the training and
    the validation value of the metric, or else of the loss, in the user's units.
    """

    trees: list[PackedTree]
    train_loss: float
    validation_loss: float
    shown: tuple[float, float]
    drop: Drop


class Booster:
    """One run of boosting with fixed settings: the rounds so far, and the scores that they give.

    It starts from the best constant, or from the dataset's earlier model of `n_earlier` rounds.
    """

    def __init__(
        self,
        data: Dataset,
        settings: BoosterSettings,
        n_earlier: int = 0,
        bind_metric: BindMetric | None = None,
    ) -> None:
        self.data, self.settings, self.n_earlier = data, settings, n_earlier
        self.rate = settings.learning_rate  # That of the next round, which a callback may change.
        self.metrics: list[tuple[Any, Metric]] = []  # With the rows of each.
        if bind_metric is not None:
            some = shuffled_sample(np.arange(data.n_train), _METRIC_ROWS)
            self.metrics = [(some, bind_metric(data.examples[0].take(some)))]
            self.metrics += [(slice(data.n_train, None), bind_metric(x)) for x in data.examples[1:]]
        self.loss = loss = data.task.make_loss()
        loss.error_distribution, targets = settings.error_distribution, data.targets
        loss.bind_targets(targets)
        self.constant, scores = np.zeros(loss.n_outputs), data.earlier_scores()
        if scores is None:
            weights = [x[: data.n_train] for x in targets.output_weights]
            line, values = data.line_scores(), targets.values
            if data.line is not None:
                values = (values - line).astype(np.float32)
            values = values[:, : data.n_train]
            self.constant = loss.best_constant(values, weights, data.shard)
            scores = np.repeat(self.constant[:, None], data.n_rows, axis=1)
            scores += line
        self.scores, gradients = scores, np.empty(scores.shape, GRADIENT)
        self.row_states = [
            RowState(targets.values, x, scores, gradients) for x in targets.output_weights
        ]
        self.rounds: list[Round] = []
        cells = data.rows.packed.size + len(data.rows.listed) + 16 * len(data.bins.upper)
        self.useful_threads = max(loss.n_outputs * cells // _CELLS_PER_THREAD, 1)
        self.n_threads = 0
        self.use_threads(data.task.n_threads)
        self.initial_losses = self._measure()[:2]

    def use_threads(self, n_threads: int) -> None:
        """Set the number of threads. Several outputs' trees grow side by side, if memory allows."""
        n_threads = min(n_threads, self.useful_threads)
        if n_threads == self.n_threads:
            return
        side_by_side = self.data.shard.is_whole and self.data.n_rows <= _MAX_ROWS_SIDE_BY_SIDE
        self.n_threads = n_threads
        self.n_growers = min(n_threads, self.loss.n_outputs) if side_by_side else 1
        self.growers: SimpleQueue[TreeGrower] = SimpleQueue()
        threads_each = n_threads // self.n_growers
        for _ in range(self.n_growers):
            self.growers.put(TreeGrower(self.data, self.settings, self.loss, threads_each))

    def add_round(self) -> None:
        """Add one round. If this is interrupted, `rounds` still holds only whole rounds."""
        drop = draw_drop(
            self.settings, self.rate, self.data.task.seed, len(self.rounds), self.n_earlier
        )
        dropped = self._drop_rounds(drop) if len(drop.rounds) else None
        add = partial(self._add_tree, drop.rate)
        trees = parallel_map(add, range(self.loss.n_outputs), self.n_growers)
        if dropped is not None:
            self.scores += drop.kept * dropped
        self.rounds.append(Round(trees, *self._measure(), drop))

    def rates(self, n_rounds: int) -> F64:
        """Return the weight of each round's trees in the model of the first `n_rounds`."""
        return final_rates([round_.drop for round_ in self.rounds[:n_rounds]])

    def _drop_rounds(self, drop: Drop) -> F64x2:
        """Remove the dropped rounds from the scores and gradients, and return their sum."""
        trees, rates = [self.rounds[i].trees for i in drop.rounds], self.rates(len(self.rounds))
        is_affine = self.settings.leaf_type == "affine"
        dropped = sum_rounds(trees, rates[drop.rounds], self.data, is_affine, self.n_threads)
        self.scores -= dropped
        self._evaluate()
        return dropped

    def _add_tree(self, rate: float, k: int) -> PackedTree:
        tree_number = (self.n_earlier + len(self.rounds)) * self.loss.n_outputs + k
        grower = self.growers.get()
        try:
            return grower.add_tree(self.row_states[k], k, tree_number, rate)
        finally:
            self.growers.put(grower)

    def _measure(self) -> tuple[float, float, tuple[float, float]]:
        """Update the gradients, and return the fields of a `Round` that say how well it does."""
        (train, validation), (centre, scale, _, unit) = self._evaluate(), self.data.scaling
        if not self.metrics:
            return train, validation, self.loss.shown(unit * train, unit * validation)
        values = [x.function(centre + scale * self.scores[:, rows].T) for rows, x in self.metrics]
        last, held = self.metrics[-1][1], values[1] if values[1:] else np.nan
        return train, last.sign * (held - last.best), (values[0], held)

    def _evaluate(self) -> tuple[float, float]:
        """Update the gradients, and return the mean training and validation losses."""
        losses = self.loss.evaluate(self.row_states, self.data.n_train, self.n_threads)
        train, validation = self.data.shard.comm.sum(losses)
        train_weight, validation_weight = self.data.targets.total_weights
        return train / train_weight, validation / validation_weight if validation_weight else np.nan
