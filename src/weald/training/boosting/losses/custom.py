"""A loss that the user gives as a function of the targets and the raw predictions."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import scipy

from weald.models.links import Link
from weald.runtime.arrays import F32, F64, Array, F32x2, F64x2
from weald.runtime.state import require
from weald.tables.sharding.shard import Shard
from weald.training.boosting.losses.base import Loss, Units
from weald.training.boosting.losses.derivatives import Ledger

LossFunction: TypeAlias = Callable[[Array, Array], tuple[Any, Any]]


class CustomLoss(Loss):
    """Calls `function(y, raw) -> (gradient, hessian)`, on training and validation rows apart.

    `standard` is the built-in loss for the same targets, which lends its link and its layout.
    The function gives no value of the loss, so its change is the integral of the gradient along
    each row's path, by the trapezoid rule.
    """

    def __init__(self, function: LossFunction, standard: Loss) -> None:
        super().__init__(standard.n_outputs)
        self.function, self.standard, self.link = function, standard, standard.link
        self.row_hessian = standard.row_hessian
        self.parts: list[Array] = []
        self.previous: tuple[F64x2, F64x2] | None = None
        self.totals = np.zeros(2)

    def attend(self, parts: list[Array]) -> None:
        self.parts = [
            y.astype(int) if y.ndim == 1 else y[:, 0] if self.n_outputs == 1 else y for y in parts
        ]

    def targets(self, y: Array, units: Units) -> F32x2:
        """Only the levels' statistics read these, so they take units in which float32 will do."""
        return self.standard.targets(y, self.standard.units(y))

    def level_targets(self, targets: F32x2) -> Array:
        return self.standard.level_targets(targets)

    def best_constant(self, targets: F32x2, weights: F32, shard: Shard) -> F64:
        """For each output, look outward from zero for the root of the total gradient."""
        constant, reach = np.zeros(self.n_outputs), max(32, 2 * np.abs(self.parts[0]).max())
        if self.link is Link.SOFTMAX:  # Each class's root depends on where the others stand.
            constant = self.standard.best_constant(targets, weights, shard)

        def slope(value: float, k: int) -> float:
            scores = np.repeat(constant[:, None], len(weights), axis=1)
            scores[k] = value
            return float((self._call(self.parts[0], scores)[0][k] * weights).sum())

        for k in range(self.n_outputs):
            near, sign = 0.0, np.sign(slope(0.0, k))
            for far in -sign * 2.0 ** np.arange(64 if sign else 0):
                if slope(far, k) * sign < 0:
                    constant[k] = scipy.optimize.brentq(slope, near, far, args=(k,), disp=False)
                    break
                near = far
                if abs(far) > reach:
                    break
        return constant

    def evaluate(self, ledger: Ledger, n_train: int, n_threads: int) -> tuple[float, float]:
        scores = ledger.scores.copy()
        pairs = map(self._call, self.parts, np.split(scores, [n_train], axis=1))
        g, h = np.concatenate(list(pairs), axis=2) * ledger.weights
        ledger.gradients["g"], ledger.gradients["h"] = g, np.maximum(h, 0)
        if self.previous is None:
            require(
                (h > 0).any() or not g.any(),
                "loss returned no positive hessian, so no tree could split. For a loss without "
                "curvature, return 1 in its place.",
            )
        else:
            last_scores, last_g = self.previous
            change = ((g + last_g) / 2 * (scores - last_scores)).sum(axis=0)
            self.totals += change[:n_train].sum(), change[n_train:].sum()
        self.previous = scores, g
        return self.totals[0], self.totals[1]

    def _call(self, y: Array, scores: F64x2) -> Array:
        """Return g and h, (2, n_outputs, n_rows). The function gets copies, which it may alter."""
        raw = scores[0] if self.n_outputs == 1 else scores.T
        result = self.function(y.copy(), raw.copy())
        shapes = [np.shape(part) for part in result] if isinstance(result, tuple | list) else []
        if shapes not in ([raw.shape, raw.shape], [raw.shape, ()]):
            raise ValueError(
                f"loss must return (gradient, hessian), each of shape {raw.shape}, but returned "
                f"{shapes or type(result).__name__}."
            )
        pair = np.array(np.broadcast_arrays(*result), np.float64)
        if not np.isfinite(pair).all():
            raise ValueError("loss returned a gradient or a hessian that is NaN or infinite.")
        return pair.reshape(2, len(y), self.n_outputs).transpose(0, 2, 1)
