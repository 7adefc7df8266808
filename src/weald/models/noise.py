"""How a regressor's targets scatter about its answers, and a forest's way of saying so."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Protocol, Self

import numpy as np

from weald.distributions.components import Components, centred, split_covariance
from weald.models.stretch import Stretch, are_covariances, are_sizes
from weald.runtime.arrays import F64, I64, Array, F64x2, F64x3, Mask
from weald.runtime.state import State, array, require
from weald.tables.encoding import Features

if TYPE_CHECKING:
    from weald.models.model import Model

MAX_JOINT_OUTPUTS = 64
"""With more outputs a leaf's covariance would dwarf the trees, so none is kept."""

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

    All variances are in units of `scale` squared. `covariances` has an entry for each node that
    `is_spread`; the others' are 0. `floor` is the least variance of a leaf.
    """

    scale: F64
    floor: F64
    is_spread: Mask
    covariances: F64x3
    stretch: Stretch | None = None
    evidence: int | None = None  # The number of rows behind `stretch`, if one was wanted.

    def n_components(self, model: "Model") -> int:
        return len(model.trees)

    def components(self, model: "Model", features: Features) -> Components:
        raw = self._reached(model, features)
        return raw if self.stretch is None else self.stretch.apply(raw, self.scale)

    def split(self, model: "Model", features: Features) -> Array:
        raw = self._reached(model, features)
        within, between = split_covariance(raw, centred(raw, self.scale)[1])
        parts = np.array([within, 0 * within, between])
        return parts if self.stretch is None else self.stretch.apply_to_parts(parts)

    def raw_components(
        self, model: "Model", features: Features, leaves: I64, weights: F64x2
    ) -> Components:
        """`leaves` (n_rows, n_trees) are the nodes that the rows reach."""
        means = np.moveaxis(model.predictor.evaluate(features, leaves), 1, -1)
        covariances = np.moveaxis(self._floored[self._entry[leaves]], 1, -1)
        return Components(*map(np.ascontiguousarray, (weights, means, covariances)))

    def _reached(self, model: "Model", features: Features) -> Components:
        leaves = model.predictor.reach(features, 1)
        return self.raw_components(
            model, features, leaves, np.full(leaves.shape, 1 / len(model.trees))
        )

    def of_nodes(self, nodes: slice) -> Self:
        """Return the uncalibrated noise of one of the trees."""
        entries = self._entry[nodes][self.is_spread[nodes]] - 1
        return type(self)(self.scale, self.floor, self.is_spread[nodes], self.covariances[entries])

    @cached_property
    def _entry(self) -> Array:
        return np.asarray(self.is_spread.cumsum(dtype=np.uint32) * self.is_spread)

    @cached_property
    def _floored(self) -> F64x3:
        """A covariance of 0, and then all the others, each with its variances floored."""
        diagonal = np.arange(len(self.scale))
        table = np.concatenate([np.zeros((1, len(diagonal), len(diagonal))), self.covariances])
        variances = table[:, diagonal, diagonal]
        table[:, diagonal, diagonal] = np.maximum(variances * (1 + TINY) + TINY, self.floor)
        return table

    def to_state(self) -> State:
        state = {
            name: getattr(self, name) for name in ("scale", "floor", "is_spread", "covariances")
        }
        return {
            "kind": "leaves",
            **state,
            "evidence": self.evidence,
            "stretch": self.stretch and self.stretch._asdict(),
        }

    @classmethod
    def from_state(cls, state: State, model: "Model") -> Self:
        trees, d = model.trees, model.target.n_outputs
        require(len(trees) and trees.value.shape[1] == d, "its noise does not fit its trees")
        scale, floor = (array(state, name, np.float64, (d,)) for name in ("scale", "floor"))
        is_spread = array(state, "is_spread", np.bool_, trees.feature.shape) != 0
        covariances = array(state, "covariances", np.float64, (is_spread.sum(), d, d))
        require(scale.all() and are_sizes(scale, floor), "its noise has no scale")
        require(are_covariances(covariances), "a leaf's covariance is invalid")
        return cls(scale, floor, is_spread, covariances, *read_calibration(state, d))


def read_calibration(state: State, d: int) -> tuple[Stretch | None, int | None]:
    """Check and return a noise's `stretch` and `evidence`."""
    stretch = state["stretch"]
    return None if stretch is None else Stretch.from_state(stretch, d), read_evidence(state)


def read_evidence(state: State) -> int | None:
    evidence: int | None = state["evidence"]
    valid = evidence is None or (type(evidence) is int and evidence >= 0)
    require(valid, "its calibration has no count")
    return evidence
