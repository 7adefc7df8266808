"""`Noise`: the base class of noise models, and the registry of their kinds."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from weald.distributions.components import Components
from weald.distributions.warp import Warp
from weald.models.output import Output
from weald.runtime.arrays import F64, Array, F64x2, F64x3
from weald.runtime.registry import Registry
from weald.runtime.state import State, array, require
from weald.runtime.threads import blocks
from weald.tables.features.feature_map import FeatureMap, Features
from weald.tables.summary.training_summary import TrainingSummary
from weald.tables.table import Table
from weald.tables.targets.support import Support

MAX_JOINT_OUTPUTS = 64
"""With more outputs a row's covariances would take too long, so a model has no noise."""

TINY = 1e-12  # Added to each variance, in units of the scale squared, so that densities exist.

_BLOCK_VALUES = 2**19

A = TypeVar("A")


@dataclass(frozen=True, eq=False, kw_only=True)
class Noise(ABC, Generic[A]):
    """A function from some arrays about a block of rows to the rows' Gaussian mixtures.

    Attributes:
        scale: a unit for each output. Variances are in units of its square.
        extrapolation: the variance that a row gains for each squared standard deviation that it
            lies off the training data, (n_columns, d).
        warp: from the target to the scale of the mixtures, `scale` and `extrapolation`.
        n_held_out: the effective number of rows that calibrated it; None if that was not wanted.
    """

    kind: ClassVar[str]
    margin: ClassVar[float] = 1.5  # Of the summary's reach. Within it, no variance is added.

    scale: F64
    extrapolation: F64x2 | None = None
    warp: Warp | None = None
    n_held_out: int | None = None

    @abstractmethod
    def n_components(self, member: Any) -> int:
        """Return the number of components in a row's mixture."""

    @abstractmethod
    def inputs(self, member: Any, output: Output, features: Features) -> A:
        """Collect from a model's member the arrays that the methods below take."""

    @abstractmethod
    def components(self, inputs: A) -> Components:
        """Return the rows' mixtures, without the extrapolation's variance."""

    @abstractmethod
    def variance_parts(self, inputs: A) -> Array:
        """Return their aleatoric, routing and epistemic covariances, (3, n_rows, d, d)."""

    def latent_centres(self, predictions: F64x2, support: Support) -> F64x2:
        """Return where predictions lie on the scale of the mixtures."""
        return self.warp.forward(predictions) if self.warp else predictions

    @property
    def extrapolates(self) -> bool:
        """Whether its variance grows off the training data."""
        return self.extrapolation is not None

    def extra_covariances(self, summary: TrainingSummary | None, table: Table) -> F64x3:
        """Return the diagonal covariances that rows gain by lying off the data, (n_rows, d, d)."""
        rates, variances = self.extrapolation, np.zeros((table.n_rows, len(self.scale)))
        if self.extrapolates and summary is not None and rates is not None and rates.any():
            for rows in blocks(table.n_rows, max(_BLOCK_VALUES // rates.size, 1)):
                excess = summary.excess_distance(table.block(rows), self.margin)
                variances[rows] = (excess[:, None] * rates.T).sum(axis=-1)
        return variances[:, None] * np.eye(len(self.scale))

    def to_state(self) -> State:
        common = {"extrapolation": self.extrapolation, "n_held_out": self.n_held_out}
        return {
            "scale": self.scale,
            "warp": self.warp and self.warp._asdict(),
            **common,
            **self.own_state(),
        }

    def own_state(self) -> State:
        """Return the state of the subclass's fields."""
        return {}

    @classmethod
    def from_state(cls, state: State, member: Any, feature_map: FeatureMap, output: Output) -> Self:
        """Check and undo `to_state`."""
        d, n_held_out, rates = output.target.n_outputs, state["n_held_out"], None
        scale = array(state, "scale", np.float64, (d,))
        require(scale.all() and are_sizes(scale), "its noise has no scale")
        valid = n_held_out is None or (type(n_held_out) is int and n_held_out >= 0)
        require(valid, "its number of held-out rows is invalid")
        if state["extrapolation"] is not None:
            rates = array(state, "extrapolation", np.float64, (len(feature_map.n_levels), d))
            require(are_sizes(rates), "its variance off the data is invalid")
        own = cls.read_own_state(state, member, feature_map, output)
        warp = None if state["warp"] is None else Warp.from_state(state["warp"], d)
        return cls(scale=scale, extrapolation=rates, warp=warp, n_held_out=n_held_out, **own)

    @staticmethod
    @abstractmethod
    def read_own_state(
        state: State, member: Any, feature_map: FeatureMap, output: Output
    ) -> dict[str, Any]:
        """Check `own_state`, and return the subclass's fields."""


NOISES = Registry[Noise[Any]]()


def are_sizes(*arrays: Array) -> bool:
    """Tell whether all values are finite and not negative."""
    return all(((values >= 0) & (values < np.inf)).all() for values in arrays)
