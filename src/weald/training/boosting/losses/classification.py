"""The classifier's log loss: logistic for two classes, and softmax for more."""

import numpy as np
from scipy.special import expit

from weald.models.output import Link
from weald.runtime.arrays import F32, F64, Array, F32x2
from weald.tables.sharding.shard import Shard
from weald.training.boosting.losses import derivatives
from weald.training.boosting.losses.base import Loss, Targets, TargetScaling, weighted_means
from weald.training.boosting.records import RowState

_MAX_NEWTON_STEPS = 50


class LogLoss(Loss):
    """Cross-entropy, with one logistic output for two classes, else a softmax output per class."""

    kernel = derivatives.logistic
    metric = "log_loss"
    tolerance = 1e-4
    bounded_gradient = True
    max_step = 20.0
    offsets: F64 | None = None

    def __init__(self, n_classes: int) -> None:
        super().__init__(1 if n_classes == 2 else n_classes)
        self.link = Link.LOGISTIC if n_classes == 2 else Link.SOFTMAX
        self.row_hessian = max(n_classes - 1, 1) / n_classes**2

    def bind_targets(self, targets: Targets) -> None:
        self.offsets = targets.offsets

    def scale_targets(self, y: Array, scaling: TargetScaling) -> F32x2:
        return y.astype(np.float32)[None]

    def encoding_targets(self, targets: F32x2) -> Array:
        if self.link is Link.SOFTMAX:
            return np.equal(targets, np.arange(self.n_outputs)[:, None])
        if self.offsets is None:
            return targets
        return np.asarray(targets - expit(self.offsets[: targets.shape[1]]))

    def best_constant(self, targets: F32x2, weights: list[F32], shard: Shard) -> F64:
        """Return the log-odds or the logs of the class frequencies.

        No class starts below a hundredth of a row, where Hessians are too small to split.
        """
        least, is_binary = 0.01 / shard.n_rows, self.link is Link.LOGISTIC
        indicators = targets if is_binary else self.encoding_targets(targets)
        p = weighted_means(indicators, weights, shard).clip(least, 1 - least)
        constant: F64 = np.log(p / (1 - p) if is_binary else p)
        if self.offsets is None:
            return constant
        offsets = self.offsets[None, : targets.shape[1]]
        constant -= weighted_means(offsets, weights, shard)
        for _ in range(_MAX_NEWTON_STEPS):
            fitted = expit(constant + offsets)
            mean, h = weighted_means(np.r_[fitted, fitted * (1 - fitted)], 2 * weights, shard)
            constant += (step := np.clip((p - mean) / max(h, 1e-300), -1, 1))
            if abs(step[0]) < 1e-9:
                break
        return constant

    def evaluate(self, states: list[RowState], n_train: int, n_threads: int) -> tuple[float, float]:
        if self.offsets is not None:
            states = [states[0]._replace(scores=states[0].scores + self.offsets)]
        return super().evaluate(states, n_train, n_threads)

    def _evaluate_block(self, states: list[RowState], rows: slice) -> float:
        if self.link is Link.LOGISTIC:
            return super()._evaluate_block(states, rows)
        scratch = np.empty((2, rows.stop - rows.start))
        return derivatives.softmax(states[0], rows.start, rows.stop, scratch)
