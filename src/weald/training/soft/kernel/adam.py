"""The kernel that trains one soft tree by mini-batch Adam, with shuffling and gradient clipping."""

import math
from typing import NamedTuple

from weald.runtime.arrays import F64, U32, F32x2, F32x4, F64x2
from weald.runtime.compiling import helper, variant
from weald.runtime.lanes import lane_sum, lanes, splat
from weald.runtime.streams import uniform
from weald.training.soft.kernel.arrays import Objective, Parameters, TreeShape, Workspace
from weald.training.soft.kernel.likelihood import batch_loss

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8


class Schedule(NamedTuple):
    """The optimiser's schedule. An epoch cuts the rows into `n_batches` of nearly equal size."""

    n_batches: int
    gammas: F64  # The gates' steepness in each epoch.
    learning_rate: float
    cosine: bool  # Whether the learning rate decays to 0 along a cosine.
    max_norm: float  # The gradient is clipped to this norm.


class Problem(NamedTuple):
    """What all the trees of one run have in common."""

    shape: TreeShape
    objective: Objective
    rows: F32x2  # (n_rows, row size), laid out as `Objective` describes.
    schedule: Schedule


class Adam(NamedTuple):
    """Adam's moments, and each parameter's mask and L2 penalty, laid out like `Parameters.flat`."""

    mean: F32x2
    square: F32x2
    trainable: F32x2  # 1 for a parameter that may move, and else 0.
    penalty: F32x2  # The mean loss gains half of this times the parameter's square.


class TreeRows(NamedTuple):
    """The numbers of one tree's training and held-out rows, its shuffling seed and its losses."""

    train: U32
    held_out: U32
    seed: int
    losses: F64x2  # The weighted sums over both sets in each epoch, (n_epochs, 2).


def _adam_steps(
    tree: Parameters,
    problem: Problem,
    own: TreeRows,
    adam: Adam,
    gradient: Parameters,
    work: Workspace,
    first_step: int,
    stop_step: int,
    moments: F32x4 | None,
) -> None:
    """Update `tree` by the Adam steps from `first_step` to `stop_step`, counted over all epochs.

    The last step of each epoch also scores the held-out rows. `gradient`, `work` and `moments`
    are scratch space. Only intervals need `moments`, so other fits do not compile their code.
    """
    _, objective, rows, schedule = problem
    n_rows, n_batches = len(own.train), schedule.n_batches
    for step in range(first_step, stop_step):
        epoch, k = step // n_batches, step % n_batches
        start, stop = k * n_rows // n_batches, (k + 1) * n_rows // n_batches
        gamma = schedule.gammas[epoch]
        _shuffle(own.train, start, stop, own.seed, epoch * n_rows)
        for held in range(2 if k == n_batches - 1 else 1):
            batch = own.held_out if held else own.train[start:stop]
            own.losses[epoch, held] += batch_loss(
                tree, gamma, objective, rows, batch, gradient, not held, work, moments
            )
            if not held:
                _update(tree, gradient, 1 / max(len(batch), 1), schedule, adam, step)


adam_steps = variant(_adam_steps, "adam_steps", moments=None)
adam_steps_on_intervals = variant(_adam_steps, "adam_steps_on_intervals", moments=F32x4)


@helper
def _shuffle(order: U32, start: int, stop: int, seed: int, n_drawn: int) -> None:
    """Take the steps of a Fisher-Yates shuffle that settle `order[start:stop]`."""
    for i in range(start, stop):
        j = i + int(uniform(seed, n_drawn + i) * (len(order) - i))
        order[i], order[j] = order[j], order[i]


@helper
def _update(
    tree: Parameters, gradient: Parameters, scale: float, schedule: Schedule, adam: Adam, step: int
) -> None:
    """Take one Adam step on `scale` times the gradient, plus the penalty's, masked and clipped."""
    values, grads, squares = lanes(tree.flat), lanes(gradient.flat), splat(0.0)
    mean, square = lanes(adam.mean), lanes(adam.square)
    trainable, penalty = lanes(adam.trainable), lanes(adam.penalty)
    for i in range(len(values)):
        grads[i] = grad = (grads[i] * scale + penalty[i] * values[i]) * trainable[i]
        squares += grad * grad
    clip = min(schedule.max_norm / math.sqrt(lane_sum(squares) + 1e-30), 1.0)
    rate = schedule.learning_rate / (1 - _BETA_1 ** (step + 1.0))
    if schedule.cosine:
        rate *= (1 + math.cos(math.pi * step / (schedule.n_batches * len(schedule.gammas)))) / 2
    correction = 1 / (1 - _BETA_2 ** (step + 1.0))
    for i in range(len(values)):
        grad = grads[i] * clip
        mean[i] = _BETA_1 * mean[i] + (1 - _BETA_1) * grad
        square[i] = _BETA_2 * square[i] + (1 - _BETA_2) * grad * grad
        values[i] -= rate * mean[i] / (math.sqrt(square[i] * correction) + _EPSILON)
