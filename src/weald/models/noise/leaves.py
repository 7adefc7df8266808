"""`LeafNoise`: a forest's distribution, which is the mixture of the leaves that a row reaches."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from weald.distributions.components import Components, centred, split_covariance
from weald.models.hard.predictor import Predictor
from weald.models.noise.base import NOISES, TINY, Noise, are_sizes
from weald.models.noise.spread_calibration import SpreadCalibration
from weald.models.output import Output
from weald.runtime.arrays import F64, I64, U8, Array, Const, F64x2, F64x3, F64x4, I32x2
from weald.runtime.compiling import kernel
from weald.runtime.state import State, array, require
from weald.tables.features.feature_map import FeatureMap, Features


class Reached(NamedTuple):
    leaves: I32x2  # (n_rows, n_trees)
    values: F64x3  # (n_rows, n_trees, d)


@NOISES.register
@dataclass(frozen=True, eq=False, kw_only=True)
class LeafNoise(Noise[Reached]):
    """Each leaf is a normal distribution, with the covariance FᵀF.

    F has no more rows than the leaf, so that a small leaf of many outputs stays small.

    Attributes:
        floor: the least variance of a leaf.
        ranks: for each node, the number of rows of its F; 0 unless its targets differ.
        factors: those rows, node after node, (sum of ranks, d).
    """

    kind = "leaves"

    floor: F64
    ranks: U8
    factors: F64x2
    calibration: SpreadCalibration | None = None

    def n_components(self, member: Predictor) -> int:
        return len(member.trees)

    def inputs(self, member: Predictor, output: Output, features: Features) -> Reached:
        leaves = member.reach(features, 1)
        return Reached(leaves, member.evaluate(features, leaves))

    def components(self, inputs: Reached) -> Components:
        raw = self._uncalibrated(inputs)
        return raw if self.calibration is None else self.calibration.apply(raw, self.scale)

    def variance_parts(self, inputs: Reached) -> Array:
        raw = self._uncalibrated(inputs)
        within, between = split_covariance(raw, centred(raw, self.scale)[1])
        parts = np.array([within, 0 * within, between])
        return parts if self.calibration is None else self.calibration.apply_to_parts(parts)

    def variances(self, leaves: I64) -> F64x3:
        """Return the uncalibrated variances of these nodes, (n_rows, k), as (n_rows, d, k)."""
        squares = np.zeros((*leaves.shape, len(self.scale)))
        for row in range(self._most_rank):
            squares += self._factor_rows(leaves, np.array([row]))[:, :, 0] ** 2
        return np.ascontiguousarray(self._floored(squares).swapaxes(1, 2))

    def of_nodes(self, nodes: slice) -> Self:
        """Return the uncalibrated noise of one of the trees."""
        ranks, own = self.ranks[nodes], slice(self._starts[nodes.start], self._starts[nodes.stop])
        return type(self)(
            scale=self.scale, floor=self.floor, ranks=ranks, factors=self.factors[own]
        )

    def _uncalibrated(self, inputs: Reached) -> Components:
        leaves, values = inputs
        (n_rows, n_trees), d = leaves.shape, len(self.scale)
        covariances = np.zeros((n_rows, d, d, n_trees))
        _add_squares(covariances, leaves, self.ranks, self._starts, self.factors, self.floor)
        means = np.ascontiguousarray(values.swapaxes(1, 2))
        return Components(np.full(leaves.shape, 1 / n_trees), means, covariances)

    def _factor_rows(self, leaves: I64, rows: I64) -> F64x4:
        """Return these rows of each node's F, (*leaves.shape, len(rows), d); 0 beyond its rank."""
        found = self.factors.take(self._starts[leaves][..., None] + rows, axis=0, mode="clip")
        found *= (rows < self.ranks[leaves][..., None])[..., None]
        return found

    def _floored(self, variances: F64x3) -> F64x3:
        return np.asarray(np.maximum(variances * (1 + TINY) + TINY, self.floor))

    @cached_property
    def _starts(self) -> I64:
        return np.append(0, self.ranks.cumsum(dtype=np.int64))

    @cached_property
    def _most_rank(self) -> int:
        return int(self.ranks.max())

    def own_state(self) -> State:
        arrays = {"floor": self.floor, "ranks": self.ranks, "factors": self.factors}
        return arrays | {"calibration": self.calibration and self.calibration._asdict()}

    @staticmethod
    def read_own_state(
        state: State, member: Predictor, feature_map: FeatureMap, output: Output
    ) -> dict[str, Any]:
        trees, d = member.trees, output.target.n_outputs
        require(len(trees) and trees.value.shape[1] == d, "its noise does not fit its trees")
        floor = array(state, "floor", np.float64, (d,))
        ranks = array(state, "ranks", np.uint8, trees.feature.shape)
        factors = array(state, "factors", np.float64, (int(ranks.sum()), d))
        valid = are_sizes(floor) and ranks.max() <= d and (np.abs(factors) < 1e150).all()
        require(valid, "a leaf's covariance is invalid")
        calibration = SpreadCalibration.from_state(state["calibration"], d)
        return {"floor": floor, "ranks": ranks, "factors": factors, "calibration": calibration}


@kernel
def _add_squares(
    covariances: F64x4,
    leaves: I32x2,
    ranks: Const[U8],
    starts: I64,
    factors: Const[F64x2],
    floor: Const[F64],
) -> None:
    """Add each leaf's FᵀF to `covariances` (n_rows, d, d, n_trees), and floor the variances."""
    for row in range(len(leaves)):
        own = covariances[row]
        for k in range(leaves.shape[1]):
            leaf = np.uint32(leaves[row, k])
            for r in range(ranks[leaf]):
                factor = factors[starts[leaf] + r]
                for i in range(len(factor)):
                    for j in range(len(factor)):
                        own[i, j, k] += factor[i] * factor[j]
        for i in range(len(floor)):
            for k in range(leaves.shape[1]):
                own[i, i, k] = max(own[i, i, k] * (1 + TINY) + TINY, floor[i])
