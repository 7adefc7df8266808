"""`Censored`: the loss of targets that may be only bounds. Tobit, or accelerated failure time."""

from typing import Self

import numpy as np
import scipy

from weald.models.output import Link
from weald.runtime.arrays import F32, F64, Array, F32x2, F64x2
from weald.runtime.threads import blocks, parallel_map
from weald.tables.examples import Examples
from weald.tables.sharding.exact_sum import ExactSum
from weald.tables.sharding.shard import Shard
from weald.tables.targets.censoring import log_ends
from weald.tables.targets.target import Target
from weald.training.boosting.losses.base import Loss, Targets, TargetScaling
from weald.training.boosting.losses.intervals import ERROR_DISTRIBUTIONS, interval_loss
from weald.training.boosting.records import GRADIENT, Gradients, RowState

_BLOCK = 2**13
_LOG_SCALES = -12.0, 4.0  # The range of the errors' scale, for standardised targets.
_MAX_SCALE_STEP, _SETTLED, _MAX_FIRST_STEPS = 0.5, 0.01, 30


class Censored(Loss):
    """The negative log likelihood of intervals, of the targets or under a log link of their logs.

    The scale of each output's errors takes a Newton step every round. Validation rows have a scale
    of their own, since the training rows' is too small for them once the trees fit those closely.
    """

    takes_censored = True
    tolerance = 1e-4

    @classmethod
    def for_target(cls, target: Target, **parameters: float) -> Self:
        loss = cls(target.n_outputs)
        if target.on_log_scale:
            loss.link, loss.aims_at_mean = Link.LOG, False
        return loss

    def check_targets(self, examples: Examples) -> None:
        if self.link is Link.LOG:
            examples.refuse_negative()

    def read_targets(self, examples: Examples) -> Array:
        """Return each interval's middle or its one finite end, on the scale of the link."""
        low, high = (np.where(np.isinf(x), np.nan, x) for x in self._ends(examples))
        return np.fmin(low, high) / 2 + np.fmax(low, high) / 2

    def scaling(self, y: Array) -> TargetScaling:
        return TargetScaling.around_median(y, gradient_power=1, loss_power=0)

    def bind_targets(self, targets: Targets) -> None:
        self.shards, scaling = [part.shard for part in targets.parts], targets.scaling
        ends = np.concatenate([self._ends(part) for part in targets.parts], axis=1)
        if targets.offsets is not None:
            ends -= targets.offsets[:, None]
        self.ends = np.ascontiguousarray(((ends - scaling.centre) / scaling.scale).T)
        self.log_scales = np.zeros((len(self.shards), self.n_outputs))
        self.has_settled = False

    def encoding_targets(self, targets: F32x2) -> Array:
        """Return each value's expectation within its interval, under the best normal for all."""
        n_train, expected = targets.shape[1], targets.copy()
        for k, known in enumerate(~np.isnan(targets)):
            weights, gradients = known.astype(np.float32), np.empty(n_train, GRADIENT)
            mean, log_scale = self._fit_constant(k, weights, self.shards[0])
            ends, scores = self.ends[k, :n_train], np.full(n_train, mean)
            self._evaluate_rows(ends, scores, weights, gradients, log_scale)
            expected[k, known] = mean - gradients["g"][known]
        return expected

    def best_constant(self, targets: F32x2, weights: list[F32], shard: Shard) -> F64:
        found = np.array([self._fit_constant(k, x, shard) for k, x in enumerate(weights)])
        self.log_scales[:] = found[:, 1]
        return found[:, 0]

    def magnitude(self, loss: float, gain: float) -> float:
        """A log likelihood has no natural zero. It moves by half the squared error's ratio."""
        return 0.5

    def evaluate(self, states: list[RowState], n_train: int, n_threads: int) -> tuple[float, float]:
        totals = np.zeros(2)
        for part, rows in enumerate([slice(n_train), slice(n_train, None)][: len(self.shards)]):
            for k, state in enumerate(states):
                ends, scores = self.ends[k, rows], state.scores[k, rows]
                weights, gradients = state.weights[rows], state.gradients[k, rows]
                for _ in range(1 if self.has_settled else _MAX_FIRST_STEPS):
                    loss, by_scale = self._evaluate_rows(
                        ends, scores, weights, gradients, self.log_scales[part, k], n_threads
                    )
                    if abs(self._step_scale(part, k, by_scale)) < _SETTLED:
                        break
                totals[part] += loss / self.n_outputs
        self.has_settled = True
        return totals[0], totals[1]

    def _ends(self, examples: Examples) -> Array:
        """Return the low and high ends on the scale of the link, (2, n_rows, d). Collective."""
        ends = np.array(examples.intervals)
        return log_ends(ends, examples.shard.comm) if self.link is Link.LOG else ends

    def _evaluate_rows(
        self,
        ends: F64x2,
        scores: F64,
        weights: F32,
        gradients: Gradients,
        log_scale: float,
        n_threads: int = 1,
    ) -> tuple[float, F64x2]:
        """Fill in the gradients. Return the total loss, and the rows' derivatives by the scale."""
        by_scale = np.empty((len(scores), 2))
        options = float(np.exp(log_scale)), ERROR_DISTRIBUTIONS.index(self.error_distribution)

        def evaluate(rows: slice) -> float:
            return interval_loss(
                ends[rows], scores[rows], weights[rows], gradients[rows], by_scale[rows], *options
            )

        return sum(parallel_map(evaluate, blocks(len(scores), _BLOCK), n_threads)), by_scale

    def _step_scale(self, part: int, k: int, by_scale: F64x2) -> float:
        """Take a Newton step in the log of one scale, and return it. Collective."""
        slope, curvature = (ExactSum(x, self.shards[part], 1).total() for x in by_scale.T)
        step = -slope / (max(curvature, abs(slope) / _MAX_SCALE_STEP) or 1.0)
        low, high = _LOG_SCALES
        self.log_scales[part, k] = min(max(self.log_scales[part, k] + step, low), high)
        return step

    def _fit_constant(self, k: int, weights: F32, shard: Shard) -> F64:
        """Return the score and the log scale that fit a sample of the training rows. Collective."""
        ends, weights = (
            shard.gather(shard.sample_positions, x.__getitem__) for x in (self.ends[k], weights)
        )
        gradients, total = np.empty(len(weights), GRADIENT), weights.sum(dtype=float) or 1.0

        def loss(numbers: F64) -> tuple[float, F64]:
            scores, log_scale = np.full(len(weights), numbers[0]), numbers[1]
            value, by_scale = self._evaluate_rows(ends, scores, weights, gradients, log_scale)
            by_score = gradients["g"].sum(dtype=float) / np.exp(2 * log_scale)
            return value / total, np.array([by_score, by_scale[:, 0].sum()]) / total

        bounds = [(-50, 50), _LOG_SCALES]
        return np.asarray(scipy.optimize.minimize(loss, [0.0, 0.5], jac=True, bounds=bounds).x)
