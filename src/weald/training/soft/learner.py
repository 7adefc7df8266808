"""Trees on their way down the gradient, side by side on several threads."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from weald.runtime.arrays import Array, F32x2
from weald.runtime.threads import blocks, parallel_map
from weald.training.soft.descent import Adam, Lessons, Schedule, descend
from weald.training.soft.state import Objective, Parameters, Shape, Work

_STAGE_WORK = 2**29  # Of rows times parameters, between two chances for Ctrl-C to be heard.


class Course(NamedTuple):
    """What all the trees of one run share."""

    shape: Shape
    objective: Objective
    rows: F32x2
    schedule: Schedule


class Learner:
    """One tree, its optimiser and its rows. All of it starts at 0, and so frozen."""

    def __init__(self, course: Course, train: Array, held_out: Array, seed: int) -> None:
        self.course, losses = course, np.zeros((len(course.schedule.gammas), 2))
        self.tree, self.free, self.penalty, *moments = (
            Parameters.zeros(course.shape) for _ in range(5)
        )
        self.adam = Adam(moments[0].flat, moments[1].flat, self.free.flat, self.penalty.flat)
        self.lessons = Lessons(train.astype(np.uint32), held_out.astype(np.uint32), seed, losses)

    def advance(self, first_step: int, stop_step: int) -> None:
        shape, objective, rows, schedule = self.course
        work = Work.of(shape, rows.shape[1], objective.jacobian_weight > 0)
        descend(
            self.tree, objective, rows, self.lessons, schedule, self.adam, Parameters.zeros(shape),
            work, first_step, stop_step,
        )  # fmt: skip


def teach(
    learners: Sequence[Learner], epochs: range, n_threads: int, report: Callable[[int], object]
) -> None:
    """Run some epochs of learners that share a course, and report how many are done in all."""
    (shape, _, _, schedule), n_rows = learners[0].course, len(learners[0].lessons.train)
    step_work = max(n_rows // schedule.n_batches, 64) * (
        shape.size + 24 * shape.n_leaves * shape.n_outputs
    )
    first = epochs.start * schedule.n_batches
    for stage in blocks(len(epochs) * schedule.n_batches, max(_STAGE_WORK // step_work, 1)):
        advance = partial(
            Learner.advance, first_step=first + stage.start, stop_step=first + stage.stop
        )
        parallel_map(advance, learners, n_threads)
        report((first + stage.stop) // schedule.n_batches)
