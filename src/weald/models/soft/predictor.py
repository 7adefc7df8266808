"""The predictor of soft trees: path probabilities, leaves' outputs, and their derivatives.

Every sum stays within a row, so a row's result does not depend on the block that it is in.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from weald.models.output import UNTEMPERED, Tempering
from weald.models.soft.ensemble import SoftEnsemble
from weald.runtime.arrays import F64, Array, F64x2, F64x3
from weald.runtime.compiling import kernel
from weald.runtime.elementary import precise_exp
from weald.runtime.intrinsics import skip
from weald.runtime.threads import blocks, count_threads, parallel_map
from weald.tables.features.feature_map import Features

_BLOCK_VALUES = 2**17
_SLAB = 256  # Of a matrix's columns, which then stay cached from row to row.


class Routing(NamedTuple):
    """What n rows meet in T trees of L leaves."""

    right: F64x3  # Each gate's probability, (n, T, L - 1).
    weights: F64x2  # Each leaf's path probability over T, (n, T L).
    outputs: F64x3  # Each leaf's standardised means or its probabilities, (n, d, T L).

    def mean(self) -> F64x2:
        mean: F64x2 = (self.weights[:, None] * self.outputs).sum(axis=-1)
        return mean

    def by_tree(self) -> F64x3:
        """Return each tree's own mean, (n, d, T)."""
        (n, n_trees, n_gates), d = self.right.shape, self.outputs.shape[1]
        terms = (self.weights[:, None] * self.outputs).reshape(n, d, n_trees, n_gates + 1)
        means: F64x3 = n_trees * terms.sum(axis=-1)
        return means


class SoftPredictor:
    def __init__(self, soft: SoftEnsemble) -> None:
        self.soft = soft

    def predict(self, features: Features, n_jobs: int | None) -> F64x2:
        return self.map(self.predict_block, features, n_jobs)

    def predict_block(self, block: F64x2) -> F64x2:
        """Return the means or probabilities for a matrix of features, on this thread."""
        return self._predictions(self.route(block))

    def _predictions(self, routing: Routing) -> F64x2:
        soft, mean = self.soft, routing.mean()
        if soft.classifies:
            return np.asarray(mean / mean.sum(axis=1, keepdims=True))
        return np.asarray(soft.centre + soft.scale * mean)

    def map(self, work: Callable[[F64x2], Array], features: Features, n_jobs: int | None) -> Array:
        """Join what `work` makes of each block of features."""
        row_size = self.soft.n_leaves * self.soft.leaves.shape[2] + len(
            self.soft.embedding.n_levels
        )
        parts = blocks(features.n_rows, max(_BLOCK_VALUES // row_size, 1)) or [slice(0, 0)]
        n_threads = count_threads(n_jobs) if len(parts) > 1 else 1
        return np.concatenate(
            parallel_map(lambda rows: work(features.block(rows)), parts, n_threads)
        )

    def route(self, block: F64x2) -> Routing:
        soft, inputs = self.soft, self.soft.embedding.apply(block)
        outputs = affine(inputs if soft.is_affine else inputs[:1], self._leaves)
        return self._route_sums(affine(inputs, self._gates), outputs)

    def _route_sums(self, logits: F64x2, outputs: F64x2) -> Routing:
        """Like `route`, given the gates' logits, which it overwrites, and the leaves' sums."""
        soft, n = self.soft, len(logits)
        n_trees, n_leaves, d, _ = soft.leaves.shape
        right, weights = logits.reshape(n, n_trees, n_leaves - 1), np.empty((n, soft.n_leaves))
        _descend(right, weights, np.empty(soft.n_leaves + 2 * n_leaves), soft.hard)
        outputs = outputs.reshape(len(outputs), d, soft.n_leaves)
        outputs = softmax(outputs, axis=1) if soft.classifies else outputs
        return Routing(right, weights, np.broadcast_to(outputs, (n, d, soft.n_leaves)))

    def jacobian(self, block: F64x2) -> F64x3:
        """Return a regressor's derivatives by the features, (n, d, n_features)."""
        soft = self.soft
        slopes = self.slopes(self.route(block)) * soft.scale[:, None]
        return soft.embedding.chain_to_features(block, slopes)

    def log_probability(
        self, block: F64x2, code: int, tempering: Tempering | None
    ) -> tuple[F64, F64x2]:
        """Return the log probability of a class, and its derivatives by the features."""
        routing = self.route(block)
        values, by_share = (tempering or UNTEMPERED).log_probability(routing.mean(), code)
        weights, by_share = routing.weights[:, None], by_share[:, :, None]
        by_weight = (by_share * routing.outputs).sum(axis=1, keepdims=True)
        by_logit = weights * routing.outputs * (by_share - by_weight)
        return values, self.by_features(block, routing, routing.weights * by_weight[:, 0], by_logit)

    def by_features(self, block: F64x2, routing: Routing, by_path: F64x2, by_leaf: F64x3) -> F64x2:
        """Turn one number's derivatives by the log paths and the leaves into those by features."""
        slopes = self._through_gates(routing, by_path[:, None])
        slopes += self._through_leaves(by_leaf).sum(axis=1, keepdims=True)
        return self.soft.embedding.chain_to_features(block, slopes)[:, 0]

    def slopes(self, routing: Routing) -> F64x3:
        """Return the derivatives of a regressor's standardised means by the inputs."""
        weights = np.broadcast_to(routing.weights[:, None], routing.outputs.shape)
        return self._through_gates(routing, weights * routing.outputs) + self._through_leaves(
            weights
        )

    def _through_gates(self, routing: Routing, upstream: F64x3) -> F64x3:
        """Turn derivatives by the log path probabilities (n, k, T L) into those by the inputs.

        With R their sum under a node, that by a gate's logit is R_right - s R.
        """
        (n, n_trees, n_gates), k = routing.right.shape, upstream.shape[1]
        below = upstream.reshape(n, k, n_trees, n_gates + 1)
        by_logit = np.empty((n, k, n_trees, n_gates))
        while width := below.shape[-1] // 2:
            level, right = slice(width - 1, 2 * width - 1), below[..., 1::2]
            below = below[..., ::2] + right
            by_logit[..., level] = right - routing.right[:, None, :, level] * below
        slopes: F64x3 = by_logit.reshape(n, k, n_trees * n_gates) @ self._gates[1:].T
        return slopes

    def _through_leaves(self, upstream: F64x3) -> F64x3:
        """Turn derivatives by the leaves' means or logits (n, d, T L) into those by the inputs."""
        if not self.soft.is_affine:
            return np.zeros((*upstream.shape[:2], len(self.soft.embedding)))
        each = [affine(upstream[:, k].copy(), slopes) for k, slopes in enumerate(self._leaf_slopes)]
        return np.stack(each, axis=1)

    @cached_property
    def _leaf_slopes(self) -> F64x3:
        """(d, 1 + T L, p), for `affine`. In BLAS a row's last bit would depend on its place."""
        slopes = self._leaves[1:].T.reshape(self.soft.leaves.shape[2], -1, len(self._leaves) - 1)
        return np.ascontiguousarray(np.pad(slopes, [(0, 0), (1, 0), (0, 0)]))

    @cached_property
    def _gates(self) -> F64x2:
        return np.ascontiguousarray(np.concatenate(self.soft.logits).T)

    @cached_property
    def _leaves(self) -> F64x2:
        by_input = self.soft.leaves.transpose(3, 2, 0, 1)
        return np.ascontiguousarray(by_input.reshape(len(by_input), -1))


def affine(inputs: F64x2, matrix: F64x2) -> F64x2:
    """Return (1, inputs) @ matrix, in which a row's bits do not depend on the other rows."""
    result = np.empty((len(inputs), matrix.shape[1]))
    _multiply(inputs, matrix, result)
    return result


@kernel
def _multiply(inputs: F64x2, matrix: F64x2, result: F64x2) -> None:
    """result = (1, inputs) @ matrix, for as many inputs as the matrix has rows.

    Four inputs at a time spare three of four loads and stores, and keep the order of the sum.
    """
    n_whole = 1 + (len(matrix) - 1) // 4 * 4
    for start in range(0, matrix.shape[1], _SLAB):
        for row in range(len(inputs)):
            sums = result[row][start : start + _SLAB]
            for k in range(len(sums)):
                sums[k] = matrix[0][start:][k]
            for j in range(1, n_whole, 4):
                a, b, c, d = (
                    inputs[row, j - 1],
                    inputs[row, j],
                    inputs[row, j + 1],
                    inputs[row, j + 2],
                )
                first, second = matrix[j][start:], matrix[j + 1][start:]
                third, fourth = matrix[j + 2][start:], matrix[j + 3][start:]
                for k in range(len(sums)):
                    sums[k] = sums[k] + a * first[k] + b * second[k] + c * third[k] + d * fourth[k]
            for j in range(n_whole, len(matrix)):
                x, terms = inputs[row, j - 1], matrix[j][start:]
                for k in range(len(sums)):
                    sums[k] += x * terms[k]


@kernel
def _descend(gates: F64x3, weights: F64x2, scratch: F64, hard: bool) -> None:
    """Turn logits into probabilities of going right, and multiply them along the paths.

    Neither side's is found as 1 less the other's, so products are as precise as sums of logs.
    `scratch` has room for all of a row's gates, and then for one tree's nodes.
    """
    n_rows, n_trees, n_gates = gates.shape
    size = n_trees * n_gates
    reach = skip(scratch, size)
    for row in range(n_rows):
        own = gates[row].flat
        for i in range(np.uint64(size)):
            odds = 0.0 if hard else precise_exp(-abs(own[i]))
            likelier = 1 / (1 + odds)
            scratch[i] = odds * likelier if own[i] > 0 else likelier
            own[i] = likelier if own[i] > 0 else odds * likelier
        for t in range(n_trees):
            left, right, reach[0] = skip(scratch, t * n_gates), gates[row, t], 1 / n_trees
            for i in range(n_gates):
                here = reach[i]
                reach[2 * i + 1], reach[2 * i + 2] = here * left[i], here * right[i]
            paths, ends = skip(weights[row], t * (n_gates + 1)), skip(reach, n_gates)
            for i in range(n_gates + 1):
                paths[i] = ends[i]
