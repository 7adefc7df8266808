"""The classifier's log loss: logistic for two classes, and softmax for more."""

import numpy as np

from weald.models.output import Link
from weald.runtime.arrays import F32, F64, Array, F32x2
from weald.tables.sharding.shard import Shard
from weald.training.boosting.losses import derivatives
from weald.training.boosting.losses.base import Loss, TargetScaling, weighted_means
from weald.training.boosting.records import RowState


class LogLoss(Loss):
    """Cross-entropy, with one logistic output for two classes, else a softmax output per class."""

    kernel = derivatives.logistic
    metric = "log_loss"
    tolerance = 1e-4
    bounded_gradient = True
    max_step = 20.0

    def __init__(self, n_classes: int) -> None:
        super().__init__(1 if n_classes == 2 else n_classes)
        self.link = Link.LOGISTIC if n_classes == 2 else Link.SOFTMAX
        self.row_hessian = max(n_classes - 1, 1) / n_classes**2

    def scale_targets(self, y: Array, scaling: TargetScaling) -> F32x2:
        return y.astype(np.float32)[None]

    def encoding_targets(self, targets: F32x2) -> Array:
        is_binary = self.link is Link.LOGISTIC
        return targets if is_binary else np.equal(targets, np.arange(self.n_outputs)[:, None])

    def best_constant(self, targets: F32x2, weights: F32, shard: Shard) -> F64:
        """Return the log-odds or the logs of the class frequencies.

        No class starts below a hundredth of a row, where Hessians are too small to split.
        """
        least = 0.01 / shard.n_rows
        p = weighted_means(self.encoding_targets(targets), weights, shard).clip(least, 1 - least)
        return np.asarray(np.log(p / (1 - p) if self.link is Link.LOGISTIC else p))

    def _evaluate_block(self, state: RowState, rows: slice) -> float:
        if self.link is Link.LOGISTIC:
            return super()._evaluate_block(state, rows)
        scratch = np.empty((2, rows.stop - rows.start))
        return derivatives.softmax(state, rows.start, rows.stop, scratch)
