"""`Bag`: one run of cyclic boosting on all the rows but a fold, which tells when to stop."""

from itertools import product

import numpy as np

from weald.models.output import Link
from weald.runtime.arrays import I64, F64x2, Mask
from weald.runtime.threads import blocks
from weald.training.additive.sweep import SCRATCH_ROWS, Grids, Pace, sweep
from weald.training.boosting.data.dataset import Dataset
from weald.training.boosting.losses.base import Loss
from weald.training.boosting.records import GRADIENT, RowState

_TERMS_PER_EXPANSION = 8  # Under a link, the quadratic expansion of the loss holds for no more.


class Bag:
    """The tables of one bag, (n_outputs, n_cells), and the scores that they give every row."""

    def __init__(self, data: Dataset, held_out: Mask, error_distribution: str) -> None:
        self.held_out, targets = held_out, data.targets
        self.losses: list[Loss] = [data.task.make_loss(), data.task.make_loss()]
        for loss in self.losses:  # Each may keep a state that follows its own rows.
            loss.error_distribution = error_distribution
            loss.bind_targets(targets)
            weights = [x * ~held_out for x in targets.output_weights]
            self.constant = loss.best_constant(targets.values, weights, data.shard)
        self.scores = np.repeat(self.constant[:, None], data.n_rows, axis=1)
        self.tables = np.zeros((len(self.scores), 0))
        self.train, self.validation = (
            [
                RowState(targets.values, x * rows, self.scores, gradients)
                for x in targets.output_weights
            ]
            for rows, gradients in zip(
                [~held_out, held_out], np.empty((2, *self.scores.shape), GRADIENT), strict=True
            )
        )
        self.total_weights = [float(x.weights.sum(dtype=float)) or 1.0 for x in self.train]

    def boost(
        self, grids: Grids, terms: list[I64], rate: float, n_steps: int, seeds: list[int]
    ) -> None:
        """Make a sweep with each seed, over the `terms` of each output."""
        loss, n_rows = self.losses[0], self.scores.shape[1]
        scratch = np.empty((SCRATCH_ROWS, np.diff(grids.start).max()))
        size = len(grids.cells) if loss.link is Link.IDENTITY else _TERMS_PER_EXPANSION
        for seed, part in product(seeds, blocks(max(map(len, terms)), size)):
            loss.evaluate(self.train, n_rows, 1)
            for k, state in enumerate(self.train):
                unit = float(loss.slope_factor(state, k, n_rows))
                pace = Pace(rate, n_steps, unit, loss.max_step, self.total_weights[k])
                scores, gradients = self.scores[k], state.gradients[k]
                sweep(grids, terms[k][part], self.tables[k], scores, gradients, pace, seed, scratch)

    def validation_loss(self) -> float:
        """Return the held-out rows' total loss, and update their gradients."""
        return self.losses[1].evaluate(self.validation, self.scores.shape[1], 1)[0]

    def set_tables(self, grids: Grids, tables: F64x2) -> None:
        """Go back to earlier tables. Any later terms of the grids start at 0."""
        self.tables = np.pad(tables, [(0, 0), (0, grids.start[-1] - tables.shape[1])])
        self.scores[:] = self.constant[:, None]
        for start, cells in zip(grids.start, grids.cells, strict=False):
            self.scores += self.tables[:, start:][:, cells]
