"""Regression losses that estimate the mean: squared error, and Poisson, gamma and Tweedie."""

import math

import numpy as np

from weald.models.output import Link
from weald.runtime.arrays import F32, F64, Array, F32x2
from weald.tables.examples import Examples
from weald.tables.sharding.shard import Shard
from weald.training.boosting.losses import derivatives
from weald.training.boosting.losses.base import Loss, Targets, TargetScaling, weighted_means
from weald.training.boosting.records import RowState, Tree


class SquaredError(Loss):
    """Least squares."""

    kernel = derivatives.squared

    def scaling(self, y: Array) -> TargetScaling:
        return TargetScaling.around_median(y, gradient_power=1, loss_power=2)

    def best_constant(self, targets: F32x2, weights: list[F32], shard: Shard) -> F64:
        return weighted_means(targets, weights, shard)


class Deviance(Loss):
    """The Tweedie deviance of some `power` from 1 to 2, under a log link."""

    power: float
    kernel = derivatives.tweedie
    link = Link.LOG
    positive_only = True
    max_step = 3.0

    def check_targets(self, examples: Examples) -> None:
        super().check_targets(examples)
        least = np.fmin.reduce(examples.y, axis=1)
        if self.power == 2:
            examples.refuse_rows(least <= 0, "y is not positive", "The gamma loss needs y > 0.")
        examples.refuse_rows(least < 0, "y is negative", "This loss needs y >= 0.")

    def scaling(self, y: Array) -> TargetScaling:
        total, ones = np.nansum(np.abs(y), axis=0), np.ones(self.n_outputs)
        mean = total / np.maximum(np.count_nonzero(~np.isnan(y), axis=0), 1)
        mean = np.where(mean == 0, 1.0, mean)
        return TargetScaling(np.log(mean), ones, ones, float(np.mean(mean ** (2 - self.power))))

    def scale_targets(self, y: Array, scaling: TargetScaling) -> F32x2:
        return np.ascontiguousarray((y / np.exp(scaling.centre)).T, np.float32)

    def best_constant(self, targets: F32x2, weights: list[F32], shard: Shard) -> F64:
        return np.log(np.maximum(weighted_means(targets, weights, shard), 1e-15))

    def bind_targets(self, targets: Targets) -> None:
        self.has_offset = targets.offsets is not None

    def magnitude(self, loss: float, gain: float) -> float:
        """The deviance of rare events is nearly all noise, which cancels between two models."""
        return min(loss, math.sqrt(max(loss * gain, 0))) if self.has_offset else loss

    def _kernel_arguments(self, k: int) -> tuple[float, float]:
        return self.power, 0.0

    def update_leaves(self, tree: Tree, n_nodes: int, state: RowState, k: int, l2: float) -> None:
        """Set each leaf to log(observed sum / expected sum). Its G and H give both sums."""
        nodes = tree.nodes[:n_nodes]
        h = nodes["hessian"] + l2
        g = -nodes["value"] * h
        observed, expected = h - (2 - self.power) * g, h + (self.power - 1) * g
        nodes["value"] = np.log(np.maximum(observed, 1e-30) / np.maximum(expected, 1e-30))


class Poisson(Deviance):
    """The Poisson deviance, for counts."""

    power = 1.0


class Gamma(Deviance):
    """The gamma deviance, for positive amounts."""

    power = 2.0


class Tweedie(Deviance):
    """The Tweedie deviance, for amounts that are often exactly zero."""

    parameters = ("power",)

    def __init__(self, n_outputs: int, power: float = 1.5) -> None:
        super().__init__(n_outputs)
        self.power = power
