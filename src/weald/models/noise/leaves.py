"""How a regressor's targets scatter about its answers, and a forest's way of saying so."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Protocol, Self

import numpy as np

from weald.distributions.components import Components, centred, split_covariance
from weald.models.noise.extrapolation import added_covariances, read_growth
from weald.models.noise.spread_calibration import SpreadCalibration, are_sizes
from weald.runtime.arrays import F64, I64, U8, Array, F64x2, F64x3, F64x4
from weald.runtime.state import State, array, require
from weald.tables.features.feature_map import Features

if TYPE_CHECKING:
    from weald.models.model import Model

MAX_JOINT_OUTPUTS = 64
"""With more outputs a row's covariances would take too long, so leaves keep none."""

TINY = 1e-12  # Added to each variance, in units of the scale squared, so that densities exist.


class Noise(Protocol):
    @property
    def scale(self) -> F64:
        """A power of two for each output. Covariances are in units of its square."""

    def n_components(self, model: "Model") -> int: ...

    def components(self, model: "Model", features: Features) -> Components:
        """Return the rows' mixtures, on this thread."""

    def split(self, model: "Model", features: Features) -> Array:
        """Return their aleatoric, routing and epistemic covariances, (3, n_rows, d, d)."""

    def to_state(self) -> State: ...


@dataclass(frozen=True, eq=False)
class LeafNoise:
    """A row's distribution is the mixture of the leaves that it reaches, each a normal one.

    All variances are in units of `scale` squared. A leaf's covariance is FᵀF, and F has no more
    rows than the leaf, so that a small leaf of many outputs stays small.

    Attributes:
        floor: the least variance of a leaf.
        ranks: for each node, the number of rows of its F; 0 unless its targets differ.
        factors: those rows, node after node, (sum of ranks, d).
        evidence: the number of rows behind `stretch`, if one was wanted.
    """

    scale: F64
    floor: F64
    ranks: U8
    factors: F64x2
    stretch: SpreadCalibration | None = None
    evidence: int | None = None
    growth: F64x2 | None = None

    def n_components(self, model: "Model") -> int:
        return len(model.trees)

    def components(self, model: "Model", features: Features) -> Components:
        raw = self._reached(model, features)
        parts = raw if self.stretch is None else self.stretch.apply(raw, self.scale)
        parts.covariances[:] += added_covariances(model, features.table, self.growth)[..., None]
        return parts

    def split(self, model: "Model", features: Features) -> Array:
        raw = self._reached(model, features)
        within, between = split_covariance(raw, centred(raw, self.scale)[1])
        parts = np.array([within, 0 * within, between])
        parts = parts if self.stretch is None else self.stretch.apply_to_parts(parts)
        parts[2] += added_covariances(model, features.table, self.growth)
        return parts

    def variances(self, leaves: I64) -> F64x3:
        """Return the uncalibrated variances of these nodes, (n_rows, k), as (n_rows, d, k)."""
        squares = np.zeros((*leaves.shape, len(self.scale)))
        for row in range(self._most_rank):
            squares += self._factor_rows(leaves, np.array([row]))[:, :, 0] ** 2
        return np.ascontiguousarray(self._floored(squares).swapaxes(1, 2))

    def of_nodes(self, nodes: slice) -> Self:
        """Return the uncalibrated noise of one of the trees."""
        own = slice(self._starts[nodes.start], self._starts[nodes.stop])
        return type(self)(self.scale, self.floor, self.ranks[nodes], self.factors[own])

    def _reached(self, model: "Model", features: Features) -> Components:
        leaves = model.predictor.reach(features, 1)
        factors = self._factor_rows(leaves, np.arange(self._most_rank))
        covariances = factors.swapaxes(2, 3) @ factors
        variances = np.einsum("rkii->rki", covariances)
        variances[:] = self._floored(variances)
        parts = model.predictor.evaluate(features, leaves), covariances
        return Components(
            np.full(leaves.shape, 1 / len(model.trees)),
            *(np.ascontiguousarray(np.moveaxis(x, 1, -1)) for x in parts),
        )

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

    def to_state(self) -> State:
        plain = ("scale", "floor", "ranks", "factors", "evidence", "growth")
        return {
            "kind": "leaves",
            **{name: getattr(self, name) for name in plain},
            "stretch": self.stretch and self.stretch._asdict(),
        }

    @classmethod
    def from_state(cls, state: State, model: "Model") -> Self:
        trees, d = model.trees, model.target.n_outputs
        require(len(trees) and trees.value.shape[1] == d, "its noise does not fit its trees")
        scale, floor = (array(state, name, np.float64, (d,)) for name in ("scale", "floor"))
        ranks = array(state, "ranks", np.uint8, trees.feature.shape)
        factors = array(state, "factors", np.float64, (int(ranks.sum()), d))
        require(scale.all() and are_sizes(scale, floor), "its noise has no scale")
        valid = ranks.max() <= d and (np.abs(factors) < 1e150).all()
        require(valid, "a leaf's covariance is invalid")
        stretch, evidence = read_calibration(state, d)
        return cls(scale, floor, ranks, factors, stretch, evidence, read_growth(state, model))


def read_calibration(state: State, d: int) -> tuple[SpreadCalibration | None, int | None]:
    """Check and return a noise's `stretch` and `evidence`."""
    stretch = state["stretch"]
    return None if stretch is None else SpreadCalibration.from_state(stretch, d), read_evidence(
        state
    )


def read_evidence(state: State) -> int | None:
    evidence: int | None = state["evidence"]
    valid = evidence is None or (type(evidence) is int and evidence >= 0)
    require(valid, "its calibration has no count")
    return evidence
