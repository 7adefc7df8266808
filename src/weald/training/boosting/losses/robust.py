"""Regression losses that resist outliers: absolute error, the quantile loss and Huber's loss.

None has a useful Hessian, so each leaf's value comes from a quantile of the leaf's residuals.
"""

import numpy as np

from weald.runtime.arrays import F32, F64, Array, F32x2
from weald.tables.sharding.shard import Shard
from weald.training.boosting.losses import derivatives
from weald.training.boosting.losses.base import Loss, TargetScaling
from weald.training.boosting.losses.line_search import pinball_minimum, search_leaves
from weald.training.boosting.records import RowState, Tree


class _Robust(Loss):
    """A loss whose leaves are set from a quantile of their residuals."""

    aims_at_mean = has_hessian = False
    robust = True
    why_not_distributed = "each leaf needs a quantile of all its rows"

    def best_constant(self, targets: F32x2, weights: list[F32], shard: Shard) -> F64:
        found = [_quantile(y, weights[k], self._level(k)) for k, y in enumerate(targets)]
        return np.array(found)

    def encoding_targets(self, targets: F32x2) -> Array:
        known = np.where(np.isnan(targets).all(axis=1, keepdims=True), 0, targets)
        low, high = np.nanquantile(known, [0.02, 0.98], axis=1, keepdims=True)
        return np.asarray(targets.clip(low, high))

    def update_leaves(self, tree: Tree, n_nodes: int, state: RowState, k: int, l2: float) -> None:
        scratch = np.empty((2, len(tree.order)))
        search_leaves(tree, n_nodes, state, k, self._level(k), self._delta(k), scratch)

    def _level(self, k: int) -> float:
        """Return the level of the quantile that output k estimates."""
        return 0.5

    def _delta(self, k: int) -> float:
        """Return the size of residual up to which output k's loss is quadratic."""
        return 0.0


def _quantile(values: Array, weights: F32, level: float) -> float:
    """Like `pinball_minimum`, without the gaps, which weigh 0. It is 0 if there is nothing else."""
    if not weights.all():
        values, weights = values[weights > 0], weights[weights > 0]
    return pinball_minimum(values, weights, level) if len(values) else 0.0


def _error_quantile(state: RowState, k: int, n_train: int, level: float) -> float:
    """Return a quantile of the absolute residuals of output k on the training rows."""
    errors = np.abs(state.targets[k, :n_train] - state.scores[k, :n_train])
    return _quantile(errors, state.weights[:n_train], level)


class _Pinball(_Robust):
    """The pinball loss, times `factor`."""

    kernel = derivatives.pinball
    metric = "absolute_error"
    bounded_gradient = True
    factor = 1.0

    def scaling(self, y: Array) -> TargetScaling:
        return TargetScaling.around_median(y, gradient_power=0, loss_power=1)

    def _kernel_arguments(self, k: int) -> tuple[float, float]:
        return self.factor * self._level(k), self.factor * (1 - self._level(k))

    def slope_factor(self, state: RowState, k: int, n_train: int) -> float:
        """Return roughly 1 over the expected Hessian, which is the residuals' density at zero."""
        return 2 * _error_quantile(state, k, n_train, 0.5) / self.factor


class AbsoluteError(_Pinball):
    """The absolute error, which is twice the pinball loss of the median."""

    factor = 2.0


class Quantile(_Pinball):
    """The pinball loss at the level `alpha`."""

    parameters = ("alpha",)
    metric = "quantile"

    def __init__(self, n_outputs: int, alpha: float) -> None:
        super().__init__(n_outputs)
        self.alpha = alpha

    def _level(self, k: int) -> float:
        return self.alpha


class MultiQuantile(_Pinball):
    """The pinball loss at several levels. The outputs run through the targets, level by level."""

    levels: F64

    def __init__(self, n_targets: int, levels: F64) -> None:
        super().__init__(n_targets * len(levels))
        self.n_targets, self.levels = n_targets, levels

    def scaling(self, y: Array) -> TargetScaling:
        return super().scaling(np.tile(y, len(self.levels)))

    def scale_targets(self, y: Array, scaling: TargetScaling) -> F32x2:
        return super().scale_targets(np.tile(y, len(self.levels)), scaling)

    def encoding_targets(self, targets: F32x2) -> Array:
        return super().encoding_targets(targets[: self.n_targets])

    def _level(self, k: int) -> float:
        return float(self.levels[k // self.n_targets])


class Huber(_Robust):
    """Huber's loss: quadratic for the fraction `alpha` of smallest residuals, and linear beyond."""

    kernel = derivatives.huber
    parameters = ("alpha",)

    def __init__(self, n_outputs: int, alpha: float) -> None:
        super().__init__(n_outputs)
        self.alpha = alpha
        self.first_deltas: list[float] = []

    def scaling(self, y: Array) -> TargetScaling:
        return TargetScaling.around_median(y, gradient_power=1, loss_power=2)

    def evaluate(self, states: list[RowState], n_train: int, n_threads: int) -> tuple[float, float]:
        if not self.first_deltas:  # The best constant's, so a warm start reports the same loss.
            targets, weights = states[0].targets[:, :n_train], [x.weights[:n_train] for x in states]
            scores = self.best_constant(targets, weights, Shard.whole(n_train))[:, None]
            self.first_deltas = self._deltas([x._replace(scores=scores) for x in states], n_train)
        self.deltas = self._deltas(states, n_train)
        return super().evaluate(states, n_train, n_threads)

    def _deltas(self, states: list[RowState], n_train: int) -> list[float]:
        """Return each output's delta. Never 0, which would leave every row without a gradient."""
        return [_error_quantile(x, k, n_train, self.alpha) or 1.0 for k, x in enumerate(states)]

    def _kernel_arguments(self, k: int) -> tuple[float, float]:
        return self.deltas[k], self.first_deltas[k]

    def _delta(self, k: int) -> float:
        return self.deltas[k]
