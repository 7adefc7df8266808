"""How a model's answers are uncertain: a regressor's noise, and a classifier's tempering."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from weald.distributions.mixture import Components
from weald.models.trees import TreeEnsemble
from weald.runtime.arrays import F64, I64, Array, F64x2, F64x3, Mask
from weald.runtime.state import State, array, require
from weald.tables.targets import Target

MAX_JOINT_OUTPUTS = 64
"""With more outputs a leaf's covariance would dwarf the trees, so none is kept."""

_TINY = 1e-12  # Added to each variance, in units of the scale squared, so that densities exist.


@dataclass(frozen=True, eq=False)
class ConstantNoise:
    """Independent normal errors, with the same mean and standard deviation in every row."""

    offset: F64  # 0 under a loss that aims at the mean.
    deviation: F64

    @cached_property
    def scale(self) -> F64:
        return np.ldexp(0.5, np.frexp(self.deviation)[1])

    def components(self, means: F64x2) -> Components:
        covariance = np.diag(np.maximum((self.deviation / self.scale) ** 2, _TINY))
        covariances = np.tile(covariance[:, :, None], (len(means), 1, 1, 1))
        return Components(
            np.ones((len(means), 1)), (means + self.offset)[:, :, None].copy(), covariances
        )

    def to_state(self) -> State:
        return {"kind": "constant", "offset": self.offset, "deviation": self.deviation}

    @classmethod
    def from_state(cls, state: State, trees: TreeEnsemble) -> Self:
        offset, deviation = (
            array(state, x, np.float64, trees.baseline.shape) for x in ("offset", "deviation")
        )
        require(_are_sizes(np.abs(offset), deviation), "its noise is not a standard deviation")
        return cls(offset, deviation)


class Stretch(NamedTuple):
    """A calibration. With S and B the diagonal matrices of `shrink` and `widen`, and T a row's
    raw covariance, a leaf N(mean + m, V) becomes N(mean + S m, S V S + B T B + `constant`)."""

    shrink: F64
    widen: F64
    constant: F64x2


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

    def components(self, trees: TreeEnsemble, leaves: I64) -> Components:
        """`leaves` (n_rows, n_trees) are the nodes that the rows reach."""
        raw = self.raw_components(trees, leaves, np.full(leaves.shape, 1 / len(trees)))
        return raw if self.stretch is None else self.stretched(raw, self.stretch)

    def raw_components(self, trees: TreeEnsemble, leaves: I64, weights: F64x2) -> Components:
        means = np.moveaxis(trees.value[leaves], 1, -1)
        covariances = np.moveaxis(self._floored[self._entry[leaves]], 1, -1)
        return Components(*map(np.ascontiguousarray, (weights, means, covariances)))

    def centre(self, raw: Components) -> tuple[F64x2, F64x3]:
        """Return each row's mean, and its components' offsets from that in units of the scale."""
        offsets = (raw.means - raw.means[:, :, :1]) / self.scale[:, None]
        shift = np.einsum("rk,rik->ri", raw.weights, offsets)
        return raw.means[:, :, 0] + shift * self.scale, offsets - shift[:, :, None]

    def stretched(self, raw: Components, stretch: Stretch) -> Components:
        mean, offsets = self.centre(raw)
        added = _outer(stretch.widen) * np.add(*_split_covariance(raw, offsets)) + stretch.constant
        covariances = _outer(stretch.shrink)[:, :, None] * raw.covariances + added[..., None]
        means = mean[:, :, None] + (stretch.shrink * self.scale)[:, None] * offsets
        return Components(raw.weights, means, covariances)

    def split_covariance(self, trees: TreeEnsemble, leaves: I64) -> tuple[F64x3, F64x3]:
        """Return each row's covariance within its leaves and between them, (n_rows, d, d)."""
        raw = self.raw_components(trees, leaves, np.full(leaves.shape, 1 / len(trees)))
        within, between = _split_covariance(raw, self.centre(raw)[1])
        if self.stretch is None:
            return within, between
        factor = _outer(self.stretch.shrink) + _outer(self.stretch.widen)
        return factor * within + self.stretch.constant, factor * between

    def of_nodes(self, nodes: slice) -> Self:
        """Return the uncalibrated noise of one of the trees."""
        entries = self._entry[nodes][self.is_spread[nodes]] - 1
        return type(self)(self.scale, self.floor, self.is_spread[nodes], self.covariances[entries])

    @cached_property
    def _entry(self) -> Array:
        return self.is_spread.cumsum(dtype=np.uint32) * self.is_spread

    @cached_property
    def _floored(self) -> F64x3:
        """A covariance of 0, and then all the others, each with its variances floored."""
        diagonal = np.arange(len(self.scale))
        table = np.concatenate([np.zeros((1, len(diagonal), len(diagonal))), self.covariances])
        variances = table[:, diagonal, diagonal]
        table[:, diagonal, diagonal] = np.maximum(variances * (1 + _TINY) + _TINY, self.floor)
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
    def from_state(cls, state: State, trees: TreeEnsemble) -> Self:
        d, stretch = len(trees.baseline), state["stretch"]
        require(len(trees) and trees.value.shape[1] == d, "its noise does not fit its trees")
        scale, floor = (array(state, name, np.float64, (d,)) for name in ("scale", "floor"))
        is_spread = array(state, "is_spread", np.bool_, trees.feature.shape) != 0
        covariances = array(state, "covariances", np.float64, (is_spread.sum(), d, d))
        require(scale.all() and _are_sizes(scale, floor), "its noise has no scale")
        require(_are_covariances(covariances), "a leaf's covariance is invalid")
        if stretch is not None:
            shrink, widen = (array(stretch, name, np.float64, (d,)) for name in ("shrink", "widen"))
            stretch = Stretch(shrink, widen, array(stretch, "constant", np.float64, (d, d)))
            valid = (
                shrink.all() and _are_sizes(shrink, widen) and _are_covariances(stretch.constant)
            )
            require(valid, "its calibration is invalid")
        require(type(state["evidence"]) in (int, type(None)), "its calibration has no count")
        return cls(scale, floor, is_spread, covariances, stretch, state["evidence"])


Noise: TypeAlias = ConstantNoise | LeafNoise
NOISE_KINDS: dict[str, type[Noise]] = {"constant": ConstantNoise, "leaves": LeafNoise}


class Tempering(NamedTuple):
    """Probabilities become proportional to (p + `floor`) ** `power`, which keeps their order."""

    power: float
    floor: float

    def apply(self, shares: F64x2, target: Target) -> F64x2:
        parts = target.split_columns((shares + self.floor) ** self.power)
        return np.hstack([part / part.sum(axis=1, keepdims=True) for part in parts])

    @classmethod
    def from_state(cls, state: State) -> "Tempering":
        power, floor = float(state["power"]), float(state["floor"])
        require(0 < power <= 10 and 1e-9 <= floor <= 10, "its calibration is invalid")
        return cls(power, floor)


def _split_covariance(raw: Components, offsets: F64x3) -> tuple[F64x3, F64x3]:
    """The law of total variance: the mean of the variances, and the variance of the means."""
    within = np.einsum("rk,rijk->rij", raw.weights, raw.covariances)
    return within, np.einsum("rk,rik,rjk->rij", raw.weights, offsets, offsets)


def _outer(vector: F64) -> F64x2:
    return vector[:, None] * vector


def _are_sizes(*arrays: Array) -> bool:
    return all(((values >= 0) & (values < np.inf)).all() for values in arrays)


def _are_covariances(matrices: Array) -> bool:
    return _are_sizes(np.abs(matrices), np.diagonal(matrices, axis1=-2, axis2=-1))
