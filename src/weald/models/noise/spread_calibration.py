"""`SpreadCalibration`: a few numbers that narrow or widen the mixture of an ensemble's leaves."""

from typing import NamedTuple, Self

import numpy as np

from weald.distributions.components import Components, centred, outer, split_covariance
from weald.models.noise.base import are_sizes
from weald.runtime.arrays import F64, Array, F64x2
from weald.runtime.state import State, array, require


class SpreadCalibration(NamedTuple):
    """With S and B the diagonal matrices of `shrink` and `widen`, and T a row's raw covariance,
    a leaf N(mean + m, V) becomes N(mean + S m, S V S + B T B + `constant`)."""

    shrink: F64
    widen: F64
    constant: F64x2

    def apply(self, raw: Components, scale: F64) -> Components:
        mean, offsets = centred(raw, scale)
        added = outer(self.widen) * np.add(*split_covariance(raw, offsets)) + self.constant
        covariances = outer(self.shrink)[:, :, None] * raw.covariances + added[..., None]
        means = mean[:, :, None] + (self.shrink * scale)[:, None] * offsets
        return Components(raw.weights, means, covariances)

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
