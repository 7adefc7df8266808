"""`SpreadCalibration`: a few numbers that narrow or widen the mixture of an ensemble's leaves."""

from typing import NamedTuple, Self

import numpy as np

from weald.distributions.components import Components, outer
from weald.models.noise.base import are_sizes
from weald.runtime.arrays import F64, Array, Const, F64x2, F64x3, F64x4
from weald.runtime.compiling import kernel
from weald.runtime.intrinsics import add_in_any_order
from weald.runtime.state import State, array, require


class SpreadCalibration(NamedTuple):
    """With S and B the diagonal matrices of `shrink` and `widen`, and T a row's raw covariance,
    a leaf N(mean + m, V) becomes N(mean + S m, S V S + B T B + `constant`)."""

    shrink: F64
    widen: F64
    constant: F64x2

    def apply(self, raw: Components, scale: F64) -> Components:
        """Return new components. Those of `raw` that are the same for all rows may be views."""
        weights = np.ascontiguousarray(raw.weights)
        means, covariances = (np.ascontiguousarray(x if x.strides[0] else x[:1]) for x in raw[1:])
        out = Components(weights, np.empty(raw.means.shape), np.empty(raw.covariances.shape))
        own = SpreadCalibration(*(np.array(x, np.float64, order="C") for x in self))
        _calibrate(own, scale, means, covariances, out, np.empty(len(scale)))
        return out

    def apply_to_parts(self, parts: Array) -> Array:
        """Calibrate the parts of covariances, (3, n_rows, d, d). The constant joins the first."""
        calibrated: Array = (outer(self.shrink) + outer(self.widen)) * parts
        calibrated[0] += self.constant
        return calibrated

    @classmethod
    def from_state(cls, state: State | None, d: int) -> Self | None:
        if state is None:
            return None
        shrink, widen = (array(state, name, np.float64, (d,)) for name in ("shrink", "widen"))
        constant = array(state, "constant", np.float64, (d, d))
        valid = shrink.all() and are_sizes(shrink, widen, np.abs(constant), constant.diagonal())
        require(valid, "its calibration is invalid")
        return cls(shrink, widen, constant)


@kernel
def _calibrate(
    own: SpreadCalibration,
    scale: Const[F64],
    means: Const[F64x3],
    covariances: Const[F64x4],
    out: Components,
    centre: F64,
) -> None:
    """Fill in the means and covariances of `out`. The raw ones may have one row for all."""
    n_rows, n_outputs, n_components = out.means.shape
    for row in range(n_rows):
        weights, offsets = out.weights[row], out.means[row]
        raw, within = means[min(row, len(means) - 1)], covariances[min(row, len(covariances) - 1)]
        for i in range(n_outputs):
            first, shift = raw[i, 0], 0.0
            for k in range(n_components):
                offsets[i, k] = (raw[i, k] - first) * (1 / scale[i])
                shift = add_in_any_order(shift, weights[k] * offsets[i, k])
            for k in range(n_components):
                offsets[i, k] -= shift
            centre[i] = first + shift * scale[i]
        for i in range(n_outputs):
            for j in range(n_outputs):
                total = 0.0
                for k in range(n_components):
                    moment = within[i, j, k] + offsets[i, k] * offsets[j, k]
                    total = add_in_any_order(total, weights[k] * moment)
                added = own.widen[i] * own.widen[j] * total + own.constant[i, j]
                factor = own.shrink[i] * own.shrink[j]
                for k in range(n_components):
                    out.covariances[row, i, j, k] = factor * within[i, j, k] + added
        for i in range(n_outputs):
            middle, factor = centre[i], own.shrink[i] * scale[i]
            for k in range(n_components):
                offsets[i, k] = middle + factor * offsets[i, k]
