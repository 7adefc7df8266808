"""`Loss`, the interface between boosting and a loss function, with the defaults that most share."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple, Self

import numpy as np

from weald.models.output import Link
from weald.runtime.arrays import F32, F64, Array, F32x2, F64x2, Maskx2
from weald.runtime.threads import blocks, parallel_map
from weald.tables.examples import Examples
from weald.tables.sharding.exact_sum import ExactSum
from weald.tables.sharding.shard import Shard
from weald.tables.targets.censoring import censored_rows
from weald.tables.targets.target import Target
from weald.training.boosting.losses.derivatives import LossKernel
from weald.training.boosting.records import RowState, Tree

_BLOCK = 2**16  # Losses are summed in blocks of this many rows, whatever the number of threads.


class TargetScaling(NamedTuple):
    """How scores map to the user's units: output k's raw prediction is centre + scale * score.

    Training on standardised targets makes a fit independent of their units, and lets float32
    hold them.
    """

    centre: F64
    scale: F64
    gradient: F64  # Multiplies an internal gradient to give the gradient in the user's units.
    loss: float  # The same for the loss.

    @classmethod
    def around_median(cls, y: F64x2, gradient_power: int, loss_power: int) -> "TargetScaling":
        """Standardise y for a loss whose gradient and value grow as these powers of its scale."""
        y = np.where(np.isnan(y).all(axis=0), 0.0, y)
        centre = np.nanmedian(y, axis=0)
        scale = np.nanmean(np.abs(y - centre), axis=0)
        scale[scale == 0] = 1.0
        return cls(centre, scale, scale**gradient_power, float(np.mean(scale**loss_power)))


class Targets(NamedTuple):
    """A fit's targets as its loss sees them: the training rows', then any validation rows'.

    A regressor's offset is already taken out of `values`.
    """

    parts: list[Examples]
    values: F32x2  # As in `RowState.targets`, and 0 in a gap.
    scaling: TargetScaling
    weights: F32
    output_weights: list[F32]  # For each output, `weights` but 0 in its gaps.
    total_weights: F64  # What divides each part's total loss to give the mean.
    offsets: F64 | None  # On the link's scale.
    gaps: Maskx2 | None  # (n_outputs, n_rows), if any worker has one.


class Loss(ABC):
    """A loss function. Each booster has its own instance, which may keep state between rounds.

    A subclass sets `kernel`, defines `best_constant`, and overrides any other default that does
    not fit. The estimators learn all that they know of a loss from these attributes:

    Attributes:
        kernel: computes the loss, gradient and Hessian of a block of rows.
        parameters: the names of the estimator's parameters that `__init__` takes by keyword.
        link: maps the mean to the raw score.
        metric: what scores held-out predictions: "squared_error", "absolute_error", "log_loss",
            or "quantile" for the pinball loss at the level `alpha`.
        aims_at_mean: whether the best prediction is the mean of the target.
        positive_only: whether negative targets are refused.
        takes_censored: whether a target may be only a bound.
        error_distribution: that of `BoosterSettings`, for a likelihood that has the choice.
        why_not_distributed: the reason that a cluster cannot fit this loss, if there is one.
        levels: the quantile levels, if each target has an output for each of several.
        robust: whether outliers that the model never fits can make up most of the loss.
        tolerance: a fall in the mean loss that is not worth further rounds.
        bounded_gradient: whether no row's gradient can dwarf the other rows'.
        has_hessian: if False, `update_leaves` sets the leaf values in place of Newton steps.
        row_hessian: the Hessian of a typical row, before the first tree.
        max_step: the largest leaf value. Newton steps overshoot where the Hessian changes fast.
    """

    kernel: LossKernel
    parameters: tuple[str, ...] = ()
    link = Link.IDENTITY
    metric = "squared_error"
    aims_at_mean = True
    positive_only = False
    takes_censored = False
    error_distribution = "normal"
    why_not_distributed = ""
    levels: F64 | None = None
    robust = False
    tolerance = 0.0
    bounded_gradient = False
    has_hessian = True
    row_hessian = 1.0
    max_step = math.inf

    def __init__(self, n_outputs: int) -> None:
        self.n_outputs = n_outputs

    @classmethod
    def for_target(cls, target: Target, **parameters: float) -> Self:
        return cls(target.n_columns, **parameters)

    def check_targets(self, examples: Examples) -> None:
        """Raise ValueError for targets at which the loss is not defined."""
        if examples.bounds is not None:
            remedy = "This loss cannot learn from that. Use loss='censored'."
            examples.refuse_rows(censored_rows(examples.bounds), "y is censored", remedy)

    def read_targets(self, examples: Examples) -> Array:
        """Return a value for each target, or NaN for a gap, before any scaling."""
        return examples.y

    def bind_targets(self, targets: Targets) -> None:  # noqa: B027
        """Keep whatever the loss needs to know of its rows beyond their `RowState`."""

    def scaling(self, y: Array) -> TargetScaling:
        """Choose how to standardise the targets, from a sample of y. By default, not at all."""
        ones = np.ones(self.n_outputs)
        return TargetScaling(0 * ones, ones, ones, 1.0)

    def scale_targets(self, y: Array, scaling: TargetScaling) -> F32x2:
        """Return y standardised, in the layout of `RowState.targets`."""
        return np.ascontiguousarray(((y - scaling.centre) / scaling.scale).T, np.float32)

    def encoding_targets(self, targets: F32x2) -> Array:
        """Return the values that target encoding averages by level, (n_statistics, n_rows).

        A gap is NaN, both in `targets` and in the result.
        """
        return targets

    @abstractmethod
    def best_constant(self, targets: F32x2, weights: list[F32], shard: Shard) -> F64:
        """Return the constant score of least loss for each output, where boosting starts."""

    def magnitude(self, loss: float, gain: float) -> float:
        """Return the size against which to judge a change in a mean loss that fell by `gain`."""
        return loss

    def shown(self, train: float, validation: float) -> tuple[float, float]:
        """Return the mean losses as a learning curve gives them."""
        return train, validation

    def evaluate(self, states: list[RowState], n_train: int, n_threads: int) -> tuple[float, float]:
        """Update the gradients, and return the total loss of the training and validation rows.

        The outputs' `states` differ only in their weights.
        """
        parts = blocks(n_train, _BLOCK)
        n_training_parts, n_rows = len(parts), len(states[0].weights)
        parts += [slice(i, min(i + _BLOCK, n_rows)) for i in range(n_train, n_rows, _BLOCK)]
        n_threads = min(n_threads, n_training_parts)
        sums = parallel_map(lambda rows: self._evaluate_block(states, rows), parts, n_threads)
        return sum(sums[:n_training_parts]), sum(sums[n_training_parts:])

    def _evaluate_block(self, states: list[RowState], rows: slice) -> float:
        """Update some rows' gradients, and return their total loss, averaged over the outputs."""
        total = 0.0
        for k, state in enumerate(states):
            total += self.kernel(state, k, rows.start, rows.stop, *self._kernel_arguments(k))
        return total / self.n_outputs

    def _kernel_arguments(self, k: int) -> tuple[float, float]:
        """Return the two parameters that the kernel's formula takes for output k."""
        return 0.0, 0.0

    def update_leaves(self, tree: Tree, n_nodes: int, state: RowState, k: int, l2: float) -> None:  # noqa: B027
        """Replace the Newton steps in the leaves of output k's tree by a line search, if any."""

    def slope_factor(self, state: RowState, k: int, n_train: int) -> float:
        """Return the factor that turns slopes fitted to the gradients into a step of the scores."""
        return 1.0


def weighted_means(targets: Array, weights: list[F32], shard: Shard) -> F64:
    """Return each output's mean over all workers' rows, by sums that their order cannot change."""
    means = [
        ExactSum(y * own, shard).total() / (ExactSum(own, shard).total() or 1.0)
        for y, own in zip(targets, weights, strict=True)
    ]
    return np.array(means)
