"""`CustomLoss`: a loss that the user gives as a function of the targets and raw predictions."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import scipy

from weald.models.output import Link
from weald.runtime.arrays import F32, F64, Array, F32x2, F64x2
from weald.runtime.state import require
from weald.tables.sharding.shard import Shard
from weald.training.boosting.losses.base import Loss, Targets, TargetScaling
from weald.training.boosting.records import RowState

LossFunction: TypeAlias = Callable[[Array, Array], tuple[Any, Any]]


class CustomLoss(Loss):
    """Calls `function(y, raw) -> (gradient, hessian)`, on training and validation rows apart.

    `built_in` is the default loss for the same targets, and supplies the link and the layout.
    The function gives no value of the loss, so the loss's change is found as the integral of the
    gradient along each row's path of scores, by the trapezoid rule. A gap is NaN in the function's
    y, and what it returns there is not used.
    """

    why_not_distributed = "a loss function of your own would see only some of the rows"

    def __init__(self, function: LossFunction, built_in: Loss) -> None:
        super().__init__(built_in.n_outputs)
        self.function, self.built_in, self.link = function, built_in, built_in.link
        self.row_hessian = built_in.row_hessian
        self.previous: tuple[F64x2, F64x2] | None = None
        self.totals = np.zeros(2)

    def bind_targets(self, targets: Targets) -> None:
        self.built_in.bind_targets(targets)
        ys = [part.y for part in targets.parts]
        self.parts = [
            y.astype(int) if y.ndim == 1 else y[:, 0] if self.n_outputs == 1 else y for y in ys
        ]
        self.offsets = np.zeros(sum(map(len, ys))) if targets.offsets is None else targets.offsets

    def scale_targets(self, y: Array, scaling: TargetScaling) -> F32x2:
        """Return y as the built-in loss scales it, for float32. Only target encoding reads it."""
        return self.built_in.scale_targets(y, self.built_in.scaling(y))

    def encoding_targets(self, targets: F32x2) -> Array:
        return self.built_in.encoding_targets(targets)

    def best_constant(self, targets: F32x2, weights: list[F32], shard: Shard) -> F64:
        """Return the root of each output's total gradient, searching outward from zero."""
        constant, offsets = np.zeros(self.n_outputs), self.offsets[: len(self.parts[0])]
        limit = max(32, 2 * (np.nanmax(np.abs(self.parts[0])) + np.abs(offsets).max()))
        if self.link is Link.SOFTMAX:  # Each class's root depends on where the others stand.
            constant = self.built_in.best_constant(targets, weights, shard)

        def total_g(value: float, k: int) -> float:
            scores = np.repeat(constant[:, None], len(offsets), axis=1)
            scores[k] = value
            return float((self._call(self.parts[0], scores + offsets)[0][k] * weights[k]).sum())

        for k in range(self.n_outputs):
            near, sign = 0.0, np.sign(total_g(0.0, k))
            for far in -sign * 2.0 ** np.arange(64 if sign else 0):
                if total_g(far, k) * sign < 0:
                    constant[k] = scipy.optimize.brentq(total_g, near, far, args=(k,), disp=False)
                    break
                near = far
                if abs(far) > limit:
                    break
        return constant

    def evaluate(self, states: list[RowState], n_train: int, n_threads: int) -> tuple[float, float]:
        state = states[0]
        scores = state.scores + self.offsets
        pairs = map(self._call, self.parts, np.split(scores, [n_train], axis=1))
        g, h = np.concatenate(list(pairs), axis=2) * [x.weights for x in states]
        state.gradients["g"], state.gradients["h"] = g, np.maximum(h, 0)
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
        pair[:, np.isnan(y)] = 0
        if not np.isfinite(pair).all():
            raise ValueError("loss returned NaN or infinity; gradient and hessian must be finite.")
        return pair.reshape(2, len(y), self.n_outputs).transpose(0, 2, 1)
