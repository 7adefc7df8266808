"""The losses: where each starts, how it is evaluated, and how it sets a leaf."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from weald.models.links import Link
from weald.runtime.arrays import F32, F64, Array, F32x2, F64x2
from weald.runtime.threads import blocks, parallel_map
from weald.tables.examples import Examples
from weald.tables.sharding.exact_sum import ExactSum
from weald.tables.sharding.shard import Shard
from weald.training.boosting.losses import derivatives
from weald.training.boosting.losses.derivatives import Ledger
from weald.training.boosting.losses.line_search import search_leaves, weighted_quantile
from weald.training.boosting.state import Tree

_BLOCK = 2**16  # Losses are summed in blocks of this size, whatever the number of threads.


class Units(NamedTuple):
    """Output k's raw prediction is `centre[k] + scale[k] * score`.

    Training in these units makes a fit independent of the target's, and lets float32 hold it.
    """

    centre: F64
    scale: F64
    gradient: F64  # The user's gradient per internal one.
    loss: float  # The same for the loss.


class Loss(ABC):
    """One run's loss. It may keep state from round to round."""

    link = Link.IDENTITY
    bounded = False  # Whether no row's gradient can dwarf the others'.
    max_step = math.inf  # A Newton step overshoots where the Hessian changes fast.
    has_hessian = True
    row_hessian = 1.0  # Of a typical row, before the first tree.
    robust = False  # Whether outliers that it never fits can make up most of the loss.
    negligible = 0.0  # A fall in the mean loss that is not worth further rounds.
    levels: F64 | None = None  # Of the quantiles, if the outputs are several of each target.

    def __init__(self, n_outputs: int) -> None:
        self.n_outputs = n_outputs

    def check(self, examples: Examples) -> None:  # noqa: B027
        """Refuse targets for which the loss is not defined."""

    def attend(self, parts: list[Array]) -> None:  # noqa: B027
        """Take note of the training rows' y and any validation rows', as `Target` read them."""

    def units(self, y: Array) -> Units:
        """Choose them from a sample of the training rows' y."""
        ones = np.ones(self.n_outputs)
        return Units(0 * ones, ones, ones, 1.0)

    def targets(self, y: Array, units: Units) -> F32x2:
        """Return y, as `Target` reads it, in the layout of a `Ledger`."""
        return np.ascontiguousarray(((y - units.centre) / units.scale).T, np.float32)

    def level_targets(self, targets: F32x2) -> Array:
        """Return, for each output, the numbers whose mean describes a category's level."""
        return targets

    @abstractmethod
    def best_constant(self, targets: F32x2, weights: F32, shard: Shard) -> F64: ...

    def evaluate(self, ledger: Ledger, n_train: int, n_threads: int) -> tuple[float, float]:
        """Update the gradients, and return the total loss of the training and validation rows."""
        parts = blocks(n_train, _BLOCK)
        n_training_parts, n_rows = len(parts), len(ledger.weights)
        parts += [slice(i, min(i + _BLOCK, n_rows)) for i in range(n_train, n_rows, _BLOCK)]
        sums = parallel_map(
            lambda rows: self._evaluate(ledger, rows), parts, min(n_threads, n_training_parts)
        )
        return sum(sums[:n_training_parts]), sum(sums[n_training_parts:])

    def _evaluate(self, ledger: Ledger, rows: slice) -> float:
        total = 0.0
        for k in range(self.n_outputs):
            formula, a, b = self._formula(k)
            total += formula(ledger, k, rows.start, rows.stop, a, b)
        return total / self.n_outputs

    def _formula(self, k: int) -> tuple[derivatives.Evaluation, float, float]:
        return derivatives.squared, 0.0, 0.0

    def search_line(self, tree: Tree, n_nodes: int, ledger: Ledger, k: int, l2: float) -> None:  # noqa: B027
        """Improve on the Newton steps that the leaves hold, if the loss knows how."""

    def slope_factor(self, ledger: Ledger, k: int, n_train: int) -> float:
        """What turns a least-squares fit to the gradients into a step for the scores."""
        return 1.0


def _standard_units(y: F64x2, gradient_power: int, loss_power: int) -> Units:
    centre = np.median(y, axis=0)
    scale = np.abs(y - centre).mean(axis=0)
    scale[scale == 0] = 1.0
    return Units(centre, scale, scale**gradient_power, float(np.mean(scale**loss_power)))


def _means(targets: Array, weights: F32, shard: Shard) -> F64:
    sums = [ExactSum(row * weights, shard).total() for row in targets]
    return np.asarray(np.divide(sums, ExactSum(weights, shard).total()))


class SquaredError(Loss):
    def units(self, y: Array) -> Units:
        return _standard_units(y, 1, 2)

    def best_constant(self, targets: F32x2, weights: F32, shard: Shard) -> F64:
        return _means(targets, weights, shard)


class _Robust(Loss):
    """A loss whose leaves are set from a quantile of their residuals."""

    has_hessian = False
    robust = True

    def best_constant(self, targets: F32x2, weights: F32, shard: Shard) -> F64:
        return np.array(
            [weighted_quantile(x, weights, self._level(k)) for k, x in enumerate(targets)]
        )

    def level_targets(self, targets: F32x2) -> Array:
        low, high = np.quantile(targets, [0.02, 0.98], axis=1, keepdims=True)
        return np.asarray(targets.clip(low, high))

    def search_line(self, tree: Tree, n_nodes: int, ledger: Ledger, k: int, l2: float) -> None:
        scratch = np.empty((2, len(tree.order)))
        data = ledger.targets[k], ledger.scores[k], ledger.gradients[k]
        search_leaves(tree, n_nodes, *data, self._level(k), self._delta(k), scratch[0], scratch[1])

    def _level(self, k: int) -> float:
        return 0.5

    def _delta(self, k: int) -> float:
        return 0.0

    @staticmethod
    def _error_quantile(ledger: Ledger, k: int, n_train: int, level: float) -> float:
        errors = np.abs(ledger.targets[k, :n_train] - ledger.scores[k, :n_train])
        return weighted_quantile(errors, ledger.weights[:n_train], level)


class Quantile(_Robust):
    """The pinball loss times `factor`. Twice that of the median is the absolute error."""

    bounded = True

    def __init__(self, n_outputs: int, level: float, factor: float = 1.0) -> None:
        super().__init__(n_outputs)
        self.level, self.factor = level, factor

    def units(self, y: Array) -> Units:
        return _standard_units(y, 0, 1)

    def _formula(self, k: int) -> tuple[derivatives.Evaluation, float, float]:
        level = self._level(k)
        return derivatives.pinball, self.factor * level, self.factor * (1 - level)

    def _level(self, k: int) -> float:
        return self.level

    def slope_factor(self, ledger: Ledger, k: int, n_train: int) -> float:
        """One over the expected Hessian: the density of residuals at zero, roughly."""
        return 2 * self._error_quantile(ledger, k, n_train, 0.5) / self.factor


class Quantiles(Quantile):
    """The pinball loss of every target at the first level, then at the second, and so on."""

    levels: F64

    def __init__(self, n_targets: int, levels: F64) -> None:
        super().__init__(n_targets * len(levels), 0.5)
        self.n_targets, self.levels = n_targets, levels

    def units(self, y: Array) -> Units:
        return super().units(np.tile(y, len(self.levels)))

    def targets(self, y: Array, units: Units) -> F32x2:
        return super().targets(np.tile(y, len(self.levels)), units)

    def level_targets(self, targets: F32x2) -> Array:
        return super().level_targets(targets[: self.n_targets])

    def _level(self, k: int) -> float:
        return float(self.levels[k // self.n_targets])


class Huber(_Robust):
    """Squared for the share `alpha` of rows with the smallest errors, and linear beyond."""

    def __init__(self, n_outputs: int, alpha: float) -> None:
        super().__init__(n_outputs)
        self.alpha = alpha
        self.deltas: list[float] = []
        self.first_deltas: list[float] = []

    def units(self, y: Array) -> Units:
        return _standard_units(y, 1, 2)

    def evaluate(self, ledger: Ledger, n_train: int, n_threads: int) -> tuple[float, float]:
        if not self.first_deltas:  # The constant's, so that a warm start reports the same loss.
            targets, weights = ledger.targets[:, :n_train], ledger.weights[:n_train]
            constant = self.best_constant(targets, weights, Shard.whole(n_train))
            self.first_deltas = self._deltas(ledger._replace(scores=constant[:, None]), n_train)
        self.deltas = self._deltas(ledger, n_train)
        return super().evaluate(ledger, n_train, n_threads)

    def _deltas(self, ledger: Ledger, n_train: int) -> list[float]:
        """Where nearly all errors are zero, a zero delta would leave the rest no gradient."""
        outputs = range(self.n_outputs)
        return [self._error_quantile(ledger, k, n_train, self.alpha) or 1.0 for k in outputs]

    def _formula(self, k: int) -> tuple[derivatives.Evaluation, float, float]:
        return derivatives.huber, self.deltas[k], self.first_deltas[k]

    def _delta(self, k: int) -> float:
        return self.deltas[k]


class Tweedie(Loss):
    """Deviance under a log link. Power 1 is Poisson's and power 2 the gamma distribution's."""

    link = Link.LOG
    max_step = 3.0

    def __init__(self, n_outputs: int, power: float) -> None:
        super().__init__(n_outputs)
        self.power = float(power)

    def units(self, y: Array) -> Units:
        mean, ones = np.abs(y).mean(axis=0), np.ones(self.n_outputs)
        mean = np.where(mean == 0, 1.0, mean)
        return Units(np.log(mean), ones, ones, float(np.mean(mean ** (2 - self.power))))

    def check(self, examples: Examples) -> None:
        least = examples.y.min(axis=1)
        if self.power == 2:
            examples.refuse_rows(least <= 0, "y is not positive", "The gamma loss needs y > 0.")
        examples.refuse_rows(least < 0, "y is negative", "This loss needs y >= 0.")

    def targets(self, y: Array, units: Units) -> F32x2:
        return np.ascontiguousarray((y / np.exp(units.centre)).T, np.float32)

    def best_constant(self, targets: F32x2, weights: F32, shard: Shard) -> F64:
        return np.log(np.maximum(_means(targets, weights, shard), 1e-15))

    def _formula(self, k: int) -> tuple[derivatives.Evaluation, float, float]:
        return derivatives.tweedie, self.power, 0.0

    def search_line(self, tree: Tree, n_nodes: int, ledger: Ledger, k: int, l2: float) -> None:
        """The best step is the log of the observed over the expected sum, which G and H give."""
        nodes = tree.nodes[:n_nodes]
        h = nodes["curvature"] + l2
        g = -nodes["value"] * h
        observed, expected = h - (2 - self.power) * g, h + (self.power - 1) * g
        nodes["value"] = np.log(np.maximum(observed, 1e-30) / np.maximum(expected, 1e-30))


class LogLoss(Loss):
    """One logistic output for two classes, and otherwise a softmax output per class."""

    bounded = True
    max_step = 20.0
    negligible = 1e-4

    def __init__(self, n_classes: int) -> None:
        super().__init__(1 if n_classes == 2 else n_classes)
        self.link = Link.LOGISTIC if n_classes == 2 else Link.SOFTMAX
        self.row_hessian = max(n_classes - 1, 1) / n_classes**2

    def targets(self, y: Array, units: Units) -> F32x2:
        return y.astype(np.float32)[None]

    def level_targets(self, targets: F32x2) -> Array:
        if self.link is Link.LOGISTIC:
            return targets
        indicators: Array = targets == np.arange(self.n_outputs)[:, None]
        return indicators

    def best_constant(self, targets: F32x2, weights: F32, shard: Shard) -> F64:
        """No class starts below a hundredth of a row, where Hessians are too small to split."""
        least = 0.01 / shard.n_rows
        shares = np.clip(_means(self.level_targets(targets), weights, shard), least, 1 - least)
        return np.asarray(np.log(shares / (1 - shares) if self.link is Link.LOGISTIC else shares))

    def _formula(self, k: int) -> tuple[derivatives.Evaluation, float, float]:
        return derivatives.logistic, 0.0, 0.0

    def _evaluate(self, ledger: Ledger, rows: slice) -> float:
        if self.link is Link.LOGISTIC:
            return super()._evaluate(ledger, rows)
        scratch = np.empty((2, rows.stop - rows.start))
        return derivatives.softmax(ledger, rows.start, rows.stop, scratch)
