"""One run of boosting, a round at a time."""

import math
from functools import partial
from queue import SimpleQueue
from typing import NamedTuple

import numpy as np

from weald.runtime.arrays import F64, F64x2
from weald.runtime.threads import parallel_map
from weald.training.boosting.dart import Drop, draw_drop, settle_rates, sum_rounds
from weald.training.boosting.data.dataset import Dataset
from weald.training.boosting.grower.tree_grower import Grower, GrownTree
from weald.training.boosting.losses.derivatives import Ledger
from weald.training.boosting.settings import BoosterSettings
from weald.training.boosting.state import GRADIENT

_CELLS_PER_THREAD = 150_000  # Of rows times features: with fewer, sharing a tree costs time.
_MAX_ROWS_SIDE_BY_SIDE = 200_000  # Above this, a grower per thread takes too much memory.


class Round(NamedTuple):
    """A tree per output, and the mean losses once they are added."""

    trees: list[GrownTree]
    train_loss: float
    validation_loss: float
    drop: Drop


class Booster:
    """Holds the scores of a dataset's rows, and the rounds that led to them.

    It starts from the best constant, or from the dataset's earlier model of `n_earlier` rounds.
    """

    def __init__(self, data: Dataset, settings: BoosterSettings, n_earlier: int = 0) -> None:
        self.data, self.settings, self.n_earlier = data, settings, n_earlier
        self.loss = loss = data.task.make_loss()
        loss.attend([part.y for part in data.examples])
        weights = np.split(data.weights, [data.n_train])
        self.totals = data.shard.comm.sum([part.sum(dtype=float) for part in weights])
        self.constant, scores = np.zeros(loss.n_outputs), data.earlier_scores()
        if scores is None:
            targets = data.targets[:, : data.n_train]
            self.constant = loss.best_constant(targets, weights[0], data.shard)
            scores = np.repeat(self.constant[:, None], data.n_rows, axis=1)
        self.ledger = Ledger(data.targets, data.weights, scores, np.empty(scores.shape, GRADIENT))
        self.rounds: list[Round] = []
        cells = data.rows.packed.size + len(data.rows.listed) + 16 * len(data.bins.upper)
        self.useful_threads = max(loss.n_outputs * cells // _CELLS_PER_THREAD, 1)
        self.n_threads = 0
        self.use_threads(data.task.n_threads)
        self.first_losses = self._evaluate()

    def use_threads(self, n_threads: int) -> None:
        """Spread threads over the outputs' trees where there are several, else within each."""
        n_threads = min(n_threads, self.useful_threads)
        if n_threads == self.n_threads:
            return
        side_by_side = self.data.shard.is_whole and self.data.n_rows <= _MAX_ROWS_SIDE_BY_SIDE
        self.n_threads = n_threads
        self.n_growers = min(n_threads, self.loss.n_outputs) if side_by_side else 1
        self.growers: SimpleQueue[Grower] = SimpleQueue()
        for _ in range(self.n_growers):
            self.growers.put(
                Grower(self.data, self.settings, self.loss, n_threads // self.n_growers)
            )

    def advance(self) -> None:
        """Add one round. If this is interrupted, `rounds` still holds only whole ones."""
        drop = draw_drop(self.settings, self.data.task.seed, len(self.rounds), self.n_earlier)
        dropped = self._take_out(drop) if len(drop.rounds) else None
        add = partial(self._add_tree, drop.rate)
        trees = parallel_map(add, range(self.loss.n_outputs), self.n_growers)
        if dropped is not None:
            self.ledger.scores[:] += drop.kept * dropped
        self.rounds.append(Round(trees, *self._evaluate(), drop))

    def rates(self, n_rounds: int) -> F64:
        """Return what the trees of each of the first rounds counted, when those were all."""
        return settle_rates([round_.drop for round_ in self.rounds[:n_rounds]])

    def _take_out(self, drop: Drop) -> F64x2:
        """Set the scores and gradients to those without some rounds. Return what those added."""
        trees, rates = [self.rounds[i].trees for i in drop.rounds], self.rates(len(self.rounds))
        is_affine = self.settings.leaf_type == "affine"
        dropped = sum_rounds(trees, rates[drop.rounds], self.data, is_affine, self.n_threads)
        self.ledger.scores[:] -= dropped
        self._evaluate()
        return dropped

    def _add_tree(self, rate: float, k: int) -> GrownTree:
        tree_number = (self.n_earlier + len(self.rounds)) * self.loss.n_outputs + k
        grower = self.growers.get()
        try:
            return grower.add_tree(self.ledger, k, tree_number, rate)
        finally:
            self.growers.put(grower)

    def _evaluate(self) -> tuple[float, float]:
        totals = self.loss.evaluate(self.ledger, self.data.n_train, self.n_threads)
        train, validation = self.data.shard.comm.sum(totals)
        return train / self.totals[0], validation / self.totals[1] if self.totals[1] else math.nan
