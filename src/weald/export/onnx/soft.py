"""The ONNX graph of soft trees, which mirrors `Embedding` and `SoftPredictor`."""

from typing import Any

import numpy as np
from scipy.special import softmax

from weald.export.onnx.graph import Tensor, concatenate
from weald.export.onnx.tracing import trace
from weald.models.model import Model
from weald.models.soft.ensemble import SoftEnsemble
from weald.models.soft.member import SoftTrees
from weald.models.soft.predictor import Routing
from weald.models.spread import Spread
from weald.runtime.arrays import Array
from weald.tables.features.embedding import IS_MISSING, NUMBER, Embedding


def sums(model: Model[SoftTrees], features: Tensor) -> Tensor:
    return _Routes(model.member.soft, features).mean()


def spread(model: Model[SoftTrees], features: Tensor) -> Spread:
    routes, d = _Routes(model.member.soft, features), model.target.n_outputs
    return Spread.of(trace(routes.mean(), d), trace(routes.deviation().expand(2), d, 1))


def values_per_row(soft: SoftEnsemble) -> int:
    return soft.n_leaves * (soft.leaves.shape[2] if soft.is_affine else 1) + len(soft.embedding)


def traced_routing(soft: SoftEnsemble, features: Any) -> Routing:
    """Like `SoftPredictor.route` for traced features, with no gates and leaves in another order."""
    routes, (k, d) = _Routes(soft, features.tensor), (soft.n_leaves, soft.leaves.shape[2])
    outputs = routes.outputs.reshape(k, d).op("Transpose", perm=[0, 2, 1])
    weights = routes.weights.reshape(k) / float(len(soft))
    return Routing(np.empty((1, 0, 0)), trace(weights, k), trace(outputs, d, k))


def leaf_variances(soft: SoftEnsemble) -> Array:
    """Return the variances of the leaves in the order of `traced_routing`, (d, k)."""
    order = np.zeros(1, np.int64)
    for _ in soft.steepness.T:
        order = np.r_[2 * order, 2 * order + 1]
    return np.concatenate(soft.covariances[:, order].swapaxes(0, 1)).diagonal(0, 1, 2).T


class _Routes:
    """The path probabilities and leaf outputs of N rows in T trees of L leaves.

    Each depth lists all left children and then all right ones, so that going down a level is two
    products side by side. The parameters are put in that order beforehand.

    Attributes:
        weights: each leaf's path probability, (N, 1, L T).
        outputs: each leaf's standardised means or its probabilities, ([N,] L T, d).
    """

    def __init__(self, soft: SoftEnsemble, features: Tensor) -> None:
        self.soft, self._order = soft, np.zeros(1, np.int64)
        inputs, weights = embed(soft.embedding, features), None
        for depth in range(soft.steepness.shape[1]):
            logits = inputs @ self._arranged(soft.logits[:, 2**depth - 1 :]).T
            sides = [logits.op("Neg").sigmoid(), logits.sigmoid()]
            weights = concatenate([x if weights is None else x * weights for x in sides], 1)
            self._order = np.r_[2 * self._order, 2 * self._order + 1]
        assert weights is not None
        self.weights, self.outputs = weights.expand(1), self._outputs(inputs)

    def mean(self) -> Tensor:
        """Return the means or the probabilities, (N, d)."""
        soft, mean = self.soft, self._mean(self.outputs)
        return mean.normalised() if soft.classifies else (mean * soft.scale).shifted(soft.centre)

    def deviation(self) -> Tensor:
        """Return a regressor's standard deviations, (N, d)."""
        offsets = self.outputs - self._mean(self.outputs).expand(1)
        within = leaf_variances(self.soft).T
        return self._mean(offsets * offsets + within).op("Sqrt") * self.soft.scale

    def _mean(self, by_leaf: Tensor) -> Tensor:
        return (self.weights @ by_leaf).reshape(self.soft.leaves.shape[2]) / float(len(self.soft))

    def _outputs(self, inputs: Tensor) -> Tensor:
        soft, leaves = self.soft, self._arranged(self.soft.leaves)
        if not soft.is_affine:
            values = softmax(leaves[..., 0], axis=1) if soft.classifies else leaves[..., 0]
            return inputs.graph.constant(values)
        outputs = (inputs @ np.concatenate(leaves).T).reshape(*leaves.shape[:2])
        return outputs.op("Softmax") if soft.classifies else outputs

    def _arranged(self, by_tree: Array) -> Array:
        """Merge the first two axes, of trees and of the current depth's nodes."""
        return np.concatenate(by_tree[:, self._order].swapaxes(0, 1))


def embed(embedding: Embedding, features: Tensor) -> Tensor:
    """Return 1 and then the inputs, (N, 1 + n_inputs)."""
    level, x = embedding.level, features.columns(embedding.feature)
    values, is_unknown = x / embedding.unit, x.op("IsNaN")
    if (level != NUMBER).any():
        is_gap, is_level = level == IS_MISSING, level >= 0
        flags = is_unknown.op("And", is_gap).op(
            "Or", x.op("Equal", np.where(is_level, level, np.nan))
        )
        values = x.graph.op("Where", level == NUMBER, values, flags.cast(float))
        unseen = np.where(is_level, embedding.n_levels[embedding.feature], np.nan)
        is_unknown = is_unknown.op("And", ~is_gap).op("Or", x.op("Equal", unseen))
    values = (values.clip(embedding.low, embedding.high) - embedding.centre) / embedding.scale
    return is_unknown.where(0.0, values).op("Pad", [0, 1, 0, 0], 1.0)
