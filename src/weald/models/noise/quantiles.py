"""The distribution of a quantile booster: a mixture that passes through its quantiles."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy.special import ndtri

from weald.distributions.components import Components, covariance
from weald.models.noise.extrapolation import added_covariances, read_growth
from weald.models.noise.leaves import TINY
from weald.models.noise.spread_calibration import are_sizes
from weald.runtime.arrays import F64, Array, F64x2, F64x3
from weald.runtime.state import State, array, require
from weald.tables.features.feature_map import Features
from weald.tables.table import Table

if TYPE_CHECKING:
    from weald.models.model import Model

_Z = np.linspace(-4.5, 4.5, 91)
_WEIGHTS = np.exp(-_Z * _Z / 2) / np.exp(-_Z * _Z / 2).sum()
_OVERLAP = 0.7  # A component's deviation over the gap to the next, at which no ripple shows.


@dataclass(frozen=True, eq=False)
class QuantileNoise:
    """The quantiles are joined by straight lines on a normal probability plot.

    Beyond the outermost, the line from the median runs on. A narrow component sits at each tenth
    of a standard deviation. It knows nothing of how several outputs vary together, so it is for
    one. Off the data each component gains variance, by `growth`.
    """

    scale: F64
    growth: F64x2 | None = None

    def n_components(self, model: "Model") -> int:
        return len(_Z)

    def components(self, model: "Model", features: Features) -> Components:
        parts = self._through_quantiles(model, features)
        parts.covariances[:] += added_covariances(model, features.table, self.growth)[..., None]
        return parts

    def widen(self, model: "Model", table: Table, quantiles: F64x3) -> F64x3:
        """Move these rows' quantiles apart, as the growth off the data would move a normal's."""
        assert model.levels is not None
        z, offsets = ndtri(model.levels)[:, None], quantiles - quantiles[:, model.levels == 0.5]
        deviations = np.sqrt(added_covariances(model, table, self.growth)) * self.scale
        gains = np.hypot(offsets, z * deviations) - np.abs(offsets)
        return np.asarray(quantiles + np.sign(z) * gains)

    def _through_quantiles(self, model: "Model", features: Features) -> Components:
        assert model.levels is not None
        quantiles, z = model.quantiles(model.sum(features, 1))[:, :, 0], ndtri(model.levels)
        median = quantiles[:, z == 0]
        offsets, far = (quantiles - median) / self.scale, np.abs(z).max() + _Z[-1]
        offsets = np.c_[offsets[:, 0] * -far / z[0], offsets, offsets[:, -1] * far / z[-1]]
        place = np.interp(_Z, np.r_[-far, z, far], np.arange(len(z) + 2))
        left = place.astype(np.intp)
        points = offsets[:, left] + (place - left) * (offsets[:, left + 1] - offsets[:, left])
        variances = (_OVERLAP * np.gradient(points, axis=1)) ** 2 + TINY
        means, weights = median + points * self.scale, np.tile(_WEIGHTS, (len(points), 1))
        parts = weights, means[:, None], variances[:, None, None]
        return Components(*map(np.ascontiguousarray, parts))

    def split(self, model: "Model", features: Features) -> Array:
        within = covariance(self._through_quantiles(model, features), self.scale)
        return np.array([within, 0 * within, added_covariances(model, features.table, self.growth)])

    def to_state(self) -> State:
        return {"kind": "quantiles", "scale": self.scale, "growth": self.growth}

    @classmethod
    def from_state(cls, state: State, model: "Model") -> Self:
        scale = array(state, "scale", np.float64, (1,))
        require(scale.all() and are_sizes(scale), "its noise has no scale")
        require(model.levels is not None and model.target.n_outputs == 1, "it has no quantiles")
        return cls(scale, read_growth(state, model))
