"""`QuantileNoise`: a quantile booster's distribution, a mixture through its quantiles."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from weald.distributions.components import Components, covariance
from weald.models.member import Member
from weald.models.noise.base import NOISES, TINY, Noise
from weald.models.output import Output
from weald.runtime.arrays import F64, Array, F64x2, F64x3
from weald.runtime.state import State, require
from weald.tables.features.feature_map import FeatureMap, Features
from weald.tables.targets.support import Support

_Z = np.linspace(-4.5, 4.5, 91)
WEIGHTS = np.exp(-_Z * _Z / 2) / np.exp(-_Z * _Z / 2).sum()
_ATOM_MARGIN = 1e-4  # In units of the scale.
OVERLAP = 0.7  # A component's deviation over the gap to the next, at which no ripple shows.


@NOISES.register
@dataclass(frozen=True, eq=False, kw_only=True)
class QuantileNoise(Noise[F64x2]):
    """The quantiles of one output are joined by straight lines on a normal probability plot.

    Beyond the outermost, the line from the median runs on. A narrow component sits at each tenth
    of a standard deviation. Its inputs are the quantiles at `levels`, (n_rows, n_levels).
    """

    kind = "quantiles"

    levels: F64

    def n_components(self, member: Member) -> int:
        return len(_Z)

    def inputs(self, member: Member, output: Output, features: Features) -> F64x2:
        raw = output.shifted(member.predict(features, 1), output.offsets(features.table))
        return self.with_atoms(output.quantiles(raw)[:, :, 0], output.target.real_support)

    def with_atoms(self, found: F64x2, support: Support) -> F64x2:
        """Move the quantiles that are at a bound just beyond it. ONNX export traces this."""
        (low, high), margin = support[:2], _ATOM_MARGIN * self.scale
        found = np.where(found < low + margin, np.minimum(found, low - margin), found)
        return np.where(found > high - margin, np.maximum(found, high + margin), found)

    @cached_property
    def interpolation(self) -> F64x2:
        """Maps the quantiles' offsets from the median to the components', (n_levels, k)."""
        z = ndtri(self.levels)
        offsets, far = np.eye(len(z)), np.abs(z).max() + _Z[-1]
        offsets = np.c_[offsets[:, 0] * -far / z[0], offsets, offsets[:, -1] * far / z[-1]]
        return np.array([np.interp(_Z, np.r_[-far, z, far], x) for x in offsets])

    def components(self, inputs: F64x2) -> Components:
        median = inputs[:, self.levels == 0.5]
        points = np.einsum("rl,lk->rk", (inputs - median) / self.scale, self.interpolation)
        variances = (OVERLAP * np.gradient(points, axis=1)) ** 2 + TINY
        means, weights = median + points * self.scale, np.tile(WEIGHTS, (len(points), 1))
        parts = weights, means[:, None], variances[:, None, None]
        return Components(*map(np.ascontiguousarray, parts))

    def variance_parts(self, inputs: F64x2) -> Array:
        within = covariance(self.components(inputs), self.scale)
        return np.array([within, 0 * within, 0 * within])

    def widen(self, quantiles: F64x3, variances: F64x3) -> F64x3:
        """Move quantiles (n_rows, n_levels, 1) apart, as these variances would move a normal's."""
        z, offsets = ndtri(self.levels)[:, None], quantiles - quantiles[:, self.levels == 0.5]
        gains = np.hypot(offsets, z * (np.sqrt(variances) * self.scale)) - np.abs(offsets)
        return np.asarray(quantiles + np.sign(z) * gains)

    @staticmethod
    def read_own_state(
        state: State, member: Member, feature_map: FeatureMap, output: Output
    ) -> dict[str, Any]:
        require(output.levels is not None and output.target.n_outputs == 1, "it has no quantiles")
        return {"levels": output.levels}
