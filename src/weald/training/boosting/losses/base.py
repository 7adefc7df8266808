"""`Loss`, the interface between boosting and a loss function, with the defaults that most share."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from weald.models.output import Link
from weald.runtime.arrays import F32, F64, Array, F32x2, F64x2
from weald.runtime.threads import blocks, parallel_map
from weald.tables.examples import Examples
from weald.tables.sharding.exact_sum import ExactSum
from weald.tables.sharding.shard import Shard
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
        centre = np.median(y, axis=0)
        scale = np.abs(y - centre).mean(axis=0)
        scale[scale == 0] = 1.0
        return cls(centre, scale, scale**gradient_power, float(np.mean(scale**loss_power)))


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

    def check_targets(self, examples: Examples) -> None:  # noqa: B027
        """Raise ValueError for targets at which the loss is not defined."""

    def bind_targets(self, parts: list[Array]) -> None:  # noqa: B027
        """Receive the unscaled y of the training rows, and then that of any validation rows."""

    def scaling(self, y: Array) -> TargetScaling:
        """Choose how to standardise the targets, from a sample of y. By default, not at all."""
        ones = np.ones(self.n_outputs)
        return TargetScaling(0 * ones, ones, ones, 1.0)

    def scale_targets(self, y: Array, scaling: TargetScaling) -> F32x2:
        """Return y standardised, in the layout of `RowState.targets`."""
        return np.ascontiguousarray(((y - scaling.centre) / scaling.scale).T, np.float32)

    def encoding_targets(self, targets: F32x2) -> Array:
        """Return the values that target encoding averages by level, (n_statistics, n_rows)."""
        return targets

    @abstractmethod
    def best_constant(self, targets: F32x2, weights: F32, shard: Shard) -> F64:
        """Return the constant score of least loss for each output, where boosting starts."""

    def evaluate(self, state: RowState, n_train: int, n_threads: int) -> tuple[float, float]:
        """Update the gradients, and return the total loss of the training and validation rows."""
        parts = blocks(n_train, _BLOCK)
        n_training_parts, n_rows = len(parts), len(state.weights)
        parts += [slice(i, min(i + _BLOCK, n_rows)) for i in range(n_train, n_rows, _BLOCK)]
        n_threads = min(n_threads, n_training_parts)
        sums = parallel_map(lambda rows: self._evaluate_block(state, rows), parts, n_threads)
        return sum(sums[:n_training_parts]), sum(sums[n_training_parts:])

    def _evaluate_block(self, state: RowState, rows: slice) -> float:
        """Update some rows' gradients, and return their total loss, averaged over the outputs."""
        total = 0.0
        for k in range(self.n_outputs):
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


def weighted_means(targets: Array, weights: F32, shard: Shard) -> F64:
    """Return each output's mean over all workers' rows, by sums that their order cannot change."""
    sums = [ExactSum(row * weights, shard).total() for row in targets]
    return np.asarray(np.divide(sums, ExactSum(weights, shard).total()))
