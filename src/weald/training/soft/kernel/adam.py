"""The training kernel: shuffling, the gradient, clipping and Adam, for a stretch of steps."""

import math
from typing import NamedTuple

from weald.runtime.arrays import F64, U32, Const, F32x2, F64x2
from weald.runtime.compiling import helper, kernel
from weald.runtime.lanes import lanes, spread, total
from weald.runtime.streams import uniform
from weald.training.soft.kernel.arrays import Objective, Parameters, Workspace
from weald.training.soft.kernel.likelihood import batch_loss

_MOMENTUM, _MEMORY, _EPSILON = 0.9, 0.999, 1e-8


class Schedule(NamedTuple):
    """An epoch cuts the rows into `n_batches` of nearly equal size."""

    n_batches: int
    gammas: F64  # Per epoch.
    rate: float
    cosine: bool  # Whether the rate falls to 0.
    max_norm: float


class Adam(NamedTuple):
    """Each has the layout of `Parameters.flat`."""

    mean: F32x2
    square: F32x2
    trainable: F32x2  # 1 for a parameter that may move, and else 0.
    penalty: F32x2  # The mean loss gains half of this times the parameter's square.


class TreeRows(NamedTuple):
    """The rows that one tree is trained and judged on."""

    train: U32
    held_out: U32
    seed: int
    losses: F64x2  # Their weighted sums in each epoch, (n_epochs, 2).


@kernel
def adam_steps(
    tree: Parameters,
    objective: Objective,
    rows: Const[F32x2],
    tree_rows: TreeRows,
    schedule: Schedule,
    adam: Adam,
    gradient: Parameters,
    work: Workspace,
    first_step: int,
    stop_step: int,
) -> None:
    n_rows, n_batches = len(tree_rows.train), schedule.n_batches
    for step in range(first_step, stop_step):
        epoch, k = step // n_batches, step % n_batches
        start, stop = k * n_rows // n_batches, (k + 1) * n_rows // n_batches
        _draw(tree_rows.train, start, stop, tree_rows.seed, epoch * n_rows)
        for held in range(2 if k == n_batches - 1 else 1):
            batch = tree_rows.held_out if held else tree_rows.train[start:stop]
            tree_rows.losses[epoch, held] += batch_loss(
                tree, schedule.gammas[epoch], objective, rows, batch, gradient, not held, work
            )
            if not held:
                _update(tree, gradient, 1 / max(len(batch), 1), schedule, adam, step)


@helper
def _draw(order: U32, start: int, stop: int, seed: int, n_drawn: int) -> None:
    """Take the steps of a Fisher-Yates shuffle that settle `order[start:stop]`."""
    for i in range(start, stop):
        j = i + int(uniform(seed, n_drawn + i) * (len(order) - i))
        order[i], order[j] = order[j], order[i]


@helper
def _update(
    tree: Parameters, gradient: Parameters, share: float, schedule: Schedule, adam: Adam, step: int
) -> None:
    values, slopes, squares = lanes(tree.flat), lanes(gradient.flat), spread(0.0)
    mean, square = lanes(adam.mean), lanes(adam.square)
    trainable, penalty = lanes(adam.trainable), lanes(adam.penalty)
    for i in range(len(values)):
        slopes[i] = slope = (slopes[i] * share + penalty[i] * values[i]) * trainable[i]
        squares += slope * slope
    clip = min(schedule.max_norm / math.sqrt(total(squares) + 1e-30), 1.0)
    rate = schedule.rate / (1 - _MOMENTUM ** (step + 1.0))
    if schedule.cosine:
        rate *= (1 + math.cos(math.pi * step / (schedule.n_batches * len(schedule.gammas)))) / 2
    correction = 1 / (1 - _MEMORY ** (step + 1.0))
    for i in range(len(values)):
        slope = slopes[i] * clip
        mean[i] = _MOMENTUM * mean[i] + (1 - _MOMENTUM) * slope
        square[i] = _MEMORY * square[i] + (1 - _MEMORY) * slope * slope
        values[i] -= rate * mean[i] / (math.sqrt(square[i] * correction) + _EPSILON)
