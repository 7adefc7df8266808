"""The optimiser state of one soft tree, and the loop that trains several trees on threads."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from weald.runtime.arrays import Array
from weald.runtime.lanes import aligned_lanes
from weald.runtime.threads import parallel_map
from weald.training.soft.kernel.adam import (
    Adam,
    Problem,
    TreeRows,
    adam_steps,
    adam_steps_on_intervals,
)
from weald.training.soft.kernel.arrays import Parameters, Workspace

_CALL_WORK = 2**29  # Rows times parameters in one kernel call. Ctrl-C is seen between calls.


class TreeTrainer:
    """One tree's parameters, Adam state and rows. Each parameter starts at 0, and frozen."""

    def __init__(self, problem: Problem, train: Array, held_out: Array, seed: int) -> None:
        self.problem, losses = problem, np.zeros((len(problem.schedule.gammas), 2))
        arrays = [Parameters.zeros(problem.shape) for _ in range(5)]
        self.tree, _, _, self.trainable, self.penalty = arrays
        self.adam = Adam(*(x.flat for x in arrays[1:]))
        train, held_out = train.astype(np.uint32), held_out.astype(np.uint32)
        self.tree_rows = TreeRows(train, held_out, seed, losses)

    def advance(self, start: int, stop: int) -> None:
        """Take the Adam steps from `start` to `stop`, counted over all epochs."""
        shape, objective, rows, _ = self.problem
        work = Workspace.of(shape, rows.shape[1], objective.jacobian_weight > 0)
        grad, d, steps, moments = Parameters.zeros(shape), shape.n_outputs, adam_steps, None
        if objective.has_intervals:
            steps, moments = adam_steps_on_intervals, aligned_lanes(shape.n_leaves, d + 2, d)
        steps(self.tree, self.problem, self.tree_rows, self.adam, grad, work, start, stop, moments)


def run_epochs(
    trainers: Sequence[TreeTrainer], epochs: range, n_threads: int, report: Callable[[int], object]
) -> None:
    """Train trees of one `Problem` for some epochs, reporting the number of epochs done."""
    (shape, objective, _, schedule), n_rows = trainers[0].problem, len(trainers[0].tree_rows.train)
    row_work = shape.size + 24 * shape.n_leaves * shape.n_outputs
    row_work += objective.has_intervals * shape.n_leaves * (4 + shape.n_outputs) ** 3
    n_steps = max(_CALL_WORK // (max(n_rows // schedule.n_batches, 64) * row_work), 1)
    last = epochs.stop * schedule.n_batches
    for start in range(epochs.start * schedule.n_batches, last, n_steps):
        stop = min(start + n_steps, last)
        parallel_map(partial(TreeTrainer.advance, start=start, stop=stop), trainers, n_threads)
        report(stop // schedule.n_batches)
