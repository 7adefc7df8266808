"""Trees on their way down the gradient, side by side on several threads."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from weald.runtime.arrays import Array, F32x2
from weald.runtime.threads import blocks, parallel_map
from weald.training.soft.kernel.adam import Adam, Schedule, TreeRows, adam_steps
from weald.training.soft.kernel.arrays import Objective, Parameters, TreeShape, Workspace

_STAGE_WORK = 2**29  # Of rows times parameters, between two chances for Ctrl-C to be heard.


class Problem(NamedTuple):
    """What all the trees of one run share."""

    shape: TreeShape
    objective: Objective
    rows: F32x2
    schedule: Schedule


class TreeTrainer:
    """One tree, its optimiser and its rows. All of it starts at 0, and so frozen."""

    def __init__(self, problem: Problem, train: Array, held_out: Array, seed: int) -> None:
        self.problem, losses = problem, np.zeros((len(problem.schedule.gammas), 2))
        self.tree, self.trainable, self.penalty, *moments = (
            Parameters.zeros(problem.shape) for _ in range(5)
        )
        self.adam = Adam(moments[0].flat, moments[1].flat, self.trainable.flat, self.penalty.flat)
        train, held_out = train.astype(np.uint32), held_out.astype(np.uint32)
        self.tree_rows = TreeRows(train, held_out, seed, losses)

    def advance(self, first_step: int, stop_step: int) -> None:
        shape, objective, rows, schedule = self.problem
        work = Workspace.of(shape, rows.shape[1], objective.jacobian_weight > 0)
        adam_steps(
            self.tree, objective, rows, self.tree_rows, schedule, self.adam, Parameters.zeros(shape),
            work, first_step, stop_step,
        )  # fmt: skip


def run_epochs(
    trainers: Sequence[TreeTrainer], epochs: range, n_threads: int, report: Callable[[int], object]
) -> None:
    """Run some epochs of learners that share a course, and report how many are done in all."""
    (shape, _, _, schedule), n_rows = trainers[0].problem, len(trainers[0].tree_rows.train)
    step_work = max(n_rows // schedule.n_batches, 64) * (
        shape.size + 24 * shape.n_leaves * shape.n_outputs
    )
    first = epochs.start * schedule.n_batches
    for stage in blocks(len(epochs) * schedule.n_batches, max(_STAGE_WORK // step_work, 1)):
        advance = partial(
            TreeTrainer.advance, first_step=first + stage.start, stop_step=first + stage.stop
        )
        parallel_map(advance, trainers, n_threads)
        report((first + stage.stop) // schedule.n_batches)
